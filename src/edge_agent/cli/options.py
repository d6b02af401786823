"""Options that several commands take."""

from pathlib import Path

import click

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)

site_option = click.option(
    "-c", "--config", "site_file", type=EXISTING_FILE, required=True, metavar="SITE", help="The site file."
)
optional_site_option = click.option(
    "-c",
    "--config",
    "site_file",
    type=EXISTING_FILE,
    metavar="SITE",
    help="Use this site's history and settings.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
