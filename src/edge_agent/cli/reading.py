"""The options of every command that reads users' files."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_agent.cli.console import note
from edge_agent.files.options import ReadOptions

if TYPE_CHECKING:
    from edge_agent.table import Table


@dataclass(frozen=True)
class Reading:
    options: ReadOptions = ReadOptions()

    @property
    def timezone(self) -> str | None:
        return self.options.timezone

    def read(self, paths: Sequence[Path], site_zone: str | None = None, names: Iterable[str] = ()) -> "Table":
        """The files as one table, whose columns take the spelling of `names`. Notes go to standard error."""
        from edge_agent.files.names import match_columns
        from edge_agent.files.reader import read_tables

        options = replace(self.options, timezone=self.timezone or site_zone)
        return match_columns(read_tables(paths, options, note), names)


def read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reader's options, and pass them to the command as the one keyword `reading`."""

    @click.option("--timezone", metavar="ZONE")
    @click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]))
    @functools.wraps(command)
    def with_reading(timezone: str | None, date_order: str | None, **others: Any) -> None:
        command(reading=Reading(ReadOptions(timezone, date_order)), **others)

    return with_reading
