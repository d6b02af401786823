"""The site file's sections about brokers and outputs."""

import os
import re
import zlib
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from edge_agent.core.errors import UserError
from edge_agent.core.settings import Duration, Section, SitePath
from edge_agent.core.times import HOUR

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_MAX_LEVEL_LENGTH = 200
_AWS_IOT_HOST = re.compile(r"\.iot\.[\w-]+\.amazonaws\.com(\.cn)?$")
_AWS_IOT_RATE = 80  # It discards messages beyond 100 a second, and the network can bunch them up.
_WHERE_PASSWORDS_GO = "Set `username`, and name the password's place with `password_file` or `password_env`."


def _topic_level(text: str) -> str:
    if not text.strip() or not text.isprintable() or set(text) & set("/+#") or text.startswith("$"):
        raise UserError(f"{text!r} can't be part of a topic. Use printable text without /, +, # or a leading $.")
    if len(text) > _MAX_LEVEL_LENGTH:
        raise UserError(f"A part of a topic can have at most {_MAX_LEVEL_LENGTH} characters.")
    return text


def _topic_prefix(text: str) -> str:
    return "/".join(map(_topic_level, text.rstrip("/").split("/")))


def _broker_url(url: str) -> str:
    # No message repeats the address, since it may hold a password.
    if "@" in url:
        raise UserError(f"Keep the login out of the address. {_WHERE_PASSWORDS_GO}")
    try:
        parts = urlsplit(url)
        sound = parts.scheme in _PORTS and parts.hostname and parts.port != 0
        str(parts.hostname).encode("idna")  # As the resolver will.
        sound = sound and not (parts.path.strip("/") or parts.query or parts.fragment)
    except ValueError:
        sound = False
    if not sound:
        raise UserError('This is not a broker address. Write it like "mqtt://host:1883" or "mqtts://host:8883".')
    return url


TopicLevel = Annotated[str, AfterValidator(_topic_level)]
TopicPrefix = Annotated[str, AfterValidator(_topic_prefix)]


class BrokerSettings(Section):
    """An MQTT broker and how to log in to it."""

    url: Annotated[str, AfterValidator(_broker_url)]
    """`mqtt://host:1883`, or `mqtts://host:8883` for TLS. The broker's certificate and name are always verified."""
    username: str | None = None
    """The login name."""
    password_file: SitePath | None = None
    """A file that holds the password. It is read again for each connection."""
    password_env: str | None = None
    """The name of an environment variable that holds the password."""
    ca_file: SitePath | None = None
    """A private CA's certificate in PEM, trusted instead of the system's."""
    cert_file: SitePath | None = None
    """This gateway's client certificate in PEM."""
    key_file: SitePath | None = None
    """The client certificate's private key, not encrypted. Leave it out if `cert_file` holds the key too."""
    keepalive: Duration = Field(30, ge=1, le=HOUR)
    """The longest silence before the link is tested. After 1.5 times this, the broker reports the site as offline."""
    retain: bool = True
    """Set it to false for a broker that has no retained messages."""
    qos: Literal[0, 1] = 1
    """The highest QoS to use. Set it to 0 for a broker that has no QoS 1."""
    max_rate: int | None = Field(None, ge=1)
    """The most messages that a connection sends in any second. By default 80 for AWS IoT, and no limit elsewhere."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_inline_password(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and "password" in settings:
            raise UserError(f"Keep the password out of the site file. {_WHERE_PASSWORDS_GO}")
        return settings

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if self.password_file and self.password_env:
            raise UserError("Give `password_file` or `password_env`, not both.")
        if (self.password_file or self.password_env) and not self.username:
            raise UserError("A password needs a `username`.")
        if self.key_file and not self.cert_file:
            raise UserError("`key_file` needs `cert_file`.")
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise UserError("Certificates need TLS. Start the url with mqtts://.")
        return self

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return str(parts.hostname), parts.port or _PORTS[parts.scheme]

    @property
    def rate_limit(self) -> int | None:
        return self.max_rate or (_AWS_IOT_RATE if _AWS_IOT_HOST.search(self.address[0]) else None)

    def password(self) -> bytes | None:
        """Fetch the password. No message repeats either setting, which may by mistake be the password itself."""
        if self.password_env:
            if (password := os.environ.get(self.password_env)) is None:
                raise UserError("password_env: that environment variable is not set. Give its name, not its value.")
            return os.fsencode(password)
        if self.password_file:
            try:
                return self.password_file.read_bytes().removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
            except OSError as error:
                raise UserError(f"password_file: {error.strerror}.") from None
        return None


class MqttSettings(BrokerSettings):
    """The broker that messages go to. MQTT sensors use it too, unless they name another."""

    prefix: TopicPrefix = "greenhouse/{site}"
    """What every topic starts with. `{site}` stands for the site's name. Each site needs a prefix of its own."""
    client_id: str | None = Field(None, min_length=1, max_length=_MAX_LEVEL_LENGTH)
    """The MQTT client id, by default made from the site's name and prefix. Further connections add a suffix."""
    scalars: bool = False
    """Also publish one plain value per topic under `scalar/`, with a heartbeat counter."""
    outbox: Duration | None = Field(None, ge=0)
    """Drop undelivered ticks after this much running time. By default they stay until the outbox holds 1 GB."""
    backlog_rate: float = Field(50, gt=0, le=10_000)
    """The most messages a second that each output sends while it catches up."""

    def topic_prefix(self, site: str) -> str:
        return self.prefix.replace("{site}", site)

    def client_id_of(self, site: str) -> str:
        """The id stays the same across restarts, so that a new connection ends a half-dead one and its will."""
        return self.client_id or f"edge-agent-{site}-{zlib.crc32(self.topic_prefix(site).encode()):08x}"


class SparkplugSettings(Section):
    """A Sparkplug B 3.0 edge node, on a connection of its own."""

    group: TopicLevel
    """The group id."""
    node: TopicLevel | None = None
    """The edge node id; by default the site's name."""
    primary_host: TopicLevel | None = None
    """The id of the host application to wait for. While it is offline, ticks stay in the outbox."""
    brokers: tuple[BrokerSettings, ...] = ()
    """Brokers to try in turn; by default the one in `[mqtt]`."""


class HomeAssistantSettings(Section):
    """Home Assistant discovery. An empty table turns it on."""

    discovery_prefix: TopicPrefix = "homeassistant"
    """The prefix that Home Assistant watches."""
