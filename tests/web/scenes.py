"""The real daemon on simulated devices, with its page held at the moments that a grower may meet."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from edge_agent.core.settings import validate
from edge_agent.core.times import DAY, HOUR, MINUTE, format_time
from edge_agent.mqtt.settings import BrokerSettings
from edge_agent.publish.tick import Tick
from edge_agent.simulator import demo, lit
from edge_agent.simulator.broker import broker_url
from edge_agent.simulator.devices import Devices
from edge_agent.simulator.greenhouse import START, crop_weight
from edge_agent.simulator.lockstep import lock_step
from edge_agent.simulator.wiring import JsonField, greenhouse_wiring
from edge_agent.site import Site, WebSettings
from edge_agent.table import Table
from edge_agent.web.server import StatusServer

STEP = 5 * MINUTE
LIMIT = 18
TARIFF = {"meter": "power_kw", "limit": LIMIT, "price": "price", "demand_charge": 9.5, "currency": "EUR"}
MODELS = {name: demo.SECTIONS["models"][name] for name in ("energy", "climate", "crop", "mould")}
MODELS["tomorrow"] = {"kind": "outlook", "target": "power_kw"}
HEATING_AND_LAMPS = dict.fromkeys(["heating_pump", "air_heater", *lit.LAMP_KW], 1)


class Scene(NamedTuple):
    url: str
    tick: Tick
    table: Table


class _Unplugged:
    """Registers whose server hangs up."""

    def __getattr__(self, name):
        raise ConnectionError

    __getitem__ = __contains__ = __getattr__


@contextmanager
def held(agent, tick):
    """The address of a page that stays at this tick."""
    site = agent.site.model_copy(update={"web": WebSettings(listen="127.0.0.1:0")})  # A replay's site has no page.
    server = StatusServer(site, simulated=True, monotonic=lambda: 0)
    in_use = {name: each.model for name, each in agent.models.predictors.items()}
    server.update(tick, in_use, agent.plans.current, agent.models.workings())
    server.start()
    try:
        yield server.url
    finally:
        server.stop()


@contextmanager
def scenes(folder, days):
    """By name: new, healthy, overload, dead bus and restarted. All but the first have that many days behind them."""
    start = START + days * DAY + 15 * HOUR
    table = lit.lit_greenhouse(days + 3, step=STEP)
    table = replace(table, columns={**table.columns, "crop_weight": crop_weight(table)})
    wiring, found = greenhouse_wiring() | {"crop_weight": JsonField("scale/crop", "grams")}, {}

    hours = table.select(lit.PLANNED).rows(slice(None, None, 3))
    lines = [",".join([format_time(time), *map(str, row.values())]) for time, row in hours.each_row()]
    (folder / "plans.csv").write_text("\n".join([",".join(["time", *lit.PLANNED]), *lines]))

    @contextmanager
    def running(state, first, start):
        with Devices(wiring, validate(BrokerSettings, {"url": broker})) as devices:
            sections = lit.site_sections(devices.site_sections()) | {"models": MODELS, "tariff": TARIFF}
            sections["plans"] = {name: {"file": folder / "plans.csv"} for name in lit.PLANNED}
            sections["sensors"]["crop_weight"]["unit"] = "g"
            sections |= {"site": {"name": "north-house"}, "web": {"listen": "127.0.0.1:0"}}
            site = validate(Site, sections)
            with lock_step(site, table.between(first), start, folder / state, devices) as run:
                yield run, run.rows.each_row(), devices

    def hold(name, run, tick):
        found[name] = Scene(stack.enter_context(held(run.agent, tick)), tick, table)

    def play(run, rows, ticks, states=None):
        for _, (time, row) in zip(range(ticks), rows, strict=False):
            tick = run.tick(time, lit.switched(row, states or {}))
        return tick

    with ExitStack() as stack:
        with broker_url(None) as broker:
            with running("new", start, start) as (run, rows, _):
                hold("new", run, play(run, rows, 2))
            with running("old", START, start) as (run, rows, devices):
                hold("healthy", run, play(run, rows, 5))
                hold("overload", run, play(run, rows, 3, HEATING_AND_LAMPS))
                play(run, rows, 8)
                serve = devices.serve
                devices.modbus.server_close()
                devices.serve = lambda row: (serve(row), setattr(devices.modbus, "registers", _Unplugged()))
                hold("dead bus", run, play(run, rows, 1))
                last = play(run, rows, 5)
            again = last.frame.time + 30 * MINUTE
            with running("old", again, again) as (run, rows, _):
                hold("restarted", run, play(run, rows, 2))
        yield found
