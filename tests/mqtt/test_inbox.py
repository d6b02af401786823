import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.mqtt.inbox import MAX_PAYLOAD_BYTES, Inbox, Received, newest
from tests.mqtt.wires import publish_packet

PUBACK = b"\x40\x02\x00\x07"
messages = st.builds(
    Received, st.text(min_size=1, max_size=9), st.binary(max_size=300), st.booleans(), st.integers(0, 65535)
)


def feed(data, size):
    inbox, control, received = Inbox(), [], []
    for start in range(0, len(data), size):
        more_control, more = inbox.feed(data[start : start + size])
        control += more_control
        received += more
    return control, received


@given(st.lists(messages, max_size=6), st.integers(1, 400))
def test_any_cut_of_the_stream(sent, size):
    """However the stream is cut up, the same packets come out."""
    stream = b"".join(
        publish_packet(m.topic, m.payload, packet_id=m.packet_id, retain=m.retained) + PUBACK for m in sent
    )

    assert feed(stream, size) == ([PUBACK] * len(sent), sent)


@pytest.mark.parametrize("size", [65536, 50_000_000])
def test_limit_on_payloads(size):
    """A payload at the limit arrives, a larger one is reported without its bytes, and the stream goes on."""
    largest = b"x" * MAX_PAYLOAD_BYTES
    stream = publish_packet("a", largest) + publish_packet("b", largest + b"x") + publish_packet("c", b"1")

    assert [(m.topic, m.payload) for m in feed(stream, size)[1]] == [("a", largest), ("b", None), ("c", b"1")]


def test_oversized_payload_is_never_buffered():
    """Skipping 30 MB takes no more memory than one read."""
    stream = publish_packet("big", bytes(30_000_000))
    tracemalloc.start()
    feed(stream, 65536)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 500_000


@pytest.mark.parametrize("stream", [b"\x30\xff\xff\xff\xff\x01", b"\x30\x02\x00\x09", b"\x20\xff\xff\xff\x7f"])
def test_not_mqtt(stream):
    """Bytes that are not MQTT end the connection."""
    with pytest.raises(ConnectionError):
        Inbox().feed(stream)


def test_newest_spares_quiet_topics():
    """Thinning a flood keeps a quiet topic's message and the loud one's last."""
    flood = [Received("loud", b"%d" % n, False, 0) for n in range(100)]
    quiet = Received("quiet", b"1", False, 0)

    assert newest([quiet, *flood]) == [quiet, *flood[-5:]]
