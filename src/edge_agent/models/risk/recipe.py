"""A site's settings for a risk model."""

from typing import Self

from pydantic import Field, model_validator

from edge_agent.core.errors import UserError
from edge_agent.learn.recipe import Recipe


class RiskRecipe(Recipe):
    """A network written by experts. It is never trained, so it needs `file`."""

    sensors: dict[str, str] = Field(default_factory=dict)
    """Which of the site's sensors to use for each sensor of the network: `{ humidity = "bay2_rh" }`."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.file is None:
            raise UserError('A risk network is written, not trained. Name it, as in file = "grey-mould.toml".')
        if self.target or self.inputs or self.horizons:
            raise UserError(
                "A risk network names its own target and sensors. Remove `target`, `inputs` and `horizons`."
            )
        return self


RECIPE = RiskRecipe
