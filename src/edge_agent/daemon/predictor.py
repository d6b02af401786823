"""One model at work: its past, its predictions and its live score."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from edge_agent.daemon.failure import Failure
from edge_agent.daemon.recent import Recent
from edge_agent.daemon.scoreboard import Scoreboard
from edge_agent.learn.card import is_losing
from edge_agent.models.base import Model
from edge_agent.models.predictions import Prediction
from edge_agent.table import Frame, Table

if TYPE_CHECKING:
    from edge_agent.daemon.outlook import Outlook


class Predictor:
    def __init__(self, name: str, model: Model, scoreboard: Scoreboard, outlook: "Outlook | None" = None) -> None:
        self._outlook = outlook
        self.name = name
        self.model = model
        self.scoreboard = scoreboard
        self._failure = Failure("model failed", model=name)
        self.is_off = False
        """The site is no longer what the model learned."""
        self._recent = Recent(model.card)
        self._lost_in_validation = {
            score.horizon_min
            for score in model.card.scores
            if any(is_losing(score.loss, baseline) for baseline in score.baselines.values())
        }

    def remember(self, stored: Table | None, since_then: Iterable[Frame] = ()) -> None:
        """Start over from stored history and the frames that came after it."""
        self._recent = Recent(self.model.card, stored)
        for frame in since_then:
            if not stored or frame.time > stored.times[-1]:
                self._recent.add(frame)

    def predict(self, frame: Frame) -> Sequence[Prediction]:
        """A model that fails predicts nothing, and the rest of the site goes on."""
        with self._failure:
            recent = self._recent.add(frame)
            if self._outlook:
                predictions = self._outlook.predict(self.model, recent, frame)
            else:
                predictions = self.model.answer_latest(recent, clock_trusted=frame.clock_trusted)
            if adaptation := self.model.adaptation:
                predictions = adaptation.widen(predictions, self.scoreboard.widths, frame.time)
            self.scoreboard.record(frame, predictions, adaptation)
            return predictions
        return []

    @property
    def failure(self) -> str | None:
        return self._failure.error

    @property
    def lacks(self) -> str | None:
        return self._outlook.lacks if self._outlook else None

    def is_unreliable(self, horizon_min: int) -> bool | None:
        """By the live score. Until there is one, a loss in training counts, but a win proves nothing about today."""
        if self.is_off or self.model.is_fresh_start:
            return self.is_off
        live = self.scoreboard.is_losing(horizon_min)
        return True if live is None and horizon_min in self._lost_in_validation else live
