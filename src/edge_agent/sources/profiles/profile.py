"""Device profiles: the readings of one kind of device, as a TOML file."""

from pathlib import Path
from typing import Any

from pydantic import Field

from edge_agent.core.profiles import names_in, read_profile
from edge_agent.core.settings import Section

_FOLDER = Path(__file__).parent


class ExampleExchange(Section):
    """An exchange with the device, and what it must decode to."""

    frames: dict[str, str] = Field(default_factory=dict)
    """RTU requests and their replies, in hexadecimal."""
    messages: dict[str, str] = Field(default_factory=dict)
    """Payloads by topic, for a device whose `topic` is "x"."""
    values: dict[str, float]
    """The readings."""


class DeviceProfile(Section):
    """A kind of device."""

    title: str = ""
    """Its make and model."""
    source: str = ""
    """Where the map comes from."""
    meter: bool = False
    """Whether all of its readings come from one electricity meter."""
    usual: tuple[str, ...] = ()
    """The readings that a device has unless it chooses others; by default all."""
    modbus: dict[str, Any] = Field(default_factory=dict)
    """Keys that the `modbus` tables of all readings share."""
    mqtt: dict[str, Any] = Field(default_factory=dict)
    """Keys that the `mqtt` tables of all readings share.

    In any `mqtt` table, `{topic}` and `{channel}` are the device's settings. `{number}` is the channel counted from 1,
    and `{suffix}` is the same but empty for the first. `{index}` is `[channel]`, or empty if the device has none.
    """
    readings: dict[str, dict[str, Any]] = Field(min_length=1)
    """Each is written like a sensor, without `bus`, `unit` id and `broker`."""
    any_reading: dict[str, Any] | None = None
    """For a device that names its own readings: how any other is read. `{reading}` stands for its name."""
    golden: ExampleExchange | None = None
    """A worked example, which the tests replay for the built-in profiles."""


def built_in() -> list[str]:
    return names_in(_FOLDER)


def load_profile(name: str) -> DeviceProfile:
    return read_profile(DeviceProfile, _FOLDER, name)
