"""One tanh layer and a linear output, and the Levenberg-Marquardt steps that train it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.table import Floats

Matrix = NDArray[np.floating[Any]]

_CHUNK_ROWS = 2048
_MAX_DAMPING = 1e6


class Perceptron(NamedTuple):
    """The last row of each matrix holds the biases."""

    hidden: Floats
    """(inputs + 1, units)"""
    output: Floats
    """(units + 1, outputs)"""

    @classmethod
    def random(cls, inputs: int, units: int, outputs: int, rng: np.random.Generator) -> "Perceptron":
        """A start for standardised inputs, which predicts about 0."""
        hidden = rng.normal(size=(inputs + 1, units)) / np.sqrt(inputs + 1)
        return cls(hidden, rng.normal(size=(units + 1, outputs)) * 0.1)

    def activations(self, x: Matrix) -> Matrix:
        weights = self.hidden.astype(x.dtype, copy=False)
        return np.tanh(x @ weights[:-1] + weights[-1])

    def __call__(self, x: Matrix) -> Matrix:
        weights = self.output.astype(x.dtype, copy=False)
        return np.asarray(self.activations(x) @ weights[:-1] + weights[-1])

    def vector(self) -> Floats:
        return np.concatenate([self.hidden.ravel(), self.output.ravel()])

    def with_vector(self, vector: Floats) -> "Perceptron":
        hidden, output = np.split(vector, [self.hidden.size])
        return Perceptron(hidden.reshape(self.hidden.shape), output.reshape(self.output.shape))


def average(networks: list[Perceptron]) -> Perceptron:
    """One wide network that predicts the mean of several."""
    bias = sum(network.output[-1] for network in networks)
    output = np.vstack([*(network.output[:-1] for network in networks), bias]) / len(networks)
    return Perceptron(np.hstack([network.hidden for network in networks]), output)


def normal_equations(network: Perceptron, x: Matrix, errors: Matrix) -> tuple[Floats, Floats]:
    """JᵀJ and Jᵀe, where J is the analytic Jacobian of the outputs by `network.vector()`.

    Output k changes with hidden weight (i, j) by x[i] * tanh'[j] * output[j, k], and with output weight (j, k) by
    tanh[j]. Only output[j, k] depends on k, and it is the same in every row. So J is never built: one product
    of the shared factors serves all outputs, and the output weights multiply it afterwards.
    """
    inputs, split, outputs = len(network.hidden), network.hidden.size, errors.shape[1]
    gram, moments = np.zeros((split + len(network.output),) * 2), np.zeros((split + len(network.output), outputs))
    for start in range(0, len(x), _CHUNK_ROWS):
        factors = _jacobian_factors(network, x[start : start + _CHUNK_ROWS])
        gram += factors @ factors.T
        moments += factors @ errors[start : start + _CHUNK_ROWS]
    onward = np.tile(network.output[:-1], (inputs, 1))
    mixed = (gram[:split, split:, None] * onward[:, None, :]).reshape(split, -1)
    curvature = np.block(
        [[gram[:split, :split] * (onward @ onward.T), mixed], [mixed.T, np.kron(gram[split:, split:], np.eye(outputs))]]
    )
    return curvature, np.concatenate([(moments[:split] * onward).sum(axis=1), moments[split:].ravel()])


def _jacobian_factors(network: Perceptron, x: Matrix) -> Matrix:
    """x[i] * tanh'[j] for each hidden weight, then tanh[j] and 1 for each output weight; a column per row of x."""
    active = np.ascontiguousarray(network.activations(x).T)
    slope = 1 - active * active
    factors = np.ones((network.hidden.size + len(network.output), len(x)), x.dtype)
    by_input = factors[: network.hidden.size].reshape(*network.hidden.shape, len(x))
    np.multiply(np.ascontiguousarray(x.T)[:, None], slope, out=by_input[:-1])
    by_input[-1] = slope
    factors[network.hidden.size : -1] = active
    return factors


def descend(network: Perceptron, x: Matrix, y: Matrix, decay: float = 0) -> Iterator[tuple[Perceptron, float]]:
    """Yield each Levenberg-Marquardt step with its mean squared error, until no step lowers the cost.

    The cost is the squared error per row plus `decay` times the squared weights.
    """
    # Single precision halves the time. The damping absorbs its rounding, and a step must lower the cost to count.
    x, y = x.astype(np.float32), y.astype(np.float32)

    def assess(weights: Floats) -> tuple[Matrix, float, float]:
        errors = y - network.with_vector(weights)(x)
        squared = float(np.square(errors).sum(dtype=float)) / len(x)
        return errors, squared, squared + decay * float(weights @ weights)

    weights, damping = network.vector(), 0.01
    errors, _, cost = assess(weights)
    while True:
        curvature, gradient = normal_equations(network.with_vector(weights), x, errors)
        curvature, gradient = curvature / len(x), gradient / len(x) - decay * weights
        while True:
            trial = weights + np.linalg.solve(curvature + (decay + damping) * np.eye(len(weights)), gradient)
            errors, squared, trial_cost = assess(trial)
            if trial_cost < cost:
                break
            damping *= 4
            if damping > _MAX_DAMPING:
                return
        weights, cost, damping = trial, trial_cost, max(damping / 3, 1e-7)
        yield network.with_vector(weights), squared / y.shape[1]


class Fit(NamedTuple):
    network: Perceptron
    training: list[float]
    """The mean squared error at the start and after each step."""
    validation: list[float]


def fit(
    start: Perceptron, x: Matrix, y: Matrix, validating: NDArray[np.bool_], *, decay: float, steps: int, patience: int
) -> Fit:
    """Train on the other rows, and keep the step that did best on the `validating` ones."""
    parts = (x[~validating], y[~validating]), (x[validating], y[validating])
    best, training, validation = start, [_mean_square(start, *parts[0])], [_mean_square(start, *parts[1])]
    for network, loss in islice(descend(start, *parts[0], decay), steps):
        training.append(loss)
        validation.append(_mean_square(network, *parts[1]))
        since_best = len(validation) - 1 - int(np.argmin(validation))
        if since_best == 0:
            best = network
        elif since_best >= patience:
            break
    return Fit(best, training, validation)


def _mean_square(network: Perceptron, x: Matrix, y: Matrix) -> float:
    return float(np.square(network(x) - y).mean())
