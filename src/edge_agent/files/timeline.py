"""Settling a sheet's stamps: the date order, the zone, and the order of the rows."""

import re
from dataclasses import dataclass
from itertools import islice

import numpy as np

from edge_agent.errors import UserError
from edge_agent.files.body import Body
from edge_agent.files.layout import Layout
from edge_agent.files.options import DATE_ORDERS, Note, ReadOptions, counted
from edge_agent.files.sheets import Sheet
from edge_agent.files.stamps import offset_in
from edge_agent.files.zones import localise, zone_of
from edge_agent.table import Floats, Ints, Mask
from edge_agent.times import DAY, format_time


@dataclass(frozen=True)
class Timeline:
    sheet: Sheet
    walls: Floats
    """What the clock showed."""
    offsets: Floats
    """NaN where the stamp is the wall clock of `zone`."""
    has_clock: Mask
    zone: str

    def times(self, rows: slice | Ints, note: Note) -> Floats:
        """The instants of one sensor's rows. NaN where rows share a date and have no time of day."""
        walls, offsets, has_clock = self.walls[rows], self.offsets[rows], self.has_clock[rows]
        times = walls - offsets
        if (local := np.isnan(offsets)).any():
            try:
                times[local] = localise(walls[local], self.zone, note)
            except UserError as error:
                raise self.sheet.error(str(error)) from None
        # A lone date is midnight, as spreadsheets write it. Several rows of one date can't all be.
        dates, counts = np.unique(walls[~has_clock], return_counts=True)
        if (unplaced := ~has_clock & np.isin(walls, dates[counts > 1])).any():
            first = format_time(walls[unplaced][0])[:10]
            if has_clock.any():
                times[unplaced] = np.nan
                note(f"Dropped {counted(int(unplaced.sum()), 'row')} with a date but no time of day, first {first}.")
            elif counts.mean() >= 2:
                raise self.sheet.error(
                    f"Several rows are dated {first} with no time of day. Add a column of times like 14:30, "
                    "or name a column of whole stamps with --time-column."
                )
        return times


def find_timeline(sheet: Sheet, layout: Layout, body: Body, options: ReadOptions, note: Note) -> Timeline:
    def error(row: int, problem: str) -> UserError:
        line = int(body.lines[row])
        cells = next(islice(sheet.rows(), line - 1, None))[0]
        return sheet.error(f"{' '.join(cells[column] for column in layout.time_columns)!r} {problem}", line)

    stamps = body.stamps
    if (impossible := np.isinf(stamps.seconds) | np.isnan(stamps.days).all(axis=1)).any():
        raise error(int(impossible.argmax()), "is not a real date and time. Correct or remove the row.")
    order = options.date_order or _order_in(layout.time_header)
    days = stamps.days[:, [DATE_ORDERS.index(order)] if order else slice(None)]
    fits = ~np.isnan(days).any(axis=0)
    if not fits.any():
        problem = f"is not a date in the order {order}." if order else "has another date order than the rows above."
        raise error(
            int(np.isnan(days).argmax(axis=0).max()), f"{problem} Pass the right --date-order, or mend the row."
        )
    days = days[:, fits]
    if (unsettled := (days != days[:, :1]).any(axis=1)).any():
        row = int(unsettled.argmax())
        meanings = zip(np.array(DATE_ORDERS)[fits], days[row].tolist(), strict=True)
        choices = " or ".join(f"--date-order {order} for {format_time(day * DAY)[:10]}" for order, day in meanings)
        raise error(row, f"doesn't show the order of day, month and year, nor does any other row. Pass {choices}.")

    walls = days[:, 0].astype(float) * DAY + np.nan_to_num(stamps.seconds)
    offsets = stamps.offsets.astype(float)
    if (unclear := np.isinf(offsets)).any():
        if not options.timezone:
            raise error(int(unclear.argmax()), "doesn't settle its zone. Pass --timezone, such as America/Chicago.")
        offsets[unclear] = np.nan
    if (stated := offset_in(layout.time_header)) is not None:
        offsets[np.isnan(offsets)] = stated
    known = ~np.isnan(offsets)
    zone = options.timezone or (zone_of((walls - offsets)[known], offsets[known], note) if known.any() else "UTC")
    has_clock = ~np.isnan(stamps.seconds)
    if not options.timezone and (not known.any() or (has_clock & ~known).any()):
        note(f"Stamps without an offset were read as {zone}. Pass --timezone if they are another clock's.")
    return Timeline(sheet, walls, offsets, has_clock, zone)


def _order_in(header: str) -> str | None:
    """The order that a header such as `Date (dd/mm/yyyy)` states."""
    found = re.search(r"\b([dmy])\1*[-/.]([dmy])\2*[-/.]([dmy])\3*\b", header.lower())
    return order if found and (order := "".join(found.groups())) in DATE_ORDERS else None
