"""`edge-agent loads`."""

from pathlib import Path

import click

from edge_agent.cli.console import print_json, show
from edge_agent.cli.data import load_table, optional_site
from edge_agent.cli.options import EXISTING_FILE, json_option, optional_site_option
from edge_agent.cli.reading import read_options
from edge_agent.core.errors import UserError, naming
from edge_agent.files.options import ReadOptions


@click.command("loads")
@click.argument("files", nargs=-1, type=EXISTING_FILE, metavar="[FILE]...")
@optional_site_option
@click.option("--target", metavar="COLUMN", help="The main meter, in kW. Default: the site's meter.")
@json_option
@read_options
def loads_command(
    files: tuple[Path, ...], site_file: Path | None, target: str | None, as_json: bool, reading: ReadOptions
) -> None:
    """Say what each device draws, from the steps that it makes in the main meter."""
    from edge_agent.analysis.loads import find_loads

    site = optional_site(site_file)
    meter = target or (site.meter if site else None)
    if not meter:
        raise UserError("Name the main meter with --target.")
    table = load_table(files, site, reading, [meter])
    with naming(*files or (site_file,)):
        found = find_loads(table, meter, site.loads if site else {}, site.related().get(meter, ()) if site else ())
    if as_json:
        print_json(found.to_dict())
    else:
        show([found.listing(site.label if site else str)])
