"""Where in a broker's messages a value lives."""

import re
from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from edge_agent.core.errors import UserError
from edge_agent.core.settings import OneOrMore, Section, Zone
from edge_agent.sources.modbus.settings import Scale

_KEY = re.compile(r"\[([^\[\]]*=[^\[\]]*)\]|([^.\[\]]+)")  # A choice such as [name=PM2.5] may hold dots.


def _one_topic(topic: str) -> str:
    if not topic or not topic.isprintable() or len(topic) > 1000:
        raise UserError("A topic is 1 to 1,000 printable characters.")
    if "+" in topic or "#" in topic:
        raise UserError(f"{topic!r} has a wildcard, which could mix the values of several devices. Give one topic.")
    return topic


def split_path(path: str) -> list[str]:
    return [choice or key for choice, key in _KEY.findall(path.removeprefix("$."))]


def _keys(path: object) -> object:
    if isinstance(path, str):
        return split_path(path)
    return [str(key) for key in path] if isinstance(path, list) else path


Topic = Annotated[str, AfterValidator(_one_topic)]
JsonPath = Annotated[
    tuple[str, ...],
    BeforeValidator(_keys),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": ["string", "integer"]}}]}),
]


class Availability(Section):
    """A topic on which a device says whether it is online."""

    topic: Topic
    """The topic. The payloads `online`, `true`, `on` and `1` mean online, and any other means offline."""
    path: JsonPath = ()
    """Where the word is, in a JSON payload."""


class Place(Section):
    """A further place where the same value is published."""

    topic: Topic
    """The topic, without wildcards."""
    path: JsonPath = ()
    """Where the value is in a JSON payload."""


class MqttPoint(Section):
    """A value that a device publishes."""

    topic: Topic
    """The topic, without wildcards."""
    path: JsonPath = ()
    """Where the value is in a JSON payload: "ENERGY.Power[0]", "items[type=Air].value", or a list of keys."""
    match: dict[str, bool | float | str] = Field(default_factory=dict)
    """For a topic that several devices share: take only the messages with these fields, such as `{ channel = 3 }`."""
    also: Annotated[tuple[Place, ...], OneOrMore] = ()
    """Other topics that carry the value, such as a periodic report. Their retained messages are not used."""
    add_up: bool = False
    """If the value is a list of numbers, such as one for each phase, take their sum."""
    words: dict[str, float] = Field(default_factory=dict)
    """The number for each word that the device sends, in any case: `{ idle = 0, "1 - Auto" = 1 }`."""
    scale: Scale = 1.0
    """The value is raw × scale + offset."""
    offset: float = 0.0
    """Added after scaling."""
    missing: Annotated[tuple[float, ...], OneOrMore] = ()
    """Numbers that mean "no value", such as -127, matched before scaling."""
    switch: bool = False
    """Read on/off and true/false as 1 and 0, even if the sensor has a unit or has sent other numbers."""
    time_path: JsonPath = ()
    """Where the time of the sample is: ISO 8601, or seconds, ms, µs or ns since 1970."""
    time_optional: bool = False
    """Whether a live message that lacks the time counts as measured on arrival."""
    timezone: Zone | None = None
    """The zone of a time without an offset, if not the site's."""
    availability: Availability | None = None
    """The value is missing while this topic says that the device is gone."""
    hold: bool = False
    """For a device that publishes only on change: keep the value while `availability` says that it is online."""
    broker: str | None = None
    """The name of a table under `[brokers]`, if not the broker of `[mqtt]`."""

    @cached_property
    def places(self) -> tuple[Place, ...]:
        """Everywhere that the value is published, its own topic first."""
        return tuple(dict.fromkeys([Place(topic=self.topic, path=self.path), *self.also]))

    @cached_property
    def conditions(self) -> list[tuple[list[str], bool | float | str]]:
        """The path of each field of `match`, and what it must hold."""
        return [(split_path(path), wanted) for path, wanted in self.match.items()]

    @cached_property
    def numbers_by_word(self) -> dict[str, float]:
        return {word.strip().lower(): number for word, number in self.words.items()}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.hold and not self.availability:
            raise UserError("`hold` needs `availability`, or a dead device would hold its last value for ever.")
        if (self.time_path or self.match) and not self.path:
            raise UserError("`time_path` and `match` need a JSON payload: give the value's `path` too.")
        return self
