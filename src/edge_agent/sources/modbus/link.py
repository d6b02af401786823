"""One request at a time over a bus's one connection."""

import time
from contextlib import suppress

from edge_agent.sources.modbus.framing import Reply, RtuFraming, TcpFraming
from edge_agent.sources.modbus.pending import PendingReplies, marker
from edge_agent.sources.modbus.plan import Span
from edge_agent.sources.modbus.settings import BIT_TABLES, BusSettings
from edge_agent.sources.modbus.wires import Wire, frame_gap
from edge_agent.sources.reading import Reading, Reason

OUT_OF_TIME = "The bus ran out of time in this tick."
_SHORTEST_RTU_WAIT = 30.0
_MOST_MARKERS = 3
_BUSY, _BUSY_WAIT = 6, 0.25
_GATEWAY_EXCEPTIONS = {10: "the gateway has no path to it", 11: "it did not answer the gateway"}
_EXCEPTIONS = {
    1: "illegal function; check `table`",
    2: "illegal address; check `address` and `type`",
    3: "illegal value; check `type` and `max_registers`",
    4: "device failure",
    6: "busy",
}


class ReadError(Exception):
    def __init__(self, reason: Reason, detail: str, exception: int | None = None) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail
        self.exception = exception

    @property
    def reading(self) -> Reading:
        return Reading(None, self.reason, self.detail)


