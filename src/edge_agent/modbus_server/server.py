"""pymodbus's server on a thread of its own, answering from the latest tick."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, cast

from pymodbus.constants import ExcCodes
from pymodbus.pdu import ModbusPdu
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import SimData, SimDevice

from edge_agent.core.clock import Clock
from edge_agent.core.errors import UserError
from edge_agent.core.settings import host_and_port
from edge_agent.core.tags import Messages, Tag
from edge_agent.core.times import HOUR, parse_time
from edge_agent.modbus_server.registers import UNUSED, words_of
from edge_agent.modbus_server.settings import ModbusServerSettings

MOST_CLIENTS = 32
MOST_BYTES_AT_ONCE = 300  # The longest frame, or 25 reads.
PAUSE = 0.002
"""For each request and each new connection. Threads share the interpreter, so a busy one would slow the tick."""
_READS = (3, 4)
_READ_BYTES = 12

Read = Callable[[int, int], list[int] | ExcCodes]


class _Latest(NamedTuple):
    tags: Sequence[Tag]
    messages: Messages
    stale_at: float
    """By the monotonic clock."""


class ModbusServer:
    def __init__(self, settings: ModbusServerSettings, clock: Clock) -> None:
        self.settings = settings
        """Replace it to change the map. The address stays."""
        self._clock = clock
        self._latest: _Latest | None = None
        self._encoded: tuple[object, dict[int, int], range] = None, {}, range(0)

    def start(self) -> None:
        self._loop = asyncio.new_event_loop()
        try:
            self._listener = self._loop.run_until_complete(self._listen())
        except RuntimeError:
            self._loop.close()
            raise UserError(
                f"modbus_server.listen: The server can't listen on {self.settings.listen}. Check that the address is "
                "this machine's and that the port is free. A port under 1024 needs a permission: "
                "see docs/reference/outputs.md."
            ) from None
        self._thread = threading.Thread(target=self._serve, name="modbus server", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        asyncio.run_coroutine_threadsafe(self._listener.shutdown(), self._loop)
        self._thread.join()

    def update(self, tags: Sequence[Tag], messages: Messages) -> None:
        """The server's thread does the encoding, and only if a client asks."""
        made, expires = (parse_time(messages["readings"][key]) for key in ("time", "expires"))
        left = expires - max(made, self._clock.time())
        self._latest = _Latest(tags, messages, self._clock.monotonic() + left)

    async def _listen(self) -> "_Listener":
        listener = _Listener(host_and_port(self.settings.listen), self._read)
        await listener.serve_forever(background=True)
        return listener

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_until_complete(self._listener.serving)

    def _read(self, address: int, count: int) -> list[int] | ExcCodes:
        latest, registers = self._latest, self.settings.registers
        if latest is None or self._clock.monotonic() >= latest.stale_at:
            return ExcCodes.DEVICE_FAILURE
        if self._encoded[0] != (latest, registers):
            words = words_of(registers, latest.tags, latest.messages)
            self._encoded = (latest, registers), words, range(min(words), max(words) + 1)
        _, words, span = self._encoded
        if address not in span or address + count - 1 not in span:
            return ExcCodes.ILLEGAL_ADDRESS
        return [words.get(each, UNUSED) for each in range(address, address + count)]


class _Listener(ModbusTcpServer):
    def __init__(self, address: tuple[str, int], read: Read) -> None:
        any_unit = SimDevice(0, [SimData(0)])  # pymodbus wants a store, but no request reaches it.
        # pymodbus refuses a client once it is full, so it must never be.
        super().__init__(any_unit, address=address, max_connections=MOST_CLIENTS + 1, max_silence=HOUR)
        self.read = read

    def callback_new_connection(self) -> ServerRequestHandler:
        return _Client(self, None, None, None)


class _Client(ServerRequestHandler):
    server: _Listener

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """A PLC that lost its power leaves its connection open. Such leftovers must not lock it out."""
        time.sleep(PAUSE)
        if len(others := self.server.active_connections) >= MOST_CLIENTS:
            min(others.values(), key=attrgetter("last_request")).close()
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        """A client that sends without waiting for the answers, or without reading them, is dropped."""
        transport = cast(asyncio.Transport, self.transport)
        if len(data) > MOST_BYTES_AT_ONCE or transport.get_write_buffer_size():
            transport.abort()
        else:
            time.sleep(PAUSE * math.ceil(len(data) / _READ_BYTES))
            super().data_received(data)

    async def handle_request(self, pdu: ModbusPdu, addr: tuple[Any, ...] | None = None) -> None:
        if pdu.function_code & 0x7F not in _READS:
            pdu = pdu.respondExp(ExcCodes.ILLEGAL_FUNCTION)
        elif not pdu.isError():
            found = self.server.read(pdu.address, pdu.count)
            if isinstance(found, ExcCodes):
                pdu = pdu.respondExp(found)
            else:
                pdu.is_request, pdu.registers = False, found
        self.server_send(pdu, addr)
