"""The site file's [modbus_server]."""

import struct
from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from edge_agent.core.errors import UserError, did_you_mean
from edge_agent.core.settings import Listen, Section, Shorthand
from edge_agent.core.tags import Tag
from edge_agent.sources.modbus.settings import FORMATS, Order, Scale, TypeName

_ADDRESSES = 1 << 16
TagAlone = Shorthand(lambda keys: {"tag": keys} if isinstance(keys, str) else keys, lambda _: {"type": "string"})


class Register(Section):
    """One tag. Its key is the zero-based address, and `0 = "name"` is short for `0 = { tag = "name" }`."""

    tag: str
    """Its name, as `edge-agent tags` lists it."""
    type: TypeName = "float32"
    """A 32-bit type takes two registers, and a 64-bit type four."""
    order: Order = "ABCD"
    """The order of its bytes on the wire, where A is the most significant."""
    scale: Scale = 1
    """What one count is worth. With 0.1, a value of 12.3 is sent as 123."""

    @property
    def count(self) -> int:
        return struct.calcsize(">" + FORMATS[self.type]) // 2


class ModbusServerSettings(Section):
    """A read-only Modbus TCP server."""

    listen: Listen = "127.0.0.1:5020"
    """Address and port. With only a port, other machines cannot connect. Modbus has no login."""
    registers: dict[int, Annotated[Register, TagAlone]] = Field(min_length=1)
    """The tag at each zero-based address."""

    @model_validator(mode="after")
    def _check_addresses(self) -> Self:
        for address, register in self.registers.items():
            if not 0 <= address <= _ADDRESSES - register.count:
                raise UserError(f"The {register.type} at {address} is not within the addresses 0 to {_ADDRESSES - 1}.")
        for address, following in pairwise(sorted(self.registers)):
            register = self.registers[address]
            if following < (free := address + register.count):
                raise UserError(
                    f"The {register.type} at {address} takes {register.count} registers, so it overlaps the tag at "
                    f"{following}. The next free address is {free}."
                )
        return self

    def check_tags(self, tags: Iterable[Tag]) -> None:
        names = dict.fromkeys(tag.name for tag in tags)
        for address, register in self.registers.items():
            place = f"modbus_server.registers.{address}"
            if register.tag not in names:
                hint = did_you_mean(register.tag, names)
                raise UserError(f"{place}: There is no tag {register.tag!r}. {hint} `edge-agent tags` lists them all.")
            if register.tag == "time" and register.type in ("float32", "int16", "uint16"):
                raise UserError(f'{place}: A {register.type} can\'t hold the time to the second. Set type = "uint32".')
