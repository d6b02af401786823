"""What costs take: on the tick, and for a statement from two years of minutes. Simulated, so only for speed."""

import logging
import subprocess
import sys
import time
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import print_table
from edge_agent.core.times import DAY, MINUTE, parse_time
from edge_agent.daemon import logs
from edge_agent.history.store import History
from edge_agent.simulator.lit import lit_greenhouse
from edge_agent.simulator.lockstep import lock_step
from edge_agent.site import load_site
from edge_agent.statement.months import month_statement
from edge_agent.statement.page import render
from edge_agent.table import Table

END = parse_time("2026-01-01")
TICKS = 600
LIMIT = '[tariff]\nmeter = "power_kw"\nlimit = 18\n'
PRICES = 'price = 0.2\nexport_price = 0.05\ndemand_charge = 9.5\nperiods = [{ hours = "8-22", price = 0.3 }]\n'


def write_site(folder, table, tariff):
    sensors = "".join(f'sensors.{name}.mqtt.topic = "{name}"\n' for name in table.columns)
    head = 'site = { name = "bench", timezone = "Europe/Madrid" }\nmqtt.url = "mqtt://127.0.0.1"\n'
    (folder / "site.toml").write_text(head + sensors + tariff)
    return load_site(folder / "site.toml")


def tick_ms(site, table, state_dir=None):
    """The median CPU time of the tick's own thread."""
    with lock_step(site, table, table.times[-TICKS], state_dir) as run:
        marks = [time.thread_time() for _ in run.ticks()]
    return 1000 * np.median(np.diff(marks))


def cpu_ms(work):
    work()
    began = time.process_time()
    work()
    return 1000 * (time.process_time() - began)


def command(folder):
    """Through a small parent, since a child's peak memory starts at its parent's."""
    script = (
        "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:]); used = os.wait4(child.pid, 0)[2]; "
        "print(f'{used.ru_utime + used.ru_stime:.2f} s, {used.ru_maxrss / 1024:.0f} MB')"
    )
    arguments = ["statement", "-c", folder / "site.toml", "--month", "2025-11", "--out", folder / "page.html"]
    line = [sys.executable, "-c", script, sys.executable, "-m", "edge_agent", *arguments]
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def main():
    logs.configure(logging.ERROR)
    days = lit_greenhouse(73, start=END - 73 * DAY)
    days = days.select(name for name in days.columns if name != "price")
    columns = {name: np.tile(values, 10) for name, values in days.columns.items()}
    years = Table(END - 730 * DAY + MINUTE * np.arange(730 * DAY / MINUTE), columns)
    with TemporaryDirectory() as scratch:
        folder, month = Path(scratch), days.between(END - 31 * DAY, END - DAY)
        rows = [("A tick, with a limit", f"{tick_ms(write_site(folder, days, LIMIT), month):.1f} ms")]
        site = write_site(folder, days, LIMIT + PRICES)
        rows.append(("A tick, with a limit and prices", f"{tick_ms(site, month, folder / 'ticks'):.1f} ms"))
        with History(folder / "state") as history:
            history.add(years)
        rows.append(("`statement`, learning the loads from the month", command(folder)))
        (folder / "ticks" / "models").rename(folder / "state" / "models")
        rows.append(("`statement`, with the site's learned loads", command(folder)))
        page = cpu_ms(lambda: render(month_statement(site, date(2025, 11, 1), END)))
        rows.append(("The same page inside a running process", f"{page:.0f} ms"))
    print_table(f"Costs, with {len(columns)} sensors", ["What", "CPU time"], rows)


if __name__ == "__main__":
    main()
