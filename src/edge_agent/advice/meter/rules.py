"""The ways in which a meter goes wrong. Each rule takes one reading at a time, and says what it shows."""

from collections import deque
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from edge_agent.advice.meter.usual import Usual
from edge_agent.core.times import DAY, HOUR, MINUTE


class Reading(NamedTuple):
    time: float
    hour: int
    """On the site's clock."""
    step: float
    """The seconds that it stands for."""
    kw: float
    kwh: float
    """The counter; NaN without one."""


class Verdict(Enum):
    SOUND = auto()
    NO_SIGN = auto()
    """It would be the same with or without the fault, as 0 is in any unit."""
    FITS = auto()
    """It fits the fault, but doesn't show it."""
    SHOWS = auto()


SOUND, NO_SIGN, FITS, SHOWS = Verdict


class Rule:
    """One fault, and the stretch of readings that fit it."""

    raise_after: float = 0
    """Of readings that show the fault."""
    clear_after: float = 30 * MINUTE
    """Of sound readings."""
    blames_power = True

    def __init__(self) -> None:
        self.start: float | None = None
        """The first reading of the stretch."""
        self.is_raised = False
        self._shown = self._sound = 0.0

    def judge(self, reading: Reading, usual: Usual) -> Verdict:
        raise NotImplementedError

    def describe(self, usual: Usual, unit: str) -> str:
        """The rest of the sentence "The meter reads 5 kW"."""
        raise NotImplementedError

    def is_fresh_at(self, time: float) -> bool:
        """Whether a new rule that began with this reading, the latest, would be in the same state."""
        return self.start in (None, time)

    def update(self, reading: Reading, usual: Usual) -> Verdict:
        verdict = self.judge(reading, usual)
        if verdict is SOUND:
            if self.start is not None:
                self._sound += reading.step
                if not self.is_raised or self._sound > self.clear_after:
                    self.start, self.is_raised, self._shown = None, False, 0
        elif verdict is not NO_SIGN:
            self._sound = 0
            if self.start is None:
                self.start = reading.time
            if verdict is SHOWS:
                self._shown += reading.step
                self.is_raised |= self._shown >= self.raise_after
        return verdict


class TooLarge(Rule):
    """W for kW. New lamps may be ten times all that was there before, but not hundreds of times the base load too."""

    raise_after = 10 * MINUTE

    def judge(self, reading: Reading, usual: Usual) -> Verdict:
        size = abs(reading.kw)
        if size <= usual.highest:
            return SOUND if size else NO_SIGN
        impossible = min(max(400 * usual.low, 4 * usual.highest), 30 * usual.highest)
        return SHOWS if size > impossible else FITS if size > impossible / 4 else SOUND

    def describe(self, usual: Usual, unit: str) -> str:
        return f", and never passed about {usual.highest:,.4g} {unit} before. Check its unit and `scale`."


class Multiplied(Rule):
    """A smaller error of scale looks like a new load, until the low and the high readings of a day are up alike."""

    def __init__(self) -> None:
        super().__init__()
        self._before: Usual | None = None
        self._stretch: list[tuple[float, float]] = []
        self._factor, self._judged_hour = 1.0, -1

    def judge(self, reading: Reading, usual: Usual) -> Verdict:
        if self.start is None or self._before is None:
            self._before, self._stretch = usual, []
        before, size = self._before, abs(reading.kw)
        if size < 4 * before.floor:
            return SOUND if size else NO_SIGN
        if self.is_raised:
            return FITS if size > self._factor * before.floor / 2 else SOUND
        self._stretch.append((reading.time, size))
        lasted = reading.time - self._stretch[0][0]
        if lasted < DAY or reading.hour == self._judged_hour:
            return FITS
        self._judged_hour = reading.hour
        times, sizes = np.array(self._stretch).T
        low, high = np.quantile(sizes[times > reading.time - DAY], [0.1, 0.9]).tolist()
        self._factor, larger = sorted([low / before.low, high / before.high])
        if self._factor > 7 and larger < 1.6 * self._factor and high > 2 * before.highest:
            self.start = float(times[sizes > 0.7 * self._factor * before.floor][0])
            return SHOWS
        return FITS if lasted < 2 * DAY else SOUND

    def describe(self, usual: Usual, unit: str) -> str:
        return f", and about {self._factor:.0f} times its usual by day and night. Check its `scale` and CT ratio."


