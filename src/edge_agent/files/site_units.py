"""Holding the units that a file states against those of the site's sensors."""

import shlex
from collections.abc import Mapping

from edge_agent.core.errors import UserError
from edge_agent.core.units import same_unit
from edge_agent.files.units import CONVERSIONS, conversion_name
from edge_agent.table import Table


def require_units(table: Table, units: Mapping[str, str]) -> None:
    """Refuse a column whose stated unit is not its sensor's."""
    problems = []
    for name, stated in table.units.items():
        if name not in table.columns or name not in units or same_unit(stated, units[name]):
            continue
        known, option = conversion_name(stated), f"--convert {shlex.quote(name)}="
        if not known or not same_unit(CONVERSIONS[known].unit, units[name]):
            fix = f"Pass a factor, such as {option}x1000, or {option}x1 if the two are the same."
        elif CONVERSIONS[known].energy:
            fix = f"Pass {option}{known} for energy per row, or {option}{known}-total for a running total."
        else:
            fix = f"Pass {option}{known}."
        problems.append(f"{name!r} is in {stated} in the file, but the sensor is in {units[name]}. {fix}")
    if problems:
        raise UserError("\n".join(problems))
