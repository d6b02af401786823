"""A model trained on the earlier days of a table, and what it says about the later ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.learn.held import known_by_then
from edge_agent.learn.outliers import without_wild_readings
from edge_agent.learn.validation import future
from edge_agent.models import kinds
from edge_agent.models.base import Model
from edge_agent.table import Floats, Ints, Table

Predictions = Mapping[int, Mapping[str, NDArray[Any]]]


@dataclass(frozen=True)
class Holdout:
    table: Table
    test_from: float
    model: Model

    @cached_property
    def training(self) -> Table:
        return self.table.between(end=self.test_from)

    @cached_property
    def test(self) -> Table:
        return self.table.between(self.test_from)

    @cached_property
    def step(self) -> float:
        return self.training.step()

    @cached_property
    def known(self) -> Table:
        """The table as a forecast may read it."""
        return known_by_then(self.table, self.model.card.targets)

    @cached_property
    def known_test(self) -> Table:
        return self.known.between(self.test_from)

    @cached_property
    def sane(self) -> "Holdout":
        """Without wild readings: one of them would swamp every RMSE, or spoil a baseline."""
        return replace(self, table=without_wild_readings(self.table, self.model.card.sensors)[0])

    @cached_property
    def predictions(self) -> Predictions:
        """For each horizon, the model's columns at the test rows."""
        return self.predict(np.arange(len(self.test)))

    def truth(self, target: str, horizon_min: int) -> Floats:
        """What each test row's prediction should have said."""
        return future(self.test, target, horizon_min, self.step)

    @property
    def sensors(self) -> tuple[str, ...]:
        """Those that the model reads in the test days."""
        card = self.model.card
        reads_targets = any(card.horizons) and not kinds.of(self.model).is_seldom_measured
        return *card.inputs, *(card.targets if reads_targets else ())

    def predict(self, rows: Ints, dead: Sequence[str] = ()) -> Predictions:
        """At some of the test rows, with the `dead` sensors missing throughout."""
        present = self._predict_from(self.table, rows, dead)
        if self.known is self.table:
            return present
        return {h: found if h else present[h] for h, found in self._predict_from(self.known, rows, dead).items()}

    def _predict_from(self, table: Table, rows: Ints, dead: Sequence[str]) -> Predictions:
        card = self.model.card
        seen = table.between(self.test_from - card.lookback)
        columns = dict(seen.columns) | {name: np.full(len(seen), np.nan) for name in dead}
        # Such a model starts from the latest measurement, which here would be the answer itself.
        for name in card.targets if kinds.of(self.model).is_seldom_measured else ():
            columns[name] = np.where(seen.times < self.test_from, columns[name], np.nan)
        return self.model.predict_rows(replace(seen, columns=columns), rows + len(seen) - len(self.test))
