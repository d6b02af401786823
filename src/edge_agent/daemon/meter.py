"""The meter's check at work: its past, the readings that it hides from the tick, and the spans that it excludes."""

import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import structlog

from edge_agent.advice.latch import cannot_tell
from edge_agent.advice.meter.check import Bookmark, MeterCheck, SuspectSpan
from edge_agent.advice.meter.usual import RECENT_DAYS
from edge_agent.core.memory import Memory
from edge_agent.core.payloads import Alert
from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.core.version import VERSION
from edge_agent.daemon.background import Background
from edge_agent.daemon.failure import Failure
from edge_agent.daemon.recent import LastMinutes
from edge_agent.history.exclusions import ONLY_FOR_TRAINING, SUSPECT, TRUSTED, Exclusion
from edge_agent.history.recorder import Recorder
from edge_agent.history.store import History
from edge_agent.past.readings import FormerName, believed, former_names
from edge_agent.site import Site
from edge_agent.table import Frame, Table

log = structlog.get_logger()

FLUSH_TIMEOUT = 5
_DAYS_AT_ONCE = 30
_OLD_STEP = 10 * MINUTE


class Checked(NamedTuple):
    frame: Frame
    """Without the sensors that are not believed. They are absent, not missing: `sensor_dead` has no say."""
    alert: Alert
    revised_from: float | None
    """From when on readings that were taken for sound are now known not to be."""
    past_changed: bool
    """Whether what was read back from history is out of date."""


class _Stored(NamedTuple):
    """What is in the history, as far as the check goes by it."""

    by_users: list[Exclusion]
    suspect: list[Exclusion]
    imports: Sequence[object]
    days: list[int]

    @classmethod
    def of(cls, history: History, now: float) -> Self:
        spans = [span for span in history.exclusions() if span.reason not in ONLY_FOR_TRAINING]
        suspect = [span for span in spans if span.reason == SUSPECT]
        by_users = [span for span in spans if span.reason != SUSPECT]
        return cls(by_users, suspect, history.imports(), history.days(end=now - DAY))

    def was_changed_since(self, before: Self) -> bool:
        """A day that comes with time, or goes with the retention, is no change."""
        by_a_user = (self.by_users, self.imports) != (before.by_users, before.imports)
        return by_a_user or len(set(self.days) - set(before.days)) > 1

    def until(self, time: float) -> object:
        spans = [span for span in self.by_users + self.suspect if span.start < time]
        return spans, self.imports, [day for day in self.days if (day + 1) * DAY <= time]


