"""Finding the table in a sheet: its header, its units, its time column and its first row."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, permutations, takewhile, zip_longest

from edge_agent.core.default_sensors import DEFAULT_SENSORS
from edge_agent.core.errors import UserError, did_you_mean
from edge_agent.files.names import find, from_header, loose, words
from edge_agent.files.numbers import parse_number, proven_marks
from edge_agent.files.options import Edge, Note, ReadOptions, counted
from edge_agent.files.sheets import HEAD_LINES, Row, Sheet
from edge_agent.files.stamps import is_stamp, kind_of, shows_time_of_day
from edge_agent.files.units import is_unit, unit_in

_TIME_NAME = re.compile(
    r"time(?!zone)|date|stamp|epoch|unix|datum|zeit|tijd|fecha|hora|heure|changed$|^created"
    r"|^(ts|t|utc|period|data|yyyymmdd)$"
)
_DAMAGED_STAMP = re.compile(r"#{4,}|\d\d:\d\d[.,]\d|[12][.,]\d{1,5}E\+(09|1\d)")
_EDGE_WORDS: dict[Edge, str] = {
    "start": "start|starting|from|begin|beginning|beginn|von|van|vanaf|desde|inicio|início|inizio|début|debut|fra|från",
    "end": "end|ending|to|until|till|bis|ende|tot|eind|einde|hasta|fin|fim|fine|til|slut",
}


class NoTable(UserError):
    """The sheet holds no readings, as a workbook's cover sheet doesn't."""


@dataclass(frozen=True)
class Layout:
    header: Row
    """As the file has it."""
    header_line: int
    names: list[str]
    units: list[str | None]
    first_row: int
    time: int
    clock: int | None
    """The column with the time of day, where the date has its own."""
    end_columns: list[int]
    """Those with the end of each row's interval, where `time` and `clock` are its start."""
    marks: set[str]
    """The decimal marks that the first rows prove."""
    words: dict[str, float]
    """The user's numbers for words, which are in lower case."""

    @property
    def time_columns(self) -> list[int]:
        return [self.time] if self.clock is None else [self.time, self.clock]

    @property
    def time_header(self) -> str:
        return " ".join(f"{self.names[column]} {self.units[column] or ''}" for column in self.time_columns)

    @property
    def stamp_columns(self) -> list[int]:
        return self.time_columns + self.end_columns

    @property
    def stamped_at(self) -> Edge | None:
        return _edge(self.time_header)

    @property
    def is_tidy(self) -> bool:
        return self.header[0] == "time"


def find_layout(sheet: Sheet, options: ReadOptions, note: Note) -> Layout:
    rows = sheet.padded_head()
    width = max(map(len, rows), default=0)
    candidates = _stamp_columns(rows, options.time_column)
    if not candidates or width < 2:
        raise NoTable(f"{sheet.name}: {_why_no_table(rows)}")
    first = _first_row(rows, candidates[0])
    top = _header_row(rows[:first], candidates[0])
    if top is None:
        raise sheet.error("There is no header above the readings. Add a line that names the columns.", first + 1)
    names, below, body = _names(rows, top, first, candidates[0]), rows[top + 1 : first], rows[first:]
    labels = _with_edges(names, body, candidates)
    time = _time_column(sheet, names, labels, body, candidates, options.time_column)
    clock = _clock_column(labels, body, time, _edge(labels[time]) or "start")
    ends = _end_columns(labels, body, candidates, [time] if clock is None else [time, clock])
    units = next((row for row in below if _is_unit_row(row, time)), [""] * width)
    if skipped := [number + 1 for number, row in enumerate(rows[:first]) if any(row) and number != top]:
        note(f"Skipped {counted(len(skipped), 'line')} of titles or units (the header is line {top + 1}).")
    cells = {cell for row in body for column, cell in enumerate(row) if column not in (time, clock, *ends)}
    marks = proven_marks(map(parse_number, cells))
    if sheet.separator == ";" and not marks and not options.decimal:
        _refuse_possible_thousands(sheet, body)
    return Layout(
        rows[top][: max(len(sheet.head[top]), time + 1, (clock or 0) + 1, *(end + 1 for end in ends))],
        top + 1,
        names,
        [
            unit.strip("[]()-") or unit_in(own) or unit_in(name)
            for own, name, unit in zip(rows[top], names, units, strict=True)
        ],
        first,
        time,
        clock,
        ends,
        marks,
        {word.casefold(): float(number) for word, number in options.words.items()},
    )


def next_table(sheet: Sheet, layout: Layout) -> int | None:
    """Where in the text a header with other columns follows, as after a logger's change of program."""
    name, position = layout.header[layout.time], sheet.position(layout.first_row)
    whole_name = re.compile(rf"{re.escape(name)}(?!\w)(?<!\w{re.escape(name)})")
    for text in sheet.pieces(position) if name else ():
        # Rows of numbers lack most letters, and looking for one letter is far faster than for the name.
        end = 0 if all(letter in text for letter in name) else len(text)
        while match := whole_name.search(text, end):
            start, end = text.rfind("\n", 0, match.start()) + 1, text.find("\n", match.start()) + 1 or len(text)
            row = sheet.with_text(text[start:end]).head[0]
            differs = any(ours != theirs for ours, theirs in zip_longest(layout.header, row, fillvalue=""))
            if name in row and differs and not any(map(is_stamp, row)):
                return position + start
        position += len(text)
    return None


