"""`replay` of a recorded season, and of one day after a long past: python -m benchmarks.replay"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import run, write_rows
from benchmarks.common import data_file, print_table
from benchmarks.daemon import MIB
from edge_agent.core.times import DAY, format_time
from tests.support import command


def main():
    season = data_file("energy/cucumber-a.csv").absolute()
    with TemporaryDirectory(dir="/var/tmp") as scratch:
        folder = Path(scratch, "rows")
        last_day = format_time(write_rows(folder, 3 * 365).times[-1] - DAY)
        run(command("train", season, "--target", "power_kw", "--out", "energy.npz"), folder)
        replays = {
            "cucumber-a, with a training each night (target: 90 s)": [season],
            "cucumber-a, with `--model`": [season, "--model", "energy.npz"],
            "The last day of three simulated years of minutes": ["rows.csv", "--from", last_day],
        }
        runs = {name: run(command("replay", *arguments), folder) for name, arguments in replays.items()}
    print_table(
        "`replay`",
        ["", "Wall time, s", "CPU time, s", "Peak memory, MiB"],
        [
            (name, f"{each.seconds:.0f}", f"{each.cpu_seconds:.0f}", f"{each.peak_bytes / MIB:.0f}")
            for name, each in runs.items()
        ],
    )


if __name__ == "__main__":
    main()
