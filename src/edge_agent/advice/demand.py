"""The `demand` topic, and the two warnings of a peak."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edge_agent.advice.block_meter import BlockMeter, MonthPeaks, month_of
from edge_agent.advice.latch import Latch, LatchState, Moment, Timing
from edge_agent.advice.loads import Load, LoadAdvice
from edge_agent.advice.planned import PlannedPeak, PlannedPeaks
from edge_agent.advice.projection import Projection
from edge_agent.advice.settings import AlertSettings
from edge_agent.advice.shedding import Shedder, Shedding
from edge_agent.core.memory import Memory
from edge_agent.core.payloads import Alert
from edge_agent.core.times import MINUTE, format_clock, format_time
from edge_agent.plans.timeline import Plans
from edge_agent.table import Frame
from edge_agent.tariff.calendar import LOOK_AHEAD, allowance, block_start, limits, scheduled, tightest_limit
from edge_agent.tariff.settings import TariffSettings

PEAK_TIMING = Timing(raise_after=0, clear_after=15 * MINUTE, calm=0.8)
"""The level is the probability divided by `alerts.peak_probability`."""
IMMINENT_NOTICE = 10 * MINUTE
"""Earlier than this before a block's close, the present demand too often doesn't last."""
LAST_CALL = 5 * MINUTE
"""But a load so large that the block will be lost within this time is announced at once."""


def _rounded(value: float) -> float | None:
    return round(value, 4) if math.isfinite(value) else None


def _kw(value: float) -> str:
    """To the precision that tells a figure from a limit next to it."""
    return f"{round(value, 2):g} kW"


class _Block:
    """What stays the same throughout a block."""

    def __init__(self, tariff: TariffSettings, zone: str, start: float) -> None:
        starts = np.array([start], dtype=float)
        self.start, self.end = start, start + tariff.window
        self.month = month_of(start, zone)
        self.limit, self.next_limit = limits(tariff, np.array([start, self.end], dtype=float), zone).tolist()
        self.tightest_limit = float(tightest_limit(tariff, starts, zone)[0])
        self.allowance = float(allowance(tariff, starts, zone)[0])
        self.stamps = {"block_start": format_time(self.start), "block_end": format_time(self.end)}


class DemandWatch:
    def __init__(self, tariff: TariffSettings, alerts: AlertSettings, zone: str, period: float, memory: Memory) -> None:
        self._tariff, self._zone, self._warn_at = tariff, zone, alerts.peak_probability
        self.meter = BlockMeter(tariff, zone, period)
        self._block = _Block(tariff, zone, 0)
        self._likely = Latch(PEAK_TIMING, memory.keep("peak_likely", LatchState))
        self._imminent = Latch(Timing(0, 0), memory.keep("peak_imminent", LatchState))
        self._shedder = Shedder(memory)
        self._planned = PlannedPeaks(tariff, zone, memory)

    def step(
        self, now: Moment, frame: Frame, modelled: float | None, loads: Sequence[Load], plans: Plans
    ) -> tuple[dict[str, Any], dict[str, Alert], Mapping[str, LoadAdvice]]:
        """The `demand` topic, the alerts by name, and each load's advice. `modelled` is the peak model's chance."""
        if not self._block.start <= frame.time < self._block.end:
            self._block = _Block(self._tariff, self._zone, block_start(frame.time, self._tariff.window, self._zone))
        block, window = self._block, self._tariff.window
        mean = until = net = math.nan
        peaks = MonthPeaks()
        if frame.clock_trusted:
            mean, until, peaks = self.meter.add(frame, block.start, block.month)
            net = self._net_demand(frame, mean)
        else:
            self.meter.forget()
        projected = mean + (max(net, 0) - mean) * max(block.end - until, 0) / window
        projection = Projection(block.limit, block.next_limit, net, projected, block.end - frame.time, window)
        planned, is_ruled_out = self._planned.step(frame, block.start, net, loads, plans)
        # The model knows the loads' habits, and not their plans.
        chance, method = self._chance(frame.time, projection, None if is_ruled_out else modelled)
        if planned and planned.chance > (chance or 0):
            chance, method = round(planned.chance, 4), "plan"
        shedding = self._shedder.step(now, projection, loads, frame.values)
        shed = [{"load": load.name, "kw": kw and round(kw, 3)} for load, kw in shedding.shed or ()]
        demand = {
            **block.stamps,
            "limit_kw": _rounded(block.limit) if frame.clock_trusted or not self._tariff.periods else None,
            "mean_kw": _rounded(mean),
            "projected_kw": _rounded(projected),
            "month_peak_kw": peaks.of_all and _rounded(peaks.of_all.kw),
            "billed_peak_kw": peaks.billed and _rounded(peaks.billed.kw),
            "billed_peak_start": peaks.billed and format_time(peaks.billed.start),
            "headroom_kw": _rounded(projection.headroom),
            "shed": None if shedding.shed is None else shed,
            "savable": shedding.savable,
            "probability": chance,
            "method": method,
        }
        unknown = "Too few sound readings from the meter." if frame.clock_trusted else "The clock is not trusted."
        over = self._describe(projection, shedding) if projection.or_present().is_over else None
        alerts = {
            "peak_likely": self._peak_likely(now, projection, chance, over, unknown),
            "peak_imminent": self._peak_imminent(now, projection, over, unknown),
        }
        if planned and planned.chance >= self._warn_at and not over:
            alerts["peak_likely"] |= self._explain(planned)
        return demand, alerts, shedding.by_load

    def _net_demand(self, frame: Frame, mean: float) -> float:
        """Negative while the site exports. With only the counter alive, the block's mean stands in."""
        if (power := frame.values.get(self._tariff.meter)) is not None:
            return power
        return math.nan if frame.values.get(self._tariff.counter or "") is None else mean

    def _chance(self, time: float, projection: Projection, modelled: float | None) -> tuple[float | None, str]:
        """The chance of a peak, and its method. The block in progress outranks the model."""
        if math.isnan(projection.present):
            return None, "projection"
        if projection.or_present().is_over:
            return 1.0, "projection"
        if modelled is not None:
            return round(modelled, 4), "model"
        if projection.present - scheduled(self._tariff, np.array([time]), self._zone)[0] > self._block.allowance:
            return 1.0, "projection"
        return None if math.isnan(projection.projected) and math.isfinite(projection.limit) else 0.0, "projection"

    def _peak_likely(
        self, now: Moment, projection: Projection, chance: float | None, over: str | None, unknown: str
    ) -> Alert:
        self._likely.update(now, None if chance is None else chance / self._warn_at)
        block, detail = self._block, f"A peak was likely. {unknown}"
        if self._likely.since is not None and over:
            detail = over
        elif self._likely.since is not None and chance is not None:
            limit = f"the limit of {_kw(block.tightest_limit)}" if math.isfinite(block.tightest_limit) else "a limit"
            by = format_clock(block.end + LOOK_AHEAD, self._zone)
            verb = "is" if chance >= self._warn_at else "has fallen to"
            detail = f"The chance of passing {limit} by {by} {verb} {chance:.0%}. Demand is {_kw(projection.present)}."
            detail += " If it stays so, this warning ends soon." * (chance < PEAK_TIMING.calm * self._warn_at)
        return self._likely.alert(detail, unknown)

    def _explain(self, peak: PlannedPeak) -> Alert:
        rises = (f"{load.label} +{_kw(kw)} at {format_clock(at, self._zone)}" for load, at, kw in peak.rises)
        return {
            "state": "active",
            "detail": (
                f"Planned: {', '.join(rises)}. The block from {format_clock(peak.start, self._zone)} will then be "
                f"about {_kw(peak.kw)}, {_kw(peak.kw - peak.limit)} over its limit of {_kw(peak.limit)}. "
                f"The chance is {peak.chance:.0%}."
            ),
            "at": format_time(peak.start),
            "excess_kw": round(peak.kw - peak.limit, 2),
            "because": [load.name for load, _, _ in peak.rises],
        }

    def _peak_imminent(self, now: Moment, projection: Projection, over: str | None, unknown: str) -> Alert:
        is_time = (
            self._imminent.since is not None
            or projection.seconds_left - now.period < IMMINENT_NOTICE - 1e-3
            or projection.or_present().seconds_to_loss <= LAST_CALL
        )
        if over or not math.isnan(projection.projected):
            self._imminent.update(now, bool(over) and is_time)
        else:
            # The alert is about one block, so it isn't held into the next.
            self._imminent.forget_before(now.elapsed - (now.time - self._block.start) - now.period / 2)
            self._imminent.update(now, None)
        return self._imminent.alert(over or f"A peak was imminent. {unknown}", unknown)

    def _describe(self, projection: Projection, shedding: Shedding) -> str:
        """For a block that is heading over its limit."""
        end = format_clock(self._block.end, self._zone)
        heading = (
            f"The block that ends at {end} is heading for {_kw(projection.projected)}, "
            f"over its limit of {_kw(projection.limit)}."
        )
        if math.isnan(projection.projected):
            heading = (
                f"Demand is {_kw(projection.present)}, over the limit of {_kw(projection.limit)}, "
                f"in the block that ends at {end}. Too few readings tell that block's mean."
            )
        projection, named = projection.or_present(), shedding.shed or []
        names = ", ".join(load.label + (f" ({_kw(kw)})" if kw else "") for load, kw in named)
        more = projection.to_shed() - sum(kw or 0 for _, kw in named)
        if projection.is_lost:
            what = f"switching off {names}" if named else "shedding load"
            return f"{heading} It is too late to stay under it, but {what} still lowers the peak."
        if not named:
            return f"{heading} Shed {_kw(more)} now to stay under it."
        if more <= 0:
            return f"{heading} Switch off {names} now to stay under it."
        if any(kw is None for _, kw in named):
            return f"{heading} Switch off {names} now. To stay under it, {_kw(projection.to_shed())} must go."
        return f"{heading} Switch off {names} now. That is not enough: to stay under it, shed {_kw(more)} more."
