"""The data of a command that takes either files or a site's history."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from edge_agent.cli.history import use_state
from edge_agent.cli.reading import read_files
from edge_agent.core.errors import UserError
from edge_agent.files.options import ReadOptions

if TYPE_CHECKING:
    from edge_agent.history.store import History
    from edge_agent.site import Site
    from edge_agent.table import Table


def optional_site(path: Path | None) -> "Site | None":
    if not path:
        return None
    from edge_agent.site import load_site

    return load_site(path)


def load_table(
    files: Sequence[Path],
    site: "Site | None",
    reading: ReadOptions,
    names: Iterable[str],
    since: "Callable[[History], float]" = lambda _: -inf,
) -> "Table":
    """The files if there are any, and else the site's history from `since` on, without its excluded spans."""
    if not site:
        if not files:
            raise UserError("Give one or more files, or a site with -c.")
        return read_files(files, reading, names=names)
    if files:
        ranges = {name: sensor.range for name, sensor in site.all_sensors.items()}
        table = read_files(files, reading, site.site.timezone, (*site.all_sensors, *names), ranges)
    else:
        from edge_agent.history.store import History

        with History(use_state(site).site.state_dir) as history:
            zone = reading.timezone or site.site.timezone
            table = history.read(list(site.all_sensors), since(history), zone=zone, for_training=True)
        if not len(table):
            raise UserError(
                f"{site.site.state_dir}: There is no history yet. Run the site, or use `edge-agent import`."
            )
    return replace(table, units={**table.units, **site.units})


def name_of_data(files: Sequence[Path], site_file: Path | None) -> str:
    if not files:
        return f"the history of {site_file}"
    if len(files) < 3:
        return " and ".join(file.name for file in files)
    return f"{files[0].name} and {len(files) - 1} more files"
