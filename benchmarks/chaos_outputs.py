"""The chaos run's PLC, browser, Sparkplug host and phone, and what each may be told."""

import json
import math
import re
import socket
import struct
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from http.client import HTTPConnection, HTTPException
from itertools import cycle

from benchmarks.chaos_site import TAGS
from edge_agent.notify.news import TITLES
from tests.support import ROOT, program

REQUEST = struct.pack(">HHHBBHH", 1, 0, 6, 1, 3, 0, 4 * len(TAGS))
REFUSAL = struct.pack(">HHHBBB", 1, 0, 3, 1, 0x83, 4)
PAGES = ("", "status.json", "metrics", "past.json", "sensors.json", "ahead.json?model=tomorrow", "statement.html")


def read_registers(port):
    """Every tag's number, where None is NaN. The list is empty if the server says that it has nothing current."""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(REQUEST)
        reply = connection.recv(300)
    if not reply:
        raise ConnectionResetError
    numbers = () if reply == REFUSAL else struct.unpack(f">{len(TAGS)}d", reply[9:])
    return [None if math.isnan(number) else number for number in numbers]


def registers_of(tick):
    """What the manual says that the registers hold after a tick with these messages."""
    numbers = []
    for path in TAGS.values():
        value = tick
        for key in path:
            value = (value or {}).get(key)
        if isinstance(value, str):
            states = ["clear", "active", "unknown"]
            value = states.index(value) if value in states else datetime.fromisoformat(value).timestamp()
        numbers.append(value)
    return numbers


def view(port, page):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", f"/{page}")
        response = connection.getresponse()
        response.read()
        return response.status


class Visitors:
    """A PLC and a browser that ask at any moment, in the middle of a tick or a reload too."""

    def __init__(self, site, ticks):
        self.reads = []  # The numbers, between the counts of the ticks that had ended before and after.
        self.views = Counter()  # By page and status.
        self._site, self._ticks, self._is_over = site, ticks, threading.Event()
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._poll, self._browse)]
        for thread in self._threads:
            thread.start()

    def stop(self):
        assert all(thread.is_alive() for thread in self._threads), "a visitor got an answer that it could not read"
        self._is_over.set()
        for thread in self._threads:
            thread.join()

    def _poll(self):
        while not self._is_over.wait(0.05):
            with suppress(OSError):  # The daemon may be down.
                self.reads.append((len(self._ticks), read_registers(self._site.modbus_port), len(self._ticks)))

    def _browse(self):
        pages = cycle(PAGES)
        while not self._is_over.wait(1):
            page = next(pages)
            with suppress(OSError, HTTPException):
                self.views[page, view(self._site.page_port, page)] += 1


@contextmanager
def stalled_clients(site):
    """More than either server has room for. They send nothing, half a request, or many, and never read."""
    with ExitStack() as stack:
        for number in range(45):
            for port, request in (site.modbus_port, REQUEST), (site.page_port, b"GET / HTTP/1.1\r\n\r\n"):
                client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
                with suppress(OSError):
                    client.sendall([b"", request[:5], request * 20][number % 3])
            time.sleep(0.005)
        yield


def sparkplug_decoded(payloads):
    """By Tahu's decoder."""
    command = [program("node"), ROOT / "tests" / "interop" / "sparkplug.js"]
    lines = "".join(f"{payload.hex()}\n" for payload in payloads)
    printed = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
    return map(json.loads, printed.splitlines())


def sparkplug_ticks(messages):
    """For each message, the stamp and readings that a host then has, and whether its sequence number was the next."""
    messages = [message for message in messages if re.match(r"spBv1\.0/.*/N(BIRTH|DATA)/", message.topic)]
    current, due = {}, None
    for message, payload in zip(messages, sparkplug_decoded(each.payload for each in messages), strict=True):
        if "/NBIRTH/" in message.topic:
            current, due = {}, 0
        known = {} if any(metric.get("isHistorical") for metric in payload["metrics"]) else current
        known.update((metric["name"].removeprefix("readings/"), metric["value"]) for metric in payload["metrics"])
        yield known["time"] / 1000, known, payload["seq"] == due
        due = (payload["seq"] + 1) % 256


def _key(text):
    """Labels differ from names only in case, spaces and the like."""
    return re.sub(r"[\W_]", "", text).lower()


def _lines(messages):
    return [_key(line) for _, text in messages for line in text.splitlines()]


def _news(name, told, alert, stamp):
    """The manual's rules. `told` is what the active alert named, or None. Gives the lines, and the new `told`."""
    if alert["state"] == "unknown":
        return [], told
    subjects = {each for key in ("sensors", "models") for each in alert.get(key, ())}
    named, lines = subjects if alert["state"] == "active" else None, []
    if named is not None and (told is None or named - told):
        lines.append(f"{TITLES[name]}. {alert['detail']}")
    if told is not None and (named is None or told - named):
        which, moment = " ".join(sorted(told - (named or set()))), datetime.fromisoformat(stamp)
        lines.append(f"Over: {TITLES[name]}. This ended {which and 'for'} {which} at {moment:%H:%M on %-d %b}.")
    return [_key(line) for line in lines], named


def judge_notifications(ticks, killed, messages):
    """How many changes were due; those that were lost; and those sent twice or for no reason.

    `killed` has the number of each tick that a kill hit, with the messages that came in that tick and the one before.
    Those may come again. What changed in the killed tick may be told as of that tick or the next.
    """
    due, allowed = Counter(), Counter()
    for name in TITLES:
        told, may_be_told = None, []
        for number, tick in enumerate(ticks):
            if tick:
                alert, stamp = tick["alerts"][name], tick["alerts"]["time"]
                lines, after = _news(name, told, alert, stamp)
                if number in killed or may_be_told:
                    allowed.update(line for each in [told, *may_be_told] for line in _news(name, each, alert, stamp)[0])
                    is_settled = number not in killed and alert["state"] != "unknown"
                    may_be_told = [] if is_settled else [*may_be_told, *[told] * (after != told)]
                else:
                    due.update(lines)
                told = after
    allowed.update(_lines(message for last in killed.values() for message in last))
    sent = Counter(_lines(messages))
    return due.total(), [*(due - sent).elements()], [*(sent - due - allowed).elements()]
