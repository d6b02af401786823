"""From a column's cells to its readings."""

from dataclasses import dataclass

import numpy as np

from edge_agent.files.body import Cells
from edge_agent.files.numbers import Number, parse_number, proven_marks
from edge_agent.files.options import Note, counted
from edge_agent.files.sheets import Sheet
from edge_agent.files.units import is_unit, plain
from edge_agent.table import Floats, Ints


@dataclass(frozen=True)
class Column:
    name: str
    unit: str | None
    cells: Cells
    parsed: list[Number | None]
    """Each of the cells' distinct texts; None where it is no reading."""

    @classmethod
    def of(cls, name: str, unit: str | None, cells: Cells) -> "Column":
        parsed = [parse_number(text) for text in cells.texts]
        units = {number.unit for number in parsed if number and number.unit}
        # Letters after a number are a unit if they are a known one, or if every number has them.
        if len(units) > 1 or any(number and not number.unit and np.isfinite(number[0]) for number in parsed):
            odd = {unit for unit in units if not is_unit(unit)}
            parsed = [None if number and number.unit in odd else number for number in parsed]
        return cls(name, unit, cells, parsed)

    def is_text(self, rows: slice | Ints = slice(None)) -> bool:
        """Whether words outnumber readings."""
        if self.cells.codes is None:
            return False
        codes = self.cells.codes[rows]
        is_word = np.array([*(number is None for number in self.parsed), False])
        is_reading = np.array([*(number is not None and number[0] == number[0] for number in self.parsed), False])
        return bool(is_word[codes].sum() > is_reading[codes].sum() + (~np.isnan(self.cells.numbers[rows])).sum())


@dataclass(frozen=True)
class ColumnReader:
    sheet: Sheet
    lines: Ints
    marks: set[str]
    """The decimal marks that the file proves."""
    chosen_mark: str | None
    note: Note

    def read(self, column: Column, name: str, rows: slice | Ints) -> tuple[Floats, str | None]:
        """The readings in those rows, and their unit."""
        values, unit = column.cells.numbers[rows], column.unit
        if column.cells.codes is not None:
            present, first, codes = np.unique(column.cells.codes[rows], return_index=True, return_inverse=True)
            texts, lines = list(column.cells.texts), self.lines[rows]
            found = [
                (column.parsed[code], texts[code], int(lines[row]))
                for code, row in zip(present, first, strict=True)
                if code >= 0
            ]
            is_coded = codes >= len(present) - len(found)
            codes = codes[is_coded] - (len(present) - len(found))
            values[is_coded] = self._values(name, found)[codes]
            unit = self._unit(name, found) or unit
            if words := [(line, text) for number, text, line in found if number is None]:
                count, (line, text) = np.array([number is None for number, *_ in found])[codes].sum(), min(words)
                self.note(
                    f"{name!r}: {counted(count, 'cell')} of text taken as missing, first on line {line} ({text[:40]!r})."
                )
        if (infinite := np.isinf(values)).any():
            values[infinite] = np.nan
            self.note(f"{name!r}: {counted(int(infinite.sum()), 'infinite value')} taken as missing.")
        return values, unit

    def _values(self, name: str, found: list[tuple[Number | None, str, int]]) -> Floats:
        numbers = [number or Number(np.nan, np.nan) for number, *_ in found]
        with_point, with_comma = np.array([number[:2] for number in numbers]).reshape(-1, 2).T
        either = [found[index][1:] for index in np.flatnonzero((with_point != with_comma) & ~np.isnan(with_point))]
        if not either:
            return np.asarray(with_point)
        # A point is a decimal mark unless the file shows otherwise. A comma has to be proved.
        with_commas = [cell for cell in either if "," in cell[0]]
        text, line = min(with_commas or either, key=lambda cell: cell[1])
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

    def _unit(self, name: str, found: list[tuple[Number | None, str, int]]) -> str | None:
        with_units = sorted((line, text, number.unit) for number, text, line in found if number and number.unit)
        if not with_units:
            return None
        _, first_text, unit = with_units[0]
        if others := {other for *_, other in with_units if other != unit}:
            for line, text, other in with_units:
                if other in others and plain(other) != plain(unit):
                    raise self.sheet.error(f"{name!r} mixes units: {first_text!r} and {text!r}. Use one.", line)
        return unit
