"""The daemon beside a bare poll-and-publish loop, Node-RED and ThingsBoard's gateway, and a very large site.

It needs Mosquitto, Node.js 18 or later, `unshare` and `ip`.
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import paho.mqtt.client as paho
import psutil

from benchmarks import gateways
from benchmarks.common import print_table
from benchmarks.gateways import Program
from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.history.store import History
from edge_agent.models import kinds
from edge_agent.simulator.greenhouse import simulate
from edge_agent.simulator.modbus_server import ModbusServer
from edge_agent.site import load_site
from edge_agent.table import Table
from edge_agent.training.site_models import load_site_models
from edge_agent.training.store import ModelStore
from tests.support import command, free_port, program, wait_until
from tests.support.mosquitto import Mosquitto
from tests.support.phone import Phone

SECONDS = 40
STARTS = 5
MIB = 2**20
OURS = ("edge-agent", "With every feature")
DEFAULT = '[models.energy]\ntarget = "power_kw"\n'
EVERY_FEATURE = """
[models.tomorrow]
kind = "outlook"
target = "power_kw"
[tariff]
meter = "power_kw"
limit = 14
price = "price"
demand_charge = 9.5
[loads]
irrigation_pump.shed = 1
co2_enrichment.shed = 2
[plans.price]
mqtt.topic = "plans/price"
[plans.irrigation_pump]
mqtt.topic = "plans/irrigation_pump"
[modbus_server]
listen = "{modbus}"
registers = {{ 0 = "heartbeat", 2 = "demand/headroom_kw" }}
[notify]
urls_file = "notify.txt"
[web]
listen = "{web}"
[sparkplug]
group = "bench"
[homeassistant]
"""


class Arrival(NamedTuple):
    since_start: float
    since_reply: float
    """From the device's last reply."""
    payload: bytes


class TimedRegisters(dict):
    """Notes when the device was last read, and how many registers have been."""

    read_at = 0.0
    reads = 0

    def __getitem__(self, key):
        self.read_at, self.reads = time.perf_counter(), self.reads + 1
        return super().__getitem__(key)


def sixteen_sensors(days, step, start):
    table = simulate(days, start=start, step=step)
    return Table(table.times, {**table.columns, "soil_temperature": table.columns["outside_temperature"][::-1]})


def registers_of(row, units):
    words = [round(value * 10).to_bytes(2, signed=True) for value in row]
    return TimedRegisters({(unit, "input", address): word for unit in units for address, word in enumerate(words)})


def sensor_section(name, bus, unit, address):
    place = f'bus = "{bus}", unit = {unit}, table = "input", address = {address}'
    return f'[sensors.{name}]\nmodbus = {{ {place}, type = "int16", scale = 0.1 }}\n'


def write_site(folder, broker, sections, name="bench"):
    folder.mkdir(exist_ok=True)
    (folder / "site.toml").write_text(
        f'[site]\nname = "{name}"\nperiod = "1s"\n[mqtt]\nurl = "{broker.url}"\n{sections}'
    )
    return command("run", "-c", folder / "site.toml")


@contextmanager
def watching(arguments, broker, registers, log=subprocess.DEVNULL, topic="greenhouse/bench/readings"):
    """Yield the process and its messages, once the first has come."""
    arrivals, subscribed = [], []
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.on_message = lambda _, __, message: (
        message.retain
        or arrivals.append(Arrival((now := time.perf_counter()) - began, now - registers.read_at, message.payload))
    )
    client.connect("127.0.0.1", broker.port)
    client.subscribe(topic, qos=0)
    client.loop_start()
    wait_until(lambda: subscribed)
    # An installed program has its bytecode, whatever this shell says.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    began = time.perf_counter()
    with psutil.Popen(arguments, stdout=log, stderr=log, env=environment) as process:
        try:
            wait_until(lambda: arrivals, timeout=120)
            yield process, arrivals
        finally:
            process.terminate()
            client.disconnect()
            client.loop_stop()


def family(process):
    return [process, *process.children(recursive=True)]


