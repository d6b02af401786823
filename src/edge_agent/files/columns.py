"""From a column's cells to its readings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.units import same_unit
from edge_agent.files import scratch
from edge_agent.files.body import Cells
from edge_agent.files.numbers import Number, parse_number, proven_marks
from edge_agent.files.options import Note, counted
from edge_agent.files.sheets import Sheet
from edge_agent.files.units import is_unit
from edge_agent.table import Floats, Ints


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    unit: str | None
    cells: Cells
    parsed: list[Number | None]
    """Each of the cells' distinct texts; None where it is no reading."""

    @classmethod
    def of(cls, name: str, unit: str | None, cells: Cells, words: Mapping[str, float]) -> "Column":
        parsed = [
            Number(words[key], words[key]) if (key := text.casefold()) in words else parse_number(text)
            for text in cells.texts
        ]
        if len(texts := cells.texts.keys() - {""}) == 1 and re.fullmatch(r"\d+[A-Z]{2,}", texts.pop()):
            parsed = [None if each and each.unit and not is_unit(each.unit) else each for each in parsed]  # A name.
        units = {number.unit for number in parsed if number and number.unit}
        # Letters after a number are a unit if they are a known one, or if every number has them.
        if len(units) > 1 or any(number and not number.unit and np.isfinite(number[0]) for number in parsed):
            odd = {unit for unit in units if not is_unit(unit) or unit == "k"}
            parsed = [None if number and number.unit in odd else number for number in parsed]
        return cls(name, unit, cells, parsed)

    def rough_values(self) -> Floats:
        """The readings before the decimal mark is settled, which is enough to compare or count them."""
        if self.cells.codes is None:
            return self.cells.numbers
        texts = np.array([*(number.with_point if number else np.nan for number in self.parsed), np.nan])
        return np.where(self.cells.codes < 0, self.cells.numbers, texts[self.cells.codes])

    def is_text(self, rows: slice | Ints = slice(None)) -> bool:
        """Whether words outnumber readings."""
        if self.cells.codes is None:
            return False
        codes = self.cells.codes[rows]
        is_word = np.array([*(number is None for number in self.parsed), False])
        is_reading = np.array([*(number is not None and number[0] == number[0] for number in self.parsed), False])
        return bool(is_word[codes].sum() > is_reading[codes].sum() + (~np.isnan(self.cells.numbers[rows])).sum())


class _Text(NamedTuple):
    """A distinct text of a column, and where it first is."""

    line: int
    text: str
    number: Number | None


@dataclass(frozen=True)
class ColumnReader:
    sheet: Sheet
    lines: NDArray[np.int32]
    marks: set[str]
    """The decimal marks that the file proves."""
    chosen_mark: str | None
    note: Note

    def read(self, column: Column, name: str, rows: slice | Ints) -> tuple[Floats, str | None]:
        """The readings in those rows, and their unit."""
        values, unit = column.cells.numbers[rows], column.unit
        if column.cells.codes is not None:
            codes = column.cells.codes[rows]
            codes = codes[coded := codes >= 0]
            counts, firsts = np.bincount(codes), np.full(len(column.parsed), np.iinfo(np.int32).max, np.int32)
            np.minimum.at(firsts, codes, self.lines[rows][coded])
            texts, used, by_code = list(column.cells.texts), np.flatnonzero(counts), np.empty(len(counts))
            found = [_Text(int(firsts[code]), texts[code], column.parsed[code]) for code in used.tolist()]
            by_code[used] = self._values(name, found)
            values[coded] = by_code[codes]
            unit = self._unit(name, found) or unit
            self._note_words(name, found, counts[used])
        if (infinite := np.isinf(values)).any():
            values[infinite] = np.nan
            self.note(f"{name!r}: {counted(int(infinite.sum()), 'infinite value')} taken as missing.")
        if isinstance(rows, slice):
            return scratch.rewritten(column.cells.numbers, values), unit
        return scratch.kept(values), unit

    def _values(self, name: str, found: list[_Text]) -> Floats:
        numbers = [each.number or Number(np.nan, np.nan) for each in found]
        with_point, with_comma = np.array([number[:2] for number in numbers]).reshape(-1, 2).T
        either = [found[index] for index in np.flatnonzero((with_point != with_comma) & ~np.isnan(with_point))]
        if not either:
            return np.asarray(with_point)
        # A point is a decimal mark unless the file shows otherwise. A comma has to be proved.
        with_commas = [each for each in either if "," in each.text]
        line, text, _ = min(with_commas or either)
        marks = {self.chosen_mark} if self.chosen_mark else proven_marks(numbers) or self.marks
        if len(marks) > 1 or (with_commas and not marks):
            raise self.sheet.error(
                f"{text!r} in {name!r} may have a decimal mark or a thousands mark. "
                "Pass --decimal comma or --decimal point.",
                line,
            )
        if marks and not marks & set(text) and not self.chosen_mark:
            self.note(f"{name!r}: The mark in {text!r} was read as thousands, as the file's other numbers imply.")
        return np.asarray(with_comma if marks == {","} else with_point)

    def _unit(self, name: str, found: list[_Text]) -> str | None:
        by_unit = {each.number.unit: each for each in sorted(found, reverse=True) if each.number and each.number.unit}
        units = sorted(by_unit, key=by_unit.__getitem__)
        for unit in units:
            if not same_unit(unit, units[0]):
                first, other = by_unit[units[0]], by_unit[unit]
                raise self.sheet.error(f"{name!r} mixes units: {first.text!r} and {other.text!r}. Use one.", other.line)
        return units[0] if units else None

    def _note_words(self, name: str, found: list[_Text], counts: Ints) -> None:
        if words := [index for index, each in enumerate(found) if each.number is None]:
            line, text, _ = min(found[index] for index in words)
            cells = counted(int(counts[words].sum()), "cell")
            self.note(f"{name!r}: {cells} of text taken as missing, first on line {line} ({text[:40]!r}).")
