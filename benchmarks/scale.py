"""Every command, the daemon and its page, on a day, a year and ten years of 1-minute rows from 16 sensors."""

import json
import statistics
import sys
import time
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import run, site_sections, write_rows
from benchmarks.common import print_table
from benchmarks.daemon import MIB, registers_of, watching, write_site
from edge_agent.simulator.modbus_server import ModbusServer
from tests.support import ROOT, command, free_port, wait_until
from tests.support.mosquitto import Mosquitto

SIZES = {"A day": 1, "A year": 365, "Ten years": 3650}
CLIMATE = "--kind climate --target inside_temperature,inside_humidity"
COMMANDS = {
    "`--help`": "--help",
    "`tidy`": "tidy rows.csv",
    "`train`": "train rows.csv --target power_kw --out energy.npz",
    "`train --kind climate`": f"train rows.csv {CLIMATE} --out climate.npz",
    "`predict`": "predict energy.npz rows.csv",
    "`predict`, grey mould": f"predict {ROOT / 'config/grey-mould.toml'} rows.csv",
    "`show`": "show energy.npz",
    "`evaluate --report`": "evaluate rows.csv --target power_kw --report report.html",
    "`sensors`": "sensors rows.csv",
    "`import`": "import rows.csv -c site.toml",
    "`export`": "export -c site.toml",
    "`train -c`": "train -c site.toml",
    "`exclude`": "exclude -c site.toml --from 2020-01-01 --to 2020-01-02",
    "`backup`": "backup -c site.toml backup.zip",
    "`check`": "check -c site.toml",
    "`probe`": "probe -c site.toml",
}


def cell(arguments, folder):
    done = run(command(*arguments.split()), folder, codes=(0, 2))
    print(f"{arguments}: {done.stderr if done.code else 'done'}", file=sys.stderr)
    return "refused" if done.code else f"{done.seconds:.2f} s, {done.peak_bytes / 1e6:.0f} MB"


def daemon_cells(arguments, broker, registers, folder, port):
    with (folder / "log").open("w") as log, watching(arguments, broker, registers, log) as (process, arrivals):
        wait_until(lambda: len(arrivals) > 20, timeout=120)
        memory = process.memory_info().rss / MIB
        loads = []
        for _ in range(9):
            began = time.perf_counter()
            urllib.request.urlopen(f"http://127.0.0.1:{port}/").read()
            loads.append(time.perf_counter() - began)
    events = map(json.loads, (folder / "log").read_text().splitlines())
    tick = statistics.median(event["ms"] for event in events if event["event"] == "tick")
    return {
        "Daemon: start, memory": f"{arrivals[0][0]:.2f} s, {memory:.0f} MiB",
        "Daemon: median tick": f"{tick:.1f} ms",
        "Status page": f"{statistics.median(loads) * 1000:.1f} ms",
    }


def measure(days, folder, broker):
    table = write_rows(folder, days)
    with ModbusServer() as device:
        device.registers = registers_of([column[-1] for column in table.columns.values()], [1])
        port = free_port()
        arguments = write_site(folder, broker, site_sections(table.columns, device.url) + f'[web]\nlisten = "{port}"\n')
        cells = {name: cell(arguments, folder) for name, arguments in COMMANDS.items()}
        return cells | daemon_cells(arguments, broker, device.registers, folder, port)


def main():
    with TemporaryDirectory(dir="/var/tmp") as scratch, Mosquitto(Path(scratch)) as broker:
        columns = [measure(days, Path(scratch, str(days)), broker) for days in SIZES.values()]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table("Time and peak memory, by the amount of data", ["", *SIZES], rows)


if __name__ == "__main__":
    main()
