"""Growing a committee, one member at a time. Each new member learns what those before it still get wrong.

Neighbouring rows are near copies, so a pattern that one afternoon repeats a hundred times looks like a law. The
choice of nodes therefore rests on agreement between blocks of days: see `_choose_nodes`.

Early members are cautious: they weigh little and try every input. Later ones weigh more and return to the inputs that
have proved useful. So the number of members kept is the one dial between a noisy site and a clockwork one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.bayes.network import normalised
from edge_agent.features.inputs import Input
from edge_agent.learn.committee import DEPTH, GAP, PATTERNS, STRIDES, Committee, softmax, with_gaps
from edge_agent.table import Floats, Ints, Mask

MAX_MEMBERS = 160
FIRST_WEIGHT, LAST_WEIGHT = 0.065, 0.4
BLOCKS = 8
SMOOTHING = 30.0
"""How strongly a table is drawn toward the one with a node fewer, in five-minute rows."""
CUTS = 24
CANDIDATES = 48
"""The cuts that each member may choose from. So few keep the members different."""
SEARCH_ROWS = 2048
FAILURE_RATE = 0.15
"""The share of rows that each sensor is hidden from, so that the committee learns to do without it."""
DEFAULT_FLOOR = 0.01
_MAX_STEP = 3.0
_CELLS = np.arange(2**DEPTH)
"""The patterns without a gap, as binary numbers."""
_AGREES = with_gaps(np.eye(len(_CELLS)).reshape(-1, *[2] * DEPTH))
"""(cells, patterns): 1 where a pattern is the cell, but for its gaps."""
_PATTERN_OF_CELL = _AGREES.argmax(axis=1)
_SAME_START = np.array([_CELLS[:, None] >> rest == _CELLS >> rest for rest in reversed(range(DEPTH))], float)
"""(nodes, cells, cells): 1 where two cells are the same up to that node."""


class Examples(NamedTuple):
    """Rows to learn from, oldest first."""

    values: Floats
    labels: Ints
    weights: Floats
    """1 for an ordinary five-minute row."""
    starts: Floats | None = None
    """(rows, intervals): the posteriors that the committee is to correct, in place of the prior."""


class _Candidates:
    """Every cut of every input, to draw from."""

    def __init__(self, inputs: Sequence[Input], values: Floats, target: str, edges: Sequence[float]) -> None:
        cuts = [
            _cuts(each, row, edges if each.sensor == target else ()) for each, row in zip(inputs, values, strict=True)
        ]
        if not any(map(len, cuts)):
            cuts[0] = np.zeros(1)
        self._counts = np.array([len(own) for own in cuts])
        self.columns = np.repeat(np.arange(len(inputs)), self._counts)
        self.cuts = np.concatenate(cuts)
        shares = np.array([3 if each.is_time_of_day or each.sensor == target else 1 for each in inputs])
        self._shares = shares / shares[self._counts > 0].sum()
        self.uses = np.zeros(len(inputs))

    def draw(self, favour: float, random: np.random.Generator) -> Ints:
        """`favour` is the odds of drawing an input by how often it has been used."""
        shares = self._shares + favour * self.uses / max(self.uses.sum(), 1)
        chances = (shares / self._counts.clip(1))[self.columns].cumsum()
        return np.asarray(chances.searchsorted(random.random(CANDIDATES) * chances[-1]))


def grow(
    inputs: Sequence[Input],
    columns: Sequence[int],
    target: str,
    edges: Sequence[float],
    examples: Examples,
    members: int,
) -> Committee:
    """A committee that reads only `columns`, from at least `BLOCKS` rows. The same rows give the same committee."""
    random = np.random.default_rng(0)
    rows = _shuffled_blocks(len(examples.labels), random)
    values, labels = np.array([examples.values[:, column].take(rows) for column in columns]), examples.labels[rows]
    row_weights = examples.weights[rows].astype(np.float32)
    own_inputs = [inputs[column] for column in columns]
    candidates = _Candidates(own_inputs, values, target, edges)
    _hide_sensors(own_inputs, target, values, random)
    gaps = ~np.isfinite(values)
    _fill_at_random(values, gaps, random)

    prior = normalised(np.bincount(labels, row_weights, len(edges) + 1).astype(float) + 1)
    # Intervals are ordered, so members learn the odds of reaching each edge, which a rare interval shares with others.
    reaches = np.triu(np.ones((len(prior), len(prior)), np.float32))[1:]
    reached = reaches[:, labels]
    starts = np.tile(prior, (len(rows), 1)) if examples.starts is None else examples.starts[rows]
    posteriors = starts.T.astype(np.float32, order="C")
    weights = np.geomspace(FIRST_WEIGHT, LAST_WEIGHT, MAX_MEMBERS)[:members]
    slopes = np.empty((2, *reached.shape), np.float32)
    gradient, curvature = slopes
    nodes, joints = [], []
    for number, weight in enumerate(weights):
        posteriors /= posteriors.sum(axis=0)
        chance = reaches @ posteriors
        np.multiply(reached - chance, row_weights, out=gradient)
        np.multiply(chance * (1 - chance), row_weights, out=curvature)
        chosen = _choose_nodes(candidates, candidates.draw(2 * number / MAX_MEMBERS, random), values, slopes, random)
        read = candidates.columns[chosen]
        candidates.uses[read] += 1
        states = np.maximum(values[read] >= candidates.cuts[chosen, None], gaps[read] * np.uint8(GAP))
        patterns = np.einsum("n,nr->r", STRIDES, states).astype(np.intp)
        joint = _fit_member(patterns, slopes, row_weights, reaches, prior)
        summed = joint @ _AGREES
        posteriors *= ((summed / summed.sum(axis=0) / prior[:, None]) ** weight).astype(np.float32).take(patterns, 1)
        nodes.append(chosen)
        joints.append(joint.reshape(-1, *[2] * DEPTH))
    read = np.array(columns)[candidates.columns[nodes]]
    return Committee(read, candidates.cuts[nodes], np.array(joints), weights, prior, DEFAULT_FLOOR)


def _shuffled_blocks(count: int, random: np.random.Generator) -> Ints:
    """The newest rows that fill equal blocks of time. Within a block, any slice is then a fair sample."""
    blocks = np.arange(count % BLOCKS, count).reshape(BLOCKS, -1)
    return random.permuted(blocks, axis=1).ravel()


def _cuts(each: Input, values: Floats, edges: Sequence[float]) -> Floats:
    """Between neighbouring values: at equal frequencies, at equal widths, and for the meter at the edges."""
    values = np.sort(values[np.isfinite(values)])
    if not len(values) or values[0] == values[-1]:
        return np.empty(0)
    count, tail = 2 * CUTS if each.is_time_of_day else CUTS, len(values) // 200
    quantiles = values[np.arange(1, count) * len(values) // count]
    near = np.concatenate([quantiles, np.linspace(values[tail], values[-1 - tail], count), edges])
    second_lowest = values[values.searchsorted(values[0], "right")]
    above = np.unique(values.searchsorted(near.clip(second_lowest, values[-1])))
    cuts: Floats = (values[above - 1] + values[above]) / 2
    # With only weeks of data, a cut between two working days would single out days rather than habits.
    return cuts[cuts > 4] if each.kind == "weekday" else cuts


def _hide_sensors(inputs: Sequence[Input], target: str, values: Floats, random: np.random.Generator) -> None:
    sensors = sorted({each.sensor for each in inputs} - {"", target})
    hidden = {sensor: np.flatnonzero(random.random(values.shape[1]) < FAILURE_RATE) for sensor in sensors}
    for each, row in zip(inputs, values, strict=True):
        if each.sensor in hidden:
            row[hidden[each.sensor]] = np.nan


def _fill_at_random(values: Floats, gaps: Mask, random: np.random.Generator) -> None:
    """For the search alone: an input with gaps then looks as much less useful as it is. No table sees these."""
    for row, own in zip(values, gaps, strict=True):
        if len(known := row.compress(~own)):
            row[np.flatnonzero(own)] = random.choice(known, len(row) - len(known))


def _choose_nodes(
    candidates: _Candidates, drawn: Ints, values: Floats, slopes: NDArray[Any], random: np.random.Generator
) -> Ints:
    """Add the node that would most lower each block's loss, were its table learnt from the other blocks.

    That gain is the sum of the products of different blocks' gradients: the square of the total, less each square.
    """
    per_block = values.shape[1] // BLOCKS
    size = min(per_block, SEARCH_ROWS // BLOCKS)
    start = random.integers(per_block - size + 1)
    sample = slice(start, start + size)
    by_block = values.reshape(-1, BLOCKS, per_block)[candidates.columns[drawn], :, sample]
    above = (by_block >= candidates.cuts[drawn, None, None]).astype(np.float32)
    by_candidate = above.transpose(1, 2, 0)

    # The nodes so far part the rows into cells. Each cell has its slopes, with 0 for the rows of other cells.
    cells = slopes.reshape(-1, BLOCKS, per_block)[:, :, sample].transpose(1, 0, 2).copy()
    totals, upper = cells.sum(axis=2, keepdims=True), cells @ by_candidate
    chosen: list[int] = []
    while True:
        sums = np.concatenate([upper, totals - upper], axis=1)
        by_part = sums.reshape(BLOCKS, -1, 2, slopes.shape[1], len(drawn))
        whole, gradients = by_part.sum(axis=0), by_part[:, :, 0]
        agreement = whole[:, 0] ** 2 - np.einsum("bcen,bcen->cen", gradients, gradients)
        gains = (agreement / (whole[:, 1] + SMOOTHING * size / per_block)).sum(axis=(0, 1))
        gains[chosen] = -np.inf
        chosen.append(best := int(gains.argmax()))
        if len(chosen) == DEPTH:
            return drawn[chosen]
        # Only each cell's upper half is summed. The lower one is the rest.
        halves = cells * above[best, :, None]
        of_halves = halves @ by_candidate
        totals, upper = sums[:, :, best, None], np.concatenate([of_halves, upper - of_halves], axis=1)
        if len(chosen) < DEPTH - 1:
            cells = np.concatenate([halves, cells - halves], axis=1)


def _fit_member(
    patterns: Ints, slopes: NDArray[Any], row_weights: NDArray[Any], reaches: NDArray[Any], prior: Floats
) -> Floats:
    """The joint distribution, as (intervals, cells): counted, and for the interval a Newton step away from the prior.

    Only rows that have all of the member's inputs count. Each table is smoothed toward the one with a node fewer.
    """
    terms = (*slopes[0], *slopes[1], row_weights)
    sums = np.array([np.bincount(patterns, row, PATTERNS) for row in terms])[:, _PATTERN_OF_CELL]
    step, seen = np.zeros(()), sums[-1] + 0.1
    for gradient, curvature in (sums[:-1] @ _SAME_START).reshape(DEPTH, 2, len(reaches), -1):
        step = (gradient + SMOOTHING * step) / (curvature + SMOOTHING)
    # Neighbouring edges pull the same way, so with many of them each takes a smaller step.
    log_odds = reaches.T @ step.clip(-_MAX_STEP, _MAX_STEP) * min(1, 3 / len(reaches))
    return np.asarray(softmax(log_odds + np.log(prior)[:, None], axis=0) * seen / seen.sum())
