"""Growing a committee, one member at a time. Each new member learns what those before it still get wrong.

Neighbouring rows are near copies, so a pattern that one afternoon repeats a hundred times looks like a law. Every
choice here therefore rests on agreement between blocks of days: see `_choose_nodes` and `_log_odds`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.features.inputs import Input
from edge_agent.models.energy.committee import DEPTH, PATTERNS, STRIDES, Committee, node_states, with_gaps
from edge_agent.models.energy.predictor import source
from edge_agent.table import Floats, Ints

Singles = NDArray[np.float32]

MEMBERS = 120
WEIGHT = 0.15
"""Of each member in the pool, before calibration."""
FLOOR = 0.01
"""Before calibration."""
BLOCKS = 8
SMOOTHING = 30.0
"""How strongly a table is drawn toward the one with a node fewer, in five-minute rows."""
CUTS = 24
CANDIDATES = 64
"""The cuts that each member may choose from. So few keep the members different."""
SEARCH_ROWS = 2048
FAILURE_RATE = 0.25
"""The mean share of sensors that are hidden from a row, so that the committee learns to do without each."""
_MAX_LOG_ODDS = 3.0


class Examples(NamedTuple):
    """Rows to learn from, oldest first."""

    values: Floats
    labels: Ints
    weights: Floats
    """1 for an ordinary five-minute row."""


class _Candidates(NamedTuple):
    columns: Ints
    cuts: Floats
    chances: Floats
    """Cumulative."""


def grow(inputs: Sequence[Input], columns: Sequence[int], target: str, examples: Examples, classes: int) -> Committee:
    """A committee that reads only `columns`, from at least `BLOCKS` rows. The same rows give the same committee."""
    random = np.random.default_rng(0)
    rows = _shuffled_blocks(len(examples.labels), random)
    values = examples.values.T[np.ix_(columns, rows)]
    weights = examples.weights[rows].astype(np.float32)
    own_inputs = [inputs[column] for column in columns]
    candidates = _list_candidates(own_inputs, target, values)
    _hide_sensors(own_inputs, target, values, random)
    filled = _filled_at_random(values, random).reshape(len(values), BLOCKS, -1)

    counts = np.bincount(examples.labels[rows], weights, classes) + 1
    prior = counts / counts.sum()
    # Intervals are ordered, so members learn the odds of reaching each edge, which rare intervals share.
    reaches = np.triu(np.ones((classes, classes), np.float32))[1:]
    reached = reaches[:, examples.labels[rows]]
    scores = np.tile(np.log(prior, dtype=np.float32)[:, None], len(rows))
    block_starts = np.repeat(np.arange(BLOCKS) * PATTERNS, len(rows) // BLOCKS)

    nodes, joints = [], []
    for _ in range(MEMBERS):
        chance = reaches @ _softmax(scores)
        slopes = np.concatenate([reached - chance, chance * (1 - chance)]) * weights
        chosen = _choose_nodes(candidates, filled, slopes, random)
        states = node_states(values[candidates.columns[chosen]], candidates.cuts[chosen, None])
        patterns = STRIDES.dot(states).astype(np.intp)
        cells = patterns + block_starts
        sums = _without_gaps(np.array([np.bincount(cells, row, BLOCKS * PATTERNS) for row in slopes]), BLOCKS)
        seen = _without_gaps(np.bincount(patterns, weights, PATTERNS)[None], 1)[0, 0] + 0.1
        log_odds = np.tensordot(reaches.T, _log_odds(*np.split(sums, 2)), 1)
        joints.append(_softmax(log_odds + np.log(prior).reshape(-1, *[1] * DEPTH)) * seen / seen.sum())
        nodes.append(chosen)
        summed = with_gaps(joints[-1])
        scores += (WEIGHT * np.log(summed / summed.sum(axis=0) / prior[:, None])).astype(np.float32).take(patterns, 1)
    read = np.array(columns)[candidates.columns[nodes]]
    return Committee(read, candidates.cuts[nodes], np.array(joints), prior, WEIGHT, FLOOR)


def _shuffled_blocks(count: int, random: np.random.Generator) -> Ints:
    """The newest rows that fill equal blocks of time. Within a block, any slice is then a fair sample."""
    blocks = np.arange(count % BLOCKS, count).reshape(BLOCKS, -1)
    return random.permuted(blocks, axis=1).ravel()


def _list_candidates(inputs: Sequence[Input], target: str, values: Floats) -> _Candidates:
    cuts = [_cuts(each, row) for each, row in zip(inputs, values, strict=True)]
    counts = np.array([len(own) for own in cuts])
    if not counts.any():
        return _Candidates(np.zeros(1, np.intp), np.zeros(1), np.ones(1))
    shares = np.array([4 if each.kind == "hour" else 3 if each.sensor == target else 1 for each in inputs])
    chances = np.repeat(shares / counts.clip(1), counts).cumsum()
    return _Candidates(np.repeat(np.arange(len(inputs)), counts), np.concatenate(cuts), chances / chances[-1])


def _cuts(each: Input, values: Floats) -> Floats:
    """Between neighbouring values, at equal frequencies and at equal widths."""
    values = np.sort(values[np.isfinite(values)])
    levels = np.unique(values)
    if len(levels) < 2:
        return np.empty(0)
    count = 2 * CUTS if each.kind == "hour" else CUTS
    tail = len(values) // 200
    near = [
        *values[np.arange(1, count) * len(values) // count],
        *np.linspace(values[tail], values[-1 - tail], count // 2),
    ]
    above = np.unique(levels.searchsorted(near).clip(1, len(levels) - 1))
    cuts: Floats = (levels[above - 1] + levels[above]) / 2
    return cuts[cuts > 4] if each.kind == "weekday" else cuts


def _hide_sensors(inputs: Sequence[Input], target: str, values: Floats, random: np.random.Generator) -> None:
    sources = np.array([source(each) for each in inputs])
    for sensor in sorted({each.sensor for each in inputs} - {"", target}):
        values[np.ix_(sources == sensor, random.random(values.shape[1]) < FAILURE_RATE)] = np.nan


def _filled_at_random(values: Floats, random: np.random.Generator) -> Floats:
    """For the search alone: an input with gaps then looks as much less useful as it is. No table sees these."""
    filled = values.copy()
    for row in filled:
        gaps = ~np.isfinite(row)
        if not gaps.all():
            row[gaps] = random.choice(row[~gaps], gaps.sum())
    return filled


def _choose_nodes(candidates: _Candidates, filled: Floats, slopes: Singles, random: np.random.Generator) -> Ints:
    """Add the node that would most lower each block's loss, were its table learnt from the other blocks.

    That gain is the sum of the products of different blocks' gradients: the square of the total, less each square.
    """
    per_block = filled.shape[2]
    size = min(per_block, SEARCH_ROWS // BLOCKS)
    start = random.integers(per_block - size + 1)
    drawn = candidates.chances.searchsorted(random.random(CANDIDATES))
    above = filled[candidates.columns[drawn], :, start : start + size] >= candidates.cuts[drawn, None, None]
    by_candidate = above.astype(np.float32).transpose(1, 2, 0)
    sample = slopes.reshape(-1, BLOCKS, per_block)[:, :, start : start + size].transpose(1, 0, 2)

    cell = np.zeros((BLOCKS, 1, 1, size), np.int8)
    chosen: list[int] = []
    for depth in range(DEPTH):
        by_cell = ((cell == np.arange(2**depth, dtype=np.int8)[:, None]) * sample[:, :, None]).reshape(BLOCKS, -1, size)
        upper = by_cell @ by_candidate
        sums = np.array([upper, by_cell.sum(axis=2, keepdims=True) - upper])
        half = sums.shape[2] // 2
        gradients, curvature = sums[:, :, :half], sums[:, :, half:].sum(axis=1)
        agreement = gradients.sum(axis=1) ** 2 - (gradients**2).sum(axis=1)
        gains = (agreement / (curvature + SMOOTHING * size / per_block)).sum(axis=(0, 1))
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        cell = 2 * cell + above[chosen[-1], :, None, None]
    return drawn[chosen]


def _without_gaps(sums: Floats, blocks: int) -> Floats:
    return sums.reshape(len(sums), blocks, *[3] * DEPTH)[(..., *[slice(2)] * DEPTH)]


def _log_odds(gradients: Floats, curvatures: Floats) -> Floats:
    """A Newton step for each edge and cell, from (edges, blocks, 2, 2, ...) sums.

    Each table is smoothed toward the one with a node fewer, and a cell is damped where few blocks back it.
    """
    gradient, curvature = gradients.sum(axis=1), curvatures.sum(axis=1)
    step = np.zeros(())
    for nodes in range(1, DEPTH + 1):
        rest = tuple(range(nodes + 1, DEPTH + 1))
        step = (gradient.sum(rest, keepdims=True) + SMOOTHING * step) / (curvature.sum(rest, keepdims=True) + SMOOTHING)
    backing = gradient**2 / (gradient**2 + (gradients**2).sum(axis=1) + 1e-9)
    return np.asarray(0.8 * (step * backing).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS))


def _softmax(scores: NDArray[np.floating]) -> NDArray[np.floating]:
    odds = np.exp(scores - scores.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))
