"""Two gateways that a site might run instead, each set up to read 16 registers at once and publish them each second.

They are installed on first use, into ~/.cache/edge-agent, from the registries that npm and pip are set to use.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import paho.mqtt.client as paho

from tests.support import wait_until

CACHE = Path.home() / ".cache" / "edge-agent"
# Later releases of the Modbus nodes fetch a part from outside npm.
NODE_RED = ["node-red@4.1.18", "node-red-contrib-modbus@5.23.3"]
# Its Modbus connector would otherwise install the last three itself, as it starts.
THINGSBOARD = ["thingsboard-gateway==3.8.5", "pymodbus==3.9.2", "pyserial", "pyserial-asyncio"]
_NODE_RED_HOME, _THINGSBOARD_HOME = CACHE / "+".join(NODE_RED), CACHE / THINGSBOARD[0].replace("==", "-")


class Program(NamedTuple):
    arguments: list
    topic: str
    values: Callable = lambda message: message["values"]
    """The readings in one of its messages, by name."""


def install():
    npm = ["npm", "install", "--prefix", _NODE_RED_HOME, "--ignore-scripts", "--no-audit", "--no-fund"]
    pip = [_THINGSBOARD_HOME / "bin" / "pip", "install"]
    steps = {
        _NODE_RED_HOME: [[*npm, *NODE_RED]],
        _THINGSBOARD_HOME: [[sys.executable, "-m", "venv", _THINGSBOARD_HOME], [*pip, *THINGSBOARD]],
    }
    for home, commands in steps.items():
        if not (home / "installed").exists():
            for command in commands:
                subprocess.run(command, check=True, stdout=sys.stderr)
            (home / "installed").touch()


def node_red(folder, device_port, broker_port):
    """A read, a function that scales and names the values, and an MQTT output. The editor is off."""
    name_values = """
        const values = {};
        msg.payload.forEach((word, n) => { values["sensor_" + n] = (word << 16 >> 16) / 10; });
        return {payload: {time: Date.now(), values}};
    """
    topic = "greenhouse/node-red/readings"
    plc = {"clienttype": "tcp", "tcpHost": "127.0.0.1", "tcpPort": device_port, "tcpType": "DEFAULT", "unit_id": 1}
    read = {"server": "plc", "dataType": "InputRegister", "adr": 0, "quantity": 16, "rate": 1, "rateUnit": "s"}
    flows = [
        {"id": "flow", "type": "tab"},
        {"id": "plc", "type": "modbus-client", "bufferCommands": False, **plc},
        {"id": "broker", "type": "mqtt-broker", "broker": "127.0.0.1", "port": broker_port},
        {"id": "read", "z": "flow", "type": "modbus-read", **read, "wires": [["scale"], []]},
        {"id": "scale", "z": "flow", "type": "function", "func": name_values, "outputs": 1, "wires": [["out"]]},
        {"id": "out", "z": "flow", "type": "mqtt out", "broker": "broker", "topic": topic, "qos": "1", "retain": True},
    ]
    settings = {
        "flowFile": "flows.json",
        "httpAdminRoot": False,
        "httpNodeRoot": False,
        "telemetry": {"enabled": False, "updateNotification": False},
        "logging": {"console": {"level": "warn"}},
    }
    folder.mkdir()
    (folder / "flows.json").write_text(json.dumps(flows))
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)};")
    script = _NODE_RED_HOME / "node_modules" / "node-red" / "red.js"
    return Program(["node", script, "--no-telemetry", "--userDir", folder, "--settings", folder / "settings.js"], topic)


def thingsboard(folder, device_port, broker_port):
    """Its queue is in memory, and its statistics and remote configuration are off."""
    registers = {"tag": "sensor_${unitId}_${type}_${address}", "type": "16int", "address": "0-15", "divider": 10}
    plc = {"type": "tcp", "method": "socket", "host": "127.0.0.1", "port": device_port, "unitId": 1, "timeout": 5}
    device = {"deviceName": "plc", "byteOrder": "BIG", "wordOrder": "BIG", "pollPeriod": 1000}
    timeseries = [{**registers, "functionCode": 4, "objectsCount": 1}]
    files = {
        "tb_gateway.json": {
            "thingsboard": {
                "host": "127.0.0.1",
                "port": broker_port,
                "security": {"type": "accessToken", "accessToken": "bench"},
                "qos": 1,
                "remoteConfiguration": False,
                "statistics": {"enable": False},
                "reportStrategy": {"type": "DISABLED"},
            },
            "storage": {"type": "memory", "read_records_count": 100, "max_records_count": 100_000},
            "grpc": {"enabled": False},
            "connectors": [{"type": "modbus", "name": "plc", "configuration": "modbus.json"}],
        },
        "modbus.json": {"logLevel": "WARNING", "master": {"slaves": [{**plc, **device, "timeseries": timeseries}]}},
        "logs.json": {"version": 1, "handlers": {}, "root": {"level": "WARNING"}},
    }
    folder.mkdir()
    for name, settings in files.items():
        (folder / name).write_text(json.dumps(settings))
    script = _THINGSBOARD_HOME / "bin" / "thingsboard-gateway"
    arguments = ["env", "--chdir", folder, f"TB_GW_CONFIG_DIR={folder}", script]
    return Program(arguments, "v1/gateway/telemetry", lambda message: message["plc"][0]["values"])


@contextmanager
def thingsboard_server(broker_port):
    """The gateway publishes nothing until it has been told its rate limits. There are none."""
    limits = {"rateLimits": {}, "gatewayRateLimits": {}, "maxPayloadSize": 65536, "maxInflightMessages": 100}
    client, subscribed = paho.Client(paho.CallbackAPIVersion.VERSION2), []
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.on_message = lambda _, __, asked: (
        b"getSessionLimits" in asked.payload
        and client.publish(asked.topic.replace("request", "response"), json.dumps(limits), qos=1)
    )
    client.connect("127.0.0.1", broker_port)
    client.subscribe("v1/devices/me/rpc/request/+")
    client.loop_start()
    try:
        wait_until(lambda: subscribed)
        yield
    finally:
        client.disconnect()
        client.loop_stop()
