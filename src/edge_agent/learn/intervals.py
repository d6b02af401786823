"""Cutting demand into intervals. An interval includes its lower edge, and the outer two are open.

Each finder ignores NaN and returns ascending edges that leave no interval empty: fewer than asked for if need be.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from edge_agent.learn.outliers import usual_range
from edge_agent.table import Floats, Ints

Edges = tuple[float, ...]

_HISTOGRAM_BINS = 200
_SMOOTHING_BINS = 2.0
_MIN_SHARE = 0.01
"""Of the rows, for an open interval."""
_IDLE_SHARE = 0.1
"""A valley with fewer rows below it has no head start: rare idle readings are outages, which nothing foretells."""
_MIN_DISTANCE = 0.05
"""Between the means of two intervals with no valley between them, as a share of the range. Less is meter noise."""
_VALLEY_DEPTH = 0.6
"""A valley is at most this share of the lower of its two peaks."""
_OUTGROWN_RATIO = 2.0
_OUTGROWN_MARGIN = 0.02


def label(demand: Floats, edges: Sequence[float]) -> Ints:
    """Each value's interval, counted from 0; -1 where it is missing."""
    return np.where(np.isnan(demand), -1, np.searchsorted(edges, demand, side="right"))


def encode(values: Floats, cuts: Sequence[float] | Floats) -> NDArray[np.int8]:
    """Each value's bin as a network's state. An infinite value is missing too."""
    return np.where(np.isfinite(values), np.searchsorted(cuts, values, side="right"), -1).astype(np.int8)


def interval_names(edges: Sequence[float]) -> list[str]:
    """Such as `< 2`, `2 to 5`, `≥ 5`."""
    return [f"< {edges[0]:g}", *(f"{low:g} to {high:g}" for low, high in pairwise(edges)), f"≥ {edges[-1]:g}"]


def equal_width(demand: Floats, count: int = 4) -> Edges:
    values = _sorted(demand)
    return _filled(values, np.linspace(values[0], values[-1], count + 1)[1:-1]) if len(values) else ()


def equal_frequency(demand: Floats, count: int = 4) -> Edges:
    """Equal values stay together, and each edge lies halfway between two neighbouring values."""
    levels, counts = np.unique(_sorted(demand), return_counts=True)
    if len(levels) <= count:
        return tuple(((levels[:-1] + levels[1:]) / 2).tolist())
    below = counts.cumsum()[:-1]
    edges: list[float] = []
    start = taken = 0
    # The rest is shared out afresh after each edge, so that one common value doesn't swallow several intervals.
    while len(edges) < count - 1 and start < len(below):
        goal = taken + (counts.sum() - taken) / (count - len(edges))
        last = start + int(np.abs(below[start:] - goal).argmin())
        edges.append(float(levels[last] + levels[last + 1]) / 2)
        start, taken = last + 1, below[last]
    return tuple(edges)


def open_intervals(demand: Floats, count: int = 4) -> Edges:
    """Edges in the valleys between the histogram's peaks. With too few peaks, the widest spreads are split."""
    values = _sorted(demand)
    if not len(values):
        return ()
    low, high = usual_range(values)
    clipped = values.clip(low, high)
    if low == high:
        return ()
    valleys, anywhere = _valleys(clipped), np.linspace(low, high, _HISTOGRAM_BINS)[1:-1]
    valleys = valleys[clipped.searchsorted(valleys) >= _IDLE_SHARE * len(clipped)]
    edges: list[float] = []
    while len(edges) < count - 1:
        edge = _best_split(clipped, edges, valleys, min_distance=0)
        if edge is None:
            edge = _best_split(clipped, edges, anywhere, min_distance=_MIN_DISTANCE * (high - low))
        if edge is None and not edges:
            edge = (low + high) / 2
        if edge is None:
            break
        edges = sorted([*edges, edge])
    # Round figures are easier to copy into an alarm.
    decimals = 2 - math.floor(math.log10(high - low) + 0.3)
    return _filled(values, (round(float(edge), decimals) for edge in edges))


