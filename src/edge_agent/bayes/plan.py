"""Variable elimination, compiled once for a set of hidden nodes and then run on any observed states.

Every factor has its axes in the order of elimination, with the target last and an axis of length 1 for each
node that it lacks. So a product is a broadcast, and the node to sum out is always the first of those axes.
With arrays of states in place of single ones, indexing puts an axis of rows in front, and the same steps
serve a batch.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from edge_agent.bayes.network import Codes, Floats, Network, log

States = Sequence[int] | Mapping[int, int] | Codes
"""By node, its state or an array with its state in each row. Only the observed nodes are read."""

Factor = tuple[Floats, Callable[[Any], Any] | None]
"""A view of a table with any observed axes first, and what picks their states."""

_Step = tuple[list[Factor], int, int, tuple[Any, ...]]
"""The factors to multiply, the axis to sum out, the step that takes the sum, and the index that aligns it there."""

_ALL = slice(None)
# No factor exceeds 1, so underflow can't have disturbed a result that is larger than this.
_SAFE_FROM_UNDERFLOW = 1e-280


class Plan:
    """The product of the tables of `owners`, summed over the `hidden` nodes in that order.

    Each of those tables has a hidden node, and together they connect all the hidden nodes.
    """

    def __init__(self, network: Network, target: int, hidden: Sequence[int], owners: Sequence[int]) -> None:
        rank = {node: index for index, node in enumerate([*hidden, target])}
        # A table joins the step of whichever of its nodes is summed out first, and so does each step's sum.
        joining: list[list[int]] = [[] for _ in hidden]
        scopes: list[set[int]] = [set() for _ in hidden]
        for owner in owners:
            scope = rank.keys() & network.families[owner]
            first = min(map(rank.__getitem__, scope))
            joining[first].append(owner)
            scopes[first] |= scope
        axes, receivers = [], []
        for scope in scopes:
            axes.append(nodes := sorted(scope, key=rank.__getitem__))
            receivers.append(receiver := rank[nodes[1]] if len(nodes) > 1 else len(hidden))
            if receiver < len(hidden):
                scopes[receiver].update(nodes[1:])
        axes.append([target])

        self.cells = 0
        """The work for one row, which also bounds its memory."""
        self._steps: list[_Step] = []
        for nodes, tables, receiver in zip(axes, joining, receivers, strict=False):
            self.cells += prod(map(network.sizes.__getitem__, nodes))
            factors = [_factor(network, owner, nodes) for owner in tables]
            self._steps.append((factors, -len(nodes), receiver, _alignment(nodes, axes[receiver])))

    def log_sum(self, states: States) -> Floats:
        """The logarithm of the sum, by the target's state (of length 1 if the target plays no part)."""
        result = self._run(states, in_logs=False)
        smallest = min(result.tolist()) if result.ndim == 1 else result.min()
        return np.log(result) if smallest > _SAFE_FROM_UNDERFLOW else self._run(states, in_logs=True)

    def _run(self, states: States, *, in_logs: bool) -> Floats:
        sum_out = _sum_of_products_in_logs if in_logs else _sum_of_products
        received: dict[int, list[Floats]] = {}
        for index, (factors, axis, receiver, alignment) in enumerate(self._steps):
            operands = [table[pick(states)] if pick else table for table, pick in factors]
            if in_logs:
                operands = [log(operand) for operand in operands]
            operands += received.pop(index, ())
            total: Floats = sum_out(operands, axis)[alignment]
            received.setdefault(receiver, []).append(total)
        return total


def _sum_of_products(operands: list[Floats], axis: int) -> Any:
    """`vecdot` takes the last product and the sum in one call, and never holds that product, the largest."""
    *others, last = operands
    if not others:
        return np.add.reduce(last, axis)
    return np.vecdot(reduce(np.multiply, others), last, axis=axis)  # type: ignore[call-overload]


def _sum_of_products_in_logs(operands: list[Floats], axis: int) -> Any:
    return np.logaddexp.reduce(reduce(np.add, operands), axis)


def _factor(network: Network, owner: int, free: Sequence[int]) -> Factor:
    """A node's table, ready to give the slice over the `free` nodes for the states of its other nodes."""
    family = network.families[owner]
    observed, axes = [], []
    for axis, node in enumerate(family):
        if node not in free:
            observed.append(node)
            axes.append(axis)
    for node in free:
        if node in family:
            axes.append(family.index(node))
    view = network.tables[owner].transpose(axes)
    if len(family) - len(observed) < len(free):
        view = view[_alignment(family, free)]
    return view, itemgetter(*observed) if observed else None


def _alignment(present: Sequence[int], wanted: Sequence[int]) -> tuple[Any, ...]:
    """The index that adds an axis of length 1 for each wanted node that is not present."""
    index: list[Any] = [...]
    for node in wanted:
        index.append(_ALL if node in present else None)
    return tuple(index)
