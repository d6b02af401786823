"""Dates and times as people and loggers spell them.

Cells that differ only in their digits share a shape. One cell of each shape is matched against a pattern, and the
digits of all the others are cut from the same places, so any spelling is read at the speed of numpy.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.files.options import DATE_ORDERS
from edge_agent.files.scratch import rewritten
from edge_agent.table import Floats, Ints, Mask

_LONGEST = 80
_SPREADSHEET_1970 = 25569
_MONTH_STARTS = np.arange("1900-01", "2200-02", dtype="M8[M]").astype("M8[D]").astype(float)

# How each month starts in English, Dutch, German, French, Spanish, Portuguese and Italian.
_MONTHS = (
    "jan|ene|gen|jän", "f[eé][bv]", "m[aä]r|mrt|maa|mrz", "a[pbv]r", "ma[yig]|mei", "jun|juin|giu",
    "jul|juil|lug", "aug|ago|ao[uû]", "se[pt]", "o[ckut]t", "nov", "d[eéi][cz]",
)  # fmt: skip
# Abbreviations with two meanings, such as CST, IST and BST, are left to --timezone.
_ZONE_HOURS = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3,
    "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
    "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip

_OFFSET = r"(?P<sign>[-+−])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?"
_ZONE = rf"\s*(?P<zone>Z|[A-Z]{{3,4}})?\s*(?:{_OFFSET})?(?:\s*[(\[][\w/ ]+[)\]]|(?<=\d) [A-Z]{{3,4}})?"
_CLOCK = (
    r"(?:(?P<half_first>오전|오후|上午|下午|午前|午後) ?)?(?P<hour>\d\d?)"
    r"(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?|(?=\s*[ap]\.?m))"
    rf"(?:\s*(?P<half>[ap])\.?\s?m\.?| ?(?:Uhr|uur|hrs|h))?{_ZONE}"
)
_AFTERNOON = ("p", "오후", "下午", "午後")
_MONTH_NAME = rf"(?P<month>(?:{'|'.join(_MONTHS)})[^\W\d]*)\.?"
_DATES = (
    r"(?P<a>\d{4}|\d\d?)[-/.年년] ?(?P<b>\d\d?)[-/.月월] ?(?P<c>\d{4}|\d\d?)[.日일]?",
    rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?(?:[-/ ]| de )?{_MONTH_NAME}(?:[-/ ,]*| de )(?P<year>\d{{4}}|\d\d)",
    rf"{_MONTH_NAME}[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?[-/ ,]+(?P<year>\d{{4}}|\d\d)",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH_NAME}[-/ ](?P<day>\d\d?)",
    r"(?P<a>20\d\d)(?P<b>[01]\d)(?P<c>[0-3]\d)",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_PATTERNS = [
    re.compile(rf"\s*{pattern}\s*", re.IGNORECASE)
    for pattern in (
        *(rf"{_WEEKDAY}{date}(?:(?:[T_]|,?\s+(?:at |- )?){_CLOCK})?" for date in _DATES),
        *(rf"(?=\d\d?:){_CLOCK},? {date}" for date in _DATES[:3]),
        rf"{_WEEKDAY}{_MONTH_NAME} +(?P<day>\d\d?) {_CLOCK} (?P<year>\d{{4}})",
        rf"{_DATES[-1]}[T_ :]?(?P<hour>[0-2]\d)(?:(?P<minute>[0-5]\d)(?P<second>[0-5]\d)?)?{_ZONE}",
        r"(?P<epoch>[1-3]\d{9}|[6-9]\d{8})(?:(?P<fraction>(?:\d{3}){1,3})(?:\.0+)?|[.,](?P<decimals>\d{1,9}))?",
        r"(?P<serial>[3-6]\d{4})(?:[.,](?P<fraction>\d+))?",
        rf"(?=(?:\w\w )?\d\d?:|\d\d?\s*[ap]\.?m){_CLOCK}",
    )
]
_UNTIL = re.compile(r" (?:to|bis|tot) |[-–—~/]")


def _match(cell: str) -> re.Match[str] | None:
    if len(cell) >= _LONGEST:
        return None
    return next(filter(None, (pattern.fullmatch(cell) for pattern in _PATTERNS)), None)


def _interval_gap(cell: str) -> tuple[int, int] | None:
    """Where the start of an interval such as `2027-01-31 14:00 - 14:30` stops, and where its end begins."""
    if len(cell) < _LONGEST and cell.count(":") > 1:
        for gap in _UNTIL.finditer(cell):
            if all(":" in side and _match(side) for side in (cell[: gap.start()], cell[gap.end() :])):
                return gap.span()
    return None


@lru_cache(maxsize=8192)  # The first rows are looked at many times.
def kind_of(cell: str) -> str | None:
    """`date` (with or without a time), `clock` (a time of day alone), `number` (which may be a stamp), or None."""
    if gap := _interval_gap(cell):
        cell = cell[: gap[0]]
    if len(cell) < 3 or not (match := _match(cell)):
        return None
    if re.fullmatch(r"\d+([.,]\d+)?", cell):
        return "number"
    return "date" if {"a", "day"} & match.re.groupindex.keys() else "clock"


def is_stamp(cell: str) -> bool:
    return kind_of(cell) in ("date", "number")


def shows_time_of_day(cell: str) -> bool:
    """Whether the cell is a stamp of any time but midnight, which is how some programs write a plain date."""
    match = is_stamp(cell) and _match(cell[: gap[0]] if (gap := _interval_gap(cell)) else cell)
    parts = match.groupdict() if match else {}
    return any(int(parts.get(name) or 0) for name in ("hour", "minute", "epoch", "fraction"))


def offset_in(header: str) -> float | None:
    """The offset that a header such as `Date Time, GMT+02:00` states."""
    found = re.search(rf"(?<![a-z])(?:UTC|GMT)(?![a-z]) ?(?:{_OFFSET})?", header, re.IGNORECASE)
    if not found:
        return None
    seconds = int(found["zone_hour"] or 0) * HOUR + int(found["zone_minute"] or 0) * MINUTE
    return seconds if found["sign"] == "+" else -seconds


@dataclass(frozen=True)
class Stamps:
    """A column of stamps, before its date order and zone are settled."""

    dated: Mask
    days: NDArray[np.float32]
    """Days since 1970 under each of DATE_ORDERS; NaN where that gives no date."""
    seconds: Floats
    """Since midnight; NaN without a time of day, and infinite for an impossible one."""
    offsets: NDArray[np.float32]
    """NaN without a zone, and infinite for an abbreviation that doesn't settle it."""
    lengths: NDArray[np.float32]
    """The seconds of the interval that starts at the stamp; NaN for an instant."""

    @classmethod
    def unknown(cls, count: int) -> Self:
        days = np.full((count, len(DATE_ORDERS)), np.nan, np.float32, order="F")
        offsets, lengths = (np.full(count, np.nan, np.float32) for _ in range(2))
        return cls(np.zeros(count, bool), days, np.full(count, np.nan), offsets, lengths)

    def put(self, rows: slice | Ints, stamps: "Stamps") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(stamps, field.name)

    def dated_only(self) -> "Stamps":
        """It takes over these stamps' memory."""
        dated = self.dated.copy()
        return Stamps(*(rewritten(own := getattr(self, field.name), own[dated]) for field in fields(self)))

    def at_clock(self, clock: "Stamps") -> "Stamps":
        """These dates, at the times of day in another column."""
        offsets = np.where(np.isnan(clock.offsets), self.offsets, clock.offsets)
        return Stamps(self.dated & ~np.isnan(clock.seconds), self.days, clock.seconds, offsets, clock.lengths)

    def until(self, end: "Stamps") -> "Stamps":
        """The intervals from these stamps to those, which may lack a date."""
        with np.errstate(invalid="ignore"):
            seconds = end.seconds - self.seconds - np.nan_to_num(end.offsets - self.offsets)
            days = np.fmin.reduce(np.abs(end.days - self.days), axis=1)  # A wrong date order makes a day a month.
            lengths = np.where(days > 0, seconds + DAY * days, seconds + DAY * (seconds < 0))
        return replace(self, lengths=np.where(np.isfinite(lengths), lengths, np.nan).astype(np.float32))


