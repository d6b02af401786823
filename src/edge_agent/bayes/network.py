"""A discrete Bayesian network. Nodes and their states are counted from 0."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from graphlib import TopologicalSorter
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.integer]

MISSING = -1


class Network:
    """Node i's table has the shape (*its parents' sizes, its own size), and sums to 1 along the last axis.

    Raises ValueError if the parts don't fit; for a cycle, that is a `graphlib.CycleError`.
    """

    def __init__(self, parents: Sequence[Sequence[int]], tables: Sequence[Floats]) -> None:
        self.parents = tuple(tuple(map(int, own)) for own in parents)
        self.tables = tuple(np.ascontiguousarray(table, dtype=np.float64) for table in tables)
        self.sizes: tuple[int, ...] = tuple(table.shape[-1] for table in self.tables)
        self.families = tuple((*own, node) for node, own in enumerate(self.parents))
        """For each node, the nodes along the axes of its table."""
        for family, table in zip(self.families, self.tables, strict=True):
            self._check(family, table)
        self.order = tuple(TopologicalSorter(dict(enumerate(self.parents))).static_order())
        """Parents before their children."""
        self.holders = [0] * len(self)
        """For each node, the bit set of the nodes whose tables hold it: itself and its children."""
        self.descendants = [1 << node for node in range(len(self))]
        """For each node, the bit set of itself and all below it."""
        for node in reversed(self.order):
            for member in self.families[node]:
                self.holders[member] |= 1 << node
                self.descendants[member] |= self.descendants[node]
        self.has_zeros = [node for node, table in enumerate(self.tables) if not table.all()]
        self.cell = [itemgetter(*family) for family in self.families]
        """For each node, what turns the states of all nodes into an index of its table."""

    def __len__(self) -> int:
        return len(self.tables)

    @cached_property
    def log_tables(self) -> list[Floats]:
        return [log(table) for table in self.tables]

    def _check(self, family: tuple[int, ...], table: Floats) -> None:
        node = family[-1]
        if len(set(family)) < len(family) or min(family) < 0 or max(family) >= len(self):
            raise ValueError(f"node {node} has a repeated or unknown parent")
        if table.shape != tuple(self.sizes[member] for member in family):
            raise ValueError(f"the table of node {node} doesn't fit its parents")
        if not (table.min() >= 0 and np.abs(table.sum(axis=-1) - 1).max() < 1e-6):
            raise ValueError(f"the table of node {node} doesn't hold probabilities")


def bit_set(nodes: Iterable[int]) -> int:
    """Distinct nodes as the bits of an int, the form in which sets are quickest to combine and to look up."""
    return sum([1 << node for node in nodes])


def members(nodes: int) -> list[int]:
    """The nodes of a bit set, descending."""
    found = []
    while nodes:
        found.append(highest := nodes.bit_length() - 1)
        nodes ^= 1 << highest
    return found


def normalised(counts: Floats) -> Floats:
    """Scaled to sum to 1 along the last axis; uniform where there is nothing to scale."""
    totals = counts.sum(axis=-1, keepdims=True)
    shares: Floats = np.divide(counts, totals, out=np.full(counts.shape, 1 / counts.shape[-1]), where=totals > 0)
    return shares


def log(probabilities: Floats) -> Floats:
    """The logarithm, where a probability of 0 is no cause for a warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
