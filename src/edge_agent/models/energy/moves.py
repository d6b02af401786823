"""How far the meter has moved over a horizon, from similar hours and levels. Added to a reading, that is a forecast.

A committee's cuts know only the levels that it has seen. Moves are in the meter's unit, so they hold at any level.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_agent.bayes.network import normalised
from edge_agent.learn.committee import floored
from edge_agent.learn.outliers import clip_garbled
from edge_agent.table import Floats, Ints

HOURS = 24
WEIGHT = 0.5
"""A committee reads the meter too, so it starts from this power of the moves' posterior."""

_HOUR_BOUNDS = np.array([*range(1, HOURS), np.inf])
"""NaN sorts after infinity, so a missing hour comes last. So does a missing level."""
_BLOCKS = 8
_SIMILAR_LEVEL = 0.3
"""A row counts half at this many standard deviations from a reading. Far from all rows, all count alike."""
_SIMILAR_HOUR = 0.7
_SMOOTHING = 3.0
"""How strongly an hour is drawn toward all hours, in five-minute rows."""
_FLOOR = 0.004
_BEYOND = np.array([0.05, 0.1, 0.2, 0.4, 0.8])
"""Cuts past the lowest and highest reading, as shares of their range."""


@dataclass(frozen=True)
class Moves:
    """Tables of (levels + 1, hours + 1, intervals). The last level and the last hour are for a missing one."""

    columns: Ints
    """The inputs of the meter, of its recent mean, which stands in for it, and of the hour."""
    cuts: Floats
    """Between the levels."""
    posteriors: Floats
    sizes: Floats
    """The mean of the moves that end in each interval."""
    weight: float

    @cached_property
    def _by_cell(self) -> tuple[Floats, Floats]:
        classes = self.sizes.shape[-1]
        return (self.posteriors**self.weight).reshape(-1, classes), self.sizes.reshape(-1, classes)

    @cached_property
    def _level_bounds(self) -> Floats:
        return np.append(self.cuts, np.inf)

    def starts_and_ends(self, values: Floats) -> tuple[Floats, Floats]:
        """For each row and interval: what the committee starts from, and the demand to expect should it end there.

        The demand is NaN without the meter.
        """
        readings, cells = self.cells(values)
        starts, sizes = self._by_cell
        return starts.take(cells, 0), readings[:, None] + sizes.take(cells, 0)

    def cells(self, values: Floats) -> tuple[Floats, Ints]:
        """Each row's reading, and its place in a table whose levels and hours are one axis."""
        own = values.T.take(self.columns, 0)
        own[np.isinf(own)] = np.nan
        present, hours = own[0], own[2]
        readings = np.where(np.isnan(present), own[1], present)
        levels = self._level_bounds.searchsorted(readings, "right")
        return readings, levels * (HOURS + 1) + _HOUR_BOUNDS.searchsorted(hours, "right")

    def check(self, inputs: int, classes: int) -> None:
        shape = (self.cuts.size + 2, HOURS + 1, classes)
        if (self.columns.shape, self.cuts.ndim, self.posteriors.shape, self.sizes.shape) != ((3,), 1, shape, shape):
            raise ValueError("the arrays of the meter's moves don't fit together")
        if self.columns.dtype.kind != "i" or self.columns.min() < 0 or self.columns.max() >= inputs:
            raise ValueError("the meter's moves read an unknown input")
        is_sound = self.posteriors.min() > 1e-9 and np.allclose(self.posteriors.sum(axis=2), 1)
        if not (is_sound and 0 <= self.weight <= 1 and (np.diff(self.cuts) > 0).all()):
            raise ValueError("the meter's moves don't hold probabilities")


def learn(
    columns: Ints, values: Floats, answers: Floats, weights: Floats, edges: Floats, asked: Floats
) -> tuple[Moves, Floats]:
    """The moves of rows that are oldest first, and the starts for `asked`, which has other inputs for each of them.

    Each of those starts is learned without its row's block of time, or the committee would trust the moves too much.
    """
    readings, hours = values[:, columns[0]], values[:, columns[2]].astype(np.intp)
    is_read = np.isfinite(readings)
    answers = clip_garbled(answers, edges)
    readings = np.where(is_read, readings, answers).clip(answers.min(), answers.max())
    sizes, weights = answers - readings, weights * np.where(is_read, 1, 1e-6)
    cuts = _cuts(readings, edges)
    reach = cuts[-1] - cuts[0]
    middles = np.convolve([cuts[0] - reach, *cuts, cuts[-1] + reach], [0.5, 0.5], "valid")
    width = _SIMILAR_LEVEL * (readings.std() or reach)

    blocks, classes = np.arange(len(values)) * _BLOCKS // len(values), len(edges) + 1
    counts = np.empty((_BLOCKS, len(middles) + 1, HOURS, classes))
    totals = np.zeros(counts.shape[1:])
    in_day = hours * classes
    in_block = blocks * HOURS * classes + in_day

    def counted(ends: Ints, own: Floats) -> Floats:
        return np.bincount(in_block + ends, own, _BLOCKS * HOURS * classes).reshape(-1, HOURS, classes).astype(float)

    for level, middle in enumerate(middles):
        ends, near = edges.searchsorted(middle + sizes, "right"), weights / (1 + ((readings - middle) / width) ** 2)
        counts[:, level] = counted(ends, near)
        totals[level] = np.bincount(in_day + ends, near * sizes, HOURS * classes).reshape(HOURS, classes)
    counts[:, -1] = counted(edges.searchsorted(answers, "right"), weights)

    whole = counts.sum(axis=0)
    mean_sizes = _by_hour(totals, whole) / _by_hour(whole, whole).clip(1e-300)
    moves = Moves(columns, cuts, _posteriors(whole), mean_sizes, WEIGHT)
    return moves, _posteriors(whole - counts).reshape(_BLOCKS, -1, classes)[blocks, moves.cells(asked)[1]] ** WEIGHT


def _cuts(readings: Floats, edges: Floats) -> Floats:
    """Close together where readings are common, and at each edge, so that no level lies in two intervals."""
    low, high = min(readings.min(), edges[0]), max(readings.max(), edges[-1])
    beyond = _BEYOND * (high - low or 1)
    common = np.quantile(readings, np.arange(1, 24) / 24)
    return np.unique([*edges, *common, *np.linspace(low, high, 33), *(low - beyond), *(high + beyond)])


def _posteriors(counts: Floats) -> Floats:
    return floored(normalised(_by_hour(counts, counts)), _FLOOR)


def _by_hour(sums: Floats, counts: Floats) -> Floats:
    """(..., hours, intervals) sums with those of nearby hours and a little of all hours. The last has all alone."""
    apart = np.abs(np.arange(HOURS)[:, None] - np.arange(HOURS))
    shares = np.vstack([np.exp(-np.minimum(apart, HOURS - apart) / _SIMILAR_HOUR), np.zeros(HOURS)])
    per_row = sums.sum(axis=-2, keepdims=True) / counts.sum(axis=(-2, -1), keepdims=True).clip(1e-300)
    return np.asarray(shares @ sums + _SMOOTHING * per_row)
