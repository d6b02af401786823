"""Commands for the models that a site trains itself."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_agent.cli.history import use_state
from edge_agent.cli.options import site_option
from edge_agent.core.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from edge_agent.training.job import Job


def _trained_job(site_file: Path, name: str | None, kind: str | None = None) -> "Job":
    from edge_agent.site import load_site
    from edge_agent.training.job import Job

    site = use_state(load_site(site_file))
    own = [key for key, recipe in site.models.items() if not recipe.file and kind in (None, recipe.kind)]
    name = own[0] if name is None and len(own) == 1 else name
    if name not in own:
        what = f"self-trained {kind} model" if kind else "self-trained model"
        raise UserError(f"{site_file}: Name a {what}. {did_you_mean(name or '', own)}")
    job = Job.for_each(site, {name: site.models[name]})[name]
    if not job.store.current.exists():
        raise UserError(f"The model {name!r} has not been trained yet. `health` says what it waits for.")
    return job


@click.command("rollback")
@site_option
@click.argument("name", required=False)
def rollback_command(site_file: Path, name: str | None) -> None:
    """Go back to a self-trained model's previous version."""
    from edge_agent.models.kinds import load

    job = _trained_job(site_file, name)
    store = job.store
    if not store.previous.exists():
        raise UserError(f"The model {store.name!r} has no previous version in {store.state_dir}.")
    previous = load(store.previous)
    if previous.card.recipe != job.recipe.as_json():
        raise UserError(
            f"{site_file}: The previous version of {store.name!r} has other settings, so the daemon would not run it. "
            f"Put the old settings back under [models.{store.name}] first."
        )
    store.roll_back()
    click.echo(f"{store.name} is now model {previous.id}. A running daemon takes it up within a minute.")


@click.command("edges")
@site_option
@click.argument("name", required=False)
def edges_command(site_file: Path, name: str | None) -> None:
    """Print the edges that a model found, as a line for the site file."""
    from edge_agent.models.energy.model import EnergyModel
    from edge_agent.models.kinds import load

    store = _trained_job(site_file, name, "energy").store
    model = load(store.current)
    if not isinstance(model, EnergyModel):
        raise UserError(f"The model {store.name!r} has not been trained as an energy model yet.")
    click.echo(f"edges = {[float(edge) for edge in model.edges]}")
