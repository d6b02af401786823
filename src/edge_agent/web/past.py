"""What the page shows of the history. It is read in small parts, and `give_way` is called between them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from edge_agent.advice.bill import MARGIN, Billing, Metered
from edge_agent.core.errors import UserError
from edge_agent.core.memory import Memory
from edge_agent.core.payloads import Usage
from edge_agent.core.times import DAY, HOUR, MINUTE, wall_clock
from edge_agent.history.store import History
from edge_agent.past.alerts import read_alerts
from edge_agent.past.bills import month_billing, read_prices, site_billing
from edge_agent.past.readings import believed, former_names
from edge_agent.site import Site
from edge_agent.table import Floats, Table
from edge_agent.tariff.blocks import Samples, highest
from edge_agent.tariff.calendar import limits, local_date, months
from edge_agent.web.spans import TimeAxis, calendar_span, last_day

STEP = 15 * MINUTE
MOST_ALERTS = 100
_DAYS_AT_ONCE = 7
_SENSORS_AT_ONCE = 10


def listed(values: Floats) -> list[float | None]:
    """For JSON, which has no NaN and no infinity."""
    return [float(f"{value:.6g}") if abs(value) < np.inf else None for value in values.tolist()]


@dataclass(frozen=True)
class PastView:
    site: Site
    history: History
    now: float
    give_way: Callable[[], object]

    def of_sensor(self, sensor: str | None, kind: str, day: str | None) -> dict[str, Any]:
        """One sensor, by default the meter, and the alerts. `kind` is "recent", or as for `calendar_span`."""
        sensor = sensor or self.site.meter or next(iter(self.site.all_sensors), "")
        if sensor not in self.site.all_sensors:
            raise UserError("The site has no such sensor.")
        zone, is_meter = self.site.zone, sensor == self.site.meter and self.site.is_in_kw(sensor)
        step = site_billing(self.site).tariff.window if is_meter else STEP
        span = last_day(self.now, zone, step) if kind == "recent" else calendar_span(kind, day, self.now, zone, step)
        start, end = span.edges[[0, -1]].tolist()
        columns, bills = defaultdict[str, list[float | None]](list), []
        for edges in self._parts(span):
            billing = month_billing(self.history, self.site, local_date(edges[0], zone), self.now) if is_meter else None
            table = self._read(billing.sensors if billing else [sensor], edges)
            found = _summary(Samples.of(table, sensor).spread(MINUTE), edges)
            if billing:
                billed, blocks = self._billed(billing, table, edges)
                found |= billed
                bills.append((billing, blocks))
            for name, values in found.items():
                columns[name] += listed(values)
        answer = {
            "sensor": sensor,
            "edges": span.edges.tolist(),
            "before": span.before and span.before.isoformat(),
            "after": span.after and span.after.isoformat(),
            **columns,
            **self._alerts(start, end),
            **_peak(bills),
        }
        if kind in ("recent", "day"):
            answer["forecasts"] = self._forecasts(span)
        return answer

    def of_all_sensors(self) -> dict[str, Any]:
        """Each sensor's last 24 hours, and its last stored reading."""
        edges = last_day(self.now, self.site.zone, STEP).edges
        names, means, last = list(self.site.all_sensors), {}, {}
        for first in range(0, len(names), _SENSORS_AT_ONCE):
            table = self._read(names[first : first + _SENSORS_AT_ONCE], edges)
            for name in table.columns:
                samples = Samples.of(table, name)
                means[name] = listed(_summary(samples.spread(MINUTE), edges)["mean"])
                if not len(samples.times) and name in self.site.seldom_measured:
                    stored = self.history.sample(name, self.now / DAY, 2).between(end=self.now + 1)
                    samples = Samples.of(stored, name)
                if len(samples.times):
                    last[name] = {"time": float(samples.times[-1]), "value": float(samples.values[-1])}
        return {"means": means, "last": last}

    def _parts(self, span: TimeAxis) -> Iterator[Floats]:
        """Each lies within a month, and so has one tariff."""
        steps = max(1, round(_DAYS_AT_ONCE * DAY / (span.edges[1] - span.edges[0])))
        new_months = np.flatnonzero(np.diff(months(wall_clock(span.edges, self.site.zone)))) + 1
        for first, last in pairwise([0, *new_months.tolist(), len(span.edges) - 1]):
            yield from (span.edges[at : min(at + steps, last) + 1] for at in range(first, last, steps))

    def _read(self, sensors: Sequence[str], edges: Floats) -> Table:
        """With a margin on each side, since a sample may reach across an edge."""
        self.give_way()
        end = min(edges[-1] + MARGIN, self.now + 1)
        formerly = former_names(Memory(self.history.recall))
        table = believed(self.history, self.site, sensors, edges[0] - MARGIN, end, formerly)
        self.give_way()
        return table

    def _billed(self, billing: Billing, table: Table, edges: Floats) -> tuple[dict[str, Floats], Samples]:
        """Each step's kWh, cost, hours, highest block and limit; and the billed blocks."""
        tariff, start, end = billing.tariff, edges[0], edges[-1]
        prices = read_prices(self.history, billing, table, start, end)
        self.give_way()
        bill = billing.bill(Metered(table), prices, edges, self.now)
        self.give_way()
        sums = dict(zip(Usage.__annotations__, bill.sums.T, strict=True))
        starts = np.arange(start, end, tariff.window)
        own_limits = _summary(Samples(starts, limits(tariff, starts, table.zone)), edges)
        return {
            **{key: sums[key] for key in ("kwh", "cost", "unpriced_hours")},
            "read_hours": np.diff(edges) / HOUR - sums["missing_hours"],
            "peak": _summary(bill.blocks, edges)["high"],
            "limit": np.where(own_limits["low"] == own_limits["high"], own_limits["low"], np.nan),
        }, bill.blocks

    def _alerts(self, start: float, end: float) -> dict[str, Any]:
        """The latest first."""
        self.give_way()
        alerts = read_alerts(self.history, self.site.label, start, min(end, self.now + 1))
        return {"alerts": [each._asdict() for each in alerts[::-1][:MOST_ALERTS]], "alert_count": len(alerts)}

    def _forecasts(self, span: TimeAxis) -> dict[str, list[float | None]]:
        """By topic: the expected demand, filed under the time that it was about."""
        self.give_way()
        made = self.history.journal(span.edges[0] - DAY, span.edges[-1]).predictions
        forecasts = {}
        for name in made.columns:
            topic, _, key = name.rpartition("/")
            if key == "expected":
                minutes = topic.rpartition("/")[2].removesuffix("min")
                ahead = int(minutes) * MINUTE if minutes.isdigit() else 0
                forecasts[topic] = listed(made.at(name, span.edges[:-1] - ahead, STEP - 1))
        return forecasts


def _summary(samples: Samples, edges: Floats) -> dict[str, Floats]:
    """The mean, lowest and highest sample of each step."""
    firsts = samples.times.searchsorted(edges)
    values, counts = samples.values[: firsts[-1]], np.diff(firsts)
    found = {name: np.full(len(counts), np.nan) for name in ("mean", "low", "high")}
    for name, reduce in ("mean", np.add), ("low", np.minimum), ("high", np.maximum):
        found[name][counts > 0] = reduce.reduceat(values, firsts[:-1][counts > 0])
    found["mean"] /= counts.clip(min=1)
    return found


def _peak(bills: Sequence[tuple[Billing, Samples]]) -> dict[str, Any]:
    """Of the billed blocks of all the parts."""
    if not (peak := highest(*(blocks.peak() for _, blocks in bills))):
        return {}
    over = [count for billing, blocks in bills if (count := billing.blocks_over_limit(blocks)) is not None]
    return {"peak_kw": peak.kw, "peak_start": peak.start, "blocks_over": sum(over) if over else None}
