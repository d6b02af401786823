"""Delimited text, which every file becomes before its table is looked for. It is never in memory as a whole."""

import csv
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np

from edge_agent.core.errors import UserError

HEAD_LINES = 300
MAX_COLUMNS = 2000
PIECE = 2_000_000
"""About how many characters are read at once."""

_LINE = re.compile(r".*\n|.+")

Row = list[str]
Source = Callable[[], Iterable[str]]
"""Gives a text from its start, in pieces of whole lines."""


@dataclass(frozen=True)
class Sheet:
    name: str
    """The file, and in a workbook the sheet, for messages."""
    source: Source
    separator: str
    length: int
    """In characters. What a logger adds to the file later is left out."""
    line_count: int

    @classmethod
    def of(cls, name: str, source: Source, separator: str = ",") -> "Sheet":
        sizes = [(len(piece), count_lines(piece.encode())) for piece in source()]
        return cls(name, source, separator, sum(length for length, _ in sizes), sum(lines for _, lines in sizes))

    @classmethod
    def of_rows(cls, name: str, rows: Iterable[Iterable[str]], separator: str = ",") -> "Sheet":
        packed = [zlib.compress(piece.encode(), 1) for piece in as_text(rows, separator)]
        return cls.of(name, lambda: (zlib.decompress(piece).decode() for piece in packed), separator)

    def with_text(self, text: str) -> "Sheet":
        return Sheet.of(self.name, lambda: [text], self.separator)

    def between(self, start: int, end: int | None = None) -> "Sheet":
        return Sheet.of(self.name, partial(self.pieces, start, end), self.separator)

    def pieces(self, start: int = 0, end: int | None = None) -> Iterator[str]:
        """The text between two positions."""
        position, end = 0, self.length if end is None else end
        for piece in self.source():
            if wanted := piece[max(start - position, 0) : end - position]:
                yield wanted
            if (position := position + len(piece)) >= end:
                return
        if position < end:
            raise self.changed()

    def lines(self) -> Iterator[str]:
        return (line[0] for piece in self.pieces() for line in _LINE.finditer(piece))

    def rows(self, first_line: int = 1) -> Iterator[tuple[Row, int]]:
        """The stripped cells of each row, and the line on which it ends."""
        reader = csv.reader(self.lines(), delimiter=self.separator, skipinitialspace=True)
        try:
            for row in reader:
                yield [cell.strip() for cell in row], first_line - 1 + reader.line_num
        except csv.Error:
            raise self.error(
                "A cell is far too long. Look for a quote that is never closed above this line.",
                first_line - 1 + reader.line_num,
            ) from None

    @cached_property
    def head(self) -> list[Row]:
        return [row for row, _ in islice(self.rows(), HEAD_LINES)]

    def padded_head(self) -> list[Row]:
        width = max(map(len, self.head), default=0)
        if width > MAX_COLUMNS:
            raise self.error(
                f"There are over {MAX_COLUMNS:,} columns. Keep one column per sensor and one row per time."
            )
        return [row + [""] * (width - len(row)) for row in self.head]

    def position(self, row: int) -> int:
        """Where that row, counted from 0, starts in the text."""
        lines_above = max((line for _, line in islice(self.rows(), row)), default=0)
        return sum(map(len, islice(self.lines(), lines_above)))

    def error(self, message: str, line: int | None = None) -> UserError:
        return UserError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    def changed(self) -> UserError:
        return self.error("The file changed while it was read. Try again, or read a copy.")


def as_text(rows: Iterable[Iterable[str]], separator: str) -> Iterator[str]:
    text = io.StringIO()
    writer, length = csv.writer(text, delimiter=separator, lineterminator="\n"), 0
    for row in rows:
        if (length := length + writer.writerow(row)) >= PIECE:
            yield text.getvalue()
            length = text.truncate(text.seek(0))
    yield text.getvalue()


def count_lines(text: bytes) -> int:
    return count_of("\n", text) + (bool(text) and not text.endswith(b"\n"))


def count_of(letter: str, text: bytes) -> int:
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(letter)))
