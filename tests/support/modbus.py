"""A Modbus device made of raw bytes, with faults that can be switched on and off while it runs.

It shares no code with the product or with pymodbus, so that two mistakes can't cancel.

    with Device("rtu+tcp") as device:        # or "tcp", or "serial" with a path for the port's symlink
        device.set(1, "input", 10, [290, 393])
        device.silent.add(1)
"""

import os
import select
import socket
import struct
import threading
import time
import tty
from collections import Counter, defaultdict, deque
from contextlib import suppress
from typing import NamedTuple

TABLES = {1: "coil", 2: "discrete", 3: "holding", 4: "input"}
TRANSPORTS = ("tcp", "rtu+tcp", "serial")


def crc(data):
    value = 0xFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (0xA001 if value & 1 else 0)
    return value.to_bytes(2, "little")


def words(format, *values):
    """Values as registers, high word first."""
    packed = struct.pack(">" + format, *values)
    return list(struct.unpack(f">{len(packed) // 2}H", packed))


class Request(NamedTuple):
    unit: int
    function: int
    address: int
    count: int
    frame: bytes


class Device:
    """Any number of units behind one port. An unknown unit is silent, and an unknown address is exception 2."""

    def __init__(self, transport="tcp", path=None):
        self.transport = transport
        self.path = path
        self.port = 0
        self.registers = defaultdict(dict)  # (unit, table) -> address -> content
        self.requests = deque(maxlen=10_000)
        self.replies = 0
        self.connections = 0

        self.silent = set()  # Units that ignore requests.
        self.delay = {}  # Unit -> seconds before each reply. A unit answers in order, and the others meanwhile.
        self.late = defaultdict(deque)  # Unit -> delays for its next replies, one each.
        self.stuck = Counter()  # Unit -> how many replies it runs behind: each comes only with a later request.
        self.exceptions = {}  # Unit -> the exception code that it answers everything with.
        self.mangle = None  # A function from a reply's bytes to the bytes that are sent.
        self.on_request = None  # Called with each request before it is answered.
        self.ignores_unknown = False  # Stay silent instead of sending exception 2.
        self.max_count = 2000
        self.max_connections = None
        self.deaf_for = 0  # Ignore requests for this long after a reply.
        self.dribble = False  # Send replies a byte at a time.

        self._thread = None
        self._streams = {}  # Descriptor -> unread bytes.
        self._due = defaultdict(deque)  # Unit -> (time, descriptor, transaction id, message).
        self._replied_at = float("-inf")

    @property
    def url(self):
        return f"serial://{self.path}" if self.transport == "serial" else f"{self.transport}://127.0.0.1:{self.port}"

    def set(self, unit, table, address, contents):
        self.registers[unit, table].update(enumerate(contents, address))
        return self

    def start(self):
        """Start, or start again: at the same port, or on a new pty behind the same symlink."""
        self._running, self._listener, self._hanging_up = True, None, None
        if self.transport == "serial":
            master, self._slave = os.openpty()
            tty.setraw(self._slave)
            self._streams[master] = b""
            self.path.symlink_to(os.ttyname(self._slave))
        else:
            self._listener = socket.create_server(("127.0.0.1", self.port))
            self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def stop(self):
        if not self._thread:
            return
        self._running = False
        self._thread.join()
        self._thread = None
        self._close_streams()
        self._due.clear()
        if self._listener:
            self._listener.close()
        else:
            os.close(self._slave)
            self.path.unlink()

    def hang_up(self):
        """Close every TCP connection, as a device does with idle ones."""
        self._hanging_up = done = threading.Event()
        assert done.wait(30)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def _serve(self):
        while self._running:
            listening = [self._listener] if self._listener else []
            for ready in select.select([*self._streams, *listening], [], [], 0.01)[0]:
                if ready is self._listener:
                    self._accept()
                else:
                    self._read(ready)
            self._send_due()
            if done := self._hanging_up:
                self._hanging_up = None
                self._close_streams()
                done.set()

    def _accept(self):
        connection, _ = self._listener.accept()
        if self.max_connections is not None and len(self._streams) >= self.max_connections:
            connection.close()
            return
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connections += 1
        self._streams[connection.detach()] = b""

    def _close_streams(self):
        while self._streams:
            os.close(self._streams.popitem()[0])

    def _read(self, stream):
        data = b""
        with suppress(OSError):
            data = os.read(stream, 4096)
        if not data:
            del self._streams[stream]
            os.close(stream)
            return
        unread = self._streams[stream] + data
        size = 12 if self.transport == "tcp" else 8
        while len(unread) >= size:
            self._take(stream, unread[:size])
            unread = unread[size:]
        self._streams[stream] = unread

    def _take(self, stream, frame):
        if self.transport == "tcp":
            transaction, message = frame[:2], frame[6:]
            assert frame[2:6] == b"\0\0\0\6"
        else:
            transaction, message = None, frame[:6]
            assert frame[6:] == crc(message)
        request = Request(*struct.unpack(">BBHH", message), frame)
        self.requests.append(request)
        if self.on_request:
            self.on_request(request)
        now, unit = time.monotonic(), request.unit
        if unit in self.silent or now - self._replied_at < self.deaf_for or not (reply := self._answer(request)):
            return
        delay = self.late[unit].popleft() if self.late[unit] else self.delay.get(unit, 0)
        self._due[unit].append((now + delay, stream, transaction, reply))

    def _answer(self, request):
        unit, function, address, count, _ = request
        refusal = bytes([unit, function | 0x80])
        if unit in self.exceptions:
            return refusal + bytes([self.exceptions[unit]])
        if not any((unit, table) in self.registers for table in TABLES.values()):
            return None
        if function not in TABLES or count > self.max_count:
            return refusal + bytes([3 if function in TABLES else 1])
        table = self.registers.get((unit, TABLES[function]), {})
        contents = [table.get(place) for place in range(address, address + count)]
        if None in contents:
            return None if self.ignores_unknown else refusal + b"\2"
        if function <= 2:
            data = sum(bit << place for place, bit in enumerate(contents)).to_bytes((count + 7) // 8, "little")
        else:
            data = struct.pack(f">{count}H", *(content & 0xFFFF for content in contents))
        return bytes([unit, function, len(data)]) + data

    def _send_due(self):
        for unit, due in self._due.items():
            while len(due) > self.stuck[unit] and due[0][0] <= time.monotonic():
                _, stream, transaction, message = due.popleft()
                if transaction is None:
                    # A transparent gateway passes the line's bytes to whoever is connected now.
                    stream, frame = next(reversed(self._streams), None), message + crc(message)
                else:
                    frame = transaction + struct.pack(">HH", 0, len(message)) + message
                if stream in self._streams:
                    self._send(stream, self.mangle(frame) if self.mangle else frame)
                self.replies += 1

    def _send(self, stream, frame):
        self._replied_at = time.monotonic()
        with suppress(OSError):
            if not self.dribble:
                os.write(stream, frame)
                return
            for byte in frame:
                os.write(stream, bytes([byte]))
                time.sleep(0.0005)
