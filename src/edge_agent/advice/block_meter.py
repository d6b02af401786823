"""The mean of the billing block in progress, and each month's peak."""

import math
from typing import NamedTuple

import numpy as np

from edge_agent.core.times import MINUTE, wall_clock
from edge_agent.table import Floats, Frame, Table
from edge_agent.tariff.blocks import Metering, Peak, Samples, highest
from edge_agent.tariff.calendar import bills_demand, block_start, months
from edge_agent.tariff.settings import TariffSettings

_NO_SAMPLES = Samples(np.empty(0), np.empty(0))


class MonthPeaks(NamedTuple):
    of_all: Peak | None = None
    billed: Peak | None = None
    """Without the blocks in which demand is not billed, as in a `Bill`."""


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
        self._peaks: dict[int, MonthPeaks] = {}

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

    def add(self, frame: Frame, start: float, month: int) -> tuple[float, float, MonthPeaks]:
        """Take in a tick. Returns its block's mean, the time that this reaches to, and its month's peaks."""
        time, counter = frame.time, self._tariff.counter or ""
        if time < self._last:
            self.forget()
        self._last = time
        self._power = _extended(self._power.between(end=time), time, frame.values.get(self._tariff.meter))
        kwh = frame.values.get(counter)
        self._counter = _extended(self._counter, round(time - frame.ages.get(counter, 0), 1), kwh)

        # A counter tells the past; a power sample also stands for the tick that it begins.
        looks_ahead = frame.values.get(self._tariff.meter) is not None and (kwh is None or time == start)
        until = time + self._metering.hold * looks_ahead
        starts, means = self._metering.means(self._power, self._counter, until)
        self._settle(time, starts, means)
        mean = next(iter(means[starts == start].tolist()), math.nan)
        peaks = self._peaks_with(Samples(starts, means).between(self._settled_to, start))
        return mean, until, peaks.get(month, MonthPeaks())

    def _peaks_with(self, blocks: Samples) -> dict[int, MonthPeaks]:
        if not len(blocks.times):
            return self._peaks
        peaks, known = dict(self._peaks), blocks.where(~np.isnan(blocks.values))
        in_month = months(wall_clock(known.times, self._zone))
        for month in set(in_month.tolist()):
            own, before = known.where(in_month == month), peaks.get(month, MonthPeaks())
            billed = own.where(bills_demand(self._tariff, own.times, self._zone))
            peaks[month] = MonthPeaks(highest(before.of_all, own.peak()), highest(before.billed, billed.peak()))
        return peaks

    def _settle(self, now: float, starts: Floats, means: Floats) -> None:
        """Close the blocks that no counter reading can change any more."""
        bridge = self._metering.bridge
        if (settled_to := block_start(now - bridge, self._tariff.window, self._zone)) <= self._settled_to:
            return
        self._peaks = self._peaks_with(Samples(starts, means).between(self._settled_to, settled_to))
        self._settled_to = settled_to
        self._power, self._counter = (each.between(settled_to - bridge) for each in (self._power, self._counter))
