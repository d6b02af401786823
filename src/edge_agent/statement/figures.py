"""The figures of a span of a site's history with one tariff, as JSON values. Times are ISO 8601 on the site's clock."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from edge_agent.advice.bill import MARGIN, Bill, Billing, usage
from edge_agent.advice.loads import Load
from edge_agent.core.memory import Memory
from edge_agent.core.times import HOUR, format_time
from edge_agent.history.exclusions import UNEXPECTED
from edge_agent.history.store import History
from edge_agent.notify.news import TITLES
from edge_agent.past.alerts import read_alerts
from edge_agent.past.bills import LaterPlan, read_metered, read_prices
from edge_agent.past.readings import believed, former_names
from edge_agent.site import Site
from edge_agent.table import Floats, Table
from edge_agent.tariff.blocks import Peak, Samples
from edge_agent.tariff.calendar import day_edges, limits, local_date


def span_figures(
    history: History,
    site: Site,
    billing: Billing,
    start: float,
    end: float,
    loads: Sequence[Load] = (),
    later_plan: LaterPlan | None = None,
) -> dict[str, Any]:
    """kWh and cost in all, by day and by load, with the peak, the alerts and the gaps."""
    tariff, around = billing.tariff, (start - MARGIN, end + MARGIN)
    metered = read_metered(history, site, billing, *around, former_names(Memory(history.recall)))
    prices = read_prices(history, billing, metered.readings, start, end, later_plan)
    bill = billing.bill(metered, prices, day_edges(start, end, site.zone))
    loads = [load for load in loads if load.draw.kw != 0]
    # While a load is faulty, its state doesn't tell what it draws.
    states = believed(history, site, [load.draw.sensors[0] for load in loads], *around, despite=[UNEXPECTED])
    drawn = [_Drawn(load, states, bill, billing.hold) for load in loads]

    total, hours, peak = _usage(billing, bill.sums), (end - start) / HOUR, bill.blocks.peak()
    by_load = _largest_first({each.load.name: each.totals() for each in drawn}, "kwh")
    net = None if total["kwh"] is None else total["kwh"] - (total["export_kwh"] or 0)
    read = round(hours - total["missing_hours"] - total["excluded_hours"], 3)
    return {
        "start": format_time(start, site.zone),
        "end": format_time(end, site.zone),
        "hours": hours,
        "currency": tariff.currency,
        "has_prices": tariff.has_prices,
        **total,
        "kwh_a_day": round(24 * total["kwh"] / read, 4) if total["kwh"] is not None and read > 0 else None,
        "block_min": round(tariff.window / 60),
        "peak": peak and _peak(billing, peak, drawn),
        "blocks_over_limit": billing.blocks_over_limit(bill.blocks),
        "days": _days(billing, bill),
        "loads": by_load,
        "other_kwh": _rest(net, [load["kwh"] for load in by_load.values()]),
        "other_cost": _rest(total["cost"], [load["cost"] for load in by_load.values()]),
        "gaps": _gaps(billing, bill, Samples.of(metered.readings, tariff.counter)),
        "alerts": _alerts(site, history, start, end),
    }


class _Drawn:
    """A load in each cell of a bill. It counts only while the meter does, so that the parts add up to the meter."""

    def __init__(self, load: Load, states: Table, bill: Bill, hold: float) -> None:
        self.load, self._cells = load, bill.cells
        sensor, times, is_read = load.draw.sensors[0], bill.cells.cuts[:-1], ~np.isnan(bill.cells.imported)
        level = np.where(is_read, Samples.of(states, sensor).spread(hold).at(times, hold), np.nan)
        self._kw = load.draw.kw_over(Table(times, {sensor: level})) * (np.nan if load.draw.kw is None else 1)
        self._is_on, self._is_unknown = np.where(np.isnan(level), np.nan, level > 0), is_read & np.isnan(level)

    def totals(self) -> dict[str, Any]:
        cells, kw = self._cells, self._kw
        rates = {"kwh": kw, "cost": kw * cells.price, "hours_on": self._is_on, "unknown_hours": self._is_unknown}
        (sums,) = cells.sums(cells.cuts[[0, -1]], *rates.values()).tolist()
        known = {key: None if np.isnan(each) else round(each, 4) for key, each in zip(rates, sums, strict=True)}
        return {"label": self.load.label, "kw": self.load.draw.kw, **known}

    def during(self, start: float, end: float) -> dict[str, Any] | None:
        """Its mean kW, if it was on at all."""
        cells = slice(*self._cells.cuts.searchsorted([start, end]))
        if not (self._is_on[cells] > 0).any():
            return None
        return {"label": self.load.label, "kw": _mean(self._kw[cells], np.diff(self._cells.cuts)[cells])}


def _usage(billing: Billing, sums: Floats) -> dict[str, Any]:
    return {**usage(sums)} | ({} if billing.tariff.has_prices else {"cost": None, "unpriced_hours": 0.0})


def _days(billing: Billing, bill: Bill) -> list[dict[str, Any]]:
    days = []
    for row, (start, end) in enumerate(pairwise(bill.edges.tolist())):
        blocks = bill.blocks.between(start, end)
        days.append(
            {
                "date": str(local_date(start, billing.zone)),
                "hours": round((end - start) / HOUR, 4),
                **_usage(billing, bill.sums[row : row + 1]),
                "peak_kw": (peak := blocks.peak()) and round(peak.kw, 4),
                "blocks_over_limit": billing.blocks_over_limit(blocks),
            }
        )
    return days


def _peak(billing: Billing, peak: Peak, drawn: Sequence[_Drawn]) -> dict[str, Any]:
    end, limit = peak.start + billing.tariff.window, limits(billing.tariff, np.array([peak.start]), billing.zone).item()
    loads = {each.load.name: found for each in drawn if (found := each.during(peak.start, end))}
    return {
        "kw": round(peak.kw, 4),
        "start": format_time(peak.start, billing.zone),
        "end": format_time(end, billing.zone),
        "limit_kw": limit if np.isfinite(limit) else None,
        "loads": _largest_first(loads, "kw"),
        "other_kw": _rest(peak.kw, [load["kw"] for load in loads.values()]),
    }


def _gaps(billing: Billing, bill: Bill, counter: Samples) -> list[dict[str, Any]]:
    gaps = []
    for start, end, reason in bill.gaps():
        if reason != "unpriced" or billing.tariff.has_prices:
            gain = np.diff(counter.at(np.array([start - 1, end]), billing.hold)).item()
            gaps.append(
                {
                    "start": format_time(start, billing.zone),
                    "end": format_time(end, billing.zone),
                    "hours": round((end - start) / HOUR, 4),
                    "reason": reason,
                    "counter_kwh": round(gain, 4) if reason == "missing" and gain >= 0 else None,
                }
            )
    return gaps


def _alerts(site: Site, history: History, start: float, end: float) -> list[dict[str, Any]]:
    """`hours` are those within the span."""
    return [
        {
            "alert": alert.name,
            "title": TITLES.get(alert.name) or site.label(alert.name),
            "about": [" and ".join(map(site.label, subject.split("+"))) for subject in alert.subjects],
            "start": format_time(alert.start, site.zone),
            "end": alert.end and format_time(alert.end, site.zone),
            "hours": round((min(alert.end or end, end) - max(alert.start, start)) / HOUR, 4),
            "detail": alert.detail,
        }
        for alert in read_alerts(history, site.label, start, end)
    ]


def _largest_first(loads: dict[str, dict[str, Any]], key: str) -> dict[str, dict[str, Any]]:
    return dict(sorted(loads.items(), key=lambda item: -(item[1][key] or 0)))


def _mean(values: Floats, weights: Floats) -> float | None:
    known = ~np.isnan(values)
    return round(float(np.average(values[known], weights=weights[known])), 4) if known.any() else None


def _rest(whole: float | None, parts: Sequence[float | None]) -> float | None:
    return None if whole is None else round(whole - sum(filter(None, parts)), 4)
