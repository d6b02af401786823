"""An outlook's curve as the payload of `<model>/curve`."""

import numpy as np

from edge_agent.core.payloads import CurveDay, CurveValues
from edge_agent.core.times import MINUTE, format_time
from edge_agent.learn.card import Card
from edge_agent.models.outlook.curve import Curve
from edge_agent.models.predictions import Prediction
from edge_agent.plans.timeline import Plans
from edge_agent.tariff.calendar import limits
from edge_agent.tariff.settings import TariffSettings

_DECIMALS = 3


def curve_answer(curve: Curve, card: Card, tariff: TariffSettings | None, plans: Plans) -> Prediction:
    """`tariff` is that of the curve's meter."""
    (target,), (start, end) = card.targets, curve.edges[[0, -1]].tolist()
    bounds = limits(tariff, curve.times, curve.zone) if tariff else np.full(len(curve.times), np.inf)
    rates = plans.prices(start, end) if tariff and tariff.has_prices else None
    days: list[CurveDay] = []
    for day in curve.days:
        cost = curve.cost(rates, day.steps) if rates else None
        days.append(
            {
                "date": day.date.isoformat(),
                "hours": round(day.hours, _DECIMALS),
                "kwh": round(day.kwh, _DECIMALS),
                "kwh_low": round(day.kwh_low, _DECIMALS),
                "kwh_high": round(day.kwh_high, _DECIMALS),
                "peak_kw": round(day.peak_kw, _DECIMALS),
                "over_limit": round(curve.any_over_limit(bounds, day.steps), _DECIMALS),
                "cost": None if cost is None else round(cost, 2),
            }
        )
    columns = {name: column.round(_DECIMALS).tolist() for name, column in curve.columns().items()}
    gaps = {name: [list(map(format_time, span)) for span in spans] for name, spans in curve.missing_spans().items()}
    values: CurveValues = {
        "start": format_time(start),
        "step_min": round(curve.step / MINUTE),
        "unit": card.units.get(target) or "kW",
        "expected": columns["expected"],
        "q10": columns["q10"],
        "q50": columns["q50"],
        "q90": columns["q90"],
        "over_limit": curve.over_limit(bounds).round(_DECIMALS).tolist(),
        "days": days,
        "unplanned": gaps,
    }
    return Prediction(0, values, missing=[*dict.fromkeys([*gaps, *curve.unlearned])])
