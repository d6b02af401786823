"""A committee of small KDB networks, pooled and calibrated.

A member has the interval and `DEPTH` two-state nodes, each saying whether one input is at or above a cut. Every
node's parents are the interval and the nodes before it. A member is so small that its exact posterior is worked out
beforehand for every pattern of gaps.

A committee's answer is `prior × Π (member's posterior / prior) ^ member's weight`, normalised, and then mixed with a
`floor` share of the uniform distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np

from edge_agent.bayes.network import Network, normalised
from edge_agent.table import Floats, Ints

DEPTH = 4
GAP = 2
"""A node's state where its input is missing; 0 is below the cut, and 1 at or above it."""
STRIDES = (3 ** np.arange(DEPTH)[::-1]).astype(np.uint8)
PATTERNS = 3**DEPTH

_VOTES_AT_ONCE = 1 << 18  # So that the work on them stays in the processor's cache.
_MAX_LOG = 700  # Training stays under half of this.


def with_gaps(joint: Floats) -> Floats:
    """From (..., 2, 2, ...) over a member's nodes to (..., PATTERNS), where a gap sums its node out."""
    for axis in range(-DEPTH, 0):
        joint = np.concatenate([joint, joint.sum(axis, keepdims=True)], axis)
    return joint.reshape(*joint.shape[:-DEPTH], PATTERNS)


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

    @cached_property
    def votes(self) -> Floats:
        """(members * PATTERNS, intervals): terms whose sum over the members is the log of the pooled posterior."""
        posteriors = normalised(with_gaps(self.joints).transpose(0, 2, 1))
        pooled = self.weights[:, None, None] * np.log(posteriors / self.prior)
        return np.ascontiguousarray((pooled + np.log(self.prior) / len(self.joints)).reshape(-1, len(self.prior)))

    @cached_property
    def _panel(self) -> "Panel":
        return Panel([self])

    def first(self, members: int) -> Self:
        kept = slice(members)
        return replace(
            self, columns=self.columns[kept], cuts=self.cuts[kept], joints=self.joints[kept], weights=self.weights[kept]
        )

    def posteriors(self, values: Floats, starts: Floats | None = None) -> Floats:
        """For each row of a (rows, inputs) matrix. `starts` has a posterior for each, to take the prior's place."""
        odds = self._panel.odds(values)
        if starts is not None:
            odds *= starts / self.prior
        posteriors: Floats = self._panel.posteriors(odds)[0]
        return posteriors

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
        if self._largest_votes().sum() > _MAX_LOG:
            raise ValueError("a committee's odds could overflow")

    def _largest_votes(self) -> Floats:
        """A bound for each member. A gap mixes whole patterns' posteriors, so it is never surer than they are."""
        ratios = normalised(self.joints.reshape(*self.joints.shape[:2], -1).transpose(0, 2, 1)) / self.prior
        votes = self.weights * np.abs(np.log(ratios)).max(axis=(1, 2))
        return np.asarray(votes - np.log(self.prior.min()) / len(self.joints))


class Panel:
    """Committees that answer together. A numpy call costs about the same for all of their members as for one."""

    def __init__(self, committees: Sequence[Committee]) -> None:
        columns, cuts = (np.concatenate([getattr(each, part) for each in committees]).T for part in ("columns", "cuts"))
        # Many nodes ask the same question, so each is asked once. A complex number holds its column and its cut.
        questions, question_of_node = np.unique(columns + 1j * cuts, return_inverse=True)
        self._columns, self._cuts = questions.real.astype(np.intp), questions.imag[:, None].copy()
        self._question_of_node = question_of_node.reshape(DEPTH, -1)
        self._classes = len(committees[0].prior)
        sizes = [len(each.weights) for each in committees]
        self._first_votes = np.concatenate([np.arange(size)[:, None] * PATTERNS for size in sizes])
        self._tallies = [
            (slice(end - size, end), each.votes)
            for each, size, end in zip(committees, sizes, accumulate(sizes), strict=True)
        ]
        floors = np.array([each.floor for each in committees])[:, None, None]
        self._kept, self._spread = 1 - floors, floors / self._classes

    def odds(self, values: Floats) -> Floats:
        """(committees, rows, intervals) for a (rows, inputs) matrix: the pooled posteriors, not yet normalised."""
        totals = np.empty((len(self._tallies), len(values), self._classes))
        count = _VOTES_AT_ONCE // (len(self._first_votes) * self._classes) + 1
        for start in range(0, len(values), count):
            inputs = values[start : start + count].T
            is_above = inputs.take(self._columns, 0) >= self._cuts
            gaps = ~np.isfinite(inputs) * np.uint8(GAP)
            states = np.maximum(is_above.view(np.uint8), gaps.take(self._columns, 0))
            patterns = np.einsum("n,nmr->mr", STRIDES, states.take(self._question_of_node, 0))
            places = self._first_votes + patterns
            for total, (members, votes) in zip(totals[:, start : start + count], self._tallies, strict=True):
                # Not a matrix product, whose order of adding would make a row's answer depend on the other rows.
                np.add.reduce(votes.take(places[members], 0), out=total)
        return np.exp(totals)

    def posteriors(self, odds: Floats) -> Floats:
        """Normalised, and mixed with each committee's floor."""
        return np.asarray(odds / np.einsum("crk->cr", odds)[..., None] * self._kept + self._spread)


def softmax(scores: Floats, axis: int = -1) -> Floats:
    odds = np.exp(scores - scores.max(axis, keepdims=True))
    return np.asarray(odds / odds.sum(axis, keepdims=True))


def floored(posteriors: Floats, floor: float) -> Floats:
    return np.asarray((1 - floor) * posteriors + floor / posteriors.shape[-1])
