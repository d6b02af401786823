"""The site file's sources, and device profiles."""

import subprocess
import sys

import pytest

from edge_agent.core.errors import UserError
from edge_agent.sources.profiles.profile import built_in, load_profile
from tests.support import ROOT, wait_until
from tests.support.modbus import TABLES, crc

BUS = '[buses.b]\nurl = "rtu+tcp://127.0.0.1:1"\n'
METER = BUS + '[devices.meter]\nprofile = "eastron-sdm630"\nbus = "b"\nunit = 1\n'


def modbus(keys, name="s"):
    return f'[sensors.{name}]\nmodbus = {{ bus = "b", {keys} }}\n'


def mqtt(name, extra=""):
    return f'[sensors.{name}]\nmqtt = {{ topic = "{name}" }}\n{extra}\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[buses.b]\nurl = "192.168.1.2:502"', "buses.b.url: '192.168.1.2:502' is not a bus address"),
        ('[buses.b]\nurl = "serial:///dev/x?baudrate=9600"', "not a bus address"),
        ('[buses.b]\nurl = "serial://dev/ttyUSB0"', "not a bus address"),
        (BUS + BUS.replace("buses.b", "buses.c"), "It has the address of buses.b"),
        (BUS.replace("buses.b", "buses.mqtt"), "'mqtt' is taken"),
        (modbus('unit = 1, reference = 40001, type = "int16"'), "sensors.s: There is no bus 'b'"),
        (BUS + modbus("unit = 1, reference = 40001"), "Give the registers' `type`"),
        (BUS + modbus('unit = 0, reference = 40001, type = "int16"'), "broadcast"),
        (BUS + modbus('unit = 1, reference = 40000, type = "int16"'), "40000 is not a reference"),
        (BUS + modbus('unit = 1, reference = 40001, address = 0, type = "int16"'), "either `reference`"),
        (BUS + modbus('unit = 1, table = "input", address = 65535, type = "int32"'), "past the last address"),
        (BUS + modbus('unit = 1, table = "coil", address = 0, type = "int32"'), "A coil is one bit"),
        (BUS + modbus("unit = 1, reference = 40001, bit = 16"), "no bit 16"),
        (BUS + modbus('unit = 1, reference = 40001, type = "int16", missing = [-3276.8]'), "before scaling"),
        (BUS + modbus('unit = 1, reference = 40001, type = "int16", scale = 0'), "A scale of 0"),
        ('[sensors.s]\nmqtt = { topic = "a/+" }', "wildcard"),
        ('[sensors.s]\nmqtt = { topic = "a", hold = true }', "`hold` needs `availability`"),
        ('[sensors.s]\nmqtt = { topic = "a", broker = "x" }', "no broker 'x'"),
        ("[sensors.s]\nrange = [0, 1]", "Say where it comes from"),
        (METER + "[sensors.meter_power]\nrange = [0, 1]", "Did you mean 'meter_power_kw'"),
        (BUS + modbus('unit = 1, reference = 40001, type = "int16", scale = "0,1"'), "'0,1' is not a number"),
        (mqtt("time"), "first column"),
        (mqtt("s", "range = [5, 1]"), "lowest, highest"),
        (mqtt("s", 'sum = ["s"]'), "mqtt and sum"),
        ('[sensors.a]\nsum = ["b"]\n[sensors.b]\nsum = ["a"]', "derived from itself"),
        (mqtt("l1") + '[sensors.p]\nsum = ["L1"]', "Did you mean 'l1'"),
        (mqtt("l1", 'unit = "W"') + '[sensors.power_kw]\nsum = ["l1"]', "mixes W and kW"),
        (mqtt("e", 'unit = "Wh"') + '[sensors.p]\ncounter = "e"', "makes it kWh"),
        (METER.replace("eastron-", ""), "devices.meter: There is no profile 'sdm630'. Did you mean 'eastron-sdm630'"),
        (METER + METER.removeprefix(BUS).replace("meter]", "other]"), "Unit 1 of this bus is already devices.meter"),
        (METER + 'readings = ["power"]', "no reading 'power'"),
        (METER.replace("eastron-sdm630", "shelly-em"), "is an MQTT device"),
        (METER.replace("eastron-sdm630", "absent.toml"), "absent.toml: No such file"),
        (METER + mqtt("meter_power_kw"), "A device already has a sensor of this name"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    """The message has the file, the place and the cause."""
    with pytest.raises(UserError, match=r"site\.toml: ") as error:
        load(text)

    assert message in str(error.value)


def test_a_known_meter_takes_three_lines(load):
    """Its readings can be renamed and adjusted, and they know that they are one meter."""
    settings = load(METER + 'names = { power_kw = "power_kw" }\n[sensors.power_kw]\nrange = [0, 80]\n' + mqtt("t"))

    assert list(settings.all_sensors) == ["power_kw", "meter_energy_kwh", "t"]
    assert settings.all_sensors["power_kw"].range == (0, 80)
    assert settings.counter_of("power_kw") == "meter_energy_kwh"
    assert settings.related() == {"power_kw": {"meter_energy_kwh"}, "meter_energy_kwh": {"power_kw"}, "t": set()}


def test_related_follows_derivations_and_electrical_units(load):
    """A pump on the same PLC is not a reading of the meter."""
    text = BUS + '[sensors.power_kw]\ncounter = "e"\n'
    for name, unit in [("e", "kWh"), ("amps", "A"), ("pump", "%")]:
        text += modbus('unit = 1, reference = 40001, type = "int16"', name) + f'unit = "{unit}"\n'

    related = load(text).related()

    assert (related["power_kw"], related["pump"]) == ({"e", "amps"}, set())


def test_a_users_own_profile(load, tmp_path):
    """It is found beside the site file, and a derived reading brings its parts."""
    (tmp_path / "mine.toml").write_text(
        'usual = ["power_kw"]\nmodbus = { table = "input", type = "uint32" }\n[readings]\n'
        'power_kw = { counter = "kwh" }\nkwh = { modbus = { address = 4, scale = 0.01 } }'
    )

    settings = load(METER.replace("eastron-sdm630", "mine.toml"))

    assert settings.counter_of("meter_power_kw") == "meter_kwh"
    assert settings.all_sensors["meter_kwh"].modbus.address == 4


@pytest.mark.parametrize("name", built_in())
def test_each_profile_decodes_its_golden_exchange(name, request, make_device, collect):
    """Every reading is covered, the requests on the wire are the golden ones, and the profile is documented."""
    profile = load_profile(name)
    golden = profile.golden
    text = f'[devices.d]\nprofile = "{name}"\nreadings = {list(golden.values)}\n'
    expected = {f"d_{reading}": pytest.approx(golden.values[reading], rel=1e-6) for reading in golden.values}
    assert golden.values.keys() >= profile.readings.keys()

    if golden.frames:
        frames = {bytes.fromhex(asked): bytes.fromhex(reply) for asked, reply in golden.frames.items()}
        device = make_device("rtu+tcp")
        unit, function = next(iter(frames))[:2]
        device.set(unit, TABLES[function], 0, []).mangle = lambda _: frames[device.requests[-1].frame]
        rig = collect(text + f'bus = "b"\nunit = {unit}\n[buses.b]\nurl = "{device.url}"\ntimeout = "5s"')
        assert rig.tick().values == expected
        assert {request.frame for request in device.requests} == set(frames)
        assert all(reply[-2:] == crc(reply[:-2]) for reply in frames.values())
    else:
        rig = collect(text + 'topic = "x"', request.getfixturevalue("mosquitto"))
        for topic, payload in golden.messages.items():
            rig.broker.publish(topic, payload)
        wait_until(lambda: rig.tick(0).values == expected)
    assert profile.source.startswith("https://")
    assert f"`{name}`" in (ROOT / "docs/reference/sensors.md").read_text()


@pytest.mark.parametrize(
    ("text", "unused"),
    [
        (BUS + modbus('unit = 1, reference = 40001, type = "int16"'), "paho serial edge_agent.sources.profiles"),
        (mqtt("t"), "pymodbus serial edge_agent.sources.profiles"),
    ],
)
def test_a_site_imports_only_what_it_uses(text, unused):
    """Memory on a gateway is scarce."""
    code = (
        "import sys, tomllib; from edge_agent.sources.collector import *;"
        "from edge_agent.core.clock import SystemClock;"
        "settings = SourceSettings(**tomllib.loads(sys.argv[1]));"
        "Collector(settings, BrokerSettings(url='mqtt://127.0.0.1:1'), 'x', SystemClock()); print(*sys.modules)"
    )

    loaded = subprocess.run([sys.executable, "-c", code, text], capture_output=True, text=True, check=True).stdout

    assert not set(unused.split()) & set(loaded.split())
