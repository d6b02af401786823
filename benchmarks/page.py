"""What the status page's longest answers cost, and how much of that falls inside a tick.

Python's threads share one interpreter, so the CPU time that other threads take during a tick is what can delay it.
"""

import logging
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np

from edge_agent.core.settings import validate
from edge_agent.core.times import DAY, MINUTE
from edge_agent.daemon import logs
from edge_agent.history.store import History
from edge_agent.simulator.greenhouse import START
from edge_agent.simulator.lockstep import lock_step
from edge_agent.site import Site
from edge_agent.table import Table
from edge_agent.web.server import StatusServer

TICKS = 100
YEAR = "/past.json?span=year&date=2026-06-01"
SITE = {
    "site": {"name": "bench", "timezone": "Europe/Madrid"},
    "mqtt": {"url": "mqtt://127.0.0.1:1"},
    "sensors": {"power_kw": {"mqtt": {"topic": "meter"}}},
    "tariff": {"meter": "power_kw", "limit": 40, "price": 0.2},
    "web": {"listen": "127.0.0.1:0"},
}


def cpu_ms(page, path):
    began = time.process_time()
    with closing(HTTPConnection(urlsplit(page.url).netloc)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        response.read()
    return 1000 * (time.process_time() - began)


def others_ms(run, rows, path):
    """For each tick, the CPU time of the other threads, while a client asks for a path again and again."""
    done, found = threading.Event(), []

    def ask():
        while path and not done.is_set():
            cpu_ms(run.agent.page, path)

    (client := threading.Thread(target=ask)).start()
    for _, (at, _) in zip(range(TICKS), rows, strict=False):
        run.agent.models.wait_for_learner()  # Here it trains in a thread, and on a site in another process.
        time.sleep(0.03)
        run.clock.advance(at - run.clock.time())
        began = time.process_time() - time.thread_time()
        run.agent.tick(at)
        found.append(1000 * (time.process_time() - time.thread_time() - began))
    done.set()
    client.join()
    return f"median {np.median(found):.1f} ms, most {max(found):.1f} ms"


def main():
    logs.configure(logging.ERROR)
    times, now = START + MINUTE * np.arange(366 * DAY / MINUTE), START + 365 * DAY
    table = Table(times, {"power_kw": np.random.default_rng(0).normal(20, 2, len(times)).round(2)})
    with TemporaryDirectory() as folder:
        with History(folder) as history:
            history.add(table.between(end=now))
        site = validate(Site, SITE)
        with lock_step(site, table.between(now), now, Path(folder)) as run:
            page = run.agent.page = StatusServer(run.agent.site.model_copy(update={"web": site.web}))
            page.start()
            rows = run.rows.each_row()
            run.tick(*next(rows))
            spans = [YEAR.replace("year", span) for span in ("day", "week", "month", "year")]
            for path in *spans, "/statement.html?month=2026-06":
                print(f"{path}: {min(cpu_ms(page, path) for _ in range(2)):.0f} ms of CPU")
            print("Other threads in a tick, with no client:", others_ms(run, rows, None))
            print("Other threads in a tick, while a year is read:", others_ms(run, rows, YEAR))
            page.stop()


if __name__ == "__main__":
    main()
