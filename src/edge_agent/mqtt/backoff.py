"""How long to wait before the next attempt to connect."""

import random
from dataclasses import dataclass

FIRST_WAIT = 0.1
LONGEST_WAIT = 15.0
STEADY_SESSION = 4 * LONGEST_WAIT  # Two clients that evict each other never get a session this long.
SHORT_SESSIONS_THAT_HINT = 3


@dataclass
class Backoff:
    failed_attempts: int = 0
    short_sessions: int = 0

    def note(self, session_seconds: float | None) -> None:
        """Record how long a session lasted, or None if the broker never accepted it."""
        if session_seconds is None:
            self.failed_attempts, self.short_sessions = self.failed_attempts + 1, 0
        else:
            self.failed_attempts = 0
            self.short_sessions = self.short_sessions + 1 if session_seconds < STEADY_SESSION else 0

    @property
    def looks_evicted(self) -> bool:
        """The broker is there each time, and drops us each time."""
        return self.short_sessions >= SHORT_SESSIONS_THAT_HINT

    def wait(self) -> float:
        """Jittered, so that many sites don't return to a restarted broker in the same instant."""
        doublings = min(self.failed_attempts + self.short_sessions, 10)
        return min(FIRST_WAIT * 2.0**doublings, LONGEST_WAIT) * random.uniform(0.5, 1)
