import numpy as np

from edge_agent.bayes.network import Network, normalised
from edge_agent.bayes.refining import refine
from tests.support.networks import enumerated_joint, random_network


def test_complete_cases_add_to_the_prior_counts():
    """A row becomes (weight × prior + counts) / (weight + cases), even where the prior said impossible."""
    network = Network([[], [0]], [np.array([0.5, 0.5]), np.array([[1.0, 0.0], [0.25, 0.75]])])
    refined = refine(network, np.array([[0, 1], [0, 1], [0, 0]]), 4)

    np.testing.assert_allclose(refined.tables[0], [5 / 7, 2 / 7])
    np.testing.assert_allclose(refined.tables[1], [[5 / 7, 2 / 7], [0.25, 0.75]])


def test_cases_with_gaps_reach_the_fixed_point():
    """Each table equals its prior plus the counts that enumeration expects under the refined network."""
    rng = np.random.default_rng(3)
    for _ in range(5):
        network = random_network(rng, 5, max_parents=2, max_states=3)
        cases = np.where(rng.random((20, 5)) < 0.4, -1, rng.integers(0, network.sizes, (20, 5)))
        refined = refine(network, cases, 5)

        for family, prior, table in zip(network.families, network.tables, refined.tables, strict=True):
            counts = 5 * prior
            for case in cases:
                seen = {node: state for node, state in enumerate(case) if state >= 0}
                for cell in np.ndindex(table.shape):
                    filled = dict(zip(family, cell, strict=True))
                    if all(seen.get(node, state) == state for node, state in filled.items()):
                        counts[cell] += (
                            enumerated_joint(refined, 0, seen | filled).sum() / enumerated_joint(refined, 0, seen).sum()
                        )
            np.testing.assert_allclose(table, normalised(counts), atol=1e-6)
