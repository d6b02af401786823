"""Finding the rows of a vendor's register list, among its titles, headings and sheets."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge_agent.core.errors import UserError
from edge_agent.files.names import loose
from edge_agent.files.opening import open_sheets
from edge_agent.files.sheets import Sheet
from edge_agent.sources.modbus.settings import parse_reference
from edge_agent.sources.profiles.register_words import role_of, type_of

MAX_BYTES = 5_000_000
MAX_ROWS = 10_000
_UNUSED = re.compile(r"(reserved|reserve|spare|unused|notused)\d*")
_BLANKS = ("", "-", "--", "---", "–", "—", "/", "n/a", "na", "none")
_TOTALS = ("total", "totals", "grandtotal", "sum")
_WRITE_ONLY = ("w", "wo", "write", "writeonly")
_WIDEST = 4  # The registers of one value.


@dataclass(frozen=True)
class RegisterRow:
    sheet: Sheet
    line: int
    cells: dict[str, str]
    """By role. Empty cells are left out."""
    headers: dict[str, str]
    heading_table: str | None
    """The table that the sheet's name, or the heading above, speaks of."""

    @property
    def reading(self) -> str:
        text = unicodedata.normalize("NFKC", self.cells.get("name", "")).lower()
        return re.sub(r"[\W_]+", "_", text).strip("_")

    @property
    def address_role(self) -> str:
        """A reference says the most, so its column wins over a plain address."""
        roles = [role for role in ("address", "number", "offset") if role in self.headers]
        return next((role for role in roles if reference_in(self.cells.get(role, ""))), roles[0])

    @property
    def address(self) -> str:
        return self.cells.get(self.address_role, "")


def read_rows(path: Path) -> list[RegisterRow]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path}: A register list is at most {MAX_BYTES // 1_000_000} MB.")
        sheets = open_sheets(path, None, None)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    rows = []
    for sheet in sheets:
        for row in _rows_of(sheet, sheet.name.removeprefix(str(path)).removeprefix(", sheet")):
            rows.append(row)
            if len(rows) > MAX_ROWS:
                raise sheet.error(f"A register list has at most {MAX_ROWS:,} rows. Keep those that you need.")
    if not rows:
        raise UserError(f"{path}: No registers were found. They need a header row such as: Name, Address, Type.")
    return rows


def _rows_of(sheet: Sheet, title: str) -> Iterator[RegisterRow]:
    columns: dict[str, int] = {}
    headers: dict[str, str] = {}
    above: list[RegisterRow] = []
    table, next_line = _heading_table(title), 1
    for cells, last_line in sheet.rows():
        line, next_line = next_line, last_line + 1
        if found := _columns(cells):
            columns, headers = found, {role: cells[column] for role, column in found.items()}
            continue
        own = {role: cells[i] for role, i in columns.items() if i < len(cells) and cells[i].lower() not in _BLANKS}
        if type_of(own.get("second type", "")) and not type_of(own.get("type", "")):
            own["type"], own["second type"] = own["second type"], own.get("type", "")
        filled = [cell for cell in cells if cell]
        if len(filled) == 1 and not reference_in(filled[0]):
            table = _heading_table(filled[0]) or table
        elif own:
            row = RegisterRow(sheet, line, own, headers, table)
            unused = _UNUSED.fullmatch(loose(row.reading)) or loose(own.get("access", "")) in _WRITE_ONLY
            is_total = bool(filled) and loose(filled[0]) in _TOTALS and _sums_up(row, above)
            if not is_total and (type_of(own.get("type", "")) or any(map(str.isdigit, row.address))):
                above.append(row)
                if not unused:
                    yield row


def _sums_up(row: RegisterRow, above: Sequence[RegisterRow]) -> bool:
    """A meter may have a register that is called Total. That has a type, or an address, like those above it."""
    if not above or "type" in row.cells:
        return False
    if "type" in above[-1].cells:
        return True
    *addresses, own = (int(each.address) if re.fullmatch(r"\d{1,9}", each.address) else 0 for each in (*above, row))
    return own == sum(addresses) > max(addresses) + _WIDEST


def _heading_table(text: str) -> str | None:
    tables = re.findall(r"(holding|input)[ _]?reg|(coil)|(discrete)|^\W*(holding|input)\W*$", text.lower())
    return "".join(tables[0]) if len(tables) == 1 else None


def _columns(cells: Sequence[str]) -> dict[str, int] | None:
    """The column of each role, if this is a header row."""
    roles = sorted((*role, column) for column, cell in enumerate(cells) if (role := role_of(cell)))
    columns = {role: column for role, _, column in reversed(roles)}
    types = [column for role, _, column in roles if role == "type"]
    if len(types) > 1:  # Beside "Data type", a plain "Type" may name the table.
        columns["second type"] = types[1]
    return columns if "name" in columns and columns.keys() & {"address", "number", "offset"} else None


def split_address(cell: str) -> tuple[str, str | None]:
    """The first address of a cell such as 40001-40002, 40,001 or 40001.3, and the bit after its point."""
    text = re.split(r"(?<=\w)\s*[-–~/]|\.\.", cell.lower().removeprefix("'"))[0].strip()
    if re.fullmatch(r"[1-9]\d{0,2}[,.'\u2019\s]\d{3}(\.00?)?", text):
        return re.sub(r"\D", "", re.sub(r"\.00?$", "", text)), None
    found = re.fullmatch(r"(.{2,}?|\d)[.,:](\d\d?)", text)
    return (found[1], found[2]) if found else (text, None)


def reference_in(cell: str) -> tuple[str, int] | None:
    digits = split_address(cell)[0]
    if prefixed := re.fullmatch(r"([134])[x:] ?(\d{1,5})", digits):
        digits = prefixed[1] + prefixed[2].zfill(5)
    return parse_reference(digits)
