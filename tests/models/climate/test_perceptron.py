from itertools import islice

import numpy as np
import pytest

from edge_agent.models.climate.perceptron import Perceptron, average, curvature, descend, fit, gradient


@pytest.mark.parametrize(("inputs", "units", "outputs"), [(1, 1, 1), (4, 5, 2), (2, 7, 3)])
def test_the_jacobian_matches_finite_differences(inputs, units, outputs):
    """JᵀJ and Jᵀe equal those of a Jacobian made by nudging each weight."""
    rng = np.random.default_rng(0)
    network = Perceptron(rng.normal(size=(inputs + 1, units)), rng.normal(size=(units + 1, outputs)))
    x, errors, weights = rng.normal(size=(30, inputs)), rng.normal(size=(30, outputs)), network.vector()
    jacobian = np.column_stack(
        [
            (network.with_vector(weights + nudge)(x) - network.with_vector(weights - nudge)(x)).ravel() / 2e-6
            for nudge in np.eye(len(weights)) * 1e-6
        ]
    )

    np.testing.assert_allclose(curvature(network, x), jacobian.T @ jacobian / 30, atol=1e-7)
    np.testing.assert_allclose(gradient(network, x, errors), jacobian.T @ errors.ravel() / 30, atol=1e-7)


def test_each_step_lowers_the_error_until_a_curve_is_fitted():
    """Levenberg-Marquardt never takes a worse step, and reports its true error."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 2))
    y = np.column_stack([np.sin(x[:, 0]) * np.tanh(x[:, 1]), np.cos(x[:, 0])])

    networks, losses = zip(*islice(descend(Perceptron.random(2, 12, 2, rng), x, y), 50), strict=True)

    assert (np.diff(losses) < 0).all()
    assert losses[-1] < 1e-3
    assert losses[-1] == pytest.approx(np.mean((networks[-1](x) - y) ** 2), rel=1e-3)


def test_early_stopping_keeps_the_best_step():
    """On noise, training stops once patience runs out and returns the weights that validated best."""
    rng = np.random.default_rng(0)
    x, y, validating = rng.normal(size=(120, 3)), rng.normal(size=(120, 1)), np.arange(120) < 40

    result = fit(Perceptron.random(3, 20, 1, rng), x, y, validating, decay=0, steps=100, patience=5)

    assert len(result.validation) == np.argmin(result.validation) + 6
    assert np.mean((result.network(x[:40]) - y[:40]) ** 2) == pytest.approx(min(result.validation))


def test_an_average_is_one_wide_network():
    """The merged network predicts the mean of its members."""
    rng = np.random.default_rng(0)
    members, x = [Perceptron.random(3, units, 2, rng) for units in (2, 4, 4)], rng.normal(size=(9, 3))

    np.testing.assert_allclose(average(members)(x), np.mean([member(x) for member in members], axis=0))
