"""Home Assistant discovery: one device whose entities read the plain JSON topics."""

import json
import math
import re
import zlib
from typing import Any

from edge_agent.core.tags import Tag
from edge_agent.core.units import same_unit
from edge_agent.core.version import VERSION
from edge_agent.history.recorder import Recorder
from edge_agent.mqtt.connection import Message
from edge_agent.mqtt.settings import HomeAssistantSettings
from edge_agent.publish.messages import PERIODS_UNTIL_STALE
from edge_agent.publish.tick import Tick
from edge_agent.site import Site

Component = dict[str, Any]

# A unit, a word that the name must have, and the device class that they imply.
_DEVICE_CLASSES = (
    ("°C", "", "temperature"),
    ("kW", "", "power"),
    ("W", "", "power"),
    ("V", "", "voltage"),
    ("A", "", "current"),
    ("Hz", "", "frequency"),
    ("W/m²", "", "irradiance"),
    ("m/s", "wind", "wind_speed"),
    ("%", "humidity", "humidity"),
    ("ppm", "co2", "carbon_dioxide"),
)
_COST_NAMES = {
    "kwh": "Energy bought",
    "export_kwh": "Energy sold",
    "cost": "Cost",
    "missing_hours": "Hours with no reading",
    "excluded_hours": "Hours excluded",
    "unpriced_hours": "Hours with no price",
    "peak_kw": "Billed peak",
    "demand_charge": "Demand charge",
}
_COUNTER_UNITS = ("Wh", "kWh", "MWh")


def _identifier(text: str) -> str:
    """Letters, digits and `_`, with a checksum that keeps apart names which differ only in other characters."""
    return f"{re.sub('[^a-z0-9]+', '_', text.lower())[:100]}_{zlib.crc32(text.encode()):08x}"


class Discovery:
    """The config is retained, and is sent again for each session and whenever the entities change."""

    def __init__(self, site: Site, settings: HomeAssistantSettings, recorder: Recorder) -> None:
        self._site = site
        self._recorder = recorder
        self._prefix = site.mqtt.topic_prefix(site.site.name)
        self._device = _identifier(self._prefix)
        self.topic = f"{settings.discovery_prefix}/device/{self._device}/config"
        self._announced: object = None

    def announce_again(self) -> None:
        self._announced = None

    def messages(self, tick: Tick) -> list[Message]:
        if tick.tags == self._announced:
            return []
        self._announced = tick.tags
        before: dict[str, Component] = self._recorder.recall(self.topic) or {}
        components = {_identifier(tag.name): self._component(tag) for tag in tick.tags if not tag.is_detail}
        if components != before:
            self._recorder.remember(self.topic, components)
        # Home Assistant removes an entity when it is sent with its platform alone.
        removed = {key: {"platform": old["platform"]} for key, old in before.items() if key not in components}
        return [self._config(each) for each in ([components | removed] if removed else []) + [components]]

    def _config(self, components: dict[str, Component]) -> Message:
        config = {
            "device": {
                "identifiers": [self._device],
                "name": self._site.site.name,
                "model": "edge-agent",
                "sw_version": VERSION,
            },
            "origin": {"name": "edge-agent", "sw_version": VERSION},
            "availability_topic": f"{self._prefix}/status",
            "qos": 1,
            "components": components,
        }
        return Message(self.topic, json.dumps(config), retain=True)

    def _component(self, tag: Tag) -> Component:
        value = _at(tag.path)  # A null renders as None, which is unknown.
        if tag.topic == "loads" and len(tag.path) > 1:  # A load may be gone from the message before its entity is.
            value = f'value_json["loads"].get({json.dumps(tag.path[1], ensure_ascii=False)}, {{}}).get("{tag.path[2]}")'
        if tag.topic == "alerts":
            value = f'{{"active": "ON", "clear": "OFF"}}.get({value})'
            sort = {"platform": "binary_sensor", "device_class": "problem"}
        elif tag.type is int and tag.topic in ("demand", "loads"):
            value = f'{{true: "ON", false: "OFF"}}.get({value})'
            sort = {"platform": "binary_sensor"}
        else:
            sort = {"platform": "sensor", **_quantity(tag)}
        return {
            "unique_id": f"{self._device}_{_identifier(tag.name)}",
            "name": self._name(tag),
            "state_topic": f"{self._prefix}/{tag.topic}",
            # `expire_after` counts from a message's arrival, so by itself it takes an old retained one for new.
            "value_template": f"{{{{ {value} if now() < as_datetime(value_json.expires) else None }}}}",
            "expire_after": math.ceil(PERIODS_UNTIL_STALE * self._site.site.period),
            **sort,
        }

    def _name(self, tag: Tag) -> str:
        label = self._site.label
        match (tag.topic, *tag.levels):
            case "readings", sensor if sensor in self._site.all_sensors and self._site.all_sensors[sensor].label:
                return label(sensor)
            case "loads", sensor, "fits":
                return f"{label(sensor)} may run"
            case "loads", sensor, "shed":
                return f"Switch off {label(sensor)}"
            case "loads", sensor, key:
                sensors = [sensor] if tag.path[1] == sensor else str(tag.path[1]).split("+")
                return f"{' and '.join(map(label, sensors))} {'power' if key == 'kw' else 'energy'}"
            case "cost", "tomorrow", key:
                return f"{'Energy' if key == 'kwh' else 'Cost'} expected tomorrow"
            case "cost", span, key if key in _COST_NAMES:
                return f"{_COST_NAMES[key]} {'this month' if span == 'month' else span}"
            case "cost", "new_peak_cost":
                return "Cost of a new peak"
            case "loads", _:
                return "Other loads power"
        words = tag.levels if tag.topic in ("readings", "alerts") else (*tag.topic.split("/"), *tag.levels)
        name = " ".join(words).replace("_", " ")
        return name[:1].upper() + name[1:]


def _at(path: tuple[str | int, ...]) -> str:
    """A JSON string is also a Jinja string, so users' names stay text."""
    return "value_json" + "".join(f"[{json.dumps(step, ensure_ascii=False)}]" for step in path)


def _quantity(tag: Tag) -> Component:
    """What tells Home Assistant how to show a number, and which statistics to keep of it."""
    if tag.type is str:
        return {}
    unit = "kWh" if tag.unit and same_unit(tag.unit, "kWh") else tag.unit
    if tag.topic in ("readings", "loads") and unit in _COUNTER_UNITS:
        return {"unit_of_measurement": unit, "device_class": "energy", "state_class": "total_increasing"}
    quantity: Component = {"state_class": "measurement"}
    if tag.counts_from:  # It may fall, with a negative price or an exclusion.
        quantity = {"state_class": "total", "last_reset_value_template": f'{{{{ {_at(tag.counts_from)} or "" }}}}'}
        quantity |= {"device_class": "energy" if unit == "kWh" else "monetary"} if unit else {}
    if unit:
        quantity["unit_of_measurement"] = unit
    if tag.type is float and tag.topic != "readings":
        quantity["suggested_display_precision"] = 2
    for class_unit, word, device_class in _DEVICE_CLASSES:
        if unit == class_unit and word in tag.name.lower():
            quantity["device_class"] = device_class
    return quantity
