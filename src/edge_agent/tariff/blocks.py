"""Mean demand over billing blocks. One calculation serves the tick, a restart, training and backtests.

Time is cut into cells in which the demand is constant. A cell takes its demand from the kWh counter where two
sound readings enclose it, or else from the power sample before it, or else it is unknown.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge_agent.core.times import HOUR, MINUTE
from edge_agent.table import Floats, Mask, Table, values_during
from edge_agent.tariff.calendar import block_starts, highest_limit
from edge_agent.tariff.settings import TariffSettings

MIN_COVERAGE = 2 / 3
"""A block's mean is unknown unless the demand is known for this share of it."""
JUMP = 10
"""A counter that gains this many blocks' worth at the limit in one step was replaced or misread."""
SPIKE = 5
"""A lone power sample of this many times the limit, and this many times both its neighbours, is garbled."""
LEAP = 1000
"""With no limit to go by, a lone sample is garbled at this many times both its neighbours, and this many kW."""
_ROWS_IN_STEP = 4


class Peak(NamedTuple):
    """The highest of some blocks."""

    kw: float
    start: float


def highest(*peaks: Peak | None) -> Peak | None:
    """Of equal ones, the first."""
    return max(filter(None, peaks), key=lambda peak: peak.kw, default=None)


class Samples(NamedTuple):
    """One sensor's readings, at ascending times, with no NaN."""

    times: Floats
    values: Floats

    @classmethod
    def of(cls, table: Table, name: str | None) -> Self:
        values = table.column(name or "")
        present = ~np.isnan(values)
        return cls(table.times[present], values[present])

    def where(self, rows: slice | Mask) -> Self:
        return type(self)(self.times[rows], self.values[rows])

    def between(self, start: float = -np.inf, end: float = np.inf) -> Self:
        return self.where(slice(*self.times.searchsorted([start, end])))

    def peak(self) -> Peak | None:
        return Peak(float(self.values.max()), float(self.times[self.values.argmax()])) if len(self.times) else None

    def ends(self, hold: float) -> Floats:
        """A sample lasts `hold` seconds, or until the next if that is only late and none was missed."""
        following = np.append(self.times[1:], np.inf)
        return np.where(following - self.times < 2 * hold - 1e-3, following, self.times + hold)

    def at(self, times: Floats, hold: float) -> Floats:
        return values_during(times, self.times, self.ends(hold), self.values)

    def spread(self, hold: float) -> Self:
        """With each row of a coarser log repeated every `hold` seconds through its interval.

        A history may mix logs of several steps, so each row's step comes from the gaps on either side of it.
        A lone gap is missed polls or an outage, and is not filled.
        """
        if len(self.times) < 2:
            return self
        gaps = np.diff(self.times)
        padded = np.pad(gaps, _ROWS_IN_STEP, constant_values=np.inf)
        steps = sliding_window_view(padded, _ROWS_IN_STEP).min(axis=1)
        # Fewer gaps than that, at either end, are no evidence unless they are all there is.
        whole = np.isfinite(sliding_window_view(padded, _ROWS_IN_STEP).max(axis=1))
        steps = np.where(whole, steps, gaps.min())
        steps = np.maximum(steps[: len(self.times)], steps[_ROWS_IN_STEP:])
        lasts = np.minimum(np.minimum(steps, HOUR), np.append(gaps, np.inf))
        copies = np.maximum((lasts / hold).round(), 1).astype(np.intp)
        number = np.arange(copies.sum()) - (copies.cumsum() - copies).repeat(copies)
        return type(self)(self.times.repeat(copies) + hold * number, self.values.repeat(copies))


class Flow(NamedTuple):
    """The kW bought and sold from each of the ascending cuts to the next. Both are 0 or more, or NaN if unknown."""

    cuts: Floats
    imported: Floats
    exported: Floats


