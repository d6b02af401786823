"""Naive Bayes, TAN and KDB as published: equal-frequency bins, Laplace's rule, and nothing tuned."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from math import inf
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from edge_agent.bayes.classifier import Classifier, input_order
from edge_agent.bayes.network import Network
from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.features.inputs import CALENDAR, Input
from edge_agent.learn.intervals import encode, equal_frequency
from edge_agent.models.energy.predictor import Answers, Member, Values
from edge_agent.table import Floats, Ints

if TYPE_CHECKING:
    from edge_agent.bayes.learning import Structure

BINS = 5
_MAX_CELLS = 10_000_000


def inputs_for(sensors: Sequence[str], target: str, horizon_min: int) -> list[Input]:
    """Every sensor, the hour and the month. A forecast adds the meter now, its last hour, and the day before."""
    ahead = horizon_min * MINUTE
    inputs = [*(Input("value", sensor) for sensor in sensors), Input("hour", "", ahead), Input("month", "", ahead)]
    if ahead:
        inputs += [Input("value", target), Input("mean", target, HOUR), Input("value", target, DAY - ahead)]
    return list(dict.fromkeys(inputs))


def find_cuts(each: Input, values: Floats) -> Sequence[float]:
    """Where an input's bins begin: a state for each hour or month that occurs, else five of equal frequency."""
    if each.kind in CALENDAR:
        return tuple(np.unique(np.floor(values[np.isfinite(values)]))[1:].tolist())
    return equal_frequency(values, BINS)


class Textbook:
    """One classifier over binned inputs. `columns` says where they are in the matrices that it is given."""

    def __init__(self, network: Network, columns: Sequence[int], cuts: Sequence[Sequence[float]]) -> None:
        if [len(own) + 1 for own in cuts] != list(network.sizes[1:]) or len(columns) != len(cuts):
            raise ValueError("the bins don't fit the network")
        self.network = network
        self.columns = list(columns)
        self.cuts = cuts
        self._bins = list(zip(self.columns, cuts, strict=True))
        self._classifier = Classifier(network)

    def posterior(self, values: Values) -> Floats:
        return self._classifier.posterior(self._binned(values))

    def with_gaps(self, copies: Floats) -> list[Floats]:
        """For a row, and then any copies of it with more gaps."""
        codes = np.where(np.isnan(copies[:, self.columns]), -1, self._binned(copies[0].tolist()))
        return list(map(self._classifier.posterior, codes.tolist()))

    def _binned(self, values: Values) -> list[int]:
        return [
            bisect_right(cuts, value) if (value := values[column]) is not None and -inf < value < inf else -1
            for column, cuts in self._bins
        ]

    def posteriors(self, values: Floats) -> Floats:
        return self._classifier.posteriors(_codes(values, self.columns, self.cuts))


def fit(
    inputs: Sequence[Input],
    values: Floats,
    labels: Ints,
    classes: int,
    structure: "Structure" = "kdb",
    k: int = 2,
    columns: Sequence[int] | None = None,
) -> Textbook:
    """Learn from any rows of a (rows, inputs) matrix: from the columns given, or all. Constant ones are left out."""
    from edge_agent.bayes.learning import learn  # The daemon only predicts.

    chosen = range(len(inputs)) if columns is None else columns
    bins = {column: cuts for column in chosen if (cuts := find_cuts(inputs[column], values[:, column]))}
    varied, all_cuts = list(bins), list(bins.values())
    sizes = [len(cuts) + 1 for cuts in all_cuts]
    return Textbook(learn(_codes(values, varied, all_cuts), labels, sizes, classes, structure, k), varied, all_cuts)


def _codes(values: Floats, columns: Sequence[int], cuts: Sequence[Sequence[float]]) -> NDArray[np.int8]:
    codes = np.empty((len(values), len(columns)), np.int8)
    for place, (column, own) in enumerate(zip(columns, cuts, strict=True)):
        codes[:, place] = encode(values[:, column], own)
    return codes


class Textbooks:
    """A textbook classifier for each horizon."""

    def __init__(self, inputs: Sequence[Input], classifiers: Sequence[Textbook]) -> None:
        self._inputs = inputs
        self._classifiers = classifiers

    def posterior(self, values: Values, place: int) -> Floats:
        return self._classifiers[place].posterior(values)

    def answers(self, values: Floats, places: Sequence[int]) -> Answers:
        posteriors = np.array([self._classifiers[place].posteriors(values) for place in places])
        return Answers(posteriors, np.full(posteriors.shape, np.nan))

    def with_gaps(self, copies: Floats, places: Sequence[int]) -> Answers:
        posteriors = np.array([self._classifiers[place].with_gaps(copies) for place in places])
        return Answers(posteriors, np.full(posteriors.shape, np.nan))

    def members(self, place: int) -> list[Member]:
        own = self._classifiers[place]
        return [Member(own.network, [self._inputs[column] for column in own.columns], own.cuts)]

    def dump(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {}
        for place, own in enumerate(self._classifiers):
            arrays[f"columns_{place}"] = np.array(own.columns, np.int32)
            for node, (parents, table) in enumerate(zip(own.network.parents, own.network.tables, strict=True)):
                arrays[f"parents_{place}_{node}"] = np.array(parents, np.int32)
                arrays[f"table_{place}_{node}"] = table
            arrays |= {f"cuts_{place}_{node}": np.array(cuts) for node, cuts in enumerate(own.cuts, 1)}
        return arrays

    @classmethod
    def restore(cls, inputs: Sequence[Input], horizons: int, classes: int, arrays: Mapping[str, NDArray[Any]]) -> Self:
        classifiers = []
        for place in range(horizons):
            columns = arrays[f"columns_{place}"].tolist()
            nodes = range(len(columns) + 1)
            parents, tables = ([arrays[f"{part}_{place}_{node}"] for node in nodes] for part in ("parents", "table"))
            network = Network([own.tolist() for own in parents], tables)
            cuts = [arrays[f"cuts_{place}_{node}"].tolist() for node in nodes[1:]]
            if network.sizes[0] != classes or not all(table.all() for table in tables):
                raise ValueError("a table doesn't fit the intervals, or rules a state out")
            if not all(isinstance(column, int) and 0 <= column < len(inputs) for column in columns):
                raise ValueError("a network reads an unknown input")
            if any(own != sorted(own) for own in cuts):
                raise ValueError("an input's bins are out of order")
            if input_order(network.parents, network.sizes).cells > _MAX_CELLS:
                raise ValueError("a network is too wide to sum over")
            classifiers.append(Textbook(network, columns, cuts))
        return cls(inputs, classifiers)
