"""What a site's history is billed from: the tariff of the time, the meter's readings, and the prices."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date

from edge_agent.advice.bill import Billing, Metered
from edge_agent.core.errors import UserError
from edge_agent.core.settings import validate
from edge_agent.history.exclusions import ONLY_FOR_TRAINING
from edge_agent.history.plans import Version
from edge_agent.history.store import History
from edge_agent.past.readings import FormerName, believed
from edge_agent.plans.timeline import Plans, keeping_past, merged
from edge_agent.site import Site
from edge_agent.table import Table
from edge_agent.tariff.calendar import local_date
from edge_agent.tariff.settings import TariffSettings

LaterPlan = Callable[[str], Version | None]
"""For a plan's name, a version that follows the stored ones, such as a file that the daemon has not read."""


def site_billing(site: Site) -> Billing:
    """As the site file has it. A site with no tariff still has kWh, and a highest quarter hour."""
    if not (meter := site.meter) or not site.is_in_kw(meter):
        raise UserError("The site has no meter in kW. Name one as `meter` under [tariff].")
    tariff = site.tariff_with_counter or TariffSettings.model_construct(meter=meter, counter=site.counter_of(meter))
    return Billing(tariff, site.zone, site.site.period)


def month_billing(history: History, site: Site, month: date, now: float) -> Billing:
    """A month that is over has the tariff that it ended with. The site file holds for the whole of the present one."""
    billing = site_billing(site)
    if not (terms := history.kept_tariff(month, before=local_date(now, site.zone))):
        return billing
    sensors = {"meter": billing.tariff.meter, "counter": billing.tariff.counter}
    try:
        return replace(billing, tariff=validate(TariffSettings, json.loads(terms) | sensors))
    except (ValueError, TypeError, UserError):
        raise UserError(
            f"The stored tariff of {month:%Y-%m} is unreadable. "
            f"Give it the site file's with `edge-agent statement --month {month:%Y-%m} --reprice`."
        ) from None


def read_metered(
    history: History, site: Site, billing: Billing, start: float, end: float, formerly: Sequence[FormerName]
) -> Metered:
    spans = (span for span in history.exclusions() if span.reason not in ONLY_FOR_TRAINING)
    own = [(span.start, span.end) for span in spans if span.sensor in (None, billing.tariff.meter)]
    excluded = [(first, last) for first, last in own if max(first, start) < min(last, end)]
    return Metered(believed(history, site, billing.sensors, start, end, formerly), excluded)


def read_prices(
    history: History, billing: Billing, readings: Table, start: float, end: float, later: LaterPlan | None = None
) -> Table:
    """An earlier tariff may name a plan that the site file no longer has."""
    versions = {name: history.plan_versions(name, start) for name in billing.tariff.price_plans}
    for name, own in versions.items():
        if later and (version := later(name)):
            own.append(keeping_past(merged(own), version, end))
    return billing.prices(Plans(versions).table(start, end), readings, start, end)
