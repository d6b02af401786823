"""`init`, `probe` and `scan`."""

import json
import re
import subprocess
import threading

import pytest

from edge_agent.site import load_site
from tests.support import free_port, invoke, program, wait_until
from tests.support.modbus import words


@pytest.fixture
def site_file(tmp_path):
    def site_file(text, broker=None):
        path = tmp_path / "site.toml"
        broker = broker or f"mqtt://127.0.0.1:{free_port()}"
        path.write_text(f'[site]\nname = "x"\n[mqtt]\nurl = "{broker}"\n{text}')
        return path

    return site_file


def sensors(device, timeout="5s", **keys):
    tables = [f'[sensors.{name}]\nmodbus = {{ bus = "b", unit = 1, {own} }}' for name, own in keys.items()]
    return "\n".join([f'[buses.b]\nurl = "{device.url}"\ntimeout = "{timeout}"', *tables, ""])


def test_init_writes_a_file_that_passes_check(tmp_path):
    """It is also sound with every commented setting switched on."""
    path = tmp_path / "new" / "site.toml"
    assert invoke("init", path).exit_code == 0
    assert invoke("check", "-c", path).exit_code == 0
    assert not load_site(path).buses
    assert "no sensors yet" in invoke("probe", "-c", path).stdout

    path.write_text(re.sub(r"(?m)^# ", "", path.read_text()))
    (path.parent / "mqtt-password").write_text("word")
    (path.parent / "notify.txt").write_text("json://127.0.0.1:1")
    site, checked = load_site(path), invoke("check", "-c", path)

    assert checked.exit_code == 0, checked.stderr
    assert {"outside_temperature", "heating_pump"} < set(site.all_sensors)
    assert all([site.tariff.has_prices, site.loads, site.plans, site.modbus_server, site.notify])
    assert "tomorrow: outlook" in checked.stdout


def test_init_never_overwrites(tmp_path):
    """Whether it is given the file or its folder."""
    (tmp_path / "site.toml").write_text("mine")

    for path in (tmp_path, tmp_path / "site.toml"):
        result = invoke("init", path)
        assert (result.exit_code, "exists already" in result.stderr) == (2, True)
    assert (tmp_path / "site.toml").read_text() == "mine"


def test_check_and_probe_point_out_likely_mistakes(tcp, site_file):
    """Cents, W and a mistyped default name are valid, but seldom meant."""
    tcp.set(1, "holding", 0, [42_000, 42])
    keys = 'table = "holding", type = "uint16", address = '
    tariff = '[tariff]\nmeter = "power_kw"\ncurrency = "EUR"\nlimit = {}\nprice = {}\n'

    wrong = site_file(sensors(tcp, power_kw=f"{keys}0", inside_temprature=f"{keys}1") + tariff.format(40_000, 21))
    checked = invoke("check", "-c", wrong)
    assert checked.exit_code == 0
    assert all(hint in checked.stderr for hint in ("write 0.21.", "write 40.", "its name to inside_temperature"))

    for address, is_doubted in (0, True), (1, False):
        path = site_file(sensors(tcp, power_kw=f"{keys}{address}") + tariff.format(40, 0.21))
        assert not invoke("check", "-c", path).stderr
        detail = json.loads(invoke("probe", "-c", path, "--json").stdout)["power_kw"]["detail"]
        assert ("far over the limit" in (detail or "")) == is_doubted


def test_probe_shows_values_words_reasons_and_other_orders(tcp, site_file):
    """A value out of range and a harmless-looking 4e-8 both get the hint."""
    tcp.set(1, "holding", 0, [215, 0xD47A, 0x43E8, 0x3334, 0x4366])
    path = site_file(
        sensors(
            tcp,
            inside_temperature='reference = 40001, type = "int16", scale = 0.1',
            inside_co2='reference = 40002, type = "float32"',
            volts='reference = 40004, type = "float32"',
            absent='reference = 30001, type = "int16"',
        )
    )

    found = json.loads(invoke("probe", "-c", path, "--json").stdout)
    text = invoke("probe", "-c", path).stdout

    assert [found["inside_temperature"][key] for key in ("value", "raw", "other_orders")] == [21.5, "00D7", {}]
    assert found["volts"]["other_orders"]["CDAB"] == pytest.approx(230.2)
    assert found["absent"]["missing"] == "refused"
    for expected in ("2 of 4 sensors", "21.5 °C", "D47A 43E8", "out of range", "CDAB gives 465.66", "illegal address"):
        assert expected in text


