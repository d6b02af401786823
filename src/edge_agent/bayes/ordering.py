"""The order in which to sum nodes out. It decides the cost of inference, never the result."""

from collections.abc import Iterable, Sequence
from math import inf, prod
from typing import NamedTuple

from edge_agent.bayes.network import members


class Ordering(NamedTuple):
    nodes: list[int]
    cells: int
    """The cells of all the products that summing out forms. Any subset of the nodes, in this order, costs less."""


def elimination_order(families: Iterable[int], hidden: int, sizes: Sequence[int], limit: float = inf) -> Ordering:
    """Order the hidden nodes greedily: next is the one whose neighbours need the fewest new links.

    Each family is a bit set of the nodes that share a table. Those that aren't hidden are never summed out.
    The search gives up, with its order unfinished, once the cells pass `limit`.
    """
    cliques = dict.fromkeys(members(hidden), 0)
    for family in families:
        for node in members(family & hidden):
            cliques[node] |= family

    def price(node: int) -> tuple[int, int, int]:
        clique = cliques[node]
        nodes = list(members(clique))
        new_links = sum([(clique & ~cliques[other]).bit_count() for other in nodes if other in cliques])
        return new_links, prod([sizes[other] for other in nodes]), node

    prices = {node: price(node) for node in cliques}
    order, total = [], 0
    while prices and total <= limit:
        _, cells, node = min(prices.values())
        order.append(node)
        total += cells
        del prices[node]
        clique = cliques.pop(node)
        neighbours = [other for other in members(clique) if other in cliques]
        for other in neighbours:
            cliques[other] = (cliques[other] | clique) ^ (1 << node)
        for other in neighbours:
            prices[other] = price(other)
    return Ordering(order, total)
