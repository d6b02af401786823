"""The site file's [plans]."""

from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from edge_agent.core.errors import UserError
from edge_agent.core.settings import Duration, Section, SitePath, Zone
from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.sources.modbus.settings import Scale
from edge_agent.sources.mqtt.settings import JsonPath, Topic

SCHEDULES = "schedules"
"""The name of the plan that [[tariff.schedules]] make, in kW."""
_SOURCES = ("mqtt", "file", "http", "profile")


def _web_address(url: str) -> str:
    """The messages leave the URL out, since it may hold a key."""
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not url.isascii() or not url.isprintable() or " " in url:
        raise UserError("Write a URL like https://example.com/prices, with %20 for a space.")
    if parts.username is not None:
        raise UserError('Give a login as `headers = { Authorization = "Basic ..." }`, not in the URL.')
    return url


def _plain_headers(headers: dict[str, str]) -> dict[str, str]:
    if not all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
        raise UserError("A header is one line of plain ASCII text.")
    return headers


def _own_profile_from_site_folder(name: str, info: ValidationInfo) -> str:
    return str(Path((info.context or {}).get("folder", ""), name)) if name.lower().endswith(".toml") else name


WebAddress = Annotated[str, AfterValidator(_web_address)]


class JsonLayout(Section):
    """Where a plan's times and values are in a JSON document."""

    path: JsonPath = ()
    """Where the list of objects is, or the object that holds parallel lists. By default, the whole document."""
    time: JsonPath = Field(("time",), min_length=1)
    """The field, or the list, that says when each value starts: ISO 8601, or seconds or ms since 1970."""
    value: JsonPath = Field(("value",), min_length=1)
    """The field, or the list, with the values."""
    end: JsonPath = ()
    """The field, or the list, that says when each value ends. By default, it holds until the next."""
    stamp: Literal["start", "middle", "end"] = "start"
    """Which part of its step each time marks."""
    words: dict[str, float] = Field(default_factory=dict)
    """The number for each word among the values: `{ half = 0.5 }`. On and off are known."""


class MqttPlan(JsonLayout):
    """A plan that is published as one JSON message."""

    topic: Topic
    """The topic, without wildcards."""
    broker: str | None = None
    """The name of a table under `[brokers]`, if not the broker of `[mqtt]`."""


class HttpPlan(JsonLayout):
    """A plan that is downloaded as JSON."""

    url: WebAddress = Field(repr=False)
    """The address. It may hold `{latitude}`, `{longitude}`, `{start}`, `{end}`, `{start_ms}` and `{end_ms}`."""
    every: Duration = Field(HOUR, ge=MINUTE, le=7 * DAY)
    """Time between downloads."""
    headers: Annotated[dict[str, str], AfterValidator(_plain_headers)] = Field(default_factory=dict, repr=False)
    """Request headers, such as `{ Authorization = "Bearer ..." }`."""


class PlanSettings(Section):
    """Values that are known in advance. Name a plan after the sensor that it is about, and give it one source."""

    mqtt: MqttPlan | None = None
    """A topic that carries it as JSON."""
    file: SitePath | None = None
    """A table with times, such as a CSV file. It is read again when it changes."""
    http: HttpPlan | None = None
    """A URL that gives it as JSON."""
    profile: Annotated[str, AfterValidator(_own_profile_from_site_folder)] | None = None
    """A service: "open-meteo", "energy-charts", "awattar", or the path of your own .toml."""
    column: str | None = None
    """The file's column or the profile's series, if it has several and none is named like the plan."""
    area: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    """For a price profile: the bidding zone, such as "NL"."""
    server: WebAddress | None = Field(None, repr=False)
    """For a profile: another server than its own, such as "https://weather.example.com"."""
    scale: Scale = 1.0
    """The value is raw × scale + offset."""
    offset: float = 0.0
    """Added after scaling, such as a supplier's fee per kWh."""
    timezone: Zone | None = None
    """The zone of times without an offset, if not the site's."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """How to read a date such as 01/02/2027 in the file."""
    decimal: Literal["point", "comma"] | None = None
    """The file's decimal mark, for a number such as 1,234."""
    max_age: Duration | None = Field(None, ge=MINUTE)
    """The plan is missing once its source has been silent for this long. By default, it lasts to its end."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(getattr(self, key) is not None for key in _SOURCES) != 1:
            raise UserError(f"Say where it comes from, with exactly one of: {', '.join(_SOURCES)}.")
        if not self.profile and (self.area or self.server):
            raise UserError("`area` and `server` go with a `profile`.")
        if self.column and not (self.profile or self.file):
            raise UserError("`column` goes with a `file` or a `profile`. In JSON, give the field as `value`.")
        return self

    def at_place(self, latitude: float | None, longitude: float | None) -> Self:
        if not self.http or not ("{latitude}" in self.http.url or "{longitude}" in self.http.url):
            return self
        if latitude is None or longitude is None:
            raise UserError("It needs the site's place. Give `latitude` and `longitude` in [site].")
        url = self.http.url.replace("{latitude}", f"{latitude:.4f}").replace("{longitude}", f"{longitude:.4f}")
        return self.model_copy(update={"http": self.http.model_copy(update={"url": url})})
