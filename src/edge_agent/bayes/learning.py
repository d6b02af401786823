"""Learning naive Bayes, TAN and KDB classifiers from coded rows.

A row with gaps counts in every table whose nodes it has. Information is in nats.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import combinations
from math import prod
from typing import Literal

import numpy as np

from edge_agent.bayes.classifier import input_order
from edge_agent.bayes.network import MISSING, Codes, Floats, Network, normalised

Structure = Literal["nb", "tan", "kdb"]
Arc = tuple[int, int]
"""From one input to another."""

WIDTH_BUDGET = 250_000
"""The cells that summing out every input may take. `k` alone doesn't bound them."""

_BUNDLE_STATES = 128
_ROWS_AT_ONCE = 4096


def learn(
    codes: Codes,
    labels: Codes,
    sizes: Sequence[int],
    classes: int,
    structure: Structure = "nb",
    k: int = 2,
    alpha: float = 1.0,
    budget: int = WIDTH_BUDGET,
) -> Network:
    """A classifier's network from (rows, inputs) codes, with `alpha` added to every count.

    Each node's parents start with the class. If the structure would pass the budget, its weakest arcs are left out.
    """
    columns, node_sizes = _columns(codes, labels), (classes, *sizes)
    _check(columns, node_sizes)
    arcs: list[Arc] = []
    if structure == "tan":
        arcs = _tree_arcs(conditional_information(columns[1:], columns[0], sizes, classes))
    elif structure == "kdb" and k > 0:
        relevance = [
            mutual_information(count([columns[0], column], [classes, size]))
            for column, size in zip(columns[1:], sizes, strict=True)
        ]
        arcs = _kdb_arcs(relevance, conditional_information(columns[1:], columns[0], sizes, classes), k)
    return fit(_within_budget(arcs, node_sizes, budget), columns, node_sizes, alpha)


def fit(
    parents: Sequence[Sequence[int]], columns: Sequence[Codes], sizes: Sequence[int], alpha: float = 1.0
) -> Network:
    """The tables for a given structure, from a column of codes for each node."""
    families = [(*own, node) for node, own in enumerate(parents)]
    counts = [count([columns[node] for node in family], [sizes[node] for node in family]) for family in families]
    return Network(parents, [normalised(table + alpha) for table in counts])


def count(columns: Sequence[Codes], sizes: Sequence[int]) -> Floats:
    """How often each combination of states occurs, in an array of the shape `sizes`. Rows with a gap don't count."""
    slots = [size + 1 for size in sizes]
    counts = np.bincount(_slot_numbers(columns, slots), minlength=prod(slots))
    return counts.reshape(slots)[(slice(1, None),) * len(sizes)].astype(float)


def entropy(counts: Floats) -> float:
    """Of the distribution over all the cells."""
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


def mutual_information(counts: Floats) -> float:
    """Between the last two axes, given the axes before them."""
    seen = counts > 0
    by_row, by_column = counts.sum(axis=-1, keepdims=True), counts.sum(axis=-2, keepdims=True)
    ratios = (counts * by_row.sum(axis=-2, keepdims=True))[seen] / (by_row * by_column)[seen]
    return max(float(counts[seen] @ np.log(ratios) / counts.sum()), 0.0) if seen.any() else 0.0


def gain_ratio(codes: Codes, labels: Codes) -> float:
    """What one input tells about the class, as a share of that input's own entropy."""
    counts = count([codes, labels], [int(column.max(initial=0)) + 1 for column in (codes, labels)])
    split = entropy(counts.sum(axis=1))
    return mutual_information(counts) / split if split > 0 else 0.0