def test_probe_waits_for_a_heartbeat(tcp, site_file):
    """One read can't show that it moves."""
    tcp.on_request = lambda _: tcp.set(1, "holding", 0, [7, len(tcp.requests)])
    path = site_file(sensors(tcp, a='reference = 40001, type = "int16", heartbeat = { address = 1 }'))

    assert json.loads(invoke("probe", "-c", path, "--json").stdout)["a"]["value"] == 7


def test_probe_hears_mqtt_sensors_without_evicting_the_daemon(mosquitto, site_file, collect):
    """A held state would be lost with the daemon's connection. Control codes in a payload are not printed."""
    text = '[sensors.t]\nmqtt = { topic = "t" }\n'
    rig = collect(text + '[sensors.r]\nmqtt = { topic = "r", hold = true, availability = { topic = "a" } }', mosquitto)
    mosquitto.publish("a", "online")
    rig.send("r", "on")
    results = []
    path = site_file(text, mosquitto.url)
    prober = threading.Thread(target=lambda: results.append(invoke("probe", "-c", path, "--wait", "30s")))

    prober.start()
    wait_until(lambda: mosquitto.publish("t", "\x1b[2J") or results)

    assert "bad payload" in results[0].stdout
    assert "?[2J" in results[0].stdout
    assert rig.tick(3600).values["r"] == 1


def test_probe_says_why_the_broker_is_unreachable(site_file):
    """Standard output holds nothing but the JSON."""
    result = invoke("probe", "-c", site_file('[sensors.t]\nmqtt = { topic = "t" }'), "--json", "--wait", "1s")

    assert "refused" in json.loads(result.stdout)["t"]["detail"]


@pytest.mark.parametrize("transport", ["serial", "rtu+tcp"])
def test_probe_and_scan_never_become_a_second_master(transport, make_device, site_file, collect):
    """They send nothing on a line that a daemon holds, and say so. Once it has stopped, they work."""
    device = make_device(transport).set(1, "holding", 0, [7])
    text = sensors(device, a='reference = 40001, type = "int16"')
    rig = collect(text)
    rig.tick()

    probed, scanned = invoke("probe", "-c", site_file(text)), invoke("scan", "-c", site_file(text))

    assert "another program is using it" in probed.stdout
    assert (scanned.exit_code, "another program is using it" in scanned.stderr) == (2, True)
    assert len(device.requests) == 1
    assert rig.tick().values == {"a": 7}
    rig.collector.stop()
    assert "1 of 1" in invoke("probe", "-c", site_file(text)).stdout


def test_scan_lists_the_units_that_answer(device, site_file):
    """A refusal counts, a gateway's "no answer" doesn't, and only reads are sent."""
    device.set(2, "holding", 0, [1, 2]).set(240, "input", 0, [1])
    device.exceptions[3] = 11

    result = invoke("scan", "-c", site_file(sensors(device, "250ms")), "--units", "1-3,240", "--json")

    assert json.loads(result.stdout) == {"2": "0001 0002", "240": "exception 2"}
    assert [(request.unit, request.function) for request in device.requests] == [(1, 3), (2, 3), (3, 3), (240, 3)]


@pytest.mark.parametrize(("arguments", "message"), [(["nope"], "Choose from: b"), (["--units", "0-5"], "--units")])
def test_scan_refuses_a_mistake(tcp, site_file, arguments, message):
    """Unit 0, the broadcast, is never asked."""
    result = invoke("scan", "-c", site_file(sensors(tcp)), *arguments)

    assert (result.exit_code, message in result.stderr, len(tcp.requests)) == (2, True, 0)


