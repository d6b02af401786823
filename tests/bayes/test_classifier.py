import gc

import numpy as np
import pyagrum
import pytest

from edge_agent.bayes.classifier import PATTERNS_KEPT, Classifier
from edge_agent.bayes.inference import PLANS_KEPT
from edge_agent.bayes.learning import learn
from edge_agent.bayes.network import Network
from edge_agent.bayes.plan import Plan
from tests.support.networks import enumerated_joint, in_pyagrum, random_network

STRUCTURES = [("nb", 0), ("tan", 0), ("kdb", 1), ("kdb", 2), ("kdb", 3)]


def learned(rng, inputs, structure, k):
    sizes, classes = rng.integers(2, 5, inputs), int(rng.integers(2, 5))
    codes, labels = rng.integers(-1, sizes, (300, inputs)), rng.integers(classes, size=300)
    return learn(codes, labels, sizes.tolist(), classes, structure, k)


def rows_with_gaps(rng, network, rows):
    """From no input missing in the first row to all missing in the last."""
    codes = rng.integers(0, network.sizes[1:], (rows, len(network) - 1))
    return np.where(rng.random(codes.shape) < np.linspace(0, 1, rows)[:, None], -1, codes)


def evidence_of(row):
    return {node: int(code) for node, code in enumerate(row, 1) if code >= 0}


def assert_matches_enumeration(network, codes):
    classifier = Classifier(network)
    joints = np.array([enumerated_joint(network, 0, evidence_of(row)) for row in codes])
    expected = joints / joints.sum(axis=1, keepdims=True)

    np.testing.assert_allclose([classifier.posterior(row) for row in codes.tolist()], expected, rtol=0, atol=1e-12)
    np.testing.assert_allclose(classifier.posteriors(codes), expected, rtol=0, atol=1e-12)
    np.testing.assert_allclose(classifier.log_joints(codes), np.log(joints), rtol=0, atol=1e-12)


@pytest.mark.parametrize(("structure", "k"), STRUCTURES)
def test_learned_classifiers_match_enumeration(structure, k):
    """One row or a batch, with 0 to 100% of the inputs missing, is exact to 1e-12."""
    rng = np.random.default_rng(k)
    for inputs in [*range(8), 6, 6, 7]:
        network = learned(rng, inputs, structure, k)
        assert_matches_enumeration(network, rows_with_gaps(rng, network, 25))


def test_any_network_serves_as_a_classifier():
    """The class may have parents, and an input need not depend on it."""
    rng = np.random.default_rng(5)
    for _ in range(40):
        network = random_network(rng, 7)
        assert_matches_enumeration(network, rows_with_gaps(rng, network, 12))


@pytest.mark.parametrize(("structure", "k"), STRUCTURES)
def test_pyagrum_agrees(structure, k):
    """On 16 inputs, too many to enumerate, an independent engine gives the same posteriors."""
    rng = np.random.default_rng(k)
    network = learned(rng, 16, structure, k)
    codes, peer = rows_with_gaps(rng, network, 30), in_pyagrum(network)
    expected = [
        pyagrum.getPosterior(peer, target=0, evs={f"n{n}": s for n, s in evidence_of(row).items()}).toarray()
        for row in codes
    ]

    np.testing.assert_allclose(Classifier(network).posteriors(codes), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("hub", [0, -1])
def test_200_unlikely_inputs_do_not_underflow(hub):
    """A joint probability of 1e-1200 still gives the right posterior, also when the inputs' parent is missing."""
    rare = np.array([1e-6, 1.01e-6])
    leaf = np.repeat(np.stack([rare, 1 - rare], axis=-1)[:, None], 2, axis=1)
    classifier = Classifier(Network([[], [0], *[[0, 1]] * 200], [np.full(2, 0.5), np.full((2, 2), 0.5), *[leaf] * 200]))
    row, odds = [hub, *[0] * 200], 1.01**200

    assert classifier.posterior(row)[1] == pytest.approx(odds / (1 + odds), abs=1e-10)
    assert classifier.posteriors(np.array([row, row]))[1, 1] == pytest.approx(odds / (1 + odds), abs=1e-10)


def test_years_of_new_patterns_keep_a_bounded_number_of_plans():
    """Sensors that fail in ever new combinations don't grow the daemon."""
    rng = np.random.default_rng(0)
    network = learned(rng, 24, "kdb", 2)
    classifier = Classifier(network)
    for row in np.where(rng.random((2500, 24)) < 0.4, -1, 0).tolist():
        classifier.posterior(row)
    gc.collect()

    assert PLANS_KEPT <= sum(type(thing) is Plan for thing in gc.get_objects()) < PLANS_KEPT + 4 * PATTERNS_KEPT


def test_a_long_batch_equals_its_rows():
    """Cutting a batch into chunks, in any integer type or memory layout, changes nothing."""
    rng = np.random.default_rng(0)
    network = learned(rng, 10, "kdb", 2)
    classifier, codes = Classifier(network), rows_with_gaps(rng, network, 40_000)
    batch = classifier.posteriors(np.asfortranarray(codes, np.int8))

    np.testing.assert_allclose(batch[::97], [classifier.posterior(row) for row in codes[::97].tolist()], atol=1e-12)
    assert classifier.posteriors(codes[:0]).shape == (0, classifier.classes)


@pytest.mark.parametrize("row", [[0, 9], [0, -2], [0]])
def test_a_batch_with_a_foreign_code_is_refused(row):
    """A wrong code would read another table's cell."""
    with pytest.raises(ValueError, match="code"):
        Classifier(learned(np.random.default_rng(0), 2, "nb", 0)).posteriors(np.array([row]))
