"""`edge-agent import` and `export`."""

import dataclasses
import shlex
import sys
from collections.abc import Collection
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_agent.cli.console import note, progress_bar, show
from edge_agent.cli.history import (
    end_option,
    known_sensors,
    open_history,
    parse_span,
    require_sensors,
    sensors_option,
    start_option,
)
from edge_agent.cli.options import EXISTING_FILE, site_option
from edge_agent.cli.reading import read_files, read_options
from edge_agent.core.errors import UserError
from edge_agent.files.options import ReadOptions

if TYPE_CHECKING:
    from edge_agent.history.store import History
    from edge_agent.history.transfer import Ranges
    from edge_agent.models.listings import Listing
    from edge_agent.site import Site
    from edge_agent.table import Table


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=EXISTING_FILE, metavar="FILE...")
@site_option
@click.option("--dry-run", is_flag=True, help="Show what would be stored, and store nothing.")
@click.option("--replace", is_flag=True, help="Replace what earlier imports stored for these sensors and times.")
@click.option("--replace-measured", is_flag=True, help="Replace the daemon's own readings too.")
@click.option("--force", is_flag=True, help="Store values even if they are far off those in the history.")
@read_options
def import_command(
    files: tuple[Path, ...],
    site_file: Path,
    dry_run: bool,
    replace: bool,
    replace_measured: bool,
    force: bool,
    reading: ReadOptions,
) -> None:
    """Add files to the site's history. `imports` lists and undoes them."""
    from edge_agent.files.scratch import on_disk
    from edge_agent.files.site_units import require_units
    from edge_agent.history.importing import Replace
    from edge_agent.history.transfer import import_table

    site, history = open_history(site_file)
    click.get_current_context().with_resource(on_disk(history.state_dir))
    table = read_files(files, reading, site.site.timezone, site.all_sensors, ranges={})  # Applied below.
    require_units(table, site.units)
    table = _with_sums(dataclasses.replace(table, units=site.units), site)
    ranges = {name: sensor.range for name, sensor in site.all_sensors.items()}
    source = ", ".join(click.format_filename(file.name) for file in files)
    rule = Replace(replace_measured, site.site.period) if replace or replace_measured else None
    with progress_bar() as progress:
        added = import_table(
            history,
            table,
            ranges,
            note,
            progress,
            source=source,
            replace=rule,
            dry_run=dry_run,
            force=force,
            site_zone=site.site.timezone,
        )
    if dry_run:
        show([_contents(table, ranges)])
    click.echo(
        f"{'Would add' if dry_run else 'Added'} {added.new:,} values from {len(table):,} rows; "
        f"{added.same:,} were already stored."
    )
    if added.replaced or added.removed:
        done = "Would replace {:,} values, and remove" if dry_run else "Replaced {:,} values, and removed"
        click.echo(f"{done.format(added.replaced)} {added.removed:,} that lay between or just after them.")
    if added.number:
        _check_meter(site, history, table.columns, table.times[0], table.times[-1])
        site_name = shlex.quote(click.format_filename(site_file))
        click.echo(f"To undo it: edge-agent imports --undo {added.number} -c {site_name}")


def _with_sums(table: "Table", site: "Site") -> "Table":
    """With each `sum` sensor that has no column, where all of its parts have one."""
    import numpy as np

    from edge_agent.files.scratch import kept

    columns, intervals = dict(table.columns), dict(table.intervals)
    for name in site.derived():
        sensor = site.all_sensors[name]
        if sensor.sum and name not in columns and all(part in columns for part in sensor.parts):
            columns[name] = kept(
                reduce(np.add, (columns[part] * (-1 if part in sensor.minus else 1) for part in sensor.parts))
            )
            if sensor.sum[0] in intervals:
                intervals[name] = intervals[sensor.sum[0]]
    return dataclasses.replace(table, columns=columns, intervals=intervals)


def _check_meter(site: "Site", history: "History", changed: Collection[str], start: float, end: float) -> None:
    from edge_agent.core.times import format_time
    from edge_agent.daemon.meter import check_again

    meter = site.meter
    if meter and meter in changed and (spans := check_again(history, site, meter, start, end)):
        hours = sum(span.end - span.start for span in spans) / 3600
        note(
            f"{hours:,.1f} hours of {meter} look wrong, from {format_time(spans[0].start, site.site.timezone)} on, and "
            "stay out of training and billing. `exclude` lists them. If they are real, run `trust-meter --from TIME`."
        )


def _contents(table: "Table", ranges: "Ranges") -> "Listing":
    import numpy as np

    from edge_agent.core.times import format_time
    from edge_agent.models.listings import Listing

    rows: list[tuple[object, ...]] = []
    for name in (name for name in table.columns if name in ranges):
        low, high = ranges[name] or (-np.inf, np.inf)
        kept = (table.columns[name] >= low) & (table.columns[name] <= high)
        values, times = table.columns[name][kept], table.times[kept]
        if len(values):
            first, last = (format_time(time, table.zone) for time in times[[0, -1]])
            sizes = values.min(), values.mean(), values.max()
            rows.append((name, f"{len(values):,}", first, last, *sizes, table.units.get(name)))
    header = ("Sensor", "Values", "First", "Last", "Lowest", "Mean", "Highest", "Unit")
    return Listing("Dry run: nothing was stored", header, rows)


@click.command("imports")
@site_option
@click.option("--undo", type=click.IntRange(1, 1 << 62), metavar="NUMBER", help="Take a listed import out again.")
def imports_command(site_file: Path, undo: int | None) -> None:
    """List the imports, or undo one. What it replaced comes back."""
    from edge_agent.core.times import format_time
    from edge_agent.models.listings import Listing

    site, history = open_history(site_file)
    if undo:
        undone = [each for each in history.imports() if each.id == undo]
        with progress_bar() as progress:
            history.undo_import(undo, progress)
        for each in undone:
            _check_meter(site, history, each.sensors, each.start, each.end)
        click.echo(f"Import {undo} is undone.")
    rows = []
    for each in history.imports():
        made, first, last = (format_time(time // 1, site.site.timezone) for time in (each.time, each.start, each.end))
        rows.append((each.id, made, each.source, first, last, ", ".join(each.sensors)))
    header = ("Number", "Imported", "Files", "First row", "Last row", "Sensors")
    show([Listing("Imports" if rows else "There is no import to undo.", header, rows)])


@click.command("export")
@site_option
@start_option
@end_option
@sensors_option
def export_command(site_file: Path, start: str | None, end: str | None, sensors: tuple[str, ...]) -> None:
    """Print the site's history as a tidy table."""
    from edge_agent.files.writer import write_table
    from edge_agent.history.transfer import read_in_parts

    site, history = open_history(site_file)
    zone = site.site.timezone
    require_sensors(sensors, known_sensors(site, history))
    names = sensors or history.sensors() or site.all_sensors
    for index, part in enumerate(read_in_parts(history, names, *parse_span(start, end, zone, float("inf")), zone)):
        write_table(part, sys.stdout, header=not index)
    if history.met_damage:
        raise UserError(
            f"{history.state_dir}: part of the history is damaged, and is missing above. "
            "The daemon sets the file aside and salvages the rest within a minute of running."
        )
