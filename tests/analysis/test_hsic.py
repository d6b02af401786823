import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.hsic import exact_hsic, pair, slow_noise
from edge_agent.analysis import hsic
from edge_agent.core.times import DAY

DRAWS = {
    "normal": lambda random, n: random.normal(1e6, 1, n),
    "heavy tails": lambda random, n: random.standard_cauchy(n),
    "switch": lambda random, n: (np.arange(n) % 7 == 0) * 1.0,
    "idling": lambda random, n: random.normal(0, 1e-3, n) + (random.random(n) < 0.1) * random.uniform(1, 9, n),
}


@given(st.sampled_from(list(DRAWS)), st.integers(12, 400), st.sampled_from([0, 1]), st.integers(0, 999))
def test_statistic_is_exact(shape, rows, coupling, seed):
    """The statistic matches the n-by-n definition to 0.1%, whatever the readings' distribution."""
    random = np.random.default_rng(seed)
    x = DRAWS[shape](random, rows)
    y = coupling * x + random.normal(size=rows)

    assert pair(x, y).hsic == pytest.approx(exact_hsic(x, y), rel=1e-3)


def test_bandwidth_is_the_median_distance():
    """The kernel's width is the median distance between two readings."""
    x = np.random.default_rng(0).normal(size=302)
    distances = np.abs(x[:, None] - x)[np.triu_indices(len(x), 1)]

    assert hsic.bandwidth(x) == pytest.approx(np.median(distances), rel=1e-5)


def test_shifts_by_fft_match_shifting_by_hand():
    """The p-value is the share of circular shifts that reach the observed statistic."""
    a, b = (hsic.features(values) for values in slow_noise(np.random.default_rng(1), 101, 2))
    null = np.array([hsic.statistic(a, np.roll(b, shift, axis=1)) for shift in range(101)])

    assert hsic.p_value(a, b) == np.mean(null >= null[0])


@pytest.mark.parametrize("permutations", [0, 200])
def test_the_three_cases_that_fool_pearson(permutations):
    """A curve and a line with an outlier are dependent, and an outlier alone makes no dependence."""
    random = np.random.default_rng(2)
    x, noise = random.uniform(-1, 1, (2, 300))
    curve = pair(x, x**2 + 0.05 * noise, permutations=permutations)
    outlier = pair(np.append(x, 25), np.append(noise, 25), permutations=permutations)
    line = pair(np.append(x, 1), np.append(x + 0.01 * noise, 10), permutations=permutations)

    assert (abs(curve.pearson) < 0.1, curve.dependent) == (True, True)
    assert (outlier.pearson > 0.8, outlier.dependent) == (True, False)
    assert (line.pearson < 0.85, line.dependent) == (True, True)


@pytest.mark.parametrize("cycle", [0, 2])
def test_slow_independent_signals_rarely_pass(cycle):
    """At most 8% of independent AR(1) pairs are called dependent, even if they share a daily cycle."""
    daily = cycle * np.sin(2 * np.pi * np.arange(0, 4 * DAY, 600) / DAY)
    values = slow_noise(np.random.default_rng(3), len(daily), 500) + daily

    assert np.mean([pair(x, y, 600).dependent for x, y in zip(values[::2], values[1::2], strict=True)]) <= 0.08


def test_gaps_leave_the_statistics_of_the_shared_rows():
    """Two sensors are compared where both have a reading."""
    x, y = np.random.default_rng(4).normal(size=(2, 300)).cumsum(axis=0)
    x[:50], y[-70:] = np.nan, np.nan
    found = pair(x, y)

    assert found.rows == 180
    assert found.pearson == pytest.approx(np.corrcoef(x[50:-70], y[50:-70])[0, 1])
    assert found.dependent
