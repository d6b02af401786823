"""Training an energy model: find the intervals, choose the sensors, score on later days, refit on everything."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from edge_agent.core.times import DAY, MINUTE, format_time
from edge_agent.features.demand import demand_inputs
from edge_agent.features.inputs import Features, Input, max_age_for
from edge_agent.learn import sensors
from edge_agent.learn.card import Score
from edge_agent.learn.context import Context, NotEnoughData
from edge_agent.learn.dataset import MIN_ROWS, TrainingSet
from edge_agent.learn.driver import Trained, choose_horizons, make_card, train_horizons
from edge_agent.learn.intervals import FINDERS, Edges, interval_names, label, revised
from edge_agent.learn.metered import metered
from edge_agent.learn.outliers import clip_garbled, out_of_scale, sane_range, usual_range
from edge_agent.learn.sampling import thinned
from edge_agent.models.energy import change, selective, textbook
from edge_agent.models.energy.auto import AutoMethod
from edge_agent.models.energy.ensemble import Ensemble
from edge_agent.models.energy.method import IntervalMethod, TextbookMethod, seen_states
from edge_agent.models.energy.model import EnergyModel
from edge_agent.models.energy.profile import Profile
from edge_agent.models.energy.recipe import EnergyRecipe
from edge_agent.models.energy.shift import shifted
from edge_agent.models.energy.standby import active_rows
from edge_agent.table import Floats, Ints, Table

_MOST_COUNTED = 250_000
"""Rows for the persistence baseline's few shares."""
_RECENT = 7 * DAY
_LASTING = 1.9 * DAY
"""A day to learn a change from, and one to check it on."""
_LONGEST_WAIT = 2.5 * DAY
_WIDER = 1.2
"""Edges are found afresh, once, for a new load that widens the range of the demand by this factor."""
_CLEAR_GAIN = 0.9
"""Older days are altered or given up only for an error under this share of theirs."""


class _Remedy(NamedTuple):
    """What to do with the days before a lasting change: add the change to them, or leave them out."""

    changed_at: float
    shifts: bool


def train(table: Table, recipe: EnergyRecipe, context: Context) -> EnergyModel:
    """From all days. But those before a lasting change are shifted or left out, for as long as they would mislead."""
    (target,) = recipe.target
    data = metered(table, target, unattended=context.unattended)
    previous = context.previous if isinstance(context.previous, EnergyModel) else None
    known = previous.fit if previous and previous.card.horizons == _horizons(recipe, data) else None
    starts = [known.changed_at, _new_change(previous, data, recipe)] if previous and known else []
    data = data.take(~out_of_scale(data.column(target), data.days))
    context.progress("Finding the intervals", 0)
    remedy = _best_remedy(data, [each for each in starts if each], recipe, context, known) if known else None

    model, table = _remedied(data, remedy, recipe, context)
    usual = change.usual_errors(model, table)
    if remedy and known:
        # A few days are easy to fit, so their errors say little about tomorrow's.
        usual = tuple(map(max, usual, known.usual_errors))
        how = "added the change to the days before" if remedy.shifts else "learned from the days since"
        note = f"The demand changed at {format_time(remedy.changed_at, table.zone)}, so it {how}."
        model.card = model.card.model_copy(update={"notes": (*model.card.notes, note)})
    model.fit = change.Fit(usual_errors=usual, changed_at=remedy.changed_at if remedy else None)
    return model


def _new_change(previous: EnergyModel, data: TrainingSet, recipe: EnergyRecipe) -> float | None:
    """While a change is young the old model stays: it is flagged, and a fault that passes is not learned as new."""
    now, card = float(data.times[-1]), previous.card
    began = change.onset(previous, data.table, now)
    if began is None or now - began >= _LASTING:
        return began
    can_stay = card.recipe == recipe.as_json() and data.table.columns.keys() >= set(card.inputs)
    if can_stay and now - (card.trained_to or 0) < _LONGEST_WAIT:
        raise NotEnoughData(
            f"The demand has been unlike before since {format_time(began, data.table.zone)}. "
            "Training waits until that has passed, or has lasted for two days."
        )
    return None