@pytest.mark.parametrize(("order", "flags"), [("ABCD", ["-B"]), ("CDAB", [])])
def test_mbpoll_reads_the_same_value(tcp, site_file, order, flags):
    """An independent master agrees on the address and on the word order."""
    registers = words("f", 465.625)
    tcp.set(1, "input", 10, registers if order == "ABCD" else registers[::-1])
    path = site_file(sensors(tcp, a=f'table = "input", address = 10, type = "float32", order = "{order}"'))
    mbpoll = [program("mbpoll"), "-1", "-0", "-r", "10", "-t", "3:float", *flags, "-p", str(tcp.port), "127.0.0.1"]

    theirs = subprocess.run(mbpoll, capture_output=True, text=True, check=True).stdout.split("[10]:")[1].split()[0]

    assert json.loads(invoke("probe", "-c", path, "--json").stdout)["a"]["value"] == float(theirs) == 465.625


def test_probe_suggests_a_signed_type_and_not_a_byte_order(tcp, site_file):
    """With a range or without. A large value that is in range gets no hint."""
    tcp.set(1, "holding", 0, [0xFFDD, 40000])
    negative = 'reference = 40001, type = "uint16", scale = 0.1'
    path = site_file(sensors(tcp, outside_temperature=negative, out=negative, lux='reference = 40002, type = "uint16"'))

    text = invoke("probe", "-c", path).stdout

    assert (text.count('type = "int16" gives -3.5'), text.count("gives")) == (2, 2)


def test_probe_lists_the_paths_that_exist(mosquitto, site_file):
    mosquitto.publish("t", '{"ENERGY":{"Power":[1,2]},"\\u001b":1}', retain=True)
    path = site_file('[sensors.t]\nmqtt = { topic = "t", path = "energy.power" }', mosquitto.url)

    assert "ENERGY.Power[0], ENERGY.Power[1], ?." in invoke("probe", "-c", path, "--wait", "2s").stdout


def test_scan_dumps_registers_around_holes(tcp, site_file):
    tcp.set(1, "input", 1, [0xFFDD, 0xD47A, 0x43E8]).set(1, "input", 37, [0x8000])
    command = ("scan", "-c", site_file(sensors(tcp)), "--table", "input", "--registers", "0-39")

    found = {row["reference"]: row["likely"] for row in json.loads(invoke(*command, "--unit", "1", "--json").stdout)}

    assert list(found) == ["30002", "30003", "30004", "30038"]
    assert (found["30002"], found["30003"]) == (["int16 × 0.1 = -3.5"], ["float32 CDAB = 465.66"])
    assert "4 of 40" in invoke(*command, "--unit", "1").stdout
    assert "Choose it" in invoke(*command).stderr
    assert {request.function for request in tcp.requests} == {4}


def test_scan_lists_topics_and_paths_and_notices_a_shared_topic(mosquitto, site_file):
    mosquitto.publish("bare", "21.5", retain=True)
    mosquitto.publish("node", '{"messages":[{"type":"Air","value":13.3}]}', retain=True)
    path, results = site_file("", mosquitto.url), []
    scanner = threading.Thread(target=lambda: results.append(invoke("scan", "-c", path, "--wait", "2s")))

    scanner.start()
    wait_until(lambda: any(mosquitto.publish("rtl", f'{{"channel":{n}}}') for n in (1, 3)) or results)

    for expected in ("21.5", "messages[type=Air].value", "On rtl, channel was 1, 3"):
        assert expected in results[0].stdout


def test_scan_says_why_the_broker_is_unreachable(site_file):
    result = invoke("scan", "-c", site_file(""), "mqtt", "--wait", "1s")

    assert (result.exit_code, "refused" in result.stderr) == (2, True)
