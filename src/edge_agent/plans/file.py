"""Plans in users' files. The daemon reads them in a child process, which takes pandas away with it."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from edge_agent.core.child import Child, ChildError
from edge_agent.core.errors import UserError, did_you_mean, naming
from edge_agent.core.times import MINUTE
from edge_agent.core.units import same_unit
from edge_agent.history.plans import Version
from edge_agent.plans.points import series
from edge_agent.plans.settings import PlanSettings
from edge_agent.table import Table

MAX_BYTES = 10_000_000
TIME_LIMIT = 2 * MINUTE
_NOT_PER_KWH = re.compile(r"/\s*MWh$|^(c|ct|cents?|p|øre|öre)\s*/\s*kWh$", re.IGNORECASE)


class WatchedFile:
    def __init__(self, name: str, plan: PlanSettings, zone: str, unit: str | None) -> None:
        assert plan.file
        self._path, self._read = plan.file, partial(_plan_or_problem, name, plan, zone, unit)
        self._seen: object = None

    def read(self) -> Version | None:
        """None while the file is as it was."""
        seen, self._seen = self._seen, None
        if (mark := _mark(self._path)) == seen:
            self._seen = seen
            return None
        try:
            found = Child().call(self._read, TIME_LIMIT)
        except ChildError as error:
            raise UserError(f"{self._path}: Reading it {error}") from None
        if _mark(self._path) != mark:
            return None  # It is still being written.
        self._seen = mark
        if isinstance(found, str):
            raise UserError(found)
        return found


def _plan_or_problem(name: str, plan: PlanSettings, zone: str, unit: str | None) -> Version | str:
    try:
        return read_file(name, plan, zone, unit)
    except (UserError, OSError) as error:
        return str(error)


def _mark(path: Path) -> tuple[int, int, int]:
    """It changes when the file, or who may read it, does."""
    try:
        status = path.stat()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    if status.st_size > MAX_BYTES:
        raise UserError(f"{path}: It is larger than {MAX_BYTES // 1_000_000} MB.")
    return status.st_ino, status.st_size, status.st_ctime_ns


def read_file(name: str, plan: PlanSettings, zone: str, unit: str | None) -> Version:
    """`unit` is that of the sensor which the plan foretells."""
    from edge_agent.files.names import match_columns
    from edge_agent.files.reader import ReadOptions, read_tables

    assert plan.file
    _mark(plan.file)
    options = ReadOptions(timezone=zone, date_order=plan.date_order, decimal=plan.decimal)
    try:
        table = match_columns(read_tables([plan.file], options, ranges={}), [column := plan.column or name])
    except UserError as error:
        raise UserError(re.sub(r"--(date-order|decimal|timezone)", _as_key, str(error))) from None
    with naming(plan.file):
        if column not in table.columns:
            if plan.column or len(table.columns) != 1:
                raise UserError(f"It has no column {column!r}. Set `column`. {did_you_mean(column, table.columns)}")
            (column,) = table.columns
        stated = table.units.get(column, "")
        is_other = _NOT_PER_KWH.search(stated) or (stated and unit and not same_unit(stated, unit))
        if is_other and "scale" not in plan.model_fields_set:
            raise UserError(f"{column!r} is in {stated}. Give the plan a `scale` that makes {unit or 'it per kWh'}.")
        return from_column(table, column)


def _as_key(option: re.Match[str]) -> str:
    return f"the plan's `{option[1].replace('-', '_')}`"


def from_column(table: Table, column: str) -> Version:
    if np.isnan(table.columns[column]).all():
        raise UserError(f"{column!r} has no values.")
    if column in table.intervals:
        starts, ends = table.intervals[column]
        return series(starts, table.at(column, starts, np.inf), ends)
    return series(table.times, table.columns[column])
