"""Commands for the models that a site trains itself."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_agent.cli.options import site_option
from edge_agent.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from edge_agent.daemon.shelf import Shelf


def _shelf(site_file: Path, name: str | None, kind: str | None = None) -> "Shelf":
    from edge_agent.daemon.shelf import Shelf
    from edge_agent.site import load_site

    site = load_site(site_file)
    own = [key for key, recipe in site.models.items() if not recipe.file and kind in (None, recipe.kind)]
    name = own[0] if name is None and len(own) == 1 else name
    if name not in own:
        what = f"self-trained {kind} model" if kind else "self-trained model"
        raise UserError(f"{site_file}: Name a {what}. {did_you_mean(name or '', own)}")
    shelf = Shelf(site.site.state_dir, name)
    if not shelf.current.exists():
        raise UserError(f"The model {name!r} has not been trained yet. `health` says what it waits for.")
    return shelf


@click.command("rollback")
@site_option
@click.argument("name", required=False)
def rollback_command(site_file: Path, name: str | None) -> None:
    """Go back to a self-trained model's previous version."""
    from edge_agent.models.kinds import load

    shelf = _shelf(site_file, name)
    shelf.roll_back()
    click.echo(f"{shelf.name} is now model {load(shelf.current).id}. A running daemon takes it up within a minute.")


@click.command("edges")
@site_option
@click.argument("name", required=False)
def edges_command(site_file: Path, name: str | None) -> None:
    """Print the site-file line that pins the intervals a model found."""
    from edge_agent.models.energy.model import EnergyModel
    from edge_agent.models.kinds import load

    shelf = _shelf(site_file, name, "energy")
    model = load(shelf.current)
    if not isinstance(model, EnergyModel):
        raise UserError(f"The model {shelf.name!r} has not been trained as an energy model yet.")
    click.echo(f"edges = {[float(edge) for edge in model.edges]}")
