"""A file as sheets of delimited text: the one of a text file, or each of a workbook."""

import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from edge_agent.core.errors import UserError
from edge_agent.files.sheets import HEAD_LINES, PIECE, Sheet
from edge_agent.files.spaced import split_at_spaces
from edge_agent.files.stamps import is_stamp
from edge_agent.files.workbooks import OLD_EXCEL, ZIP, workbook_sheets

MAX_BYTES = 2_000_000_000

_SEPARATORS = "\t;|,"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BYTES_JUDGED = 8_000_000


def open_sheets(path: Path, only: str | None, encoding: str | None) -> list[Sheet]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path}: The file is over {MAX_BYTES / 1e9:g} GB. Split it, and pass the parts together.")
    piped = None if path.is_file() else path.read_bytes()  # A pipe can be read only once.

    def opened() -> BinaryIO:
        return path.open("rb") if piped is None else io.BytesIO(piped)

    with opened() as stream:
        is_workbook = stream.read(len(ZIP)) in (ZIP, OLD_EXCEL)
        stream.seek(0)
        if is_workbook:
            return workbook_sheets(path, stream.read(), only)
        used = encoding or _encoding(stream)

    def pieces() -> Iterator[str]:
        try:
            with opened() as stream, io.TextIOWrapper(stream, used) as text:
                piece = text.readline().removeprefix("\ufeff")
                while piece := piece + text.read(PIECE) + text.readline():
                    yield piece.replace("\0", "") if "\0" in piece else piece  # A logger that loses power leaves NULs.
                    piece = ""
        except (UnicodeError, LookupError):
            raise UserError(
                f"{path}: This is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
                "Save it as CSV in UTF-8 or as xlsx, or pass its --encoding, such as cp949."
            ) from None

    return [_separated(Sheet.of(str(path), pieces))]


def _encoding(stream: BinaryIO) -> str:
    """Judged by the blocks that aren't plain ASCII, since the only one may come late."""
    sample = bytearray()
    while (block := stream.read(65536)) and (len(sample) < _BYTES_JUDGED or sample[-1] > 127):
        sample += b"" if block.isascii() else block
    # Numbers are too little language to judge an encoding by. With a sample of one character, the first that fits wins.
    match = from_bytes(sample, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=99).best()
    return match.encoding if match else _ENCODINGS[0]


def _separated(sheet: Sheet) -> Sheet:
    """Spaces part the columns only where they do far better than any separator."""
    delimited = max((replace(sheet, separator=separator) for separator in _SEPARATORS), key=_fit)
    head = "".join(islice(sheet.lines(), HEAD_LINES))[: HEAD_LINES * 1000].split("\n")[:HEAD_LINES]
    stamped, split = _fit(delimited)
    if stamped < len(head) / 2 and (delimited.separator == "," or split < len(head) / 2):
        spaced = _fit(Sheet.of_rows(sheet.name, split_at_spaces(head)))
        if spaced[0] > 2 * stamped or (not stamped and spaced[1] > 2 * split):
            return Sheet.of_rows(sheet.name, split_at_spaces(sheet.lines(), refuse=sheet.error))
    return delimited


def _fit(sheet: Sheet) -> tuple[int, int]:
    """The right separator leaves whole stamps in cells of their own."""
    try:
        rows = [row for row in sheet.head if len(row) > 1]
    except UserError:
        return 0, 0
    return sum(any(map(is_stamp, row)) for row in rows), len(rows)
