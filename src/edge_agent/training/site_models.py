"""Which models a site runs. This is all that `check` needs beyond the site file."""

from dataclasses import dataclass

from edge_agent.advice import advisor
from edge_agent.core.errors import UserError, naming
from edge_agent.learn.recipe import Recipe
from edge_agent.models import kinds
from edge_agent.models.base import Model
from edge_agent.models.load.settings import full_levels
from edge_agent.site import Site


@dataclass(frozen=True)
class SiteModels:
    given: dict[str, Model]
    """The models given by `file`, loaded and checked against the site."""
    self_trained: dict[str, Recipe]
    """The rest, with those that the alerts need."""


def load_site_models(site: Site) -> SiteModels:
    given = {name: _load_given(name, recipe, site) for name, recipe in site.models.items() if recipe.file}
    own = {name: recipe for name, recipe in site.models.items() if name not in given}
    if site.meter and (site.tariff or site.energy_models):
        own |= advisor.recipes(site.meter, site.tariff_with_counter, full_levels(site.loads, site.units))
    return SiteModels(given, own)


def _load_given(name: str, recipe: Recipe, site: Site) -> Model:
    assert recipe.file
    model = kinds.load(recipe.file).bound_to(site.all_sensors, site.zone, recipe)
    card, place = model.card, f"models.{name}: {recipe.file}"
    if card.kind != recipe.kind:
        raise UserError(f'{place} is a model of another kind. Set kind = "{card.kind}".')
    if recipe.target and recipe.target != card.targets:
        raise UserError(f"{place} predicts {', '.join(card.targets)}. Name that as `target`, or leave `target` out.")
    settings = recipe.as_json()
    if unused := [key for key in settings.keys() - {"kind", "target", "file"} if settings[key] != card.recipe.get(key)]:
        raise UserError(
            f"{place} is already trained, so {', '.join(sorted(unused))} can't apply to it. "
            "Remove that, or remove `file` to let the site train its own model."
        )
    if undefined := [sensor for sensor in card.inputs if sensor not in site.all_sensors]:
        raise UserError(
            f"{place} needs sensors that the site file doesn't define: {', '.join(undefined)}. "
            "Add them under [sensors], or train the model without them."
        )
    with naming(place):
        model.predict({})  # A network that is too dense to answer loads like any other.
    return model
