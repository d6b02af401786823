"""What a model reads from a table: sensors now and earlier, trailing means, and the calendar.

`Features.compute` is the one implementation for training, `predict` and the daemon. It never looks past a row's time.
A row's past is the first row of each earlier minute and of its own, since a site keeps no more than that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from edge_agent.core.times import DAY, HOUR, MINUTE, format_duration, opens_a_minute, utc_offset, wall_clock, weekday
from edge_agent.features.sums import mean_of, window_sums
from edge_agent.table import Floats, Ints, Mask, Table

PAST = ("value", "change", "mean", "excess")
CALENDAR = ("hour", "weekday", "month")
DEFAULT_MAX_AGE = 10 * MINUTE
MAX_SECONDS = 31 * DAY

_ROWS_AT_ONCE = 4096
_MAX_AVERAGED = 1e11  # A garbled reading beyond this would swallow every later one in a running sum.
_MEAN_DECIMALS = 6  # Running sums differ in their last digits with the row that they start from.
_PAST_A_TIE = 3e-9  # The mean of decimal readings often lies just half way, where those last digits would decide.


@dataclass(frozen=True)
class Moments:
    """The rows that inputs are wanted for, on the model's clock."""

    table: Table
    rows: Ints
    zone: str
    _walls: dict[float, Floats] = field(default_factory=dict)

    def wall(self, ahead: float = 0) -> Floats:
        """The wall clock, that many seconds after each row."""
        if ahead not in self._walls:
            self._walls[ahead] = wall_clock(self.table.times[self.rows] + ahead, self.zone)
        return self._walls[ahead]


@dataclass(frozen=True)
class Input:
    """One number for each time.

    - `value`: the sensor, `seconds` ago.
    - `change`: the sensor now, less its value `seconds` ago.
    - `mean`: the mean of its readings in the last `seconds`, the present one included.
    - `excess`: the sensor now, less that mean.
    - `hour` (from 0 to 24, with fractions), `weekday` (Monday is 0), `month` (1 to 12): the clock, `seconds` ahead.

    Any other input is a subclass with its own `read`.
    """

    kind: str
    sensor: str = ""
    seconds: float = 0

    @property
    def name(self) -> str:
        """Such as `radiation`, `radiation[-1h]`, `radiation[mean 1h]` or `hour[+15m]`."""
        span = format_duration(self.seconds)
        if self.kind in CALENDAR:
            return f"{self.kind}[+{span}]" if self.seconds else self.kind
        if self.kind == "value":
            return f"{self.sensor}[-{span}]" if self.seconds else self.sensor
        return f"{self.sensor}[{self.kind} {span}]"

    @property
    def source(self) -> str:
        """The sensor that it comes from, or without one its kind."""
        return self.sensor or self.kind

    @property
    def is_time_of_day(self) -> bool:
        """Whether it is a position within the day, or within a shorter cycle."""
        return self.kind == "hour"

    def read(self, moments: Moments) -> Floats:
        """Its value at each moment. `Features` asks while the clock is trusted, and reads the `PAST` kinds itself."""
        values: Floats = _calendar(self.kind, moments.wall(self.seconds))
        return values


def max_age_for(step: float) -> float:
    """How old a row may be and still give a lag its value, for a model trained at this step."""
    return max(DEFAULT_MAX_AGE, step)


def _calendar(kind: str, wall: Any) -> Any:
    """A calendar input at a wall-clock time, or at an array of them."""
    if kind == "hour":
        return wall % DAY / HOUR
    if kind == "weekday":
        return weekday(wall)
    return np.asarray(wall, np.int64).view("datetime64[s]").astype("datetime64[M]").view(np.int64) % 12 + 1.0


