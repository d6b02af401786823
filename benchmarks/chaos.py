"""A seeded run of a full site through faults, judged from outside. It exits 1 on any violation.

The daemon runs in a child process on a fast clock. Most devices answer with a value made from the tick's number
and their own address, so a late, swapped or invented value shows. The full disk is a small tmpfs, which needs root.
It also needs Mosquitto, and the Sparkplug decoder: npm ci --prefix tests/interop
"""

import argparse
import json
import os
import random
import re
import select
import socket
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryDirectory

import psutil

from benchmarks import chaos_outputs as outputs
from benchmarks.chaos_site import ADDRESSES, FIRST_TIME, PERIOD, SENSORS, TAGS, UNITS, ChaosSite
from benchmarks.common import print_table
from edge_agent.core.times import DAY, HOUR, format_time
from tests.support import ROOT, wait_until
from tests.support.modbus import TRANSPORTS, Device
from tests.support.mosquitto import Mosquitto
from tests.support.phone import Phone

PREFIX = "greenhouse/chaos/"
PACE = 0.06  # Real seconds a tick.
TIME_LIMIT = 1800
SLOWEST_TICK = 2  # Seconds. A tick that waited for the stalled phone would take Apprise's timeout, which is 4.
MOST_GROWTH = 2  # MiB.
MOST_NEW_FILES = 5
MEASURE_EVERY = 20  # Ticks.
GARBAGE = [b"{", b"\xff", b"", b"nan", b"1e999", b'{"n": NaN}', b'{"n": "x"}', b"[" * 5000, b"7" * 1_200_000]
TOPICS = ("readings", "energy/now", "energy/60min")


class BreakableRelay:
    """The network between the daemon and the broker."""

    def __init__(self, broker_port):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.is_up, self.passes_replies = True, True
        self._broker_port = broker_port
        self._partner, self._from_broker = {}, set()
        threading.Thread(target=self._carry, daemon=True).start()

    def cut(self):
        self.is_up = False
        wait_until(lambda: not self._partner)

    def _carry(self):
        while True:
            for end in select.select([self.listener, *self._partner], [], [], 0.005)[0]:
                if end is self.listener:
                    self._accept()
                elif end in self._partner:
                    self._pass(end)
            while self._partner and not self.is_up:
                self._close(next(iter(self._partner)))

    def _accept(self):
        near = self.listener.accept()[0]
        if not self.is_up:
            return near.close()
        far = socket.create_connection(("127.0.0.1", self._broker_port))
        for end in near, far:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._partner |= {near: far, far: near}
        return self._from_broker.add(far)

    def _pass(self, end):
        with suppress(OSError):
            if data := end.recv(1 << 16):
                if self.passes_replies or end not in self._from_broker:
                    self._partner[end].sendall(data)
                return
        self._close(end)

    def _close(self, end):
        for each in end, self._partner[end]:
            del self._partner[each]
            self._from_broker.discard(each)
            each.close()