@dataclass(frozen=True)
class Metering:
    """From a meter's samples to its flow and its blocks."""

    tariff: TariffSettings
    zone: str
    hold: float
    """Seconds that a power sample stands for."""

    @property
    def bridge(self) -> float:
        """The longest gap in the counter that may be shared between two blocks."""
        return max(1.5 * self.hold, self.tariff.window / 3)

    def means(self, power: Samples, counter: Samples, until: float = np.inf) -> tuple[Floats, Floats]:
        """The starts of the blocks that have samples, and their means up to `until`; NaN where unknown."""
        cuts, kw, starts, ends = self._cells(power, counter, until)
        return starts, _means(cuts, kw, starts, ends)

    def flow(self, power: Samples, counter: Samples, until: float = np.inf) -> tuple[Flow, Samples]:
        """What was bought and sold up to `until`, and the means of the whole blocks in which that is known."""
        cuts, kw, starts, ends = self._cells(power, counter, until)
        sold = self._ungarbled(power.times, -power.values).at(cuts[:-1], self.hold)
        # A counter tells nothing of export, except that there is none while it runs.
        sold[np.isnan(sold) & (kw > 0)] = 0
        sold[np.isnan(kw)] = np.nan
        means = _means(cuts, kw, starts, ends)
        whole = ~np.isnan(means) & (starts + self.tariff.window <= until)
        return Flow(cuts, kw, sold), Samples(starts[whole], means[whole])

    def _cells(self, power: Samples, counter: Samples, until: float) -> tuple[Floats, Floats, Floats, Floats]:
        """The cuts between the cells, each cell's import, and the starts and ends of the blocks."""
        window = self.tariff.window
        times = np.concatenate([power.times, counter.times])
        own = block_starts(times, window, self.zone).round()
        starts = _distinct(own)
        ends = np.minimum(starts + window, until)
        cuts = _distinct(np.concatenate([times, starts, ends, power.times + self.hold]))
        cells = cuts[:-1]
        block = starts.searchsorted(cells, side="right") - 1
        inside = cells < ends[block]

        # Export is not billed as demand.
        kw = self._ungarbled(power.times, power.values).at(cells, self.hold)
        if len(counter.times) > 1:
            counted = self._counted(cells, counter, own[len(power.times) :], power)
            moved = np.bincount(block, inside & (counted > 0), len(starts)) > 0
            # A counter that stands still for a whole block while power flows is stuck, or too coarse to tell yet.
            kw = np.where(np.isnan(counted) | (~moved[block] & (kw > 0)), kw, counted)
        return cuts, np.where(inside, kw, np.nan), starts, ends

    def _ungarbled(self, times: Floats, net: Floats) -> Samples:
        """The part above 0, with NaN for a garbled sample."""
        kw, limit = np.maximum(net, 0), highest_limit(self.tariff)
        far_over, factor = (SPIKE * limit, SPIKE) if limit else (LEAP, LEAP)
        if kw.max(initial=0) > far_over:
            beside = np.maximum(np.append(0, kw[:-1]), np.append(kw[1:], np.inf))
            kw[(kw > far_over) & (kw / factor > beside)] = np.nan
        return Samples(times, kw)

    def _counted(self, cells: Floats, counter: Samples, blocks: Floats, power: Samples) -> Floats:
        """The demand that the counter shows in each cell."""
        # A meter that is starting up reports 0 and then its old total.
        real = (counter.values != 0) | (np.maximum.accumulate(counter.values) == 0)
        times, kwh, blocks = counter.times[real], counter.values[real], blocks[real]
        seconds, gain = times[1:] - times[:-1], kwh[1:] - kwh[:-1]
        placed = (seconds <= self.bridge) | (times[1:] <= blocks[:-1] + self.tariff.window)
        most = highest_limit(self.tariff) or self._demand_around(times, power)
        sound = placed & (gain >= 0) & (gain <= JUMP * most * self.tariff.window / HOUR)
        return values_during(cells, times[:-1][sound], times[1:][sound], (gain * HOUR / seconds)[sound])

    def _demand_around(self, times: Floats, power: Samples) -> Floats:
        """In place of a limit, for each step of the counter: the higher power sample at its ends, and 1 kW or more."""
        kw = np.maximum(power.at(times, self.hold), 1)
        return np.nan_to_num(np.fmax(kw[:-1], kw[1:]), nan=LEAP)


def _means(cuts: Floats, kw: Floats, starts: Floats, ends: Floats) -> Floats:
    block = starts.searchsorted(cuts[:-1], side="right") - 1
    seconds, known = cuts[1:] - cuts[:-1], ~np.isnan(kw)
    covered = np.bincount(block, seconds * known, len(starts))
    energy = np.bincount(block, np.where(known, kw * seconds, 0), len(starts))
    enough = (covered > 0) & (covered >= MIN_COVERAGE * (ends - starts) - 1e-3)
    return np.asarray(energy / np.where(enough, covered, np.nan))


def _distinct(values: Floats) -> Floats:
    """np.unique for values that come in ascending runs, at a fraction of its cost."""
    values = np.sort(values, kind="stable")
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])


def finest_step(power: Samples, tariff: TariffSettings) -> float:
    """The step of the finest log among the samples, and at most a block."""
    gaps = np.diff(power.times)
    if len(gaps) < _ROWS_IN_STEP:
        return float(gaps.min(initial=tariff.window if len(gaps) else MINUTE))
    return min(float(sliding_window_view(gaps, _ROWS_IN_STEP).max(axis=1).min()), tariff.window)


def block_means(table: Table, tariff: TariffSettings) -> tuple[Floats, Floats]:
    """The start and mean of each block in a table."""
    power = Samples.of(table, tariff.meter)
    metering = Metering(tariff, table.zone, finest_step(power, tariff))
    return metering.means(power.spread(metering.hold), Samples.of(table, tariff.counter))
