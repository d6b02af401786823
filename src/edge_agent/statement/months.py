"""A calendar month's statement: its figures, its demand charge, and the month before."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from functools import cache
from typing import Any

import numpy as np

from edge_agent.advice import advisor
from edge_agent.advice.loads import Load, loads_of
from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, MINUTE, format_time, parse_time
from edge_agent.history.store import History
from edge_agent.models.load.settings import full_levels
from edge_agent.past.bills import LaterPlan, month_billing, site_billing
from edge_agent.past.readings import believed
from edge_agent.site import Site
from edge_agent.statement.figures import span_figures
from edge_agent.tariff.calendar import YEARS, local_date, month_dates
from edge_agent.training.store import ModelStore


def month_statement(site: Site, month: date, now: float, *, for_command: bool = False) -> dict[str, Any]:
    """The figures of the calendar month that holds a date, with its demand charge and the month before.

    `for_command` does what a daemon may not have done, and what is too slow for its page: it reads the prices'
    files, and learns the loads from the month.
    """
    first = _begun(month, site, now)
    with History(site.site.state_dir) as history:
        if (loads := _stored_loads(site)) is None:
            loads = _learned_loads(history, site, first) if for_command else site.all_loads(None)
        later_plan = cache(site.plan_from_file) if for_command else None
        this, before = (_month(history, site, day, now, loads, later_plan) for day in (first, first - timedelta(1)))
    about = {"site": site.site.name, "timezone": site.zone, "made": format_time(now, site.zone)}
    return about | this | {"before": {key: before[key] for key in before if key not in ("days", "alerts", "gaps")}}


def reprice(site: Site, month: date, now: float) -> None:
    """Give a month the site file's tariff in place of the one that it had."""
    if not (site.tariff and site.tariff.has_prices):
        raise UserError("The site file has no prices. Give them under [tariff].")
    with History(site.site.state_dir) as history:
        history.keep_tariff(_begun(month, site, now), site.tariff.terms)


def parse_month(text: str) -> date:
    with suppress(ValueError):
        if (first := date.fromisoformat(f"{text.strip()}-01")).year in YEARS:
            return first
    raise UserError(f"{text!r} is not a month. Write it like 2027-01.")


def usual_month(site: Site, now: float) -> date:
    """A day of last month or, if the meter has no reading in that, of the latest month in which it has."""
    last_month = local_date(now, site.zone).replace(day=1) - timedelta(1)
    meter = site_billing(site).tariff.meter
    with History(site.site.state_dir) as history:
        if np.isfinite(history.read([meter], *_span(last_month, site.zone)).columns[meter]).any():
            return last_month
        latest = history.sample(meter, now / DAY, 1).between(end=now).times
    if not len(latest):
        raise UserError(f"The history has no readings of {meter}. Run the daemon, or use `edge-agent import`.")
    return local_date(latest[-1], site.zone)


def _begun(month: date, site: Site, now: float) -> date:
    """Its first day."""
    if (first := month.replace(day=1)) > (today := local_date(now, site.zone)):
        raise UserError(f"{first:%Y-%m} is still to come. Choose {today:%Y-%m} or an earlier month.")
    return first


def _stored_loads(site: Site) -> list[Load] | None:
    """None until the site has learned its loads."""
    with suppress(UserError, OSError):
        return site.all_loads(ModelStore(site.site.state_dir, advisor.LOAD).load()[0])
    return None


def _learned_loads(history: History, site: Site, month: date) -> list[Load]:
    from edge_agent.models.load.steps import learn_draws

    tariff = site_billing(site).tariff
    table = replace(believed(history, site, list(site.all_sensors), *_span(month, site.zone)), units=site.units)
    without = (*site.related().get(tariff.meter, ()), tariff.counter, tariff.shedding, *tariff.price_plans)
    learned = learn_draws(table, tariff.meter, full_levels(site.loads, site.units), without)
    return loads_of(site.draws(learned), site.loads, site.label)


def _span(month: date, zone: str) -> tuple[float, float]:
    first, after = month_dates(month)
    return parse_time(str(first), zone), parse_time(str(after), zone)


def _month(
    history: History, site: Site, month: date, now: float, loads: Sequence[Load], later_plan: LaterPlan | None
) -> dict[str, Any]:
    billing, (start, end) = month_billing(history, site, month, now), _span(month, site.zone)
    found = span_figures(history, site, billing, start, min(end, now // MINUTE * MINUTE), loads, later_plan)
    peak, rate = found["peak"], billing.tariff.demand_charge
    charge = round(peak["kw"] * rate, 4) if peak and rate is not None else None
    parts = [part for part in (found["cost"], charge) if part is not None]
    return {
        "month": f"{month:%Y-%m}",
        "is_over": end <= now,
        "has_earlier_tariff": billing.tariff.terms != site_billing(site).tariff.terms,
        "cost_per_peak_kw": rate,
        "demand_charge": charge,
        "total": round(sum(parts), 4) if parts else None,
        **found,
    }