class MeterWatch:
    def __init__(self, site: Site, recorder: Recorder, memory: Memory, background: Background) -> None:
        self._site, self._meter, self._recorder, self._memory = site, site.meter, recorder, memory
        self._formerly = former_names(memory)
        self._check = _new_check(site, site.meter, []) if site.meter else None
        self._warmed: deque[MeterCheck] = deque(maxlen=1)
        self._last_minutes = LastMinutes()
        self._bookmarks = memory.keep("meter bookmark", list[tuple[Bookmark, int]])
        """At most one, with its checksum."""
        self._span_start: float | None = None
        self._read_from: _Stored | None = None
        self._failure = Failure("the meter's check failed")
        self._background = background

    def start(self, now: float | None) -> None:
        """`now` is None while the clock is untrusted. The first look at the history then comes with a later tick."""
        names = self._memory.keep("meter names", dict[str, str])
        for role, name in ("power", self._meter), ("counter", self._check and self._check.counter):
            if name and (former := names.setdefault(role, name)) != name:
                earlier = [each._replace(name=name) if each.name == former else each for each in self._formerly]
                self._formerly[:] = [*earlier, FormerName(name, former, now or self._recorder.last_tick or 0)]
                names[role] = name
        if self._check and now is not None:
            self._follow_history(now)
            self._check = self._warmed.pop() if self._warmed else self._check

    def realign(self) -> None:
        """After a clock step, the check is fed the history again."""
        self._read_from = None
        self._last_minutes.clear()

    def check(self, frame: Frame) -> Checked:
        if not self._check:
            return Checked(frame, cannot_tell("The site has no meter."), None, past_changed=False)
        with self._failure:
            return self._judge(self._check, frame)
        return Checked(frame, cannot_tell(f"The check failed: {self._failure.error}"), None, past_changed=False)

    def _judge(self, check: MeterCheck, frame: Frame) -> Checked:
        if is_renewed := bool(self._warmed):
            self._check = check = self._warmed.pop()
            for earlier in self._last_minutes:
                check.add_frame(earlier)
        check.add_frame(frame)
        revised_from = None
        for span in check.take_spans():
            self._recorder.exclude(*span, SUSPECT)
            if span.start != self._span_start and span.start < frame.time // MINUTE * MINUTE:
                revised_from = span.start
            self._span_start = span.start
        alert, hidden = check.alert(frame), check.hidden
        if frame.clock_trusted and self._last_minutes.add(frame) and self._background.is_idle:
            self._background.submit(partial(self._follow_history, frame.time))
        if hidden:
            frame = replace(frame, values={name: value for name, value in frame.values.items() if name not in hidden})
        return Checked(frame, alert, revised_from, is_renewed or revised_from is not None)

    def _follow_history(self, now: float) -> None:
        """Check the history, at the start and whenever a user has excluded, trusted or imported something."""
        try:
            with History(self._site.site.state_dir) as history:
                stored, check = _Stored.of(history, now), self._check
                if self._read_from is None or stored.was_changed_since(self._read_from):
                    check = self._warm(history, stored, now)
            self._read_from, mark = stored, check and check.bookmark
            self._bookmarks[:] = [(mark, self._checksum(stored, mark))] if mark else []
        except Exception as error:
            if self._read_from is None:
                log.error("the history could not be checked, so the meter's check starts empty", error=repr(error))
                self._read_from = _Stored([], [], [], [])

    def _warm(self, history: History, stored: _Stored, now: float) -> MeterCheck:
        assert self._meter
        marks = (mark for mark, then in self._bookmarks if mark.time < now and then == self._checksum(stored, mark))
        check = _checked_history(history, self._site, self._meter, now, self._formerly, next(marks, None))
        for span in check.take_spans():
            self._span_start = span.start
            is_known = any(each.start < span.end and span.start < each.end for each in stored.suspect)
            if span.end > now - DAY or not is_known:
                self._recorder.exclude(*span, SUSPECT)
        self._recorder.flush(FLUSH_TIMEOUT)  # The models and the tariff read their past next.
        self._warmed.append(check)
        return check

    def _checksum(self, stored: _Stored, mark: Bookmark) -> int:
        """Of all that the check went by until the bookmark. If that changes, the whole history is checked again."""
        assert self._check
        sensors = {name: self._site.all_sensors[name] for name in self._check.sensors}
        settings = [(name, sensor.unit, sensor.range) for name, sensor in sensors.items()]
        return zlib.crc32(repr((VERSION, self._site.zone, settings, self._formerly, stored.until(mark.time))).encode())


def check_again(history: History, site: Site, meter: str, start: float, end: float) -> list[SuspectSpan]:
    """Judge anew the readings that an import, or undoing one, has changed. Returns those that are suspect."""
    for old in history.exclusions():
        if old.reason == SUSPECT and start - HOUR <= old.start and old.end <= end + HOUR:
            history.remove_exclusion(old.id)
    found = [span for span in _checked_history(history, site, meter, end + DAY).take_spans() if span.end > start]
    for span in found:
        history.exclude(*span, SUSPECT)
    return found


def _new_check(site: Site, meter: str, trusted: list[float]) -> MeterCheck:
    counter = (site.tariff and site.tariff.counter) or site.counter_of(meter)
    return MeterCheck(meter, counter, site.zone, trusted, site.units.get(meter, "kW"))


def _checked_history(
    history: History,
    site: Site,
    meter: str,
    now: float,
    formerly: Sequence[FormerName] = (),
    bookmark: Bookmark | None = None,
) -> MeterCheck:
    check = _new_check(site, meter, [span.start for span in history.exclusions() if span.reason == TRUSTED])
    first = bookmark.time if bookmark else -np.inf
    if bookmark:
        check.resume(bookmark, believed(history, site, [meter], bookmark.recent_from, first, formerly))
    starts = [max(day * DAY, first) for day in history.days(first, now)[::_DAYS_AT_ONCE]]
    for start, end in zip(starts, [*starts[1:], now], strict=False):
        part = believed(history, site, check.sensors, start, end, formerly, despite=(SUSPECT, *ONLY_FOR_TRAINING))
        check.add_table(_thinned(part, meter, before=now - (RECENT_DAYS + 2) * DAY))
    return check


def _thinned(table: Table, meter: str, before: float) -> Table:
    """Years of minutes would make the start slow. Of the old rows, one in ten minutes is enough, and each leap."""
    table = table.rows(~np.isnan(table.columns[meter]))
    sizes = np.abs(table.columns[meter])
    opens = np.diff(table.times // _OLD_STEP, prepend=-1) > 0
    return table.rows(opens | (table.times >= before) | (sizes > 20 * np.roll(sizes, 1)))
