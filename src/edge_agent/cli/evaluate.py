"""`edge-agent evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_agent.cli.console import progress_bar
from edge_agent.cli.data import load_table, name_of_data, optional_site
from edge_agent.cli.models import recipe_options
from edge_agent.cli.options import EXISTING_FILE, json_option, optional_site_option
from edge_agent.cli.reading import read_options
from edge_agent.cli.reports import check_report, present, report_option, write_report
from edge_agent.core.errors import UserError, naming
from edge_agent.files.options import ReadOptions

if TYPE_CHECKING:
    from edge_agent.learn.recipe import Recipe
    from edge_agent.site import Site
    from edge_agent.tariff.settings import TariffSettings


@click.command("evaluate")
@click.argument("sources", nargs=-1, metavar="FILE... | [NAME]")
@optional_site_option
@recipe_options
@click.option("--test-from", metavar="DATE", help="The first test day. Default: the last fifth of the days.")
@click.option("--day", metavar="DATE", help="The test day to show in full. Default: the most varied one.")
@click.option("--limit", type=float, metavar="KW", help="Also replay a tariff with this limit over the test days.")
@click.option("--window", metavar="DURATION", help="The tariff's billing block. Default: 15m.")
@click.option("--failures", is_flag=True, help="Also print the scores with each sensor dead in turn.")
@click.option("--paper", is_flag=True, help="Also print the energy paper's study.")
@report_option
@json_option
@read_options
def evaluate_command(
    sources: Sequence[str],
    site_file: Path | None,
    settings: dict[str, Any],
    test_from: str | None,
    day: str | None,
    limit: float | None,
    window: str | None,
    failures: bool,
    paper: bool,
    report: Path | None,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Train on earlier days, and score on later ones beside the baselines.

    With -c SITE, the settings are those of the site's model NAME, and the data is its history unless files are given.
    """
    from edge_agent.analysis.evaluation import evaluate
    from edge_agent.analysis.report.evaluation import chapters
    from edge_agent.models.kinds import make_recipe

    site = optional_site(site_file)
    names = [source for source in sources if site and source in site.models]
    context = click.get_current_context()
    files = [Path(str(EXISTING_FILE.convert(source, None, context))) for source in sources if source not in names]
    check_report(report, (*files, site_file))
    if site and (names or "target" not in settings):
        settings = _settings_of_model(site, names) | settings
    recipe = make_recipe(**settings)
    columns = recipe.required_columns()
    tariff = _tariff(site, recipe, limit, window)
    table = load_table(files, site, reading, columns)
    source = name_of_data(files, site_file)

    with naming(*files or (site_file,)), progress_bar() as progress:
        evaluation = evaluate(
            table,
            recipe,
            test_from,
            day=day,
            tariff=tariff,
            alerts=site.alerts if site else None,
            related=site.related() if site else None,
            progress=progress,
        )
        progress("Preparing the results", 0.8)
        results = evaluation.to_dict() if as_json else chapters(evaluation, source, paper=paper, failures=failures)
        everything = chapters(evaluation, source) if report else []
    if report:
        write_report(report, f"Evaluation of {', '.join(recipe.target)}", table, everything)
    present(results)


def _tariff(site: "Site | None", recipe: "Recipe", limit: float | None, window: str | None) -> "TariffSettings | None":
    """The site's tariff if it bills the target, with the options over it."""
    from edge_agent.models import kinds
    from edge_agent.tariff.settings import with_options

    meter = recipe.target[0]
    own = site.tariff_of(meter) if site and kinds.get(recipe.kind).predicts_demand else None
    if not own and limit is None and window:
        raise UserError("--window is for replaying a tariff. Give its limit too, with --limit KW.")
    tariff = with_options(own, meter, limit=limit, window=window)
    return tariff if tariff and tariff.has_limit else None


def _settings_of_model(site: "Site", names: Sequence[str]) -> dict[str, Any]:
    from edge_agent.models import kinds

    names = names or [name for name, recipe in site.models.items() if kinds.get(recipe.kind).is_trained]
    if len(names) > 1:
        raise UserError(f"Name one model to evaluate: {', '.join(names)}.")
    return site.models[names[0]].training_settings() if names else {}
