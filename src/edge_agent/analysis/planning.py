"""An outlook as a person asks for it: with defaults, changes of plan, and sentences about the answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.errors import UserError, did_you_mean
from edge_agent.core.times import DAY, HOUR, format_clock, format_time, get_zone, midnight, wall_clock
from edge_agent.files.names import find, match_columns
from edge_agent.history.store import History
from edge_agent.models.load.settings import LoadSettings, full_levels, with_nameplates
from edge_agent.models.outlook.curve import Curve
from edge_agent.models.outlook.forecast import check_step, forecast, learned_draws, past_before
from edge_agent.models.outlook.means import with_end
from edge_agent.models.outlook.past import LOOKBACK
from edge_agent.models.outlook.what_if import PlanChange, what_if
from edge_agent.plans.timeline import since, with_schedules
from edge_agent.site import Site
from edge_agent.table import Floats, Table
from edge_agent.tariff.blocks import Samples, block_means
from edge_agent.tariff.calendar import limits, month_start, prices
from edge_agent.tariff.cost import expected_rise
from edge_agent.tariff.settings import TariffSettings

if TYPE_CHECKING:
    import pandas as pd

_DECIMALS = 4


@dataclass(frozen=True)
class OutlookReport:
    curve: Curve
    unchanged: Curve | None
    """Where the plan was changed: the curve without the changes."""
    tariff: TariffSettings | None
    plan: Table | None
    """For the prices that the tariff takes from a plan."""
    blocks: Samples | None = None
    """For a demand charge: the means of the month's blocks so far."""

    def columns(self) -> dict[str, NDArray[Any]]:
        return {name: values.round(_DECIMALS) for name, values in self.curve.columns().items()}

    def columns_with_chances(self) -> dict[str, NDArray[Any]]:
        """With `over_limit`, if a limit applies."""
        return self.columns() | ({} if self._limits is None else {"over_limit": self.curve.over_limit(self._limits)})

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        index = pd.to_datetime(self.curve.times, unit="s", utc=True).tz_convert(get_zone(self.curve.zone))
        frame = pd.DataFrame(self.columns_with_chances(), index.rename("time"))
        frame.attrs.update(self.summary())
        return frame

    def summary(self) -> dict[str, Any]:
        """`days`, `missing`, `unlearned` and, after a change of plan, `what_if`."""
        zone, spans = self.curve.zone, self.curve.missing_spans()
        found: dict[str, Any] = {
            "days": [
                {"date": day.date.isoformat(), "hours": day.hours, **self._figures(self.curve, day.steps)}
                for day in self.curve.days
            ],
            "missing": {name: [[format_time(end, zone) for end in span] for span in spans[name]] for name in spans},
            "unlearned": list(self.curve.unlearned),
        }
        if self.unchanged:
            before, after = (self._figures(curve, slice(None)) for curve in (self.unchanged, self.curve))
            if self.blocks and self.tariff and self.tariff.demand_charge:
                for figures, curve in (before, self.unchanged), (after, self.curve):
                    rise = expected_rise(curve.times, curve.scenarios, self.blocks, self.tariff, zone)
                    figures["demand_charge"] = round(rise * self.tariff.demand_charge, _DECIMALS)
            compared = (key for key in after if key in before and key not in ("kwh_low", "kwh_high"))
            difference = {key: round(after[key] - before[key], _DECIMALS) for key in compared}
            found["what_if"] = {"before": before, "after": after, "difference": difference}
        return found

    def warnings(self) -> list[str]:
        def clock(time: float) -> str:
            return format_clock(time, self.curve.zone, with_day=True)

        absent = [
            f"There is no plan for {name} from {clock(spans[0][0])} until {clock(spans[0][1])}"
            f"{', and at later times' * (len(spans) > 1)}. The outlook goes without it there."
            for name, spans in self.curve.missing_spans().items()
            if name not in self.curve.wrong_units
        ]
        absent += [f"{why} It seems to be in another unit, and is left out." for why in self.curve.wrong_units.values()]
        unlearned = [
            f"The history can't tell what {name} does to the demand, so its plan is left out. "
            "If it is a load, give its nameplate."
            for name in self.curve.unlearned
        ]
        is_unpriced = self.tariff and self.tariff.has_prices and "cost" not in self._figures(self.curve, slice(None))
        return absent + unlearned + ["Some hours have no price, so their day has no cost."] * bool(is_unpriced)

    @property
    def _limits(self) -> Floats | None:
        found = limits(self.tariff, self.curve.times, self.curve.zone) if self.tariff else None
        return found if found is not None and np.isfinite(found).any() else None

    def _figures(self, curve: Curve, steps: slice) -> dict[str, float]:
        found = asdict(curve.total(steps))
        if self._limits is not None:
            found["over_limit"] = curve.any_over_limit(self._limits, steps)
        if self.tariff and self.tariff.has_prices:
            start, end = curve.edges[[0, -1]].tolist()
            cost = curve.cost(prices(self.tariff, start, end, curve.zone, self.plan and with_end(self.plan)), steps)
            found |= {} if cost is None else {"cost": cost}
        return {key: round(value, _DECIMALS) for key, value in found.items()}


