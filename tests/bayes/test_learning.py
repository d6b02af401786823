from collections import Counter
from itertools import combinations
from math import log

import numpy as np
import pytest

from edge_agent.bayes.classifier import Classifier, input_order
from edge_agent.bayes.learning import WIDTH_BUDGET, conditional_information, fit, gain_ratio, learn
from tests.support import shared_data


def log_likelihood(network, columns):
    return Classifier(network).log_joints(columns[1:].T)[np.arange(columns.shape[1]), columns[0]].sum()


def test_the_published_log_likelihoods_of_car():
    """The figures that the R package bnclassify publishes for the UCI car data are reproduced."""
    lines = shared_data("uci/car.arff").read_text().splitlines()
    *inputs, labels = zip(*(line.split(",") for line in lines if line and line[0] not in "%@"), strict=True)
    columns = np.array([np.unique(column, return_inverse=True)[1] for column in (labels, *inputs)])
    sizes = (columns.max(axis=1) + 1).tolist()
    buying, persons, safety = 1, 4, 6
    naive = learn(columns[1:].T, columns[0], sizes[1:], sizes[0], "nb", alpha=0)
    augmented = fit([[], [0], [0, buying], [0], [0], [0, safety], [0, persons]], columns, sizes, alpha=0.01)

    assert log_likelihood(naive, columns) == pytest.approx(-13503.688342705, abs=1e-8)
    assert log_likelihood(augmented, columns) == pytest.approx(-13280.39, abs=0.005)


def noisy_copy(rng, column, noise):
    return np.where(rng.random(len(column)) < noise, rng.integers(3, size=len(column)), column)


def test_tan_finds_the_tree_behind_the_data():
    """A chain of noisy copies is recovered from shuffled columns."""
    rng = np.random.default_rng(0)
    chain = [rng.integers(3, size=5000)]
    for _ in range(7):
        chain.append(noisy_copy(rng, chain[-1], 0.3))
    place = rng.permutation(8)
    network = learn(np.array(chain)[place].T, rng.integers(2, size=5000), [3] * 8, 2, "tan")
    links = [sorted(place[[own[1] - 1, node - 1]]) for node, own in enumerate(network.parents) if len(own) == 2]

    assert sorted(links) == [[link, link + 1] for link in range(7)]


def test_kdb_follows_sahamis_rule():
    """Inputs enter by what they tell of the class, and take the k earlier inputs that tell most about them."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=20_000)
    best, second = noisy_copy(rng, labels, 0.2), noisy_copy(rng, labels, 0.4)
    third = noisy_copy(rng, second, 0.2)
    last = np.where(rng.random(20_000) < 0.7, noisy_copy(rng, third, 0.5), noisy_copy(rng, best, 0.5))
    codes = np.array([last, second, best, third]).T

    assert learn(codes, labels, [3] * 4, 3, "kdb", k=1).parents == ((), (0, 4), (0, 3), (0,), (0, 2))
    assert [len(own) for own in learn(codes, labels, [3] * 4, 3, "kdb", k=9).parents] == [0, 4, 2, 1, 3]


def test_bundled_counting_gives_the_textbook_information():
    """Each pair is measured on the rows that have both inputs and a label, whatever the inputs' sizes."""
    rng = np.random.default_rng(0)
    sizes = [2, 3, 2, 200, 1, 8, 8, 24, 5]
    codes, labels = rng.integers(-1, sizes, (400, len(sizes))), rng.integers(-1, 3, 400)
    information = conditional_information(list(codes.T), labels, sizes, 3)

    for i, j in combinations(range(len(sizes)), 2):
        rows = [row for row in zip(labels, codes[:, i], codes[:, j], strict=True) if min(row) >= 0]
        n_c, n_ca, n_cb = (Counter(map(key, rows)) for key in (lambda r: r[0], lambda r: r[:2], lambda r: r[::2]))
        terms = [n * log(n * n_c[c] / n_ca[c, a] / n_cb[c, b]) for (c, a, b), n in Counter(rows).items()]
        assert information[i, j] == information[j, i] == pytest.approx(sum(terms) / len(rows), abs=1e-12)


def test_rows_with_gaps_count_where_they_can():
    """A gap costs a row only the tables that need it, and Laplace smoothing covers a state never seen."""
    network = learn(np.array([[0, -1], [0, -1], [-1, -1], [1, -1]]), np.array([0, 0, 1, -1]), [3, 2], 2)

    np.testing.assert_allclose(network.tables[0], [3 / 5, 2 / 5])
    np.testing.assert_allclose(network.tables[1], [[3 / 5, 1 / 5, 1 / 5], [1 / 3] * 3])
    np.testing.assert_allclose(network.tables[2], 0.5)


@pytest.mark.parametrize(("inputs", "k"), [(30, 4), (12, 11), (60, 2)])
def test_training_keeps_to_the_width_budget(inputs, k):
    """Where k would make a network too wide, weak arcs go, and every input but one keeps its best parent."""
    rng = np.random.default_rng(0)
    network = learn(rng.integers(6, size=(500, inputs)), rng.integers(4, size=500), [6] * inputs, 4, "kdb", k)

    assert WIDTH_BUDGET / 10 < input_order(network.parents, network.sizes).cells <= WIDTH_BUDGET
    assert sum(len(own) > 1 for own in network.parents) == inputs - 1


def test_gain_ratio():
    """It is 1 for the class itself, a half for twice the detail, and 0 for a constant or an empty input."""
    labels = np.array([0, 0, 1, 1])
    inputs = [labels, np.arange(4), np.zeros(4, int), np.full(4, -1)]

    assert [gain_ratio(codes, labels) for codes in inputs] == pytest.approx([1, 0.5, 0, 0])
