"""Hysteresis in durations. `Latch` takes one tick at a time; `Timing.replay` gives the same for a whole history."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_agent.core.payloads import Alert
from edge_agent.core.times import MINUTE, format_clock, format_time, parse_time
from edge_agent.table import Floats, Mask

IN_DOUBT = "It has not looked normal since its readings began or came back."


class Moment(NamedTuple):
    time: float
    """The wall clock, for people."""
    elapsed: float
    """A clock that doesn't step, for durations."""
    period: float
    clock_confirmed: bool = True
    clock_step: float = 0


def grace(period: float) -> float:
    """How long an alert keeps its memory without evidence, so that a missed poll doesn't raise it anew."""
    return max(10 * MINUTE, 2 * period)


@dataclass(frozen=True)
class Timing:
    """A level of 1 or more for `raise_after` raises the alert; one under `calm` for `clear_after` clears it."""

    raise_after: float
    clear_after: float
    calm: float = 1

    def replay(self, times: Floats, levels: Floats, period: float) -> Mask:
        """Whether the alert is active at each time. A level of NaN is unknown."""
        known = ~np.isnan(levels)
        if not known.any():
            return known
        at, levels = times[known], levels[known]
        forgot = np.diff(at, prepend=-np.inf) > grace(period)

        def last(event: Mask) -> Floats:
            return np.maximum.accumulate(np.where(event, at, -np.inf))

        def lasted(condition: Mask, duration: float) -> Mask:
            return condition & (at - last(forgot | (condition != np.roll(condition, 1))) >= duration)

        raised = last(lasted(levels >= 1, self.raise_after))
        active = (raised > last(lasted(levels < self.calm, self.clear_after))) & (raised >= last(forgot))
        latest = known.cumsum() - 1
        return np.asarray((latest >= 0) & active[latest] & (times - at[latest] <= grace(period)))


@dataclass
class LatchState:
    """What a latch knows. Taken from `Memory.keep`, it outlasts a restart."""

    side: int = 0
    side_from: float = -np.inf
    known_at: float = -np.inf
    since: float | None = None
    unconfirmed: bool = False
    """`since` is by a clock that may be wrong, so it moves with the clock's steps."""
    known: bool = False
    in_doubt: bool = True


class Latch:
    def __init__(self, timing: Timing, state: LatchState | None = None) -> None:
        self._timing = timing
        self._state = state or LatchState()

    @property
    def since(self) -> float | None:
        """When the fault began; None unless the alert is active."""
        return self._state.since

    @property
    def known(self) -> bool:
        return self._state.known

    @property
    def in_doubt(self) -> bool:
        """Until the first calm level, a fault may have outlasted an outage."""
        return self._state.in_doubt

    def update(self, now: Moment, level: float | None, unnoticed: float = 0) -> None:
        """`unnoticed` is how long a fault has lasted by the time that its level reaches 1."""
        state = self._state
        if now.elapsed - state.known_at > grace(now.period):
            state.since, state.side, state.in_doubt = None, 0, True
        if state.since is not None and state.unconfirmed:
            state.since, state.unconfirmed = state.since + round(now.clock_step), not now.clock_confirmed
        state.known = level is not None
        if level is None:
            return
        state.known_at = now.elapsed
        side = 1 if level >= 1 else -1 if level < self._timing.calm else 0
        if side != state.side:
            state.side, state.side_from = side, now.elapsed
        state.in_doubt &= side >= 0
        lasted = now.elapsed - state.side_from
        if side > 0 and state.since is None and lasted >= self._timing.raise_after:
            state.since = now.time - lasted - unnoticed
            state.unconfirmed = not now.clock_confirmed
        elif side < 0 and lasted >= self._timing.clear_after:
            state.since = None

    def forget_before(self, elapsed: float) -> None:
        """Evidence from before this moment no longer keeps the alert."""
        if self._state.known_at < elapsed:
            self._state.known_at = -np.inf

    def alert(self, detail: str, unknown: str) -> Alert:
        """The payload, with `detail` if it is active and `unknown` if it can't tell."""
        if self.since is not None:
            return active(self.since, detail)
        if not self.known:
            return cannot_tell(unknown)
        return cannot_tell(IN_DOUBT) if self.in_doubt else {"state": "clear"}


class Latches:
    """A latch for each sensor, model or load, made when it is first asked for."""

    def __init__(self, timing: Timing, states: dict[str, LatchState]) -> None:
        self._timing, self._states = timing, states

    def __getitem__(self, name: str) -> Latch:
        return Latch(self._timing, self._states.setdefault(name, LatchState()))

    def names(self) -> set[str]:
        return set(self._states)

    def raised(self) -> dict[str, float]:
        """Since when each active one is."""
        return {name: state.since for name, state in self._states.items() if state.since is not None}

    def keep_only(self, names: Collection[str]) -> None:
        for name in self._states.keys() - names:
            del self._states[name]


def active(since: float, detail: str) -> Alert:
    return {"state": "active", "since": format_time(since), "detail": detail}


def with_local_time(alert: Alert, zone: str) -> Alert:
    """An active alert's text ends with when it began, since `since` is in UTC."""
    if alert["state"] != "active":
        return alert
    began = format_clock(parse_time(alert["since"]), zone, with_day=True)
    return {**alert, "detail": f"{alert['detail']} It began at {began}."}


def cannot_tell(why: str) -> Alert:
    return {"state": "unknown", "detail": why}
