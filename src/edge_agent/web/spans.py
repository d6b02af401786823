"""The spans of time that the page may ask for. Each has a fixed step, so no answer has more than 1,500 of them."""

from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import numpy as np

from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, HOUR, get_zone
from edge_agent.table import Floats
from edge_agent.tariff.calendar import YEARS, block_start, local_date, month_dates


class TimeAxis(NamedTuple):
    edges: Floats
    """The start of each step, and the end of the last."""
    before: date | None = None
    after: date | None = None
    """A day in the span before, and in the next one unless that is still to come."""


def last_day(now: float, zone: str, step: float) -> TimeAxis:
    """24 hours that end with the step in progress."""
    start = block_start(now, step, zone) + step - DAY
    return TimeAxis(start + step * np.arange(DAY // step + 1, dtype=float))


def calendar_span(kind: str, day: str | None, now: float, zone: str, step: float) -> TimeAxis:
    """The local day, week, month or year around a date, by default today's. `step` is for a day."""
    first, after = _bounds(kind, _parse_date(day) if day else local_date(now, zone))
    days = (first + timedelta(number) for number in range((after - first).days + 1))
    edges = np.array([datetime.combine(each, time(), get_zone(zone)).timestamp() for each in days])
    if kind in ("day", "week"):
        edges = np.append(np.arange(edges[0], edges[-1], step if kind == "day" else HOUR), edges[-1])
    return TimeAxis(edges, first - timedelta(1), after if edges[-1] <= now else None)


def _bounds(kind: str, day: date) -> tuple[date, date]:
    match kind:
        case "day":
            return day, day + timedelta(1)
        case "week":
            return day - timedelta(day.weekday()), day + timedelta(7 - day.weekday())
        case "month":
            return month_dates(day)
        case "year":
            return date(day.year, 1, 1), date(day.year + 1, 1, 1)
    raise UserError("The span is a day, a week, a month or a year.")


def _parse_date(text: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise UserError("Write the date like 2027-01-31.") from None
    if day.year not in YEARS:
        raise UserError(f"Choose a date from {YEARS[0]} to {YEARS[-1]}.")
    return day
