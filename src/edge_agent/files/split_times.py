"""Sheets that spread the time over several columns, rewritten line for line with a date and a time of day."""

import re
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from typing import NamedTuple

from edge_agent.files.layout import is_time_name
from edge_agent.files.names import loose, words
from edge_agent.files.options import Note
from edge_agent.files.periods import HOUR_NAMES, period_length
from edge_agent.files.sheets import Row, Sheet
from edge_agent.files.stamps import is_stamp, kind_of, shows_time_of_day

# `mm` is the month before the hour, and the minute after it.
_PART_NAMES = {
    "year": r"year|yr|yy|yyyy|jahr|jaar|año|ano|année|anno",
    "month": r"month|mo|mon|mm|monat|maand|mes|mês|mois|mese",
    "day": r"day|dy|dd|tag|dag|día|dia|jour|giorno",
    "day_of_year": r"doy|dayofyear|julianday|jday",
    "hour": HOUR_NAMES,
    "minute": r"minutes?|min|mi|mn|mm|minuto|minuut",
    "second": r"seconds?|sec|ss",
}
_BARE_CLOCK = re.compile(r"(?:^|[\sT])\d\d?:[\d:.]+$")
_WHOLE = re.compile(r"(\d+)[.,]0+")
_HALF = re.compile(r"[AP]\.?M\.?", re.IGNORECASE)
_ZONE = re.compile(r"(UTC|GMT)?[-+]\d\d:\d\d|UTC|GMT|[CEW]ES?T|[EMP][SD]T")


class _Merge(NamedTuple):
    """Columns that become one, in the place of the first."""

    name: str
    columns: list[int]
    spell: Callable[..., str]


class _TableHead:
    """A row that may be the header, and the first cells below each of its names."""

    def __init__(self, header: Row, below: list[Row]) -> None:
        self.header = header
        self.cells = list(zip(*(row for row in below if any(row)), strict=True))

    def columns(self, test: Callable[[str], object]) -> list[int]:
        """The columns in which most cells pass the test."""
        return [c for c, cells in enumerate(self.cells) if sum(map(bool, map(test, cells))) > len(cells) / 2]

    def parts(self) -> dict[str, int]:
        """The columns of whole numbers that are named for a part of the time."""
        found: dict[str, int] = {}
        is_minimum = "max" in map(loose, self.header)
        for column in self.columns(lambda cell: _whole(cell).isdecimal() or kind_of(f"2027-{cell}-01")):
            name = loose(self.header[column].partition("(")[0])
            fitting = (part for part, names in _PART_NAMES.items() if part not in found and re.fullmatch(names, name))
            if (part := next(fitting, None)) and not (is_minimum and name == "min"):
                found["minute" if name == "mm" and "hour" in found else part] = column
        return found


def join_time_columns(sheet: Sheet, note: Note) -> Sheet:
    """The sheet itself, unless its time is in parts."""
    head = sheet.padded_head()
    named = [number for number, row in enumerate(head) if not any(map(is_stamp, row)) and any(map(_names_time, row))]
    top = max(named, key=lambda number: sum(map(bool, head[number])), default=None)
    if top is None or not (merges := _merges(_TableHead(head[top], head[top + 1 :]))):
        return sheet
    used = sorted(column for merge in merges for column in merge.columns)
    names = [head[top][column] for column in used]
    top = next(number for number in named if [head[number][column] for column in used] == names)  # It may repeat.
    note(f"Took the time from {', '.join(map(repr, names))}.")
    return Sheet.of_rows(sheet.name, _merged_rows(sheet, top, merges), sheet.separator)


def _names_time(cell: str) -> bool:
    return is_time_name(cell) or bool(re.fullmatch(_PART_NAMES["year"], loose(cell)))


