"""Variable elimination, compiled once for a set of hidden nodes and then run on any observed states.

Every factor has its axes in the order of elimination, with the target last and an axis of length 1 for each
node that it lacks. So a product is a broadcast, and the node to sum out is always the first of those axes.
With arrays of states in place of single ones, indexing puts an axis of rows in front, and the same steps
serve a batch.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from edge_agent.bayes.network import Codes, Floats, Network, log

States = Sequence[int] | Codes
"""By node, its state or an array with its state in each row. Only the observed nodes are read."""

Factor = tuple[Floats, Callable[[Any], Any]]
"""A view of a table with the observed axes first, and what picks their states."""

_ALL = slice(None)
# No factor exceeds 1, so underflow can't have disturbed a result that is larger than this.
_SAFE_FROM_UNDERFLOW = 1e-280


class _Step(NamedTuple):
    factors: list[Factor]
    axis: int
    """Of the node to sum out, counted from the end."""
    receiver: int
    """The step that takes the sum."""
    alignment: tuple[Any, ...]
    """The index that gives the sum its receiver's axes."""


class Plan:
    """The product of the tables of `owners`, summed over the `hidden` nodes in that order.

    Each of those tables has a hidden node, and together they connect all the hidden nodes.
    """

    def __init__(self, network: Network, target: int, hidden: Sequence[int], owners: Sequence[int]) -> None:
        free = [*hidden, target]
        position = {node: index for index, node in enumerate(free)}
        # A table joins the step of whichever of its nodes is summed out first.
        joining: list[list[int]] = [[] for _ in hidden]
        scopes: list[set[int]] = [set() for _ in free]
        for owner in owners:
            scope = [position[node] for node in network.families[owner] if node in position]
            first = min(scope)
            joining[first].append(owner)
            scopes[first].update(scope)
        axes = []
        for index in range(len(hidden)):
            axes.append(sorted(scopes[index]))
            if rest := axes[index][1:]:
                scopes[rest[0]].update(rest)
        axes.append([len(hidden)])

        self.cells = 0
        """The work for one row, which also bounds its memory."""
        self._steps = []
        for own_axes, own_tables in zip(axes, joining, strict=False):
            nodes = [free[axis] for axis in own_axes]
            self.cells += prod([network.sizes[node] for node in nodes])
            receiver = own_axes[1] if len(nodes) > 1 else len(hidden)
            alignment = (..., *[_ALL if axis in own_axes else None for axis in axes[receiver]])
            factors = [factor(network, owner, nodes) for owner in own_tables]
            self._steps.append(_Step(factors, -len(nodes), receiver, alignment))

    def log_sum(self, states: States) -> Floats:
        """The logarithm of the sum, by the target's state (of length 1 if the target plays no part)."""
        result = self._run(states, in_logs=False)
        smallest = min(result.tolist()) if result.ndim == 1 else result.min()
        return np.log(result) if smallest > _SAFE_FROM_UNDERFLOW else self._run(states, in_logs=True)

    def _run(self, states: States, *, in_logs: bool) -> Floats:
        multiply, add = (np.add, np.logaddexp) if in_logs else (np.multiply, np.add)
        received: dict[int, list[Floats]] = {}
        for index, (factors, axis, receiver, alignment) in enumerate(self._steps):
            operands = [table[pick(states)] for table, pick in factors]
            if in_logs:
                operands = [log(operand) for operand in operands]
            operands += received.pop(index, ())
            total: Floats = add.reduce(reduce(multiply, operands), axis)[alignment]
            received.setdefault(receiver, []).append(total)
        return total


def factor(network: Network, owner: int, free: Sequence[int]) -> Factor:
    """A node's table, ready to give the slice over the `free` nodes for the states of its other nodes."""
    family = network.families[owner]
    observed = [node for node in family if node not in free]
    axes = [family.index(node) for node in (*observed, *free) if node in family]
    view = network.tables[owner].transpose(axes)[(..., *[_ALL if node in family else None for node in free])]
    return view, itemgetter(*observed) if observed else _whole


def _whole(states: States) -> tuple[()]:
    return ()
