"""A vendor's register list, in CSV or a workbook, as a device profile.

A misread row gives a believable wrong value, so whatever can mean two things is refused, with its line.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, starmap
from pathlib import Path
from typing import Any

from edge_agent.core.default_sensors import DEFAULT_SENSORS
from edge_agent.core.errors import UserError
from edge_agent.core.settings import validate
from edge_agent.core.units import same_unit
from edge_agent.files.names import loose
from edge_agent.files.numbers import parse_number, proven_marks
from edge_agent.sources.modbus.settings import BIT_TABLES, ModbusPoint
from edge_agent.sources.profiles.profile import DeviceProfile
from edge_agent.sources.profiles.register_rows import RegisterRow, read_rows, reference_in, split_address
from edge_agent.sources.profiles.register_words import is_text, table_of, type_of
from edge_agent.sources.sensor import DeviceSettings

_FAULTS_NAMED = 10
_SCALES = ("multiplier", "factor", "divisor", "decimals", "exponent")


def read_register_list(device: DeviceSettings) -> DeviceProfile:
    """The readings that the device asks for, or else all."""
    rows = read_rows(Path(device.profile))
    conventions = _Conventions.of(rows, device)
    chosen = {*device.readings, *device.names}
    readings: dict[str, dict[str, Any]] = {}
    first_lines: dict[str, int] = {}
    taken: dict[tuple[str, int], tuple[int, int]] = {}
    faults: dict[str, list[RegisterRow]] = {}
    for row in rows:
        try:
            if not row.reading:
                raise UserError("This row has no name.")
            if row.reading in first_lines:
                raise UserError(f"Line {first_lines[row.reading]} has this name too. Change one of them.")
            first_lines[row.reading] = row.line
            if row.reading not in chosen and is_text(row.cells.get("type", "")):
                continue
            if device.readings and row.reading not in chosen:
                readings[row.reading] = {}  # Only its name is needed, to suggest it for a misspelled one.
                continue
            readings[row.reading], point = _reading(row, conventions, device)
            _take_registers(point, row.line, taken)
        except UserError as error:
            if not device.readings or row.reading in chosen:
                faults.setdefault(str(error), []).append(row)
    if faults:
        more = f"And {len(faults) - _FAULTS_NAMED} more. " if len(faults) > _FAULTS_NAMED else ""
        advice = f"{more}Correct or delete such rows, or take only some rows with `readings`."
        raise UserError("\n  ".join([*starmap(_fault, islice(faults.items(), _FAULTS_NAMED)), advice]))
    if not readings:
        raise UserError(f"{device.profile}: No row has both a name and a type of number.")
    return DeviceProfile(readings=readings)


def _fault(problem: str, rows: Sequence[RegisterRow]) -> str:
    """Said once, since one missing key of the device can fail every row."""
    row, others = rows[0], f" Rows with this fault: {len(rows):,}." if len(rows) > 1 else ""
    return str(row.sheet.error(f"{row.cells.get('name', row.address)[:60]!r}: {problem}{others}", row.line))


def _take_registers(point: ModbusPoint, line: int, taken: dict[tuple[str, int], tuple[int, int]]) -> None:
    """Values that half overlap show a wrong type, or a list that counts values and not registers."""
    for address in range(point.address, point.address + point.width):
        start, other_line = taken.setdefault((point.table, address), (point.address, line))
        if start != point.address:
            raise UserError(f"It overlaps the registers of line {other_line}. Check both addresses and types.")


@dataclass(frozen=True)
class _Conventions:
    """What only the whole list can tell."""

    has_references: bool
    has_address_zero: bool
    decimal_marks: set[str]
    factors_multiply: bool
    offset_is_address: bool

    @classmethod
    def of(cls, rows: Sequence[RegisterRow], device: DeviceSettings) -> "_Conventions":
        numbers = [parse_number(_bare(row.cells.get(role, ""))) for row in rows for role in (*_SCALES, "offset")]
        factors = [parse_number(_bare(row.cells.get("factor", ""))) for row in rows]
        # A spreadsheet takes the zeros from a coil's 00001, so bits don't count against references.
        registers = [row.address for row in rows if type_of(row.cells.get("type", "")) != "bool"]
        references = sum(bool(reference_in(address)) for address in registers or [row.address for row in rows])
        offsets = [(row.cells["offset"], split_address(row.address)[0]) for row in rows if "offset" in row.cells]
        return cls(
            has_references=device.first_address is None and 2 * references > len(registers),
            has_address_zero=any(re.fullmatch(r"(0x)?0+h?", split_address(row.address)[0]) for row in rows),
            decimal_marks=proven_marks(numbers),
            factors_multiply=any(factor and 0 < factor.with_point < 1 for factor in factors),
            offset_is_address=all(
                offset.isdecimal() and address.isdecimal() and (int(address) - int(offset)) % 10_000 in (0, 1)
                for offset, address in offsets
            ),
        )


def _reading(row: RegisterRow, conventions: _Conventions, device: DeviceSettings) -> tuple[dict[str, Any], ModbusPoint]:
    """The keys of a profile's reading, and the point that they make."""
    point = _place(row, conventions, device)
    point |= _format(row, point.get("table"), device)
    unit, scale = _unit_and_scale(row, conventions)
    if scale is not None:
        point["scale"] = scale
    if "offset" in row.cells and row.address_role != "offset" and not conventions.offset_is_address:
        point["offset"] = _number(row.cells["offset"], conventions)
    shared = {key: value for key, value in device.modbus.items() if key != "order"}
    checked = validate(ModbusPoint, shared | point | {"bus": "", "unit": 1})
    words = row.cells.get("words", "")
    if words.isdecimal() and checked.type and int(words) not in (checked.width, 2 * checked.width, 16 * checked.width):
        raise UserError(f"A {checked.type} doesn't have the length {words}.")
    if (
        words == "2"
        and loose(row.cells.get("type", "")) in ("int", "uint", "integer")
        and "byte" not in loose(row.headers["words"])
    ):
        raise UserError("With a length of 2, this type may have 16 or 32 bits. Write it like INT16 or INT32.")
    keys: dict[str, Any] = {"modbus": point, "unit": unit, "like": row.cells.get("like")}
    if not keys["like"] and (known := DEFAULT_SENSORS.get(row.reading)) and same_unit(unit, known.unit):
        keys |= {"unit": known.unit or unit, "range": known.range}
    return {key: value for key, value in keys.items() if value is not None}, checked


