"""Loggers' text in which only spaces part the columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from edge_agent.core.errors import UserError
from edge_agent.files.layout import is_time_name
from edge_agent.files.sheets import HEAD_LINES, Row

_DATE = r"\d+[-/.]\w+[-/.]\d+"
_CELL = re.compile(rf"{_DATE}\s+\d\d?:\S+(?: [AP]M\b| UTC\b)?|\S+(?: °[CF]| %)?")
_STARTS_WITH_DIGIT = re.compile(r"\s*\d")


def split_at_spaces(text: Iterable[str], refuse: Callable[[str, int], UserError] | None = None) -> Iterator[Row]:
    """The cells of each line. `refuse` makes the error for a line with a blank, which would shift its readings."""
    lines = (line.removesuffix("\n") for line in text)
    head = list(islice(lines, HEAD_LINES))
    widths = Counter(len(_CELL.findall(line)) for line in head if _STARTS_WITH_DIGIT.match(line))
    width = max(widths, key=widths.__getitem__, default=0)
    rest = chain(head, lines)
    for number, line in enumerate(rest, 1):
        if not _STARTS_WITH_DIGIT.match(line):
            yield _names(line, width)
            continue
        cells = _CELL.findall(line)
        if refuse and 1 < len(cells) < width and any(map(str.strip, rest)):  # The last row may be cut off.
            raise refuse(
                f"This row has {len(cells)} cells and the others {width}, and spaces don't show which is missing. "
                "Write NaN in its place, or export with commas, semicolons or tabs.",
                number,
            )
        yield cells


def _names(line: str, width: int) -> Row:
    """A header's cells, whose names may hold single spaces. Any other line is one cell."""
    for cells in (re.split(r"\s{2,}|\t", line.strip()), line.lstrip("# ").split()):
        if len(cells) > 1 and is_time_name(cells[0]) and is_time_name(cells[1]) and len(cells) == width + 1:
            return [f"{cells[0]} {cells[1]}", *cells[2:]]
        if len(cells) == width:
            return cells
    return [line]
