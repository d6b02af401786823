"""`edge-agent sensors`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_agent.cli.console import progress_bar
from edge_agent.cli.data import load_table, name_of_data, optional_site
from edge_agent.cli.options import EXISTING_FILE, json_option, optional_site_option
from edge_agent.cli.reading import read_options
from edge_agent.cli.reports import check_report, present, report_option, write_report
from edge_agent.core.errors import naming
from edge_agent.files.options import ReadOptions

if TYPE_CHECKING:
    from edge_agent.site import Site


@click.command("sensors")
@click.argument("files", nargs=-1, type=EXISTING_FILE, metavar="[FILE]...")
@optional_site_option
@click.option("--keep", multiple=True, metavar="A,B", help="Sensors to keep in any case.")
@click.option("--only", multiple=True, metavar="A,B", help="Compare just these sensors.")
@click.option(
    "--error-ratio",
    type=float,
    default=1 / 3,
    metavar="SHARE",
    help="The most error that a stand-in may have, as a share of a guess from the time of day. Default: 0.333.",
)
@click.option("--permutations", default=0, metavar="N", help="Use the textbook test, with N shuffles.")
@report_option
@json_option
@read_options
def sensors_command(
    files: tuple[Path, ...],
    site_file: Path | None,
    keep: tuple[str, ...],
    only: tuple[str, ...],
    error_ratio: float,
    permutations: int,
    report: Path | None,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Say which sensors to keep, and which stands in for each of the others."""
    from edge_agent.analysis.report.sensors import chapters
    from edge_agent.analysis.sensors import select_sensors

    check_report(report, (*files, site_file))
    site = optional_site(site_file)
    pinned, chosen = _split(keep), _split(only)
    table = load_table(files, site, reading, (*pinned, *chosen))
    table.require((*pinned, *chosen))
    if chosen:
        table = table.select((*chosen, *pinned))
    needed, used_by = _uses(site) if site else ([], {})
    pinned += [name for name in needed if name in table.columns]

    with naming(*files or (site_file,)), progress_bar() as progress:
        selection = select_sensors(
            table, keep=pinned, error_ratio=error_ratio, permutations=permutations, used_by=used_by, progress=progress
        )
    told = chapters(selection, table)
    if report:
        write_report(report, f"Sensor selection for {name_of_data(files, site_file)}", table, told)
    present(selection.to_dict() if as_json else told)


def _split(lists: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]


def _uses(site: "Site") -> tuple[list[str], dict[str, list[str]]]:
    """The sensors that the site can't do without, and the models that read each of the others."""
    from edge_agent.models import kinds
    from edge_agent.training.store import ModelStore

    needed = [*(site.tariff.sensors if site.tariff else ()), *site.loads]
    used_by: dict[str, list[str]] = {}
    for name, recipe in site.models.items():
        trained = ModelStore(site.site.state_dir, name).current
        card = kinds.load(recipe.file or trained).card if recipe.file or trained.exists() else None
        needed += card.targets if card else recipe.target
        for sensor in card.inputs if card else recipe.inputs or ():
            used_by.setdefault(sensor, []).append(name)
    return needed, used_by
