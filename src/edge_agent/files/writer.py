"""Writing tidy tables."""

import csv
from collections.abc import Mapping
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from edge_agent.files.names import to_header
from edge_agent.files.zones import offset_name, offsets_at
from edge_agent.table import Floats, Table

_CELLS_AT_ONCE = 400_000


def write_table(table: Table, stream: TextIO) -> None:
    write_columns(table.times, table.zone, table.columns, stream)


def write_columns(times: Floats, zone: str, columns: Mapping[str, NDArray[Any]], stream: TextIO) -> None:
    """`time`, then the columns. Numbers take the fewest digits that read back exactly, and NaN is empty."""
    csv.writer(stream, lineterminator="\n").writerow(["time", *map(to_header, columns)])
    micros = np.round(times % 1 * 1e6)
    precision = "s" if not micros.any() else "us" if (micros % 1000).any() else "ms"
    count = _CELLS_AT_ONCE // (len(columns) + 1) + 1
    for start in range(0, len(times), count):
        rows = slice(start, start + count)
        cells = [_stamps(times[rows], zone, precision), *(_cells(values[rows]) for values in columns.values())]
        stream.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")


def _stamps(times: Floats, zone: str, precision: str) -> list[str]:
    offsets = offsets_at(times, zone)
    walls = np.round((times + offsets) * 1e6).astype(np.int64).astype("M8[us]").astype(f"M8[{precision}]")
    distinct, index = np.unique(offsets, return_inverse=True)
    suffixes = np.array([offset_name(offset) for offset in distinct.tolist()])
    stamps: list[str] = np.strings.add(np.datetime_as_string(walls), suffixes[index]).tolist()
    return stamps


def _cells(values: NDArray[Any]) -> list[str]:
    # Sensors repeat their values, so each distinct one is spelled once.
    distinct, index = np.unique(values, return_inverse=True)
    if values.dtype.kind in "fiub":
        # The JSON encoder finds the same shortest digits as `repr`, several times sooner.
        listed = to_json((distinct + 0).tolist()).decode()[1:-1] + ","
        texts = listed.replace(".0,", ",").replace("NaN", "").split(",")
        for tiny in np.flatnonzero((distinct != 0) & (np.abs(distinct + 0) < 1e-4)).tolist():
            texts[tiny] = repr(distinct.item(tiny))  # It spells their exponents unlike most programs.
    else:
        texts = [_quoted(to_header(str(text))) for text in distinct.tolist()]
    cells: list[str] = np.array(texts, object)[index].tolist()
    return cells


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',"\r\n') else text
