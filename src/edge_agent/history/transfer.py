"""Tables into a site's history, and out of it again."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from edge_agent.core.errors import UserError, did_you_mean
from edge_agent.core.progress import Progress, silent
from edge_agent.core.times import DAY, MINUTE
from edge_agent.files.scratch import kept
from edge_agent.history.importing import Added, Replace
from edge_agent.history.mistakes import refuse_future, refuse_other_scale
from edge_agent.history.packing import SLOTS
from edge_agent.history.store import History
from edge_agent.table import Floats, Table

Ranges = Mapping[str, tuple[float, float] | None]
"""The site's sensors, each with its plausible range if it has one."""

_CELLS_AT_ONCE = 2_000_000


def import_table(
    history: History,
    table: Table,
    ranges: Ranges,
    note: Callable[[str], None],
    progress: Progress = silent,
    *,
    source: str = "",
    replace: Replace | None = None,
    dry_run: bool = False,
    force: bool = False,
    site_zone: str | None = None,
) -> Added:
    """Add the columns that are the site's sensors. `note` gets a sentence about everything that is left out.

    Rows in the future are refused. So are values far off the stored ones, unless `force` is set.
    """
    known = [name for name in table.columns if name in ranges]
    strangers = [name for name in table.columns if name not in ranges]
    if not known:
        raise UserError(
            f"No column is a sensor of this site: {_listed(strangers)}. Match them with --rename COLUMN=SENSOR. "
            + did_you_mean(strangers[0] if strangers else "", ranges)
        )
    if strangers:
        note(f"Not imported, since the site has no such sensor: {_listed(strangers)}. Use --rename COLUMN=SENSOR.")
    table = table.select(known)
    refuse_future(table, time.time(), site_zone)
    columns = {name: _within(table.columns[name], ranges[name], name, note) for name in known}
    if len(table) and not force and not (replace and replace.measured):
        # A probe's error codes must not count. A meter has none, and its watts may be beyond the range.
        meters = {name: values for name, values in table.columns.items() if table.units.get(name) == "kW"}
        compared = dataclasses.replace(table, columns=columns | meters)
        refuse_other_scale(history, compared, only_measured=replace is not None)
    if between := int(np.count_nonzero(table.times % MINUTE)):
        note(f"{between:,} rows lie between whole minutes. Each minute gets the latest value up to that minute.")
    table = dataclasses.replace(table, columns=columns)
    added = history.add(table, progress, source=source, replace=replace, dry_run=dry_run)
    if added.different and replace:
        note(
            f"{added.different:,} values differ from stored ones that the daemon measured, or may have. "
            "The stored ones stay. --replace-measured replaces those too."
        )
    elif added.different:
        note(
            f"{added.different:,} values differ from what is stored for their minute. The stored ones stay. "
            "--replace replaces those that came from an import."
        )
    return added


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def _within(values: Floats, bounds: tuple[float, float] | None, name: str, note: Callable[[str], None]) -> Floats:
    if bounds is None or not (outside := (values < bounds[0]) | (values > bounds[1])).any():
        return values
    note(
        f"{name}: {int(outside.sum()):,} values are outside its range of {bounds[0]:g} to {bounds[1]:g}, such as "
        f"{values[outside][0]:g}, and count as missing. If the unit differs, use --convert."
    )
    return kept(np.where(outside, np.nan, values))


def read_in_parts(history: History, sensors: Iterable[str], start: float, end: float, zone: str) -> Iterator[Table]:
    """The same rows as `History.read`, in one or more tables of bounded size."""
    names = list(sensors)
    days_at_once = max(1, _CELLS_AT_ONCE // (SLOTS * (len(names) + 1)))
    cuts = [day * DAY for day in history.days(start, end)[days_at_once::days_at_once]]
    for first, last in zip([start, *cuts], [*cuts, end], strict=True):
        yield history.read(names, first, last, zone=zone)
