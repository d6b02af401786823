"""Later-day scores for the kinds that give a value with a band: `climate` and `sequence`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.analysis.holdout import Holdout, Predictions
from edge_agent.learn.validation import correlation, rmse
from edge_agent.table import Floats

CLEAR_LEAD = 0.97
"""An error above this share of a baseline's is a draw."""


@dataclass(frozen=True)
class Errors:
    rmse: float
    mae: float
    r: float
    """Pearson's R with the readings, for this target alone; 0 for a constant guess."""


@dataclass(frozen=True)
class EstimateScores:
    target: str
    horizon_min: int
    rows: int
    wild_readings: int
    """Test readings such as -127, which are not scored."""
    model: Errors
    baselines: dict[str, Errors]
    beats_baselines: bool
    """Its RMSE is clearly lower than each baseline's, and its MAE is no higher."""
    band_held: float
    """The share of readings that fell inside the band."""
    band_width: float


def score_estimates(holdout: Holdout) -> list[EstimateScores]:
    card, sane = holdout.model.card, holdout.sane
    truths = {(target, ahead): sane.truth(target, ahead) for target in card.targets for ahead in card.horizons}
    truths = {task: truth for task, truth in truths.items() if np.isfinite(truth).any()}
    scores = []
    for (target, horizon), truth in truths.items():
        known = np.isfinite(truth)
        value, low, high = (holdout.predictions[horizon][target + suffix] for suffix in ("", "_low", "_high"))
        seen = sane.known_test if horizon else sane.test
        guesses = holdout.model.baselines(sane.training, seen, target, horizon)
        baselines = {name: _errors(guess, truth) for name, guess in guesses.items()}
        errors = _errors(value, truth)
        scores.append(
            EstimateScores(
                target,
                horizon,
                int(known.sum()),
                int(np.isnan(sane.test.columns[target]).sum() - np.isnan(holdout.test.columns[target]).sum()),
                errors,
                baselines,
                beats_baselines=all(
                    errors.rmse < CLEAR_LEAD * each.rmse and errors.mae <= each.mae for each in baselines.values()
                ),
                band_held=float(np.mean(((low <= truth) & (truth <= high))[known])),
                band_width=float(np.mean((high - low)[known])),
            )
        )
    return scores


def rmses_without(holdout: Holdout, scores: Sequence[EstimateScores]) -> dict[str, list[float]]:
    """For each sensor, the RMSE of each of `scores` with that sensor missing throughout the test days."""
    sane = holdout.sane
    tasks = [(each, sane.truth(each.target, each.horizon_min)) for each in scores]

    def rmses(predictions: Predictions) -> list[float]:
        return [_errors(predictions[each.horizon_min][each.target], truth).rmse for each, truth in tasks]

    return {sensor: rmses(holdout.predict(np.arange(len(holdout.test)), [sensor])) for sensor in holdout.sensors}


def _errors(guess: Floats, truth: Floats) -> Errors:
    known = np.isfinite(truth)
    guess, truth = guess[known], truth[known]
    return Errors(rmse(guess, truth), float(np.abs(guess - truth).mean()), correlation(guess, truth))
