import numpy as np
import pytest

from edge_agent.models.sequence import adam, lstm
from edge_agent.models.sequence.adam import Examples
from edge_agent.models.sequence.recipe import SequenceRecipe


def random_weights(layers, rng):
    return [rng.normal(0, 0.5, shape) for shape in lstm.shapes(2, 3, layers, 2)]


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("dropout", [0, 0.4])
def test_gradients_match_finite_differences(layers, dropout):
    """Backpropagation through time gives every weight's true gradient, under both kinds of dropout."""
    rng = np.random.default_rng(0)
    weights, windows, labels = random_weights(layers, rng), rng.normal(size=(5, 4, 2)), rng.normal(size=(4, 2))
    masks = lstm.draw_masks(weights, 4, dropout, dropout, rng)

    _, gradients = lstm.gradients(weights, windows, labels, masks)

    for weight, gradient in zip(weights, gradients, strict=True):
        for index in np.ndindex(weight.shape):
            losses = []
            for nudge in 1e-6, -2e-6, 1e-6:
                weight[index] += nudge
                losses.append(lstm.gradients(weights, windows, labels, masks)[0])
            assert gradient[index] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-7)


def test_the_forward_pass_follows_the_textbook_equations():
    """Two layers, written out step by step with real sigmoids, give the same outputs."""
    rng = np.random.default_rng(0)
    weights, windows = random_weights(2, rng), rng.normal(size=(6, 4, 2))
    sequence = windows
    for incoming, recurrent, bias in weights[:3], weights[3:6]:
        cell, states = 0, [np.zeros((4, 3))]
        for x in sequence:
            i, f, g, o = np.split(x @ incoming + states[-1] @ recurrent + bias, 4, axis=1)
            cell = cell / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
            states.append(np.tanh(cell) / (1 + np.exp(-o)))
        sequence = states[1:]

    np.testing.assert_allclose(lstm.predict(weights, windows), sequence[-1] @ weights[-2] + weights[-1])


def test_it_learns_a_task_that_needs_memory():
    """It recalls the value that a marker pointed at, where the same network on the last step alone can't."""
    rng = np.random.default_rng(0)
    values, marked = rng.uniform(-1, 1, (8, 900)), np.arange(8)[:, None] == rng.integers(0, 6, 900)
    windows, labels = np.stack([values, marked], axis=2), (values * marked).sum(axis=0)[:, None]
    recipe = SequenceRecipe(kind="sequence", units=16, dropout=0, recurrent_dropout=0.1, epochs=40)

    def error(steps):
        parts = [Examples(windows[-steps:, rows], labels[rows]) for rows in np.split(np.arange(900), [600, 750])]
        return parts[2].error(adam.fit(*parts[:2], recipe).weights)

    assert error(steps=8) < 0.1
    assert error(steps=1) > 0.4


def test_early_stopping_keeps_the_best_weights():
    """On noise it stops when patience runs out, and training again for the best epochs gives the same weights."""
    rng = np.random.default_rng(0)
    training, validation = (Examples(rng.normal(size=(4, 64, 2)), rng.normal(size=(64, 1))) for _ in range(2))
    recipe = SequenceRecipe(kind="sequence", epochs=200, patience=3)

    fit = adam.fit(training, validation, recipe)

    assert len(fit.training) == len(fit.validation) == fit.epochs + 3
    assert validation.error(fit.weights) == min(fit.validation)
    assert validation.error(adam.refit(training, recipe, fit.epochs)) == min(fit.validation)
