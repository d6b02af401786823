"""Steps up in the meter that no load explains, and that have held for half an hour.

A device that is stuck on leaves the meter as steady as it was, only higher. Most other demand wavers. So a step counts
for less the more the meter wavers around it: a little less in one measure, for large loads, and much less in another.
"""

from collections.abc import Iterable

import numpy as np

from edge_agent.core.times import MINUTE
from edge_agent.features.sums import window_means, window_sums
from edge_agent.models.load.draw import Draw
from edge_agent.table import Floats, Ints, Table

HOLDS = 30 * MINUTE
WAVERING = np.array([[0.5], [3]])
"""For each measure, how much of the wavering is taken off the step."""
ONE_DAY_IN = 7
MARGIN = 1.7
"""A threshold is this many times what one day in that many reaches."""
LEAST = 0.08
"""And at least this share of the meter's range."""
DRAW_DOUBT = 0.1
_PARTS_AFTER, _PARTS_SKIPPED, _PARTS = 7, 2, 14
_EDGES = (HOLDS + MINUTE / 2) / _PARTS_AFTER * np.arange(_PARTS, -1, -1)[:, None]
"""The last hour is cut into parts. Those just before the half hour are skipped, since the step may lie in them."""


def rises(table: Table, meter: str, draws: Iterable[Draw], rows: Ints) -> tuple[Floats, Floats]:
    """For each row: the step in kW, and (2, rows) the two measures of it. NaN where it can't be seen."""
    rest, cuts = table.column(meter), table.times.searchsorted(table.times[rows] - _EDGES, "right")
    doubt = np.zeros(len(rows))
    for draw in draws:
        if draw.kw == 0:
            continue
        level = draw.shares(table)
        rest = rest - (draw.kw or 0) * np.fmax(level, 0)  # fmax turns NaN into 0.
        terms = np.array([np.zeros(len(level)), np.isnan(level)])
        terms[0, 1:] = np.fmax(np.abs(level[1:] - level[:-1]), 0)
        moved, missing = window_sums(terms, np.minimum(cuts[0] + 1, cuts[-1]), cuts[-1])
        if draw.kw is None:
            doubt[moved > 0.5] = np.nan
        else:
            doubt += abs(draw.kw) * np.where(missing > 0, 1, DRAW_DOUBT * moved.clip(max=1))
    means = window_means(rest, cuts[:-1], cuts[1:])
    before, after = means[: -_PARTS_AFTER - _PARTS_SKIPPED], means[-_PARTS_AFTER:]
    (low, high), (least, most) = ((np.fmin.reduce(own), np.fmax.reduce(own)) for own in (before, after))
    is_seen = np.isfinite(rest[rows]) & (np.isfinite(after).sum(axis=0) >= 3) & np.isfinite(after[:2]).any(axis=0)
    measures = np.where(is_seen, least - high - (high - low) / 2 - WAVERING * (most - least) - doubt, np.nan)
    return means[-1] - (low + high) / 2, measures


def rise_thresholds(measures: Floats, days: Ints, span: float) -> tuple[float, ...]:
    """One for each measure, in kW, from how far it went on each day. None at all if it was seen on too few."""
    worst = np.fmax.reduceat(measures, np.unique(days, return_index=True)[1], axis=1)
    worst = worst[:, np.isfinite(worst[0])]
    if worst.shape[1] < 2:
        return ()
    usual = np.quantile(worst, 1 - 1 / ONE_DAY_IN, axis=1)
    return tuple(np.maximum(MARGIN * usual, LEAST * span).tolist())
