"""A tariff's calendar: its days and blocks, their limits and prices, and the loads that are known in advance."""

import math
from datetime import date, datetime, timedelta

import numpy as np

from edge_agent.core.times import DAY, HOUR, MINUTE, get_zone, midnight, utc_offset, wall_clock, weekday
from edge_agent.table import Floats, Ints, Mask, Table
from edge_agent.tariff.settings import WEEKDAYS, Recurring, TariffSettings, parse_hours

LOOK_AHEAD = HOUR
YEARS = range(1971, 3000)
"""Those that a user may ask about."""


def block_starts(times: Floats, window: float, zone: str) -> Floats:
    return times - wall_clock(times, zone) % window


def block_start(moment: float, window: float, zone: str) -> float:
    """To the second."""
    return float(round(moment - (moment + utc_offset(moment, zone)) % window))


def with_next_hour(starts: Floats, window: float) -> Floats:
    """A row for each block: its own start, then those of the blocks that begin within the next hour."""
    return starts[:, None] + np.arange(0, LOOK_AHEAD + 1, window)


def months(wall: Floats) -> Ints:
    """Months since 1970, for wall-clock times."""
    return wall.astype("datetime64[s]").astype("datetime64[M]").astype(np.intp)


def local_date(moment: float, zone: str) -> date:
    return datetime.fromtimestamp(moment, get_zone(zone)).date()


def month_dates(day: date) -> tuple[date, date]:
    """The first day of its month, and of the next."""
    first = day.replace(day=1)
    return first, (first + timedelta(31)).replace(day=1)


def month_start(moment: float, zone: str) -> float:
    return midnight(moment, zone, days_later=1 - local_date(moment, zone).day)


def day_edges(start: float, end: float, zone: str) -> Floats:
    """`start`, the midnights after it, and `end`."""
    midnights = (midnight(start, zone, n + 1) for n in range((local_date(end, zone) - local_date(start, zone)).days))
    return np.array([start, *(each for each in midnights if each < end), end], dtype=float)


def in_hours(wall: Floats, hours: tuple[int, int]) -> Mask:
    """For wall-clock times, and hours as `parse_hours` gives them."""
    start, end = hours
    return np.asarray((wall - start) % DAY < ((end - start) % DAY or DAY))


def _holds(when: Recurring, wall: Floats) -> Mask:
    on_day = np.array([day in when.days for day in WEEKDAYS])[weekday(wall).astype(np.intp)]
    in_month = np.array([month in when.months for month in range(1, 13)])[months(wall) % 12]
    return np.asarray(in_hours(wall, parse_hours(when.hours)) & on_day & in_month)


def limits(tariff: TariffSettings, starts: Floats, zone: str) -> Floats:
    """The limit of each block; infinite where none applies."""
    found = np.full(len(starts), tariff.limit or np.inf)
    if tariff.periods:
        wall = wall_clock(starts, zone)
        for period in reversed(tariff.periods):
            if period.limit is not None:
                found[_holds(period, wall)] = period.limit or np.inf
    return found


def bills_demand(tariff: TariffSettings, starts: Floats, zone: str) -> Mask:
    """Which blocks count for the demand charge: all but those with `limit = false`."""
    return np.isfinite(limits(tariff.model_copy(update={"limit": 1.0}), starts, zone))


def prices(tariff: TariffSettings, start: float, end: float, zone: str, planned: Table | None = None) -> Table:
    """`price` and `export_price` from `start` to `end`. Each row holds until the next, as in `planned`."""
    planned = planned or Table(np.empty(0), {})
    # Zones and their clock changes keep to quarters of an hour.
    step = math.gcd(15 * MINUTE, *(edge for period in tariff.periods for edge in parse_hours(period.hours)))
    times = np.concatenate([[start], np.arange(start // step * step, end, step), planned.times])
    times = np.unique(times[(times >= start) & (times <= end)])
    wall = wall_clock(times, zone) if tariff.periods else times

    def column(key: str) -> Floats:
        found = np.full(len(times), np.nan)
        for part in (tariff, *reversed(tariff.periods)):
            if (price := getattr(part, key)) is not None:
                rows = _holds(part, wall) if isinstance(part, Recurring) else slice(None)
                found[rows] = planned.at(price, times[rows], np.inf) if isinstance(price, str) else price
        return found

    return Table(times, {key: column(key) for key in ("price", "export_price")}, zone)


def tightest_limit(tariff: TariffSettings, starts: Floats, zone: str) -> Floats:
    """The lowest limit of each block and of those in the next hour."""
    ahead = with_next_hour(starts, tariff.window)
    return np.asarray(limits(tariff, ahead.ravel(), zone).reshape(ahead.shape).min(axis=1))


def highest_limit(tariff: TariffSettings) -> float:
    """0 for a tariff with no limit."""
    return max([tariff.limit or 0.0, *(period.limit or 0.0 for period in tariff.periods)])


def scheduled(tariff: TariffSettings, times: Floats, zone: str) -> Floats:
    """The kW of the schedules that are on at each time."""
    load = np.zeros(len(times))
    if tariff.schedules:
        wall = wall_clock(times, zone)
        for schedule in tariff.schedules:
            load += schedule.kw * _holds(schedule, wall)
    return load


def allowance(tariff: TariffSettings, starts: Floats, zone: str) -> Floats:
    """For each block, the highest unscheduled load that takes none of the next hour's blocks past its limit."""
    later = with_next_hour(starts, tariff.window)[:, 1:]
    room = limits(tariff, later.ravel(), zone) - scheduled(tariff, later.ravel() + tariff.window / 2, zone)
    return np.asarray(room.reshape(later.shape).min(axis=1))
