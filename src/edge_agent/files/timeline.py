"""Settling a sheet's stamps: what the clock showed, in which zone, and so at which instant."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, HOUR, MINUTE, format_time
from edge_agent.files.dates import order_in, settle_days
from edge_agent.files.layout import Layout
from edge_agent.files.options import Note, ReadOptions, counted
from edge_agent.files.periods import period_starts
from edge_agent.files.sheets import Sheet
from edge_agent.files.stamps import Stamps, offset_in
from edge_agent.files.zones import localise, offsets_at, refuse_repeated_hour, zone_of
from edge_agent.table import Floats, Ints, Mask


@dataclass(frozen=True)
class Timeline:
    sheet: Sheet
    walls: Floats
    """What the clock showed."""
    offsets: NDArray[np.float32]
    """NaN where the stamp is the wall clock of `zone`."""
    lengths: NDArray[np.float32]
    """Of the intervals that start at `walls`; NaN for an instant."""
    has_clock: Mask
    zone: str
    zone_is_assumed: bool
    midnights: Floats | None = None
    """Set where the rows are numbered periods, which are counted from their day's midnight."""

    def in_periods(self, numbers: Floats, length: float) -> "Timeline":
        """Each date's period of that number, counted from 1."""
        walls, lengths = self.walls + (numbers - 1) * length, np.full_like(self.lengths, length)
        return replace(self, walls=walls, lengths=lengths, has_clock=np.ones_like(self.has_clock), midnights=self.walls)

    def times(self, rows: slice | Ints, note: Note) -> Floats:
        """The instants of one sensor's rows, or their intervals' starts. NaN for a row that can't be placed."""
        walls, offsets, has_clock = self.walls[rows], self.offsets[rows], self.has_clock[rows]
        times = walls - offsets
        try:
            _refuse_twelve_hour_clock(walls[_where(has_clock)])
            if (local := np.isnan(offsets)).any() and self.midnights is not None:
                days = self.midnights[rows][local]
                times[local] = period_starts(days, walls[local] - days, float(self.lengths[0]), self.zone, note)
            elif local.any():
                if self.zone_is_assumed:
                    refuse_repeated_hour(walls[_where(local & has_clock)], self.zone)
                times[local] = localise(walls[_where(local)], self.zone, note)
            if not has_clock.all():
                times[_unplaced_dates(walls, has_clock, note)] = np.nan
        except UserError as error:
            raise self.sheet.error(str(error)) from None
        return times

    def lengths_at(self, rows: slice | Ints, starts: Floats) -> Floats | None:
        """The seconds of the intervals that those rows state, if any does."""
        lengths = self.lengths[rows]
        if not (stated := (lengths > 0) & ~np.isnan(starts)).any():
            return None
        # Where the clock changes, programs disagree on how to write the end, but the interval is as long as any other.
        lengths, around = lengths.astype(float), np.nan_to_num(starts)
        changes = offsets_at(around - 2 * HOUR, self.zone) != offsets_at(around + 2 * HOUR, self.zone)
        lengths = np.where(changes, np.median(lengths[stated]), np.where(stated, lengths, np.nan))
        # 14:00 - 14:14 includes its last minute, and 14:14:59 its last second.
        short_by = -lengths % (5 * MINUTE)
        return np.asarray(lengths + np.where((short_by == 1) | (short_by == MINUTE), short_by, 0))


def find_timeline(
    sheet: Sheet, layout: Layout, stamps: Stamps, lines: NDArray[np.int32], options: ReadOptions, note: Note
) -> Timeline:
    def error(row: int, problem: str) -> UserError:
        line = int(lines[row])
        cells = next(islice(sheet.rows(), line - 1, None))[0]
        return sheet.error(f"{' '.join(cells[column] for column in layout.time_columns)!r} {problem}", line)

    if (impossible := np.isinf(stamps.seconds) | np.isnan(stamps.days).all(axis=1)).any():
        raise error(int(impossible.argmax()), "is not a real date and time. Correct or remove the row.")
    stamps = _with_ends_for_offsets(stamps)
    has_clock, offsets = ~np.isnan(stamps.seconds), stamps.offsets
    walls = settle_days(stamps.days, options.date_order or order_in(layout.time_header), error) * DAY
    np.add(walls, stamps.seconds, out=walls, where=has_clock)
    zone = options.timezone or options.assumed_timezone
    if (unclear := np.isinf(offsets)).any():
        if not zone:
            raise error(int(unclear.argmax()), "doesn't settle its zone. Pass --timezone, such as America/Chicago.")
        offsets[unclear] = np.nan
    if (stated := offset_in(layout.time_header)) is not None:
        offsets[np.isnan(offsets)] = stated
    known = ~np.isnan(offsets)
    rows = _where(known)
    zone = zone or (zone_of(walls[rows] - offsets[rows], offsets[rows], note) if known.any() else "UTC")
    is_assumed = not options.timezone and bool(not known.any() or (has_clock & ~known).any())
    if is_assumed:
        note(f"Times without an offset were read as {zone}. Pass --timezone if they are another clock's.")
    return Timeline(sheet, walls, offsets, stamps.lengths, has_clock, zone, is_assumed)


def _where(mask: Mask) -> Mask | slice:
    """An index that makes no copy where it takes every row."""
    return slice(None) if mask.all() else mask


def _with_ends_for_offsets(stamps: Stamps) -> Stamps:
    """`04:00-05:00` is an interval, and no time with an offset, if the second part moves along with the first."""
    ends = -stamps.offsets
    if not (np.isfinite(ends) & (ends >= 0)).all() or not ends.any():
        return stamps
    lengths = (DAY - (stamps.seconds - ends) % DAY).astype(np.float32)
    if ends.max() <= 12 * HOUR and len(np.unique(lengths)) >= len(np.unique(ends)):
        return stamps
    return replace(stamps, offsets=np.full_like(ends, np.nan), lengths=lengths)


def _refuse_twelve_hour_clock(walls: Floats) -> None:
    hours = np.floor(walls / HOUR).astype(np.int32) % 24
    if len(walls) and (hours.min(), hours.max()) == (1, 12):
        wraps = (np.abs(np.diff(hours)) == 11) & (np.diff(walls // DAY) == 0)
        if wraps.any() and len(np.unique(hours)) == 12:
            raise UserError(
                "The hours run from 1 to 12 and start again, with no AM or PM. Export the times with a 24-hour clock."
            )


def _unplaced_dates(walls: Floats, has_clock: Mask, note: Note) -> Mask:
    """A lone date is midnight, as spreadsheets write it. Rows that share one are not, and nor is a day's total."""
    dates, counts = np.unique(walls[~has_clock], return_counts=True)
    if not has_clock.any():
        if counts.mean() >= 2:
            raise UserError(
                f"Several rows are dated {format_time(dates[counts > 1][0])[:10]} with no time of day. "
                "Add a column of times like 14:30, or name a column of whole stamps with --time-column."
            )
        return np.zeros(len(walls), bool)
    unplaced = np.isin(walls, dates[counts > 1]) | np.isin(walls, walls[has_clock])
    if (np.diff(walls[has_clock]) >= 0).all():
        unplaced |= walls < np.maximum.accumulate(walls)
    if (unplaced := unplaced & ~has_clock).any():
        first = format_time(walls[unplaced][0])[:10]
        note(
            f"Dropped {counted(int(unplaced.sum()), 'row')} with a date but no time of day, first {first}. "
            "At midnight their readings would come too early."
        )
    return unplaced
