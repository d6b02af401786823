"""What a user can tell the reader about their files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Note = Callable[[str], None]
"""Gets each sentence about what was dropped or assumed."""

Edge = Literal["start", "end"]
"""Of an interval."""

DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = {"point": ".", "comma": ","}


def ignore(_: str) -> None:
    pass


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class ReadOptions:
    timezone: str | None = None
    """The clock of stamps without an offset, and the zone of the table."""
    assumed_timezone: str | None = None
    """A site's or a model's zone, for use where no `timezone` is given."""
    date_order: str | None = None
    """One of DATE_ORDERS, for dates that don't show theirs."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """New names, by `COLUMN` or `FILE:COLUMN`."""
    conversions: Mapping[str, str] = field(default_factory=dict)
    """The unit that a column is in, by its old or new name."""
    words: Mapping[str, float] = field(default_factory=dict)
    """The number that each word in a cell stands for."""
    decimal: str | None = None
    """One of DECIMAL_MARKS, for numbers such as 1,234."""
    encoding: str | None = None
    """For text that is not UTF-8, UTF-16 or Windows-1252."""
    time_column: str | None = None
    sheet: str | None = None
    """The only sheet to read of a workbook."""
    interval_start: bool = False
    """Whether each row is an interval that starts at its stamp."""
    interval_end: bool = False
    """Whether each row is an interval that ends at its stamp. Energy per step is taken so without it."""
    subtractions: Mapping[str, str] = field(default_factory=dict)
    """The column to subtract from each, such as export from import, by their new names."""
    step: float | None = None
    """Seconds between the rows of the table. Without it there is a row for every stamp."""
    max_age: float | None = None
    """Seconds that a sample stands for. Without it, the step of its own file."""
