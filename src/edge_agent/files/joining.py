"""Putting rows in order, and joining tables by time without looking ahead."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import numpy as np

from edge_agent.core.errors import UserError
from edge_agent.core.times import MINUTE, format_duration, format_time, utc_offset
from edge_agent.core.units import same_unit
from edge_agent.files.body import MAX_CELLS
from edge_agent.files.options import Edge, Note, ReadOptions, counted
from edge_agent.files.scratch import kept, rewritten
from edge_agent.table import Floats, Ints, Mask, Table


@dataclass(frozen=True)
class Part:
    """A sheet, or one sensor of a sheet in long format."""

    source: str
    table: Table
    stamped_at: Edge | None = None
    """Set where the rows are known to be intervals."""
    lengths: Floats | None = None
    """The seconds of each row's interval, which then starts at its stamp."""
    holds_until: float | None = None
    """Set where a state holds until it changes: the time after which the export says nothing."""

    def with_columns(self, columns: Mapping[str, Floats]) -> Self:
        units = {name: unit for name, unit in self.table.units.items() if name in columns}
        return replace(self, table=replace(self.table, columns=columns, units=units))

    def expiries(self, max_age: float | None) -> Floats:
        """When each row stops standing for its sensors."""
        times = self.table.times
        if max_age is not None:
            return np.nextafter(times + max_age, np.inf)
        if self.lengths is not None:
            ends, following = times + self.lengths, np.append(times[1:], np.inf)
            return np.where(following < times + 1.3 * self.lengths, following, ends)
        if self.holds_until is not None:
            return np.full(len(times), self.holds_until)
        gaps = np.diff(times) if len(times) > 1 else np.array([MINUTE])
        steps = gaps[gaps < 1.3 * np.quantile(gaps, 0.5, method="lower")]  # Stamps wander a little.
        return times + float(np.quantile(steps, 0.95, method="lower"))


class _Order:
    """The distinct times of some rows, ascending, and which rows have each. Rows whose time is NaN are left out."""

    def __init__(self, times: Floats) -> None:
        self.times = times
        self.is_unchanged = bool((times[1:] > times[:-1]).all() and not np.isnan(times[:1]).any())
        self._firsts: Ints | slice = slice(None)
        # The times that repeat, all of their rows, and where each one's rows start among those.
        self.repeated = self._repeats = self._starts = np.empty(0, np.intp)
        if not self.is_unchanged:
            order = times.argsort(kind="stable")[: np.count_nonzero(~np.isnan(times))]
            is_first = np.diff(times[order], prepend=-np.inf) > 0
            repeats = ~(is_first & np.roll(is_first, -1))
            self._firsts, self._repeats = order[is_first], order[repeats]
            self.repeated, self._starts = np.flatnonzero(repeats[is_first]), np.flatnonzero(is_first[repeats])
            self.times = times[self._firsts]
        self.merged = len(self._repeats) - len(self.repeated)

    def last(self, values: Floats) -> tuple[Floats, Mask]:
        """At each time the last value that isn't missing, and at each repeated time whether its values differ."""
        ordered, repeats = values[self._firsts], values[self._repeats]
        last = np.maximum.reduceat(np.where(np.isnan(repeats), -1, np.arange(len(repeats))), self._starts)
        ordered[self.repeated] = np.where(last < 0, np.nan, repeats[last])
        return ordered, np.fmax.reduceat(repeats, self._starts) > np.fmin.reduceat(repeats, self._starts)

    def highest(self, values: Floats) -> Floats:
        ordered = values[self._firsts]
        ordered[self.repeated] = np.maximum.reduceat(values[self._repeats], self._starts)
        return ordered


def in_order(table: Table, note: Note) -> Table:
    """The rows by ascending time, in the memory of the table given. At a repeated time the last value stands."""
    if (order := _Order(table.times)).is_unchanged:
        return table
    columns, differing = {}, np.zeros(len(order.repeated), bool)
    for name, values in table.columns.items():
        ordered, differs = order.last(values[:])
        columns[name] = rewritten(values, ordered)
        differing |= differs
        del ordered
    if differing.any():
        first = format_time(order.times[order.repeated[differing][0]], table.zone)
        note(
            f"Rows differ at {counted(int(differing.sum()), 'repeated time')}, first at {first}. "
            f"The last value of each was kept, and {counted(order.merged, 'row')} merged away."
        )
    elif order.merged:
        note(f"Merged {counted(order.merged, 'repeated row')}.")
    return replace(table, times=order.times, columns=columns)


