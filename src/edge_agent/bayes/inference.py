"""Exact inference on any discrete network.

Unobserved nodes with no observed descendant sum to 1, and are dropped. The other unobserved nodes, the hidden
ones, fall into groups that share no table, and each group is summed out by a plan of its own. Patterns of
missing nodes are many but their groups are few, so plans are kept by group.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import exp

import numpy as np

from edge_agent.bayes.network import MISSING, Floats, Network, bit_set, log, members
from edge_agent.bayes.ordering import elimination_order
from edge_agent.bayes.plan import Plan, factor

Group = tuple[int, int]
"""Two bit sets: connected hidden nodes, and the nodes whose tables hold them."""

PLANS_KEPT = 512
MAX_CELLS = 100_000_000
"""For one group. At eight bytes a cell, more than this would exhaust a gateway's memory."""


class ImpossibleEvidence(ValueError):
    """The network gives the observed states, taken together, a probability of 0."""


class TooWide(ValueError):
    """The network is so densely connected that an exact answer is out of reach."""


class Engine:
    """Answers for one target node. Given an `order`, it sums nodes out in it; otherwise it finds one per group."""

    def __init__(self, network: Network, target: int, order: Sequence[int] | None = None) -> None:
        self.network = network
        self.target = target
        self._rank = None if order is None else {node: rank for rank, node in enumerate(order)}
        self._families = [bit_set(family) for family in network.families]
        self._holders = [0] * len(network)
        self._descendants = [0] * len(network)
        for node in reversed(network.order):
            self._descendants[node] |= 1 << node
            for member in network.families[node]:
                self._holders[member] |= 1 << node
                self._descendants[member] |= self._descendants[node]
        self._everything = (1 << len(network)) - 1
        self.plan = lru_cache(PLANS_KEPT)(self._compile)

    def split(self, missing: int) -> tuple[int, list[Group]]:
        """For a bit set of missing nodes, the target not among them: the tables that need no sum, and the groups."""
        known = self._everything ^ missing
        hidden = 0
        for node in members(missing):
            if self._descendants[node] & known:
                hidden |= 1 << node
        unassigned = known | hidden
        groups: list[Group] = []
        for node in members(hidden):
            nodes, owners = 1 << node, self._holders[node] & (known | hidden)
            unassigned &= ~owners
            apart = []
            for group in groups:
                if group[1] & owners:
                    nodes, owners = nodes | group[0], owners | group[1]
                else:
                    apart.append(group)
            groups = [*apart, (nodes, owners)]
        return unassigned, groups

    def log_joint(self, evidence: Mapping[int, int]) -> Floats:
        """log P(target, evidence) for each state of the target. The evidence maps nodes to their states."""
        states = [evidence.get(node, MISSING) for node in range(len(self.network))]
        direct, groups = self.split(self._everything & ~bit_set(list(evidence)) & ~(1 << self.target))
        total = np.zeros(self.network.sizes[self.target])
        for owner in members(direct):
            table, pick = factor(self.network, owner, [self.target])
            total += log(table[pick(states)])
        for group in groups:
            total += self.plan(group).log_sum(states)
        if self.target in evidence:
            total[np.arange(len(total)) != evidence[self.target]] = -np.inf
        return total

    def posterior(self, evidence: Mapping[int, int]) -> Floats:
        """P(target | evidence)."""
        return softmax(self.log_joint(evidence))

    def _compile(self, group: Group) -> Plan:
        hidden, owners = group[0], list(members(group[1]))
        if self._rank is not None:
            return Plan(self.network, self.target, sorted(members(hidden), key=self._rank.__getitem__), owners)
        families = [self._families[owner] & (hidden | 1 << self.target) for owner in owners]
        order = elimination_order(families, hidden, self.network.sizes, MAX_CELLS)
        if order.cells > MAX_CELLS:
            raise TooWide(f"an exact answer needs more than {MAX_CELLS:,} cells")
        return Plan(self.network, self.target, order.nodes, owners)


def softmax(log_joint: Floats) -> Floats:
    """The posterior for one log joint. On so few numbers, plain Python is quicker than numpy."""
    logs = log_joint.tolist()
    peak = max(logs)
    if peak == -np.inf:
        raise ImpossibleEvidence("the evidence has a probability of 0")
    weights = [exp(value - peak) for value in logs]
    total = sum(weights)
    return np.array([weight / total for weight in weights])
