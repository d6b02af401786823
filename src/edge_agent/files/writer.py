"""Writing tidy tables."""

import csv
from collections.abc import Mapping
from typing import Any, TextIO

from numpy.typing import NDArray

from edge_agent.table import Floats, Table
from edge_agent.times import format_time


def write_table(table: Table, stream: TextIO) -> None:
    write_columns(table.times, table.zone, table.columns, stream)


def write_columns(times: Floats, zone: str, columns: Mapping[str, NDArray[Any]], stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["time", *columns])
    for time, *row in zip(times.tolist(), *(values.tolist() for values in columns.values()), strict=True):
        writer.writerow([format_time(time, zone), *("" if v != v else str(v).removesuffix(".0") for v in row)])
