"""The rows below the header, read a piece at a time so that memory stays near the size of the result."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from edge_agent.files import scratch
from edge_agent.files.layout import Layout, is_annotation
from edge_agent.files.numbers import MISSING
from edge_agent.files.options import Note, counted
from edge_agent.files.sheets import Sheet, as_text, count_lines, count_of
from edge_agent.files.stamps import Stamps, is_stamp, parse_stamps
from edge_agent.table import Floats, Ints, Mask

MAX_CELLS = 250_000_000

_STAMP_BYTES = 96
_MISSING = sorted({spell(word) for word in MISSING for spell in (str, str.upper, str.title)} | {"NaN"})


class Cells:
    """One column. A piece of plain numbers is kept as numbers, and any other as codes into its distinct texts."""

    def __init__(self, capacity: int) -> None:
        self.numbers: Floats = scratch.empty(capacity)
        self.codes: NDArray[np.int32] | None = None
        """-1 where a cell is empty or among the numbers."""
        self.texts: dict[str, int] = {}

    def put(self, start: int, piece: "pd.Series[Any]") -> None:
        rows = slice(start, start + len(piece))
        if piece.dtype.kind in "fiub":
            self.numbers[rows] = piece.to_numpy(float)
            return
        if self.codes is None:
            self.codes = scratch.kept(np.full(len(self.numbers), -1, np.int32))
        codes, texts = pd.factorize(piece)
        known = [self.texts.setdefault(str(text).strip(), len(self.texts)) for text in texts.tolist()]
        self.numbers[rows] = np.nan
        self.codes[rows] = np.array([*known, -1])[codes]

    def keep(self, rows: Mask) -> None:
        """The mask may end before the cells do."""
        self.numbers = scratch.rewritten(self.numbers, self.numbers[: len(rows)][rows])
        self.codes = None if self.codes is None else scratch.rewritten(self.codes, self.codes[: len(rows)][rows])

    def filled(self, rows: slice | Ints = slice(None)) -> Mask:
        filled = ~np.isnan(self.numbers[rows])
        return filled if self.codes is None else filled | ~np.isin(self.codes[rows], [-1, self.texts.get("", -1)])


@dataclass(frozen=True)
class Body:
    lines: NDArray[np.int32]
    """Each row's line in the file."""
    columns: dict[int, Cells]
    headers: list[int]
    """The lines on which the header stands, the first included."""


@dataclass
class _OddRows:
    """What is wrong with single rows, by line."""

    short: list[int] = field(default_factory=list)
    long: dict[int, int] = field(default_factory=dict)
    """How many cells each has."""
    unstamped: dict[int, str] = field(default_factory=dict)
    """What each has in place of a time."""


def read_body(sheet: Sheet, layout: Layout, mark: str, note: Note) -> tuple[Body, Stamps]:
    """The rows that have a stamp."""
    capacity = sheet.line_count - layout.first_row
    if capacity * len(layout.header) > MAX_CELLS:
        raise sheet.error(f"There are over {MAX_CELLS:,} cells. Export fewer columns, or a shorter period.")
    columns = {column: Cells(capacity) for column in range(len(layout.header)) if column not in layout.stamp_columns}
    stamps, odd, count = Stamps.unknown(capacity), _OddRows(), 0
    for text in _whole_rows(sheet.pieces(sheet.position(layout.first_row))):
        line = layout.first_row + count + 1
        frame = _parse(sheet, text, layout, mark, line, odd)
        if count + len(frame) > capacity:
            raise sheet.changed()
        for column, cells in columns.items():
            cells.put(count, frame[column])
        own = _stamps(frame, layout.time_columns)
        if layout.end_columns:
            own = own.until(_stamps(frame, layout.end_columns))
        if not own.dated.all():
            odd.unstamped |= _unstamped_rows(layout, frame[~own.dated], line)
        stamps.put(slice(count, count + len(frame)), own)
        count += len(frame)
    dated = stamps.dated[:count].copy()
    if dated.sum() < capacity:
        stamps = stamps.dated_only()
        for cells in columns.values():
            cells.keep(dated)
    _report_long(sheet, layout, odd.long, len(stamps.dated), note)
    name = " ".join(layout.header[column] for column in layout.time_columns).strip()
    headers = [line for line, text in odd.unstamped.items() if text == name and name]
    titles = {line - above for line in headers for above in range(layout.header_line)}
    _report_unstamped(sheet, odd.unstamped, titles, len(stamps.dated), note)
    if short := [line for line in odd.short if dated[line - layout.first_row - 1]]:
        note(f"{counted(len(short), 'row')} ended early, first on line {short[0]}. The absent cells are missing.")
    lines = np.arange(layout.first_row + 1, layout.first_row + count + 1, dtype=np.int32)[dated]
    return Body(lines, columns, [layout.header_line, *headers]), stamps


def _stamps(frame: pd.DataFrame, columns: list[int]) -> Stamps:
    stamps, *clock = (parse_stamps(np.asarray(frame[column], bytes)) for column in columns)
    return stamps.at_clock(clock[0]) if clock else stamps


