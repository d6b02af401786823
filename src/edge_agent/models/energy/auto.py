"""Training the `auto` classifier: its inputs, its rows, and its calibration on later days."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from edge_agent.features.inputs import Input
from edge_agent.models.energy import boosting
from edge_agent.models.energy.boosting import Examples
from edge_agent.models.energy.committee import METER_FRESH, Committee, calibrated
from edge_agent.models.validation import later_days, log_losses
from edge_agent.table import Floats, Ints
from edge_agent.times import DAY, HOUR, MINUTE

MAX_ROWS = 16_000
HALF_LIFE_DAYS = 10
OLD_WEIGHT = 0.3
WEEKDAY_AFTER_DAYS = 14

_SCALES = (0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.25, 1.4, 1.6, 2.0)
_FLOORS = (0.001, 0.003, 0.01, 0.03)
TRUST_DAYS = 5.0


def inputs_for(sensors: Sequence[str], target: str, horizon_min: int, step: float, days: int) -> list[Input]:
    """Each sensor and how it is moving, and the clock. A forecast adds the meter's past."""
    ahead = horizon_min * MINUTE
    inputs = [Input("hour", "", ahead)]
    if days >= WEEKDAY_AFTER_DAYS:
        inputs.append(Input("weekday", "", ahead))
    for sensor in sensors:
        inputs += [Input("value", sensor), Input("change", sensor, max(20 * MINUTE, step))]
        inputs += [Input("excess", sensor, span) for span in (HOUR, DAY) if span > step]
    if ahead:
        inputs += [Input("value", target), Input("value", target, DAY - ahead)]
        inputs += [Input("mean", target, span) for span in (METER_FRESH, HOUR, 4 * HOUR, DAY) if span > step]
        inputs += [Input("change", target, span) for span in (max(30 * MINUTE, step), DAY)]
    return list(dict.fromkeys(inputs))


def sample_rows(rows: Ints, days: Ints, step: float) -> tuple[Ints, Floats]:
    """At most about `MAX_ROWS` of the rows, so that training takes as long on ten years as on two months.

    Each comes with the number of five-minute rows that it stands for, up to 1. Recent days are sampled more densely.
    """
    recency = _recency(days)
    chance = (recency * MAX_ROWS / recency.sum()).clip(max=1) if len(rows) > MAX_ROWS else np.ones(len(rows))
    kept = np.random.default_rng(0).random(len(rows)) < chance
    return rows[kept], 1 / chance[kept]


def weighted(values: Floats, labels: Ints, stands_for: Floats, days: Ints, step: float) -> Examples:
    weights = stands_for * _recency(days)
    worth = min(len(labels), stands_for.sum() * step / (5 * MINUTE))
    return Examples(values, labels, weights * worth / weights.sum())


def _recency(days: Ints) -> Floats:
    """Age counts recorded days, so that a long outage doesn't make everything before it old."""
    recorded = np.cumsum(np.diff(days, prepend=days[0]) > 0)
    return np.asarray(OLD_WEIGHT + 0.5 ** ((recorded[-1] - recorded) / HALF_LIFE_DAYS))


def calibrate(committee: Committee, trials: Sequence[tuple[Floats, Floats, Ints]], days: int) -> Committee:
    """Set the weight and floor that did best in trials of (scores, log prior, labels) on unseen days.

    A few days can mislead, so the defaults count for `TRUST_DAYS`.
    """
    if not trials:
        return committee
    evidence = np.concatenate([scores - log_prior for scores, log_prior, _ in trials])
    start = np.concatenate([np.broadcast_to(log_prior, scores.shape) for scores, log_prior, _ in trials])
    labels = np.concatenate([labels for *_, labels in trials])

    def loss(setting: tuple[float, float]) -> float:
        return float(log_losses(calibrated(start + setting[0] * evidence, setting[1]), labels).mean())

    scale, floor = min(product(_SCALES, _FLOORS), key=loss)
    trust = days / (days + TRUST_DAYS)
    return replace(
        committee, weight=committee.weight * scale**trust, floor=floor**trust * committee.floor ** (1 - trust)
    )


def fit(
    inputs: Sequence[Input],
    columns: Sequence[int],
    target: str,
    rows: tuple[Floats, Ints, Floats, Ints],
    step: float,
    classes: int,
) -> tuple[Committee, Floats | None]:
    """A calibrated committee, and the posteriors for the later days from one that had not seen them."""
    values, labels, stands_for, days = rows

    def grow(end: int) -> Committee:
        examples = weighted(values[:end], labels[:end], stands_for[:end], days[:end], step)
        return boosting.grow(inputs, columns, target, examples, classes)

    ends = [len(labels)]
    for _ in range(2):
        earlier = int((~later_days(days[: ends[0]])).sum())
        if boosting.BLOCKS <= earlier < ends[0]:
            ends.insert(0, earlier)
    trials: list[tuple[Floats, Floats, Ints]] = []
    held_out = None
    for start, end in pairwise(ends):
        committee = grow(start)
        scores = committee.scores(values[start:end], committee.votes())
        log_prior = np.log(committee.prior)
        tuned = calibrate(committee, trials, len(np.unique(days[ends[0] : start])))
        held_out = calibrated(log_prior + (scores - log_prior) * tuned.weight / committee.weight, tuned.floor)
        trials.append((scores, log_prior, labels[start:end]))
    return calibrate(grow(ends[-1]), trials, len(np.unique(days[ends[0] :]))), held_out