def _refuse_possible_thousands(sheet: Sheet, body: list[Row]) -> None:
    """Semicolons often come with thousands points, and 980 beside 1.020 looks like them."""
    for cells in zip(*body, strict=True):
        pointed = next((cell for cell in cells if re.fullmatch(r"[1-9]\d?\.\d{3}", cell)), None)
        if pointed and any(re.fullmatch(r"\d{3}", cell) for cell in cells):
            raise sheet.error(
                f"{pointed!r} may have a decimal mark or a thousands mark. Pass --decimal comma or --decimal point."
            )


def _why_no_table(rows: list[Row]) -> str:
    filled = [row for row in rows if any(row)]
    if len(filled) < 2:
        return f"There are no readings: the file {'has only a header' if filled else 'is empty'}. Export it again."
    if len(filled[0]) < 2:
        return "There is only one column. Separate the time and the readings by commas, semicolons or tabs."
    if damaged := next((cell for row in filled for cell in row if _DAMAGED_STAMP.fullmatch(cell)), None):
        return f"A spreadsheet has cut the times down to the likes of {damaged!r}. Use the logger's own export."
    return (
        f"No column of the first {HEAD_LINES} lines holds dates, such as 2027-01-31 14:30. "
        "If one holds epoch or spreadsheet numbers, name it with --time-column."
    )


def is_time_name(cell: str) -> bool:
    return bool(_TIME_NAME.search(loose(cell)))


def _stamp_columns(rows: list[Row], wanted: str | None) -> list[int]:
    """The columns that may hold the time, fullest first. Numbers count only under a fitting name."""
    counts, numbers = Counter[int](), Counter[int]()
    for column, cells in enumerate(zip(*rows, strict=True)):
        kinds = Counter(map(kind_of, cells))
        named = kinds["number"] and any(is_time_name(cell) or (wanted and find(wanted, [cell])) for cell in cells)
        counts[column], numbers[column] = kinds["date"], kinds["number"] if named else 0
    # Beside real dates, `runtime` is a reading.
    if wanted or max(numbers.values(), default=0) > 2 * max(counts.values(), default=0):
        counts += numbers
    return [column for column, count in counts.most_common() if count > max(counts.values(), default=0) / 2]


def _first_row(rows: list[Row], time: int) -> int:
    """The first row of readings. Lines above the header may hold dates too, such as `From,01/01/2019`."""
    stamped = [number for number, row in enumerate(rows) if is_stamp(row[time])]
    named = next((n for n, row in enumerate(rows[: stamped[-1]]) if is_time_name(row[time])), -1)
    stamped = [number for number in stamped if number > named]
    with_readings = (n for n in stamped if any(c and parse_number(c) for c in rows[n][:time] + rows[n][time + 1 :]))
    first = next(with_readings, stamped[-1])
    for number in range(first - 1, named, -1):
        if is_stamp(rows[number][time]):
            first = number
        elif any(rows[number]):
            break
    return first


def _header_row(rows: list[Row], time: int) -> int | None:
    def likeness(number: int) -> tuple[bool, bool, bool, int, int]:
        row = rows[number]
        numbers = [parsed for cell in row if any(map(str.isdigit, cell)) and (parsed := parse_number(cell))]
        is_setting = row[time] == "TS" or any(parsed.unit for parsed in numbers)  # Such as `Time step,5 min`.
        names_time = row[time] == "time" or (is_time_name(row[time]) and not is_setting)
        return names_time, not _is_unit_row(row, time), not numbers, sum(map(bool, row)), number

    possible = [
        number
        for number, row in enumerate(rows)
        if any(row[:time] + row[time + 1 :]) and "date" not in map(kind_of, row) and not is_annotation(row)
    ]
    return max(possible, key=likeness, default=None)


def is_annotation(row: Row) -> bool:
    return row[0] in ("#group", "#datatype", "#default")  # InfluxDB


def _is_unit_row(row: Row, time: int) -> bool:
    cells = [cell for column, cell in enumerate(row) if cell and column != time]
    return row[time] == "TS" or sum(map(is_unit, cells)) > len(cells) / 2  # Campbell loggers write TS.


