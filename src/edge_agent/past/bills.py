"""What a site's history is billed from: its meter, that meter's readings, and the prices."""

from collections.abc import Mapping, Sequence

from edge_agent.advice.bill import Biller, Metered
from edge_agent.core.errors import UserError
from edge_agent.history.exclusions import ONLY_FOR_TRAINING
from edge_agent.history.plans import Version
from edge_agent.history.store import History
from edge_agent.past.readings import FormerName, believed
from edge_agent.site import Site
from edge_agent.table import Table
from edge_agent.tariff.settings import TariffSettings


def site_biller(site: Site) -> Biller:
    """A site with no tariff still has kWh, and a highest quarter hour."""
    if not site.meter or not site.is_in_kw(site.meter):
        raise UserError("The site has no meter in kW. Name one as `meter` under [tariff].")
    tariff = site.tariff_with_counter or TariffSettings.model_construct(
        meter=site.meter, counter=site.counter_of(site.meter)
    )
    return Biller(tariff, site.zone, site.site.period)


def read_metered(
    history: History, site: Site, biller: Biller, start: float, end: float, formerly: Sequence[FormerName]
) -> Metered:
    spans = (span for span in history.exclusions() if span.reason not in ONLY_FOR_TRAINING)
    own = [(span.start, span.end) for span in spans if span.sensor in (None, biller.tariff.meter)]
    excluded = [(first, last) for first, last in own if max(first, start) < min(last, end)]
    return Metered(believed(history, site, biller.sensors, start, end, formerly), excluded)


def read_prices(
    history: History,
    site: Site,
    biller: Biller,
    readings: Table,
    start: float,
    end: float,
    later_plans: Mapping[str, Version] | None = None,
) -> Table:
    """`later_plans` follow the stored versions."""
    versions = {name: history.plan_versions(name, start) for name in biller.tariff.price_plans}
    for name, version in (later_plans or {}).items():
        if name in versions:
            versions[name].append(version)
    return biller.prices(site.plans_of(versions).table(start, end, versions), readings, start, end)