def _best_remedy(
    data: TrainingSet, starts: Sequence[float], recipe: EnergyRecipe, context: Context, known: change.Fit
) -> _Remedy | None:
    """None is for all days as they are. Each is tried on the same last days, which none has seen."""
    if not starts:
        return None
    now = data.times[-1]
    end = now - np.clip((now - starts[-1]) / 3, DAY, 3 * DAY)
    earlier = data.take(data.times < end)
    best, least = None, np.inf
    for remedy in None, *(_Remedy(start, shifts) for start in starts for shifts in (True, False)):
        if np.count_nonzero(earlier.times >= (remedy.changed_at if remedy else 0)) >= MIN_ROWS // 2:
            with suppress(NotEnoughData):
                error = change.excess(_remedied(earlier, remedy, recipe, context)[0], known, data.table, end)
                if error < _CLEAR_GAIN * least:
                    best, least = remedy, error
    return best


def _remedied(
    data: TrainingSet, remedy: _Remedy | None, recipe: EnergyRecipe, context: Context
) -> tuple[EnergyModel, Table]:
    """The model, and the table that it learned from."""
    if not (remedy and remedy.shifts):
        return _trained(data, remedy.changed_at if remedy else None, recipe, context), data.table
    before = data.take(data.times < remedy.changed_at)
    if len(before) < MIN_ROWS:
        raise NotEnoughData("Too few readings are older than the change.")
    present = recipe.model_copy(update={"horizons": (0,), "classifier": "auto"})
    data = shifted(data, remedy.changed_at, _trained(before, None, present, context))
    known = context.previous.fit if isinstance(context.previous, EnergyModel) else None
    old, new = (np.ptp(usual_range(each.column(data.targets[0]))) for each in (before, data))
    if known and known.changed_at != remedy.changed_at and new > _WIDER * old:
        context = replace(context, previous=None)
    return _trained(data, None, recipe, context), data.table


def _trained(data: TrainingSet, changed_at: float | None, recipe: EnergyRecipe, context: Context) -> EnergyModel:
    since = data.take(data.times >= changed_at) if changed_at else None
    edges = recipe.edges or _found_edges(data, since, recipe, context)
    data = since or data
    table, (target,) = data.table, recipe.target
    horizons = _horizons(recipe, data)
    choice = sensors.for_meter(
        table, target, label(table.columns[target], edges), context.related, recipe.inputs, recipe.min_gain_ratio
    )
    counts, means = _counts_and_means(data.column(target), edges)

    # By name, so that the order of the columns changes nothing.
    features, columns = _features(data, recipe, sorted(choice.sensors), horizons)
    is_auto = recipe.classifier == "auto"
    method: IntervalMethod[Any]
    if is_auto:
        method, learned = AutoMethod(edges, features, columns), data.sampled()
    elif recipe.classifier == "skdb":
        method = selective.SelectiveMethod(edges, features, columns, recipe.k)
        learned = data.sampled(selective.MAX_ROWS)
    else:
        method, learned = TextbookMethod(edges, features, columns, recipe), data
    learned = learned.with_inputs(features)
    trained: Trained[Any] = train_horizons(method, learned, horizons, context.progress)
    fits = list(trained.fits.values())
    predictor = Ensemble(features.inputs, target, fits) if is_auto else textbook.Textbooks(features.inputs, fits)

    profile = Profile(
        classifier=recipe.classifier,
        edges=edges,
        found_by=None if recipe.edges else _finder_name(recipe),
        means=means.tolist(),
        counts=counts.tolist(),
        ranges={name: sane_range(table.columns[name]) for name in (*choice.sensors, target)},
        calendar=seen_states(features, learned.values),
        left_out=choice.left_out,
        gain_ratios=choice.gain_ratios,
    )
    card = make_card(
        recipe,
        table,
        data.times,
        inputs=tuple(choice.sensors),
        horizons=horizons,
        lookback=features.lookback,
        units={name: unit for name, unit in table.units.items() if name in profile.ranges},
        flags=("provisional",) if context.unattended and not recipe.edges else (),
        scores=trained.scores,
        notes=(*choice.notes, *_notes(profile, recipe, choice.sensors, trained.scores)),
    )
    counted = data.take(thinned(len(data), _MOST_COUNTED))
    followers = {horizon: method.followers(counted.ahead(horizon)) for horizon in horizons}
    return EnergyModel(card, profile, features, predictor, followers)


