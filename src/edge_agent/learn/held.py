"""Interval means that are held over finer rows, such as an hourly meter beside 5-minute sensors.

Tidy files and history don't say which values are such means. They show it, by changing only when an interval begins.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from edge_agent.core.times import DAY, HOUR, MINUTE, wall_clock
from edge_agent.table import Floats, Table

_LENGTHS = (*(minutes * MINUTE for minutes in (5, 10, 15, 20, 30)), *(hours * HOUR for hours in (1, 2, 3, 6, 12)), DAY)
_CHANGES = 24
"""So many changes in a row, each as an interval begins, are no accident."""
_LEVELS = 6
"""With fewer values than this, it is as likely a load on a timer."""


def held_lengths(table: Table, name: str) -> Floats:
    """For each row, the seconds of the interval whose mean the column holds there. 0 for a reading of its own."""
    is_read = np.isfinite(table.columns[name])
    times, values = table.times[is_read], table.columns[name][is_read]
    is_change = np.append(False, values[1:] != values[:-1])
    lengths = np.zeros(len(table))
    if np.count_nonzero(is_change) <= _CHANGES:
        return lengths
    changed_at = times[is_change]
    slowest = (changed_at[_CHANGES:] - changed_at[:-_CHANGES]).max() / (_CHANGES - 1)
    if slowest < _LENGTHS[0]:
        return lengths
    rows, changes, walls = np.flatnonzero(is_read), np.flatnonzero(is_change), wall_clock(times, table.zone)
    for length in (length for length in _LENGTHS if length <= slowest):
        blocks = walls // length
        inside = changes[blocks[changes] == blocks[changes - 1]]
        starts, ends = np.append(0, inside), np.append(inside, len(rows))
        is_long = changes.searchsorted(ends) - changes.searchsorted(starts) > _CHANGES
        for span in map(slice, starts[is_long], ends[is_long]):
            is_finer = np.median(np.diff(times[span])) < 0.9 * length
            if is_finer and len(np.unique(values[span])) >= _LEVELS:
                lengths[rows[span]] = length
    return lengths


def known_by_then(table: Table, targets: Collection[str]) -> Table:
    """The table as a forecast may read it: until an interval's last row, its mean gives way to the one before.

    Only targets and meters are taken for means. Another sensor that holds its value was just sampled seldom.
    """
    meters = (name for name in table.columns if table.units.get(name) == "kW" or name.lower().endswith("_kw"))
    lengths = {name: held_lengths(table, name) for name in {*targets, *meters}}
    delayed = {name: _delayed(table, name, each) for name, each in lengths.items() if each.any()}
    return replace(table, columns={**table.columns, **delayed}) if delayed else table


def _delayed(table: Table, name: str, lengths: Floats) -> Floats:
    rows, values = np.flatnonzero(lengths), table.columns[name].copy()
    times, lengths = table.times[rows], lengths[rows]
    starts = times - wall_clock(times, table.zone) % lengths
    is_last = times + 1.5 * np.median(np.diff(times)) > starts + lengths
    earlier = times.searchsorted(starts) - 1
    follows = (earlier >= 0) & (times[earlier] >= starts - lengths)
    values[rows] = np.where(is_last, values[rows], np.where(follows, values[rows[earlier]], np.nan))
    return values
