"""The order in which to sum nodes out. It decides the cost of inference, never the result."""

from collections.abc import Callable, Sequence
from heapq import heapify, heappop, heappush
from math import prod
from typing import NamedTuple

Cliques = dict[int, set[int]]
"""For each node still to be summed out, the nodes that it shares a factor with, and itself."""

# Below this many cells a node, a second search would take longer than the sums that it could save.
_CHEAP_CELLS = 50_000


class Ordering(NamedTuple):
    cells: int
    """The cells of all the products that summing out forms. Any subset of the nodes, in this order, costs less."""
    nodes: list[int]


def elimination_order(
    scopes: Sequence[Sequence[int]], hidden: Sequence[int], sizes: Sequence[int], limit: int
) -> Ordering:
    """Order the hidden nodes, given the nodes of each factor. Past `limit` cells, the order is left unfinished.

    Next is always the node with the smallest product. If that turns out costly, a second search prefers the node
    whose neighbours need the fewest new links.
    """
    size = sizes.__getitem__

    def cells(node: int, cliques: Cliques) -> int:
        return prod(map(size, cliques[node]))

    def new_links(node: int, cliques: Cliques) -> float:
        clique = cliques[node]
        return sum([len(clique - cliques[other]) for other in clique if other in cliques]) - 1 / cells(node, cliques)

    def search(price: Callable[[int, Cliques], float]) -> Ordering:
        cliques: Cliques = {node: {node} for node in hidden}
        for scope in scopes:
            for node in scope:
                if node in cliques:
                    cliques[node].update(scope)
        prices = {node: price(node, cliques) for node in cliques}
        queue = [(own, node) for node, own in prices.items()]
        heapify(queue)
        total, order = 0, []
        while cliques and total <= limit:
            own, node = heappop(queue)
            if node not in cliques or own != prices[node]:
                continue
            total += cells(node, cliques)
            order.append(node)
            clique = cliques.pop(node)
            clique.remove(node)
            neighbours = cliques.keys() & clique
            for other in neighbours:
                cliques[other].remove(node)
                cliques[other] |= clique
            for other in neighbours:
                prices[other] = price(other, cliques)
                heappush(queue, (prices[other], other))
        return Ordering(total, order)

    quick = search(cells)
    return quick if quick.cells <= min(_CHEAP_CELLS * len(quick.nodes), limit) else min(quick, search(new_links))
