"""How to train a model. A site's [models.NAME], `train`'s options and the library's keywords are all this."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from edge_agent.core.errors import UserError
from edge_agent.core.settings import Section, Shorthand, SitePath
from edge_agent.core.times import DAY

MAX_HORIZON_MIN = 24 * 60
FIRST_TRAINING_AFTER = 3 * DAY


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaSeparated = Shorthand(_split_commas, lambda _: {"type": "string"})
"""Lets a list also be written as "a,b,c", as it is on the command line."""

Names = Annotated[tuple[str, ...], CommaSeparated]
Horizons = Annotated[
    tuple[Annotated[int, Field(ge=0, le=MAX_HORIZON_MIN)], ...],
    Field(min_length=1),
    CommaSeparated,
    AfterValidator(lambda minutes: tuple(sorted(set(minutes)))),
]


class Recipe(Section):
    """The settings that all kinds share. Each kind adds its own."""

    kind: str
    """`energy`, `climate`, `sequence`, `outlook` or `risk`."""
    target: Names = ()
    """The sensor to predict; a list for kinds that take several."""
    file: SitePath | None = None
    """A ready model, which is never replaced. Without it the daemon trains its own."""
    inputs: Names | None = None
    """The sensors to learn from. By default, all that the kind may use."""
    horizons: Horizons | None = None
    """Minutes ahead, up to a day. By default, the kind's own, as far as the data's step allows."""

    @property
    def default_horizons(self) -> tuple[int, ...]:
        return 0, 60

    @property
    def states(self) -> tuple[str, ...]:
        """What its model's posterior may be over, if it has one."""
        return ()

    def required_columns(self) -> tuple[str, ...]:
        """Its targets, of which training needs at least one, and the inputs that it names."""
        if not self.target:
            raise UserError("Name the column to predict with --target.")
        return *self.target, *(self.inputs or ())

    def training_settings(self) -> dict[str, Any]:
        """The settings as they were given, to train another model with."""
        return self.model_dump(mode="json", exclude_unset=True, exclude={"file"})

    def is_served_by(self, trained_with: Mapping[str, Any]) -> bool:
        """Whether a model with these settings may answer until one with the recipe's own is trained."""
        return trained_with == self.as_json()

    def as_json(self) -> dict[str, Any]:
        """The settings that differ from the defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)
