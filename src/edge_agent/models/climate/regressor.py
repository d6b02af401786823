"""One horizon of a climate model: a straight line, a perceptron, and the width of their band."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from edge_agent.models.base import Arrays
from edge_agent.models.climate.perceptron import Perceptron
from edge_agent.models.estimates import stored
from edge_agent.table import Floats, Ints, Mask

_SIGMAS = 1.2816
"""Half of an 80% band, in standard deviations."""
_UNSEEN_DAYS = 1.3
"""What a missing input costs is measured on training rows, and new days stray further."""
_REMEMBERED_PATTERNS = 1024
_REACH = 3
"""The line is followed this many times the training range beyond that range, and no further."""


def expect_missing(z: Floats, missing: Mask, precision: Floats) -> Floats:
    """Standardised rows, with the `missing` columns at their Gaussian expectation given the others."""
    known = np.where(missing, 0, z)
    coupling = precision[missing]
    known[:, missing] = -np.linalg.solve(coupling[:, missing], coupling @ known.T).T
    return known


def patterns(z: Floats) -> list[tuple[Mask, Ints]]:
    """Each set of missing columns that occurs, with the numbers of its rows."""
    missing = np.isnan(z)
    rows = np.flatnonzero(missing.any(axis=1))
    if len(rows) < 2:
        return [(missing[row], rows) for row in rows]
    packed = np.packbits(missing[rows], axis=1)
    order = np.lexsort(packed.T)
    starts = np.flatnonzero(np.diff(packed[order], axis=0).any(axis=1)) + 1
    return [(missing[group[0]], group) for group in np.split(rows[order], starts)]


@dataclass(frozen=True, eq=False)
class Regressor:
    """Maps rows of inputs, which may have gaps, to a value and half a band for each target."""

    center: Floats
    scale: Floats
    """These two standardise the inputs, which all that follows is in terms of."""
    precision: Floats
    """The inverse of their covariance."""
    limits: Floats
    """Their lowest and highest values in training."""
    examples: Floats
    """Some training rows, on which the cost of a missing input is measured."""
    line: Floats
    """The straight line's share of the value, within the limits."""
    hidden: Floats
    output: Floats
    """The perceptron's share, within the limits."""
    slopes: Floats
    """How the value goes on beyond the limits, where a perceptron can't be trusted."""
    spread: Floats
    """The logarithm of half the band, as a line; its last row is the intercept."""
    _costs: dict[bytes, Floats] = field(default_factory=dict, init=False)

    def __call__(self, inputs: Floats) -> tuple[Floats, Floats]:
        z = (inputs - self.center) / self.scale
        lowest, highest = self.limits
        reach = _REACH * (highest - lowest)
        z = z.clip(lowest - reach, highest + reach)
        doubt, wariness = np.zeros((2, len(z), self.line.shape[1]))
        for missing, rows in patterns(z):
            z[rows] = expect_missing(z[rows], missing, self.precision)
            doubt[rows], wariness[rows] = self._cost_of(missing)
        within = z.clip(lowest, highest)
        beyond = (z - within) @ self.slopes
        usual = np.exp(within @ self.spread[:-1] + self.spread[-1] + wariness)
        return self._interpolate(within) + beyond, np.sqrt(usual**2 + doubt**2 + (beyond / 2) ** 2)

    def _interpolate(self, z: Floats) -> Floats:
        return z @ self.line + Perceptron(self.hidden, self.output)(z)

    def _cost_of(self, missing: Mask) -> Floats:
        """Two rows: half a band for how far the value moves on training rows without these inputs, and `spread`'s."""
        if len(self._costs) > _REMEMBERED_PATTERNS:
            self._costs.clear()
        if (cost := self._costs.get(key := missing.tobytes())) is None:
            whole, without = self.examples, expect_missing(self.examples, missing, self.precision)
            moves = self._interpolate(without) - self._interpolate(whole), (without - whole) @ self.spread[:-1]
            cost = self._costs[key] = _UNSEEN_DAYS * _SIGMAS * np.sqrt(np.square(moves).mean(axis=1))
        return cost

    def dump(self, prefix: str) -> Arrays:
        return {prefix + name: array for name, array in vars(self).items() if name != "_costs"}

    @classmethod
    def restore(cls, arrays: Arrays, prefix: str, inputs: int, targets: int) -> Self:
        units = stored(arrays, prefix + "hidden", inputs + 1, None).shape[1]
        shapes: dict[str, tuple[int | None, ...]] = {
            "center": (inputs,),
            "scale": (inputs,),
            "precision": (inputs, inputs),
            "limits": (2, inputs),
            "examples": (None, inputs),
            "line": (inputs, targets),
            "hidden": (inputs + 1, units),
            "output": (units + 1, targets),
            "slopes": (inputs, targets),
            "spread": (inputs + 1, targets),
        }
        regressor = cls(**{name: stored(arrays, prefix + name, *shape) for name, shape in shapes.items()})
        if regressor.scale.min() <= 0 or np.linalg.eigvalsh(regressor.precision).min() <= 0:
            raise ValueError("its inputs' variances are not positive")
        return regressor
