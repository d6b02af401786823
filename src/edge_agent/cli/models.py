"""Training a model, looking at it, and predicting with it."""

import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_agent.cli.console import note, progress_bar, show
from edge_agent.cli.history import use_state
from edge_agent.cli.options import EXISTING_FILE, NEW_FILE, optional_site_option
from edge_agent.cli.reading import read_files, read_options
from edge_agent.core.errors import UserError, did_you_mean, naming
from edge_agent.files.options import ReadOptions

if TYPE_CHECKING:
    from edge_agent.learn.card import Card
    from edge_agent.models.base import Model
    from edge_agent.table import Table

_RECIPE_OPTIONS: dict[str, dict[str, Any]] = {
    "target": {"metavar": "COLUMN[,COLUMN]", "help": "What to predict."},
    "kind": {"type": str.lower, "metavar": "KIND", "help": "energy (the default), climate, sequence or outlook."},
    "inputs": {"metavar": "A,B", "help": "The sensors to learn from. Default: all that the kind may use."},
    "horizons": {"metavar": "0,15,60", "help": "Minutes ahead, up to 1440."},
    "edges": {"metavar": "A,B,C", "help": "The boundaries between intervals of demand. Default: found."},
    "classifier": {
        "type": click.Choice(["auto", "skdb", "nb", "tan", "kdb"], case_sensitive=False),
        "help": "Default: auto.",
    },
    "k": {"type": int, "help": "For kdb and skdb: the most other inputs that one depends on. Default: 2."},
    "intervals": {"type": click.Choice(["open", "width", "frequency"]), "help": "How to find edges. Default: open."},
    "interval_count": {"type": int, "help": "How many intervals to find. Default: 4."},
    "standby": {"type": float, "metavar": "KW", "help": "Find edges without each day's idle start and end, under KW."},
    "min_gain_ratio": {"type": float, "help": "Leave out the sensors whose gain ratio is at or under this."},
}