class StoredPlans(NamedTuple):
    coming: Table
    past: Table
    prices: Table


def stored_plans(site: Site, target: str, start: float, end: float) -> StoredPlans:
    """As they stood at the start, so that a start in the past has no hindsight.

    At the present, a plan's file is read, since no daemon may have stored it yet.
    """
    with History(site.site.state_dir) as history:
        plans = site.stored_plans(history, start - LOOKBACK)
        # Where the readings end is the present, which lies up to a step past the start.
        known_at = start if len(history.read([], start + HOUR, start + DAY)) else start + HOUR
    files = {name: file for name in site.plans if known_at > start and (file := site.plan_from_file(name))}
    latest = {
        name: [file, *plans.versions[name], since(file, max(start, file.times[0]))] for name, file in files.items()
    }
    plans = site.plans_of({**plans.versions, **latest})
    inputs = next((site.models[name].inputs for name in site.outlooks), None)
    names, priced = site.plans_for(target, inputs), site.tariff.price_plans if site.tariff else ()
    return StoredPlans(
        plans.table(start, end, names, known_at),
        plans.as_planned(start - LOOKBACK, start).select(names),
        plans.table(start, end, priced, known_at),
    )


def first_needed(target: str, start: float | None, history: History) -> float:
    """From when on an outlook reads a site's history."""
    meter = history.read([target], end=np.inf if start is None else start, for_training=True)
    return float(meter.times.max(where=np.isfinite(meter.columns[target]), initial=-np.inf)) - LOOKBACK - DAY


def _overlaid(stored: Table, given: Table | None) -> Table:
    if not given:
        return stored
    given = with_end(given)
    times = np.union1d(stored.times, given.times)
    columns = {name: part.at(name, times, np.inf) for part in (stored, given) for name in part.columns}
    return Table(times, columns, stored.zone)


def make_outlook(
    history: Table,
    target: str,
    step: float,
    *,
    plan: Table | None = None,
    start: float | None = None,
    hours: float | None = None,
    changes: Sequence[str] = (),
    past_plans: Table | None = None,
    loads: Mapping[str, LoadSettings] | None = None,
    tariff: TariffSettings | None = None,
    stored: Callable[[float, float], StoredPlans] | None = None,
) -> OutlookReport:
    """By default from the step in which the readings end, to the end of the next day.

    `stored` gives a site's plans for a start and an end. A column of `plan` takes the place of the plan of its name.
    """
    history.require([target])
    check_step(step)
    if plan is not None and not len(plan):
        raise UserError("The plan has no rows. Give one for the outlook's hours, or none at all.")
    start = _end_of_readings(history, target, step) if start is None else start
    end = midnight(start, history.zone, 2) if hours is None else start + hours * HOUR
    history, loads = past_before(history, target, start), loads or {}
    own = stored(start, end) if stored else None
    past_plans = own.past if own else past_plans
    past_plans = past_plans and match_columns(past_plans, history.columns)
    names = [
        *history.columns,
        *loads,
        *(tariff.price_plans if tariff else ()),
        *(past_plans.columns if past_plans else ()),
    ]
    plan = plan and match_columns(plan, names)
    priced = _overlaid(own.prices, plan) if own else plan
    if plan and tariff:  # A price with no past is only for the cost.
        plan = plan.select(name for name in plan.columns if name in history.columns or name not in tariff.price_plans)
    plan = _overlaid(own.coming, plan) if own else plan
    wanted = [replace(each, name=find(each.name, {*names}) or each.name) for each in map(PlanChange.parse, changes)]
    known = [*(plan.columns if plan else ()), *(change.name for change in wanted)]
    if strange := [name for name in known if name not in names]:
        raise UserError(f"The history has no column {strange[0]!r} to plan. {did_you_mean(strange[0], names)}")
    if any(change.name == target for change in wanted):
        raise UserError(f"{target} is what the outlook predicts. Change a load or the weather.")
    learned = learned_draws(history, target, known, full_levels(loads, history.units))
    draws = with_schedules(with_nameplates(learned, loads, history.units))

    def outlook(plan: Table | None) -> Curve:
        return forecast(history, target, plan, start, end, step, past_plans=past_plans, draws=draws)

    curve = outlook(plan)
    if wrong := [why for name, why in curve.wrong_units.items() if name in curve.loads]:
        raise UserError(f"{wrong[0]} Give the plan in the sensor's unit.")
    changed = what_if(curve, plan, [each.at_full(draws) for each in wanted], outlook) if wanted else None
    blocks = None
    if changed and tariff and tariff.demand_charge and step == tariff.window:
        blocks = Samples(*block_means(history.between(month_start(start, history.zone)), tariff))
    return OutlookReport(changed or curve, changed and curve, tariff, priced, blocks)


def _end_of_readings(history: Table, target: str, step: float) -> float:
    read = history.select(()).rows(np.isfinite(history.columns[target])).rows(slice(-10, None))
    if not len(read):
        raise UserError(f"There are no readings of {target}.")
    end = read.times[-1:] + min(read.step(), HOUR)
    return float((end - wall_clock(end, history.zone) % step).round().item())
