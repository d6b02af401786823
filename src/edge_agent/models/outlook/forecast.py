"""Making an outlook: a pure function of the history and the plan, which fits as it goes.

1. The planned loads are taken off the past demand, and added to the answer, at their draws.
2. What is left is forecast from its recent profiles and the plan, by a median regression.
3. A forest finds the past hours that were like each coming one. Their demand and their errors give its quantiles.
4. The band is scaled so that it would have held eight hours in ten lately.
5. The steps are linked into scenarios.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from math import ceil

import numpy as np

from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.learn.outliers import out_of_scale
from edge_agent.models.load.draw import Draws
from edge_agent.models.load.steps import learn_draws
from edge_agent.models.load.switches import find_switches
from edge_agent.models.outlook import scenarios
from edge_agent.models.outlook.curve import Curve
from edge_agent.models.outlook.fitting import fit
from edge_agent.models.outlook.means import planned
from edge_agent.models.outlook.past import LOOKBACK, Past
from edge_agent.models.outlook.units import in_other_units
from edge_agent.table import Table

LONGEST = 7 * DAY
UNPLANNED_WIDENING = 0.15
"""A day whose plan is missing may be unlike the past, even where that plan never changed."""
_NOTHING = Table(np.empty(0), {})


def forecast(
    history: Table,
    target: str,
    plan: Table | None,
    start: float,
    end: float,
    step: float,
    *,
    past_plans: Table | None = None,
    draws: Draws | None = None,
) -> Curve:
    """The outlook in steps from `start` until `end`. Rows of `history` from `start` on are ignored.

    `plan` has the columns that are known in advance. A value holds until the next row, and NaN is missing.
    `past_plans` is such a table for the past: what was planned for each time, as it stood about a day before.
    Where it has no value, the history's own stands in, as if the plan had been kept.
    Without `draws`, they are learned from the history.
    """
    check_step(step)
    if not 0 < end - start <= LONGEST + HOUR:
        raise UserError(f"An outlook covers more than 0 and at most {LONGEST // HOUR} hours.")
    history, plan = past_before(history, target, start), plan or _NOTHING
    names = [name for name in plan.columns if name != target]
    per_cell, count = round(HOUR / step), ceil((end - start) / step)
    edges = start + step * np.arange(count + 1)
    past = Past.of(history, target, past_plans or _NOTHING, names, edges[:-1:per_cell], step)
    whole_hours = np.arange(ceil(count / per_cell) * per_cell).clip(max=count - 1).reshape(-1, per_cell)
    coming = {name: planned(plan, name, edges)[whole_hours] for name in names}
    draws = learned_draws(history, target, names, {}) if draws is None else draws
    rates, wrong_units = kw_per_unit(draws, names), in_other_units(history, coming, draws)
    coming |= {name: coming[name] * np.nan for name in wrong_units}
    least = 0 if np.nanmin(past.demand) >= 0 and min(rates.values(), default=0) >= 0 else -np.inf

    # Each set of missing columns has a fit of its own, so that its band comes from errors made without them.
    missing = np.array([np.isnan(coming[name]).any(axis=1) for name in names], bool).reshape(-1, len(past.layout.leads))
    quantiles = np.empty((scenarios.COUNT, len(past.layout.leads), per_cell))
    errors = np.empty((past.layout.days + 1, *quantiles.shape[1:]))
    for pattern in {tuple(each) for each in missing.T.tolist()}:
        cells = np.flatnonzero(np.equal(missing.T, pattern).all(axis=1))
        known = {name: coming[name] for name, lacks in zip(names, pattern, strict=True) if not lacks}
        quantiles[:, cells], errors[:, cells] = fit(past, known, rates, cells, least)
    middle = quantiles[scenarios.COUNT // 2]
    quantiles += (quantiles - middle) * UNPLANNED_WIDENING * (missing.sum(axis=0) > 0)[:, None]
    quantiles = quantiles.clip(min=least)

    quantiles, errors = (each.reshape(len(each), -1)[:, :count] for each in (quantiles, errors))
    lacking = dict(zip(names, missing.repeat(per_cell, axis=1)[:, :count], strict=True))
    loads = {name: np.where(lacking[name], np.nan, kw * coming[name].ravel()[:count]) for name, kw in rates.items()}
    usual = {name: kw * past.usual(name).ravel()[:count] for name, kw in rates.items()}
    unlearned = tuple(name for name in names if name not in rates and past.is_new(name, coming[name]))
    linked = scenarios.link(quantiles, errors, step)
    return Curve(edges[:count], step, history.zone, linked, lacking, loads, usual, unlearned, wrong_units, rates)


def past_before(history: Table, target: str, start: float) -> Table:
    """What an outlook reads, without the meter's garbled readings."""
    history.require([target])
    history = history.between(start - LOOKBACK, start)
    demand = history.columns[target].astype(float)
    if len(read := np.flatnonzero(np.isfinite(demand))):
        demand[read[out_of_scale(demand[read], history.days()[read])]] = np.nan
    return replace(history, columns={**history.columns, target: demand})


def check_step(step: float) -> None:
    if step < MINUTE or step % MINUTE or HOUR % step:
        raise UserError('An outlook\'s step is a whole number of minutes that divides an hour, such as "15m" or "1h".')


def kw_per_unit(draws: Draws, names: Collection[str]) -> dict[str, float]:
    """For those of the columns that are loads. Loads that have always switched together share their draw."""
    rates: dict[str, float] = {}
    for draw in draws.values():
        if draw.kw and (own := [name for name in draw.sensors if name in names]):
            rates |= dict.fromkeys(own, draw.kw / draw.full / len(own))
    return rates


def learned_draws(history: Table, target: str, names: Collection[str], declared: Mapping[str, float | None]) -> Draws:
    """The loads' draws, if any of these columns is a load."""
    return learn_draws(history, target, declared) if find_switches(history.select(names), declared) else {}
