"""The commands that read files, beside pandas reading the same file: python -m benchmarks.commands [YEARS [YEARS]]

The files hold 1-minute rows of 16 simulated sensors: three years for the ratios, and ten for `tidy` and `import`.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.common import print_table
from benchmarks.daemon import MIB, sensor_section, sixteen_sensors
from edge_agent.core.times import DAY
from edge_agent.files.writer import write_table
from tests.support import command

ROUNDS = 3
MODEL_COMMANDS = {
    "`train`": "train rows.csv --target power_kw --out energy.npz",
    "`predict`": "predict energy.npz rows.csv",
    "`evaluate`": "evaluate rows.csv --target power_kw",
}
IMPORT = "import rows.csv -c site.toml"
# It prints the CPU time of the call alone, which leaves out starting Python and importing pandas.
PANDAS = """
import sys, time, pandas
began = time.process_time()
frame = pandas.read_csv("rows.csv", parse_dates=["time"])
print(time.process_time() - began, file=sys.stderr)
assert frame["time"].dtype.kind == "M"
"""
# A child inherits its parent's peak memory, so a small process in between starts each command.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
"""


class Run(NamedTuple):
    code: float
    seconds: float
    cpu_seconds: float
    peak_bytes: float
    stderr: str


def run(arguments, folder, codes=(0,)):
    """A whole process, from its start. An installed program has its bytecode, whatever this shell says."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    result = subprocess.run(
        [sys.executable, "-c", MEASURE, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    done = Run(*map(float, result.stdout.split()), result.stderr.strip())
    assert done.code in codes, done.stderr
    return done


def write_rows(folder, days):
    """`rows.csv`, which ends now. Returns its table."""
    table = sixteen_sensors(days, 60, (time.time() - days * DAY) // 60 * 60)
    folder.mkdir()
    with (folder / "rows.csv").open("w") as stream:
        write_table(table, stream)
    return table


def site_sections(names, bus_url):
    sensors = "".join(sensor_section(name, "plc", 1, address) for address, name in enumerate(names))
    return (
        f'[buses.plc]\nurl = "{bus_url}"\n{sensors}[models.energy]\ntarget = "power_kw"\n[history]\nretention = "11y"\n'
    )


def write_inputs(folder, years):
    names = write_rows(folder, round(years * 365)).columns
    head = '[site]\nname = "bench"\n[mqtt]\nurl = "mqtt://127.0.0.1"\n'  # No command here connects to either.
    (folder / "site.toml").write_text(head + site_sections(names, "tcp://127.0.0.1:502"))
    return folder


def beside_pandas(folder):
    """Each takes its turn in every round, so that a busy moment hurts them alike. The fastest round counts."""
    commands = {name: command(*arguments.split()) for name, arguments in MODEL_COMMANDS.items()}
    rounds = [
        [run(arguments, folder) for arguments in ([sys.executable, "-c", PANDAS], *commands.values())]
        for _ in range(ROUNDS)
    ]
    peer, *ours = zip(*rounds, strict=True)
    call, process = min(float(each.stderr) for each in peer), min(each.cpu_seconds for each in peer)
    yield "`pandas.read_csv`, the call alone", f"{call:.2f}", "1.0x", f"{call / process:.1f}x", ""
    runs = {
        "`pandas.read_csv`, its whole process": peer,
        **dict(zip(commands, ours, strict=True)),
        "`import`": [run(command(*IMPORT.split()), folder)],
    }
    for name, own in runs.items():
        cpu, peak = min(each.cpu_seconds for each in own), max(each.peak_bytes for each in own)
        yield name, f"{cpu:.2f}", f"{cpu / call:.1f}x", f"{cpu / process:.1f}x", f"{peak / MIB:.0f}"


def in_pieces(folder):
    for name, arguments in ("`tidy`", "tidy rows.csv"), ("`import`", IMPORT):
        done = run(command(*arguments.split()), folder)
        yield name, f"{done.cpu_seconds:.2f}", f"{done.peak_bytes / MIB:.0f}"


def main():
    sizes = [float(years) for years in sys.argv[1:]] or [3, 10]
    with TemporaryDirectory(dir="/var/tmp") as scratch:
        rows = list(beside_pandas(write_inputs(Path(scratch, "usual"), sizes[0])))
        header = ["", "CPU, s", "Of pandas' call", "Of pandas' process", "Peak, MiB"]
        print_table(f"{sizes[0]:g} years of minutes", header, rows)
        for years in sizes[1:2]:
            rows = list(in_pieces(write_inputs(Path(scratch, "long"), years)))
            print_table(f"{years:g} years of minutes", ["", "CPU, s", "Peak, MiB"], rows)


if __name__ == "__main__":
    main()
