"""Random networks, and two oracles for inference on them: enumeration and pyAgrum."""

import numpy as np

from edge_agent.bayes.network import Network, normalised


def random_network(rng, nodes, max_parents=3, max_states=4, zeros=0.0):
    """Nodes are numbered in no topological order. `zeros` is the share of impossible cells."""
    sizes, order = rng.integers(1, max_states + 1, nodes), rng.permutation(nodes)
    parents = [()] * nodes
    for rank, node in enumerate(order):
        parents[node] = rng.permutation(order[:rank])[: rng.integers(max_parents + 1)].tolist()
    shapes = [sizes[[*own, node]] for node, own in enumerate(parents)]
    return Network(parents, [normalised(rng.random(shape) * (rng.random(shape) >= zeros)) for shape in shapes])


def enumerated_joint(network, target, evidence):
    """P(target, evidence), by adding up the probability of every possible world."""
    worlds = np.indices(network.sizes).reshape(len(network), -1)
    weights = np.ones(worlds.shape[1])
    for family, table in zip(network.families, network.tables, strict=True):
        weights *= table[tuple(worlds[list(family)])]
    for node, state in evidence.items():
        weights *= worlds[node] == state
    return np.bincount(worlds[target], weights, network.sizes[target])


def in_pyagrum(network):
    """The same network in pyAgrum, where node 3 is named "n3" and has the id 3."""
    import pyagrum

    peer = pyagrum.BayesNet()
    for node, size in enumerate(network.sizes):
        peer.add(pyagrum.RangeVariable(f"n{node}", "", 0, size - 1))
    for node, own in enumerate(network.parents):
        for parent in reversed(own):
            peer.addArc(parent, node)
        peer.cpt(node).fillWith(network.tables[node].ravel().tolist())
    return peer
