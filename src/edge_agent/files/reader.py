"""Users' files as one table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from edge_agent.default_sensors import DEFAULT_SENSORS
from edge_agent.errors import UserError, did_you_mean
from edge_agent.files.joining import Part, join
from edge_agent.files.layout import NoTable
from edge_agent.files.names import find, rename, respell
from edge_agent.files.options import DATE_ORDERS, DECIMAL_MARKS, Note, ReadOptions, ignore
from edge_agent.files.parts import read_parts
from edge_agent.files.sheets import open_sheets
from edge_agent.files.units import CONVERSIONS, Conversion, conversion_for, convert, plain
from edge_agent.table import Table
from edge_agent.times import get_zone

__all__ = ["ReadOptions", "read_tables"]

_DEFAULTS = ReadOptions()


def read_tables(paths: Sequence[Path], options: ReadOptions = _DEFAULTS, note: Note = ignore) -> Table:
    """CSV files and workbooks, joined by time. `note` gets a sentence about whatever was dropped or assumed."""
    _check(paths, options)
    renames, conversions = _Choices("--rename", options.renames), _Choices("--convert", options.conversions)
    parts: list[Part] = []
    spellings: dict[str, None] = {}
    for path in map(Path, paths):
        earlier = list(spellings)
        for part in _read_file(path, options, note):
            new_names = renames.for_columns(path, {name: name for name in part.table.columns})
            table = _renamed(part, new_names)
            units = conversions.for_columns(path, {name: new_names.get(name, name) for name in part.table.columns})
            for piece in _converted(replace(part, table=table), units, options, note):
                parts.append(replace(piece, table=respell(piece.table, earlier)))
            spellings |= dict.fromkeys(table.columns)
    renames.require_all_used()
    conversions.require_all_used()
    zones = [part.table.zone for part in parts]
    table = join(parts, next((zone for zone in zones if zone != "UTC"), "UTC"), options, note)
    return table.select(name for name in spellings if name in table.columns)


def _check(paths: Sequence[Path], options: ReadOptions) -> None:
    if not paths:
        raise UserError("Give at least one file to read.")
    if options.timezone:
        get_zone(options.timezone)
    for value, known in ((options.date_order, DATE_ORDERS), (options.decimal, DECIMAL_MARKS)):
        if value is not None and value not in known:
            raise UserError(f"{value!r} is not one of {', '.join(known)}.")
    if options.step is not None and options.step < 1:
        raise UserError("--step must be at least 1s.")
    for unit in options.conversions.values():
        conversion_for(unit)


def _read_file(path: Path, options: ReadOptions, note: Note) -> list[Part]:
    parts, skipped = list[Part](), dict[str, NoTable]()
    for sheet in open_sheets(path, options.sheet, options.encoding):
        notes: list[str] = []
        try:
            parts += read_parts(sheet, options, notes.append)
        except NoTable as error:
            skipped[sheet.name] = error
        for text in dict.fromkeys(notes):
            note(f"{sheet.name}: {text}")
    if not parts:
        raise UserError("\n".join(map(str, skipped.values())))
    for name in skipped:
        note(f"{name}: Skipped, since it holds no table of readings.")
    return parts


class _Choices:
    """What the user asked for, by `COLUMN` or `FILE:COLUMN`."""

    def __init__(self, option: str, choices: Mapping[str, str]) -> None:
        self._option = option
        self._choices = choices
        self._unused = dict.fromkeys(choices)
        self._seen: dict[str, None] = {}

    def for_columns(self, path: Path, names: Mapping[str, str]) -> dict[str, str]:
        """The choices for a file's columns, which answer to their old and new names. The keys are the new."""
        aliases = {**names, **{new: new for new in names.values()}}
        self._seen |= dict.fromkeys(aliases)
        chosen = {}
        for key, choice in self._choices.items():
            column = key.removeprefix(f"{path}:").removeprefix(f"{path.name}:")
            if (name := find(column, aliases)) is not None:
                chosen[aliases[name]] = choice
                self._unused.pop(key, None)
        return chosen

    def require_all_used(self) -> None:
        for key in self._unused:
            raise UserError(f"{self._option}: There is no column {key!r}. {did_you_mean(key, self._seen)}")


def _renamed(part: Part, new_names: Mapping[str, str]) -> Table:
    names = ["time", *(new_names.get(name, name) for name in part.table.columns)]
    for name in new_names.values():
        if names.count(name) > 1:
            raise UserError(f"{part.source}: --rename would give two columns the name {name!r}. Choose another.")
    return rename(part.table, new_names)


def _converted(part: Part, units: Mapping[str, str], options: ReadOptions, note: Note) -> Iterator[Part]:
    def note_here(text: str) -> None:
        note(f"{part.source}: {text}")

    table = part.table
    conversions = {name: conversion_for(unit) for name, unit in units.items()}
    for name in table.units.keys() - conversions.keys():
        if implied := _implied_conversion(name, table.units[name], note_here):
            conversions[name] = implied
    if others := [name for name in table.columns if name not in conversions]:
        kept_units = {name: unit for name, unit in table.units.items() if name in others}
        yield replace(part, table=replace(table.select(others), units=kept_units))
    for name, conversion in conversions.items():
        at_start = options.interval_start or part.stamped_at_start
        yield replace(part, table=convert(table, name, conversion, at_start, note_here))


def _implied_conversion(name: str, unit: str, note: Note) -> Conversion | None:
    """Watts can't be meant under the name power_kw. Any other mismatch with a default sensor is the user's call."""
    for known, conversion in CONVERSIONS.items():
        if plain(known) == plain(unit) and name in DEFAULT_SENSORS and DEFAULT_SENSORS[name].unit == conversion.unit:
            if known == "W":
                note(f"Converted {name!r} from W to kW.")
                return conversion
            note(f"{name!r} is in {unit}, not {conversion.unit}. Pass --convert {name}={known} to convert it.")
    return None
