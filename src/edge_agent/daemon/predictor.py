"""One model at work: its past, its predictions and its live score."""

from collections.abc import Iterable
from dataclasses import replace

import structlog

from edge_agent.daemon.recent import Recent
from edge_agent.daemon.scoreboard import Scoreboard, is_losing
from edge_agent.models.base import Model, Prediction
from edge_agent.table import Frame, Table

log = structlog.get_logger()


class Predictor:
    def __init__(self, name: str, model: Model, scoreboard: Scoreboard) -> None:
        self.name = name
        self.model = model
        self.scoreboard = scoreboard
        self.failure: str | None = None
        self._recent = Recent(model.card)
        self._lost_in_validation: dict[int, bool] = {}
        for score in model.card.scores:
            lost = any(is_losing(score.loss, baseline) for baseline in score.baselines.values())
            self._lost_in_validation[score.horizon_min] = lost or self._lost_in_validation.get(score.horizon_min, False)

    def remember(self, stored: Table | None, since_then: Iterable[Frame] = ()) -> None:
        """Start over from stored history and the frames that came after it."""
        self._recent = Recent(self.model.card, stored)
        for frame in since_then:
            if not stored or frame.time > stored.times[-1]:
                self._recent.add(frame)

    def predict(self, frame: Frame) -> list[Prediction]:
        """A model that fails predicts nothing, and the rest of the site goes on."""
        try:
            predictions = self.model.predict_latest(self._recent.add(frame), clock_trusted=frame.clock_trusted)
            # Some values are worked out on first use, and can fail too.
            predictions = [replace(made, values=dict(made.values)) for made in predictions]
            self.scoreboard.record(frame, self.model, predictions)
        except Exception as error:
            if self.failure is None:
                log.exception("model failed", model=self.name)
            self.failure = repr(error)
            return []
        self.failure = None
        return predictions

    def is_unreliable(self, horizon_min: int) -> bool | None:
        """By the live score or, until there is one, by the held-out days of its training. None with neither."""
        live = self.scoreboard.is_losing(horizon_min)
        return self._lost_in_validation.get(horizon_min) if live is None else live
