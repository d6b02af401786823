"""Exact inference on any discrete network.

Unobserved nodes with no observed descendant sum to 1, and are dropped. The other unobserved nodes, the hidden
ones, fall into groups that share no table, and each group is summed out by a plan of its own. Patterns of
missing nodes are many but their groups are few, so plans are kept by group.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import exp, prod

import numpy as np

from edge_agent.bayes.network import Floats, Network, bit_set, members
from edge_agent.bayes.ordering import elimination_order
from edge_agent.bayes.plan import Plan

Group = tuple[int, int]
"""Two bit sets: connected hidden nodes, and the nodes whose tables hold them."""

_ALL = slice(None)
_CELLS_IN_ANY_ORDER = 1000  # The worst order for so few is quicker than the search for a good one.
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
        self._everything = (1 << len(network)) - 1
        self.plan = lru_cache(PLANS_KEPT)(self._compile)

    def split(self, missing: int) -> tuple[int, list[Group]]:
        """For a bit set of missing nodes, the target not among them: the tables that need no sum, and the groups."""
        holders, descendants = self.network.holders, self.network.descendants
        known = self._everything ^ missing
        hidden = [node for node in members(missing) if descendants[node] & known]
        direct = needed = known | bit_set(hidden)
        groups: list[Group] = []
        for node in hidden:
            nodes, owners = 1 << node, holders[node] & needed
            direct &= ~owners
            apart = []
            for group in groups:
                if group[1] & owners:
                    nodes, owners = nodes | group[0], owners | group[1]
                else:
                    apart.append(group)
            apart.append((nodes, owners))
            groups = apart
        return direct, groups

    def posterior(self, evidence: Mapping[int, int]) -> Floats:
        """P(target | evidence), where the evidence maps nodes to their states."""
        network, target = self.network, self.target
        direct, groups = self.split(self._everything & ~bit_set(evidence) & ~(1 << target))
        # A part without the target only scales the answer, so it counts only where it might be 0.
        counting = network.holders[target] | self._doubtful(evidence)
        total = np.zeros(network.sizes[target])
        states: dict[int, int | slice] = {**evidence, target: _ALL}
        for owner in members(direct & counting):
            total += network.log_tables[owner][network.cell[owner](states)]
        for group in groups:
            if group[1] & counting:
                total += self.plan(group).log_sum(evidence)
        if target in evidence:
            total[np.arange(len(total)) != evidence[target]] = -np.inf
        return softmax(total)

    def _doubtful(self, evidence: Mapping[int, int]) -> int:
        """The observed nodes whose state is impossible when each unobserved node takes its likeliest state.

        That one case proves that a sum without such a node is above 0, which is far quicker than doing the sum.
        """
        network, tables, cell = self.network, self.network.tables, self.network.cell
        if not (suspects := [node for node in network.has_zeros if node in evidence]):
            return 0
        states: dict[int, int | slice] = dict(evidence)
        wanted = bit_set(suspects)
        for node in network.order:
            if node not in evidence and network.descendants[node] & wanted:
                states[node] = _ALL
                states[node] = tables[node][cell[node](states)].argmax()
        return bit_set([node for node in suspects if not tables[node][cell[node](states)]])

    def _compile(self, group: Group) -> Plan:
        hidden, owners = members(group[0]), members(group[1])
        if self._rank is not None:
            hidden.sort(key=self._rank.__getitem__)
        elif prod(map(self.network.sizes.__getitem__, hidden)) > _CELLS_IN_ANY_ORDER:
            free = {*hidden, self.target}
            scopes = [[node for node in self.network.families[owner] if node in free] for owner in owners]
            cells, hidden = elimination_order(scopes, hidden, self.network.sizes, MAX_CELLS)
            if cells > MAX_CELLS:
                raise TooWide(f"an exact answer needs more than {MAX_CELLS:,} cells")
        return Plan(self.network, self.target, hidden, owners)


def softmax(log_joint: Floats) -> Floats:
    """The posterior for one log joint. On so few numbers, plain Python is quicker than numpy."""
    logs = log_joint.tolist()
    peak = max(logs)
    if peak == -np.inf:
        raise ImpossibleEvidence("the evidence has a probability of 0")
    weights = [exp(value - peak) for value in logs]
    total = sum(weights)
    return np.array([weight / total for weight in weights])
