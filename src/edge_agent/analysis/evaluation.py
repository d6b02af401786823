"""How well a recipe does on days that come after all those that it learned from."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from edge_agent.advice.backtest import Backtest, backtest
from edge_agent.advice.settings import AlertSettings, TariffSettings
from edge_agent.analysis import outlook
from edge_agent.analysis.demand import Distribution, describe_demand
from edge_agent.analysis.estimates import EstimateScores, rmses_without, score_estimates
from edge_agent.analysis.holdout import Holdout
from edge_agent.analysis.intervals import IntervalScores, OneDay, log_losses_without, one_day, score_intervals
from edge_agent.analysis.paper import Study, run_study
from edge_agent.core.errors import UserError
from edge_agent.core.progress import Progress, silent, stage
from edge_agent.core.times import format_time, local_days, to_seconds
from edge_agent.files.tables import as_table
from edge_agent.learn.context import Context, NotEnoughData
from edge_agent.learn.recipe import Recipe
from edge_agent.learn.validation import later_days
from edge_agent.models import kinds
from edge_agent.models.base import Model
from edge_agent.models.energy.recipe import EnergyRecipe
from edge_agent.table import Table, Tabular

if TYPE_CHECKING:
    import pandas as pd

    from edge_agent.files.tables import Data


@dataclass(frozen=True)
class Evaluation(Tabular):
    """`day`, `demand`, `paper` and `tariff` are for energy models alone.

    `demand`, `paper` and `failures` are slow, so each is computed when it is first read.
    """

    recipe: Recipe
    holdout: Holdout
    scores: Sequence[IntervalScores] | Sequence[EstimateScores] | Sequence[outlook.OutlookScores]
    """One for each target and horizon."""
    day: OneDay | None = None
    tariff: Backtest | None = None
    day_ahead: outlook.DayAhead | None = None

    @property
    def model(self) -> Model:
        """Trained on the earlier days alone."""
        return self.holdout.model

    @cached_property
    def demand(self) -> Mapping[str, Distribution] | None:
        if not isinstance(self.recipe, EnergyRecipe):
            return None
        return describe_demand(self.holdout.table, self.recipe.target[0], self.recipe.standby)

    @cached_property
    def paper(self) -> Study | None:
        return run_study(self.holdout, self.recipe) if isinstance(self.recipe, EnergyRecipe) else None

    @cached_property
    def failures(self) -> dict[str, list[float]]:
        """For each sensor, the log loss (energy) or RMSE of each of `scores` with that sensor missing."""
        if self.day_ahead:
            return {}
        if isinstance(self.recipe, EnergyRecipe):
            return log_losses_without(self.holdout, cast(list[IntervalScores], self.scores))
        return rmses_without(self.holdout, cast(list[EstimateScores], self.scores))

    def to_pandas(self) -> "pd.DataFrame":
        """A row for the model and for each baseline, at each target and horizon."""
        import pandas as pd

        rows = []
        for each in self.scores:
            if isinstance(each, outlook.OutlookScores):
                return pd.DataFrame([asdict(each)]).set_index("target")
            own = {name: value for name, value in vars(each).items() if name.startswith("band_") or name == "rmse"}
            for method, scores in {"model": each.model, **each.baselines}.items():
                task = {"target": each.target, "horizon_min": each.horizon_min, "method": method}
                rows.append(task | asdict(scores) | (own if method == "model" else {}))
        return pd.DataFrame(rows).set_index(["target", "horizon_min", "method"])

    def to_dict(self) -> dict[str, Any]:
        """What `edge-agent evaluate --json` prints."""
        found = {
            "kind": self.recipe.kind,
            "training": span(self.holdout.training),
            "test": span(self.holdout.test),
            "inputs": self.model.card.inputs,
            "edges": getattr(self.model, "edges", None),
            "scores": [self._scores_dict(index) for index in range(len(self.scores))],
            "notes": self.model.card.notes,
            "day": self.day and asdict(self.day),
            "demand": {name: asdict(part) for name, part in self.demand.items()} if self.demand else None,
            "paper": self.paper and asdict(self.paper),
            "tariff": _tariff_dict(self.tariff) if self.tariff else None,
            "curves": getattr(self.model, "curves", None),
        }
        return {key: value for key, value in found.items() if value is not None}

    def _scores_dict(self, index: int) -> dict[str, Any]:
        scores = self.scores[index]
        without = {sensor: found[index] for sensor, found in self.failures.items()}
        if isinstance(scores, IntervalScores):
            return asdict(scores) | {"beats_baselines": scores.beats_baselines, "log_loss_without": without}
        return asdict(scores) | ({"rmse_without": without} if isinstance(scores, EstimateScores) else {})


def _tariff_dict(found: Backtest) -> dict[str, Any]:
    return {"method": found.method, "warning": found.warning._asdict(), "threshold": found.threshold._asdict()}


def span(table: Table) -> dict[str, Any]:
    first, last = (format_time(time, table.zone) for time in table.times[[0, -1]])
    return {"from": first, "to": last, "days": len(np.unique(table.days())), "rows": len(table)}


def evaluate(
    table: "Data",
    recipe: Recipe,
    test_from: date | str | float | None = None,
    *,
    day: date | str | None = None,
    tariff: TariffSettings | None = None,
    alerts: AlertSettings | None = None,
    related: Mapping[str, frozenset[str]] | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Train on the rows before `test_from`, by default the last fifth of the days, and score on the rest.

    `day` is the test day whose real and predicted intervals are listed. A `tariff` is replayed over the test days,
    with the peak warning that `alerts` sets. `related` is as for training.
    """
    columns = recipe.required_columns()
    if tariff and not isinstance(recipe, EnergyRecipe):
        raise UserError(f"A tariff is replayed beside an energy model, not a {recipe.kind} model. Leave out --limit.")
    table = as_table(table)
    table.require((*columns, *(tariff.sensors if tariff else ())))
    if reads_plans := kinds.get(recipe.kind).reads_plans:
        # Its inputs are taken as known a day ahead, which is true only of those that the user names.
        recipe = recipe.model_copy(update={"inputs": recipe.inputs or ()})
    measured = table.select(()).rows(np.any([np.isfinite(table.columns[name]) for name in recipe.target], axis=0))
    start = _start_of_test(measured, " or ".join(recipe.target), test_from)
    table = table.between(end=np.nextafter(measured.times[-1], np.inf))
    moment = _within_test(table.between(start), day) if day else None
    try:
        model = kinds.train(table.between(end=start), recipe, Context(stage(progress, 0, 0.5), related or {}))
    except NotEnoughData as error:
        raise UserError(f"Before the test days, which start {format_time(start, table.zone)}: {error}") from None

    holdout = Holdout(table, start, model)
    if reads_plans:
        day_ahead = outlook.backtest(table, recipe.target[0], model.card.inputs, start, stage(progress, 0.5, 1))
        return Evaluation(recipe, holdout, [day_ahead.scores], day_ahead=day_ahead)
    progress("Scoring the test days", 0.5)
    if not any(np.isfinite(holdout.truth(name, model.card.horizons[0])).any() for name in recipe.target):
        raise UserError("The test days end before any forecast comes due. Choose an earlier --test-from.")
    if not isinstance(recipe, EnergyRecipe):
        return Evaluation(recipe, holdout, score_estimates(holdout))
    return Evaluation(
        recipe,
        holdout,
        score_intervals(holdout),
        day=one_day(holdout, moment),
        tariff=backtest(table, tariff, start, alerts) if tariff else None,
    )


def _start_of_test(measured: Table, names: str, test_from: date | str | float | None) -> float:
    if not len(measured):
        raise UserError(f"There are no readings of {names}.")
    if test_from is None:
        later = later_days(measured.days())
        if not later.any():
            raise UserError(f"All readings of {names} are from one day, so there is no later day to test on.")
        test_from = format_time(measured.times[later][0], measured.zone)[:10]
    start = to_seconds(test_from, measured.zone)
    if not measured.times[0] < start <= measured.times[-1]:
        period = span(measured)
        raise UserError(f"--test-from must lie within the readings of {names}: {period['from']} to {period['to']}.")
    return start


def _within_test(test: Table, day: date | str) -> float:
    moment = to_seconds(day, test.zone)
    if local_days(np.array([moment]), test.zone)[0] not in test.days():
        period = span(test)
        raise UserError(f"--day must be a test day that has rows: {period['from'][:10]} to {period['to'][:10]}.")
    return moment
