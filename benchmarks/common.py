"""What the benchmarks share: the public data, timing, and Markdown tables."""

import os
import sys
import timeit
from pathlib import Path
from typing import NamedTuple

DATA = Path(os.environ.get("EDGE_AGENT_DATA", Path(__file__).parents[2] / "shared" / "data"))


class EnergySet(NamedTuple):
    name: str
    edges: tuple
    first_test_day: str


ENERGY_SETS = [
    EnergySet("office-1", (1.93, 4.22, 8.4), "2021-12-13"),
    EnergySet("office-3", (1.35, 2.18, 2.75), "2021-12-13"),
    EnergySet("house", (0.56, 1.37, 2.8), "2016-04-16"),
    EnergySet("cucumber-a", (1.8, 7.58, 13.68), "2018-11-03"),
]


def data_file(relative):
    if not (DATA / relative).exists():
        print(f"Skipped: {relative} is absent. Set EDGE_AGENT_DATA to the folder of public data.")
        sys.exit(0)
    return DATA / relative


def best_seconds(*works, rounds=7):
    """Seconds per call of each function. They take turns, so that a busy moment hurts them alike."""
    timers = [timeit.Timer(work) for work in works]
    calls = [timer.autorange()[0] for timer in timers]
    turns = [[timer.timeit(n) / n for timer, n in zip(timers, calls, strict=True)] for _ in range(rounds)]
    return [min(seconds) for seconds in zip(*turns, strict=True)]


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    sys.stdout.flush()
