"""The settings of one sensor, and of a device that brings several."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from edge_agent.core.default_sensors import Defaults
from edge_agent.core.errors import UserError
from edge_agent.core.settings import Duration, Section, Shorthand
from edge_agent.core.times import HOUR, MINUTE
from edge_agent.core.units import same_unit
from edge_agent.sources.modbus.settings import ModbusPoint, UnitId
from edge_agent.sources.mqtt.settings import MqttPoint, Topic

SOURCE_KEYS = ("modbus", "mqtt", "sum", "counter")
REGISTER_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")
MQTT_MAX_AGE = 10.0 * MINUTE
_TOO_COARSE_TO_FREEZE = 0.5  # A working thermometer in whole or half degrees can show one value all night.


def _sensor_name(name: str) -> str:
    if not name or not name.isprintable() or name != name.strip() or len(name) > 200:
        raise UserError("A sensor's name is 1 to 200 printable characters, with no space at either end.")
    if name.lower() == "time":
        raise UserError("`time` is the first column of every table. Give the sensor another name.")
    return name


SensorName = Annotated[str, AfterValidator(_sensor_name)]
FalseIsNone = Shorthand(lambda value: None if value is False else value, lambda _: {"const": False})
SensorAlone = Shorthand(lambda keys: {"sensor": keys} if isinstance(keys, str) else keys, lambda _: {"type": "string"})


class CounterSettings(Section):
    """Power in kW, from a cumulative counter. `counter = "name"` is short for `counter = { sensor = "name" }`."""

    sensor: str
    """The sensor that counts kWh."""
    window: Duration = Field(MINUTE, ge=1, le=HOUR)
    """The shortest time to average over. Make it several times the interval at which the meter updates its count."""
    resolution: float | None = Field(None, gt=0)
    """The counter's step in kWh, if neither its register's scale nor its decimals show it."""
    wraps_at: float | None = Field(None, gt=0)
    """The count in kWh at which it returns to 0, if not the end of its register's type."""


class SensorSettings(Section):
    """A sensor. Give it one source: `modbus`, `mqtt`, `sum` or `counter`. To adjust a device's sensor, give it none."""

    modbus: ModbusPoint | None = None
    """Read it from a Modbus unit."""
    mqtt: MqttPoint | None = None
    """Take it from MQTT messages."""
    sum: tuple[str, ...] = ()
    """Add up these sensors. It is missing if any of them is."""
    minus: tuple[str, ...] = ()
    """With `sum`: subtract these sensors, such as a meter's export from its import."""
    counter: Annotated[CounterSettings | None, SensorAlone] = None
    """Work out power from a kWh counter."""
    label: str | None = Field(None, min_length=1, max_length=100)
    """What people call it, on the status page and in notifications. By default its name, with spaces."""
    like: str | None = None
    """Take the unit, range and frozen check of this sensor, or of a default name such as `inside_temperature`."""
    unit: str | None = None
    """The unit, after scaling."""
    range: Annotated[tuple[float, float] | None, FalseIsNone] = None
    """The lowest and highest plausible value; anything else is missing. `false` switches a default off."""
    max_age: Duration = 0.0
    """How long a sample lasts. By default 10 minutes for MQTT, and only the current poll for Modbus."""
    frozen_after: Annotated[Annotated[Duration, Field(gt=0)] | None, FalseIsNone] = None
    """A value that stays identical for this long is missing until it changes. `false` switches a default off."""
    meter: str | None = None
    """Any text. Give all readings of one meter the same text, so that a model does not estimate one from another."""
    energy: str | None = None
    """For a power sensor: the sensor that counts the same load's kWh."""

    @property
    def parts(self) -> tuple[str, ...]:
        """The sensors that this one is derived from."""
        return (self.counter.sensor,) if self.counter else self.sum + self.minus

    @property
    def has_source(self) -> bool:
        return bool(self.modbus or self.mqtt or self.parts)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(given := [key for key in SOURCE_KEYS if getattr(self, key)]) > 1:
            raise UserError(f"A sensor has one source, but this one has {' and '.join(given)}.")
        if self.range and self.range[0] >= self.range[1]:
            raise UserError("Write `range` as [lowest, highest].")
        if self.minus and not self.sum:
            raise UserError("`minus` needs a `sum` to subtract from.")
        if len(set(self.parts)) < len(self.parts):
            raise UserError("`sum` names a sensor twice.")
        if self.label and not self.label.isprintable():
            raise UserError("`label` is one line of printable text.")
        if "max_age" in self.model_fields_set and (self.parts or (self.mqtt and not self.max_age)):
            raise UserError("`max_age` belongs on a sensor that is read, not derived, and for MQTT it can't be 0.")
        return self

    def with_defaults(self, known: Defaults | None) -> Self:
        """Fill in what the source implies, and what is known from its name or its `like`."""
        defaults: dict[str, object] = {}
        if known and same_unit(self.unit, known.unit):
            defaults = known._asdict()
            if (self.modbus and (self.modbus.step or 0) >= _TOO_COARSE_TO_FREEZE) or (self.mqtt and self.mqtt.hold):
                del defaults["frozen_after"]
        if self.mqtt:
            defaults["max_age"] = MQTT_MAX_AGE
        if self.counter:
            defaults["unit"] = "kW"
        unset = {key: value for key, value in defaults.items() if key not in self.model_fields_set}
        return self.model_copy(update=unset) if unset else self

    def adjusted(self, changes: "SensorSettings") -> "SensorSettings":
        """A device's sensor, with the keys of its own table. A `like` there overrules the profile's checks."""
        replaced = {"range", "frozen_after"} if changes.like else set()
        keys = {key: getattr(self, key) for key in self.model_fields_set - replaced}
        return self.model_construct(**keys | {key: getattr(changes, key) for key in changes.model_fields_set})


class DeviceSettings(Section):
    """A known device. Each reading of its profile becomes the sensor `<device>_<reading>`."""

    profile: str
    """The name of a built-in profile, or the path of a register list (`.csv`, `.xlsx`) or of your own `.toml` file."""
    bus: str | None = None
    """For a Modbus device: the name of a table under `[buses]`."""
    unit: UnitId | None = None
    """For a Modbus device: its unit id."""
    modbus: dict[str, Any] = Field(default_factory=dict)
    """For a Modbus device: keys for the readings that don't give their own, such as `{ order = "CDAB" }`."""
    first_address: Literal[0, 1] | None = None
    """For a register list with plain addresses, not references such as 40001: whether it counts from 0 or 1."""
    topic: Topic | None = None
    """For an MQTT device: its own part of the topics."""
    broker: str | None = None
    """For an MQTT device: the name of a table under `[brokers]`, if not the broker of `[mqtt]`."""
    channel: int = Field(0, ge=0)
    """For an MQTT device with several meters or relays: which one."""
    readings: tuple[str, ...] = ()
    """The readings to take, if not the profile's usual ones."""
    names: dict[str, SensorName] = Field(default_factory=dict)
    """Other names for its sensors, by reading: `{ power_kw = "power_kw" }`."""

    @field_validator("profile")
    @classmethod
    def _from_site_folder(cls, profile: str, info: ValidationInfo) -> str:
        if not profile.lower().endswith((".toml", *REGISTER_LIST_SUFFIXES)):
            return profile
        return str(Path((info.context or {}).get("folder", ""), Path(profile).expanduser()))
