"""The `auto` classifier at work: committees of small KDB networks, pooled and calibrated.

A member has the interval and `DEPTH` two-state nodes, each saying whether one input is at or above a cut. Every
node's parents are the interval and the nodes before it. A member is so small that its exact posterior is worked out
beforehand for every pattern of gaps, so a frame costs one gather whatever is missing.

A committee's answer is `prior × Π (member's posterior / prior) ^ member's weight`, normalised, and then mixed with a
`floor` share of the uniform distribution.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from math import exp
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from edge_agent.bayes.network import Network, normalised
from edge_agent.features.inputs import Input
from edge_agent.models.energy.predictor import Member, Values, source
from edge_agent.table import Floats, Ints
from edge_agent.times import MINUTE

DEPTH = 4
GAP = 2
"""A node's state where its input is missing; 0 is below the cut, and 1 at or above it."""
STRIDES = 3.0 ** np.arange(DEPTH)[::-1]
PATTERNS = 3**DEPTH
METER_FRESH = 20 * MINUTE
"""Once the meter has been silent for this long, forecasts come from committees that never saw it."""

_ROWS_AT_ONCE = 4096


def with_gaps(joint: Floats) -> Floats:
    """From (..., 2, 2, ...) over a member's nodes to (..., PATTERNS), where a gap sums its node out."""
    for axis in range(-DEPTH, 0):
        joint = np.concatenate([joint, joint.sum(axis, keepdims=True)], axis)
    return joint.reshape(*joint.shape[:-DEPTH], PATTERNS)


def node_states(values: NDArray[np.floating], cuts: NDArray[np.floating]) -> NDArray[np.uint8]:
    states = (values >= cuts).view(np.uint8)
    states[~np.isfinite(values)] = GAP
    return states


@dataclass(frozen=True)
class Committee:
    columns: Ints
    """(members, DEPTH): the input of each node."""
    cuts: Floats
    """(members, DEPTH)"""
    joints: Floats
    """(members, intervals, 2, 2, ...): each member's joint distribution, which is the product of its tables."""
    weights: Floats
    prior: Floats
    floor: float

    def votes(self) -> Floats:
        """(members, PATTERNS, intervals): terms whose sum over the members is the log of the pooled posterior."""
        posteriors = normalised(with_gaps(self.joints).transpose(0, 2, 1))
        return self.weights[:, None, None] * np.log(posteriors / self.prior) + np.log(self.prior) / len(self.joints)

    def first(self, members: int) -> Self:
        kept = slice(members)
        return replace(
            self, columns=self.columns[kept], cuts=self.cuts[kept], joints=self.joints[kept], weights=self.weights[kept]
        )

    def posteriors(self, values: Floats, votes: Floats | None = None) -> Floats:
        """For each row of a (rows, inputs) matrix. `votes` saves working them out again."""
        votes = self.votes() if votes is None else votes
        totals = np.zeros((len(values), len(self.prior)))
        strides = STRIDES.astype(np.uint8)[:, None]
        for start in range(0, len(values), _ROWS_AT_ONCE):
            by_input = np.ascontiguousarray(values[start : start + _ROWS_AT_ONCE].T)
            total = totals[start : start + _ROWS_AT_ONCE]
            for columns, cuts, table in zip(self.columns, self.cuts[:, :, None], votes, strict=True):
                total += table.take((node_states(by_input[columns], cuts) * strides).sum(0, np.uint8), 0)
        return floored(softmax(totals), self.floor)

    def network(self, member: int) -> Network:
        joint = self.joints[member]
        tables = [normalised(joint.sum(axis=tuple(range(node + 1, DEPTH + 1)))) for node in range(DEPTH + 1)]
        return Network([range(node) for node in range(DEPTH + 1)], tables)

    def check(self, inputs: int, classes: int) -> None:
        shapes = (self.columns.shape, self.cuts.shape, self.joints.shape, self.weights.shape, self.prior.shape)
        nodes = (len(self.columns), DEPTH)
        if shapes != (nodes, nodes, (nodes[0], classes, *[2] * DEPTH), nodes[:1], (classes,)) or not nodes[0]:
            raise ValueError("a committee's arrays don't fit together")
        if self.columns.dtype.kind != "i" or self.columns.min() < 0 or self.columns.max() >= inputs:
            raise ValueError("a network reads an unknown input")
        totals = [self.prior.sum(), *self.joints.reshape(nodes[0], -1).sum(axis=1)]
        if min(self.joints.min(), self.prior.min()) < 1e-100 or not np.allclose(totals, 1):
            raise ValueError("a table doesn't hold probabilities")
        if not (0 <= self.weights.min() <= self.weights.max() <= 1 and 0 < self.floor < 1):
            raise ValueError("a committee's calibration is out of range")


def softmax(scores: Floats, axis: int = -1) -> Floats:
    odds = np.exp(scores - scores.max(axis, keepdims=True))
    return np.asarray(odds / odds.sum(axis, keepdims=True))


def floored(posteriors: Floats, floor: float) -> Floats:
    return np.asarray((1 - floor) * posteriors + floor / posteriors.shape[-1])


