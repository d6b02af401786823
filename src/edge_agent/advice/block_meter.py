"""The mean of the billing block in progress, and each month's peak."""

import math

import numpy as np

from edge_agent.advice.settings import TariffSettings
from edge_agent.core.times import MINUTE, wall_clock
from edge_agent.table import Floats, Frame, Table
from edge_agent.tariff.blocks import Metering, Peak, Samples
from edge_agent.tariff.calendar import block_start, months

NO_PEAK = Peak(-math.inf, -math.inf)
_NO_SAMPLES = Samples(np.empty(0), np.empty(0))


def _since(samples: Samples, start: float) -> Samples:
    first = samples.times.searchsorted(start)
    return Samples(samples.times[first:], samples.values[first:])


def _extended(samples: Samples, time: float, value: float | None) -> Samples:
    if value is None or (len(samples.times) and time <= samples.times[-1]):
        return samples
    return Samples(np.concatenate([samples.times, [time]]), np.concatenate([samples.values, [value]]))


def month_of(time: float, zone: str) -> int:
    return int(months(wall_clock(np.array([time]), zone))[0])


class BlockMeter:
    """The samples of the blocks that may still change, and each month's peak among the others."""

    def __init__(self, tariff: TariffSettings, zone: str, period: float) -> None:
        self._tariff, self._zone = tariff, zone
        self._metering = Metering(tariff, zone, min(period, tariff.window))
        self._power = self._counter = _NO_SAMPLES
        self._last = self._settled_to = -math.inf
        self._peaks: dict[int, Peak] = {}

    def warm(self, history: Table) -> None:
        power, counter = Samples.of(history, self._tariff.meter), Samples.of(history, self._tariff.counter)
        if not len(power.times) + len(counter.times):
            return
        hold = self._metering.hold
        stored = Metering(self._tariff, self._zone, max(hold, MINUTE))
        self._last = float(np.concatenate([power.times, counter.times]).max())
        self._power, self._counter = power.spread(stored.hold), counter
        self._settle(self._last, *stored.means(self._power, counter))
        # History has a sample a minute, which must stand for all the ticks of that minute.
        ticks = np.arange(0, stored.hold, hold)
        times, first = np.unique(self._power.times[:, None] + ticks, return_index=True)
        self._power = Samples(times, self._power.values[first // len(ticks)])

    def forget(self) -> None:
        """Drop the open blocks, whose times can't be compared with the times to come."""
        self._power = self._counter = _NO_SAMPLES
        self._last = self._settled_to = -math.inf

    def add(self, frame: Frame, start: float, month: int) -> tuple[float, float, Peak]:
        """Take in a tick. Returns its block's mean, the time that this reaches to, and its month's peak."""
        time, counter = frame.time, self._tariff.counter or ""
        if time < self._last:
            self.forget()
        self._last = time
        kept = self._power.times.searchsorted(time)
        power = Samples(self._power.times[:kept], self._power.values[:kept])
        self._power = _extended(power, time, frame.values.get(self._tariff.meter))
        kwh = frame.values.get(counter)
        self._counter = _extended(self._counter, round(time - frame.ages.get(counter, 0), 1), kwh)

        # A counter tells the past; a power sample also stands for the tick that it begins.
        looks_ahead = frame.values.get(self._tariff.meter) is not None and (kwh is None or time == start)
        until = time + self._metering.hold * looks_ahead
        starts, means = self._metering.means(self._power, self._counter, until)
        self._settle(time, starts, means)
        mean, peak = math.nan, self._peaks.get(month, NO_PEAK)
        for block, value in zip(starts.tolist(), means.tolist(), strict=True):
            if block == start:
                mean = value
            elif block >= self._settled_to and value > peak.kw and month_of(block, self._zone) == month:
                peak = Peak(value, block)
        return mean, until, peak

    def _settle(self, now: float, starts: Floats, means: Floats) -> None:
        """Close the blocks that no counter reading can change any more."""
        bridge = self._metering.bridge
        if (settled_to := block_start(now - bridge, self._tariff.window, self._zone)) <= self._settled_to:
            return
        closing = (starts >= self._settled_to) & (starts < settled_to) & ~np.isnan(means)
        starts, means = starts[closing], means[closing]
        for month, start, mean in zip(months(wall_clock(starts, self._zone)).tolist(), starts, means, strict=True):
            if mean > self._peaks.get(month, NO_PEAK).kw:
                self._peaks[month] = Peak(float(mean), float(start))
        self._settled_to = settled_to
        self._power = _since(self._power, settled_to - bridge)
        self._counter = _since(self._counter, settled_to - bridge)
