"""What a site's readings come to over any spans, for the `cost` topic and the statement. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from edge_agent.core.payloads import Usage
from edge_agent.core.times import HOUR, MINUTE
from edge_agent.table import Floats, Mask, Table
from edge_agent.tariff.blocks import Metering, Samples
from edge_agent.tariff.calendar import bills_demand, limits, prices
from edge_agent.tariff.cost import Priced, priced, runs
from edge_agent.tariff.settings import TariffSettings

MARGIN = 6 * HOUR
"""Readings this far outside a span still bear on it: they show the step of an hourly log."""


class Metered(NamedTuple):
    readings: Table
    """Those of `Billing.sensors` that are believed, at most a row a minute."""
    excluded: Sequence[tuple[float, float]] = ()
    """When the meter's readings were kept out of billing."""


class Bill(NamedTuple):
    edges: Floats
    cells: Priced
    excluded: Mask
    """The cells that are unread because their readings are not believed."""
    sums: Floats
    """A row for each span between the edges, with a column for each key of `Usage`."""
    blocks: Samples
    """The mean of each whole block in which demand is billed."""

    def gaps(self) -> list[tuple[float, float, str]]:
        """When something is left out, and why: `missing`, `excluded` or `unpriced`."""
        cells = self.cells
        masks = {"missing": cells.unread & ~self.excluded, "excluded": self.excluded, "unpriced": cells.unpriced}
        return sorted((*run, reason) for reason, mask in masks.items() for run in runs(cells.cuts, mask))


@dataclass(frozen=True)
class Billing:
    """A tariff on a site's clock. It turns the site's readings into a `Bill`."""

    tariff: TariffSettings
    zone: str
    period: float

    @property
    def hold(self) -> float:
        return max(min(self.period, self.tariff.window), MINUTE)

    @property
    def sensors(self) -> list[str]:
        """The meter, its counter, and any sensor that has recorded a price."""
        return [name for name in (self.tariff.meter, self.tariff.counter, *self.tariff.price_plans) if name]

    def prices(self, planned: Table, readings: Table, start: float, end: float) -> Table:
        """Where a price's plan has no value, the readings of the sensor of its name stand in."""
        read = {name: Samples.of(readings, name).spread(self.hold) for name in self.tariff.price_plans}
        ends = [own.times + shift for own in read.values() for shift in (0, self.hold)]
        times = np.unique(np.concatenate([planned.times, *ends]))
        columns = {name: planned.at(name, times, np.inf) for name in read}
        for name, own in read.items():
            np.copyto(columns[name], own.at(times, self.hold), where=np.isnan(columns[name]))
        return prices(self.tariff, start, end, self.zone, Table(times, columns))

    def blocks_over_limit(self, blocks: Samples) -> int | None:
        """None for a tariff with no limit."""
        over = blocks.values.round(4) > limits(self.tariff, blocks.times, self.zone)
        return int(over.sum()) if self.tariff.has_limit else None

    def bill(self, metered: Metered, prices: Table, edges: Floats, now: float = np.inf) -> Bill:
        tariff, readings = self.tariff, metered.readings
        power, counter = Samples.of(readings, tariff.meter).spread(self.hold), Samples.of(readings, tariff.counter)
        flow, blocks = Metering(tariff, self.zone, self.hold).flow(power, counter, now)
        cells = priced(flow, prices, edges)
        excluded = np.zeros(len(cells.unread), bool)
        for start, end in metered.excluded:
            # The last reading in a span would have stood for a whole period.
            excluded[slice(*cells.cuts[:-1].searchsorted([start, end + max(self.period - MINUTE, 0)]))] = True
        excluded &= cells.unread
        hours = (cells.unread & ~excluded, excluded, cells.unpriced)
        sums = cells.sums(edges, cells.imported, cells.exported, cells.per_hour, *hours)
        billed = (blocks.times >= edges[0]) & (blocks.times < edges[-1]) & bills_demand(tariff, blocks.times, self.zone)
        return Bill(edges, cells, excluded, sums, blocks.where(billed))


def usage(sums: Floats) -> Usage:
    """The total of some rows of `Bill.sums`."""
    kwh, export_kwh, cost, missing, excluded, unpriced = (round(x, 4) + 0 for x in np.nansum(sums, axis=0).tolist())
    # Only a span that has just begun has used nothing without a reading to show it.
    known = (~np.isnan(sums).all(axis=0) | (missing + excluded + unpriced == 0)).tolist()
    return {
        "kwh": kwh if known[0] else None,
        "export_kwh": export_kwh if known[1] else None,
        "cost": cost if known[2] else None,
        "missing_hours": missing,
        "excluded_hours": excluded,
        "unpriced_hours": unpriced,
    }


def left_out(used: Mapping[str, Any]) -> str | None:
    """For a `Usage`. Such as "2 hours with no reading, and the cost of 5 minutes with no price"."""
    parts = {
        "{} with no reading": used["missing_hours"],
        "{} of readings that are suspect or excluded": used["excluded_hours"],
        "the cost of {} with no price": used["unpriced_hours"],
    }
    found = [words.format(length(hours)) for words, hours in parts.items() if hours]
    return f"{', '.join(found[:-1])}, and {found[-1]}" if len(found) > 1 else next(iter(found), None)


def length(hours: float) -> str:
    """For a sentence."""
    number, unit = (hours / 24, "day") if hours >= 48 else (hours, "hour")
    if hours < 1:
        number, unit = max(round(hours * 60), 1), "minute"
    return f"{round(number, 1):g} {unit}{'s' * (round(number, 1) != 1)}"
