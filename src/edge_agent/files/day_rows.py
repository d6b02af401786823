"""Utilities' tables with a row for each day and a column for each time of day."""

from collections.abc import Iterator
from itertools import islice

from edge_agent.files.options import Note
from edge_agent.files.sheets import Row, Sheet
from edge_agent.files.stamps import is_stamp, kind_of

_FEWEST_TIMES = 12


def unfold_days(sheet: Sheet, note: Note) -> Sheet:
    """The sheet with a row for each reading, in the column `value`. Any other sheet is returned as it is."""
    for top, header in enumerate(sheet.head()):
        clocks = [column for column, cell in enumerate(header) if ":" in cell and kind_of(cell) == "clock"]
        if len(clocks) >= _FEWEST_TIMES and clocks[0] and not any(map(is_stamp, header)):
            note("Read as a row for each day and a column for each time. The readings are named 'value'.")
            if dropped := [
                cell for column, cell in enumerate(header) if cell and column > clocks[0] and column not in clocks
            ]:
                note(f"Dropped the columns that follow the times: {', '.join(map(repr, dropped))}.")
            return Sheet.of_rows(
                f"{sheet.name} (as one line per reading)", _readings(sheet, top, clocks), sheet.separator
            )
    return sheet


def _readings(sheet: Sheet, top: int, clocks: list[int]) -> Iterator[Row]:
    header, *days = (row for row, _ in islice(sheet.rows(), top, None))
    times = {column: header[column] for column in clocks}
    if not times[clocks[-1]].strip("0:"):  # A last column at 00:00 ends the day.
        times[clocks[-1]] = "24:00"
    yield [*header[: clocks[0]], "time", "value"]
    for row in days:
        if row != header:
            yield from ([*row[: clocks[0]], time, row[column]] for column, time in times.items() if column < len(row))
