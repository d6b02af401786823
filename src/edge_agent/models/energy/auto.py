"""Training the `auto` classifier: a committee for each need, calibrated on later days."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from edge_agent.features.demand import meter_now
from edge_agent.learn import boosting
from edge_agent.learn.committee import Committee, floored
from edge_agent.learn.dataset import TrainingSet
from edge_agent.learn.driver import TryOut
from edge_agent.learn.validation import log_losses
from edge_agent.models.energy import moves
from edge_agent.models.energy.ensemble import HorizonFit, Need, blended
from edge_agent.models.energy.levels import at_other_levels
from edge_agent.models.energy.method import IntervalMethod
from edge_agent.table import Floats

STANDARD_ERRORS = 2
"""By which a setting must beat the default, over the later days, to replace it."""
MOST_SCALED: dict[Need, float] = {"meter": 1.8, "sensors": 1.15, "clock": 1.8}
"""The meter shows a new level. The clock can't tell of a new season, so it learns to be unsure."""


class Setting(NamedTuple):
    members: int
    floor: float


_DEFAULT = Setting(80, boosting.DEFAULT_FLOOR)
_STAND_IN_MEMBERS = {"sensors": 80, "clock": 60}
_SIZES = range(40, boosting.MAX_MEMBERS + 1, 20)
_SETTINGS = [Setting(*pair) for pair in product(_SIZES, (0.001, 0.003, boosting.DEFAULT_FLOOR, 0.03))]


@dataclass(frozen=True)
class AutoMethod(IntervalMethod[HorizonFit]):
    setting: Setting = _DEFAULT

    def fit(self, data: TrainingSet) -> HorizonFit:
        need, *others = self._columns_by_need(data)
        own, own_moves = self._grow(data, need, self.setting.members)
        stand_ins = {other: self._grow(data, other, _STAND_IN_MEMBERS[other])[0] for other in others}
        return HorizonFit({need: replace(own, floor=self.setting.floor), **stand_ins}, own_moves, self._usual(data))

    def try_out(self, earlier: TrainingSet, later: TrainingSet) -> TryOut:
        """The later days choose the setting. For a fair score, each is answered with the choice of those before it."""
        need, *_ = self._columns_by_need(earlier)
        committee, own_moves = self._grow(earlier, need, boosting.MAX_MEMBERS)
        starts = own_moves.starts_and_ends(later.values)[0] if own_moves else None
        pooled = {size: replace(committee.first(size), floor=0).posteriors(later.values, starts) for size in _SIZES}
        answers = np.array([floored(pooled[members], floor) for members, floor in _SETTINGS])
        if usual := self._usual(earlier):
            second = usual.posteriors(later.values)
            answers = np.array([blended(each, second) for each in answers])
        day_of_row, labels = np.unique(later.days, return_inverse=True)[1], self.labels(later)
        totals = np.array([np.bincount(day_of_row, log_losses(each, labels)) for each in answers])
        losses = totals / np.bincount(day_of_row)
        favoured = np.array([_favoured(losses[:, :days]) for days in range(losses.shape[1] + 1)])
        posteriors = answers[favoured[day_of_row], np.arange(len(later))]
        return TryOut([posteriors], tuned=replace(self, setting=_SETTINGS[favoured[-1]]))

    def _columns_by_need(self, data: TrainingSet) -> dict[Need, Sequence[int]]:
        """The inputs of the horizon's own committee, then of each that stands in for it."""
        inputs, every = self.features.inputs, self.columns[data.horizon]
        unmetered = [column for column in every if inputs[column].sensor not in data.targets]
        clock = [column for column in every if not inputs[column].sensor]
        by_need: dict[Need, Sequence[int]] = {"meter": every} if data.horizon else {}
        if unmetered != clock:
            by_need["sensors"] = unmetered
        return by_need | {"clock": clock}

    def _usual(self, data: TrainingSet) -> Committee | None:
        if not data.horizon:
            return None
        columns = self.columns[data.horizon]
        examples = boosting.Examples(data.values, self.labels(data), data.weights())
        return boosting.grow(self.features.inputs, columns, data.targets[0], self.edges, examples, _DEFAULT.members)

    def _grow(self, data: TrainingSet, need: Need, members: int) -> tuple[Committee, moves.Moves | None]:
        inputs, (target,), columns = self.features.inputs, data.targets, self._columns_by_need(data)[need]
        values, labels = at_other_levels(data, inputs, self.edges, MOST_SCALED[need], with_loads=need == "meter")
        weights = data.weights()
        own_moves = starts = None
        if need == "meter":
            meter = [inputs.index(each) for each in meter_now(target) if each in inputs]
            hour = next(column for column in columns if inputs[column].kind == "hour")
            read = np.array([meter[0], meter[-1], hour])
            own_moves, starts = moves.learn(
                read, data.values, data.answers[:, 0], weights, np.array(self.edges), values
            )
        examples = boosting.Examples(values, labels, weights, starts)
        return boosting.grow(inputs, columns, target, self.edges, examples, members), own_moves


def _favoured(losses: Floats) -> int:
    """From (settings, days) losses. A few days can mislead, so each setting is judged by a pessimistic bound."""
    default, days = _SETTINGS.index(_DEFAULT), losses.shape[1]
    if days < 2:
        return default
    excess = losses - losses[default]
    bounds = excess.mean(axis=1) + STANDARD_ERRORS * excess.std(axis=1, ddof=1) / np.sqrt(days)
    return int(bounds.argmin()) if bounds.min() < 0 else default
