"""Taking fewer rows, in the same way every time."""

import numpy as np

from edge_agent.table import Ints

_GOLDEN_RATIO = (1 + 5**0.5) / 2
"""Its multiples spread evenly. Random numbers would do too, but loading them costs the daemon 2 MB."""


def evenly(count: int, most: int) -> Ints:
    """At most `most` evenly spaced indices below `count`, with the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def thinned(count: int, most: int) -> Ints:
    """One index from each of `most` even stretches. Its place there never repeats, so it can't follow any cycle."""
    if count <= most:
        return np.arange(count)
    bounds = np.linspace(0, count, most + 1).astype(np.intp)
    return np.asarray(bounds[:-1] + np.arange(most) * _GOLDEN_RATIO % 1 * np.diff(bounds), np.intp)