def conditional_information(columns: Sequence[Codes], labels: Codes, sizes: Sequence[int], classes: int) -> Floats:
    """The mutual information of each pair of inputs, given the class.

    Passes over the rows are the cost. So inputs are bundled into columns of up to 128 joint states, and one
    pass over two bundles counts all the pairs between them.
    """
    bundles: list[list[int]] = []
    for index, size in enumerate(sizes):
        if not bundles or (size + 1) * prod(sizes[other] + 1 for other in bundles[-1]) > _BUNDLE_STATES:
            bundles.append([])
        bundles[-1].append(index)
    shapes = [[sizes[index] + 1 for index in bundle] for bundle in bundles]
    joint = [_slot_numbers([columns[i] for i in bundle], shape) for bundle, shape in zip(bundles, shapes, strict=True)]

    information = np.zeros((len(sizes), len(sizes)))
    for one, other in combinations(range(len(bundles)), 2):
        counts = count([labels, joint[one], joint[other]], [classes, prod(shapes[one]), prod(shapes[other])])
        for first, slots in zip(bundles[one], _states_of_slots(shapes[one]), strict=True):
            by_first = slots.T @ counts
            for second, other_slots in zip(bundles[other], _states_of_slots(shapes[other]), strict=True):
                information[first, second] = mutual_information(by_first @ other_slots)
    for bundle in bundles:
        for first, second in combinations(bundle, 2):
            counts = count([labels, columns[first], columns[second]], [classes, sizes[first], sizes[second]])
            information[first, second] = mutual_information(counts)
    return information + information.T


def _states_of_slots(shape: Sequence[int]) -> list[Floats]:
    """For each input of a bundle, the 0/1 matrix that takes the bundle's slots to that input's states."""
    slots = np.indices(shape).reshape(len(shape), -1)
    return [np.eye(size)[own, 1:] for size, own in zip(shape, slots, strict=True)]


def _slot_numbers(columns: Sequence[Codes], slots: Sequence[int]) -> Codes:
    """One number for each row's combination of codes, where each column has slot 0 for a gap."""
    numbers: Codes = np.zeros(len(columns[0]), np.int16 if prod(slots) < 2**15 else np.intp)
    offset = 0
    for column, size in zip(columns, slots, strict=True):
        numbers *= size
        numbers += column
        offset = offset * size + 1
    numbers += offset
    return numbers


def _columns(codes: Codes, labels: Codes) -> list[Codes]:
    """The labels and each input as compact arrays. Transposing in blocks is several times quicker than at once."""
    columns = np.empty((codes.shape[1] + 1, len(codes)), np.int16)
    columns[0] = labels
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        columns[1:, start : start + _ROWS_AT_ONCE] = codes[start : start + _ROWS_AT_ONCE].T
    return list(columns)


def _check(columns: Sequence[Codes], sizes: Sequence[int]) -> None:
    for node, (column, size) in enumerate(zip(columns, sizes, strict=True)):
        if column.min(initial=0) < MISSING or column.max(initial=0) >= size:
            raise ValueError(f"a code of node {node} is not one of its {size} states")


def _tree_arcs(information: Floats) -> list[Arc]:
    """Chow and Liu's maximum spanning tree, grown from input 0, strongest arc first."""
    arcs: list[Arc] = []
    outside = list(range(1, len(information)))
    nearest = dict.fromkeys(outside, 0)
    while outside:
        child = max(outside, key=lambda node: information[nearest[node], node])
        outside.remove(child)
        arcs.append((nearest[child], child))
        for node in outside:
            if information[child, node] > information[nearest[node], node]:
                nearest[node] = child
    return sorted(arcs, key=lambda arc: -information[arc])


def _kdb_arcs(relevance: Sequence[float], information: Floats, k: int) -> list[Arc]:
    """Sahami's rule: an input's parents are the k that tell most about it, among those that tell more of the class.

    Every input's best parent is listed before any second best, and so on.
    """
    ranked = sorted(range(len(relevance)), key=lambda node: -relevance[node])
    choices = []
    for rank, child in enumerate(ranked):
        best = sorted((-information[parent, child], place) for place, parent in enumerate(ranked[:rank]))[:k]
        choices += [(choice, weakness, (ranked[place], child)) for choice, (weakness, place) in enumerate(best)]
    return [arc for *_, arc in sorted(choices)]


def _within_budget(arcs: Sequence[Arc], sizes: Sequence[int], budget: int) -> list[list[int]]:
    """Each node's parents, from as many of the leading arcs as the budget allows."""

    def without_last(dropped: int) -> list[list[int]]:
        parents: list[list[int]] = [[], *([0] for _ in sizes[1:])]
        for parent, child in arcs[: len(arcs) - dropped]:
            parents[child + 1].append(parent + 1)
        return parents

    def fits(dropped: int) -> bool:
        return input_order(without_last(dropped), sizes, budget).cells <= budget

    return without_last(0 if not arcs or fits(0) else bisect_left(range(len(arcs)), True, key=fits))
