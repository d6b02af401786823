"""The real daemon on a table's clock: serve a row, tick at its time, wait for any training, go on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from edge_agent.core.clock import ManualClock
from edge_agent.core.errors import UserError
from edge_agent.core.times import HOUR, MINUTE, opens_a_minute
from edge_agent.daemon.agent import Agent
from edge_agent.history.store import History
from edge_agent.plans.file import from_column
from edge_agent.plans.timeline import without_repeats
from edge_agent.publish.tick import Tick
from edge_agent.site import Site
from edge_agent.sources.refining import refined
from edge_agent.table import Table

if TYPE_CHECKING:
    from edge_agent.simulator.devices import Devices

TIMEOUT = 30  # Real seconds. On loopback only a fault takes this long.


@dataclass(frozen=True)
class LockStep:
    agent: Agent
    clock: ManualClock
    rows: Table
    _devices: "Devices | None"
    _row: dict[str, float]

    def ticks(self) -> Iterator[Tick]:
        return (self.tick(time, row) for time, row in self.rows.each_row())

    def tick(self, time: float, row: dict[str, float]) -> Tick:
        """Returns once every output has the tick, and any training that it began is over."""
        agent = self.agent
        self.clock.advance(time - self.clock.time())
        self._row.update(row)
        if self._devices:
            self._devices.serve(row)
            passed_on = agent.collector.wait_for_messages(self._devices.messages_sent, TIMEOUT)
            _expect(passed_on, "pass on the sensors' messages")
        tick = agent.tick(time, poll_budget=TIMEOUT)
        _expect(agent.delivery.flush(TIMEOUT), "acknowledge the daemon's messages")
        agent.wait_for_background()
        return tick


@contextmanager
def lock_step(
    site: Site,
    table: Table,
    start: float = -inf,
    state_dir: Path | None = None,
    devices: "Devices | None" = None,
    *,
    synchronised: bool = True,
    planned: Table | None = None,
) -> Iterator[LockStep]:
    """Run a site with a tick for each row. The rows before `start` are its history, and the rest are played.

    The state is in `state_dir` or a temporary folder, never in the site's own. Without `devices`, which serve each
    row over Modbus and MQTT, the site's sensors are the table's columns and it opens no connection.
    A plan is its file, or else the column of its name in `planned`, by default the table, and is known all along.
    """
    past, rows = table.between(end=start), table.between(start)
    if not len(rows):
        raise UserError("There are no rows to replay in that span.")
    with TemporaryDirectory(prefix="edge-agent-") as scratch:
        own = {"period": float(min(max(round(table.step()), 1), HOUR)), "state_dir": state_dir or Path(scratch)}
        site = site.model_copy(update={"site": site.site.model_copy(update=own)})
        clock, row = ManualClock(float(rows.times[0]), synchronised=synchronised), dict[str, float]()
        if len(past):
            _store_past(site, past)
        _store_plans(site, table if planned is None else planned)
        with Agent(site, clock, simulated=True, recorded=None if devices else row) as agent:
            _expect(agent.delivery.wait_connected(TIMEOUT), "accept the daemon")
            _expect(agent.collector.wait_subscribed(TIMEOUT), "accept the daemon's subscriptions")
            agent.plans.wait()
            agent.models.learn_now()
            yield LockStep(agent, clock, rows, devices, row)


def _store_past(site: Site, past: Table) -> None:
    """As the daemon would have recorded it: a row a minute, checked, and with the derived sensors."""
    past = refined(site, past.rows(opens_a_minute(past.times)))
    with History(site.site.state_dir) as history:
        history.add(Table(past.times // MINUTE * MINUTE, past.columns))


def _store_plans(site: Site, table: Table) -> None:
    for name in site.plans:
        if from_file := site.plan_from_file(name):
            version = from_file
        elif name in table.columns and not np.isnan(table.columns[name]).all():
            version = from_column(table, name)
        else:
            continue
        with History(site.site.state_dir) as history:
            history.add_plan(name, without_repeats(version))


def _expect(happened: bool, what: str) -> None:
    if not happened:
        raise UserError(
            f"The broker did not {what} within {TIMEOUT} s. Check that it is running, and its access rules."
        )
