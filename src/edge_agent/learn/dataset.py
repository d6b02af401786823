"""The rows that a model learns from: their answers, weights, samples, split and folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from edge_agent.core.times import DAY, MINUTE
from edge_agent.features.inputs import Features
from edge_agent.learn.held import held_lengths, known_by_then
from edge_agent.learn.validation import day_blocks, future, later_days
from edge_agent.table import Floats, Ints, Mask, Table

MIN_ROWS = 24
MAX_ROWS = 16_000
HALF_WEIGHT_DAYS = 3
OLD_WEIGHT = 0.01
"""What the oldest rows still weigh beside today's, so that last winter is not forgotten."""

_ENOUGH = 3 * DAY


@dataclass(frozen=True)
class TrainingSet:
    """Some rows of a table, oldest first, at which every target is known now and `horizon` minutes later."""

    table: Table
    targets: tuple[str, ...]
    step: float
    """The usual number of seconds between the targets' readings."""
    rows: Ints
    days: Ints
    stands_for: Floats
    """How many of the table's rows each one stands for."""
    values: Floats
    """(rows, inputs), once `with_inputs` has computed them."""
    held: Floats
    """For each row of the table, the seconds of the interval whose mean a target holds there, or 0."""
    known: Table
    """The table as a forecast may read it."""
    horizon: int = 0
    features: Features | None = None

    @classmethod
    def of(cls, table: Table, targets: Sequence[str], step: float | None = None) -> Self:
        rows = np.flatnonzero(np.all([np.isfinite(table.columns[name]) for name in targets], axis=0))
        step = step or table.select(()).rows(rows).step()
        held = reduce(np.maximum, (held_lengths(table, name) for name in targets))
        known = known_by_then(table, targets)
        each_row = rows, table.days()[rows], np.ones(len(rows)), np.empty((len(rows), 0))
        return cls(table, tuple(targets), step, *each_row, held, known)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def times(self) -> Floats:
        return self.table.times[self.rows]

    @property
    def days_of_readings(self) -> float:
        return len(self) * self.step / DAY

    @property
    def resolution(self) -> float:
        """The seconds between the targets' own values. A few days of readings outweigh any number of held means."""
        lengths = np.sort(self.held[self.rows])
        return max(self.step, float(lengths[min(len(self) // 2, int(_ENOUGH / self.step))]))

    @cached_property
    def answers(self) -> Floats:
        """(rows, targets): what the targets read at the horizon."""
        return np.column_stack([future(self.table, name, self.horizon, self.step, self.rows) for name in self.targets])

    def column(self, name: str) -> Floats:
        """What a sensor read at each row."""
        return self.table.columns[name][self.rows]

    def latest(self, target: str) -> Floats:
        """What a forecast at each row knows of a target."""
        known = self.known.columns[target][self.rows]
        return np.where(np.isnan(known), self.column(target), known)

    def with_inputs(self, features: Features) -> Self:
        values = features.compute(self.known if self.horizon else self.table, self.rows)
        return replace(self, values=values, features=features)

    def take(self, index: slice | Mask | Ints) -> Self:
        if isinstance(index, np.ndarray) and index.dtype == bool and index.all():
            return self
        parts = {name: getattr(self, name)[index] for name in ("rows", "days", "stands_for", "values")}
        return replace(self, **parts)

    def ahead(self, horizon: int) -> Self:
        """The rows whose answer that many minutes later is known, and is not inside the interval that they read."""
        moved = replace(self, horizon=horizon)
        if not horizon:
            return moved
        moved = moved.take(~np.isnan(moved.answers.sum(axis=1)) & (self.held[self.rows] <= horizon * MINUTE))
        return moved.with_inputs(self.features) if self.features and self.known is not self.table else moved

    def split(self) -> tuple[Self, Self] | None:
        """The earlier and the later days, if there are both. No earlier row has its answer in the later days."""
        start, times = int((~later_days(self.days)).sum()), self.times
        if start == len(self):
            return None
        end = int(times.searchsorted(times[start] - self.horizon * MINUTE))
        return (self.take(slice(end)), self.take(slice(start, None))) if end >= MIN_ROWS // 2 else None

    def folds(self, most: int) -> list[Mask]:
        """The rows of each run of whole days, to be held out in turn."""
        blocks = day_blocks(self.days, most)
        return [blocks == number for number in range(blocks[-1] + 1)]

    def weights(self, half_weight_days: float = HALF_WEIGHT_DAYS) -> Floats:
        """Recent days weigh more. An ordinary five-minute row weighs 1, as rows a minute apart tell little more."""
        weights = self.stands_for * self._recency(half_weight_days)
        worth = min(len(self), self.stands_for.sum() * self.step / (5 * MINUTE))
        return np.asarray(weights * worth / weights.sum())

    def sampled(self, most: int = MAX_ROWS) -> Self:
        """About `most` rows at most, denser in recent days, so that ten years take as long to learn as two months."""
        if len(self) <= most:
            return self
        recency = self._recency(HALF_WEIGHT_DAYS)
        chances = (recency * most / recency.sum()).clip(max=1)
        kept = np.random.default_rng(0).random(len(self)) < chances
        return replace(self, stands_for=self.stands_for / chances).take(kept)

    def resampled(self, most: int, half_life_days: float) -> Self:
        """For a fit that takes no weights: recent rows are drawn more often, and may repeat."""
        weight = np.cumsum(0.5 ** (self._ages() / half_life_days) + OLD_WEIGHT)
        count = min(len(self), most)
        # Uneven steps keep the sample from falling on the same hours of each day.
        steps = np.arange(count) + np.random.default_rng(0).random(count)
        return self.take(weight.searchsorted(steps / count * weight[-1]))

    def _recency(self, half_weight_days: float) -> Floats:
        return OLD_WEIGHT + 1 / (1 + self._ages() / half_weight_days)

    def _ages(self) -> Ints:
        """In recorded days, so that a long outage doesn't make everything before it old."""
        recorded = np.cumsum(np.diff(self.days, prepend=self.days[0]) > 0)
        return np.asarray(recorded[-1] - recorded)
