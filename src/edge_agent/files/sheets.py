"""A file as delimited text: the one sheet of a CSV file, or each sheet of a workbook."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineWorkbook

from edge_agent.errors import UserError, did_you_mean
from edge_agent.files.stamps import is_stamp

MAX_BYTES = 2_000_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000
HEAD_LINES = 300

_SEPARATORS = "\t;|,"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_LINE = re.compile(r".*\n|.+")


@dataclass(frozen=True)
class Sheet:
    name: str
    """The file, and in a workbook the sheet, for messages."""
    text: str
    separator: str

    def rows(self, start: int = 0) -> Iterator[tuple[list[str], int]]:
        """The stripped cells of each row from that position in the text, and the position of the next row."""
        position = start

        def lines() -> Iterator[str]:
            nonlocal position
            for line in _LINE.finditer(self.text, start):
                position = line.end()
                yield line[0]

        try:
            for row in csv.reader(lines(), delimiter=self.separator, skipinitialspace=True):
                yield [cell.strip() for cell in row], position
        except csv.Error:
            raise self.error(
                "A cell is far too long. Look for a quote that is never closed above this line.",
                self.text.count("\n", 0, position),
            ) from None

    def head(self) -> list[list[str]]:
        return [row for row, _ in islice(self.rows(), HEAD_LINES)]

    def error(self, message: str, line: int | None = None) -> UserError:
        return UserError(f"{self.name}{f', line {line}' if line else ''}: {message}")


def open_sheets(path: Path, only: str | None, encoding: str | None) -> list[Sheet]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path}: The file is over {MAX_BYTES / 1e9:g} GB. Split it, and pass the parts together.")
    data = path.read_bytes()
    if data.startswith((_ZIP, _OLD_EXCEL)):
        return _workbook_sheets(path, data, only)
    # Numbers are too little language to rank encodings by, so UTF-8 wins whenever it fits.
    fits = from_bytes(data, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=99)
    if not fits:
        raise UserError(
            f"{path}: This is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            "Save it as CSV in UTF-8 or as xlsx, or pass its --encoding, such as cp949."
        )
    text = str(min(fits, key=lambda fit: fit.encoding != "utf_8"))
    del data, fits  # A year of readings is too large to hold three times.
    # A logger that loses power leaves NULs.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    return [max((Sheet(str(path), text, separator) for separator in _SEPARATORS), key=_fit)]


def _fit(sheet: Sheet) -> tuple[int, int]:
    """The right separator leaves whole stamps in cells of their own."""
    try:
        rows = [row for row in sheet.head() if len(row) > 1]
    except UserError:
        return 0, 0
    return sum(any(map(is_stamp, row)) for row in rows), len(rows)


def _workbook_sheets(path: Path, data: bytes, only: str | None) -> list[Sheet]:
    try:
        if data.startswith(_ZIP):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                    raise UserError(f"{path}: The workbook unpacks to over 1 GB. Save its sheets as CSV.")
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if only is not None and only not in workbook.sheet_names:
            raise UserError(f"{path}: There is no sheet {only!r}. {did_you_mean(only, workbook.sheet_names)}")
        sheets = []
        for name in workbook.sheet_names if only is None else [only]:
            text = io.StringIO()
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
            sheets.append(Sheet(f"{path}, sheet {name!r}", text.getvalue(), ","))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{path}: This is not a readable workbook ({error}). Save it again as xlsx or CSV.") from None
    return sheets


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return f"{text}0" if text[-4:-3] == "." and "e" not in text else text  # 1.2340 can't be a thousand.
    if isinstance(cell, datetime):  # It is stored as a fraction of a day, so 10:05 may be 10:04:59.999.
        nudged = cell + timedelta(milliseconds=5)
        return str(nudged.replace(microsecond=0) if nudged.microsecond <= 10_000 else cell)
    return "24:00" if cell == timedelta(days=1) else str(cell)
