"""Utilities' tables with a row for each day and a column for each time of day."""

import re
from collections.abc import Iterator
from itertools import takewhile

from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.files.options import Note
from edge_agent.files.periods import PERIOD_LENGTHS, period_length
from edge_agent.files.sheets import Row, Sheet
from edge_agent.files.stamps import is_stamp, kind_of, shows_time_of_day

_FEWEST_TIMES = 12
_PERIOD = re.compile(r"(?:HE?|Hour|Hora|P|Q)? ?(\d{1,3})", re.IGNORECASE)
_READING = re.compile(r"-?\d*[.,]?\d*")


def unfold_days(sheet: Sheet, note: Note) -> Sheet:
    """The sheet with a row for each reading, in the column `value`. Any other sheet is returned as it is."""
    name = f"{sheet.name} (as one line per reading)"
    for top, row in enumerate(head := sheet.head):
        clocks = [column for column, cell in enumerate(row) if ":" in cell and kind_of(cell) == "clock"]
        clocks = clocks or _numbered_periods(row, head[top + 1 :])
        if len(clocks) >= _FEWEST_TIMES and clocks[0] and not any(map(is_stamp, row)):
            note("Read as a row for each day and a column for each time. The readings are named 'value'.")
            if dropped := [cell for at, cell in enumerate(row) if cell and at > clocks[0] and at not in clocks]:
                note(f"Dropped the columns that follow the times: {', '.join(map(repr, dropped))}.")
            return Sheet.of_rows(name, _readings(sheet, top, clocks), sheet.separator)
        if (day := _day_record(row)) and all(sum(map(bool, above)) < len(day[1]) for above in head[:top]):
            note("Read as a row for each day, whose readings are equal intervals from midnight.")
            return Sheet.of_rows(name, _records(sheet), sheet.separator)
    return sheet


def _numbered_periods(row: Row, below: list[Row]) -> list[int]:
    """The columns of a header such as `Date,1,2,...,24` or `Date,H01,...,H24`."""
    numbers = {column: int(found[1]) for column, cell in enumerate(row) if (found := _PERIOD.fullmatch(cell))}
    counts = list(numbers.values())
    is_counting = counts == list(range(1, len(counts) + 1)) and period_length("period", counts)
    # Beside times of day, they are a logger's channels.
    leading = (cell for each in below for cell in each[: min(numbers)])
    is_daily = is_counting and not any(shows_time_of_day(cell) or kind_of(cell) == "clock" for cell in leading)
    return list(numbers) if is_daily else []


def _readings(sheet: Sheet, top: int, clocks: list[int]) -> Iterator[Row]:
    header = sheet.head[top]
    times, name = {column: header[column] for column in clocks}, "time"
    if is_numbered := ":" not in times[clocks[0]]:
        times, name = {column: str(number) for number, column in enumerate(clocks, 1)}, "period"
    elif not times[clocks[-1]].strip("0:"):  # A last column at 00:00 ends the day.
        times[clocks[-1]] = "24:00"
    elif not times[clocks[0]].strip("0:"):
        name = "start time"
    for number, (row, _) in enumerate(sheet.rows()):
        if row == header:
            yield [*header[: clocks[0]], name, "value"]
        elif number < top or not any(map(is_stamp, row[: clocks[0]])):  # A title, which may name a series.
            yield [": ".join(cell for cell in row[: clocks[0] + 1] if cell)]
        else:
            filled = (column for column in clocks if column < len(row) and (row[column] or not is_numbered))
            yield from ([*row[: clocks[0]], times[column], row[column]] for column in filled)


def _day_record(row: Row) -> tuple[str, Row] | None:
    """The date and the readings of a row that has a record type, a date, and a number for each period of that day."""
    if len(row) < 26 or not is_stamp(row[1]) or shows_time_of_day(row[1]):
        return None
    readings = list(takewhile(_READING.fullmatch, row[2:]))
    count = next((DAY // n for n in PERIOD_LENGTHS if len(readings) >= DAY // n and not any(readings[DAY // n :])), 0)
    if row[2 + count : 3 + count] == ["N"]:  # The quality of a day without data, which is written as zeros.
        readings = [""] * count
    return (row[1], readings[:count]) if count else None


def _records(sheet: Sheet) -> Iterator[Row]:
    """Long format. Another record names the days below it: in NEM12, type 200 gives their meter, channel and unit."""
    yield ["date", "period", "device", "channel", "unit", "value"]
    about, day_type = ["", "value", ""], None
    for line, (row, _) in enumerate(sheet.rows(), 1):
        if row[:1] == ["200"] and len(row) > 7:
            about = [f"NMI {row[1]}", row[4], row[7]]
        elif day := _day_record(row):
            (date, readings), day_type = day, row[0]
            edges = [f"{at // HOUR:02}:{at % HOUR // MINUTE:02}" for at in range(0, DAY + 1, DAY // len(readings))]
            yield from ([date, f"{edges[n]} - {edges[n + 1]}", *about, cell] for n, cell in enumerate(readings))
        elif row[:1] == [day_type]:
            raise sheet.error("This day doesn't have a number for each of its periods. Export the file again.", line)
        elif len(row) > 1 and not row[0].isdecimal():
            about = ["", " ".join(cell for cell in row[1:] if cell and not is_stamp(cell)) or "value", ""]
