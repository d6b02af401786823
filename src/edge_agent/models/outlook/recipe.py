"""The settings of an outlook."""

from typing import Self

from pydantic import model_validator

from edge_agent.core.errors import UserError
from edge_agent.learn.recipe import Recipe


class OutlookRecipe(Recipe):
    """The demand until the end of tomorrow. Its `inputs` are the sensors that may have a plan."""

    @property
    def default_horizons(self) -> tuple[int, ...]:
        return 60, 180, 360

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if len(self.target) > 1:
            raise UserError("An outlook is of one meter. Give one `target`.")
        return self


RECIPE = OutlookRecipe
