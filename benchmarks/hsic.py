"""The HSIC test: its speed beside causal-learn's gamma test, its exactness, and its false positives."""

import numpy as np

from benchmarks.common import best_seconds, print_table
from edge_agent.analysis import hsic
from edge_agent.analysis.dependence import measure_pairs
from edge_agent.core.times import DAY
from edge_agent.table import Table

TRIALS = 500


def pair(x, y, step=60, **options):
    """As `edge-agent sensors` tests two sensors."""
    return measure_pairs(Table(np.arange(len(x)) * float(step), {"x": x, "y": y}), **options)[0]


def exact_hsic(x, y):
    """The definition, with n-by-n matrices."""
    k, other = (np.exp(-np.square(v[:, None] - v) / (2 * hsic.bandwidth(v) ** 2)) for v in (x, y))
    k = k - k.mean(axis=0) - k.mean(axis=1)[:, None] + k.mean()
    return (k * other).mean()


def slow_noise(random, rows, count):
    """Independent AR(1) series with coefficient 0.98 and unit variance, shaped (count, rows)."""
    values = random.normal(size=(rows, count))
    for row in range(1, rows):
        values[row] = 0.98 * values[row - 1] + np.sqrt(1 - 0.98**2) * values[row]
    return values.T.copy()


def speed():
    from causallearn.utils.KCI.KCI import KCI_UInd

    random = np.random.default_rng(0)
    x = random.normal(size=1000)
    y = x**2 + random.normal(size=1000)
    # Its default kernel width is a constant, which makes this its fastest route.
    peer = KCI_UInd(approx=True)
    ours, theirs = best_seconds(lambda: pair(x, y), lambda: peer.compute_pvalue(x[:, None], y[:, None]))
    row = ["HSIC test, 1,000 rows", f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.1f} ms", f"{theirs / ours:.1f}x", "2x"]
    print_table("HSIC speed", ["Work", "edge-agent", "causal-learn gamma test", "Ratio", "Target"], [row])


def exactness():
    random = np.random.default_rng(1)
    draws = {"normal": random.standard_normal, "log-normal": lambda n: random.lognormal(size=n)}
    rows = []
    for name, draw in (draws | {"Cauchy": random.standard_cauchy}).items():
        x, noise = draw(2000), draw(2000)
        errors = [abs(pair(x, y).hsic / exact_hsic(x, y) - 1) for y in (noise, x + noise)]
        rows.append([name, *(f"{error:.1e}" for error in errors)])
    print_table("Relative error against exact HSIC, 2,000 rows", ["Readings", "Independent", "Dependent"], rows)


def false_positives():
    random = np.random.default_rng(2)
    shapes = {
        "no daily cycle": lambda noise, cycle: noise,
        "shared daily cycle": lambda noise, cycle: noise + 2 * cycle,
        "shared cycle in the spread too": lambda noise, cycle: (1.2 + cycle) * (4 + noise),
        "both exactly 0 at night": lambda noise, cycle: cycle.clip(0) * (4 + noise),
    }
    rows = []
    for name, shape in shapes.items():
        rates = []
        for days, step in ((3, 60), (3, 300), (14, 900)):
            times = np.arange(0, days * DAY, step, dtype=float)
            values = shape(slow_noise(random, len(times), 2 * TRIALS), np.sin(2 * np.pi * times / DAY))
            tables = (Table(times, {"a": a, "b": b}) for a, b in zip(values[::2], values[1::2], strict=True))
            rates.append(f"{np.mean([measure_pairs(table)[0].dependent for table in tables]):.1%}")
        rows.append([name, *rates])
    header = ["Series", "3 days, 1 min", "3 days, 5 min", "14 days, 15 min"]
    print_table(f"False positives at p < 0.05, {TRIALS} independent AR(1) pairs (0.98) a cell", header, rows)


def main():
    speed()
    exactness()
    false_positives()


if __name__ == "__main__":
    main()
