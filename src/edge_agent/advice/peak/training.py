"""Training the peak model."""

import numpy as np

from edge_agent.advice.blocks import block_means
from edge_agent.advice.fitting import metered, recency
from edge_agent.advice.peak.model import PeakModel, margins
from edge_agent.advice.peak.recipe import PeakRecipe
from edge_agent.advice.settings import TariffSettings
from edge_agent.advice.tariff import LOOK_AHEAD, block_starts, limits
from edge_agent.features.inputs import Features, Input, max_age_for
from edge_agent.models.energy import auto, boosting
from edge_agent.models.kinds import Context, NotEnoughData
from edge_agent.table import Floats, Ints, Table
from edge_agent.times import DAY, MINUTE

MEMBERS = 120
HALF_WEIGHT_DAYS = 10
_AHEAD_MIN = LOOK_AHEAD // MINUTE


def peak_blocks(table: Table, tariff: TariffSettings) -> tuple[Floats, Floats]:
    """The starts of the blocks that passed their limit or shed load, and of all whose outcome is known."""
    starts, means = block_means(table, tariff)
    limit = limits(tariff, starts, table.zone)
    shedding = table.times[np.abs(table.column(tariff.shedding or "")) > 0]
    shed = np.isin(starts, block_starts(shedding, tariff.window, table.zone).round()) & np.isfinite(limit)
    return starts[(means > limit) | shed], starts[~np.isnan(means)]


def outcomes(table: Table, tariff: TariffSettings, times: Floats) -> Ints:
    """1 where the time's block or one in the next hour is a peak, 0 where none is, and -1 where that is unknown."""
    first = block_starts(times, tariff.window, table.zone).round()
    peaks, known = (
        starts.searchsorted(first + LOOK_AHEAD, side="right") - starts.searchsorted(first)
        for starts in peak_blocks(table, tariff)
    )
    return np.where(peaks > 0, 1, np.where(known > LOOK_AHEAD / tariff.window, 0, -1))


def train(table: Table, recipe: PeakRecipe, context: Context) -> PeakModel:
    tariff = recipe.tariff
    # The shedding sensor follows the warning, so as an input it would hold the warning on.
    data = metered(table, tariff.meter, context, without=(tariff.counter, tariff.shedding))
    inputs = auto.inputs_for((), tariff.meter, _AHEAD_MIN, data.step, len(data.rows) * data.step / DAY)
    inputs += [Input("value", tariff.meter, DAY - ahead * MINUTE) for ahead in (0, 20, 40, 75)]
    # Peaks are rare, so each sensor gets fewer inputs than in an energy model.
    for name in data.sensors:
        inputs += [Input("value", name), Input("change", name, max(20 * MINUTE, data.step))]
    features = Features(list(dict.fromkeys(inputs)), table.zone, max_age_for(data.step))

    days = table.days()[data.rows]
    kept, stands_for = auto.sample(days)
    rows = data.rows[kept]
    values, limited = margins(features, tariff, table, rows)
    labels = outcomes(table, tariff, table.times[rows])
    usable = limited & (labels >= 0)
    if not (labels[usable] == 1).any() or labels[usable].all():
        how_often = "always" if labels[usable].any() else "never"
        raise NotEnoughData(f"The limit has {how_often} been passed, so the chance of a peak comes from projection.")

    context.progress("Learning the peaks", 0.2)
    weights = (stands_for * recency(days[kept], HALF_WEIGHT_DAYS))[usable]
    worth = min(len(weights), stands_for[usable].sum() * data.step / (5 * MINUTE))
    examples = boosting.Examples(values[usable], labels[usable], weights * worth / weights.sum())
    columns = [*features.inputs, Input("hour")]
    committee = boosting.grow(columns, range(len(columns)), tariff.meter, (0.0,), examples, MEMBERS)
    return PeakModel(data.card("peak", table, _AHEAD_MIN, features.lookback), tariff, features, committee)