FINDERS: dict[str, Callable[[Floats, int], Edges]] = {
    "open": open_intervals,
    "width": equal_width,
    "frequency": equal_frequency,
}


def revised(edges: Edges, find: Callable[[Floats], Edges], demand: Floats, recent: Floats) -> Edges:
    """Alarms depend on the edges, so they stay until demand has outgrown them.

    Recent demand can move them only upward, or every summer would undo what the winter needs. Neither array has gaps.
    """
    if _much_better(fresh := find(demand), edges, demand) and not _much_better(edges, fresh, recent):
        return fresh
    raised = find(np.concatenate([demand, np.resize(recent, len(demand))]))
    if not raised or raised[-1] <= edges[-1]:
        return edges
    overflows = np.mean(recent >= edges[-1]) > 0.75 and np.mean(recent >= raised[-1]) < 0.5
    return raised if overflows or _much_better(raised, edges, recent) else edges


def _much_better(fresh: Edges, edges: Edges, demand: Floats) -> bool:
    values = _sorted(demand).clip(*usual_range(demand))
    old, new = _hidden_variance(values, edges), _hidden_variance(values, fresh)
    return bool(old > _OUTGROWN_RATIO * new + _OUTGROWN_MARGIN * values.var())


def _hidden_variance(values: Floats, edges: Sequence[float]) -> float:
    """What remains unknown about the sorted values once their intervals are known."""
    parts = np.split(values, values.searchsorted(edges))
    return float(sum(part.var() * len(part) for part in parts if len(part)) / len(values))


def _sorted(demand: Floats) -> Floats:
    return np.sort(demand[np.isfinite(demand)])


def _filled(values: Floats, edges: Iterable[float]) -> Edges:
    """The edges that have some of the sorted values on both sides."""
    first_edge_above = {int(values.searchsorted(edge)): float(edge) for edge in sorted(edges, reverse=True)}
    return tuple(sorted(edge for below, edge in first_edge_above.items() if 0 < below < len(values)))


def _valleys(values: Floats) -> Floats:
    """The middle of each clear dip in the smoothed histogram."""
    counts, bounds = np.histogram(values, _HISTOGRAM_BINS)
    kernel = np.exp(-0.5 * (np.arange(-6, 7) / _SMOOTHING_BINS) ** 2)
    density = np.pad(np.convolve(counts, kernel, mode="same"), 1)
    centres = np.pad((bounds[:-1] + bounds[1:]) / 2, 1)
    peaks = np.flatnonzero((density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:])) + 1
    valleys = []
    left = peaks[0]
    for right in peaks[1:]:
        between = density[left : right + 1]
        if between.min() <= _VALLEY_DEPTH * min(between[0], between[-1]):
            valleys.append(np.median(centres[left : right + 1][between == between.min()]))
            left = right
        elif density[right] > density[left]:
            left = right
    return np.array(valleys)


def _best_split(values: Floats, edges: list[float], candidates: Floats, min_distance: float) -> float | None:
    """The candidate that removes the most variance from within the intervals of the sorted values."""
    bounds = np.array([0, *values.searchsorted(edges), len(values)])
    interval = np.searchsorted(edges, candidates)
    start, cut, end = bounds[interval], values.searchsorted(candidates), bounds[interval + 1]
    below, above = cut - start, end - cut
    sums = np.zeros(len(values) + 1)
    values.cumsum(out=sums[1:])
    distance = (sums[end] - sums[cut]) / above.clip(1) - (sums[cut] - sums[start]) / below.clip(1)
    gain = distance**2 * below * above / (end - start).clip(1)
    usable = (np.minimum(below, above) >= _MIN_SHARE * len(values)) & (distance >= min_distance)
    if not usable.any():
        return None
    return float(np.median(candidates[usable & (cut == cut[np.where(usable, gain, -1).argmax()])]))
