"""From what the sources said to what is published: plausibility checks, holds and derived sensors."""

import math
from dataclasses import dataclass, field

import numpy as np

from edge_agent.core.memory import Memory
from edge_agent.core.times import HOUR, format_duration
from edge_agent.sources.counter import CounterPower
from edge_agent.sources.reading import Reading, Reason, from_file
from edge_agent.sources.sensor import SensorSettings
from edge_agent.sources.settings import SourceSettings
from edge_agent.table import Floats, Table

_UNREACHED = (Reason.TIMEOUT, Reason.DISCONNECTED, Reason.BAD_REPLY, Reason.LATE)


@dataclass
class _Unchanged:
    """Each probe's value and since when it has had it, in a running time that goes on across restarts."""

    since: dict[str, tuple[float, float]] = field(default_factory=dict)
    running: float = 0
    wall: float = 0


class Refiner:
    def __init__(self, settings: SourceSettings, memory: Memory | None = None) -> None:
        sensors = settings.all_sensors
        self._checked = {
            name: sensor
            for name, sensor in sensors.items()
            if not sensor.parts and (sensor.range or sensor.frozen_after or sensor.max_age)
        }
        self._derived = {name: sensors[name] for name in settings.derived()}
        self._counters = {
            name: CounterPower(sensor.counter, sensors[sensor.counter.sensor])
            for name, sensor in self._derived.items()
            if sensor.counter
        }
        self._last_polled: dict[str, tuple[Reading, float]] = {}
        self._unchanged = (memory or Memory()).keep("unchanged probes", _Unchanged)
        self._refined_at: float | None = None

    def refine(self, readings: dict[str, Reading], now: float, wall: float = 0) -> None:
        """Change the readings in place. `now` is monotonic; `wall` only tells how long a restart took."""
        unchanged = self._unchanged
        if self._refined_at is not None:
            unchanged.running += now - self._refined_at
        elif 0 < wall - unchanged.wall <= HOUR:
            unchanged.running += wall - unchanged.wall
        self._refined_at, unchanged.wall = now, wall
        for name, sensor in self._checked.items():
            reading = self._check(name, sensor, readings[name])
            readings[name] = self._hold(name, sensor, reading, now) if sensor.modbus and sensor.max_age else reading
        for name, sensor in self._derived.items():
            if name in readings:
                reading = readings[name]
            elif sensor.counter:
                reading = self._counters[name].update(readings[sensor.counter.sensor], now)
            else:
                reading = _sum(sensor, readings)
            readings[name] = self._check(name, sensor, reading)

    def _check(self, name: str, sensor: SensorSettings, reading: Reading) -> Reading:
        if (value := reading.value) is None:
            return reading
        if sensor.range and not sensor.range[0] <= value <= sensor.range[1]:
            low, high = sensor.range
            return reading.rejected(Reason.OUT_OF_RANGE, f"{value:g} is outside {low:g} to {high:g}.")
        if sensor.frozen_after:
            previous, sampled = self._unchanged.since.get(name), self._unchanged.running - reading.age
            if previous is None or previous[0] != value:
                self._unchanged.since[name] = value, sampled
            elif sampled - previous[1] >= sensor.frozen_after:
                limit = format_duration(sensor.frozen_after)
                return reading.rejected(Reason.FROZEN, f"It has been exactly {value:g} for {limit} or more.")
        return reading

    def _hold(self, name: str, sensor: SensorSettings, reading: Reading, now: float) -> Reading:
        """Bridge a lost poll with the unit's last word, but never overrule a unit that says it has no value."""
        if reading.reason not in _UNREACHED:
            self._last_polled[name] = reading, now
            return reading
        last, polled_at = self._last_polled.get(name, (reading, now))
        usable = last.value is not None and now - polled_at <= sensor.max_age
        return last._replace(age=now - polled_at) if usable else reading


def _sum(sensor: SensorSettings, readings: dict[str, Reading]) -> Reading:
    total = age = 0.0
    for name in sensor.parts:
        part = readings[name]
        if part.value is None:
            return Reading(None, Reason.PART_MISSING, f"{name} is missing ({part.reason}).")
        total, age = total + (-part.value if name in sensor.minus else part.value), max(age, part.age)
    return Reading(round(total, 9), age=age) if math.isfinite(total) else Reading(None, Reason.NOT_FINITE)


def refined(settings: SourceSettings, table: Table) -> Table:
    """What a `Refiner` makes of a file's rows, a column at a time. The past of a replay may have years of them."""
    sensors, columns = settings.all_sensors, dict[str, Floats]()
    for name in (*(name for name, sensor in sensors.items() if not sensor.parts), *settings.derived()):
        sensor = sensors[name]
        if name in table.columns or not sensor.parts:
            values = table.column(name)
        elif sensor.counter:
            power = CounterPower(sensor.counter, sensors[sensor.counter.sensor])
            counts = zip(map(from_file, columns[sensor.counter.sensor].tolist()), table.times.tolist(), strict=True)
            values = np.array([power.update(count, time).value for count, time in counts], float)  # None becomes NaN
        else:
            values = np.round(
                sum(-columns[part] if part in sensor.minus else columns[part] for part in sensor.parts), 9
            )
        columns[name] = _plausible(sensor, table.times, values)
    return Table(table.times, {name: columns[name] for name in sensors})


def _plausible(sensor: SensorSettings, times: Floats, values: Floats) -> Floats:
    low, high = sensor.range or (-np.inf, np.inf)
    is_sound = np.isfinite(values) & (low <= values) & (values <= high)
    if sensor.frozen_after:
        times, is_new = times[is_sound], np.diff(values[is_sound], prepend=np.nan) != 0
        since = np.maximum.accumulate(np.where(is_new, times, -np.inf))
        is_sound[np.flatnonzero(is_sound)] = times - since < sensor.frozen_after
    return np.where(is_sound, values, np.nan)