def _place(row: RegisterRow, conventions: _Conventions, device: DeviceSettings) -> dict[str, Any]:
    text, header = split_address(row.address)[0], row.headers[row.address_role].lower()
    # A bare 3 is the holding table as a function, but the input table as a reference's first digit.
    table = table_of(row.cells.get("table", ""), codes=bool(re.search("(?i)func|fc", row.headers.get("table", ""))))
    table = table or table_of(row.cells.get("second type", ""), codes=False)
    if "table" in row.cells and not table:
        raise UserError(f"{row.cells['table']!r} is no table or read function. Write holding, input, coil or discrete.")
    if memory_word := re.fullmatch(r"%mw(\d{1,5})", text):
        return {"table": "holding", "address": int(memory_word[1])}
    is_hex = "hex" in header and "dec" not in header and not (conventions.has_references and reference_in(text))
    if hexadecimal := re.fullmatch(r"0x([\da-f]{1,4})|([\da-f]{1,4})h" + r"|([\da-f]{1,4})" * is_hex, text):
        if conventions.has_references and text.startswith("0x") and _is_bit(row):
            raise UserError(f"{text} may be hexadecimal, or a coil's reference. Write the reference like 00001.")
        address, first = int("".join(hexadecimal.groups("")), 16), device.first_address or 0
    elif conventions.has_references:
        place = reference_in(text.zfill(5) if _is_bit(row) else text)
        if not place or (place[0] in BIT_TABLES and "type" in row.cells and not _is_bit(row)):
            raise UserError(
                f"{row.address!r} is not a register's reference, such as 30001 or 40001. "
                "If this list has plain addresses, give the device `first_address = 0` or 1."
            )
        if (stated := table or device.modbus.get("table")) and stated != place[0]:
            raise UserError(
                f"As a reference, {text} is in the {place[0]} table, not {stated}. "
                "If this list has plain addresses, give the device `first_address = 0` or 1."
            )
        return {"table": place[0], "address": place[1]}
    elif not re.fullmatch(r"\d{1,5}", text):
        raise UserError(f"{row.address!r} is not an address. Write it like 40001, 16 or 0x10.")
    elif device.first_address is not None:
        address, first = int(text), device.first_address
    elif reference_in(text) and text[0] in "34":
        raise UserError(f"{text} may be a reference, unlike most rows. If not, give the device `first_address = 0`.")
    elif re.search(r"1.?based|from 1|base 1", header) and not conventions.has_address_zero:
        address, first = int(text), 1
    elif row.address_role == "number" and not conventions.has_address_zero:
        raise UserError("Register numbers may count from 0 or 1. Give the device `first_address = 0` or 1.")
    else:
        address, first = int(text), 0
    if not (table := table or row.heading_table or device.modbus.get("table")):
        raise UserError('The list names no table. Give the device `modbus = { table = "holding" }`, or "input".')
    return {"table": table, "address": address - first}


