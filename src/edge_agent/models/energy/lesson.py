"""The rows that an energy model learns from."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edge_agent.features.inputs import Features, Input, max_age_for
from edge_agent.models.energy.intervals import Edges, label
from edge_agent.models.energy.recipe import EnergyRecipe
from edge_agent.models.validation import future, later_days
from edge_agent.table import Floats, Ints, Mask, Table
from edge_agent.times import MINUTE

MIN_ROWS = 24


class Rows(NamedTuple):
    """One horizon's rows, oldest first."""

    values: Floats
    times: Floats
    days: Ints
    stands_for: Floats
    """How many of the table's rows each one stands for."""
    now: Ints
    """The interval at the row's time."""
    then: Ints
    """The interval at the horizon."""

    def take(self, index: slice | Mask) -> "Rows":
        return Rows._make(part[index] for part in self)

    def without_values(self) -> "Rows":
        return self._replace(values=np.empty((len(self.times), 0)))

    def split(self, horizon_min: int) -> "tuple[Rows, Rows] | None":
        """The earlier and the later days, if there are both. No earlier row has its answer in the later days."""
        start = int((~later_days(self.days)).sum())
        if start == len(self.times):
            return None
        end = int(self.times.searchsorted(self.times[start] - horizon_min * MINUTE))
        return (self.take(slice(end)), self.take(slice(start, None))) if end >= MIN_ROWS // 2 else None


class Trial(NamedTuple):
    """What a model that learnt from the earlier rows said about the later ones."""

    earlier: Rows
    later: Rows
    posteriors: Floats


class Lesson:
    """The inputs of all horizons, computed once for the chosen rows of a table."""

    def __init__(
        self,
        table: Table,
        recipe: EnergyRecipe,
        edges: Edges,
        step: float,
        inputs: Mapping[int, Sequence[Input]],
        rows: Ints,
        stands_for: Floats,
    ) -> None:
        self.recipe, self.edges, self.step = recipe, edges, step
        self.classes = len(edges) + 1
        (self.target,) = recipe.target
        column_of = {
            each: column for column, each in enumerate(dict.fromkeys(e for own in inputs.values() for e in own))
        }
        self.columns = {horizon: [column_of[each] for each in own] for horizon, own in inputs.items()}
        """For each horizon, its inputs among the features."""
        self.features = Features(list(column_of), table.zone, max_age_for(step))
        self.values = self.features.compute(table, rows)
        self.labels = {h: label(future(table, self.target, h, step, rows), edges) for h in (0, *inputs)}
        """For each horizon, and for 0, the interval that came; -1 where it is unknown."""
        self._when = table.times[rows], table.days()[rows], stands_for

    def rows(self, horizon: int) -> Rows:
        """A copy of the rows whose answer is known."""
        return Rows(self.values, *self._when, self.labels[0], self.labels[horizon]).take(self.labels[horizon] >= 0)


def seen_states(features: Features, values: Floats) -> dict[str, tuple[int, ...]]:
    """The hours, weekdays and months of these rows, at the nearest horizon."""
    nearest = {each.kind: column for column, each in reversed(features.calendar)}
    return {kind: tuple(np.unique(values[:, column].astype(int)).tolist()) for kind, column in nearest.items()}