class _Sitting:
    """Some committees, laid out to answer one frame with one gather."""

    def __init__(self, committees: Sequence[Committee], first_rows: Sequence[int], votes: Floats) -> None:
        sizes = [len(each.columns) for each in committees]
        self._columns = np.concatenate([each.columns for each in committees]).T.copy()
        self._cuts = np.concatenate([each.cuts for each in committees]).T.copy()
        self._rows = np.concatenate([row + PATTERNS * np.arange(n) for row, n in zip(first_rows, sizes, strict=True)])
        self._belongs = np.repeat(np.eye(len(sizes)), sizes, axis=1)
        self._floors = [each.floor for each in committees]
        self._votes = votes

    def posteriors(self, values: Floats) -> Floats:
        patterns = STRIDES.dot(node_states(values.take(self._columns), self._cuts))
        scores = self._belongs.dot(self._votes.take(self._rows + patterns.astype(np.intp), 0))
        answers = []
        for logs, floor in zip(scores.tolist(), self._floors, strict=True):  # Quicker than numpy on so few numbers.
            peak = max(logs)
            odds = [exp(log - peak) for log in logs]
            scale, least = (1 - floor) / sum(odds), floor / len(odds)
            answers.append([least + scale * each for each in odds])
        return np.array(answers)


class Committees:
    """For each horizon a committee, and for each forecast a second one that does without the meter."""

    def __init__(
        self, inputs: Sequence[Input], target: str, usual: Sequence[Committee], unmetered: Mapping[int, Committee]
    ) -> None:
        self._inputs = inputs
        self._usual, self._unmetered = usual, unmetered
        self._all = [*usual, *unmetered.values()]
        self._stand_ins = list(range(len(usual)))
        for number, place in enumerate(unmetered, len(usual)):
            self._stand_ins[place] = number
        signs = (Input("value", target), Input("mean", target, METER_FRESH))
        self._meter = [column for column, each in enumerate(inputs) if each in signs]
        self._sources = list(dict.fromkeys(map(source, inputs)))
        self._source_of = np.array([self._sources.index(source(each)) for each in inputs])

        self._flat = np.concatenate([each.votes().reshape(-1, len(each.prior)) for each in self._all])
        self._first_rows = np.cumsum([0, *(PATTERNS * len(each.columns) for each in self._all)]).tolist()
        self._sittings: dict[tuple[int | None, bool], _Sitting] = {}

    def posterior(self, values: Values, place: int) -> Floats:
        posterior: Floats = self._answer(np.asarray(values, dtype=float), place)[0]
        return posterior

    def at_every_horizon(self, values: Values) -> Floats:
        return self._answer(np.asarray(values, dtype=float), None)

    def posteriors(self, values: Floats, place: int) -> Floats:
        metered = np.isfinite(values[:, self._meter]).any(axis=1)
        posteriors = np.empty((len(values), self._flat.shape[1]))
        for is_metered in (True, False):
            number, rows = self._number(place, is_metered), metered == is_metered
            posteriors[rows] = self._all[number].posteriors(values if rows.all() else values[rows], self._votes(number))
        return posteriors

    def evidence(self, values: Floats, place: int, interval: int) -> dict[str, float]:
        number = self._number(place, self._is_metered(values))
        committee = self._all[number]
        states = node_states(values[committee.columns], committee.cuts)
        # Row 0 has every input, and row s + 1 lacks source s.
        lost = self._source_of[committee.columns] == np.arange(-1, len(self._sources))[:, None, None]
        patterns = (np.where(lost, GAP, states) @ STRIDES).astype(np.intp)
        rows = self._first_rows[number] + PATTERNS * np.arange(len(states)) + patterns
        chance = floored(softmax(np.ones(len(states)) @ self._flat.take(rows, 0)), committee.floor)[:, interval]
        log_odds = np.log(chance / (1 - chance))
        return dict(zip(self._sources, (log_odds[0] - log_odds[1:]).tolist(), strict=True))

    def members(self, place: int) -> list[Member]:
        committee = self._usual[place]
        return [
            Member(committee.network(number), [self._inputs[column] for column in columns], cuts[:, None].tolist())
            for number, (columns, cuts) in enumerate(zip(committee.columns, committee.cuts, strict=True))
        ]

    def _answer(self, values: Floats, place: int | None) -> Floats:
        key = place, self._is_metered(values)
        if key not in self._sittings:
            numbers = [self._number(each, key[1]) for each in (range(len(self._usual)) if place is None else [place])]
            first_rows = [self._first_rows[number] for number in numbers]
            self._sittings[key] = _Sitting([self._all[number] for number in numbers], first_rows, self._flat)
        return self._sittings[key].posteriors(values)

    def _is_metered(self, values: Floats) -> bool:
        return any(values.item(column) * 0 == 0 for column in self._meter)

    def _number(self, place: int, is_metered: bool) -> int:
        return place if is_metered else self._stand_ins[place]

    def _votes(self, number: int) -> Floats:
        rows = self._flat[self._first_rows[number] : self._first_rows[number + 1]]
        return rows.reshape(-1, PATTERNS, rows.shape[1])

    def dump(self) -> dict[str, NDArray[Any]]:
        labels = [
            *(f"usual_{place}" for place in range(len(self._usual))),
            *(f"unmetered_{p}" for p in self._unmetered),
        ]
        return {
            f"{label}_{field.name}": np.asarray(getattr(committee, field.name))
            for label, committee in zip(labels, self._all, strict=True)
            for field in fields(Committee)
        }

    @classmethod
    def restore(
        cls,
        inputs: Sequence[Input],
        target: str,
        horizons: Sequence[int],
        classes: int,
        arrays: Mapping[str, NDArray[Any]],
    ) -> Self:
        def read(label: str) -> Committee:
            columns, cuts, joints, weights, prior, floor = (
                arrays[f"{label}_{each.name}"] for each in fields(Committee)
            )
            committee = Committee(columns, cuts, joints, weights, prior, floor.item())
            committee.check(len(inputs), classes)
            return committee

        usual = [read(f"usual_{place}") for place in range(len(horizons))]
        unmetered = {place: read(f"unmetered_{place}") for place, minutes in enumerate(horizons) if minutes}
        return cls(inputs, target, usual, unmetered)
