"""Cutting a broker's byte stream into packets, so that no payload's size can grow our memory. No I/O.

paho would buffer a payload of up to 256 MB before anyone could refuse it, and spends tens of microseconds on each
message. So messages are taken out of the stream here, and paho sees only the control packets.
"""

from collections import Counter
from typing import NamedTuple

MAX_PAYLOAD_BYTES = 1_000_000
KEPT_PER_TOPIC = 5
_PUBLISH = 3


class Received(NamedTuple):
    topic: str
    payload: bytes | None
    """None if it was larger than MAX_PAYLOAD_BYTES."""
    retained: bool
    packet_id: int
    """0 for QoS 0."""


class Inbox:
    def __init__(self) -> None:
        self._unread = b""
        self._to_skip = 0

    def feed(self, data: bytes) -> tuple[list[bytes], list[Received]]:
        """The control packets and the messages that `data` completes. Raises ConnectionError if it isn't MQTT."""
        skipped = min(self._to_skip, len(data))
        self._to_skip -= skipped
        stream = self._unread + data[skipped:]
        control, messages = [], []
        start = 0
        while header := _fixed_header(stream, start):
            body, end = header
            if stream[start] >> 4 == _PUBLISH:
                if not (message := _message(stream, stream[start], body, end)):
                    break
                messages.append(message)
            elif end - body > MAX_PAYLOAD_BYTES:
                raise ConnectionError("the answer is not MQTT")
            elif end <= len(stream):
                control.append(stream[start:end])
            else:
                break
            start = end
        self._to_skip += max(0, start - len(stream))
        self._unread = stream[start:]
        return control, messages


def _fixed_header(stream: bytes, start: int) -> tuple[int, int] | None:
    """Where the packet's body starts and ends; None until its length has arrived."""
    length = 0
    for index, byte in enumerate(stream[start + 1 : start + 5]):
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return start + index + 2, start + index + 2 + length
        if index == 3:
            raise ConnectionError("the answer is not MQTT")
    return None


def _message(stream: bytes, flags: int, body: int, end: int) -> Received | None:
    if len(stream) < body + 2:
        return None
    topic_end = body + 2 + (stream[body] << 8 | stream[body + 1])
    payload_start = topic_end + 2 if flags & 0b110 else topic_end
    if payload_start > end:
        raise ConnectionError("the answer is not MQTT")
    oversized = end - payload_start > MAX_PAYLOAD_BYTES
    if len(stream) < (payload_start if oversized else end):
        return None
    return Received(
        stream[body + 2 : topic_end].decode(errors="replace"),
        None if oversized else stream[payload_start:end],
        bool(flags & 1),
        int.from_bytes(stream[topic_end:payload_start]),
    )


def newest(messages: list[Received]) -> list[Received]:
    """The last few messages of each topic, in their order."""
    seen = Counter[str]()
    kept = []
    for message in reversed(messages):
        seen[message.topic] += 1
        if seen[message.topic] <= KEPT_PER_TOPIC:
            kept.append(message)
    return kept[::-1]
