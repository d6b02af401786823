"""Stores what the daemon knows and has said: its memory, alerts, predictions and scores."""

from collections.abc import Iterator, Mapping
from functools import partial
from math import isfinite
from typing import Any

import structlog

from edge_agent.core.memory import Memory, as_json
from edge_agent.core.payloads import subjects_of
from edge_agent.core.times import MINUTE, parse_time
from edge_agent.daemon.scoreboard import Scoreboard, Waiting
from edge_agent.history import journal
from edge_agent.history.journal import PastAlert, Totals
from edge_agent.history.recorder import Recorder
from edge_agent.publish.messages import horizon_name
from edge_agent.publish.tick import Tick

log = structlog.get_logger()


class Keeper:
    """It outlives reloads. To spare the card it saves every quarter hour, when an alert changes, and on a stop."""

    def __init__(self, recorder: Recorder) -> None:
        self.memory = Memory(recorder.recall)
        self._recorder = recorder
        self._active = self.memory.keep("active alerts", dict[str, list[str]])
        self._scoreboards: dict[str, Scoreboard] = {}
        self._predictions: Totals = {}
        self._scores: Totals = {}
        self._totals_from: float | None = None
        self._last_tick = 0.0
        self._is_trusted = self._has_stepped = False

    def scoreboard(self, model: str, subject: str, period: float) -> Scoreboard:
        """The model's scores, which go on for as long as `subject` stays the same."""
        board = self._scoreboards.get(model)
        if not board or board.subject != subject:
            board = self._scoreboards[model] = Scoreboard(period, self.memory, model, subject)
            board.take_up(Waiting(*each) for each in self._recorder.unscored.pop(f"{model} {subject}", ()))
        board.period = period
        return board

    def follow_clock(self, step: float) -> None:
        self._save_totals()
        self._has_stepped = True
        for board in self._scoreboards.values():
            board.follow_clock(step)

    def note(self, tick: Tick, began: Mapping[str, Mapping[str, float]]) -> None:
        """`began` has, for some alerts, when the fault of each of their subjects began."""
        time, last = tick.frame.time, self._last_tick
        self._last_tick, self._is_trusted = time, tick.frame.clock_trusted
        is_due = time // journal.STEP != last // journal.STEP
        if is_due:
            self._save_totals()
        if self._is_trusted:  # Otherwise nothing can be placed in time.
            is_due |= self._note_alerts(time, tick.messages["alerts"], began)
            if time // MINUTE != last // MINUTE:
                self._add_to_totals(tick)
        if is_due:
            self._save_state()

    def stop(self) -> None:
        self._save_totals()
        self._save_state()

    def _note_alerts(self, time: float, alerts: Mapping[str, Any], began: Mapping[str, Mapping[str, float]]) -> bool:
        """Returns whether any began or ended."""
        active = {
            name: subjects_of(alert) or [""]
            for name, alert in alerts.items()
            if isinstance(alert, dict) and alert["state"] == "active"
        }
        if active == self._active:
            return False
        before, now = set(_pairs(self._active)), set(_pairs(active))
        for name, subject in before - now:
            self._recorder.change(partial(journal.end_alert, name=name, subject=subject, time=time))
        for name, subject in now - before:
            since = time if name in self._active else parse_time(alerts[name]["since"], "UTC")
            alert = PastAlert(name, subject, began.get(name, {}).get(subject, since), None, alerts[name]["detail"])
            self._recorder.change(partial(journal.begin_alert, alert=alert))
        self._active.clear()
        self._active.update(active)
        return True

    def _add_to_totals(self, tick: Tick) -> None:
        self._totals_from = self._totals_from or tick.frame.time
        for topic, prediction in tick.predictions.items():
            for name, labels, value in prediction.gauges():
                _add(self._predictions, "/".join([topic, name, *labels.values()]), value)
        for model, board in self._scoreboards.items():
            for horizon, loss in board.just_scored:
                values = loss.loss, loss.baseline_loss, loss.hit, loss.baseline_hit
                for name, value in zip(("loss", "baseline_loss", "accuracy", "baseline_accuracy"), values, strict=True):
                    _add(self._scores, f"{model}/{horizon_name(horizon)}/{name}", value)
            board.just_scored = []

    def _save_totals(self) -> None:
        if self._totals_from and self._predictions:
            self._recorder.change(
                partial(journal.add_totals, time=self._totals_from, predictions=self._predictions, scores=self._scores)
            )
        self._predictions, self._scores, self._totals_from = {}, {}, None

    def _save_state(self) -> None:
        try:
            self._recorder.remember_all(self.memory.changes())
            if self._is_trusted:
                self._save_waiting()
        except Exception:  # The tick matters more.
            log.exception("the state could not be saved")

    def _save_waiting(self) -> None:
        if self._has_stepped:
            self._has_stepped = False
            self._recorder.change(journal.forget_waiting)
        waiting = {f"{model} {board.subject}": board.take_unstored() for model, board in self._scoreboards.items()}
        if dues := [each.due for own in waiting.values() for each in own]:
            data = as_json(waiting)
            self._recorder.change(partial(journal.add_waiting, now=self._last_tick, last_due=max(dues), data=data))


def _pairs(subjects: Mapping[str, list[str]]) -> Iterator[tuple[str, str]]:
    return ((name, subject) for name, own in subjects.items() for subject in own)


def _add(totals: Totals, name: str, value: float | None) -> None:
    if value is not None and isfinite(value):
        total, count = totals.get(name, (0, 0))
        totals[name] = round(total + float(value), 5), count + 1