def _found_edges(data: TrainingSet, since: TrainingSet | None, recipe: EnergyRecipe, context: Context) -> Edges:
    """`since` has the rows after a lasting change. They alone count, unless the site has merely gone quiet."""
    (target,) = recipe.target
    if since and np.ptp(usual_range(since.column(target))) > np.ptp(usual_range(data.column(target))) / 2:
        data = since
    if recipe.standby is not None:
        data = data.take(active_rows(data.column(target), data.days, recipe.standby))
    demand, times = data.column(target), data.times

    def find(values: Floats) -> Edges:
        return FINDERS[recipe.intervals](values, recipe.interval_count)

    if not (edges := find(demand)):
        after = "" if recipe.standby is None else f" above the standby of {recipe.standby:g}"
        raise NotEnoughData(f"{target} has too little variation{after} to find intervals in.")
    previous = context.previous
    if isinstance(previous, EnergyModel) and previous.profile.found_by in (None, _finder_name(recipe)):
        return revised(previous.edges, find, demand, demand[times > times[-1] - _RECENT])
    return edges


def _finder_name(recipe: EnergyRecipe) -> str:
    method = "open" if recipe.intervals == "open" else f"equal-{recipe.intervals}"
    standby = "" if recipe.standby is None else f" above a standby of {recipe.standby:g}"
    return f"up to {recipe.interval_count} {method} intervals{standby}"


def _horizons(recipe: EnergyRecipe, data: TrainingSet) -> tuple[int, ...]:
    usual = [each for each in recipe.default_horizons if _has_a_row(each, data.step)]
    return choose_horizons(recipe, usual, data.resolution)


def _has_a_row(horizon: int, step: float) -> bool:
    """A default horizon needs a row within a tenth of it."""
    return abs(horizon - round(horizon * MINUTE / step) * step / MINUTE) <= 0.1 * horizon


def _features(
    data: TrainingSet, recipe: EnergyRecipe, names: Sequence[str], horizons: Sequence[int]
) -> tuple[Features, dict[int, list[int]]]:
    """The inputs of all horizons, so that each is computed once, and every horizon's columns among them."""
    (target,) = recipe.target
    column_of: dict[Input, int] = {}
    columns = {}
    for horizon in horizons:
        if recipe.classifier in ("auto", "skdb"):
            inputs = demand_inputs(names, target, horizon, data.step, data.days_of_readings)
        else:
            inputs = textbook.inputs_for(names, target, horizon)
        columns[horizon] = [column_of.setdefault(each, len(column_of)) for each in inputs]
    return Features(list(column_of), data.table.zone, max_age_for(data.step)), columns


def _counts_and_means(demand: Floats, edges: Edges) -> tuple[Ints, Floats]:
    """Of each interval. An empty one gets its middle, or its one edge."""
    middles = np.convolve([edges[0], *edges, edges[-1]], [0.5, 0.5], mode="valid")
    labels = label(demand, edges)
    counts, totals = (np.bincount(labels, terms, len(middles)) for terms in (None, clip_garbled(demand, edges)))
    return counts, np.where(counts, totals / counts.clip(1), middles)


def _notes(profile: Profile, recipe: EnergyRecipe, names: Sequence[str], scores: Sequence[Score]) -> list[str]:
    notes = [
        f"No training row is in the interval {name}, so the model gives it almost no chance."
        for name, rows in zip(interval_names(profile.edges), profile.counts, strict=True)
        if not rows
    ]
    if not recipe.edges and len(profile.counts) < recipe.interval_count:
        notes.append(f"The demand shows {len(profile.counts)} distinct intervals, not {recipe.interval_count}.")
    if not names:
        notes.append("There is no sensor to learn from, so the present demand is judged by the clock alone.")
    if not scores:
        notes.append("There are too few days to test the model on later ones, so its probabilities are unchecked.")
    return notes
