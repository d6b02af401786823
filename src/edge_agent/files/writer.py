"""Writing tidy tables."""

import csv
from collections.abc import Mapping
from typing import Any, TextIO

import numpy as np
import orjson
from numpy.typing import NDArray

from edge_agent.files.names import to_header
from edge_agent.files.zones import offset_name, offsets_at
from edge_agent.table import Floats, Mask, Table

_CELLS_AT_ONCE = 100_000


def write_table(table: Table, stream: TextIO, *, header: bool = True) -> None:
    write_columns(table.times, table.zone, table.columns, stream, header=header)


def precision_of(times: Floats) -> str:
    """The coarsest unit that shows all of these times in full."""
    micros = np.round((times - np.floor(times)) * 1e6)
    return "s" if not micros.any() else "us" if (micros % 1000).any() else "ms"


def write_columns(
    times: Floats,
    zone: str,
    columns: Mapping[str, NDArray[Any]],
    stream: TextIO,
    *,
    header: bool = True,
    precision: str | None = None,
) -> None:
    """`time`, then the columns. Numbers take the fewest digits that read back exactly, and NaN is empty.

    Without `header`, the rows go on from those of an earlier call. One `precision` keeps the stamps of all calls alike.
    """
    if header:
        csv.writer(stream, lineterminator="\n").writerow(["time", *map(to_header, columns)])
    precision = precision or precision_of(times)
    count = _CELLS_AT_ONCE // (len(columns) + 1) + 1
    for start in range(0, len(times), count):
        rows = slice(start, start + count)
        stream.write(_lines(_stamps(times[rows], zone, precision), [values[rows] for values in columns.values()]))


def _stamps(times: Floats, zone: str, precision: str) -> NDArray[np.object_]:
    times, time_of_row = np.unique(times, return_inverse=True)  # Predictions have a row for each horizon.
    offsets = offsets_at(times, zone)
    walls = np.round((times + offsets) * 1e6).astype(np.int64).astype("M8[us]").astype(f"M8[{precision}]")
    distinct, index = np.unique(offsets, return_inverse=True)
    suffixes = np.array([offset_name(offset) for offset in distinct.tolist()], object)
    return np.asarray((walls.astype("T").astype(object) + suffixes[index])[time_of_row])


def _lines(stamps: NDArray[np.object_], columns: list[NDArray[Any]]) -> str:
    numbers = np.full((len(stamps), 1 + len(columns)), np.nan)
    others, is_other = np.empty(numbers.shape, object), np.zeros(numbers.shape, bool)
    others[:, 0], is_other[:, 0] = stamps, True
    for at, values in enumerate(columns, 1):
        if values.dtype.kind in "fiub":
            numbers[:, at] = values + 0  # No -0.
        else:
            others[:, at], is_other[:, at] = _texts(values), True
    # JSON has no infinity, and spells the exponent of a tiny number unlike most programs.
    odd = np.isinf(numbers) | ((np.abs(numbers) < 1e-4) & (numbers != 0))
    others[odd], numbers[odd] = numbers[odd], np.nan
    is_other |= odd
    return _template(numbers, is_other) % tuple(others[is_other].tolist())


def _template(numbers: Floats, is_other: Mask) -> str:
    """The numbers as CSV, with `%s` for each other cell. A JSON list has the digits of `repr`, and comes far sooner."""
    text = np.frombuffer(orjson.dumps(numbers.ravel(), option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)[1:].copy()
    ends = np.append(np.flatnonzero(text == ord(",")), len(text) - 1).reshape(numbers.shape)
    text[ends[:, -1]] = ord("\n")
    whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 1e16)
    # Overwrite `.0` and `null` with zero bytes, which are then left out.
    for cells, ending in (whole, b"\0\0"), (np.isnan(numbers), b"\0\0\0\0"), (is_other, b"%s"):
        starts = ends[cells] - len(ending)
        for at, letter in enumerate(ending):
            text[starts + at] = letter
    return bytes(text[text != 0]).decode()


def _texts(values: NDArray[Any]) -> NDArray[np.object_]:
    distinct, index = np.unique(values, return_inverse=True)
    return np.array([_quoted(to_header(str(text))) for text in distinct.tolist()], object)[index]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',"\r\n') else text
