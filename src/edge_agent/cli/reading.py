"""The options of every command that reads users' files."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_agent.cli.console import note
from edge_agent.files.options import DATE_ORDERS, DECIMAL_MARKS, ReadOptions

if TYPE_CHECKING:
    from edge_agent.table import Table


def read_files(
    paths: Sequence[Path],
    options: ReadOptions,
    site_zone: str | None = None,
    names: Iterable[str] = (),
    ranges: Mapping[str, tuple[float, float] | None] | None = None,
) -> "Table":
    """The files as one table, whose columns take the spelling of `names`. Notes go to standard error."""
    from edge_agent.files.names import match_columns
    from edge_agent.files.reader import read_tables

    options = replace(options, assumed_timezone=site_zone)
    return match_columns(read_tables(paths, options, note, ranges), names)


def _pairs(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        column, _equals, value = (part.strip() for part in text.rpartition("="))
        if not column or not value:
            raise click.BadParameter(f"Write {text!r} as {option.metavar}.")
        pairs[column] = value
    return pairs


def _numbers(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    return {word: click.FLOAT(text, option, context) for word, text in _pairs(context, option, texts).items()}


def _seconds(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    from edge_agent.core.times import parse_duration

    return None if text is None else parse_duration(text)


_OPTIONS = [
    click.option("--timezone", metavar="ZONE", help="The zone of times without an offset, such as Europe/Madrid."),
    click.option("--date-order", type=click.Choice(DATE_ORDERS), help="How to read a date such as 01/02/2027."),
    click.option(
        "--decimal", type=click.Choice(list(DECIMAL_MARKS)), help="The decimal mark, for a number such as 1,234."
    ),
    click.option("--encoding", metavar="NAME", help="For text that is not UTF-8, UTF-16 or Windows-1252."),
    click.option("--time-column", metavar="COLUMN", help="The column with the times."),
    click.option("--sheet", metavar="NAME", help="Read only this sheet of a workbook."),
    click.option(
        "--rename",
        "renames",
        metavar="COLUMN=NAME",
        multiple=True,
        callback=_pairs,
        help="Rename a column. Repeatable.",
    ),
    click.option(
        "--convert",
        "conversions",
        metavar="COLUMN=UNIT",
        multiple=True,
        callback=_pairs,
        help="Convert a column to °C, kW or m/s from F, K, W, Wh or kWh (per step), Wh-total, kWh-total, km/h, mph "
        "or knots, or by a factor such as x0.1. Repeatable.",
    ),
    click.option(
        "--word",
        "words",
        metavar="WORD=NUMBER",
        multiple=True,
        callback=_numbers,
        help="Read a word in the cells as a number, such as Auto=2. Repeatable.",
    ),
    click.option(
        "--subtract",
        "subtractions",
        metavar="COLUMN=OTHER",
        multiple=True,
        callback=_pairs,
        help="Subtract OTHER from COLUMN, such as export from import, and drop OTHER. Repeatable.",
    ),
    click.option("--interval-start", is_flag=True, help="Each row's time is the start of its interval."),
    click.option("--interval-end", is_flag=True, help="Each row's time is the end of its interval, as for a mean kW."),
    click.option("--step", metavar="DURATION", callback=_seconds, help="Take one row every DURATION, such as 5m."),
    click.option(
        "--max-age", metavar="DURATION", callback=_seconds, help="How long a sample holds when files are joined."
    ),
]


def read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reader's options, and pass them to the command as the one keyword `reading`."""

    @functools.wraps(command)
    def with_reading(**arguments: Any) -> None:
        options = ReadOptions(**{option.name: arguments.pop(option.name, None) for option in fields(ReadOptions)})
        command(reading=options, **arguments)

    for option in reversed(_OPTIONS):
        option(with_reading)
    return with_reading
