"""What the meter did at one switching, and what is usual. Training and `load_fault` measure it in the same way."""

from collections.abc import Sequence
from statistics import median
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from edge_agent.core.settings import Section
from edge_agent.core.times import HOUR, MINUTE, slots_of_day
from edge_agent.learn.sampling import evenly
from edge_agent.models.load.draw import Draw
from edge_agent.models.load.robust import SPREAD_SIZE, fit_spread, range_of
from edge_agent.models.load.switches import JUMP
from edge_agent.table import Floats, Ints, Mask, Table

CONFIRM = 10 * MINUTE
"""How long the meter is watched before and after a switching."""
SETTLE = 2.5 * MINUTE
"""Switchings this close are one, and readings this close to one are used only if there are no others."""
LONGEST_GAP = 20 * MINUTE
OFF = 0.05
_LATEST_SWITCHINGS = 200
_PRIOR_SWITCHINGS = 100
_QUIET_ROWS = 5000
_PRIOR_ROWS = 3

Spread = Annotated[tuple[PositiveFloat, ...], Field(min_length=SPREAD_SIZE, max_length=SPREAD_SIZE)]


class UsualRest(Section):
    """What is usual for the rest: the meter less the loads' draws."""

    span: PositiveFloat
    """The meter's range, which the spreads are scaled by."""
    floors: tuple[float, ...] = Field(min_length=24, max_length=24)
    """For each hour of the day, the least that the rest is."""
    changes: Spread
    """Of the rest's changes within `CONFIRM`."""
    misses: dict[str, Spread]
    """For each load that is watched, of how far its steps are from its draw."""
    repeats: bool
    """Whether the meter often reads exactly the same again. If not, one that does is stuck."""
    rises: tuple[PositiveFloat, PositiveFloat] | tuple[()] = ()
    """The thresholds of `rises`' two measures."""


class MeterRows(NamedTuple):
    """The rows that have a meter reading."""

    times: Floats
    meter: Floats
    levels: Floats
    """(loads, rows), as shares of the full level. NaN is missing."""
    rest: Floats
    switched: Mask
    """The rows in which a load jumped, went missing or came back."""

    @classmethod
    def of(cls, times: Floats, meter: Floats, levels: Floats, kws: Floats) -> "MeterRows":
        switched = (np.abs(np.diff(np.nan_to_num(levels, nan=-1))) >= JUMP).any(axis=0)
        return cls(times, meter, levels, meter - kws @ np.nan_to_num(levels), np.append(False, switched))


class Step(NamedTuple):
    before: float
    """The rest before the row."""
    after: float
    """The rest in the second half of the time after it."""
    wavering: float
    """How much the rest moved from the first half to the second. NaN with only one reading."""
    drift: float
    """How far the rest may have moved anyway, as it does under solar panels that have no sensor.

    That is as far as it moved before the row, or further if it keeps up a pace on both sides.
    """
    was: Floats
    now: Floats
    """Each load's level before and after."""

    @property
    def miss(self) -> float:
        return self.after - self.before

    @property
    def toggled(self) -> Mask:
        """The loads that went on or off."""
        return np.asarray((np.abs(self.now - self.was) >= JUMP) & (np.minimum(self.now, self.was) < OFF))