class Run:
    def __init__(self, folder, broker, devices, phone, seed, length):
        self.folder, self.broker, self.devices, self.phone = folder, broker, devices, phone
        self.random, self.length = random.Random(seed), length
        self.link = BreakableRelay(broker.port)
        self.site = ChaosSite(folder, self.link.port, devices, phone)
        self.time, self.times = FIRST_TIME, {}  # The number of each tick, by its stamp.
        self.clock_error = 0
        self.faults, self.resident = Counter(), []
        self.held = []  # The present process's MiB and open files.
        self.served = []  # Each tick's true values.
        self.silences = Counter()  # The long ones, by whether the alert named the unit's sensors.
        self.told = []  # Each tick's messages as the daemon printed them; None if a kill came first.
        self.killed = {}  # By the number of the tick that a kill hit, the notifications just before it.
        self.heard = []  # How many notifications had come before each tick.
        self.live = []  # Each live message's stamp, with the number of the tick in progress when it arrived.
        self.registers = Counter()  # The reads between ticks, by what was found.
        self.subscribers = []
        self.deadline = time.monotonic() + TIME_LIMIT
        self.subscribe()
        self.start_daemon()
        self.visitors = outputs.Visitors(self.site, self.told)

    def subscribe(self):
        self.subscribers.append(self.broker.subscribe())
        self.seen = 0

    def start_daemon(self):
        arguments = [sys.executable, "-m", "benchmarks.chaos_daemon", self.site.path, str(self.time)]
        unit = (ROOT / "deploy" / "edge-agent.service").read_text()
        environment = os.environ | dict(re.findall(r"^Environment=(\w+)=(.*)", unit, re.MULTILINE))
        with (self.folder / "log").open("a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.daemon = psutil.Popen(arguments, env=environment, text=True, **pipes)
        self.held.clear()
        self.ask("wait 0")
        self.check_registers([])

    def tell(self, order):
        print(order, file=self.daemon.stdin, flush=True)

    def answer(self):
        assert select.select([self.daemon.stdout], [], [], 60)[0], "the daemon hangs"
        line = self.daemon.stdout.readline()
        assert line, (self.folder / "log").read_text()[-3000:]
        return json.loads(line)

    def ask(self, order):
        self.tell(order)
        return self.answer()

    def check_registers(self, expected):
        found = outputs.read_registers(self.site.modbus_port)
        self.registers["wrong" if found != expected else "right" if found else "refused"] += 1

    def send_plans(self):
        self.site.write_prices(self.time)
        self.broker.publish("plan", self.site.lamp_plan(self.time), retain=True)

    def begin_tick(self):
        assert time.monotonic() < self.deadline, "out of time"
        number = len(self.times)
        self.time += PERIOD
        assert format_time(self.time) not in self.times
        self.times[format_time(self.time)] = number
        self.served.append(self.site.serve(number, self.time))
        self.subscribers[-1].publish("counter", json.dumps({"n": number}))
        self.heard.append(len(self.phone.messages))
        self.tell(f"tick {PERIOD}")

    def ticks(self, count):
        for _ in range(count):
            began = time.monotonic()
            self.begin_tick()
            self.told.append(tick := self.answer())
            self.check_registers(outputs.registers_of(tick))
            self.measure()
            time.sleep(max(0, began + PACE - time.monotonic()))
            self.note_arrivals()

    def measure(self):
        """glibc keeps up to 20 MiB of freed memory, which would hide a leak or look like one. So that goes first."""
        self.resident.append(self.daemon.memory_info().rss / 2**20)
        if len(self.times) % MEASURE_EVERY == 0:
            self.ask("release")
            self.held.append((self.daemon.memory_info().rss / 2**20, self.daemon.num_fds()))

    def note_arrivals(self):
        arrived = self.subscribers[-1].messages[self.seen :]
        self.seen += len(arrived)
        for message in arrived:
            if message.topic.removeprefix(PREFIX) in TOPICS and message.payload:
                self.live.append((json.loads(message.payload)["time"], len(self.times) - 1))

    def a_while(self):
        self.ticks(self.random.randint(2, 10))

    def broker_restart(self):
        self.link.cut()
        # What the broker has acknowledged counts as delivered, so the witness hears it out first.
        mark = f"{PREFIX}mark/{len(self.times)}"
        self.broker.publish(mark, "x")
        wait_until(lambda: self.subscribers[-1].payloads(mark))
        self.note_arrivals()
        self.broker.stop()
        self.a_while()
        self.broker.start()
        self.subscribe()
        self.link.is_up = True

    def cut_before_puback(self):
        self.link.passes_replies = False
        self.a_while()
        self.link.cut()
        self.link.is_up = self.link.passes_replies = True

    def silent_unit(self):
        device = self.random.choice(self.devices)
        device.silent.add(self.random.choice(UNITS))
        self.a_while()
        device.silent.clear()

    def slow_unit(self):
        self.random.choice(self.devices).late[self.random.choice(UNITS)].append(self.random.uniform(0.11, 0.3))

    def garbage_payloads(self):
        for payload in self.random.sample(GARBAGE, 4):
            self.broker.publish("counter", payload)
            self.ticks(1)

    def kill_9(self):
        self.begin_tick()
        time.sleep(self.random.uniform(0, 0.02))
        self.daemon.kill()
        printed = self.daemon.communicate()[0]
        self.told.append(json.loads(printed) if printed.endswith("\n") else None)
        self.start_daemon()
        self.killed[len(self.times) - 1] = self.phone.messages[self.heard[-2] :]

    def restart(self):
        self.daemon.communicate()
        self.start_daemon()

    def reload(self):
        """With nothing new, with a new limit, or with a change that starts every output again."""
        self.site.limit += self.random.choice([0, 0.01])
        self.site.keepalive += self.random.choice([0, 0, 1])
        self.site.write()
        self.ask("reload")

    def skipped_ticks(self):
        """A register lasts for three periods, also if the wall clock is set back meanwhile."""
        self.ask(f"wait {2 * PERIOD}")
        self.check_registers(outputs.registers_of(self.told[-1]))
        self.ask(f"step {-2 * PERIOD} hand")
        self.ask(f"wait {PERIOD}")
        self.check_registers([])
        self.ask(f"step {2 * PERIOD} hand")
        self.time += 3 * PERIOD

    def stalled_clients(self):
        with outputs.stalled_clients(self.site):
            self.a_while()

    def failing_phone(self):
        """It refuses, or never answers, while an alert begins and another fault strikes."""
        self.phone.status = 503
        if self.random.random() < 0.5:
            self.phone.may_answer.clear()
        self.devices[1].silent.add(1)
        self.ticks(8)
        self.strike(self.random.choice(self.interruptions))
        self.ticks(2)
        named = self.told[-1]["alerts"]["sensor_dead"].get("sensors", ())
        self.silences[all(f"s1_1_{address}" in named for address in ADDRESSES)] += 1
        self.devices[1].silent.clear()
        self.a_while()
        self.phone.status = 200
        self.phone.may_answer.set()

    def clock_step(self):
        """A clock that is years out stays so through other faults, until NTP makes the next step."""
        source = "ntp" if self.clock_error else "hand"
        step = -self.clock_error or self.random.choice([PERIOD, -HOUR, 3 * DAY, -730 * DAY, 3650 * DAY])
        self.clock_error = step if source == "hand" and abs(step) > 3 * DAY else 0
        # The odd second keeps every stamp unique, so that the judge can tell ticks apart.
        self.time += step + 1
        self.ask(f"step {step + 1} {source}")

    def full_disk(self, ticks=None):
        filler = self.folder / "state" / "filler"
        with suppress(OSError), filler.open("wb", buffering=0) as stream:
            while True:
                stream.write(bytes(1 << 20))
        self.ticks(ticks or self.random.randint(5, 20))
        filler.unlink()

    def full_disk_in_a_long_outage(self):
        self.link.cut()
        self.full_disk(self.length // 4)
        self.link.is_up = True

    def strike(self, fault):
        self.faults[fault.__name__] += 1
        fault()

    def play(self, faults):
        """Kills and restarts come in the first half only, so that one process lives long enough to show a leak."""
        usual = [self.broker_restart, self.cut_before_puback, self.silent_unit, self.slow_unit, self.garbage_payloads]
        usual += [self.clock_step, self.full_disk, self.skipped_ticks, self.stalled_clients, self.failing_phone]
        for number in range(faults):
            self.interruptions = [self.reload, *[self.kill_9, self.kill_9, self.restart] * (number < faults // 2)]
            self.send_plans()
            self.ticks(self.random.randint(5, 2 * self.length // faults - 10))
            fault = self.random.choice(usual + self.interruptions)
            self.strike(self.full_disk_in_a_long_outage if number == faults // 4 else fault)
        self.ticks(max(self.length - len(self.times), 50))
        # An MQTT output still has the present tick.
        while any(each["depth"] > (name != "notify") for name, each in self.told[-1]["health"]["outputs"].items()):
            self.ticks(10)
        self.visitors.stop()
        self.daemon.communicate()

    def wrong_values(self, number, values):
        true = self.served[number]
        wrong = sum(values[name] is not None and abs(values[name] - true[name]) > 1e-4 for name in true)
        return wrong + (values["counter"] not in (None, *range(number - 4, number + 2)))

    def judge_messages(self):
        delivered, wrong, read = defaultdict(set), 0, 0
        for message in (message for subscriber in self.subscribers for message in subscriber.messages):
            topic = message.topic.removeprefix(PREFIX).removeprefix("backlog/")
            if topic in TOPICS and message.payload:
                payload = json.loads(message.payload)
                number = self.times[payload["time"]]
                delivered[number].add(topic)
                if topic == "readings":
                    values = payload["values"]
                    read += sum(value is not None for value in values.values())
                    wrong += self.wrong_values(number, values)
        lost = {number for number in self.times.values() if len(delivered[number]) < len(TOPICS)}
        numbers = [(self.times[stamp], current) for stamp, current in self.live]
        old = sum(number < current - 1 or number < before for (before, _), (number, current) in pairwise(numbers))
        dropped = self.told[-1]["health"]["outputs"]["mqtt"]["dropped"]  # It counts on through restarts.
        yield "Values delivered", read, read > len(SENSORS) * len(self.times) / 2
        yield "Wrong values", wrong, not wrong
        yield "Old ticks on a live topic", old, not old
        yield "Ticks lost to a kill, each the last before it", len(lost & self.killed.keys()), True
        yield "Other ticks lost", (others := len(lost - self.killed.keys())), others <= dropped
        yield "Ticks that `health` counted as dropped", dropped, True

    def judge_sparkplug(self):
        delivered, wrong, gaps = set(), 0, 0
        for subscriber in self.subscribers:
            for stamp, values, is_next in outputs.sparkplug_ticks(subscriber.messages):
                delivered.add(number := self.times[format_time(stamp)])
                wrong += self.wrong_values(number, values)
                gaps += not is_next
        lost = len(set(self.times.values()) - delivered - self.killed.keys())
        dropped = self.told[-1]["health"]["outputs"]["sparkplug"]["dropped"]
        yield "Sparkplug: wrong values, and gaps in `seq`", f"{wrong}, {gaps}", not wrong and not gaps
        yield "Sparkplug: other ticks lost, and counted as dropped", f"{lost}, {dropped}", lost <= dropped

    def judge_registers(self):
        held = [tick and outputs.registers_of(tick) for tick in self.told]
        reads = [(numbers, held[max(before - 1, 0) : after + 1]) for before, numbers, after in self.visitors.reads]
        wrong = self.registers["wrong"] + sum(numbers not in [[], *may] and None not in may for numbers, may in reads)
        wrong += sum(self.wrong_values(n, tick["readings"]["values"]) for n, tick in enumerate(self.told) if tick)
        answers = self.registers["right"] + sum(bool(numbers) for numbers, _ in reads)
        filled = Counter(tag for each in held if each for tag, n in zip(TAGS, each, strict=True) if n is not None)
        emptiest = min(TAGS, key=filled.__getitem__)
        share = filled[emptiest] / len(held)
        yield f"Modbus answers, of {len(TAGS)} tags each", answers, answers > len(held)
        yield "The emptiest tag, and the share of ticks with a value", f"`{emptiest}`, {share:.0%}", share > 0.25
        yield "Reads rightly refused, after a start or three missed ticks", (n := self.registers["refused"]), n > 0
        yield "Wrong, mixed or old Modbus answers", wrong, not wrong

    def judge_notifications(self):
        due, lost, extra = outputs.judge_notifications(self.told, self.killed, self.phone.messages)
        failed = self.phone.tries - len(self.phone.messages)
        missed = self.silences[False]
        yield "Long silences of a unit, and those with no alert", f"{self.silences.total()}, {missed}", not missed
        yield "Changes of alerts to notify, and tries that failed", f"{due}, {failed}", due and failed
        yield "Notifications lost", lost or 0, not lost
        yield "Notifications repeated or invented", extra or 0, not extra

    def judge_process(self):
        views = self.visitors.views
        failed = [page for page in outputs.PAGES if not views[page, 200]]
        yield "Views of the status page, and paths that never worked", f"{views.total()}, {failed or 0}", not failed
        logged = [line for line in (self.folder / "log").read_text().splitlines() if "Traceback" in line]
        yield "Exceptions in the log", f"{len(logged)}: {logged[0]}" if logged else 0, not logged
        slowest = max(tick["seconds"] for tick in self.told if tick)
        yield "Slowest tick, seconds", f"{slowest:.2f}", slowest < SLOWEST_TICK
        halfway, end = self.resident[-len(self.held) * MEASURE_EVERY // 2], self.resident[-1]
        yield (
            "Resident MiB: the most, midway and at the end",
            f"{max(self.resident):.0f}, {halfway:.1f}, {end:.1f}",
            True,
        )
        when = f"midway and at the end of the last {len(self.held) * MEASURE_EVERY} ticks"
        stretches = [part[-len(self.held) // 6 :] for part in (self.held[: len(self.held) // 2], self.held)]
        # A page view holds more memory for a moment. A fault opens or closes many files.
        halfway, end = (min(mib for mib, _ in stretch) for stretch in stretches)
        yield f"MiB in use, {when}", f"{halfway:.1f}, {end:.1f}", end - halfway < MOST_GROWTH
        halfway, end = (median_low(files for _, files in stretch) for stretch in stretches)
        yield f"Open files, {when}", f"{halfway}, {end}", end - halfway < MOST_NEW_FILES

    def judge(self):
        faults = ", ".join(f"{n} {name.replace('_', ' ')}" for name, n in self.faults.most_common())
        rows = [("Ticks", len(self.times), True), ("Faults", f"{self.faults.total()}: {faults}", True)]
        rows += [*self.judge_messages(), *self.judge_sparkplug(), *self.judge_registers()]
        rows += [*self.judge_notifications(), *self.judge_process()]
        shown = [(measure, result if is_met else f"FAILED: {result}") for measure, result, is_met in rows]
        print_table("Chaos", ["Measure", "Result"], shown)
        return all(is_met for *_, is_met in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ticks", type=int, default=5000)
    parser.add_argument("--faults", type=int, default=200)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        (folder / "state").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", folder / "state"], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", folder / "state"])
        devices = [stack.enter_context(Device(transport, folder / "tty")) for transport in TRANSPORTS]
        broker, phone = stack.enter_context(Mosquitto(folder)), stack.enter_context(Phone())
        run = Run(folder, broker, devices, phone, options.seed, options.ticks)
        stack.callback(lambda: run.daemon.poll() is None and run.daemon.kill())
        run.play(options.faults)
        sys.exit(not run.judge())


if __name__ == "__main__":
    main()
