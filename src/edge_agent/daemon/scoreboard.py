"""Scoring each prediction when its truth arrives, beside a baseline."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

from edge_agent.core.memory import Memory
from edge_agent.core.payloads import LiveScore
from edge_agent.core.times import HOUR, MINUTE
from edge_agent.learn.card import is_losing
from edge_agent.models.adaptation import Adaptation, Width
from edge_agent.models.predictions import Loss, Prediction
from edge_agent.table import Frame

WINDOW_HOURS = 72
HOURS_TO_JUDGE = 24  # A whole daily cycle: a baseline often wins through a quiet night.


class Waiting(NamedTuple):
    due: float
    horizon_min: int
    prediction: Prediction | dict[str, Any]
    """Only its fields, if it was made before the daemon started."""


class _Sums(NamedTuple):
    """Over the predictions that came due in one hour."""

    scored: int = 0
    loss: float = 0
    baseline_loss: float = 0
    hits: int = 0
    baseline_hits: int = 0


def _total(hours: Iterable[_Sums]) -> _Sums:
    return _Sums(*map(sum, zip(*hours, strict=True)))


@dataclass
class _Present:
    subject: str = ""
    minute: float = -inf
    sums: dict[int, _Sums] = field(default_factory=dict)
    latest: dict[int, Loss] = field(default_factory=dict)


class Scoreboard:
    """Rolling scores for each horizon, over the last hours in which the daemon ran, whatever the clock did."""

    def __init__(self, period: float, memory: Memory | None = None, name: str = "", subject: str = "") -> None:
        """`subject` stands for what is judged. The scores kept under `name` go on only while it stays the same."""
        memory = memory or Memory()
        self.period = period
        self.just_scored: list[tuple[int, Loss]] = []
        """What the last call to `record` scored, with each one's horizon."""
        # Two parts, so that the large one is written only once an hour.
        self._past = memory.keep(f"scores of {name}", dict[int, list[_Sums]])
        self._present = memory.keep(f"scores of {name} this hour", _Present)
        self.widths = memory.keep(f"bands of {name}", dict[str, Width])
        if self._present.subject != subject:
            self.widths.clear()
            self._past.clear()
            vars(self._present).update(vars(_Present(subject)))
        self._waiting: defaultdict[int, list[Waiting]] = defaultdict(list)
        self._stored_to: dict[int, float] = {}
        self.scores: dict[int, LiveScore] = {}
        self._losing: dict[int, bool] = {}
        self._update_scores()

    @property
    def subject(self) -> str:
        return self._present.subject

    def record(self, frame: Frame, predictions: Sequence[Prediction], adaptation: Adaptation | None = None) -> None:
        """Keep these predictions, and score those that have come due. Once a minute is enough."""
        present, minute = self._present, frame.time // MINUTE
        self.just_scored = []
        if minute == present.minute:
            return
        if frame.time // HOUR != present.minute * MINUTE // HOUR:
            for horizon in present.latest:
                hours = [*self._past.get(horizon, ()), present.sums.pop(horizon, _Sums())]
                self._past[horizon] = hours[1 - WINDOW_HOURS :]
        present.minute = minute
        for prediction in predictions:
            horizon = prediction.horizon_min
            waiting = self._waiting[horizon]
            insort(waiting, Waiting(frame.time + horizon * MINUTE, horizon, prediction), key=_due)
            while waiting and waiting[0].due // MINUTE <= minute:
                self._score(waiting.pop(0), frame, type(prediction), adaptation)
        self._update_scores()

    def forget_from(self, time: float) -> None:
        """Take back the scores from this time's hour on."""
        self._waiting.clear()
        self.widths.clear()
        self._present.sums.clear()
        if self._past:
            earlier_hours = int(max(0, self._present.minute * MINUTE // HOUR - max(time, 0) // HOUR))
            for hours in self._past.values():
                taken = min(earlier_hours, len(hours))
                hours[len(hours) - taken :] = [_Sums()] * taken
        self._update_scores()

    def is_losing(self, horizon_min: int) -> bool | None:
        """None until a day's worth of hours has been scored."""
        return self._losing.get(horizon_min)

    def take_unstored(self) -> list[Waiting]:
        """The waiting predictions that no earlier call gave."""
        stored_to = self._stored_to
        self._stored_to = {horizon: waiting[-1].due for horizon, waiting in self._waiting.items() if waiting}
        every = (each for waiting in self._waiting.values() for each in waiting)
        return [each for each in every if each.due > stored_to.get(each.horizon_min, -inf)]

    def take_up(self, stored: Iterable[Waiting]) -> None:
        """Go on waiting for what `take_unstored` gave before a restart."""
        for each in sorted(stored, key=_due):
            if each.due // MINUTE > self._present.minute:
                self._waiting[each.horizon_min].append(each)
        self.take_unstored()

    def follow_clock(self, step: float) -> None:
        """Move what was made on the clock before its step. All that waits must then be stored again."""
        self._stored_to = {}
        for waiting in self._waiting.values():
            moved = (each._replace(due=each.due + step * isinstance(each.prediction, Prediction)) for each in waiting)
            waiting[:] = sorted(moved, key=_due)

    def _score(self, waiting: Waiting, frame: Frame, kind: type[Prediction], adaptation: Adaptation | None) -> None:
        due, horizon, prediction = waiting
        if frame.time - due >= max(self.period, MINUTE):
            return
        loss = None
        foreign = () if isinstance(prediction, Prediction) else (TypeError, KeyError)
        with suppress(*foreign):  # Another release stored other fields.
            made = prediction if isinstance(prediction, Prediction) else kind(**prediction)
            loss = made.score(frame.values)
            if adaptation:
                adaptation.observe(horizon, made["values"], frame.values, self.widths)
        if loss:
            one = _Sums(1, loss.loss, loss.baseline_loss, bool(loss.hit), bool(loss.baseline_hit))
            self._present.sums[horizon] = _total([self._present.sums.get(horizon, _Sums()), one])
            self._present.latest[horizon] = loss
            self.just_scored.append((horizon, loss))

    def _update_scores(self) -> None:
        self.scores, self._losing = {}, {}
        for horizon, latest in self._present.latest.items():
            hours = [*self._past.get(horizon, ()), self._present.sums.get(horizon, _Sums())]
            count, *sums = _total(hours)
            if count:
                loss, baseline_loss, hits, baseline_hits = (round(float(each) / count, 4) for each in sums)
                self.scores[horizon] = {
                    "count": count,
                    "metric": latest.metric,
                    "loss": loss,
                    "baseline": latest.baseline,
                    "baseline_loss": baseline_loss,
                    "accuracy": None if latest.hit is None else hits,
                    "baseline_accuracy": None if latest.baseline_hit is None else baseline_hits,
                }
                if sum(hour.scored > 0 for hour in hours) >= HOURS_TO_JUDGE:
                    self._losing[horizon] = is_losing(loss, baseline_loss)


def _due(waiting: Waiting) -> float:
    return waiting.due
