"""The site of the chaos run, with every output on, and what its devices say."""

import json

import numpy as np

from edge_agent.core.times import DAY, HOUR
from edge_agent.files.writer import write_table
from edge_agent.models import kinds
from edge_agent.simulator import lit
from edge_agent.simulator.greenhouse import START
from edge_agent.table import Table
from tests.support import edge_agent, free_port
from tests.support.modbus import words

PERIOD = 60
FIRST_TIME = START + 10 * DAY
UNITS, ADDRESSES = (1, 2), (10, 20, 30)
SENSORS = [
    (f"s{bus}_{unit}_{address}", bus, unit, address) for bus in range(3) for unit in UNITS for address in ADDRESSES
]
METERED = {"power_kw": 40, "lamps_east": 42, "lamps_west": 44, "heating_pump": 46, "air_heater": 48}
"""The simulated greenhouse's sensors, with their addresses on the first unit of the first bus."""
TAGS = {
    "time": ("readings", "time"),
    **{f"readings/{name}": ("readings", "values", name) for name in [*(name for name, *_ in SENSORS), *METERED]},
    "alerts/sensor_dead": ("alerts", "sensor_dead", "state"),
    "demand/limit_kw": ("demand", "limit_kw"),
    "demand/headroom_kw": ("demand", "headroom_kw"),
    "loads/lamps_west/shed": ("loads", "loads", "lamps_west", "shed"),
    "cost/today/cost": ("cost", "today", "cost"),
    "cost/tomorrow/cost": ("cost", "tomorrow", "cost"),
}
"""The Modbus server's map, as float64 from address 0 on, and where each tag is in a tick's messages."""


class ChaosSite:
    def __init__(self, folder, broker_port, devices, phone):
        self.folder, self.broker_port, self.devices = folder, broker_port, devices
        self.path, self.modbus_port, self.page_port = folder / "site.toml", free_port(), free_port()
        self.limit, self.keepalive = 14, 30
        self.season = lit.lit_greenhouse(20)
        past = self.season.between(end=FIRST_TIME)
        others = [values for name, values in past.columns.items() if name not in METERED]
        columns = {name: values for (name, *_), values in zip(SENSORS, others, strict=False)}
        coarse = Table(past.times, columns | past.select(METERED).columns).rows(slice(None, None, 15))
        kinds.train(coarse, kinds.make_recipe(target="power_kw", horizons=[0, 60])).save(folder / "energy.npz")
        (folder / "notify.txt").write_text(phone.url)
        self.write_prices(FIRST_TIME)
        self.write()
        with (folder / "past.csv").open("w") as stream:
            write_table(past.select(METERED), stream)
        edge_agent("import", folder / "past.csv", "-c", self.path).check_returncode()

    def write(self):
        text = f"""
            site = {{ name = "chaos" }}
            alerts = {{ dead_after = "5m" }}
            notify = {{ urls_file = "notify.txt" }}
            web = {{ listen = "127.0.0.1:{self.page_port}" }}
            sparkplug = {{ group = "farm" }}
            homeassistant = {{}}
            [mqtt]
            url = "mqtt://127.0.0.1:{self.broker_port}"
            backlog_rate = 1000
            keepalive = "{self.keepalive}s"
            [tariff]
            meter = "power_kw"
            limit = {self.limit}
            price = "price"
            [loads]
            lamps_west = {{ shed = 1, kw = 4 }}
            lamps_east = {{ shed = 2, kw = 6 }}
            [plans]
            price = {{ file = "prices.csv" }}
            lamps_east = {{ mqtt = {{ topic = "plan" }} }}
            [models]
            energy = {{ file = "energy.npz" }}
            tomorrow = {{ kind = "outlook", target = "power_kw" }}
            [sensors.counter]
            mqtt = {{ topic = "counter", path = "n" }}
            max_age = "3m"
        """
        for bus, device in enumerate(self.devices):
            text += f'[buses.b{bus}]\nurl = "{device.url}"\ntimeout = "100ms"\n'
        metered = [(name, 0, 1, address) for name, address in METERED.items()]
        for name, bus, unit, address in SENSORS + metered:
            place = f'bus = "b{bus}", unit = {unit}, table = "input", address = {address}'
            kind = "float32" if name in METERED else "uint16"
            text += f'[sensors.{name}]\nmodbus = {{ {place}, type = "{kind}" }}\n'
        text += f'[modbus_server]\nlisten = "127.0.0.1:{self.modbus_port}"\n[modbus_server.registers]\n'
        text += "".join(f'{4 * n} = {{ tag = "{tag}", type = "float64" }}\n' for n, tag in enumerate(TAGS))
        self.path.write_text(text)

    def serve(self, tick, time):
        """Returns each sensor's true value."""
        row = int(time - START) // PERIOD % len(self.season)
        values = {name: self.season.columns[name][row] for name in METERED}
        for name, address in METERED.items():
            self.devices[0].set(1, "input", address, words("f", values[name]))
        for name, bus, unit, address in SENSORS:
            values[name] = (tick * 7 + bus * 9001 + unit * 1009 + address) % 65536
            self.devices[bus].set(unit, "input", address, [values[name]])
        return values

    def write_prices(self, now):
        with (self.folder / "prices.new").open("w") as stream:
            write_table(_planned(now).select(["price"]), stream)
        (self.folder / "prices.new").replace(self.folder / "prices.csv")

    def lamp_plan(self, now):
        plan = _planned(now)
        return json.dumps({"time": plan.times.tolist(), "value": plan.columns["lamps_east"].tolist()})


def _planned(now):
    times = now // DAY * DAY + np.arange(0, 3 * DAY, HOUR)
    return Table(times, lit.planned(times))
