"""One tanh layer and a linear output, and the Levenberg-Marquardt steps that train it."""

from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.table import Floats

Matrix = NDArray[np.floating[Any]]

_ROWS_PER_WEIGHT = 9
_MOMENTUM = 0.8
_MIN_DAMPING, _MAX_DAMPING = 1e-7, 1e6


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
        return np.asarray(np.tanh(x @ weights[:-1] + weights[-1]))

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


def gradient(network: Perceptron, x: Matrix, errors: Matrix) -> Floats:
    """Jᵀe per row, where J is the analytic Jacobian of the outputs by `network.vector()`."""
    active = network.activations(x)
    inner = errors @ network.output[:-1].T.astype(x.dtype) * (1 - active * active)
    ones = np.ones(len(x), x.dtype)
    parts = x.T @ inner, ones @ inner, active.T @ errors, ones @ errors
    return np.concatenate([part.ravel() for part in parts], dtype=float) / len(x)


def curvature(network: Perceptron, x: Matrix) -> Floats:
    """JᵀJ per row.

    Output k changes with hidden weight (i, j) by x[i] * tanh'[j] * output[j, k], and with output weight (j, k) by
    tanh[j]. Only output[j, k] depends on k, and it is the same in every row. So J is never built: one product
    of the shared factors serves all outputs, and the output weights multiply it afterwards.
    """
    factors, split = _jacobian_factors(network, x), network.hidden.size
    gram = (factors @ factors.T).astype(float) / len(x)
    onward = np.tile(network.output[:-1], (len(network.hidden), 1))
    mixed = (gram[:split, split:, None] * onward[:, None, :]).reshape(split, -1)
    of_output = np.kron(gram[split:, split:], np.eye(onward.shape[1]))
    return np.block([[gram[:split, :split] * (onward @ onward.T), mixed], [mixed.T, of_output]])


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
    last_step: Matrix = np.zeros_like(weights)
    errors, _, cost = assess(weights)
    # The curvature is the costly part and only shapes the step, so on many rows a different share serves each time.
    stride = max(1, len(x) // (_ROWS_PER_WEIGHT * len(weights)))
    for offset in cycle(range(stride)):
        bend, slope = curvature(network, x[offset::stride]), gradient(network, x, errors) - decay * weights
        while True:
            step = np.linalg.solve(bend + (decay + damping) * np.eye(len(weights)), slope)
            errors, squared, trial_cost = assess(weights + step)
            if trial_cost < cost:
                break
            damping *= 4
            if damping > _MAX_DAMPING:
                return
        # Nielsen's rule: the closer the gain came to what the step promised, the less the next one is damped.
        kept_promise = (cost - trial_cost) / float(step @ (slope + damping * step))
        damping = max(damping * max(1 / 3, 1 - (2 * kept_promise - 1) ** 3), _MIN_DAMPING)
        # In a long, flat valley it pays to go on in the last direction as well.
        if (onward := assess(weights + step + _MOMENTUM * last_step))[2] < trial_cost:
            step, (errors, squared, trial_cost) = step + _MOMENTUM * last_step, onward
        weights, cost, last_step = np.asarray(weights + step), trial_cost, step
        network = network.with_vector(weights)
        yield network, squared / y.shape[1]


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
