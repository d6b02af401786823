"""An outlook's curve with its limits, prices and planned loads, and what a change of plan would do to it."""

from typing import Any

import numpy as np

from edge_agent.core.errors import UserError
from edge_agent.core.times import midnight
from edge_agent.models.outlook.curve import Curve
from edge_agent.models.outlook.what_if import PlanChange, Workings, what_if
from edge_agent.plans.timeline import Plans
from edge_agent.publish.curve import curve_answer
from edge_agent.site import Site
from edge_agent.tariff.calendar import limits
from edge_agent.tariff.settings import parse_hours
from edge_agent.web.http import Query
from edge_agent.web.past import listed


def ahead(site: Site, workings: Workings, plans: Plans, now: float, query: Query) -> dict[str, Any]:
    """With `load`, `state`, `from` and `to` in the query, it has the changed curve too."""
    card, zone = workings.card, site.zone
    tariff = site.tariff_of(card.targets[0])
    known = {*card.inputs, *workings.plan.columns} & site.all_sensors.keys()
    loads = {
        name: draw
        for name, draw in workings.draws.items()
        if (draw.kw or 0) > 0 and set(draw.sensors) <= (site.all_sensors.keys() if draw.is_nameplate else known)
    }

    def shown(curve: Curve) -> Curve:
        return curve.between(now - curve.step + 1e-3, midnight(now, zone, 2))

    curve = shown(workings.curve)
    answer = {
        "edges": curve.edges.tolist(),
        "curve": curve_answer(curve, card, tariff, plans).values,
        "limit": listed(limits(tariff, curve.times, zone)) if tariff else [],
        "price": listed(plans.prices(*curve.edges[[0, -1]]).at("price", curve.times, np.inf)) if tariff else [],
        "planned": {name: listed(kw) for name, kw in curve.loads.items()},
        "loads": list(loads),
    }
    if "load" in query:
        if not (draw := loads.get(query["load"])) or query.get("state") not in ("on", "off"):
            raise UserError("Choose a load whose kW is known, and on or off.")
        hours, level = parse_hours(f"{query.get('from')}-{query.get('to')}"), draw.full * (query["state"] == "on")
        changes = [PlanChange(name, level, hours) for name in draw.sensors]
        changed = what_if(workings.curve, workings.plan, changes, workings.outlook)
        answer["changed"] = curve_answer(shown(changed), card, tariff, plans).values
    return answer