def cpu_seconds(process):
    """With its children, running or ended. A process's own clock counts nanoseconds, and `cpu_times` only 10 ms."""
    total, clock = 0, ctypes.c_int()
    for each in family(process):
        ctypes.CDLL(None).clock_getcpuclockid(each.pid, ctypes.byref(clock))
        times = each.cpu_times()
        total += time.clock_gettime(clock.value) + times.children_user + times.children_system
    return total


def resident_mib(process):
    return sum(each.memory_info().rss for each in family(process)) / MIB


def largest_child_mib(process, until):
    sizes = []

    def look():
        with suppress(psutil.NoSuchProcess):
            sizes.extend(child.memory_info().rss for child in process.children())
        return until()

    wait_until(look, timeout=600)
    return max(sizes) / MIB


class Contender(NamedTuple):
    program: Program
    registers: TimedRegisters
    """Of a device that it has to itself."""

    def watched(self, broker, topic=None):
        return watching(self.program.arguments, broker, self.registers, topic=topic or self.program.topic)

    def require_delivery(self, arrivals, reads, seconds):
        """Each second it must have read the 16 registers, and published their values."""
        values = [int.from_bytes(word, signed=True) / 10 for word in self.registers.values()]
        for arrival in arrivals:
            np.testing.assert_allclose([*self.program.values(json.loads(arrival.payload)).values()], values)
        assert abs(len(arrivals) - seconds) <= 2, f"{self.program.topic}: {len(arrivals)} messages in {seconds} s"
        assert abs(reads / len(values) - seconds) <= 2, f"{self.program.topic}: {reads} registers in {seconds} s"


