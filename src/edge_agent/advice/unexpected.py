"""The alert for demand that the sensors don't explain, and the spans that it keeps out of training."""

import math
from typing import NamedTuple

from edge_agent.advice.latch import Latch, Moment, Timing
from edge_agent.models.base import Prediction
from edge_agent.payloads import Alert
from edge_agent.times import DAY, HOUR, MINUTE

SUSTAINED = HOUR
"""The load model reports the excess that has lasted this long."""
UNEXPECTED_TIMING = Timing(raise_after=0, clear_after=30 * MINUTE, calm=0.5)
"""The level is the lasting excess divided by the noticeable load."""
WITHHOLD_AT_MOST = 2 * DAY
WITHHOLD_WITHIN = 30 * DAY
_PIECE = 15 * MINUTE


class Exclusion(NamedTuple):
    start: float
    end: float
    sensors: tuple[str, ...]
    reason: str


class UnexpectedDemand:
    def __init__(self) -> None:
        self._latch = Latch(UNEXPECTED_TIMING)
        self._raised_by = math.inf
        """The noticeable kW when the alert was raised; negative if the meter was below."""
        self._withheld_to: float | None = None
        self._withheld: list[Exclusion] = []

    def step(self, now: Moment, prediction: Prediction | None) -> tuple[Alert, list[Exclusion]]:
        judged = prediction if prediction and prediction["level"] is not None else None
        self._latch.update(now, self._strength(judged["level"], judged["noticeable"]) if judged else None)
        detail = f"The meter stays {'above' if self._raised_by > 0 else 'below'} what the sensors explain."
        unknown = "The last hour's readings or the clock are missing, or conditions are unlike those that were learned."
        alert = self._latch.alert(detail, unknown if prediction else "There is no model of the demand yet.")
        if not judged:
            return alert, []
        alert["excess_kw"] = round(judged["excess"], 3)
        alert["noticeable_kw"] = round(judged["noticeable"], 3)
        return alert, self._withhold(now.time, judged)

    def _strength(self, level: float, noticeable: float) -> float:
        """A fault that was noticed at a quiet hour is not over just because a busy hour would have hidden it."""
        if self._latch.since is None or (abs(level) >= 1 and level * self._raised_by < 0):
            self._raised_by = math.copysign(noticeable, level)
        return max(abs(level), level * noticeable / self._raised_by)

    def _withhold(self, time: float, prediction: Prediction) -> list[Exclusion]:
        """Exclude the alerted time piece by piece, so that neither a restart nor a training finds much left."""
        is_active = self._latch.since is not None
        start = self._withheld_to
        if start is None or not time - 2 * SUSTAINED <= start <= time:
            start = time - SUSTAINED if is_active else None
        if start is None or (is_active and time - start < _PIECE):
            return []
        self._withheld_to = time if is_active else None
        # The model has counted what was withheld before its training, which is how the cap outlives a restart.
        self._withheld = [span for span in self._withheld if span.end > prediction["counted_to"]]
        spent = prediction["withheld"] + sum(span.end - span.start for span in self._withheld)
        end = min(time, start + WITHHOLD_AT_MOST - spent)
        if end <= start:
            return []
        self._withheld.append(Exclusion(start, end, prediction["sensors"], "unexpected demand"))
        return self._withheld[-1:]
