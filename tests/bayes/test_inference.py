import numpy as np
import pytest

from edge_agent.bayes.inference import Engine, ImpossibleEvidence, TooWide
from edge_agent.bayes.network import Network
from tests.support.networks import enumerated_joint, random_network

COIN = np.array([0.5, 0.5])


@pytest.mark.parametrize("zeros", [0, 0.4])
def test_any_query_matches_enumeration(zeros):
    """Any target and any evidence, on any graph, give what enumeration gives; impossible evidence is refused."""
    rng = np.random.default_rng(1)
    for _ in range(300):
        network = random_network(rng, rng.integers(1, 9), zeros=zeros)
        target, share = int(rng.integers(len(network))), rng.random()
        evidence = {node: int(rng.integers(size)) for node, size in enumerate(network.sizes) if rng.random() < share}
        engine, joint = Engine(network, target), enumerated_joint(network, target, evidence)

        if joint.any():
            np.testing.assert_allclose(engine.posterior(evidence), joint / joint.sum(), rtol=0, atol=1e-12)
        else:
            with pytest.raises(ImpossibleEvidence):
                engine.posterior(evidence)


def test_a_network_too_wide_for_memory_is_refused():
    """With 40 hidden causes that all share observed effects, the answer is a refusal and not 8 TB of cells."""
    pairs = [(one, other) for one in range(40) for other in range(one)]
    network = Network([()] * 40 + pairs, [COIN] * 40 + [np.tile(COIN, (2, 2, 1))] * len(pairs))

    with pytest.raises(TooWide):
        Engine(network, 0).posterior(dict.fromkeys(range(40, len(network)), 0))


@pytest.mark.parametrize(
    ("parents", "tables", "cause"),
    [
        ([[1], [0]], [np.eye(2), np.eye(2)], "cycle"),
        ([[], [2]], [COIN, np.eye(2)], "unknown parent"),
        ([[], [0]], [COIN, np.eye(3)], "doesn't fit"),
        ([[]], [np.array([0.5, 0.6])], "probabilities"),
        ([[]], [np.array([1.5, -0.5])], "probabilities"),
        ([[]], [np.array([np.nan, 1])], "probabilities"),
    ],
)
def test_an_unsound_network_is_refused(parents, tables, cause):
    """A damaged model never gets as far as inference."""
    with pytest.raises(ValueError, match=cause):
        Network(parents, tables)