def step_at(readings: MeterRows, row: int) -> Step | None:
    """The step from the rows before to the rows from this one on, up to other switchings. None if it can't be seen."""
    start, end = readings.times.searchsorted(readings.times[row] + np.array([-1, 1]) * (LONGEST_GAP + 1)).tolist()
    times, rest = readings.times[start:end].tolist(), readings.rest[start:end].tolist()
    switchings = np.flatnonzero(readings.switched[start:end]).tolist()
    first = row - start
    time = times[first]
    own = [each for each in switchings if abs(times[each] - time) <= SETTLE]
    if first == 0 or (own and own[0] != first):
        return None
    last = max(own, default=first)
    previous = max((each for each in switchings if each < first), default=0)
    following = min((each for each in switchings if each > last), default=len(times))
    was, now = readings.levels[:, row - 1], readings.levels[:, start + last]
    if (np.isnan(was) != np.isnan(now)).any():
        return None

    # The meter may have moved a row before the state did. Then the rest moves away, and straight back.
    expected = readings.meter[row] - readings.meter[row - 1] - (rest[first] - rest[first - 1])
    is_late = first - 2 >= previous and abs(rest[first - 1] - rest[first - 2] - expected) < abs(expected) / 4
    before = [each for each in range(previous, first - is_late) if times[each] >= times[first - 1] - CONFIRM / 2]
    before = before or [first - 2]
    after = [each for each in range(last, following) if each == last or times[each - 1] < time + CONFIRM - 1]
    moments = [times[each] for each in switchings]

    def settled(rows: Sequence[int]) -> Sequence[int]:
        calm = [
            each
            for each in rows
            if not any(0 <= times[each] - at < SETTLE or 0 < at - times[each] < SETTLE for at in moments)
        ]
        return calm if len(calm) > 1 else rows

    def middle(values: list[float], rows: Sequence[int]) -> float:
        return median(values[each] for each in rows)

    def change(values: list[float], rows: Sequence[int]) -> float:
        """From the first half of the rows to the second."""
        half = len(rows) // 2
        return abs(middle(values, rows[half:]) - middle(values, rows[:half])) if half else np.nan

    earlier, start_rows, later = settled(range(previous, first - is_late)), settled(before), settled(after)
    end_rows = later[len(later) // 2 :]
    seconds = middle(times, end_rows) - middle(times, start_rows)
    paces = [change(rest, rows) / change(times, rows) for rows in (earlier, later) if len(rows) > 1]
    return Step(
        before=middle(rest, start_rows),
        after=middle(rest, end_rows),
        wavering=change(rest, later),
        drift=float(np.fmax(change(rest, earlier), seconds * min(paces, default=0))),
        was=np.nan_to_num(was),
        now=np.nan_to_num(now),
    )


def learn_usual(table: Table, meter: str, draws: Sequence[Draw]) -> UsualRest:
    """`draws` are those that draw something."""
    table = table.select([meter, *(draw.sensors[0] for draw in draws)]).rows(np.isfinite(table.columns[meter]))
    levels = np.array([draw.shares(table) for draw in draws]).reshape(-1, len(table))
    readings = MeterRows.of(table.times, table.columns[meter], levels, np.array([draw.kw for draw in draws]))
    span, times = range_of(readings.meter), readings.times

    calm = ~(readings.switched | np.roll(readings.switched, -1))
    starts = np.flatnonzero(readings.switched)

    def spread(steps: list[Step], prior: Floats) -> tuple[float, ...]:
        return fit_spread(
            np.array([step.miss for step in steps]), np.array([step.wavering for step in steps]), span, prior
        )

    quiet = np.flatnonzero(calm)[evenly(int(calm.sum()), _QUIET_ROWS)].tolist()
    changes = spread(
        [step for row in quiet if (step := step_at(readings, row))], np.full(SPREAD_SIZE, _PRIOR_ROWS / SPREAD_SIZE)
    )
    misses = {}
    for index, draw in enumerate(draws):
        jumps = np.flatnonzero(np.abs(np.diff(levels[index])) >= JUMP)[-_LATEST_SWITCHINGS:] + 1
        rows = starts[starts.searchsorted(times.searchsorted(times[jumps] - SETTLE))].tolist() if draw.is_sure else []
        if own := [step for row in rows if (step := step_at(readings, row)) and step.toggled[index]]:
            misses[draw.name] = spread(own, _PRIOR_SWITCHINGS * np.array(changes))

    known = calm & ~np.isnan(levels).any(axis=0)
    known = known if known.any() else np.ones(len(times), bool)
    floors = _floors(readings.rest[known], slots_of_day(times[known], table.zone, HOUR))
    repeats = bool((np.diff(readings.meter) == 0).mean() > 0.2)
    return UsualRest(span=span, floors=floors, changes=changes, misses=misses, repeats=repeats)


def _floors(rest: Floats, hours: Ints) -> tuple[float, ...]:
    near = (rest[np.abs((hours - hour + 12) % 24 - 12) <= 2] for hour in range(24))
    return tuple(float(np.quantile(own if len(own) >= 30 else rest, 0.005)) for own in near)