def parse_stamps(cells: NDArray[np.bytes_]) -> Stamps:
    """The cells are in UTF-8."""
    stamps = Stamps.unknown(len(cells))
    texts: NDArray[Any] = cells.astype(f"S{np.strings.str_len(cells).max(initial=1)}")
    letters: NDArray[Any] = texts.view(np.uint8).reshape(len(cells), -1)
    if letters.max() > 127:
        texts = np.strings.decode(texts, errors="ignore")
        letters = texts.view(np.uint32).reshape(len(cells), -1)
    for rows in _rows_by_shape(letters, texts.dtype):
        # One mistyped cell must not hide the others of its shape.
        samples = texts[rows[:: max(1, len(rows) // 5)]].astype(str).tolist()
        if matches := [match for match in map(_match, samples) if match]:
            _fill(stamps, rows, _Fields(max(matches, key=lambda match: _PATTERNS.index(match.re)), letters[rows]))
        elif gap := _interval_gap(samples[0]):
            _fill_intervals(stamps, rows, texts[rows].astype(str), gap)
    return stamps


def _rows_by_shape(letters: NDArray[Any], dtype: np.dtype[Any]) -> Iterator[Ints]:
    digits = letters - ord("0")
    shapes = (letters - digits * (digits < 10)).view(dtype).ravel()
    changes = np.append(True, shapes[1:] != shapes[:-1])
    shape_of_run = np.unique(shapes[changes], return_inverse=True)[1]
    shape_of_row = shape_of_run[changes.cumsum() - 1]
    order = shape_of_row.argsort(kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(shape_of_row[order])) + 1)


class _Fields:
    """The named parts of many cells of one shape."""

    def __init__(self, match: re.Match[str], letters: NDArray[Any]) -> None:
        self.text = {name: text for name, text in match.groupdict().items() if text}
        self._match = match
        self._letters = letters

    def __getitem__(self, name: str) -> Floats:
        start, end = self._match.span(name) if name in self.text else (0, 0)
        number = np.zeros(len(self._letters))
        for at in range(start, end):
            number = number * 10 + (self._letters[:, at] - 48.0)
        return number

    def year(self, name: str) -> Floats:
        year = self[name]
        return year + np.where(year < 70, 2000, 1900) if len(self.text[name]) == 2 else year

    def fraction(self, name: str = "fraction") -> Floats:
        return self[name] / 10.0 ** len(self.text.get(name, ""))


def _fill(stamps: Stamps, rows: Ints, parts: _Fields) -> None:
    if "epoch" in parts.text:
        days, seconds = np.divmod(parts["epoch"], DAY)
        stamps.days[rows] = days[:, None]
        stamps.seconds[rows] = seconds + parts.fraction() + parts.fraction("decimals")
        stamps.offsets[rows] = 0
    elif "serial" in parts.text:
        stamps.days[rows] = parts["serial"][:, None] - _SPREADSHEET_1970
        if "fraction" in parts.text:
            stamps.seconds[rows] = np.round(parts.fraction() * DAY)
    else:
        if "hour" in parts.text:
            stamps.seconds[rows] = _seconds(parts)
            stamps.offsets[rows] = _offsets(parts)
        if not {"a", "day"} & parts.text.keys():
            return
        stamps.days[rows] = _days_by_order(parts)
    stamps.dated[rows] = True


def _fill_intervals(stamps: Stamps, rows: Ints, texts: NDArray[np.str_], gap: tuple[int, int]) -> None:
    start, end = (
        parse_stamps(np.array([text[side].encode() for text in texts.tolist()]))
        for side in (slice(gap[0]), slice(gap[1], None))
    )
    intervals = start.until(end)
    stamps.put(rows, intervals)
    stamps.seconds[rows[np.isnan(intervals.lengths)]] = np.inf


def _days_by_order(parts: _Fields) -> Floats:
    if name := parts.text.get("month"):
        month = next(number for number, start in enumerate(_MONTHS, 1) if re.match(start, name, re.IGNORECASE))
        return _days(parts.year("year"), np.full_like(parts["day"], month), parts["day"])[:, None]
    a, b, c = parts["a"], parts["b"], parts["c"]
    if len(parts.text["a"]) == 4:
        return _days(a, b, c)[:, None]
    return np.column_stack([_days(parts.year("c"), b, a), _days(parts.year("c"), a, b), _days(parts.year("a"), b, c)])


def _days(year: Floats, month: Floats, day: Floats) -> Floats:
    months = ((year - 1900) * 12 + month - 1).astype(np.intp)
    first, following = (_MONTH_STARTS.take(months + shift, mode="clip") for shift in (0, 1))
    real = (year >= 1900) & (year < 2200) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(real, first + day - 1, np.nan)


def _seconds(parts: _Fields) -> Floats:
    hour, minute, second = parts["hour"], parts["minute"], parts["second"]
    if half := parts.text.get("half") or parts.text.get("half_first"):
        hour = np.where(hour > 12, hour, hour % 12 + 12 * (half.lower() in _AFTERNOON))
    seconds = hour * HOUR + minute * MINUTE + second + parts.fraction()
    return np.where((minute < 60) & (second <= 60) & (seconds <= DAY), seconds, np.inf)


def _offsets(parts: _Fields) -> Floats | float:
    if sign := parts.text.get("sign"):
        seconds = parts["zone_hour"] * HOUR + parts["zone_minute"] * MINUTE
        return np.where(seconds <= DAY, seconds if sign == "+" else -seconds, np.inf)
    if zone := parts.text.get("zone"):
        return _ZONE_HOURS.get(zone.upper(), np.inf) * HOUR
    return np.nan