def join(parts: Sequence[Part], zone: str, options: ReadOptions, note: Note) -> Table:
    """One table, in which a sensor's value is its latest sample that has not expired."""
    if len(parts) == 1 and not options.step:
        only = parts[0]
        spans = (
            {} if only.lengths is None else dict.fromkeys(only.table.columns, (only.table.times, only.expiries(None)))
        )
        return replace(only.table, zone=zone, intervals=spans)
    owners = defaultdict[str, list[int]](list)
    for index, part in enumerate(parts):
        for name in part.table.columns:
            owners[name].append(index)
    times = _row_times(parts, len(owners), zone, options.step)
    columns, units, intervals, held, replaced = {}, {}, {}, False, 0
    for indices, names in groupby(owners, owners.__getitem__):
        samples = _Samples([parts[index] for index in indices], times, options.max_age)
        for name in names:
            columns[name], differing = samples.column(name)
            held = held or bool((samples.is_held & ~np.isnan(columns[name])).any())
            replaced += differing
            if samples.intervals:
                intervals[name] = samples.intervals
            if unit := _common_unit(name, samples.parts):
                units[name] = unit
        del samples
    if options.step:
        note(f"Took each sensor's latest sample every {format_duration(options.step)}.")
    elif held:
        note(
            "Joined by time: there is a row for every stamp, with each sensor's latest sample. --step gives even rows."
        )
    if replaced:
        note(f"The files overlap, and differ in {counted(replaced, 'value')}. The later file's were kept.")
    return Table(times, columns, zone, units, intervals)


def _row_times(parts: Sequence[Part], width: int, zone: str, step: float | None) -> Floats:
    # The converted columns of a file are parts of their own, which may all share one array of times.
    distinct = {id(part.table.times): part.table.times for part in parts}
    times = np.concatenate([*distinct.values()])
    times.sort()  # `np.unique` would make a second copy.
    times = times[np.append(True, times[1:] != times[:-1])]
    count = (times[-1] - times[0]) / step if step else len(times)
    if count * width > MAX_CELLS:
        raise UserError(
            f"The table would have {count:,.0f} rows of {width:,} sensors, which is over {MAX_CELLS:,} cells. "
            "Pass a longer --step, such as 5m, or fewer files."
        )
    if not step:
        return np.asarray(times)
    offset = utc_offset(times[0], zone)
    ends = [part.table.times[-1] + part.lengths[-1] - step for part in parts if part.lengths is not None]
    first, last = np.ceil((np.array([times[0], max([times[-1], *ends])]) + offset) / step)
    return np.asarray(np.arange(first, last + 1) * step - offset, float)


def _chained(arrays: list[Floats]) -> Floats:
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]


class _Samples:
    """Which sample stands at each of the joined table's times, for the sensors that are in the same parts."""

    def __init__(self, parts: list[Part], times: Floats, max_age: float | None) -> None:
        self.parts = parts
        self._order = _Order(_chained([part.table.times for part in parts]))
        if is_aligned := np.array_equal(self._order.times, times):
            self._order.times = times
        own, until = self._order.times, self._order.highest(_chained([part.expiries(max_age) for part in parts]))
        self._latest = slice(None) if is_aligned else own.searchsorted(times, side="right") - 1
        self._is_expired = ~((times >= own[0]) & (times < until[self._latest]))
        self.is_held = own[self._latest] != times
        self._is_unchanged = is_aligned and len(parts) == 1 and not self._is_expired.any()
        is_means = all(part.lengths is not None for part in parts)
        self.intervals = (own, np.minimum(until, np.append(own[1:], np.inf))) if is_means else None

    def column(self, name: str) -> tuple[Floats, int]:
        """A sensor's column, and how many values its files disagree on."""
        if self._is_unchanged:
            return self.parts[0].table.columns[name], 0
        values, differs = self._order.last(np.concatenate([part.table.columns[name] for part in self.parts]))
        if differs.sum() > max(10, self._order.merged / 2):
            time = self._order.times[self._order.repeated[differs][0]]
            first, second, *_ = (part.source for part in self.parts if time in part.table.times)
            raise UserError(
                f"{first} and {second} have different values of {name!r} at {differs.sum():,} times, such as "
                f"{format_time(time)}. If these are two sensors, read them apart or pass --rename FILE:COLUMN=NAME."
            )
        values = values[self._latest]
        values[self._is_expired] = np.nan
        return kept(values), int(differs.sum())


def _common_unit(name: str, parts: list[Part]) -> str | None:
    stated = [(part.source, part.table.units[name]) for part in parts if name in part.table.units]
    for source, unit in stated:
        if not same_unit(unit, stated[0][1]):
            raise UserError(
                f"{name!r} is in {stated[0][1]} in {stated[0][0]}, but in {unit} in {source}. "
                "Pass --convert FILE:COLUMN=UNIT for one of them."
            )
    return stated[0][1] if stated else None
