"""The settings of an energy model."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from edge_agent.core.errors import UserError
from edge_agent.learn.recipe import CommaSeparated, Recipe

MAX_INTERVALS = 16


def _ascending(edges: tuple[float, ...]) -> tuple[float, ...]:
    if not 0 < len(edges) < MAX_INTERVALS:
        raise UserError(f"Give from 1 to {MAX_INTERVALS - 1} edges.")
    if any(low >= high for low, high in pairwise(edges)):
        raise UserError("Each edge must be above the one before it, with a point for decimals, such as 1.5,4,12.")
    return edges


Edges = Annotated[tuple[float, ...], CommaSeparated, AfterValidator(_ascending)]
Classifier = Literal["auto", "skdb", "nb", "tan", "kdb"]


class EnergyRecipe(Recipe):
    """A model that gives the probability of each interval of demand."""

    kind: str = "energy"
    """`energy`."""
    edges: Edges | None = None
    """The boundaries between the intervals, ascending, in the target's unit. By default they are found."""
    classifier: Classifier = "auto"
    """`auto` is a pool of small networks, and `skdb` is one selective KDB. The others are the textbook models."""
    k: int = Field(2, ge=0, le=8)
    """For `kdb` and `skdb`: the most parents that an input has besides the class."""
    intervals: Literal["open", "width", "frequency"] = "open"
    """How edges are found: between the histogram's peaks, at equal widths, or at equal frequencies."""
    interval_count: int = Field(4, ge=2, le=MAX_INTERVALS)
    """How many intervals to find, where the data has them."""
    standby: float | None = None
    """When finding edges, leave out the start and end of each day while the demand is below this many kW. The model
    still learns those hours."""
    min_gain_ratio: float | None = Field(None, ge=0, le=1)
    """Leave out the sensors whose gain ratio is at or under this."""

    @property
    def default_horizons(self) -> tuple[int, ...]:
        return 0, 15, 60

    @property
    def states(self) -> tuple[str, ...]:
        return tuple(map(str, range(len(self.edges) + 1 if self.edges else self.interval_count)))

    @field_validator("target")
    @classmethod
    def _one_target(cls, target: tuple[str, ...]) -> tuple[str, ...]:
        if len(target) > 1:
            raise UserError("An energy model has one target. Train a model for each.")
        return target


RECIPE = EnergyRecipe
