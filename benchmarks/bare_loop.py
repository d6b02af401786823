"""The baseline for the daemon: its five core libraries, polling 16 registers and publishing them each second."""

import json
import sys
import time

import numpy as np
import paho.mqtt.client as mqtt
import pydantic
import structlog
from pymodbus.client import ModbusTcpClient


class Settings(pydantic.BaseModel):
    modbus_port: int
    mqtt_port: int


settings = Settings(modbus_port=sys.argv[1], mqtt_port=sys.argv[2])
log = structlog.get_logger()
modbus = ModbusTcpClient("127.0.0.1", port=settings.modbus_port)
modbus.connect()
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.connect("127.0.0.1", settings.mqtt_port)
client.loop_start()
while True:
    values = np.array(modbus.read_input_registers(0, count=16, device_id=1).registers).astype(np.int16) * 0.1
    readings = {"time": time.time(), "values": {f"sensor_{n}": value for n, value in enumerate(values.tolist())}}
    client.publish("greenhouse/bare/readings", json.dumps(readings), qos=1, retain=True)
    log.info("tick")
    time.sleep(1 - time.time() % 1)
