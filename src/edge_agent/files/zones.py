"""From what a wall clock showed to the instant, through both daylight-saving changes."""

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, HOUR, MINUTE, format_time, utc_offset, wall_clock
from edge_agent.files.options import Note, counted
from edge_agent.table import Floats, Mask

# One zone for each common set of daylight-saving rules.
_CHANGING_ZONES = (
    "Europe/Amsterdam", "Europe/London", "Europe/Athens", "America/New_York", "America/Chicago", "America/Denver",
    "America/Los_Angeles", "America/Halifax", "America/Anchorage", "America/Mexico_City", "America/Santiago",
    "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "Asia/Jerusalem", "Africa/Cairo", "Africa/Casablanca",
)  # fmt: skip


def offset_name(seconds: float) -> str:
    hours, minutes = divmod(round(abs(seconds) / MINUTE), HOUR // MINUTE)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


def zone_of(times: Floats, offsets: NDArray[np.floating], note: Note) -> str:
    """The zone whose clock has these offsets at these times."""
    distinct, counts = np.unique(offsets, return_counts=True)
    commonest = offset_name(distinct[counts.argmax()]) if distinct[counts.argmax()] else "UTC"
    if len(distinct) == 1:
        return commonest
    step = max(1, len(times) // 2000)
    fitting = (zone for zone in _CHANGING_ZONES if np.allclose(offsets_at(times[::step], zone), offsets[::step]))
    zone = next(fitting, commonest)
    note(f"The offsets vary, so hours and days are counted in {zone}. Pass --timezone for another zone.")
    return zone


def offsets_at(times: Floats, zone: str) -> Floats:
    return np.round(wall_clock(times, zone) - times)


def localise(walls: Floats, zone: str, note: Note) -> Floats:
    """The instants at which the zone's clock showed `walls`, which are in the order of the file. NaN if never."""
    newest_first = (walls[1:] < walls[:-1]).sum() > (walls[1:] > walls[:-1]).sum()
    days = np.unique(day_numbers := np.floor(walls / DAY))
    day_of_row = days.searchsorted(day_numbers)
    del day_numbers
    before, after = (np.array([utc_offset(day * DAY, zone) for day in days + shift]) for shift in (-1, 2))
    times = walls - before[day_of_row]
    for day in np.flatnonzero(before != after):
        rows = np.flatnonzero(day_of_row == day)[:: -1 if newest_first else 1]
        times[rows] = _around_change(walls[rows], before[day], after[day], zone, note)
    return np.asarray(times)


def refuse_repeated_hour(walls: Floats, assumed: str) -> None:
    """Read in a zone that doesn't change, the hour that some zone repeats in autumn would lose half its readings."""
    ordered = np.sort(walls)
    repeated = ordered[1:][np.diff(ordered) == 0]
    if not len(repeated) or len(np.unique(repeated // HOUR)) > len(np.unique(repeated // (300 * DAY))):
        return
    zone = next((zone for zone in (assumed, *_CHANGING_ZONES) if _come_twice(repeated, zone)), assumed)
    if zone != assumed:
        raise UserError(
            f"{_shown(repeated[0])} comes twice, as when the clock goes back in autumn. Pass the logger's "
            f"--timezone, such as {zone}, or --timezone={assumed} to keep only the later readings."
        )


def _come_twice(walls: Floats, zone: str) -> bool:
    before, after = (offsets_at(walls + shift, zone) for shift in (-DAY, DAY))
    fits_before, fits_after = (offsets_at(walls - offset, zone) == offset for offset in (before, after))
    return bool((fits_before & fits_after & (before > after)).all())


def _around_change(walls: Floats, before: float, after: float, zone: str, note: Note) -> Floats:
    fits_before, fits_after = (offsets_at(walls - offset, zone) == offset for offset in (before, after))
    skipped = ~fits_before & ~fits_after
    # A meter may close its last interval at the very moment that the clock jumps.
    skipped &= (offsets_at(walls - before - 1, zone) != before) | np.isin(walls + after - before, walls)
    if skipped.any():
        note(
            f"Dropped {counted(int(skipped.sum()), 'row')} from {_shown(walls[skipped][0])}, which never happened in "
            f"{zone}. Only if the logger keeps one offset all year, pass it: --timezone={offset_name(before)}."
        )
    if (twice := fits_before & fits_after).any():
        fits_after[twice] = second_pass = _second_pass(walls[twice])
        if not second_pass.any():
            note(f"{_shown(walls[twice][0])} happened twice in {zone}, and is here once. It was taken as the first.")
    return np.where(skipped, np.nan, walls - np.where(fits_after, after, before))


def _second_pass(walls: Floats) -> Mask:
    """Which stamps of the repeated hour came after the clock went back."""
    steps_back = np.flatnonzero(np.diff(walls) < 0)
    if len(steps_back) == 1:
        return np.asarray(np.arange(len(walls)) > steps_back[0])
    seen_before = np.ones(len(walls), bool)
    seen_before[np.unique(walls, return_index=True)[1]] = False
    return seen_before


def _shown(wall: float) -> str:
    return format_time(wall).removesuffix("Z").replace("T", " ")
