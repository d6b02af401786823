"""The meter's check. It knows only the readings that it was fed, so feeding it the history again restores it.

That takes seconds for years of history. From a `Bookmark`, it needs to judge only the last day or two.
"""

from collections import deque
from collections.abc import Iterable
from math import inf, nan
from typing import NamedTuple

import numpy as np

from edge_agent.advice.latch import active, cannot_tell
from edge_agent.advice.meter import rules
from edge_agent.advice.meter.usual import DAYS_NEEDED, RECENT_DAYS, Day, Usual
from edge_agent.core.payloads import Alert
from edge_agent.core.times import DAY, HOUR, MINUTE, utc_offset, wall_clock
from edge_agent.learn.electrical import is_kw
from edge_agent.table import Floats, Frame, Table

_DAYS_REMEMBERED = 400


class SuspectSpan(NamedTuple):
    """Readings that are not believed."""

    start: float
    end: float
    sensors: tuple[str, ...]


class Bookmark(NamedTuple):
    """A reading before which no rule was following anything, with the days that were known by then."""

    time: float
    days: tuple[Day, ...]

    @property
    def recent_from(self) -> float:
        """From when on `resume` needs the readings."""
        return self.days[-RECENT_DAYS:][0].end - DAY - HOUR


class MeterCheck:
    def __init__(
        self, meter: str, counter: str | None, zone: str, trusted: Iterable[float] = (), unit: str = "kW"
    ) -> None:
        """At each `trusted` time the user has said that the readings are real, and what is usual is learned anew."""
        self.meter, self.counter, self._zone, self._unit = meter, counter, zone, unit
        self.sensors = (meter, counter) if counter else (meter,)
        self._trusted = deque(sorted(trusted))
        self._last = rules.Reading(0, 0, MINUTE, nan, nan)
        self._gap = self._day = inf
        self._spans: dict[float, SuspectSpan] = {}
        self._hidden: tuple[str, ...] = ()
        self._is_garbled = False
        self._bookmarks: deque[Bookmark] = deque(maxlen=2)
        self._start_afresh(after_trust=False)

    @property
    def hidden(self) -> tuple[str, ...]:
        """The sensors whose latest readings are not believed."""
        return self.sensors if self._is_garbled else self._hidden

    @property
    def bookmark(self) -> Bookmark | None:
        """The last but one, so that the rules see a whole day before any fault that is open now."""
        return self._bookmarks[0] if self._bookmarks else None

    def _start_afresh(self, *, after_trust: bool) -> None:
        self._too_large = rules.TooLarge()
        self._of_power = [self._too_large, rules.Reversed(), rules.Stuck(), rules.TooSmall(), rules.Multiplied()]
        self._of_counter = rules.AgainstCounter(must_agree_first=after_trust)
        self._fault: rules.Rule | None = None
        self._garbled_from: float | None = None
        self._today: list[tuple[float, int, float]] = []
        self._days: deque[Day] = deque(maxlen=_DAYS_REMEMBERED)
        self._recent: deque[Floats] = deque(maxlen=RECENT_DAYS)
        self._usual: Usual | None = None

    def resume(self, bookmark: Bookmark, believed: Table) -> None:
        """Go on from there. `believed` has the sound readings from its `recent_from` up to its `time`."""
        while self._trusted and self._trusted[0] <= bookmark.time:
            believed = believed.between(self._trusted.popleft())
        believed = believed.rows(~np.isnan(believed.column(self.meter)))
        times, wall, kw = believed.times, wall_clock(believed.times, self._zone), believed.column(self.meter)
        self._days.extend(bookmark.days)
        *ends, now = wall_clock(np.array([*(day.end for day in self._days), bookmark.time]), self._zone) // DAY
        for day in ends[-RECENT_DAYS:]:
            if (rows := wall // DAY == day).any():
                self._recent.append(np.array([times[rows], kw[rows]]))
        self._day, rows = now, wall // DAY == now
        hours = (wall[rows] % DAY // HOUR).astype(int)
        self._today = list(zip(times[rows].tolist(), hours.tolist(), kw[rows].tolist(), strict=True))
        self._bookmarks.append(bookmark)
        self._learn()

    def add_table(self, table: Table) -> None:
        table = table.rows(~np.isnan(table.column(self.meter)))
        columns = (
            table.times,
            wall_clock(table.times, self._zone),
            *map(table.column, (self.meter, self.counter or "")),
        )
        for row in np.column_stack(columns):  # A list of them all would add megabytes to the daemon for good.
            self._add(*row.tolist())

    def add_frame(self, frame: Frame) -> None:
        kw, kwh = frame.values.get(self.meter), frame.values.get(self.counter or "")
        if kw is not None and frame.clock_trusted:
            self._add(frame.time, frame.time + utc_offset(frame.time, self._zone), kw, nan if kwh is None else kwh)

    def take_spans(self) -> list[SuspectSpan]:
        """The spans that were found or grew since the last call. One that grows keeps its start."""
        spans, self._spans = self._spans, {}
        return list(spans.values())

    def alert(self, frame: Frame) -> Alert:
        if self._fault and self._fault.start is not None and self._usual:
            detail = (
                f"{self.meter} {'reads' if frame.values.get(self.meter) is not None else 'last read'} "
                f"{self._last.kw:.6g} {self._unit}{self._fault.describe(self._usual, self._unit)} "
                "If the readings are real, run `edge-agent trust-meter`."
            )
            return {**active(self._fault.start, detail), "sensors": list(self.hidden)}
        if not frame.clock_trusted:
            return cannot_tell("The clock is not trusted.")
        if frame.values.get(self.meter) is None:
            return cannot_tell("The meter has no reading.")
        if not self._usual:
            return cannot_tell(f"It needs {DAYS_NEEDED} days on which the meter shows a load.")
        return cannot_tell("The last reading is far too large, and is left out.") if self.hidden else {"state": "clear"}

    def _add(self, time: float, wall: float, kw: float, kwh: float) -> None:
        self._is_garbled = False
        if time // MINUTE <= self._last.time // MINUTE:
            # History keeps the first tick of each minute, so the rules learn from no other. But all are billed.
            if self._usual:
                self._is_garbled = self._too_large.judge(self._last._replace(kw=kw), self._usual) is rules.SHOWS
            return
        while self._trusted and self._trusted[0] <= time:
            self._trusted.popleft()
            self._start_afresh(after_trust=True)
        if wall // DAY != self._day:
            self._day = wall // DAY
            self._close_day()
        gap = time - self._last.time
        self._last = reading = rules.Reading(time, int(wall % DAY // HOUR), min(gap, self._gap, HOUR), kw, kwh)
        self._gap = gap
        start = self._judge(reading, self._usual) if self._usual else None
        if start is None:
            self._hidden = ()
        else:
            self._hidden = self.sensors[1:] if self._fault and not self._fault.blames_power else self.sensors
            start = start // MINUTE * MINUTE
            self._spans[start] = SuspectSpan(start, (time // MINUTE + 1) * MINUTE, self.hidden)
        if self.meter not in self.hidden:
            self._today.append((time, reading.hour, kw))
        if (not self._bookmarks or time >= self._bookmarks[-1].time + DAY) and self._can_resume_at(time):
            self._bookmarks.append(Bookmark(time, tuple(self._days)))

    def _can_resume_at(self, time: float) -> bool:
        is_fresh = all(rule.is_fresh_at(time) for rule in (*self._of_power, self._of_counter))
        return is_fresh and self._usual is not None and not self._hidden

    def _judge(self, reading: rules.Reading, usual: Usual) -> float | None:
        """Since when the readings are not believed, if this one is not."""
        fault, garbled_from, self._garbled_from = None, self._garbled_from, None
        for rule in self._of_power:
            if rule.update(reading, usual) is rules.SHOWS and rule is self._too_large:
                self._garbled_from = garbled_from or reading.time
            if rule.is_raised and not fault:
                fault = rule
        if self.counter and is_kw(self._unit) and not fault:
            self._of_counter.update(reading, usual)
            fault = self._of_counter if self._of_counter.is_raised else None
        if fault and fault is not self._fault and fault.start is not None and fault.blames_power:
            self._unlearn(fault.start)
        self._fault = fault
        return fault.start if fault else self._garbled_from

    def _close_day(self) -> None:
        rows, self._today = np.array(self._today).reshape(-1, 3).T, []
        # A shutdown doesn't push the working days out.
        if np.abs(rows[2]).max(initial=0) > (self._usual.nothing if self._usual else 0):
            self._days.append(Day.of(*rows))
            self._recent.append(rows[::2].copy())
            self._learn()

    def _unlearn(self, start: float) -> None:
        self._today = [row for row in self._today if row[0] < start]
        while self._recent and len(self._days) > DAYS_NEEDED and self._days[-1].end >= start:
            self._days.pop()
            self._recent.pop()
        self._learn()

    def _learn(self) -> None:
        if self._recent and len(self._days) >= DAYS_NEEDED:
            self._usual = Usual(self._days, *np.concatenate(self._recent, axis=1))
