"""Later-day scores for an energy model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from edge_agent.analysis import metrics
from edge_agent.analysis.holdout import Holdout, Predictions
from edge_agent.analysis.metrics import CalibrationBin, Rates, Scores
from edge_agent.bayes.learning import count, entropy
from edge_agent.core.times import DAY, HOUR, MINUTE, format_time, local_days, wall_clock
from edge_agent.learn.baselines import COMMONEST
from edge_agent.learn.intervals import label
from edge_agent.learn.outliers import clip_garbled
from edge_agent.learn.sampling import thinned
from edge_agent.learn.validation import log_losses, rmse
from edge_agent.models.energy.model import EnergyModel
from edge_agent.table import Floats, Ints, Table

_RESAMPLES = 1000
_ROWS_FOR_A_FAILURE = 7000
"""For each horizon."""
FEWEST_DAYS = 3
"""On fewer test days, any lead may be chance."""


@dataclass(frozen=True)
class IntervalScores:
    target: str
    horizon_min: int
    rows: int
    model: Scores
    baselines: dict[str, Scores]
    log_loss_gain: tuple[float, float] | None
    """A 95% range for how far the log loss is below the best baseline's, from resampling the test days."""
    calibration: list[CalibrationBin]
    confusion: list[list[int]]
    intervals: list[Rates]
    rmse: float
    """Of the expected demand, in the target's unit."""
    baseline_rmse: float
    """Of the present reading for a forecast, and else of the training days' mean."""

    @property
    def misses_top_interval(self) -> bool:
        return self.intervals[-1].tp_rate == 0

    @property
    def beats_baselines(self) -> bool:
        """It has the lowest log loss, is no less accurate in intervals or in kW, and finds the top interval."""
        return (
            all(self.model.log_loss < each.log_loss for each in self.baselines.values())
            and all(self.model.accuracy >= each.accuracy for each in self.baselines.values())
            and self.rmse <= self.baseline_rmse
            and not self.misses_top_interval
        )


@dataclass(frozen=True)
class OneDay:
    """The real interval at each row of a test day, and what each horizon had predicted for that moment."""

    date: str
    hours: list[float]
    real: list[int | None]
    predicted: dict[int, list[int | None]]


def one_day(holdout: Holdout, moment: float | None = None) -> OneDay:
    """The test day that holds `moment`; by default the one whose real demand is most varied."""
    model, test = cast(EnergyModel, holdout.model), holdout.test
    days, real = test.days(), label(test.columns[model.card.targets[0]], model.edges)
    if moment is None:
        metered, labels = days[real >= 0], real[real >= 0]
        counts = count([metered - days[0], labels], [days[-1] - days[0] + 1, len(model.edges) + 1])
        day = days[0] + np.argmax([each.sum() * (1 + entropy(each)) for each in counts])
    else:
        day = local_days(np.array([moment]), test.zone)[0]
    times, step = test.times[days == day], holdout.step

    def listed(intervals: Floats | Ints) -> list[int | None]:
        return [int(each) if each >= 0 else None for each in intervals.tolist()]

    predicted = {}
    for horizon, columns in holdout.predictions.items():
        made = Table(test.times, {"interval": columns["interval"].astype(float)})
        predicted[horizon] = listed(made.at("interval", times - horizon * MINUTE + 0.49 * step, 0.995 * step))
    hours = wall_clock(times, test.zone) % DAY / HOUR
    return OneDay(format_time(times[0], test.zone)[:10], hours.round(4).tolist(), listed(real[days == day]), predicted)


def score_intervals(holdout: Holdout) -> list[IntervalScores]:
    model = cast(EnergyModel, holdout.model)
    target = model.card.targets[0]
    demand = holdout.table.columns[target]
    low, high = np.quantile(clip_garbled(demand[np.isfinite(demand)], model.edges), [0, 1])
    due = [horizon for horizon in model.card.horizons if np.isfinite(holdout.truth(target, horizon)).any()]
    return [_score(holdout, horizon, low, high) for horizon in due]


