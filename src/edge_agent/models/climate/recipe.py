"""The settings of a `climate` model."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from edge_agent.models.recipe import CommaSeparated, Recipe

MAX_HIDDEN = 100


def _as_list(value: object) -> object:
    return [value] if isinstance(value, int) else value


Sizes = Annotated[
    tuple[Annotated[int, Field(ge=1, le=MAX_HIDDEN)], ...],
    CommaSeparated,
    BeforeValidator(_as_list),
    Field(min_length=1, max_length=20),
]


class ClimateRecipe(Recipe):
    """Estimates and forecasts the inside climate, each value with an 80% band."""

    method: Literal["auto", "paper"] = "auto"
    """`auto` adds the hour, recent weather and regularisation, and validates on blocks of days. `paper` is
    the published method: the present inputs alone, with the size chosen on five shuffled folds."""
    hidden: Sizes | None = None
    """The size of the tanh layer, or a list of sizes for cross-validation to choose from. By default, the
    method's own."""


RECIPE = ClimateRecipe