class TooSmall(Rule):
    """MW for kW. Unlike the noise of a shutdown, it never touches 0, and still rises and falls with the load."""

    def __init__(self) -> None:
        super().__init__()
        self._sizes: deque[float] = deque(maxlen=DAY // MINUTE)

    def judge(self, reading: Reading, usual: Usual) -> Verdict:
        if self.is_raised:
            return NO_SIGN if not reading.kw else FITS if abs(reading.kw) < usual.highest / 200 else SOUND
        if not usual.floor / 2000 < reading.kw < min(usual.low / 2, usual.highest / 500):
            return SOUND
        if self.start is None:
            self._sizes.clear()
        self._sizes.append(reading.kw)
        if self.start is None or reading.time - self.start < 3 * HOUR or len(self._sizes) < 6:
            return FITS
        sizes = np.array(self._sizes)
        # From one reading to the next, noise changes by more than its spread, and a load by much less.
        is_smooth = np.abs(np.diff(sizes)).mean() < (0.5 if len(sizes) < 24 else 0.7) * sizes.std()
        return SHOWS if is_smooth and sizes.max() > 2 * sizes.min() else FITS

    def describe(self, usual: Usual, unit: str) -> str:
        return f", where {usual.low:.4g} to {usual.high:.4g} {unit} is usual. Check its unit and `scale`."


class Reversed(Rule):
    """Export that the sun can't explain: it goes on at night, or it began as the mirror image of the import."""

    _NIGHT = frozenset({22, 23, 0, 1, 2, 3})
    _WATCHED = 30 * MINUTE

    def __init__(self) -> None:
        super().__init__()
        self._lately: deque[Reading] = deque(maxlen=3 * HOUR // MINUTE)
        self._exporting_from: float | None = None

    def judge(self, reading: Reading, usual: Usual) -> Verdict:
        self._lately.append(reading)
        if reading.kw >= -usual.nothing:
            self._exporting_from = None
        elif self._exporting_from is None:
            self._exporting_from = reading.time
        if reading.hour in usual.export_hours:
            return FITS if len(usual.export_hours) < 24 else SOUND  # A stretch must be able to end.
        if self._exporting_from is None:
            return SOUND if reading.kw > usual.nothing else NO_SIGN
        lasted = reading.time - self._exporting_from
        if self.is_raised or lasted < self._WATCHED:
            return FITS
        if reading.hour in self._NIGHT:
            return SHOWS
        just_watched = self._lately[-2].time - self._exporting_from < self._WATCHED
        return SHOWS if just_watched and self._is_mirrored(self._exporting_from, usual) else FITS

    def _is_mirrored(self, turn: float, usual: Usual) -> bool:
        before = [each for each in self._lately if each.time < turn]
        after = [each for each in self._lately if each.time >= turn]
        if not before:
            return False
        last, first = before[-1], after[0]
        if not 5 <= first.hour < 20:
            return min(each.kw for each in before[-3:]) >= 0  # The sun starts no export after dusk.
        if min(each.kw for each in before) < -usual.nothing:
            return False  # It has lately shown both import and export, as PV does and a reversed meter can't.
        if last.kw <= 0:
            return last.kw == 0 and -first.kw in usual.levels
        # PV takes the meter down through its base load, goes on rising, and may export more than the site ever drew.
        sizes = [abs(each.kw) for each in self._lately if each.time >= turn - 2 * HOUR and each.kw]
        fall = last.kw - first.kw
        is_like_pv = min(sizes) < 0.75 * usual.floor or max(sizes) > 1.5 * usual.highest
        is_rising = first.kw - after[-1].kw > fall / 2
        mismatch = abs(np.log(-first.kw / last.kw))
        if mismatch < 0.1:
            return not is_like_pv and not (is_rising and first.step >= self._WATCHED)
        is_usual_step = mismatch < 0.4 and usual.share_of_steps_over(mismatch, first.step) > 0.03
        may_be_a_load_stopping = np.mean(np.diff(usual.kw) <= -fall) >= 0.1
        return is_usual_step and not (is_like_pv or is_rising or may_be_a_load_stopping)

    def describe(self, usual: Usual, unit: str) -> str:
        return ", and shows export where this site draws power. Check the direction of its current transformers."


class Stuck(Rule):
    """One value, for longer than this meter has ever kept a value of that size."""

    clear_after = 0
    _SHORTEST = 5 * HOUR
    _SHORTEST_AT_A_LEVEL = 26 * HOUR

    def __init__(self) -> None:
        super().__init__()
        self._first: Reading | None = None
        self._before = self._lasted = 0.0
        self._allowed: float | None = None
        self._usual: Usual | None = None

    def update(self, reading: Reading, usual: Usual) -> Verdict:
        if self._first is None or reading.kw != self._first.kw:
            self._before = self._first.kw if self._first else np.nan
            self._first, self._lasted, self._allowed = reading, 0, None
            self.start, self.is_raised, self._usual = None, False, usual
        else:
            self._lasted += reading.step
        return super().update(reading, self._usual or usual)  # A stretch doesn't vouch for itself.

    def judge(self, reading: Reading, usual: Usual) -> Verdict:
        if abs(reading.kw) <= usual.floor / 2:
            return SOUND  # A shutdown.
        if self._lasted < max(self._SHORTEST, 6 * reading.step) - MINUTE:
            return FITS
        assert self._first
        if self._allowed is None:
            self._allowed = self._allowed_for(self._first, usual)
        counted = (reading.kwh - self._first.kwh) * HOUR / (reading.time - self._first.time)
        is_confirmed = abs(counted / reading.kw - 1) < 0.02
        return SHOWS if self._lasted >= self._allowed and not is_confirmed else FITS

    def _allowed_for(self, first: Reading, usual: Usual) -> float:
        size = abs(first.kw)
        if usual.kw[-1] == first.kw and usual.longest_flat(0.999 * size, size) >= DAY:
            return np.inf  # It was constant all along.
        # A meter sticks at what it was showing. One without noise steps up to a flat level when lamps come on.
        is_new_level = usual.is_noiseless and size > min(usual.highest, 1.25 * abs(self._before))
        alike = 0.75 * size, 1.25 * size
        if usual.is_steady or first.kw in usual.levels or is_new_level:
            return max(self._SHORTEST_AT_A_LEVEL, 1.5 * usual.longest_flat(*alike))
        return 1.5 * usual.longest_flat(*alike, but=usual.levels)  # A flat lamp level doesn't vouch for its neighbours.

    def describe(self, usual: Usual, unit: str) -> str:
        return f", and has not changed for {self._lasted / HOUR:.0f} hours. Check the meter and its gateway."


class AgainstCounter(Rule):
    """The power doesn't add up to what the kWh counter gains. They are compared over half an hour or more."""

    clear_after = 0
    _APART = 1.7
    """A poor power factor puts kVA and kWh 1.4 apart."""

    def __init__(self, *, must_agree_first: bool) -> None:
        super().__init__()
        self._is_armed = not must_agree_first
        self._window: list[Reading] = []
        self._resolution = np.inf
        self._misses = 0
        self._counted = self._summed = 0.0

    def is_fresh_at(self, time: float) -> bool:
        is_within_window = len(self._window) > 1 and self._window[-1].time == time
        return self.start is None and (self._is_armed or not self._window) and not is_within_window

    def judge(self, reading: Reading, usual: Usual) -> Verdict:
        window = self._window
        if reading.kwh != reading.kwh:  # NaN
            return NO_SIGN
        gain = reading.kwh - window[-1].kwh if window else -1
        # A reset, a gap or export starts the comparison afresh.
        if gain < 0 or reading.kw < 0 or not window[-1].kwh or reading.time - window[-1].time > 5 * reading.step:
            self._window = [reading]
            return NO_SIGN
        if gain:
            self._resolution = min(self._resolution, gain)
        window.append(reading)
        hours = (reading.time - window[0].time) / HOUR
        if hours < 0.5 or len(window) < 7:
            return NO_SIGN
        summed, counted = (
            sum(each.kw for each in window[:-1]) / (len(window) - 1),
            (reading.kwh - window[0].kwh) / hours,
        )
        if max(summed, counted) * hours < 4 * min(self._resolution, usual.highest) and hours < 24:
            return NO_SIGN  # Too few steps of the counter to tell.
        self._window = [reading]
        if max(summed, counted) <= usual.nothing:
            return NO_SIGN
        if max(summed, counted) < self._APART * min(summed, counted):
            self._is_armed, self._misses = True, 0
            return SOUND
        if not self._is_armed:
            return SOUND
        self._misses += 1
        self._counted, self._summed = counted, summed
        if self.start is None:
            self.start = window[0].time
        if not self.is_raised:
            # If only the counter is far from the usual, the power can still be used.
            self.blames_power = not summed or usual.floor / 10 < counted < 4 * usual.highest
        return SHOWS if self._misses >= 3 else FITS

    def describe(self, usual: Usual, unit: str) -> str:
        return (
            f". Its mean was {self._summed:.4g} kW while its kWh counter showed {self._counted:.4g} kW. "
            "Check the `scale` of both."
        )
