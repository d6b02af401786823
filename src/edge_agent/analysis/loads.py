"""Where a meter's energy went: each load's draw and kWh, and what is left over."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from edge_agent.core.errors import UserError
from edge_agent.core.times import DAY, HOUR
from edge_agent.features.holding import usual_steps
from edge_agent.features.sums import slot_means
from edge_agent.learn.electrical import is_kw
from edge_agent.models.listings import Listing
from edge_agent.models.load.draw import Draw, Draws
from edge_agent.models.load.listings import draws_listing
from edge_agent.models.load.settings import LoadSettings, full_levels, with_nameplates
from edge_agent.models.load.steps import learn_draws
from edge_agent.table import Floats, Table

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS = ("kw", "low", "high", "kwh", "full", "switchings")
_ROUGHLY = 0.02


@dataclass(frozen=True)
class LoadsReport:
    draws: Draws
    kwh: Mapping[str, float | None]
    metered_kwh: float
    metered_hours: float
    zone: str

    @property
    def other_kwh(self) -> float:
        return round(self.metered_kwh - sum(filter(None, self.kwh.values())), 3)

    def to_dict(self) -> dict[str, Any]:
        loads = {
            name: draw.model_dump(include={*_NUMBERS, "sensors"}, mode="json") | {"kwh": self.kwh[name]}
            for name, draw in self.draws.items()
        }
        totals = {"other_kwh": self.other_kwh, "metered_kwh": self.metered_kwh, "metered_hours": self.metered_hours}
        return {"loads": loads, **totals}

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        totals = self.to_dict()
        loads = totals.pop("loads")
        rows = [[load[key] for key in _NUMBERS] for load in loads.values()]
        frame = pd.DataFrame(rows, pd.Index(list(loads), name="load"), list(_NUMBERS), dtype=float)
        frame.attrs.update(totals)
        return frame

    def listing(self, label: Callable[[str], str] = str) -> Listing:
        listing = draws_listing(self.draws, self.zone, label, self.kwh)
        total = f"The meter gave {self.metered_kwh:.1f} kWh in {self.metered_hours:.0f} hours with readings."
        rest = f"{self.other_kwh:.1f} kWh of that is left over."
        if self.other_kwh < -_ROUGHLY * abs(self.metered_kwh):
            rest = (
                f"The loads add up to {-self.other_kwh:.1f} kWh more. "
                "Either a sensor says on while its device is off, or a generator such as PV is not in this list: "
                "name its sensor under [loads] in the site file."
            )
        return replace(listing, notes=[f"{total} {rest}", *listing.notes])


def find_loads(
    table: Table, meter: str, settings: Mapping[str, LoadSettings] | None = None, without: Collection[str] = ()
) -> LoadsReport:
    """Energy is counted only where the meter has a reading, so that the parts add up to it."""
    table.require([meter])
    if not is_kw(unit := table.units.get(meter)):
        raise UserError(f"{meter} is in {unit}. Give the meter's power in kW as the target.")
    if not (is_read := np.isfinite(table.columns[meter])).any():
        raise UserError(f"{meter} has no readings.")
    settings = settings or {}
    learned = learn_draws(table, meter, full_levels(settings, table.units), without)
    draws = with_nameplates(learned, settings, table.units)
    read = table.select([meter]).rows(is_read)
    seconds = _durations(read.times)
    # Each row counts for the meter's reading before it, while that holds.
    reading = is_read.cumsum() - 1
    rows = is_read | ((reading >= 0) & (table.times < (read.times + seconds)[reading]))
    reading, hours = reading[rows], seconds / HOUR

    def drawn(draw: Draw) -> Floats:
        level = slot_means(table.column(draw.sensors[0])[rows], reading)
        return np.nan_to_num(draw.kw_over(Table(read.times, {draw.sensors[0]: level})), copy=False)

    def energy(kw: Floats) -> float:
        return round(float((kw * hours).sum()), 3)

    kws = {name: drawn(draw) for name, draw in draws.items() if draw.kw is not None}
    _switch_off_held(kws, read.times, read.columns[meter])
    kwh = {name: energy(kws[name]) if name in kws else None for name in draws}
    return LoadsReport(draws, kwh, energy(read.columns[meter]), round(float(hours.sum()), 3), table.zone)


def _switch_off_held(kws: Mapping[str, Floats], times: Floats, demand: Floats) -> None:
    """A load whose state stays on for days counts as off where the meter is too low for it. In place."""
    for kw in kws.values():
        firsts = np.flatnonzero(np.diff(kw.round(6), prepend=np.nan) != 0)
        lengths = np.diff(firsts, append=len(kw))
        is_held = (kw > 0) & (times[firsts + lengths - 1] - times[firsts] > DAY).repeat(lengths)
        if is_held.any() and not is_held.all():
            rest = demand - sum(kws.values())
            lowest = np.quantile(rest[~is_held], 0.01)
            kw[is_held & (rest < np.minimum(lowest - kw / 2, 0))] = 0


def _durations(times: Floats) -> Floats:
    """A reading holds until the next. Before a gap, it holds as long as its neighbours do."""
    if len(times) < 2:
        return np.zeros(len(times))
    gaps = np.diff(times, append=2 * times[-1] - times[-2])
    long = gaps > 3 * gaps.min()
    usual = usual_steps(gaps, long)
    gaps[long] = np.where(gaps[long] > 3 * usual, usual, gaps[long])
    return gaps
