"""Durations, zones and stamps. Inside the program a time is seconds since 1970 UTC, as a float."""

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.errors import UserError

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_YEAR_10000 = 253_402_000_000
_UNITS = {"y": 365 * DAY, "w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": 1, "ms": 0.001}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|min|[ywdhms])\s*")


def parse_duration(text: str) -> float:
    """Seconds in a text such as "500ms", "15m" or "1h30m"."""
    lowered = text.strip().lower()
    if not lowered or _DURATION_PART.sub("", lowered):
        raise UserError(f'{text!r} is not a duration. Write it like "500ms", "30s", "15m", "2h" or "7d".')
    parts = _DURATION_PART.findall(lowered)
    return sum(float(number) * _UNITS[unit.removesuffix("in")] for number, unit in parts)


def format_duration(seconds: float) -> str:
    """The duration in the largest unit that divides it, up to days."""
    unit = next((unit for unit in "dhm" if seconds and seconds % _UNITS[unit] == 0), "s")
    return f"{seconds / _UNITS[unit]:g}{unit}"


@cache
def get_zone(name: str) -> tzinfo:
    """The zone for an IANA name, or for a fixed offset such as "+08:00"."""
    try:
        if name.startswith(("+", "-")):
            return datetime.strptime(name, "%z").tzinfo or UTC
        return ZoneInfo(name)
    except (ValueError, OSError, ZoneInfoNotFoundError):
        for known in available_timezones():
            if known.lower() == name.lower() and known != name:
                return ZoneInfo(known)
        raise UserError(
            f'{name!r} is not a time zone. Use a name such as "Europe/Madrid" or an offset such as "+01:00".'
        ) from None


def format_time(time: float, zone: str | None = None) -> str:
    """ISO 8601 to the second: in UTC with a Z, or with the zone's offset."""
    moment = datetime.fromtimestamp(time, get_zone(zone) if zone else UTC)
    text = moment.isoformat(timespec="seconds")
    return text if zone else text.replace("+00:00", "Z")


def format_clock(time: float, zone: str, *, with_day: bool = False) -> str:
    """For a sentence: "14:05", or "14:05 on 2 Jan", on the zone's wall clock."""
    moment = datetime.fromtimestamp(time, get_zone(zone))
    return f"{moment:%H:%M} on {moment.day} {moment:%b}" if with_day else f"{moment:%H:%M}"


def parse_time(text: str, zone: str = "UTC") -> float:
    """An ISO 8601 date or stamp. Without an offset it is the wall clock of `zone`."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise UserError(f"{text!r} is not a time. Write it like 2027-01-31 or 2027-01-31T14:30.") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=get_zone(zone))).timestamp()


def to_seconds(time: object, zone: str = "UTC") -> float:
    """A time as a program gives it: seconds, ISO 8601, or a date or stamp of Python, numpy or pandas."""
    if isinstance(time, int | float | np.integer | np.floating) and 0 <= time < _YEAR_10000:
        return float(time)
    if isinstance(time, date | str | np.datetime64):
        return parse_time(time.isoformat() if isinstance(time, date) else str(time), zone)
    raise UserError(f"time is {time!r}. Give a datetime, or seconds since 1970.")


def midnight(time: float, zone: str, days_later: int = 0) -> float:
    """The start of the time's local day, or of a later one."""
    day = datetime.fromtimestamp(time, get_zone(zone)).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    return (day + timedelta(days_later)).timestamp()


def utc_offset(time: float, zone: str) -> float:
    """Seconds that the zone's wall clock is ahead of UTC at that time."""
    offset = datetime.fromtimestamp(time, get_zone(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0


def wall_clock(times: NDArray[np.float64], zone: str) -> NDArray[np.float64]:
    """Times shifted by the zone's offset, so that `// DAY` is the local day and `% DAY` the time of day."""
    if len(times) <= 8:
        return np.array([time + utc_offset(time, zone) for time in times.tolist()])
    # An offset changes at most once a day, so only the rows of those days are looked up one by one.
    starts = np.flatnonzero(np.diff(np.floor(times / DAY), prepend=-np.inf))
    days, day_of_run = np.unique(times[starts] // DAY, return_inverse=True)
    at_start, at_end = (np.array([utc_offset(day * DAY, zone) for day in days + shift]) for shift in (0, 1))
    lengths = np.diff(starts, append=len(times))
    offsets, changing = (each[day_of_run].repeat(lengths) for each in (at_start, at_start != at_end))
    offsets[changing] = [utc_offset(time, zone) for time in times[changing].tolist()]
    return np.asarray(times + offsets)


def local_days(times: NDArray[np.float64], zone: str) -> NDArray[np.intp]:
    """Each time's local day, counted from 1970."""
    return np.floor(wall_clock(times, zone) / DAY).astype(np.intp)


def slots_of_day(times: NDArray[np.float64], zone: str, length: float) -> NDArray[np.intp]:
    """How many whole slots of that length the wall clock shows since midnight."""
    return (wall_clock(times, zone) % DAY // length).astype(np.intp)


def date_of(day: float) -> date:
    """The date of one of `local_days`."""
    return date(1970, 1, 1) + timedelta(day)


def weekday(wall: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of times on the wall clock. Monday is 0."""
    return (wall // DAY + 3) % 7  # 1970 began on a Thursday.


def opens_a_minute(times: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which of the ascending times are the first of their minute. Those are all that a site keeps of its past."""
    minutes = times.astype(np.int64) // MINUTE
    opens = np.empty(len(times), dtype=bool)
    opens[:1], opens[1:] = True, minutes[1:] != minutes[:-1]
    return opens


def longest_silence(period: float) -> float:
    """How long a healthy daemon may go without completing a tick, a clock step included."""
    return max(3 * period, 20)