def recipe_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of a recipe. Those given reach the command as the one dict `settings`, for `make_recipe`."""

    @functools.wraps(command)
    def with_settings(pairs: Sequence[str], **others: Any) -> None:
        settings = {name: value for name in _RECIPE_OPTIONS if (value := others.pop(name)) is not None}
        for pair in pairs:
            key, equals, value = pair.partition("=")
            if not equals:
                raise UserError(f"--set {pair}: Write it as KEY=VALUE.")
            settings[key.strip().replace("-", "_")] = value.strip()
        command(settings=settings, **others)

    decorated = click.option(
        "--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Any other key of the model's table in a site file."
    )(with_settings)
    for name, details in reversed(_RECIPE_OPTIONS.items()):
        decorated = click.option(f"--{name.replace('_', '-')}", **details)(decorated)
    return decorated


@click.command("train")
@click.argument("sources", nargs=-1, metavar="FILE... | [NAME]")
@optional_site_option
@click.option("-o", "--out", type=NEW_FILE, metavar="MODEL", help="The model file to write.")
@recipe_options
@read_options
def train_command(
    sources: Sequence[str], site_file: Path | None, out: Path | None, settings: dict[str, Any], reading: ReadOptions
) -> None:
    """Train a model on files, or on a site's history.

    With -c SITE and no --out, the site's own model NAME is replaced, as it is each night. Without NAME, all are.
    """
    if out and not out.parent.is_dir():
        raise UserError(f"{out}: There is no folder {out.parent}.")
    if site_file:
        _train_site(site_file, sources, out, settings, reading.timezone)
        return
    if not sources:
        raise UserError("Name the files to train on, or a site with -c.")
    if not out:
        raise UserError("Name the model file to write with --out, such as --out energy.npz.")
    paths = [EXISTING_FILE.convert(source, None, click.get_current_context()) for source in sources]
    _train_files([Path(str(path)) for path in paths], out, settings, reading)


def _train_files(paths: Sequence[Path], out: Path, settings: dict[str, Any], reading: ReadOptions) -> None:
    from edge_agent.learn.context import Context
    from edge_agent.models import kinds

    if out.exists() and any(out.samefile(path) for path in paths):
        raise UserError(f"{out}: The model would replace its own data. Give --out another name.")
    recipe = kinds.make_recipe(**settings)
    table = read_files(paths, reading, names=recipe.required_columns())
    with naming(*paths), progress_bar() as progress:
        model = kinds.train(table, recipe, Context(progress))
    model.save(out)
    _report(model, out)


def _train_site(
    site_file: Path, names: Sequence[str], out: Path | None, settings: dict[str, Any], zone: str | None
) -> None:
    from dataclasses import replace

    from edge_agent.learn.context import Context
    from edge_agent.models import kinds
    from edge_agent.site import load_site
    from edge_agent.training.job import Job, history_of, run

    site = use_state(load_site(site_file))
    for name in names:
        if name not in site.models:
            raise UserError(f"{site_file}: There is no model {name!r}. {did_you_mean(name, site.models)}")
    if out and not names and "target" in settings:
        recipes = [kinds.make_recipe(**settings)]
    else:
        names = names or [name for name, recipe in site.models.items() if not recipe.file]
        recipes = [site.models[name] for name in names]
    if not recipes:
        raise UserError(f"{site_file}: The site trains no model of its own. Give --target and --out to train one.")
    if out:
        if len(recipes) > 1:
            raise UserError(f"--out takes one model. Name it: {', '.join(names)}.")
        own = recipes[0].training_settings()
        (job,) = Job.for_each(site, {out.stem: kinds.make_recipe(**{**own, **settings})}).values()
        job = replace(job, zone=zone or site.site.timezone)
        with naming(f"{site_file}, its history"), progress_bar() as progress:
            model = kinds.train(history_of(job), job.recipe, Context(progress, job.related))
        model.save(out)
        _report(model, out)
        return
    if settings or zone or any(recipe.file for recipe in recipes):
        raise UserError("Give --out. Only a model that the site trains itself, with its own settings, is replaced.")
    for name, job in Job.for_each(site, dict(zip(names, recipes, strict=True))).items():
        with naming(f"{site_file}, the history for {name!r}"), progress_bar() as progress:
            if (ended := run(job, progress)).result != "trained":
                raise UserError(ended.detail)
        _report(kinds.load(job.store.current), job.store.current)


def _report(model: "Model", path: Path) -> None:
    from edge_agent.models.listings import card_listings

    show(
        [
            *card_listings(model.card, model.id),
            *(each for each in model.describe() if each.title in ("Intervals", "Left out")),
        ]
    )
    note(f"Wrote {path}.")


@click.command("predict")
@click.argument("model_file", metavar="MODEL", type=NEW_FILE)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=EXISTING_FILE)
@read_options
def predict_command(model_file: Path, files: Sequence[Path], reading: ReadOptions) -> None:
    """Print one CSV row per input row and horizon."""
    import numpy as np

    from edge_agent.files.writer import precision_of, write_columns
    from edge_agent.models.kinds import load

    model = load(model_file)
    card = model.card
    table = read_files(files, reading, card.trained_zone, names=card.sensors)
    model = model.bound_to(table.columns, table.zone)
    pieces = model.predict_in_pieces(with_every_input(table, model.card, files[0]))
    precision = precision_of(table.times)
    for number, (times, by_horizon) in enumerate(pieces):
        columns = {"horizon_min": np.tile(list(by_horizon), len(times))}
        for name in list(by_horizon[card.horizons[0]]):
            columns[name] = np.stack([own.pop(name) for own in by_horizon.values()], axis=1).ravel()
        stamps = np.repeat(times, len(by_horizon))
        write_columns(stamps, table.zone, columns, sys.stdout, header=not number, precision=precision)


def with_every_input(table: "Table", card: "Card", file: Path) -> "Table":
    """The file's table, with the model's inputs that it lacks as missing."""
    absent = [name for name in card.inputs if name not in table.columns]
    if absent and len(absent) == len(card.inputs):
        raise UserError(
            f"{file}: None of the model's inputs is a column. It reads {', '.join(card.inputs)}. "
            "Match them with --rename."
        )
    if absent:
        note(f"These inputs are not columns, and count as missing: {', '.join(absent)}.")
    return table.select((*table.columns, *absent))


@click.command("show")
@click.argument("model_file", metavar="MODEL", type=NEW_FILE)
def show_command(model_file: Path) -> None:
    """Print a model's structure, intervals, training period and scores."""
    from edge_agent.models.kinds import load
    from edge_agent.models.listings import card_listings

    model = load(model_file)
    show([*card_listings(model.card, model.id), *model.describe()])
