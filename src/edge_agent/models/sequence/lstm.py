"""Stacked LSTM layers under a linear output: the forward pass, and backpropagation through time.

Windows have the shape (steps, windows, sensors). Gates are in the order input, forget, cell, output.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[np.floating[Any]]
Weights = list[Tensor]
"""For each layer its input weights, recurrent weights and bias; then the output's weights and bias."""


class Masks(NamedTuple):
    """Dropout: 0 for a dropped unit, above 1 for a kept one. A window keeps its masks at every step."""

    recurrent: Sequence[Tensor | float]
    output: Tensor | float


class _Trace(NamedTuple):
    """What a layer's backward pass needs. `cells` and `states` start with the zeros before the first step."""

    inputs: Tensor
    gates: Tensor
    cells: Tensor
    states: Tensor


def shapes(sensors: int, units: int, layers: int, outputs: int) -> list[tuple[int, ...]]:
    result: list[tuple[int, ...]] = []
    for inputs in [sensors, *[units] * (layers - 1)]:
        result += [(inputs, 4 * units), (units, 4 * units), (4 * units,)]
    return [*result, (units, outputs), (outputs,)]


def initial_weights(sensors: int, units: int, layers: int, outputs: int, rng: np.random.Generator) -> Weights:
    """Glorot's uniform weights, with the forget gates open so that gradients reach the first steps."""
    weights: Weights = [
        (rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)) * (len(shape) == 2)).astype(np.float32)
        for shape in shapes(sensors, units, layers, outputs)
    ]
    for bias in weights[2:-2:3]:
        bias[units : 2 * units] = 1
    return weights


def draw_masks(weights: Weights, windows: int, recurrent: float, output: float, rng: np.random.Generator) -> Masks:
    def draw(share: float) -> Tensor:
        return ((rng.random((windows, len(weights[-2]))) >= share) / (1 - share)).astype(weights[0].dtype)

    return Masks([draw(recurrent) for _ in range(len(weights) // 3)], draw(output))


def predict(weights: Weights, windows: Tensor) -> Tensor:
    """The outputs, of shape (windows, outputs), with no dropout."""
    return _forward(weights, windows, Masks([1.0] * (len(weights) // 3), 1.0))[0]


def gradients(weights: Weights, windows: Tensor, labels: Tensor, masks: Masks) -> tuple[float, Weights]:
    """The mean squared error, and its gradient by each of the weights."""
    outputs, traces = _forward(weights, windows, masks)
    errors = outputs - labels
    by_output = 2 * errors / errors.size
    result = [(traces[-1].states[-1] * masks.output).T @ by_output, by_output.sum(axis=0)]
    by_state = np.zeros_like(traces[-1].states[1:])
    by_state[-1] = by_output @ weights[-2].T * masks.output
    for layer in reversed(range(len(traces))):
        trace, mask = traces[layer], masks.recurrent[layer]
        by_gate = _backward_layer(weights[3 * layer + 1], trace, mask, by_state)
        sources = trace.inputs, trace.states[:-1] * mask
        result[:0] = [*(np.tensordot(source, by_gate, ((0, 1), (0, 1))) for source in sources), by_gate.sum((0, 1))]
        by_state = by_gate @ weights[3 * layer].T
    return float(np.square(errors).mean()), result


def _forward(weights: Weights, windows: Tensor, masks: Masks) -> tuple[Tensor, list[_Trace]]:
    traces = []
    for layer, mask in enumerate(masks.recurrent):
        traces.append(_forward_layer(weights[3 * layer : 3 * layer + 3], windows, mask))
        windows = traces[-1].states[1:]
    return (windows[-1] * masks.output) @ weights[-2] + weights[-1], traces


def _forward_layer(weights: Weights, inputs: Tensor, mask: Tensor | float) -> _Trace:
    incoming, recurrent, bias = weights
    steps, windows, units = *inputs.shape[:2], len(recurrent)
    # sigmoid(z) = tanh(z / 2) / 2 + 1 / 2, so that one tanh, which can't overflow, serves all four gates.
    half = np.repeat(np.array([0.5, 0.5, 1, 0.5], bias.dtype), units)
    shift = 1 - half
    gates = inputs @ incoming + bias
    cells, states = np.zeros((2, steps + 1, windows, units), gates.dtype)
    admit, forget, candidate, emit = np.split(gates, 4, axis=2)
    for step in range(steps):
        gates[step] = np.tanh((gates[step] + (states[step] * mask) @ recurrent) * half) * half + shift
        cells[step + 1] = forget[step] * cells[step] + admit[step] * candidate[step]
        states[step + 1] = emit[step] * np.tanh(cells[step + 1])
    return _Trace(inputs, gates, cells, states)


def _backward_layer(recurrent: Tensor, trace: _Trace, mask: Tensor | float, by_state: Tensor) -> Tensor:
    """The gradient by each gate before its activation, given the gradient by the layer's states."""
    admit, forget, candidate, emit = np.split(trace.gates, 4, axis=2)
    squashed = np.tanh(trace.cells[1:])
    cell_slope = emit * (1 - squashed**2)
    by_gate = np.stack(
        [
            candidate * admit * (1 - admit),
            trace.cells[:-1] * forget * (1 - forget),
            admit * (1 - candidate**2),
            squashed * emit * (1 - emit),
        ],
        axis=2,
    )
    from_next_state, from_next_cell = np.zeros((2, *by_state.shape[1:]), by_state.dtype)
    for step in reversed(range(len(by_gate))):
        state = by_state[step] + from_next_state
        cell = state * cell_slope[step] + from_next_cell
        by_gate[step, :, :3] *= cell[:, None]
        by_gate[step, :, 3] *= state
        from_next_state = by_gate[step].reshape(len(state), -1) @ recurrent.T * mask
        from_next_cell = cell * forget[step]
    return by_gate.reshape(trace.gates.shape)
