"""Training, for any kind: try a method on the later days beside its baselines, then fit it to all days."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from edge_agent.core.errors import UserError
from edge_agent.core.progress import Progress
from edge_agent.core.times import MINUTE, format_duration
from edge_agent.learn.card import Card, Score
from edge_agent.learn.context import NotEnoughData
from edge_agent.learn.dataset import MIN_ROWS, TrainingSet
from edge_agent.learn.recipe import Recipe
from edge_agent.learn.sampling import evenly
from edge_agent.learn.validation import rmse
from edge_agent.table import Floats, Table

Fitted = TypeVar("Fitted")


class TryOut(NamedTuple):
    """What a method that learned from the earlier days says about the later ones."""

    guesses: Sequence[Floats]
    """For each target, an answer for each row."""
    tuned: "Method[Any] | None" = None
    """The method to fit to all days, if trying it out has changed its settings."""
    notes: Sequence[str] = ()


class Method(ABC, Generic[Fitted]):
    """How a kind learns one horizon. The defaults suit a kind that answers with a number for each target."""

    metric = "RMSE"
    most_scored_rows: int | None = None

    @abstractmethod
    def fit(self, data: TrainingSet) -> Fitted:
        """What the model keeps for this horizon."""

    @abstractmethod
    def try_out(self, earlier: TrainingSet, later: TrainingSet) -> TryOut:
        """Learn from the earlier rows, and answer for the later ones."""

    def baselines(self, earlier: TrainingSet, later: TrainingSet, target: str) -> dict[str, Floats]:
        """The simple answers for the later rows that the method must beat."""
        if later.horizon:
            return {"persistence": later.latest(target)}
        return {"mean": np.full(len(later), earlier.column(target).mean())}

    def loss(self, guess: Floats, truth: Floats, weights: Floats) -> float:
        return rmse(guess, truth, weights)

    def accuracy(self, guess: Floats, truth: Floats, weights: Floats) -> float | None:
        return None


class Trained(NamedTuple, Generic[Fitted]):
    fits: dict[int, Fitted]
    """For each horizon."""
    scores: tuple[Score, ...]
    """Empty if there are too few days to hold any out."""
    notes: tuple[str, ...]


def train_horizons(
    method: Method[Fitted], data: TrainingSet, horizons: Sequence[int], progress: Progress
) -> Trained[Fitted]:
    fits: dict[int, Fitted] = {}
    scores: list[Score] = []
    notes: list[str] = []
    for done, horizon in enumerate(horizons):
        progress(f"Learning {horizon} min ahead" if horizon else "Learning the present", done / len(horizons))
        fits[horizon], own_scores, own_notes = _train_horizon(method, data.ahead(horizon))
        scores += own_scores
        notes += own_notes
    return Trained(fits, tuple(scores), tuple(notes))


def _train_horizon(method: Method[Fitted], data: TrainingSet) -> tuple[Fitted, list[Score], Sequence[str]]:
    if len(data) < MIN_ROWS // 2:
        raise NotEnoughData(
            f"Too few readings of {' and '.join(data.targets)} are followed by another {data.horizon} minutes later. "
            "Give more data, or choose shorter horizons."
        )
    if not (split := data.split()):
        return method.fit(data), [], ()
    earlier, later = split
    if method.most_scored_rows:
        later = later.take(evenly(len(later), method.most_scored_rows))
    tried = method.try_out(earlier, later)
    scores = [
        _score(method, later, target, truth, guess, method.baselines(earlier, later, target))
        for target, guess, truth in zip(data.targets, tried.guesses, later.answers.T, strict=True)
    ]
    return (tried.tuned or method).fit(data), scores, tried.notes


def _score(
    method: Method[Any], later: TrainingSet, target: str, truth: Floats, guess: Floats, baselines: Mapping[str, Floats]
) -> Score:
    return Score(
        target=target,
        horizon_min=later.horizon,
        metric=method.metric,
        loss=method.loss(guess, truth, later.stands_for),
        baselines={name: method.loss(other, truth, later.stands_for) for name, other in baselines.items()},
        accuracy=method.accuracy(guess, truth, later.stands_for),
        days=len(np.unique(later.days)),
    )


def choose_horizons(recipe: Recipe, defaults: Sequence[int], step: float) -> tuple[int, ...]:
    """The recipe's horizons, or those of the kind's own that values this far apart can teach."""
    wanted = recipe.horizons or defaults
    too_short = [horizon for horizon in wanted if 0 < horizon * MINUTE < 0.9 * step]
    if recipe.horizons and too_short:
        raise UserError(
            f"The data has a new value only every {format_duration(step)}, so it can't teach a forecast "
            f"{too_short[0]} minutes ahead. Choose longer horizons."
        )
    return tuple(horizon for horizon in wanted if horizon not in too_short)


def make_card(recipe: Recipe, table: Table, times: Floats, **facts: Any) -> Card:
    """The card of a model that learned from the rows at these times. `facts` are the card's other fields."""
    usual = {
        "kind": recipe.kind,
        "targets": recipe.target,
        "zone": table.zone,
        "units": {name: table.units[name] for name in recipe.target if name in table.units},
        "trained_from": times.min(),
        "trained_to": times.max(),
        "rows": len(times),
    }
    return Card(**usual | facts)
