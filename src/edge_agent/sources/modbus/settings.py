"""Buses, and where on them a value lives."""

import struct
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StrictInt, model_validator

from edge_agent.core.errors import UserError
from edge_agent.core.settings import Duration, OneOrMore, Section
from edge_agent.core.times import MINUTE

MAX_REGISTERS = 125  # The protocol's limit for one request.
FORMATS = {
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float32": "f",
    "float64": "d",
}
BIT_TABLES = ("coil", "discrete")
_TABLE_OF_DIGIT = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}


def _lower(text: object) -> object:
    return text.lower() if isinstance(text, str) else text


def _upper(text: object) -> object:
    return text.upper() if isinstance(text, str) else text


def _not_zero(scale: float) -> float:
    if scale == 0:
        raise UserError("A scale of 0 would turn every reading into the same number.")
    return scale


TableName = Annotated[Literal["input", "holding", "coil", "discrete"], BeforeValidator(_lower)]
TypeName = Annotated[
    Literal["int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"], BeforeValidator(_lower)
]
Order = Annotated[Literal["ABCD", "CDAB", "BADC", "DCBA"], BeforeValidator(_upper)]
Address = Annotated[StrictInt, Field(ge=0, le=0xFFFF)]
UnitId = Annotated[StrictInt, Field(ge=0, le=255)]
Scale = Annotated[float, AfterValidator(_not_zero)]


class Endpoint(NamedTuple):
    """A bus's URL, taken apart."""

    scheme: str
    place: str
    """A host, or the path of a serial port."""
    port: int = 0
    baud: int = 9600
    parity: str = "N"
    stop: int = 1


def parse_endpoint(url: str) -> Endpoint:
    if "@" in url and not url.strip().startswith("serial:///"):  # First, since the message below repeats the url.
        raise UserError("Modbus has no user or password. Remove the part of the address up to the @.")
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("tcp", "rtu+tcp") and parts.hostname and not (parts.query or parts.path.strip("/")):
            parts.hostname.encode("idna")
            return Endpoint(parts.scheme, parts.hostname, parts.port or 502)
        line = {"baud": "9600", "parity": "N", "stop": "1"} | dict(parse_qsl(parts.query.lower(), strict_parsing=True))
        baud, parity, stop = int(line.pop("baud")), line.pop("parity").upper(), int(line.pop("stop"))
        usable = not line and 50 <= baud <= 4_000_000 and parity in ("N", "E", "O") and stop in (1, 2)
        if parts.scheme == "serial" and parts.path and not parts.netloc and usable:
            return Endpoint("serial", unquote(parts.path), 0, baud, parity, stop)
    except ValueError:
        pass
    raise UserError(
        f'{url!r} is not a bus address. Write it like "tcp://192.168.1.20:502", "rtu+tcp://192.168.1.21:4196" or '
        '"serial:///dev/ttyUSB0?baud=9600&parity=N&stop=1" (parity N, E or O; stop 1 or 2).'
    )


def _bus_url(url: str) -> str:
    parse_endpoint(url)
    return url


class BusSettings(Section):
    """One Modbus connection, shared by all the units behind it."""

    url: Annotated[str, AfterValidator(_bus_url)]
    """`tcp://host:502`, `rtu+tcp://host:port` or `serial:///dev/serial/by-id/...?baud=9600&parity=N&stop=1`."""
    timeout: Duration = Field(1.0, gt=0, le=MINUTE)
    """How long a unit may take to answer."""
    pause: Duration = Field(0.0, le=10)
    """Silence before each request, for units that miss one sent straight after a reply."""
    max_registers: int = Field(MAX_REGISTERS, ge=1, le=MAX_REGISTERS)
    """The most registers in one request. A single value is never split."""
    max_gap: int = Field(0, ge=0, le=MAX_REGISTERS)
    """To read two values in one request, also read up to this many unused registers between them."""
    connect_wait: Duration = Field(0.0, le=MINUTE)
    """Silence after connecting, for a device that ignores the first requests."""
    reply_unit: UnitId | None = None
    """For Modbus TCP: the unit id that the device writes in its replies, if not the one that was asked."""

    @cached_property
    def endpoint(self) -> Endpoint:
        return parse_endpoint(self.url)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.reply_unit is not None and self.endpoint.scheme != "tcp":
            raise UserError("`reply_unit` is for tcp:// only. On RTU, nothing but the id says who has answered.")
        return self


class Companion(Section):
    """A second register of the same unit."""

    address: Address
    """Its zero-based wire address."""
    table: TableName | None = None
    """Its table, if not the value's own."""


class ScaleRegister(Companion):
    """An int16 register that holds the value's scale."""

    means: Literal["factor", "exponent", "decimals"]
    """With n in the register, the value is multiplied by n, by 10^n or by 10^-n."""


class StatusRegister(Companion):
    """A register in which the device says whether its value is good."""

    good: tuple[Address, ...] = Field((0,), min_length=1)
    """The contents that mean good."""
    mask: Address = 0xFFFF
    """The bits to look at."""


class HeartbeatRegister(Companion):
    """A counter that keeps changing while the device's program runs."""

    within: Duration = Field(5 * MINUTE, gt=0)
    """The value is missing once the counter has stood still for this long."""


