"""The Modbus server, read with raw frames and with mbpoll."""

import math
import re
import socket
import struct
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.clock import ManualClock
from edge_agent.core.errors import UserError
from edge_agent.core.settings import validate
from edge_agent.modbus_server.registers import encode
from edge_agent.modbus_server.server import MOST_CLIENTS, ModbusServer
from edge_agent.modbus_server.settings import ModbusServerSettings, Register
from edge_agent.simulator.greenhouse import START as SIMULATION_START
from edge_agent.simulator.greenhouse import simulate
from edge_agent.simulator.lockstep import lock_step
from edge_agent.simulator.replay import site_for
from tests.publish.rig import START, make_tick
from tests.support import free_port, program, wait_until

MAP = {
    10: "readings/power_kw",
    12: "readings/wind_speed",
    14: {"tag": "readings/wind_speed", "type": "int16"},
    16: {"tag": "energy/now/expected", "type": "int32", "order": "CDAB", "scale": 0.1},
}
READ_POWER = "03 000a 0002"


def settings_for(port, registers=MAP):
    return validate(ModbusServerSettings, {"listen": str(port), "registers": registers})


@contextmanager
def connect(port):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        yield connection


def frame(request, unit=1):
    request = bytes.fromhex(request)
    return struct.pack(">HHHB", 0x1234, 0, len(request) + 1, unit) + request


def ask(connection, request, unit=1):
    connection.sendall(frame(request, unit))
    reply = connection.recv(300)
    assert reply[:7] == struct.pack(">HHHB", 0x1234, 0, len(reply) - 6, unit)
    return reply[7:].hex()


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def clock():
    return ManualClock(START + 60)


@pytest.fixture
def server(port, clock):
    server = ModbusServer(settings_for(port), clock)
    server.start()
    yield server
    server.stop()


@pytest.fixture
def client(server, port):
    tick = make_tick(1)
    server.update(tick.tags, tick.messages)
    with connect(port) as connection:
        yield connection


@pytest.mark.parametrize("unit", [0, 1, 255])
@pytest.mark.parametrize("function", ["03", "04"])
def test_reads(client, function, unit):
    """A value, a missing float, a missing integer, a gap, and tenths with swapped words."""
    assert ask(client, f"{function} 000a 0008", unit) == f"{function}10 3f800000 7fc00000 8000 ffff 001f0000".replace(
        " ", ""
    )


def test_refusals(client):
    """Whatever is not a read gets exception 1, a read outside the map 2, and a bad count 3."""
    others = ["01 000a 0001", "05 000a ff00", "06 000a 0001", "0f 000a 0001 01 01", "10 000a 0001 02 0001"]
    others += ["16 000a 0000 0001", "17 000a 0001 000a 0001 02 0001", "08 0004 0000", "2b 0e 01 00", "63 00"]

    assert [ask(client, each) for each in others] == [f"{int(each[:2], 16) | 0x80:x}01" for each in others]
    assert [ask(client, f"03 {each}") for each in ("0009 0002", "0011 0002", "000a 007e")] == ["8302", "8302", "8303"]
    assert ask(client, READ_POWER) == "03043f800000"


def test_it_never_gives_an_old_value(server, port, clock):
    """Exception 4 before the first tick and from `expires` on, although the tick was slow and the clock stepped."""
    with connect(port) as client:
        assert ask(client, READ_POWER) == "8304"
        clock.advance(30)
        tick = make_tick(1)
        server.update(tick.tags, tick.messages)
        clock.step(-3600)
        clock.advance(149)
        assert ask(client, READ_POWER) == "03043f800000"
        clock.advance(1)
        assert ask(client, READ_POWER) == "8304"


def test_idle_and_hasty_clients_lock_nobody_out(client, port):
    """The longest silent connection makes room, and one that doesn't wait for answers is dropped."""
    with ExitStack() as stack:
        for _ in range(MOST_CLIENTS + 5):
            stack.enter_context(connect(port)).sendall(frame(READ_POWER)[:5])
        hasty = stack.enter_context(connect(port))
        hasty.sendall(frame(READ_POWER) * 200)
        with suppress(ConnectionResetError):
            assert hasty.recv(100) == b""

        assert ask(stack.enter_context(connect(port)), READ_POWER) == "03043f800000"


