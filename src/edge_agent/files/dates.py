"""Settling the order of day, month and year from a whole column of dates."""

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, format_time
from edge_agent.files.options import DATE_ORDERS
from edge_agent.table import Floats

RowError = Callable[[int, str], UserError]
"""Makes the error for a row, from the rest of a sentence that starts with its stamp."""


def order_in(header: str) -> str | None:
    """The order that a header such as `Date (dd/mm/yyyy)` states."""
    found = re.search(r"\b([dmy])\1*[-/.]([dmy])\2*[-/.]([dmy])\3*\b", header.lower())
    return order if found and (order := "".join(found.groups())) in DATE_ORDERS else None


def settle_days(by_order: NDArray[np.float32], order: str | None, error: RowError) -> Floats:
    """Each row's days since 1970, given those under each of DATE_ORDERS."""
    bits = by_order.view(np.int32)  # So that NaN equals NaN.
    starts = np.flatnonzero(np.append(True, (bits[1:] != bits[:-1]).any(axis=1)))
    days = _settle_runs(by_order[starts], order, lambda run, problem: error(int(starts[run]), problem))
    return days.repeat(np.diff(starts, append=len(by_order)))


def _settle_runs(by_order: NDArray[np.float32], order: str | None, error: RowError) -> Floats:
    """The same for the first row of each run of one date."""
    days = by_order[:, [DATE_ORDERS.index(order)] if order else slice(None)]
    fits = ~np.isnan(days).any(axis=0)
    if not fits.any():
        problem = f"is not a date in the order {order}." if order else "has another date order than the rows above."
        row = int(np.isnan(days).argmax(axis=0).max())
        raise error(row, f"{problem} Pass the right --date-order, or mend the row.")
    days = days[:, fits]
    if (unsettled := (days != days[:, :1]).any(axis=1)).any():
        row = int(unsettled.argmax())
        meanings = zip(np.array(DATE_ORDERS)[fits], days[row].tolist(), strict=True)
        choices = " or ".join(f"--date-order {order} for {format_time(day * DAY)[:10]}" for order, day in meanings)
        raise error(row, f"doesn't show the order of day, month and year, nor does any other row. Pass {choices}.")
    settled = days[:, 0].astype(float)
    _refuse_half_swapped(settled, error)
    return settled


def _refuse_half_swapped(days: Floats, error: RowError) -> None:
    """A spreadsheet set to the other order turns 3 April into 4 March, but has to leave 13 April alone."""
    rows = np.flatnonzero(np.diff(days, prepend=np.nan))
    dates = days[rows].astype(np.int64).astype("M8[D]")
    years, months = dates.astype("M8[Y]"), dates.astype("M8[M]")
    month, day = (months - years).astype(np.int64), (dates - months).astype(np.int64)
    swapped = np.where(day < 12, (years + day.astype("m8[M]")).astype("M8[D]") + month.astype("m8[D]"), dates)
    steps, swapped_steps = np.diff(dates).astype(np.int64), np.diff(swapped).astype(np.int64)
    leaps = np.abs(steps) > 20
    back_and_forth = (steps > 0).any() and (steps < 0).any()
    fits = (np.abs(swapped_steps) == 1).sum() > len(steps) / 2 and np.abs(swapped_steps).sum() < np.abs(steps).sum() / 4
    if back_and_forth and leaps.any() and fits:
        raise error(
            int(rows[leaps.argmax() + 1]),
            "is out of sequence, but would fit if day and month were swapped on the first 12 days of each month. "
            "A spreadsheet set to another country does that. Use the logger's own export.",
        )
