"""The Bayesian core on coded rows, beside its peers: python -m benchmarks.engine"""

import time
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pyagrum

from benchmarks.common import best_seconds, print_table
from edge_agent.bayes.classifier import Classifier
from edge_agent.bayes.learning import learn
from tests.support.networks import in_pyagrum

CLASSES = 4


class Coded(NamedTuple):
    codes: np.ndarray
    labels: np.ndarray
    sizes: list


def coded_rows(rows=300_000, inputs=16, seed=0):
    """Inputs of 2 to 8 states that each depend on the class and two earlier inputs, in shuffled columns."""
    rng = np.random.default_rng(seed)
    sizes, labels = rng.integers(2, 9, inputs), rng.integers(CLASSES, size=rows)
    codes = np.empty((rows, inputs), np.intp)
    order = rng.permutation(inputs)
    for rank, column in enumerate(order):
        parents = rng.permutation(order[:rank])[:2]
        table = rng.dirichlet(np.ones(sizes[column]), (CLASSES, *sizes[parents]))
        below = table.cumsum(axis=-1)[(labels, *codes[:, parents].T)][:, :-1]
        codes[:, column] = (below < rng.random((rows, 1))).sum(axis=1)
    return Coded(codes, labels, sizes.tolist())


def with_gaps(codes, share=0.25, seed=0):
    return np.where(np.random.default_rng(seed).random(codes.shape) < share, -1, codes)


class PyAgrumPeer:
    """The same classifier in pyAgrum. Its engine and instantiation are reused, and nodes go by id."""

    def __init__(self, network):
        self._network = in_pyagrum(network)
        self._classes = range(network.sizes[0])
        self._engine = pyagrum.LazyPropagation(self._network)
        self._engine.setNumberOfThreads(1)  # on tables this small, threads only cost time
        self._engine.addTarget(0)
        self._world = self._network.completeInstantiation()
        self._variables = [self._network.variable(node) for node in range(len(network))]

    def posterior(self, codes):
        """By inference, with any codes missing."""
        self._engine.setEvidence({node: code for node, code in enumerate(codes, 1) if code >= 0})
        self._engine.makeInference()
        return self._engine.posterior(0).toarray()

    def posterior_by_joint(self, codes):
        """By the joint probability of each class, which is quicker but needs every code."""
        for variable, code in zip(self._variables[1:], codes, strict=True):
            self._world.chgVal(variable, code)
        joints = []
        for label in self._classes:
            self._world.chgVal(self._variables[0], label)
            joints.append(self._network.jointProbability(self._world))
        return np.array(joints) / sum(joints)


def each_in_turn(predict, rows):
    """A function that predicts the next of the rows at each call."""
    turn = cycle(rows.tolist())
    return lambda: predict(next(turn))


def cpu_seconds(work, rounds=3):
    """For work that is too long, or too dependent on a fresh start, to be repeated in a loop."""
    seconds = []
    for _ in range(rounds):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return min(seconds)


def line(work, ours, peer, theirs):
    def shown(seconds):
        return f"{seconds:.3g} s" if seconds > 0.01 else f"{seconds * 1e6:.3g} µs"

    return [work, shown(ours), peer, shown(theirs), f"{theirs / ours:.1f}x"]


def inference_lines(data):
    from sklearn.naive_bayes import CategoricalNB

    network = learn(*data, CLASSES, "kdb", k=2)
    ours, peer, gappy = Classifier(network), PyAgrumPeer(network), with_gaps(data.codes)
    full_rows, gappy_rows = data.codes[:2000], gappy[:2000]
    for row in gappy_rows[:50].tolist():
        np.testing.assert_allclose(ours.posterior(row), peer.posterior(row), atol=1e-12)
    for row in full_rows[:50].tolist():
        np.testing.assert_allclose(ours.posterior(row), peer.posterior_by_joint(row), atol=1e-12)

    full, inference, joint, repeated, changing, peer_gaps = best_seconds(
        *(each_in_turn(predict, full_rows) for predict in (ours.posterior, peer.posterior, peer.posterior_by_joint)),
        each_in_turn(ours.posterior, gappy_rows[:50]),
        *(each_in_turn(predict, gappy_rows) for predict in (ours.posterior, peer.posterior)),
    )
    yield line("One row, complete", full, "pyAgrum, inference", inference)
    yield line("One row, complete", full, "pyAgrum, joint probability", joint)
    yield line("One row, 25% missing, patterns seen before", repeated, "pyAgrum", peer_gaps)
    yield line("One row, 25% missing, a new pattern each time", changing, "pyAgrum", peer_gaps)
    first = cpu_seconds(lambda: list(map(Classifier(network).posterior, gappy_rows[:200].tolist())), rounds=7) / 200
    yield line("The same, first 200 rows after loading", first, "pyAgrum", peer_gaps)

    naive = CategoricalNB().fit(data.codes, data.labels)
    batch, peer_batch = best_seconds(lambda: ours.posteriors(data.codes), lambda: naive.predict_proba(data.codes))
    yield line("Batch, per row", batch / len(gappy), "scikit-learn CategoricalNB", peer_batch / len(gappy))
    for rows in (len(gappy), 10_000):
        seconds = cpu_seconds(lambda rows=rows: Classifier(network).posteriors(gappy[:rows]))
        yield line(f"Batch of {rows:,}, 25% missing, per row", seconds / rows, "pyAgrum in a loop", peer_gaps)


def learning_lines(data):
    import pandas as pd
    from pyagrum.skbn import createBNClassifier

    ours = cpu_seconds(lambda: learn(*data, CLASSES, "tan"), rounds=7)
    frame = pd.DataFrame(data.codes).add_prefix("x")
    peer = cpu_seconds(lambda: createBNClassifier(learningMethod="TAN", prior="Smoothing").fit(frame, data.labels), 2)
    yield line("Learning TAN", ours, "pyAgrum", peer)


def main():
    data = coded_rows()
    header = ["Work", "edge-agent", "Peer", "Peer's time", "Ratio"]
    print_table("KDB k=2, 16 inputs, 4 classes, 300,000 rows", header, [*inference_lines(data), *learning_lines(data)])


if __name__ == "__main__":
    main()