def _names(rows: list[Row], top: int, first: int, time: int) -> list[str]:
    names = [from_header(cell) for cell in rows[top]]
    if names[0] == "TIME" and "".join(names).isupper():  # A tidy table, saved in capitals.
        names = [name.lower() for name in names]
    for row in rows[top + 1 : first]:
        if row[0] == "Property":  # Tinytag numbers its channels, and names them further down.
            names = [below if name.isdecimal() and below else name for name, below in zip(names, row, strict=True)]
    repeated = {name for name, count in Counter(names).items() if name and count > 1}

    readings = [column for column, name in enumerate(names) if name and column != time and not is_time_name(name)]

    def adds_names(row: Row) -> bool:
        cells = [row[column] for column in readings if row[column]]
        if not cells or any(map(is_stamp, cells)) or _is_unit_row(row, time) or is_annotation(row):
            return False
        if row[time] and not is_time_name(row[time]):  # It may be a title.
            return bool(repeated)
        return bool(repeated) or len(cells) == len(readings) > 1 or not is_time_name(names[time])

    above = [*takewhile(adds_names, reversed(rows[:top]))][::-1]
    below = [
        row for row in takewhile(adds_names, rows[top + 1 : first]) if not row[time] and not any(map(is_unit, row))
    ]
    # A name that spans several columns is written only in the first.
    for row in (above := [row.copy() for row in above]):
        for column in range(1, len(row)):
            row[column] = row[column] or row[column - 1]
    for column in readings:
        name = names[column]
        before, after = ([from_header(row[column]) for row in each if row[column]] for each in (above, below))
        if name in repeated or not is_time_name(names[time]):
            names[column] = " ".join(dict.fromkeys([*before, name, *after]))
        elif before + after and loose(name) not in map(loose, (*DEFAULT_SENSORS, *before, *after)):
            names[column] = f"{name} ({' '.join(before + after)})"  # The header's own name still finds the column.
    return names


def _time_column(
    sheet: Sheet, names: list[str], labels: list[str], body: list[Row], candidates: list[int], wanted: str | None
) -> int:
    if wanted is not None:
        if (name := find(wanted, names)) is None:
            raise sheet.error(f"--time-column: There is no column {wanted!r}. {did_you_mean(wanted, names)}")
        return names.index(name)

    first, last = min(candidates), max(candidates)
    if any(row[first] != row[last] for row in body) and _has_readings(body, candidates, first, last):
        raise sheet.error(
            f"{names[first]!r} and {names[last]!r} hold different times, each with readings after it. Save them as "
            "separate files and pass those together, or name the one that holds for all with --time-column."
        )

    distinct = {column: len({row[column] for row in body}) for column in candidates}

    def rank(column: int) -> tuple[bool, bool, int, bool, int]:
        name, most = names[column], max(distinct.values())
        is_start = _edge(labels[column]) == "start" and distinct[column] >= min(
            most - 1, 0.9 * most
        )  # Not a billing period's.
        # UTC has no repeated hour.
        return loose(name) == "time", is_start, distinct[column], "utc" in words(name), -column

    return max(candidates, key=rank)


def _has_readings(body: list[Row], stamp_columns: list[int], first: int, last: int) -> bool:
    """Whether numbers follow each of two time columns, as in `time,temp,time,rh`."""
    numeric = {
        c for row in body for c, cell in enumerate(row) if c not in stamp_columns and cell and parse_number(cell)
    }
    return first + 1 in numeric and last + 1 in numeric and last - 1 in numeric


def _edge(name: str) -> Edge | None:
    """The end of an interval that a name such as `Valid from` or `enddate` speaks of."""
    for edge, spellings in _EDGE_WORDS.items():
        pattern = rf"(hour|period|interval)?({spellings})(date|time|datetime|datum|zeit|tijd)?"
        if any(re.fullmatch(pattern, word) for word in words(name)):
            return edge
    return None


def _with_edges(names: list[str], body: list[Row], candidates: list[int]) -> list[str]:
    """The names, with `start` and `end` added where one column's time is the next row's in another."""
    clocks = [column for column, cell in enumerate(body[0]) if kind_of(cell) == "clock"]
    labels = names.copy()
    for start, end in permutations([*candidates, *clocks][:8], 2):
        chained = sum(row[end] == following[start] != row[start] for row, following in pairwise(body))
        if chained >= max(1, len(body) / 2) and not (
            _edge(labels[start]) or _edge(labels[end]) or "time" in (names[start], names[end])
        ):
            labels[start], labels[end] = f"{names[start]} start", f"{names[end]} end"
    return labels


def _clock_column(names: list[str], body: list[Row], time: int, edge: Edge) -> int | None:
    """The time of day that goes with a column of dates. Of several, the first that is named for `edge`."""
    if any(shows_time_of_day(row[time]) for row in body):
        return None
    dated = [row for row in body if is_stamp(row[time])]
    clocks = (c for c in range(len(names)) if sum(kind_of(row[c]) == "clock" for row in dated) > len(dated) / 2)
    return min(clocks, key=lambda c: (_edge(names[c]) != edge, c < time), default=None)


def _end_columns(names: list[str], body: list[Row], candidates: list[int], start: list[int]) -> list[int]:
    """The end's date, its time of day, or both."""
    if _edge(" ".join(names[column] for column in start)) != "start":
        return []
    dates = [column for column in candidates if column not in start and _edge(names[column]) == "end"]
    dates = sorted(dates, key=lambda c: ("utc" in words(names[c])) != ("utc" in words(names[start[0]])))[:1]
    clock = _clock_column(names, body, (dates or start)[0], "end")
    if clock is None or clock in start or not (dates or _edge(names[clock]) == "end"):
        return dates
    return [*dates, clock]
