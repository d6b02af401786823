"""The `cost` topic. Nothing is added up tick by tick, so a restart changes nothing.

History gives the month up to a few hours ago, and each minute the readings since are billed again.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from edge_agent.advice.bill import MARGIN, Billing, Metered, left_out, usage
from edge_agent.core.payloads import Usage
from edge_agent.core.tags import Messages
from edge_agent.core.times import DAY, HOUR, MINUTE, format_time, midnight
from edge_agent.plans.timeline import Plans
from edge_agent.table import Floats, Frame, Table, joined
from edge_agent.tariff.blocks import Peak, highest
from edge_agent.tariff.calendar import bills_demand, block_start, day_edges, local_date, month_start

_NO_FIGURES = dict.fromkeys(("start", *Usage.__annotations__))
_NO_OUTLOOK: dict[str, float | None] = {"kwh": None, "cost": None}


class Settled(NamedTuple):
    """The part of a month that later readings can't change."""

    edges: Floats
    sums: Floats
    peak: Peak | None
    rest: Metered
    """What the time from the last edge on is billed from."""


def settle(billing: Billing, month: Metered, plans: Plans, now: float) -> Settled:
    start = month_start(now, billing.zone)
    end = max(start, block_start(now - HOUR, billing.tariff.window, billing.zone))
    prices = billing.prices(plans.table(start, end, billing.tariff.price_plans), month.readings, start, end)
    bill = billing.bill(month, prices, day_edges(start, end, billing.zone), now)
    excluded = [span for span in month.excluded if span[1] > end - MARGIN]
    rest = month.readings.rows(month.readings.times >= end - MARGIN)  # A copy, so that the month can be freed.
    return Settled(bill.edges, bill.sums, bill.blocks.peak(), Metered(rest, excluded))


class CostWatch:
    def __init__(self, billing: Billing, curves: Sequence[str]) -> None:
        """`curves` are the topics of the meter's outlooks."""
        self._curves = curves
        self._billing, self._tariff, self._zone = billing, billing.tariff, billing.zone
        self._settled: Settled | None = None
        self._readings = Table(np.empty(0), {name: np.empty(0) for name in billing.sensors})
        self._excluded: list[tuple[float, float]] = []
        self._prices: tuple[Plans, float, Table] | None = None
        self._so_far: dict[str, Any] | None = None

    @property
    def has_history(self) -> bool:
        return self._settled is not None

    def take_up(self, settled: Settled) -> None:
        """The ticks since history was read are kept."""
        stored, self._settled = settled.rest.readings, settled
        later = (stored.times[-1] // MINUTE + 1) * MINUTE if len(stored) else settled.edges[-1] - MARGIN
        self._readings = joined([stored, self._readings.between(later)], self._readings.columns)
        self._excluded = [*settled.rest.excluded, *(span for span in self._excluded if span[0] >= later)]
        self._prices = self._so_far = None

    def forget(self) -> None:
        """After a clock step, nothing is known until history has been read again."""
        self._settled = self._so_far = None
        self._readings, self._excluded = self._readings.rows(slice(0)), []

    def step(self, frame: Frame, plans: Plans, messages: Messages) -> dict[str, Any]:
        """payloads.Cost without `time` and `expires`. `messages` are the tick's others."""
        if not frame.clock_trusted:
            return self.unknown("The clock is not trusted.")
        times = self._readings.times
        if not len(times) or frame.time // MINUTE > times[-1] // MINUTE:  # History keeps the first tick of a minute.
            self._add(frame)
        if not self._settled:
            return self.unknown("The month's history has not been read.")
        self._so_far = self._so_far or self._bill(self._settled, plans, float(self._readings.times[-1]))
        return self._so_far | {
            "new_peak_cost": self._new_peak_cost(frame.time, self._so_far["month"]["peak_kw"], messages),
            "tomorrow": self._tomorrow(frame.time, messages),
        }

    def unknown(self, why: str) -> dict[str, Any]:
        month = _NO_FIGURES | dict.fromkeys(("peak_kw", "peak_start", "demand_charge"))
        rest = {"new_peak_cost": None, "tomorrow": _NO_OUTLOOK}
        return self._with_terms(_NO_FIGURES, month, why) | rest

    def _add(self, frame: Frame) -> None:
        row = {name: np.array([frame.values.get(name)], dtype=float) for name in self._readings.columns}
        kept = self._readings.between(frame.time - 32 * DAY)
        self._readings = joined([kept, Table(np.array([frame.time]), row)], row)
        if self._tariff.meter not in frame.values:  # The meter's check has hidden it.
            self._excluded.append((frame.time, frame.time + MINUTE))
        self._so_far = None

    def _bill(self, settled: Settled, plans: Plans, now: float) -> dict[str, Any]:
        edges = day_edges(min(float(settled.edges[-1]), now), now, self._zone)
        prices = self._prices_until(plans, edges[0], now)
        bill = self._billing.bill(Metered(self._readings, self._excluded), prices, edges, now)
        starts, sums = np.append(settled.edges[:-1], edges[:-1]), np.vstack([settled.sums, bill.sums])
        day, month = midnight(now, self._zone), month_start(now, self._zone)
        today, so_far = usage(sums[starts >= day]), usage(sums[starts >= month])
        earlier = settled.peak if settled.peak and settled.peak.start >= month else None
        peak, rate = highest(earlier, bill.blocks.between(month).peak()), self._tariff.demand_charge
        of_peak = {
            "peak_kw": peak and round(peak.kw, 4),
            "peak_start": peak and format_time(peak.start),
            "demand_charge": round(peak.kw * rate, 4) if peak and rate is not None else None,
        }
        detail = (gaps := left_out(so_far)) and f"This month's figures leave out {gaps}."
        return self._with_terms(
            {"start": format_time(day), **today}, {"start": format_time(month), **so_far, **of_peak}, detail
        )

    def _with_terms(self, today: Mapping[str, Any], month: Mapping[str, Any], detail: str | None) -> dict[str, Any]:
        terms = {"currency": self._tariff.currency, "cost_per_peak_kw": self._tariff.demand_charge}
        return terms | {"today": today, "month": month, "detail": detail}

    def _prices_until(self, plans: Plans, start: float, now: float) -> Table:
        """Worked out ahead, and again each minute only while one is lacking, which a sensor may then give."""
        if self._prices and self._prices[0] is plans and now < self._prices[1]:
            return self._prices[2]
        end, names = now + HOUR, self._tariff.price_plans
        planned = plans.table(start, end, names)
        prices = self._billing.prices(planned, self._readings, start, end)
        is_whole = not any(np.isnan(values[:-1]).any() for values in planned.columns.values())
        self._prices = (plans, end, prices) if is_whole else None
        return prices

    def _new_peak_cost(self, now: float, peak_kw: float | None, messages: Messages) -> float | None:
        projected, rate = messages.get("demand", {}).get("projected_kw"), self._tariff.demand_charge
        if projected is None or rate is None:
            return None
        over = max(float(projected) - (peak_kw or 0), 0)
        block = np.array([block_start(now, self._tariff.window, self._zone)])
        return round(over * rate, 4) if over and bills_demand(self._tariff, block, self._zone) else 0.0

    def _tomorrow(self, now: float, messages: Messages) -> dict[str, float | None]:
        date = str(local_date(now, self._zone) + timedelta(1))
        days = (day for topic in self._curves if topic in messages for day in messages[topic]["days"])
        return next(({key: day[key] for key in _NO_OUTLOOK} for day in days if day["date"] == date), _NO_OUTLOOK)
