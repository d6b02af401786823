"""What is done to the joined table: subtracting columns, and the default sensors' ranges."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edge_agent.core.default_sensors import DEFAULT_SENSORS
from edge_agent.core.errors import UserError, did_you_mean
from edge_agent.core.units import same_unit
from edge_agent.files.names import find
from edge_agent.files.options import Note, counted
from edge_agent.files.scratch import rewritten
from edge_agent.table import Table

Ranges = Mapping[str, tuple[float, float] | None]


def within_ranges(table: Table, ranges: Ranges | None, note: Note) -> Table:
    """The table without the codes of failed probes, such as -127. Without `ranges`, the default sensors' apply."""
    columns = dict(table.columns)
    for sensor in DEFAULT_SENSORS if ranges is None else ranges:
        bounds = DEFAULT_SENSORS[sensor].range if ranges is None else ranges[sensor]
        if bounds is None or (name := find(sensor, columns)) is None:
            continue
        if ranges is None and not same_unit(table.units.get(name), DEFAULT_SENSORS[sensor].unit or ""):
            continue
        values = columns[name][:]
        if not (outside := (values < bounds[0]) | (values > bounds[1])).any():
            continue
        found = (
            f"{name!r} has {counted(int(outside.sum()), 'value')} outside {bounds[0]:g} to {bounds[1]:g}, "
            f"such as {values[outside][0]:g}."
        )
        # A probe has a few codes. Many different values are readings in another unit.
        if len(np.unique(values[outside])) > 3 and outside.sum() > np.isfinite(values).sum() / 20:
            note(f"{found} They were kept, since the unit seems to be another. If so, pass --convert.")
        else:
            columns[name] = rewritten(columns[name], np.where(outside, np.nan, values))
            note(f"{found} They were taken as missing. If the unit is another, pass --convert.")
    return replace(table, columns=columns)


def subtracted(table: Table, subtractions: Mapping[str, str], note: Note) -> Table:
    """The table with each first column less its second, which is dropped."""
    for pair in subtractions.items():
        name, other = (_column(wanted, table) for wanted in pair)
        if name == other:
            raise UserError(f"--subtract: {name!r} is on both sides. Write it like import=export.")
        unit, other_unit = table.units.get(name), table.units.get(other)
        if not same_unit(unit or "", other_unit or ""):
            raise UserError(
                f"--subtract: {name!r} is in {unit or 'no stated unit'}, but {other!r} is in "
                f"{other_unit or 'no stated unit'}. Pass --convert for both."
            )
        amounts = table.columns[other]
        if (amounts < 0).any() and not (amounts > 0).any():
            amounts = -amounts
            note(f"{other!r} is written as negative numbers. Their size was subtracted.")
        columns = {**table.columns, name: rewritten(table.columns[name], (table.columns[name] - amounts).round(10))}
        del columns[other]
        table = replace(table, columns=columns, units={key: table.units[key] for key in columns if key in table.units})
        note(f"Subtracted {other!r} from {name!r}, which is missing where either is.")
    return table


def _column(wanted: str, table: Table) -> str:
    if (name := find(wanted, table.columns)) is None:
        raise UserError(f"--subtract: There is no column {wanted!r}. {did_you_mean(wanted, table.columns)}")
    return name
