"""When to tick, and whether to believe the clock. Pure: the time is passed in."""

from dataclasses import dataclass

STEP_TOLERANCE = 5.0  # Seconds. Anything smaller is slewing, or a delay between reading the two clocks.


def next_tick(now: float, period: float, last: float | None) -> float:
    """The time of the next tick, a multiple of the period. It is due once it is not after `now`.

    The tick that follows the last one may run a little late. After a start, a stall or a clock step, the
    schedule realigns instead: missed ticks are never caught up, since their readings can't be had any more.
    """
    if last is not None and 0 < last - now <= STEP_TOLERANCE:  # A small step back must not repeat a tick's time.
        now = last
    latest = now // period * period
    is_awaited = last is not None and latest == last + period
    allowed_delay = max(period / 2, 1) if is_awaited else 1
    return latest if latest != last and now - latest < allowed_delay else latest + period


@dataclass
class ClockWatch:
    """The clock is trusted if it is synchronised, or else if it isn't earlier than the last stored tick."""

    last_stored: float | None
    trusted: bool = True
    _offset: float | None = None

    def check(self, wall: float, monotonic: float, *, synchronised: bool) -> bool:
        """Update `trusted`. Return whether the past that was kept in memory no longer lines up with the clock."""
        was_trusted, old_offset = self.trusted, self._offset
        self._offset = wall - monotonic
        self.trusted = synchronised or self.last_stored is None or wall >= self.last_stored - STEP_TOLERANCE
        if self.trusted:
            self.last_stored = wall
        return old_offset is not None and (
            abs(self._offset - old_offset) > STEP_TOLERANCE or self.trusted != was_trusted
        )
