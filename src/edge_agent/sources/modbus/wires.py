"""Byte streams to a bus: a socket or a serial port. Every failure is an OSError."""

import errno
import os
import select
import socket
import sys
import termios
import zlib
from contextlib import ExitStack

from edge_agent.sources.modbus.settings import Endpoint

_IN_USE = "another program is using it, such as a running edge-agent"
_BITS_PER_CHARACTER = 11


class Wire:
    """An open connection. A serial line has room for one master, so it is opened exclusively."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        with ExitStack() as resources:
            if endpoint.scheme == "serial":
                self._descriptor = _open_serial(endpoint, resources)
            else:
                self._descriptor = _open_socket(endpoint, timeout, resources)
            self._resources = resources.pop_all()
        self._poller = select.poll()
        self._poller.register(self._descriptor, select.POLLIN)

    def send(self, frame: bytes) -> None:
        if os.write(self._descriptor, frame) < len(frame):
            raise OSError(errno.EIO, "it takes no more data")

    def receive(self, timeout: float) -> bytes:
        """The next bytes, or none once `timeout` has passed."""
        if not self._poller.poll(max(timeout, 0) * 1000):
            return b""
        if received := os.read(self._descriptor, 1024):
            return received
        raise OSError(errno.ECONNRESET, "the other end closed the connection")

    def close(self) -> None:
        self._resources.close()


def frame_gap(endpoint: Endpoint) -> float:
    """The silence that must part two frames: 3.5 characters on a serial line, and at least 1.75 ms."""
    return max(3.5 * _BITS_PER_CHARACTER / endpoint.baud, 0.00175) if endpoint.scheme == "serial" else 0.0


def _open_socket(endpoint: Endpoint, timeout: float, resources: ExitStack) -> int:
    if endpoint.scheme == "rtu+tcp" and sys.platform == "linux":
        # A transparent gateway is a serial line too. An abstract socket is a lock that needs no shared folder.
        lock = resources.enter_context(socket.socket(socket.AF_UNIX))
        try:
            lock.bind(f"\0edge-agent-bus-{zlib.crc32(endpoint.place.encode()):08x}-{endpoint.port}")
        except OSError:
            raise OSError(errno.EBUSY, _IN_USE) from None
    connection = resources.enter_context(socket.create_connection((endpoint.place, endpoint.port), timeout))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection.fileno()


def _open_serial(endpoint: Endpoint, resources: ExitStack) -> int:
    import serial

    try:
        port = serial.Serial(
            endpoint.place, endpoint.baud, parity=endpoint.parity, stopbits=endpoint.stop, exclusive=True
        )
    except serial.SerialException as error:
        if error.errno == errno.EAGAIN:
            raise OSError(errno.EBUSY, _IN_USE) from None
        hint = " (add this user to the port's group, usually dialout)" if error.errno == errno.EACCES else ""
        raise OSError(error.errno, os.strerror(error.errno) + hint if error.errno else str(error)) from None
    except (termios.error, ValueError):
        raise OSError(errno.EINVAL, "the port refuses this baud rate, parity or number of stop bits") from None
    resources.callback(port.close)
    return port.fileno()