def parse_reference(digits: str) -> tuple[str, int] | None:
    """The table and wire address that a manual's number, such as 40001, stands for."""
    if digits.isdecimal() and len(digits) in (5, 6) and digits[0] in _TABLE_OF_DIGIT and int(digits[1:]):
        return _TABLE_OF_DIGIT[digits[0]], int(digits[1:]) - 1
    return None


def _describe_reference(schema: dict[str, Any]) -> None:
    meaning = "A manual's number, such as 40001, in place of `table` and `address`."
    schema["properties"]["reference"] = {"type": ["integer", "string"], "description": meaning}
    schema["required"] = ["bus", "unit"]
    schema["oneOf"] = [{"required": ["table", "address"]}, {"required": ["reference"]}]


class ModbusPoint(Section):
    """A value in a Modbus unit. It needs `table` and `address`, or else `reference`."""

    model_config = ConfigDict(json_schema_extra=_describe_reference)

    bus: str
    """The name of a table under `[buses]`."""
    unit: UnitId
    """The unit (slave) id."""
    table: TableName
    """`input` (function 4), `holding` (3), `coil` (1) or `discrete` (2)."""
    address: Address
    """The zero-based wire address."""
    type: TypeName | None = None
    """How the registers are read. Required, except for a coil, a discrete input or a `bit`."""
    order: Order = "ABCD"
    """The byte order. ABCD has the high word first, and CDAB the low word. BADC and DCBA also swap the bytes of each
    word. For 64 bits, CDAB reverses all four words."""
    bit: Annotated[StrictInt, Field(ge=0, le=63)] | None = None
    """Take this one bit, counted from 0 at the least significant."""
    mask: Annotated[StrictInt, Field(gt=0)] | None = None
    """Take these neighbouring bits as a number of their own: 0xFF00 is the high byte."""
    sign_bit: bool = False
    """The top bit is a minus sign, and the other bits are the size: 0x8032 is -50."""
    scale: Scale = 1.0
    """The value is raw × scale + offset."""
    offset: float = 0.0
    """Added after scaling."""
    missing: Annotated[tuple[StrictInt | float, ...], OneOrMore] = ()
    """Codes for "no value", such as 0x8000 or -9999, matched before scaling."""
    scale_register: ScaleRegister | None = None
    """A further scale that the device reports."""
    status: Annotated[tuple[StatusRegister, ...], OneOrMore] = ()
    """One register, or a list of them. The value is missing unless all are good."""
    heartbeat: HeartbeatRegister | None = None
    """The value is missing unless this register keeps changing."""
    max_registers: int = Field(MAX_REGISTERS, ge=1, le=MAX_REGISTERS)
    """The most registers that this unit takes in one request, if fewer than the bus's limit."""

    @property
    def format(self) -> str:
        """The type's letter in `struct`."""
        return FORMATS[self.type or "uint16"]

    @property
    def width(self) -> int:
        """The number of registers, or 1 for a coil."""
        return struct.calcsize(">" + self.format) // 2

    @property
    def step(self) -> float | None:
        """The least change that the value can show, where the type tells."""
        return None if self.format in "fd" or self.scale_register else abs(self.scale)

    @model_validator(mode="before")
    @classmethod
    def _convert_reference(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or "reference" not in keys:
            return keys
        keys = dict(keys)
        digits = str(keys.pop("reference")).zfill(5)
        if "table" in keys or "address" in keys:
            raise UserError("Give either `reference`, or `table` and `address`.")
        if not (place := parse_reference(digits)):
            raise UserError(f"{digits} is not a reference. They start at 00001, 10001, 30001 and 40001 (or 400001).")
        return keys | {"table": place[0], "address": place[1]}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.table in BIT_TABLES:
            if self.type or self.bit is not None or self.scale_register or self.order != "ABCD":
                raise UserError(f"A {self.table} is one bit: remove `type`, `order`, `bit` and `scale_register`.")
        elif self.type is None and self.bit is None:
            raise UserError(f"Give the registers' `type`: {', '.join(FORMATS)}.")
        bits = 16 * self.width
        if self.bit is not None and (self.bit >= bits or self.format in "fd"):
            raise UserError(
                f"{self.type or 'A register'} has no bit {self.bit}. Bits count from 0, in an integer type."
            )
        if (self.mask or self.sign_bit) and (not self.type or self.format in "fd" or self.bit is not None):
            raise UserError("`mask` and `sign_bit` need an integer `type`, and no `bit`.")
        if self.mask and (self.mask >> bits or "0" in f"{self.mask:b}".rstrip("0")):
            raise UserError(f"`mask` must be one run of bits within the {bits} of a {self.type}, such as 0x00FF.")
        if self.address + self.width > 0x10000:
            raise UserError(f"A {self.type} at {self.address} runs past the last address, 65535.")
        for code in self.missing:
            if not (-(2 ** (bits - 1)) <= code < 2**bits and code == int(code)) and self.format not in "fd":
                raise UserError(f"The `missing` code {code} can't occur in {bits} bits. Give it before scaling.")
        return self
