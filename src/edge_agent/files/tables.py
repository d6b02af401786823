"""Whatever the library takes as a table, as a `Table`. Pandas loads only for data that needs it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from edge_agent.core.errors import UserError, require_known
from edge_agent.core.times import get_zone, parse_duration
from edge_agent.files.names import match_columns
from edge_agent.files.options import ReadOptions
from edge_agent.table import Table

if TYPE_CHECKING:
    import pandas as pd

    Data = Table | pd.DataFrame | str | PathLike[str] | Sequence[str | PathLike[str]]


def as_table(data: "Data", timezone: str | None = None, names: Sequence[str] = (), **options: Any) -> Table:
    """`names` are the columns wanted, which the data may spell loosely. The options are those of `ReadOptions`."""
    require_known(options, ReadOptions.__annotations__, "option")
    if timezone is not None:
        get_zone(timezone := str(timezone))  # A ZoneInfo prints as its name.
    paths = [data] if isinstance(data, str | PathLike) else data
    if isinstance(paths, Sequence) and all(isinstance(path, str | PathLike) for path in paths):
        from edge_agent.files.reader import read_tables

        table = read_tables([Path(path) for path in paths], _read_options(timezone, options), warnings.warn)
    elif wrong := [name for name in options if name != "assumed_timezone"]:
        raise UserError(f"The option {wrong[0]} is for files. Data in memory takes only `timezone`.")
    elif isinstance(data, Table):
        _check(data)
        table = replace(data, zone=timezone) if timezone else data
    else:
        from edge_agent.files.dataframes import from_pandas

        table = from_pandas(data, timezone or options.get("assumed_timezone"))
    absent = [name for name in names if name not in table.columns]
    return match_columns(table, names) if absent else table


def _read_options(timezone: str | None, options: dict[str, Any]) -> ReadOptions:
    for name in "step", "max_age":
        if isinstance(span := options.get(name), str | timedelta):
            options[name] = parse_duration(span) if isinstance(span, str) else span.total_seconds()
    try:
        return TypeAdapter(ReadOptions).validate_python({"timezone": timezone, **options})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{first['loc'][0]}: {first['msg']}.") from None


def _check(table: Table) -> None:
    for name, values in ("times", table.times), *table.columns.items():
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiub" or values.shape != (len(table),):
            raise UserError(f"The table's {name} must be a numpy array with a number for each row.")
    if not (table.times[1:] > table.times[:-1]).all():
        raise UserError("The table's times must ascend, with none repeated or missing. Sort its rows.")
