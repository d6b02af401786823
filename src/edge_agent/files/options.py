"""What a user can tell the reader about their files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

Note = Callable[[str], None]
"""Gets each sentence about what was dropped or assumed."""


def ignore(_: str) -> None:
    pass


@dataclass(frozen=True)
class ReadOptions:
    timezone: str | None = None
    """The clock of stamps without an offset, and the zone of the table."""
    date_order: str | None = None
    """"dmy", "mdy" or "ymd", for dates that don't show it."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """New names, by the column's name in the file."""
    conversions: Mapping[str, str] = field(default_factory=dict)
    """The unit that a column is in, by its old or new name."""
