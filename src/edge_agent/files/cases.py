"""Observed cases for a network: a row for each case, and a column for each node that was ever observed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from edge_agent.bayes.named import Variable
from edge_agent.bayes.network import MISSING
from edge_agent.core.errors import UserError
from edge_agent.files.names import find
from edge_agent.files.numbers import parse_number
from edge_agent.files.opening import open_sheets
from edge_agent.files.options import Note, ignore
from edge_agent.files.sheets import Sheet
from edge_agent.table import Ints

_UNKNOWN = ("", "?", "-", "*", "na", "n/a", "#n/a", "nan", "null", "unknown")
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


def read_cases(path: Path, variables: Sequence[Variable], note: Note = ignore, encoding: str | None = None) -> Ints:
    """A (cases, nodes) array of codes. A cell holds a state, a reading for a node with edges, or nothing."""
    sheet, header, columns = _find_header(path, variables, encoding)
    if unused := [name for column, name in enumerate(header) if name and column not in columns.values()]:
        note(f"{sheet.name}: These columns are not nodes, and are left out: {', '.join(unused)}.")
    code = cache(_code)
    cases, in_body = [], False
    for row, line in sheet.rows():
        if row == header:
            in_body = True
        elif in_body and row and row[0].casefold().rstrip(":") in _SUMMARIES and 0 not in columns.values():
            note(f"{sheet.name}: The row {row[0]!r} is not a case, and is left out.")
        elif in_body and any(row):
            cells = [*row, *[""] * len(header)]
            try:
                if any(row[len(header) :]):
                    raise UserError("This row has more cells than the header. Put quotes around a cell with a comma.")
                cases.append([code(own, cells[columns[own]]) if own in columns else MISSING for own in variables])
            except UserError as error:
                raise sheet.error(str(error), line) from None
    observed = [case for case in cases if max(case) > MISSING]
    if not observed:
        raise sheet.error("There are no cases. Add a row for each below the header.")
    return np.array(observed)


def _find_header(
    path: Path, variables: Sequence[Variable], encoding: str | None
) -> tuple[Sheet, list[str], dict[Variable, int]]:
    """The first row that names the most nodes, and where it has them. Cases need no stamps to tell the separator."""
    best: tuple[Sheet, list[str], dict[Variable, int]] | None = None
    for opened in open_sheets(path, None, encoding):
        for sheet in (replace(opened, separator=separator) for separator in dict.fromkeys(f"{opened.separator},;\t|")):
            with suppress(UserError):
                for row in sheet.head[:30]:
                    columns = {own: row.index(name) for own in variables if (name := find(own.name, row))}
                    if len(set(columns.values())) > (len(best[2]) if best else 0):
                        best = sheet, row, columns
    if best is None:
        names = ", ".join(own.name for own in variables[:30])
        raise UserError(f"{path}: No header names a node. Head each column with one of: {names}.")
    sheet, header, columns = best
    for column in columns.values():
        if header.count(header[column]) > 1:
            raise sheet.error(f"Two columns are named {header[column]!r}. Remove one.")
    return best


def _code(variable: Variable, cell: str) -> int:
    same_letters = [state for state in variable.states if state.casefold() == cell.casefold()]
    if same_letters:
        return variable.code(same_letters[0] if len(same_letters) == 1 else cell)
    if cell.casefold() in _UNKNOWN:
        return MISSING
    if variable.edges is None or not any(map(str.isdigit, cell)) or not (number := parse_number(cell)):
        return variable.code(cell)
    if number.with_point != number.with_comma and "," in cell:
        raise UserError(f"{cell!r} could be {number.with_comma:g} or {number.with_point:g}. Write it as one of those.")
    return variable.code_of_reading(number.with_point)
