"""One plan as it stands: what a new version changes, what is still to be stored, and how well it covers. No I/O."""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.payloads import PlanHealth
from edge_agent.core.times import DAY, HOUR, format_clock, format_duration, format_time, midnight
from edge_agent.history.plans import Version
from edge_agent.plans.timeline import keeping_past, merged, news, since, withdrawal, without_repeats

KEPT_IN_MEMORY = 35 * DAY
ROWS_A_DAY = 100_000
"""Of one plan, to spare the card. A version also counts as `_ROWS_A_COMMIT`. What comes faster is stored later."""
_ROWS_A_COMMIT = 300
_BURST = 3 * HOUR


class Standing:
    def __init__(self, stored: Sequence[Version], max_age: float | None) -> None:
        self._version = self._stored = merged(stored)
        self._max_age = max_age or np.inf
        self._paid_until = -np.inf

    def take(self, version: Version, now: float, *, is_live: bool) -> bool:
        """Returns whether it changed the plan."""
        old = self._version
        if new := news(old, keeping_past(old, version, now)):
            start = min(now - KEPT_IN_MEMORY, version.times[0])
            self._version = without_repeats(since(merged([old, new]), start))
        elif is_live and np.isfinite(old.received):
            self._version = old._replace(received=now)
        return new is not None

    def unstored(self, now: float, monotonic: float) -> Version | None:
        """What to store now. It then counts as stored."""
        version, stored = self._version, self._stored
        if version is stored or monotonic < self._paid_until:
            return None
        new = news(stored, version) if version.times is not stored.times else None
        if not new and version.received - stored.received >= self._max_age / 10:
            new = since(version, max(now, version.times[-1]))  # It only shows that the source still speaks.
        if new:
            self._stored = version
            cost = (len(new.times) + _ROWS_A_COMMIT) / ROWS_A_DAY * DAY
            self._paid_until = max(self._paid_until, monotonic - _BURST) + min(cost, DAY)
        return new

    def is_stale(self, now: float) -> bool:
        return bool(np.isfinite(self._version.received) and now - self._version.received > self._max_age)

    def version(self, now: float) -> Version:
        """In memory the past is kept as it now stands, without its versions."""
        stale = [withdrawal(self._version.received + self._max_age)] if self.is_stale(now) else []
        return merged([self._version, *stale])._replace(received=-np.inf)

    def health(self, now: float, zone: str, problem: str | None) -> PlanHealth:
        received = self._version.received
        ahead = since(self.version(now), now)
        known = ~np.isnan(ahead.values)
        gap = float(ahead.times[known.argmin()])
        health: PlanHealth = {
            "state": "failing" if problem else "ok",
            "detail": problem,
            "until": format_time(gap) if known[0] else None,
            "received": format_time(received) if np.isfinite(received) else None,
        }
        if self.is_stale(now):
            health["state"], why = "stale", f"Its source has been silent for over {format_duration(self._max_age)}."
        elif not known.any():
            health["state"], why = "absent", "Nothing is planned from now on."
        elif gap < midnight(now, zone, days_later=2):
            health["state"], why = "short", f"It has no value at {format_clock(gap, zone, with_day=True)}."
        else:
            return health
        return health | {"detail": f"{why} {problem or ''}".strip()}
