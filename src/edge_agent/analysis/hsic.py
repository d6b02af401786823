"""The Hilbert-Schmidt independence criterion (Gretton et al., 2007) with Gaussian kernels.

HSIC is trace(KHLH) / n², for kernel matrices K and L and the centring matrix H. With K = AAᵀ and L = BBᵀ it is
the squared norm of the covariance between A's and B's few columns, so no n-by-n matrix is ever built.
"""

import numpy as np

from edge_agent.table import Floats

MAX_RANK = 256
KERNEL_TOLERANCE = 1e-8
TEST_COMPONENTS = 6


def bandwidth(values: Floats) -> float:
    """The median distance between two unequal values, and at least a thirtieth of their central 98%."""
    ordered = np.sort(values)
    gaps = np.diff(ordered)

    def pairs_within(distance: float) -> int:
        return int(ordered.searchsorted(ordered + distance, side="right").sum())

    half = (pairs_within(0) + len(ordered) ** 2) / 2
    low, high = np.log(gaps[gaps > 0].min()), np.log(ordered[-1] - ordered[0])
    while high - low > 1e-6:
        middle = (low + high) / 2
        low, high = (middle, high) if pairs_within(np.exp(middle)) < half else (low, middle)
    # Without the floor, a sensor that idles most of the time would be measured by its idle noise.
    tail = len(ordered) // 100
    return float(max(np.exp(high), (ordered[-1 - tail] - ordered[tail]) / 30))


def features(values: Floats) -> Floats:
    """Nyström features, shaped (rank, rows). Each landmark is the value that those before it explain worst."""
    scaled = values / (bandwidth(values) * np.sqrt(2))
    found = np.empty((MAX_RANK, len(values)))
    unexplained = np.ones(len(values))
    rank = 0
    while rank < MAX_RANK and unexplained.mean() > KERNEL_TOLERANCE:
        landmark = unexplained.argmax()
        kernel = np.exp(-np.square(scaled - scaled[landmark]))
        found[rank] = (kernel - found[:rank, landmark] @ found[:rank]) / np.sqrt(unexplained[landmark])
        unexplained -= np.square(found[rank])
        rank += 1
    return found[:rank].copy()


def statistic(a: Floats, b: Floats) -> float:
    """HSIC, from the features of two series."""
    return float(np.square(_centred(a) @ b.T / a.shape[1]).sum())


def leading(a: Floats) -> Floats:
    """The principal components of features. A test is valid with any number of them, and a few carry its power."""
    centred = _centred(a)
    directions = np.linalg.eigh(centred @ centred.T).eigenvectors
    return np.asarray(directions[:, -TEST_COMPONENTS:].T @ centred)


def p_value(a: Floats, b: Floats, permutations: int = 0) -> float:
    """The share of rearrangements of `b`, the true order among them, that depend on `a` as much as it does."""
    a, b = _centred(a), _centred(b)
    null = _permuted(a, b, permutations) if permutations else _shifted(a, b)
    return float(np.mean(null >= null[0] * (1 - 1e-9)))


def _shifted(a: Floats, b: Floats) -> Floats:
    """The unscaled statistic at every circular shift. A shift keeps each series' own memory; a shuffle doesn't."""
    rows = a.shape[1]
    spectra = np.fft.rfft(b).conj()
    null = np.zeros(rows)
    for spectrum in np.fft.rfft(a):
        covariances = np.fft.irfft(spectrum * spectra, rows)
        null += np.einsum("ij,ij->j", covariances, covariances)
    return null


def _permuted(a: Floats, b: Floats, permutations: int) -> Floats:
    random = np.random.default_rng(0)
    rows = np.ascontiguousarray(b.T)
    shuffled = (rows.take(random.permutation(len(rows)), axis=0) for _ in range(permutations))
    return np.array([np.square(a @ rows).sum(), *(np.square(a @ order).sum() for order in shuffled)])


def _centred(a: Floats) -> Floats:
    return np.asarray(a - a.mean(axis=1, keepdims=True))