def _whole_rows(pieces: Iterator[str]) -> Iterator[str]:
    """The pieces, with a cut that falls inside a quoted cell moved back to the start of its row."""
    text = ""
    for piece in pieces:
        text += piece
        if end := _end_of_rows(text):
            yield text[:end]
            text = text[end:]
    if text:
        yield text


def _end_of_rows(text: str) -> int:
    """The last end of a line that has no open quote before it."""
    end, quotes = len(text), text.count('"') if '"' in text else 0
    while quotes % 2:
        if len(text) - end > csv.field_size_limit():  # No cell is that long, so the quote is a stray one.
            return len(text)
        start = text.rfind("\n", 0, end - 1) + 1
        end, quotes = start, quotes - text.count('"', start, end)
    return end


def _parse(sheet: Sheet, text: str, layout: Layout, mark: str, line: int, odd: _OddRows) -> pd.DataFrame:
    """The piece that starts on `line`. Rows with too few or too many cells are added to `odd`."""
    data = text.encode()
    lines = count_lines(data)
    if count_of(sheet.separator, data) == lines * (len(layout.header) - 1):
        with suppress(pd.errors.ParserError):
            if len(frame := _frame(data, sheet.separator, layout, mark)) == lines:
                return frame
    checked = as_text(_checked_rows(sheet.with_text(text), layout, line, odd), sheet.separator)
    return _frame("".join(checked).encode(), sheet.separator, layout, mark)


def _checked_rows(piece: Sheet, layout: Layout, line: int, odd: _OddRows) -> Iterator[list[str]]:
    """The slow way, for a piece whose rows are not all like the header."""
    width, start = len(layout.header), line
    for number, (row, end) in enumerate(piece.rows(line), line):
        if end > start and _has_rows_inside_a_cell(row, piece.separator):
            raise piece.error("A quote on this line is never closed, and hides the rows below. Remove it.", number)
        if any(row[width:]) and is_stamp(row[layout.time]):
            odd.long[number] = len(row)
            row.clear()
        elif len(row) < width and any(layout.header[len(row) :]):
            odd.short.append(number)
        start = end + 1
        yield row[:width]


def _has_rows_inside_a_cell(row: list[str], separator: str) -> bool:
    lines = (line for cell in row for line in cell.split("\n")[1:] if separator in line)
    return any(is_stamp(cell.strip()) for line in lines for cell in line.split(separator))


def _frame(data: bytes, separator: str, layout: Layout, mark: str) -> pd.DataFrame:
    # Stamps are read as bytes, so that pandas makes no object for each. A repeated header has to fit in too.
    stamp_types = {at: f"S{_STAMP_BYTES + len(layout.header[at].encode())}" for at in layout.stamp_columns}
    # The empty first row fixes the width, so that pandas refuses a longer row wherever it is.
    frame = pd.read_csv(
        io.BytesIO(f"{separator * (len(layout.header) - 1)}\n".encode() + data),
        sep=separator,
        header=None,
        dtype=stamp_types,
        decimal=mark,
        na_values=_missing(layout),
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    return frame.iloc[1:].reset_index(drop=True)


def _missing(layout: Layout) -> list[str]:
    return [word for word in _MISSING if word.casefold() not in layout.words]


def _unstamped_rows(layout: Layout, rows: pd.DataFrame, line: int) -> dict[int, str]:
    """The time cell of each row that isn't blank, by line."""
    found, missing = {}, _missing(layout)
    for column in layout.stamp_columns:
        texts = pd.Series([cell.decode(errors="ignore") for cell in rows[column].tolist()], rows.index, object)
        rows[column] = texts.mask(texts.isin(missing))
    for number, *row in rows.dropna(how="all").itertuples(name=None):
        cells = ["" if pd.isna(cell) else str(cell).strip() for cell in row]
        stamp = " ".join(cells[column] for column in layout.time_columns).strip()
        if any(cells) and not is_annotation(cells):
            found[line + number] = stamp
    return found


def _report_long(sheet: Sheet, layout: Layout, long: dict[int, int], sound: int, note: Note) -> None:
    """A power cut runs two rows together now and then. More than that is a fault of the whole file."""
    if not long:
        return
    line, cells = next(iter(long.items()))
    if len(long) > sound / 100:
        raise sheet.error(
            f"This row has {cells} cells, and the header {len(layout.header)}. "
            "Name every column, and put quotes around cells that hold the separator, such as decimal commas.",
            line,
        )
    note(f"Dropped {counted(len(long), 'row')} with more cells than the header, first on line {line}.")


def _report_unstamped(sheet: Sheet, unstamped: dict[int, str], titles: set[int], stamped: int, note: Note) -> None:
    unreadable = [line for line, text in unstamped.items() if line not in titles and any(map(str.isdigit, text))]
    if not stamped or len(unreadable) > max(3, stamped / 10):
        line = next(iter(unreadable or unstamped), None)
        raise sheet.error(
            f"{unstamped.get(line or 0, '')[:40]!r} is not a time. Write it like 2027-01-31 14:30, "
            "or name the right column with --time-column.",
            line,
        )
    if unstamped:
        line, text = next(iter(unstamped.items()))
        note(f"Dropped {counted(len(unstamped), 'row')} without a time, first on line {line} ({text[:40]!r}).")