class Features:
    """A list of inputs, arranged so that all are computed in a few array operations."""

    def __init__(self, inputs: Sequence[Input], zone: str, max_age: float = DEFAULT_MAX_AGE) -> None:
        self.inputs = tuple(inputs)
        self.zone = zone
        self.max_age = max_age
        self.sensors = tuple(dict.fromkeys(each.sensor for each in inputs if each.kind in PAST))
        self._lagged = _Group(self, "value", "change")
        self._averaged = _Group(self, "mean", "excess")
        self._relative = _Group(self, "change", "excess")
        numbered = list(enumerate(inputs))
        self._others = [(column, each) for column, each in numbered if type(each) is not Input]
        self.calendar = [(column, each) for column, each in numbered if type(each) is Input and each.kind in CALENDAR]
        """The plain calendar inputs, each with its column."""
        self._longest_window = float(self._averaged.spans.max(initial=0))
        longest_lag = float(self._lagged.spans.max(initial=0))
        self.lookback = max(self._longest_window, longest_lag + max_age if longest_lag else 0)
        """Seconds of the past that a row's inputs read."""

    def compute(self, table: Table, rows: Ints | None = None, *, clock_trusted: bool = True) -> Floats:
        """A (rows, inputs) matrix for the ascending row numbers given, or for all. NaN is missing."""
        rows = np.arange(len(table)) if rows is None else rows
        moments = Moments(table, rows, self.zone)
        values = self._without_calendar(moments, clock_trusted)
        for column, each in self.calendar if clock_trusted else ():
            values[column] = each.read(moments)
        return values.T

    def latest(self, table: Table, *, clock_trusted: bool = True) -> Floats:
        """The inputs at the table's last row."""
        values = self._without_calendar(Moments(table, np.array([len(table) - 1]), self.zone), clock_trusted)[:, 0]
        if clock_trusted:
            values.put([column for column, _ in self.calendar], self.clock(table.times.item(-1)))
        return values

    def clock(self, time: float) -> list[float]:
        """The calendar inputs at one time."""
        moments = [(each.kind, time + each.seconds) for _, each in self.calendar]
        return [_calendar(kind, moment + utc_offset(moment, self.zone)) for kind, moment in moments]

    def _without_calendar(self, moments: Moments, clock_trusted: bool) -> Floats:
        """An (inputs, rows) matrix."""
        table, rows = moments.table, moments.rows
        values = np.full((len(self.inputs), len(rows)), np.nan)
        start = 0
        while self.sensors and start < len(rows):
            # Each piece reads its past again, so it is longer than that past.
            past_rows = rows[start] - table.times.searchsorted(table.times[rows[start]] - self.lookback)
            end = int(rows.searchsorted(rows[start] + _ROWS_AT_ONCE + past_rows))
            self._read_sensors(table, rows[start:end], values[:, start:end])
            start = end
        for column, each in self._others if clock_trusted else ():
            values[column] = each.read(moments)
        return values

    def _read_sensors(self, table: Table, rows: Ints, out: Floats) -> None:
        first_minute = (table.times[rows[0]] - self.lookback) // MINUTE * MINUTE
        span = slice(table.times.searchsorted(first_minute), rows[-1] + 1)
        times = table.times[span]
        readings = np.array(
            [table.columns[name][span] if name in table.columns else times * np.nan for name in self.sensors]
        )
        rows = rows - span.start
        opens = opens_a_minute(times)
        kept = None if opens[:-1].all() else opens  # The last row is no other's past, so a tick has nothing to skip.
        out[self._lagged.columns] = self._lags(times, readings, times[rows], kept)
        if self._longest_window:
            out[self._averaged.columns] = self._means(times, readings, rows, kept)
        relative = self._relative
        out[relative.columns] = readings.take(rows, 1).take(relative.sensors, 0) - out.take(relative.columns, 0)

    def _lags(self, times: Floats, readings: Floats, now: Floats, kept: Mask | None) -> Floats:
        group = self._lagged
        wanted = now - group.spans
        latest = times.searchsorted(wanted, side="right") - 1
        if kept is not None:
            latest_kept = np.maximum.accumulate(np.arange(len(times)) * kept)
            latest = np.where((latest >= 0) & (group.spans > 0), latest_kept[latest], latest)
        fresh = (latest >= 0) & (wanted - times[latest] <= self.max_age)
        return group.pick(np.where(fresh, readings.take(latest, 1), np.nan))

    def _means(self, times: Floats, readings: Floats, rows: Ints, kept: Mask | None) -> Floats:
        group = self._averaged
        first = times.searchsorted(times[rows] - group.spans, side="right")

        def summed(terms: Floats | Mask) -> Floats:
            sums = window_sums(terms if kept is None else terms * kept, first, rows[None] + 1)
            if kept is not None:
                sums += (terms[:, rows] * ~kept[rows])[:, None]
            return group.pick(sums)

        if kept is None and readings.min() > -_MAX_AVERAGED and readings.max() < _MAX_AVERAGED:  # NaN fails both.
            means = summed(readings) / (rows + 1 - first).take(group.span_of, 0)
        else:
            present = np.abs(readings) < _MAX_AVERAGED
            means = mean_of(summed(np.where(present, readings, 0)), summed(present))
        return np.asarray((means + _PAST_A_TIE).round(_MEAN_DECIMALS))

    def dump(self) -> dict[str, Any]:
        """As JSON, for a model file. The zone is on the model's card."""
        return {"inputs": [[each.kind, each.sensor, each.seconds] for each in self.inputs], "max_age": self.max_age}

    @classmethod
    def restore(cls, stored: Mapping[str, Any], zone: str, own_kinds: Mapping[str, type[Input]] | None = None) -> Self:
        """The inverse of `dump`, given any subclasses by kind. Raises ValueError, TypeError or KeyError."""
        types: dict[str, type[Input]] = dict.fromkeys((*PAST, *CALENDAR), Input)
        types.update(own_kinds or {})
        inputs = []
        for kind, sensor, seconds in stored["inputs"]:
            if kind not in types or not isinstance(sensor, str):
                raise ValueError(f"unknown input {[kind, sensor, seconds]}")
            inputs.append(types[kind](kind, sensor, seconds))
        if not all(0 <= seconds <= MAX_SECONDS for seconds in (stored["max_age"], *(each.seconds for each in inputs))):
            raise ValueError("an input's duration is out of range")
        return cls(inputs, zone, stored["max_age"])


class _Group:
    """The inputs of some kinds, and the distinct spans of time that they look back."""

    def __init__(self, features: Features, *kinds: str) -> None:
        members = {column: each for column, each in enumerate(features.inputs) if each.kind in kinds}
        number = {sensor: index for index, sensor in enumerate(features.sensors)}
        self.columns = np.array(list(members), dtype=np.intp)
        self.sensors = np.array([number[each.sensor] for each in members.values()], dtype=np.intp)
        spans = sorted({each.seconds for each in members.values()})
        self.spans = np.array(spans, dtype=float)[:, None]
        self.span_of = np.array([spans.index(each.seconds) for each in members.values()], dtype=np.intp)
        self._cells = self.sensors * len(spans) + self.span_of

    def pick(self, by_sensor_and_span: Floats) -> Floats:
        """(inputs, rows) from (sensors, spans, rows)."""
        return by_sensor_and_span.reshape(-1, by_sensor_and_span.shape[-1]).take(self._cells, 0)
