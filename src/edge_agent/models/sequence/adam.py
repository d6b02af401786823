"""Training the LSTM: Adam on shuffled batches, and early stopping that keeps the best weights."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from edge_agent.models.sequence import lstm
from edge_agent.models.sequence.lstm import Tensor, Weights
from edge_agent.models.sequence.recipe import SequenceRecipe

BATCH = 32
RATE = 0.003
_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.999


class Examples(NamedTuple):
    windows: Tensor
    """(steps, windows, sensors)"""
    labels: Tensor
    """(windows, outputs)"""

    def error(self, weights: Weights) -> float:
        """The mean absolute error."""
        return float(np.abs(lstm.predict(weights, self.windows) - self.labels).mean())


class Fit(NamedTuple):
    weights: Weights
    epochs: int
    """The epochs that led to these weights."""
    training: list[float]
    """The mean absolute error after each epoch."""
    validation: list[float]


def descend(examples: Examples, recipe: SequenceRecipe) -> Iterator[Weights]:
    """Yield the weights after each epoch, without end."""
    rng = np.random.default_rng(0)
    windows, labels = (part.astype(np.float32) for part in examples)
    weights = lstm.initial_weights(windows.shape[2], recipe.units, recipe.layers, labels.shape[1], rng)
    means, squares = ([np.zeros_like(weight) for weight in weights] for _ in range(2))
    step = 0
    while True:
        for batch in np.array_split(rng.permutation(len(labels)), -(-len(labels) // BATCH)):
            masks = lstm.draw_masks(weights, len(batch), recipe.recurrent_dropout, recipe.dropout, rng)
            _, gradients = lstm.gradients(weights, windows[:, batch], labels[batch], masks)
            step += 1
            rate = RATE * (1 - _SQUARE_DECAY**step) ** 0.5 / (1 - _MEAN_DECAY**step)
            for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
                mean += (1 - _MEAN_DECAY) * (gradient - mean)
                square += (1 - _SQUARE_DECAY) * (gradient * gradient - square)
                weight -= rate * mean / (np.sqrt(square) + 1e-7)
        yield [weight.copy() for weight in weights]


def fit(training: Examples, validation: Examples, recipe: SequenceRecipe) -> Fit:
    """Train until the validation error stops falling, and keep the epoch where it was lowest."""
    best = Fit([], 0, [], [])
    for epoch, weights in enumerate(islice(descend(training, recipe), recipe.epochs), start=1):
        best.training.append(training.error(weights))
        best.validation.append(validation.error(weights))
        if best.validation[-1] <= min(best.validation):
            best = best._replace(weights=weights, epochs=epoch)
        elif epoch - best.epochs >= recipe.patience:
            break
    return best


def refit(examples: Examples, recipe: SequenceRecipe, epochs: int) -> Weights:
    """Train from the start for a number of epochs that `fit` found."""
    return next(islice(descend(examples, recipe), epochs - 1, None))