def _score(holdout: Holdout, horizon: int, low: float, high: float) -> IntervalScores:
    model = cast(EnergyModel, holdout.model)
    target, classes = model.card.targets[0], len(model.edges) + 1
    real = label(holdout.truth(target, horizon), model.edges)
    rows = real >= 0
    labels, ours = real[rows], _posteriors(holdout.predictions, horizon, classes)[rows]
    guesses = model.interval_baselines(horizon, label(holdout.known_test.columns[target][rows], model.edges))
    guesses = {"commonest": guesses.pop(COMMONEST), **guesses}
    baselines = {name: metrics.scores(guess, labels) for name, guess in guesses.items()}
    best = min(baselines, key=lambda name: baselines[name].log_loss)
    gains = log_losses(guesses[best], labels) - log_losses(ours, labels)
    counts = metrics.confusion(labels, ours.argmax(axis=1), classes)
    ours_rmse, baseline_rmse = _rmses(holdout, horizon, low, high)
    return IntervalScores(
        target,
        horizon,
        len(labels),
        metrics.scores(ours, labels),
        baselines,
        log_loss_gain=_range_of_mean(gains, holdout.test.days()[rows]),
        calibration=metrics.calibration(ours, labels),
        confusion=counts.tolist(),
        intervals=metrics.rates(counts),
        rmse=ours_rmse,
        baseline_rmse=baseline_rmse,
    )


def log_losses_without(holdout: Holdout, scores: Sequence[IntervalScores]) -> dict[str, list[float]]:
    """For each sensor, the log loss of each of `scores` with that sensor missing throughout the test days.

    In a long test, the rise of the loss is measured on a sample of the rows.
    """
    edges = cast(EnergyModel, holdout.model).edges
    truths = {each.horizon_min: holdout.truth(each.target, each.horizon_min) for each in scores}
    scored = [np.flatnonzero(np.isfinite(truth)) for truth in truths.values()]
    rows = np.unique(np.concatenate([own[thinned(len(own), _ROWS_FOR_A_FAILURE)] for own in scored]))
    real = {horizon: label(truth[rows], edges) for horizon, truth in truths.items()}

    def losses(*dead: str) -> Floats:
        predictions = holdout.predict(rows, dead)
        return np.array(
            [
                log_losses(_posteriors(predictions, horizon, len(edges) + 1), labels)[labels >= 0].mean()
                for horizon, labels in real.items()
            ]
        )

    with_all, on_sample = np.array([each.model.log_loss for each in scores]), losses()
    return {sensor: (with_all + (losses(sensor) - on_sample)).tolist() for sensor in holdout.sensors}


def _posteriors(predictions: Predictions, horizon: int, classes: int) -> Floats:
    return np.column_stack([predictions[horizon][f"p{index}"] for index in range(classes)])


def _rmses(holdout: Holdout, horizon: int, low: float, high: float) -> tuple[float, float]:
    """The model's and the baseline's. Values are held from `low` to `high`, or one garbled reading would swamp both."""
    target = holdout.model.card.targets[0]
    truth = holdout.truth(target, horizon).clip(low, high)
    guess = np.full(len(truth), np.nanmean(holdout.training.columns[target].clip(low, high)))
    if horizon:
        present = holdout.known_test.columns[target]
        guess = np.where(np.isnan(present), guess, present)
    known = np.isfinite(truth)
    ours, theirs = (each[known].clip(low, high) for each in (holdout.predictions[horizon]["expected"], guess))
    return rmse(ours, truth[known]), rmse(theirs, truth[known])


def _range_of_mean(values: Floats, days: Ints) -> tuple[float, float] | None:
    day = np.unique(days, return_inverse=True)[1]
    sums, rows = np.bincount(day, values), np.bincount(day)
    if len(rows) < FEWEST_DAYS:
        return None
    drawn = np.random.default_rng(0).integers(len(rows), size=(_RESAMPLES, len(rows)))
    low, high = np.quantile(sums[drawn].sum(axis=1) / rows[drawn].sum(axis=1), [0.025, 0.975]).tolist()
    return low, high