class BusLink:
    """Connects when needed. Deadlines are in real `time.monotonic` seconds, since the wire keeps no other time."""

    def __init__(self, settings: BusSettings) -> None:
        self._settings = settings
        self._numbered = settings.endpoint.scheme == "tcp"
        self._framing = TcpFraming(settings.reply_unit) if self._numbered else RtuFraming()
        # Modbus TCP needs it too: a gateway can put a unit's late reply under the next transaction id.
        # That is rare, so the wait is shorter, and a device that ignores the marker is soon read again.
        self._pending = PendingReplies(max(0 if self._numbered else _SHORTEST_RTU_WAIT, 10 * settings.timeout))
        self._silence = max(settings.pause, frame_gap(settings.endpoint))
        self._wire: Wire | None = None
        self._received = b""
        self._heard_at = 0.0
        self._ready_at = 0.0
        self._requests_sent = 0
        """On this connection."""
        self._asked_units: set[int] = set()
        self._renewing = False
        self.reachable = True
        """Whether the last attempt to connect succeeded. Some gateways hang up on a request for a dead unit."""

    def read(self, unit: int, span: Span, timeout: float, deadline: float) -> bytes:
        """The span's contents, two bytes for each address, or ReadError. A busy unit is asked once more."""
        try:
            return self._read_connected(unit, span, timeout, deadline)
        except ReadError as error:
            if error.exception != _BUSY or deadline - time.monotonic() < 2 * _BUSY_WAIT:
                raise
        time.sleep(_BUSY_WAIT)
        return self._read_connected(unit, span, timeout, deadline)

    def renew(self) -> None:
        """Reconnect before the next request. Until then a late reply can still arrive, and settle its debt."""
        self._renewing = self._requests_sent > 0  # One that is still in its `connect_wait` has not failed.

    def close(self) -> None:
        wire, self._wire, self._received, self._renewing = self._wire, None, b"", False
        self._requests_sent = 0
        if wire:
            wire.close()

    def _read_connected(self, unit: int, span: Span, timeout: float, deadline: float) -> bytes:
        if self._renewing:
            self._take_late_replies()
            self.close()
        retry = self._wire is not None  # Many devices drop an idle connection, or forget it when they restart.
        while True:
            try:
                return self._read(unit, span, timeout, deadline)
            except OSError as error:
                self.close()
                if not retry:
                    detail = f"{self._settings.url}: {error.strerror or error}."
                    raise ReadError(Reason.DISCONNECTED, detail) from None
                retry = False

    def _take_late_replies(self) -> None:
        with suppress(OSError):
            if self._wire and self._receive(self._wire, 0):
                while self._next_reply():
                    pass

    def _read(self, unit: int, span: Span, timeout: float, deadline: float) -> bytes:
        for _ in range(_MOST_MARKERS + 1):
            wire = self._quiet_wire(timeout, deadline)
            if not self._pending.is_ambiguous(unit, span, time.monotonic()):
                return _contents(self._exchange(wire, unit, span, timeout, deadline), span)
            self._exchange(wire, unit, marker(span), timeout, deadline)
        raise ReadError(Reason.TIMEOUT, f"Unit {unit} is still answering earlier requests. Raise the bus's `timeout`.")

    def _quiet_wire(self, timeout: float, deadline: float) -> Wire:
        """Connect, take in whatever came since the last request, and wait for the line to fall silent."""
        give_up = min(time.monotonic() + timeout + self._silence, deadline)
        if self._wire is None and (left := give_up - time.monotonic()) > 0:
            self.reachable = False
            self._wire = Wire(self._settings.endpoint, left)
            self.reachable = True
            self._ready_at = time.monotonic() + self._settings.connect_wait
        if self._ready_at >= deadline:
            raise ReadError(Reason.LATE, "The bus's `connect_wait` is not over yet.")
        give_up = min(max(give_up, self._ready_at + timeout + self._silence), deadline)
        while self._wire and (now := time.monotonic()) < give_up:
            if not self._receive(self._wire, max(self._heard_at + self._silence, self._ready_at) - now):
                self._received = b""
                return self._wire
            while self._next_reply():
                pass
        if give_up == deadline:
            raise ReadError(Reason.LATE, OUT_OF_TIME)
        raise ReadError(Reason.BAD_REPLY, "The line is never silent. Look for a second master, or noise.")

    def _exchange(self, wire: Wire, unit: int, span: Span, timeout: float, deadline: float) -> Reply:
        asked_at = time.monotonic()
        give_up, shape, garbled = min(asked_at + timeout, deadline), span.shape, False
        self._pending.asked(unit, span, asked_at)
        self._asked_units.add(unit)
        self._requests_sent += 1
        stranger = None
        wire.send(self._framing.request(unit, span))
        while (now := time.monotonic()) < give_up and self._receive(wire, give_up - now):
            while reply := self._next_reply():
                if self._numbered and reply.unit not in self._asked_units:
                    stranger = reply.unit
                if (reply.unit, reply.function) != (unit, shape[0]):
                    continue
                if reply.exception in _GATEWAY_EXCEPTIONS:
                    raise ReadError(Reason.TIMEOUT, f"Unit {unit}: {_GATEWAY_EXCEPTIONS[reply.exception]}.")
                if reply.exception is not None or len(reply.data) == shape[1]:
                    return reply
                garbled = True
        garbled = garbled or bool(self._received)
        if self._numbered:
            self.renew()
        if give_up - asked_at < timeout / 3:
            raise ReadError(Reason.LATE, OUT_OF_TIME)  # The unit had no fair chance.
        if stranger is not None:
            hint = f"If this device always does so, give the bus `reply_unit = {stranger}`."
            raise ReadError(Reason.BAD_REPLY, f"Unit {unit} was asked, but the reply came as unit {stranger}. {hint}")
        if garbled:
            hint = "Check the baud rate, parity and wiring, and that no two units share an id."
            raise ReadError(Reason.BAD_REPLY, f"Unit {unit} sent a broken reply. {hint}")
        just_connected = self._numbered and self._requests_sent == 1 and not self._settings.connect_wait
        may_need_wait = just_connected and not self._heard_at  # One that has answered before needs none.
        hint = " If it needs time after a connect, give the bus a `connect_wait`." if may_need_wait else ""
        raise ReadError(Reason.TIMEOUT, f"Unit {unit} did not answer {span}. Check its power, cable and unit id.{hint}")

    def _receive(self, wire: Wire, timeout: float) -> bool:
        if received := wire.receive(timeout):
            self._received += received
            self._heard_at = time.monotonic()
        return bool(received)

    def _next_reply(self) -> Reply | None:
        reply, self._received = self._framing.take_reply(self._received)
        if reply and reply.exception not in _GATEWAY_EXCEPTIONS:  # The gateway gave up; the unit may yet answer.
            self._pending.answered(reply)
        return reply


def _contents(reply: Reply, span: Span) -> bytes:
    if reply.exception is not None:
        meaning = f" ({_EXCEPTIONS[reply.exception]})" if reply.exception in _EXCEPTIONS else ""
        detail = f"Unit {reply.unit} refused {span}: exception {reply.exception}{meaning}."
        if reply.exception == 2 and span.start // 10_000 in (3, 4):
            detail += " If that is a manual's number, give it as `reference`, in place of `table` and `address`."
        raise ReadError(Reason.REFUSED, detail, reply.exception)
    if span.table not in BIT_TABLES:
        return reply.data
    words = bytearray(2 * span.size)
    words[1::2] = bytes(reply.data[i // 8] >> i % 8 & 1 for i in range(span.size))
    return bytes(words)