def set_up(stack, folder, broker):
    """Both of our sites have three weeks of history to train their models on."""
    history = sixteen_sensors(21, 60, (time.time() - 21 * DAY) // 60 * 60)
    sensors = "".join(sensor_section(name, "plc", 1, address) for address, name in enumerate(history.columns))
    hours = (time.time() // DAY - 31) * DAY + HOUR * np.arange(24 * 34)
    for name, values in ("price", 0.2 + hours % DAY / DAY / 10), ("irrigation_pump", hours % DAY == 10 * HOUR):
        plan = {"time": hours.tolist(), "value": values.astype(float).tolist()}
        broker.publish(f"plans/{name}", json.dumps(plan), retain=True)

    def bare_loop(_, device_port, broker_port):
        script = Path(__file__).with_name("bare_loop.py")
        return Program([sys.executable, script, str(device_port), str(broker_port)], "greenhouse/bare/readings")

    def ours(sections):
        def site(own, device_port, _):
            bus = f'[buses.plc]\nurl = "tcp://127.0.0.1:{device_port}"\n'
            arguments = write_site(own, broker, bus + sensors + sections, own.name)
            (own / "notify.txt").write_text(phone.url)
            with History(own / "state") as store:
                store.add(history)
            return Program(arguments, f"greenhouse/{own.name}/readings")

        return site

    phone = stack.enter_context(Phone())
    stack.enter_context(gateways.thingsboard_server(broker.port))
    makers = {
        "Bare loop": bare_loop,
        "edge-agent": ours(DEFAULT),
        "With every feature": ours(DEFAULT + EVERY_FEATURE.format(modbus=free_port(), web=free_port())),
        "Node-RED": gateways.node_red,
        "ThingsBoard": gateways.thingsboard,
    }
    contenders = {}
    for number, (name, make) in enumerate(makers.items()):
        device = stack.enter_context(ModbusServer())
        device.registers = registers_of([column[-1] for column in history.columns.values()], [1])
        contenders[name] = Contender(
            make(folder / f"site{number}", device.server_address[1], broker.port), device.registers
        )
    return contenders


def first_training(contender, broker):
    """The MiB of the child process that trains, and of the daemon once it has taken up and checked the new models."""
    site_file = Path(contender.program.arguments[-1])
    names = load_site_models(load_site(site_file)).self_trained
    stores = [ModelStore(site_file.with_name("state"), name) for name in names]
    with contender.watched(broker) as (process, arrivals):
        child = largest_child_mib(process, until=lambda: all(store.version() for store in stores))
        ticks = len(arrivals)
        wait_until(lambda: len(arrivals) > ticks + 5 and not process.children())
        return child, resident_mib(process)


def apprise_mib(contender):
    arguments = command("notify-test", "-c", contender.program.arguments[-1])
    with psutil.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        child = largest_child_mib(process, until=lambda: process.poll() is not None)
    assert process.returncode == 0
    return child


def with_child_processes(trainings, apprise, peers):
    """Libraries that two processes share count twice."""
    rows = {}
    for name, (child, daemon) in trainings.items():
        rows |= {f"{name}, after a training": daemon, f"{name}, during one": daemon + child}
    rows["With every feature, while it notifies"] = trainings["With every feature"][1] + apprise
    print_table(
        "Resident memory over a day, with child processes",
        ["", "MiB", *(f"Against {peer}" for peer in peers)],
        [(name, f"{mib:.3g}", *(f"{mib / peer:.2f}x" for peer in peers.values())) for name, mib in rows.items()],
    )


def start_times(contenders, broker):
    """They take turns, so that a busy moment hurts them alike."""

    def once(contender):
        with contender.watched(broker) as (_, arrivals):
            return arrivals[0].since_start

    turns = [[once(contender) for contender in contenders.values()] for _ in range(STARTS)]
    return dict(zip(contenders, np.median(turns, axis=0).tolist(), strict=True))


def alone(contender, broker, seconds, topic=None):
    with contender.watched(broker, topic) as (process, arrivals):
        time.sleep(seconds - arrivals[0].since_start)
        latency = statistics.median(arrival.since_reply for arrival in arrivals)
        return resident_mib(process), cpu_seconds(process), latency * 1000


def beside_the_bare_loop(contenders, starts, broker):
    names = "Bare loop", "edge-agent"
    memory, cpu, latency = zip(*(alone(contenders[name], broker, SECONDS) for name in names), strict=True)
    ours = contenders["edge-agent"]
    *_, to_prediction = alone(ours, broker, SECONDS / 2, ours.program.topic.replace("readings", "energy/now"))
    rows = [
        ("Resident memory, MiB", memory, 1.25),
        ("Start to first readings, s", [starts[name] for name in names], 2),
        (f"CPU in {SECONDS} s, s", cpu, 1.6),
        ("Last reply to subscriber, median, ms", latency, 3),
        ("The same for the prediction, which the loop lacks", (latency[0], to_prediction), None),
    ]
    print_table(
        "The daemon, 16 sensors at 1 Hz",
        ["", *names, "Ratio", "Target"],
        [
            (name, f"{a:.3g}", f"{b:.3g}", f"{b / a:.2f}x", f"at most {target}x" if target else "")
            for name, (a, b), target in rows
        ],
    )


def beside_the_gateways(contenders, starts, broker):
    """Each starts once the one before is up. Then they run side by side, and the second minute is the steady state.

    Returns the MiB of the two that the memory targets name.
    """
    with ExitStack() as stack:
        running = {}
        for name, contender in contenders.items():
            running[name] = time.perf_counter(), *stack.enter_context(contender.watched(broker))

        def after(seconds):
            for name, (began, process, arrivals) in running.items():
                time.sleep(max(began + seconds - time.perf_counter(), 0))
                yield name, process, arrivals, contenders[name].registers.reads

        first = {name: (cpu_seconds(process), len(arrivals), reads) for name, process, arrivals, reads in after(MINUTE)}
        figures = {}
        for name, process, arrivals, reads in after(2 * MINUTE):
            cpu, earlier_messages, earlier_reads = first[name]
            figures[name] = resident_mib(process), starts[name], cpu, cpu_seconds(process) - cpu
            contenders[name].require_delivery(arrivals[earlier_messages:], reads - earlier_reads, MINUTE)
    print_table(
        "Beside other gateways",
        ["", "Resident memory, MiB", "Start to first readings, s", "CPU in the first minute, s", "In the second, s"],
        [(name, *(f"{figure:.3g}" for figure in own)) for name, own in figures.items()],
    )
    targets = {"Node-RED": "CPU at most 0.5x; with every feature, memory under 1x", "ThingsBoard": "CPU at most 0.25x"}
    print_table(
        "The same, as ratios",
        ["", "Memory", "Start", "CPU in the first minute", "In the second", "Target"],
        [
            (f"{ours} / {peer}", *(f"{ratio:.2f}x" for ratio in np.divide(figures[ours], figures[peer])), target)
            for ours in OURS
            for peer, target in targets.items()
        ],
    )
    return {peer: figures[peer][0] for peer in ("Bare loop", "Node-RED")}


def large_site(folder, broker, buses=10, units=10, per_unit=20, models=50, ticks=15):
    """Each model is a default one on the 16 sensors of a unit of its own."""
    season = sixteen_sensors(14, 300, (time.time() - 14 * DAY) // 300 * 300)
    names = [*season.columns, *(f"spare_{n}" for n in range(per_unit - len(season.columns)))]
    row = [float(season.column(name)[-1]) if name in season.columns else 1.0 for name in names]
    places = [(f"bus{bus}", unit) for bus in range(buses) for unit in range(1, units + 1)]
    folder.mkdir()
    with ExitStack() as stack:
        sections = ""
        for bus in range(buses):
            device = stack.enter_context(ModbusServer())
            device.registers = registers_of(row, range(1, units + 1))
            sections += f'[buses.bus{bus}]\nurl = "{device.url}"\n'
        for number, (bus, unit) in enumerate(places):
            sections += "".join(sensor_section(f"{name}_{number}", bus, unit, n) for n, name in enumerate(names))
            if number < models:
                table = Table(season.times, {f"{name}_{number}": column for name, column in season.columns.items()})
                kinds.train(table, kinds.make_recipe(target=f"power_kw_{number}")).save(folder / f"{number}.npz")
                sections += f'[models.energy{number}]\nfile = "{number}.npz"\n'
        arguments = write_site(folder, broker, sections)
        with (
            (folder / "log").open("w") as log,
            watching(arguments, broker, device.registers, log) as (process, arrivals),
        ):
            wait_until(lambda: len(arrivals) > ticks, timeout=120)
            memory = resident_mib(process)
    events = [event for event in map(json.loads, (folder / "log").read_text().splitlines()) if event["event"] == "tick"]
    whole = [event["ms"] for event in events if not event["missing"] and len(event["intervals"]) == 3 * models]
    print_table(
        f"{len(places) * per_unit} sensors on {len(places)} units and {buses} buses, with {models} models",
        ["Whole ticks", "Median tick, ms", "Slowest tick, ms", "Start, s", "Resident memory, MiB"],
        [
            (
                f"{len(whole)} of {len(events)}",
                f"{statistics.median(whole):.0f}",
                f"{max(whole):.0f}",
                f"{arrivals[0].since_start:.1f}",
                f"{memory:.0f}",
            )
        ],
    )


def measure():
    with TemporaryDirectory(dir="/var/tmp") as scratch, Mosquitto(Path(scratch)) as broker:
        with ExitStack() as stack:
            contenders = set_up(stack, Path(scratch), broker)
            trainings = {name: first_training(contenders[name], broker) for name in OURS}
            apprise = apprise_mib(contenders["With every feature"])
            starts = start_times(contenders, broker)
            beside_the_bare_loop(contenders, starts, broker)
            with_child_processes(trainings, apprise, beside_the_gateways(contenders, starts, broker))
        large_site(Path(scratch, "large"), broker)


def main():
    """Both gateways call home, so everything runs in a network namespace that has only loopback."""
    gateways.install()
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", '"$0" link set lo up && exec "$@"', program("ip")]
    sys.exit(subprocess.call([*isolated, sys.executable, "-c", "from benchmarks.daemon import measure; measure()"]))


if __name__ == "__main__":
    main()