def _merges(table: _TableHead) -> list[_Merge]:
    dated = [
        column
        for column, cells in enumerate(table.cells)
        if any(map(is_stamp if is_time_name(table.header[column]) else _is_date, cells))
    ]
    if whole := [column for column in table.columns(shows_time_of_day) if column in dated]:
        return _with_suffixes(table, whole[0])
    parts, clocks = table.parts(), table.columns(lambda cell: kind_of(cell) == "clock")
    merges = _date_from_parts(parts) if not set(dated) & set(table.columns(is_stamp)) else []
    if not merges and not dated:
        return []
    if clocks:
        if not merges and dated[0] not in table.columns(bool):
            merges = [_Merge(table.header[dated[0]], dated[:1], _carried_down())]
        return merges + _with_suffixes(table, clocks[0])
    if "hour" in parts and (merges or len(set(table.cells[dated[0]])) < len(table.cells[0]) * 0.75):
        merges += _clock_from_parts(table, parts, merges[0].columns[0] if merges else dated[0])
    return merges


def _whole(cell: str) -> str:
    """Some programs write the year as 2027.0."""
    return match[1] if (match := _WHOLE.fullmatch(cell)) else cell


def _is_date(cell: str) -> bool:
    return kind_of(cell) == "date"


def _date_from_parts(parts: dict[str, int]) -> list[_Merge]:
    if {"year", "month", "day"} <= parts.keys():
        return [_Merge("date", [parts["year"], parts["month"], parts["day"]], _calendar_date)]
    if {"year", "day_of_year"} <= parts.keys():
        return [_Merge("date", [parts["year"], parts["day_of_year"]], _ordinal_date)]
    return []


def _calendar_date(year: str, month: str, day: str) -> str:
    return f"{'20' * (len(year) == 2)}{year}-{month}-{day}" if year.isdecimal() else year


def _ordinal_date(year: str, day: str) -> str:
    if not re.fullmatch(r"[12]\d{3} [0-3]?\d?\d", f"{year} {day}"):
        return f"{year} {day}".strip()
    return str(date(int(year), 1, 1) + timedelta(int(day) - 1))


def _carried_down() -> Callable[[str], str]:
    """For a date that is written only on the first row of its day."""
    latest = ""

    def spell(cell: str) -> str:
        nonlocal latest
        latest = cell if is_stamp(cell) else latest
        return cell or latest

    return spell


def _clock_from_parts(table: _TableHead, parts: dict[str, int], date_column: int) -> list[_Merge]:
    hour = parts["hour"]
    rows = zip(table.cells[date_column], map(_whole, table.cells[hour]), strict=True)
    numbers = [int(cell) for day, cell in rows if cell.isdecimal() and any(map(str.isdigit, day))]  # Not a total's.
    if "minute" not in parts and period_length(table.header[hour], numbers):
        return []  # They are no times on the clock. The timeline counts them from midnight.
    if max(numbers, default=0) <= 25:
        columns = [hour, *(parts[part] for part in ("minute", "second") if part in parts and "minute" in parts)]
        return [_Merge(table.header[hour], columns, _clock)]
    if all(number <= 2400 and number % 100 < 60 for number in numbers):
        return [_Merge(table.header[hour], [hour], lambda cell: cell and _clock(cell[:-2] or "0", cell[-2:]))]
    return []


def _clock(hour: str, minute: str = "0", second: str = "0") -> str:
    return f"{hour}:{minute:0>2}:{second:0>2}" if hour.isdecimal() else hour


def _with_suffixes(table: _TableHead, time: int) -> list[_Merge]:
    """AM and PM, or the zone, in a column of their own."""
    suffixes = table.columns(_HALF.fullmatch)[:1] + table.columns(_ZONE.fullmatch)[:1]
    if not suffixes or time not in table.columns(_BARE_CLOCK.search) or words(table.header[time]) & {"utc", "gmt"}:
        return []
    return [_Merge(table.header[time], [time, *suffixes], lambda *cells: " ".join(cells).strip())]


def _merged_rows(sheet: Sheet, top: int, merges: list[_Merge]) -> Iterator[Row]:
    absorbed = sorted((column for merge in merges for column in merge.columns[1:]), reverse=True)
    needed = max(column for merge in merges for column in merge.columns) + 1
    header = sheet.head[top]
    for number, (row, _) in enumerate(sheet.rows()):
        if any(row):
            row.extend([""] * (needed - len(row)))
            for name, columns, spell in merges if number >= top else ():
                cells = [row[column] for column in columns]
                row[columns[0]] = name if cells[0] == header[columns[0]] else spell(*map(_whole, cells))
            for column in absorbed:
                del row[column]
        yield row