def _is_bit(row: RegisterRow) -> bool:
    return type_of(row.cells.get("type", "")) == "bool"


def _format(row: RegisterRow, table: str | None, device: DeviceSettings) -> dict[str, Any]:
    """The `type`, `order` and `bit`."""
    if table in BIT_TABLES:
        return {}
    text = row.cells.get("type") or str(device.modbus.get("type", ""))
    suffix = re.search(r"(?i)\W*(ABCD|CDAB|BADC|DCBA)\W*$", text)
    name = type_of(text[: suffix.start()] if suffix else text)
    if name is None:
        problem = f"{text!r} is not a type of number." if text else "It has no type."
        raise UserError(f"{problem} Write one such as INT, UINT, DINT, UDINT, REAL or BOOL.")
    keys: dict[str, Any] = {"type": "uint16" if name == "bool" else name}
    if order := row.cells.get("order") or (suffix and suffix[1]):
        keys["order"] = order.replace(" ", "")
    after_point = split_address(row.address)[1]
    if bit := row.cells.get("bit") or (after_point if name == "bool" or int(after_point or 0) else None):
        if not re.fullmatch(r"\d\d?", bit):
            raise UserError(f"{bit!r} is not the number of one bit.")
        keys["bit"] = int(bit)
    return keys


def _unit_and_scale(row: RegisterRow, conventions: _Conventions) -> tuple[str | None, float | None]:
    """Some lists give the scale in the unit, as in 0.1 °C."""
    unit, scales = row.cells.get("unit"), set()
    if unit and (stepped := re.fullmatch(r"[x×*]? ?(\d[\d.,]*(?:/\d+)?) ?([^\d\s.,/\-–=:][^\d=]*\d?)", unit)):
        scales.add(_scale("multiplier", stepped[1], conventions))
        unit = stepped[2]
    stated = {_scale(role, row.cells[role], conventions) for role in _SCALES if role in row.cells}
    if len(scales := (scales | stated) - {1}) > 1:
        raise UserError(f"It has several scales: {' and '.join(f'{scale:g}' for scale in sorted(scales))}.")
    return unit, next(iter(scales), 1 if stated else None)


def _scale(role: str, cell: str, conventions: _Conventions) -> float:
    if fraction := re.fullmatch(r"1? ?[/÷] ?(.+)", cell):
        role, cell = "divisor", fraction[1]
    number = _number(_bare(cell), conventions)
    if role in ("decimals", "exponent") and number in range(-9, 10):
        return float(f"1e{number if role == 'exponent' else -number:.0f}")
    if number <= 0 or role in ("decimals", "exponent"):
        raise UserError(f"{cell!r} is not a scale. Write it like 0.1.")
    if role == "factor" and number > 1 and not conventions.factors_multiply:
        raise UserError(f"A scale of {cell} may multiply or divide. Call its column Multiplier or Divisor.")
    return 1 / number if role == "divisor" else number


def _bare(scale: str) -> str:
    return scale.lstrip("xX×* ")


def _number(cell: str, conventions: _Conventions) -> float:
    number = parse_number(cell)
    if number is None or not any(map(str.isdigit, cell)):
        raise UserError(f"{cell!r} is not a number.")
    if number.with_point != number.with_comma and len(conventions.decimal_marks) != 1:
        raise UserError(f"{cell} may be {number.with_point:g} or {number.with_comma:g}. Write the one that is meant.")
    return number.with_comma if conventions.decimal_marks == {","} else number.with_point
