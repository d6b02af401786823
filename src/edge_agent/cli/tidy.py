"""`edge-agent tidy`."""

import sys
from pathlib import Path

import click

from edge_agent.cli.options import EXISTING_FILE
from edge_agent.cli.reading import read_files, read_options
from edge_agent.files.options import ReadOptions


@click.command("tidy")
@click.argument("files", nargs=-1, required=True, type=EXISTING_FILE, metavar="FILE...")
@read_options
def tidy_command(files: tuple[Path, ...], reading: ReadOptions) -> None:
    """Print exports and spreadsheets as one tidy table."""
    from edge_agent.files.scratch import on_disk
    from edge_agent.files.writer import write_table

    with on_disk():
        write_table(read_files(files, reading), sys.stdout)
