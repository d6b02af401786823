"""A model that reads plans, at work. Its curve is made off the tick's thread, and each tick reads the latest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from edge_agent.core.times import HOUR, MINUTE, midnight
from edge_agent.daemon.background import Background
from edge_agent.daemon.plans import Planning
from edge_agent.learn.context import NotEnoughData
from edge_agent.models.base import Model
from edge_agent.models.load.draw import Draws
from edge_agent.models.outlook.curve import Curve
from edge_agent.models.outlook.model import STEP, OutlookModel
from edge_agent.models.outlook.past import LOOKBACK
from edge_agent.models.outlook.what_if import Workings
from edge_agent.models.predictions import Prediction
from edge_agent.plans.timeline import Plans, with_schedules
from edge_agent.publish.curve import curve_answer
from edge_agent.site import Site
from edge_agent.table import Floats, Frame, Table
from edge_agent.tariff.calendar import block_start

LEAST_PAUSE = 5
"""Seconds between two fits, however often a plan changes."""
OLDEST = 2 * HOUR


class _Basis(NamedTuple):
    """A curve is made again when any of these changes."""

    start: float
    model: OutlookModel
    plans: Plans
    learned: Draws


class Outlook:
    """It outlives the nightly swap of its model. `draws_of` gives what the load model knows of a meter."""

    def __init__(self, name: str, site: Site, planning: Planning, draws_of: Callable[[str], Draws | None]) -> None:
        self.answer: Prediction | None = None
        """For `<model>/curve`, as of the last tick."""
        self.workings: Workings | None = None
        self._site, self._planning, self._draws_of = site, planning, draws_of
        self._inputs = site.models[name].inputs
        self._background = Background(f"outlook {name}")
        self._asked: _Basis | None = None
        self._asked_at = -np.inf
        self._made: Curve | Exception | None = None
        self._shown: tuple[Curve, tuple[_Basis, float], Prediction] | None = None

    @property
    def lacks(self) -> str | None:
        """Why there is no curve yet. A model from a file still needs some days of this site's readings."""
        return str(made) if isinstance(made := self._made, NotEnoughData) else None

    def stop(self) -> None:
        self._background.stop()

    def wait(self) -> None:
        self._background.wait()

    def warm(self, model: Model, recent: Table, now: float) -> None:
        """Off the tick, so that the first tick with a model has a curve."""
        if not self._usable(now):
            self._asked = self._basis(model, now)
            self._make(self._asked, recent)

    def predict(self, model: Model, recent: Table, frame: Frame) -> Sequence[Prediction]:
        self.answer = None
        if not frame.clock_trusted:
            return model.answer_latest(recent, clock_trusted=False)
        basis, curve, made = self._basis(model, frame.time), self._usable(frame.time), self._made
        if basis != self._asked and self._background.is_idle and abs(frame.time - self._asked_at) >= LEAST_PAUSE:
            self._asked, self._asked_at = basis, frame.time
            self._background.submit(partial(self._make, basis, recent.rows(recent.times < basis.start)))  # A copy.
        if isinstance(made, Exception) and not isinstance(made, NotEnoughData):
            raise made.with_traceback(None)
        if not curve:
            return []
        readings = recent.between(basis.start).column(model.card.targets[0])
        occasion = basis, frame.time // MINUTE
        if not self._shown or self._shown[0] is not curve or self._shown[1] != occasion:
            ahead = curve.between(basis.start, midnight(basis.start, curve.zone, 2))
            ahead = _with_meter(ahead, readings, frame.time)
            tariff = self._site.tariff_of(model.card.targets[0])
            self._shown = curve, occasion, curve_answer(ahead, model.card, tariff, basis.plans)
        self.answer = self._shown[2]
        if np.isnan(readings[-1]):
            self.answer = replace(self.answer, missing=[*model.card.targets, *self.answer.missing])
        return basis.model.predictions(curve, recent)

    def _step(self, model: Model) -> float:
        tariff = self._site.tariff_of(model.card.targets[0])
        return tariff.window if tariff else STEP

    def _basis(self, model: Model, now: float) -> _Basis:
        assert isinstance(model, OutlookModel)
        start = block_start(now, self._step(model), model.card.zone)
        return _Basis(start, model, self._planning.current, self._draws_of(model.card.targets[0]) or model.draws)

    def _usable(self, now: float) -> Curve | None:
        made = self._made
        return made if isinstance(made, Curve) and 0 <= now - made.times[0] <= OLDEST else None

    def _make(self, basis: _Basis, recent: Table) -> None:
        start, model, plans, learned = basis
        site, step, target = self._site, self._step(model), model.card.targets[0]
        end = midnight(start + OLDEST, model.card.zone, 2)  # It must still reach tomorrow's end just after midnight.
        names = site.plans_for(target, self._inputs)
        try:
            plan, draws = plans.table(start, end, names), with_schedules(site.draws(learned))
            past_plans = self._planning.as_planned(start, LOOKBACK).select(names)
            outlook = partial(model.curve, recent, start=start, end=end, step=step, past_plans=past_plans, draws=draws)
            self.workings = Workings(outlook(plan), model.card, plan, draws, outlook)
            self._made = self.workings.curve
        except Exception as error:
            self._made = error


def _with_meter(curve: Curve, readings: Floats, now: float) -> Curve:
    """The meter outranks the model: the step in progress is its readings so far, and then about the latest one."""
    if np.isnan(readings[-1]):
        return curve
    passed, scenarios = (now - curve.times[0]) / curve.step, curve.scenarios.copy()
    rest = scenarios[:, 0] - scenarios[:, 0].mean() + readings[-1]
    first = passed * np.nanmean(readings) + (1 - passed) * rest
    scenarios[:, 0] = first.clip(min=0 if min(curve.scenarios.min(), np.nanmin(readings)) >= 0 else None)
    return replace(curve, scenarios=scenarios)
