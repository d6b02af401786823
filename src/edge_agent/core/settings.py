"""What every section of the site file is built from."""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import reduce
from operator import getitem, itemgetter
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
)
from pydantic_core import CoreSchema, core_schema

from edge_agent.core.errors import UserError
from edge_agent.core.times import format_duration, get_zone, parse_duration

MAX_TOML_BYTES = 10_000_000
MAX_KEY_PARTS = 64
_LONG_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_KEY_PARTS}}}""")
_SLIPS = {
    r"=\s*-?\d+,\d": "Write a number with a point, not a comma: 40.5.",
    r"=\s*-?[\d.]+ ?(ms|[smhd])\b": 'Put a time span in quotes: "15m".',
    r"=\s*-?[\d.]+ ?(k?W|%)": "Write the number without its unit.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in small letters.",
    r"^[\w\s.]+=\s*(?!true|false)[A-Za-z/]": "Put text in double quotes.",
}
DURATION_FORMAT = "time span"  # The schema's own "duration" would mean ISO 8601.


class Section(BaseModel):
    """A table of settings. A field's docstring is its text in the schema and the reference."""

    # Validators are built on first use, so that the daemon pays only for the sections that it has.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _seconds(value: object) -> float:
    if not isinstance(value, str):
        raise UserError(f'A duration needs a unit and quotes, such as "{value}ms", "{value}s" or "{value}m".')
    return parse_duration(value)


def _from_site_folder(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), path.expanduser())


def _known_zone(name: str) -> str:
    get_zone(name)
    return name


def host_and_port(listen: str) -> tuple[str, int]:
    """A port alone means loopback."""
    host, _, port = listen.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise UserError(f'{listen!r} is not an address to listen on. Write it like "127.0.0.1:8080".')
    return host.strip("[]") or "127.0.0.1", int(port)


def _listen(listen: str) -> str:
    host_and_port(listen)
    return listen


Listen = Annotated[str, AfterValidator(_listen)]

Duration = Annotated[
    float,
    BeforeValidator(_seconds),
    PlainSerializer(format_duration),
    WithJsonSchema({"type": "string", "format": DURATION_FORMAT}),
]
"""Seconds, written with a unit: "500ms", "15m"."""

SitePath = Annotated[Path, AfterValidator(_from_site_folder)]
"""A path that, if relative, starts at the folder of the file that names it."""


@dataclass(frozen=True)
class Shorthand:
    """Annotates a setting that may also be written in a shorter form, and tells the JSON Schema so."""

    expand: Callable[[Any], Any]
    """Turns the short form into the full one, and passes anything else through."""
    form: Callable[[dict[str, Any]], dict[str, Any]]
    """The short form's schema, given the full one's."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self.expand, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        full = handler(schema)
        return {"anyOf": [self.form(full), full]}


OneOrMore = Shorthand(
    lambda value: [value] if isinstance(value, str | int | float | dict) else value, itemgetter("items")
)
"""A list of one may leave out its brackets."""

Zone = Annotated[str, AfterValidator(_known_zone)]

S = TypeVar("S", bound=BaseModel)


def validate(section: type[S], data: Mapping[str, Any], *, source: Path | None = None) -> S:
    """Check settings, and turn every fault into one message that says where it is."""
    try:
        return section.model_validate(data, context={"folder": source.absolute().parent} if source else None)
    except ValidationError as error:
        faults = [_describe(fault, data) for fault in error.errors()]
        lead = f"{source}: " if source else ""
        raise UserError(lead + "\n  ".join(dict.fromkeys(faults[:10]))) from None


def _describe(fault: Mapping[str, Any], data: Mapping[str, Any]) -> str:
    place = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "extra_forbidden":
        problem = f"Unknown key. {_hint(fault['loc'], data)}"
    elif fault["type"] == "missing":
        problem = "This key is required."
    elif fault["type"] in ("float_parsing", "int_parsing"):
        example = "40.5" if fault["type"] == "float_parsing" else "40"
        problem = f"{fault['input']!r:.40} is not a number. Write it like {example}, with no unit or quotes."
    else:
        problem = fault["msg"].removeprefix("Value error, ")
    return f"{place}: {problem}" if place else problem


def _hint(place: Sequence[Any], data: Any) -> str:
    """pydantic doesn't say which section refused a key, so take the one that knows most of the keys beside it."""
    try:
        beside = set(reduce(getitem, place[:-1], data))
    except (LookupError, TypeError):
        beside = set()
    sections = [Section]
    for section in sections:
        sections += section.__subclasses__()
    most = max(len(beside & section.model_fields.keys()) for section in sections)
    keys = {key for s in sections if len(beside & s.model_fields.keys()) == most for key in s.model_fields} - beside
    close = get_close_matches(str(place[-1]).lower(), sorted(keys), n=1, cutoff=0.7)
    return f"Did you mean {close[0]!r}?" if close else "Check its spelling, or remove it."


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise UserError(f"it is larger than {MAX_TOML_BYTES // 1_000_000} MB")
        text = path.read_text(encoding="utf-8-sig")
        if found := _LONG_KEY.search(text):  # The parser's memory grows with the square of a key's parts.
            line = text.count("\n", 0, found.start()) + 1
            raise UserError(f"the key on line {line} has over {MAX_KEY_PARTS} parts")
        return tomllib.loads(text)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: this is not valid TOML: {error}.{_syntax_advice(text, str(error))}") from None
    except RecursionError:
        raise UserError(f"{path}: this is not valid TOML: its lists or tables are nested too deep.") from None
    except ValueError as error:
        raise UserError(f"{path}: this is not valid TOML: {error}.") from None


def _syntax_advice(text: str, error: str) -> str:
    """Advice for where the parser stopped: a slip of typing, or a character that a word processor put in."""
    if not (place := re.search(r"line (\d+), column (\d+)", error)):
        return ""
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2]) - 1
    if (character := line[column : column + 1]).isascii():
        near = line[max(column - 80, 0) : column + 80]
        return next((f" {advice}" for slip, advice in _SLIPS.items() if re.search(slip, near)), "")
    name = unicodedata.name(character, "special character").lower().replace("no-break", "non-breaking")
    return f" There is a {name} (U+{ord(character):04X}) there. Type it again as a plain character."