def test_a_burst_of_connections_locks_nobody_out(client, port):
    """Each of those that are accepted together gets room of its own."""
    with ExitStack() as stack:
        burst = [stack.enter_context(connect(port)) for _ in range(2 * MOST_CLIENTS)]

        assert ask(burst[-1], READ_POWER) == "03043f800000"
        assert ask(stack.enter_context(connect(port)), READ_POWER) == "03043f800000"


def test_a_port_in_use(server, port, clock):
    """The message names the setting."""
    with pytest.raises(UserError, match=f"modbus_server.listen: The server can't listen on {port}"):
        ModbusServer(settings_for(port), clock).start()


@given(st.floats() | st.floats(-40000, 40000))
def test_a_number_is_right_or_missing(number):
    """It never wraps around or saturates."""
    (whole,) = struct.unpack(">h", encode(Register(tag="", type="int16"), number))
    (single,) = struct.unpack("<f", encode(Register(tag="", order="DCBA"), number))

    assert abs(whole - number) <= 0.5 if abs(number) < 32767 else whole == -0x8000 or abs(whole - number) <= 0.5
    assert single == pytest.approx(number, rel=1e-6) if abs(number) < 3e38 else not math.isinf(single)


def mbpoll(port, *arguments):
    command = [program("mbpoll"), "-1", "-0", "-o", "10", "-p", str(port), "127.0.0.1", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stderr.strip() or [float(each) for each in re.findall(r"^\[\d+\]:\s+(\S+)", result.stdout, re.M)]


def test_mbpoll_reads_what_mqtt_says(mosquitto, port):
    """The daemon trains itself, is read and refuses a write; it follows reloads, and fails once ticks stop."""
    subscriber = mosquitto.subscribe()
    table = simulate(4, step=900).select(["heating_pump", "radiation", "power_kw"])
    registers = {0: "demand/headroom_kw", 8: {"tag": "energy/60min/interval", "type": "int16"}}
    registers |= {2 + 2 * i: f"energy/60min/posterior/{i}" for i in range(3)}
    sections = {
        "site": {"name": "north"},
        "models": {"energy": {"target": "power_kw", "edges": [2, 6], "classifier": "nb"}},
        "tariff": {"meter": "power_kw", "limit": 40, "window": "1h"},
        "modbus_server": {"listen": str(port), "registers": registers},
    }
    with (
        site_for(table, sections, mosquitto.url) as (site, devices),
        lock_step(site, table.rows(slice(-2)), SIMULATION_START + 3.9 * 86400, devices=devices) as run,
    ):
        count = len(list(run.ticks()))
        made, demand = (
            wait_until(lambda topic=topic: subscriber.json(f"greenhouse/north/{topic}")[count - 1 :])[0]
            for topic in ("energy/60min", "demand")
        )
        floats = mbpoll(port, "-t", "4:float", "-B", "-r", 0, "-c", 4)
        assert floats == pytest.approx([demand["headroom_kw"], *made["posterior"]], rel=1e-5)
        assert "Illegal function" in mbpoll(port, "-r", 8, 7)
        assert mbpoll(port, "-t", 3, "-r", 8) == [made["interval"]]

        def reload(*arguments):
            run.agent.reload(run.agent.site.model_copy(update={"modbus_server": settings_for(*arguments)}))

        with connect(port) as client:
            reload(port, {0: {"tag": "heartbeat", "type": "int16"}})
            assert ask(client, "03 0000 0001") == f"0302{count:04x}"
        for refused in (port, {0: "nothing"}), (mosquitto.port, {0: "heartbeat"}):
            with pytest.raises(UserError, match="modbus_server"):
                reload(*refused)
        run.tick(run.clock.time() + 900, next(table.each_row())[1])
        assert mbpoll(port, "-r", 0) == [count + 1]
        run.clock.advance(3 * 900)
        assert "server failure" in mbpoll(port, "-r", 0)


def test_a_replay_starts_neither_server_nor_notifier(server, port):
    """It runs beside the site's own daemon, which has the port, and without the file of URLs."""
    table = simulate(1, step=3600).select(["power_kw"])
    sections = {
        "site": {"name": "north"},
        "modbus_server": {"listen": str(port), "registers": {0: "heartbeat"}},
        "notify": {"urls_file": "absent.txt"},
    }
    with site_for(table, sections) as (site, _), lock_step(site, table) as run:
        assert next(run.ticks()).messages["health"]["outputs"] == {}
