"""Applying --rename and --convert to the columns that they name."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from edge_agent.core.default_sensors import DEFAULT_SENSORS
from edge_agent.core.errors import UserError, did_you_mean
from edge_agent.files.intervals import from_starts, is_total, power_from_energy, power_from_total
from edge_agent.files.joining import Part
from edge_agent.files.names import find, rename
from edge_agent.files.options import Note
from edge_agent.files.scratch import rewritten
from edge_agent.files.units import CONVERSIONS, Conversion, conversion_for, conversion_name, unit_in_name
from edge_agent.table import Table


class Choices:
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


def renamed(part: Part, new_names: Mapping[str, str]) -> Table:
    names = ["time", *(new_names.get(name, name) for name in part.table.columns)]
    for name in new_names.values():
        if names.count(name) > 1:
            raise UserError(f"{part.source}: --rename would give two columns the name {name!r}. Choose another.")
    # The old name may be the only place that states the unit.
    units = {old: unit for old in new_names if (unit := unit_in_name(old))}
    return rename(replace(part.table, units={**units, **part.table.units}), new_names)


def converted(part: Part, units: Mapping[str, str], note: Note) -> Iterator[Part]:
    def note_here(text: str) -> None:
        note(f"{part.source}: {text}")

    table = part.table
    conversions = {name: conversion_for(unit) for name, unit in units.items()}
    for name in table.units.keys() - conversions.keys():
        if implied := _implied_conversion(name, table.units[name], note_here):
            conversions[name] = implied
    others = {name: values for name, values in table.columns.items() if name not in conversions}
    if not part.stamped_at and any(conversion.energy == "step" for conversion in conversions.values()):
        # The energy that is left unconverted, such as export beside import, is that of the same intervals.
        names = [name for name in others if conversion_name(table.units.get(name, "")) in ("Wh", "kWh")]
        if energies := {name: others.pop(name) for name in names if not is_total(others[name])}:
            yield from_starts(part.with_columns(energies))
    if others:
        yield _placed(part.with_columns(others))
    for name, conversion in conversions.items():
        piece = part.with_columns({name: (table.columns[name] - conversion.zero) * conversion.factor})
        if conversion.energy == "total":
            piece = power_from_total(piece, name)
        else:
            piece = power_from_energy(piece, name, note_here) if conversion.energy else _placed(piece)
        # Rounding keeps 68 °F from becoming 20.000000000000004 °C.
        columns = {name: rewritten(table.columns[name], piece.table.columns[name].round(10))}
        unit = {name: conversion.unit} if conversion.unit else {}
        yield replace(piece, table=replace(piece.table, columns=columns, units=unit))


def _placed(part: Part) -> Part:
    """Rows that are known to be intervals move to their starts. Any others are instants."""
    return from_starts(part) if part.stamped_at and len(part.table) > 1 else part


def _implied_conversion(name: str, unit: str, note: Note) -> Conversion | None:
    """Watts can't be meant under the name power_kw. Any other mismatch with a default sensor is the user's call."""
    known, sensor = conversion_name(unit), DEFAULT_SENSORS.get(name)
    if not known or not sensor or sensor.unit != CONVERSIONS[known].unit:
        return None
    if known == "W":
        note(f"Converted {name!r} from W to kW.")
        return CONVERSIONS[known]
    note(f"{name!r} is in {unit}, not {sensor.unit}. Pass --convert {name}={known} to convert it.")
    return None
