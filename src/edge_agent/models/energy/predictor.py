"""What an energy model asks of its classifiers."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from edge_agent.bayes.network import Network
from edge_agent.features.inputs import Input
from edge_agent.table import Floats

Values = Sequence[Any]
"""A number for each input. None, NaN and the infinities are missing."""


class Member(NamedTuple):
    """A network whose node 0 is the interval of demand. Node j + 1 is `inputs[j]`, binned at `cuts[j]`."""

    network: Network
    inputs: Sequence[Input]
    cuts: Sequence[Sequence[float]]


class Answers(NamedTuple):
    """Each part is a (horizons, rows, intervals) array."""

    posteriors: Floats
    ends: Floats
    """The demand to expect within each interval. NaN where the meter tells no more than the interval's mean."""


class Predictor(Protocol):
    """The classifiers for all of a model's horizons. A horizon is given by its place among them."""

    def posterior(self, values: Values, place: int) -> Floats:
        """P(interval) for one row."""

    def answers(self, values: Floats, places: Sequence[int]) -> Answers:
        """For a (rows, inputs) matrix."""

    def with_gaps(self, copies: Floats, places: Sequence[int]) -> Answers:
        """The same for a row and then any copies of it with more gaps, all from the networks that answer that row."""

    def members(self, place: int) -> list[Member]:
        """The networks, strongest first."""

    def dump(self) -> dict[str, NDArray[Any]]:
        """The arrays for the model file."""
