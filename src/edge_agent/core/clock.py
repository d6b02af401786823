"""The clocks, behind one interface so that replays and tests can pass their own."""

import ctypes
import time
from collections.abc import Callable, Iterable
from typing import Protocol

_TIME_ERROR = 5  # What ntp_adjtime returns while no time source disciplines the clock.


class Clock(Protocol):
    def time(self) -> float:
        """Seconds since 1970 UTC. It may step either way."""

    def monotonic(self) -> float:
        """Seconds that only go forward, for ages and back-off."""

    def synchronised(self) -> bool:
        """Whether a time source vouches for `time`."""


class SystemClock:
    def __init__(self) -> None:
        self._adjtime = getattr(ctypes.CDLL(None), "ntp_adjtime", None)

    def time(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def synchronised(self) -> bool:
        # The kernel's own flag works for every NTP client, and inside a container. A zeroed request only reads.
        return self._adjtime is not None and 0 <= self._adjtime(ctypes.create_string_buffer(512)) < _TIME_ERROR


class ManualClock:
    """A clock that moves only when told to."""

    def __init__(self, start: float, *, synchronised: bool = True) -> None:
        self._time = start
        self._monotonic = 0.0
        self.is_synchronised = synchronised

    def time(self) -> float:
        return self._time

    def monotonic(self) -> float:
        return self._monotonic

    def synchronised(self) -> bool:
        return self.is_synchronised

    def advance(self, seconds: float) -> None:
        """Let time pass."""
        self._time += seconds
        self._monotonic += seconds

    def step(self, seconds: float) -> None:
        """Move the wall clock alone, as NTP or a wrong boot time does."""
        self._time += seconds


def wait_for_all(waits: Iterable[Callable[[float], bool]], timeout: float) -> bool:
    """Give each wait the real seconds that are left of the timeout, and say whether all succeeded."""
    deadline = time.monotonic() + timeout
    return all(wait(deadline - time.monotonic()) for wait in waits)
