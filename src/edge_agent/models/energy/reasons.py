"""Which sensors weighed most on an answer. Each is summed out in turn, to see how far the answer moves."""

from collections.abc import Sequence
from math import isfinite, nan

import numpy as np

from edge_agent.core.payloads import Reason
from edge_agent.features.inputs import Input
from edge_agent.table import Floats

MOST_REASONS = 3
_LEAST_WEIGHT = 0.005


class Reasons:
    """A source is a sensor with all inputs that come from it, or a part of the calendar."""

    def __init__(self, inputs: Sequence[Input], intervals: int) -> None:
        # The first column of a source holds its present value, or for the calendar the nearest one.
        column_of: dict[str, int] = {}
        for column, each in sorted(enumerate(inputs), key=lambda pair: pair[1].seconds):
            column_of.setdefault(each.source, column)
        self._sources = list(column_of.items())
        self._gaps = np.array([[nan if each.source == name else 0 for each in inputs] for name in (None, *column_of)])
        self._others = 1 - np.eye(intervals)

    def copies(self, row: Floats) -> Floats:
        """The row, and then a copy for each source in which that one is missing."""
        return np.asarray(row + self._gaps)

    def strongest(self, row: Floats, posteriors: Floats, expected: Floats) -> list[list[Reason]]:
        """For each horizon, from the (horizons, copies, intervals) posteriors and the (horizons, copies) demands.

        A source's weight is how far the log odds of the likeliest interval fall without it.
        """
        chances = np.maximum(posteriors, 1e-300)
        odds = (chances / (chances @ self._others))[np.arange(len(chances)), :, chances[:, 0].argmax(axis=1)]
        log_odds = np.log(odds)
        weights, effects = log_odds[:, :1] - log_odds[:, 1:], expected[:, :1] - expected[:, 1:]
        orders = (-np.abs(weights)).argsort(kind="stable")
        return [self._first(row, *own) for own in zip(orders.tolist(), weights.tolist(), effects.tolist(), strict=True)]

    def _first(self, row: Floats, order: list[int], weights: list[float], effects: list[float]) -> list[Reason]:
        reasons: list[Reason] = []
        for source in order:
            if len(reasons) == MOST_REASONS or abs(weights[source]) < _LEAST_WEIGHT:
                break
            name, column = self._sources[source]
            if isfinite(value := row.item(column)):
                weight, effect = round(weights[source], 2), round(effects[source], 2)
                reasons.append({"sensor": name, "value": round(value, 4), "weight": weight, "effect": effect})
        return reasons
