"""Finding a kind's code by its name, so that a site imports only the kinds that it runs.

A kind is a package with three modules: `recipe` has `RECIPE`, `model` has `MODEL`, and `training` has
`train(table, recipe, context)`. A kind that is written by hand rather than trained has no `training`, and
its `model` has `read(path)`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from edge_agent.errors import UserError, did_you_mean
from edge_agent.models import file
from edge_agent.models.base import Card, Model
from edge_agent.models.recipe import FIRST_TRAINING_AFTER, Recipe
from edge_agent.progress import Progress, silent
from edge_agent.settings import validate
from edge_agent.table import Table
from edge_agent.times import DAY

PUBLIC_KINDS = ("energy", "climate", "sequence", "risk")
_ADVICE_KINDS = ("peak", "load")


@dataclass(frozen=True)
class Context:
    """What training may know beyond the data and the recipe."""

    progress: Progress = silent
    related: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each sensor, those that tell the same story: what it is derived from, or shares a meter with."""
    previous: Model | None = None
    """The model being replaced, when the daemon retrains."""
    unattended: bool = False
    """The daemon is training, and will do so again."""


class NotEnoughData(UserError):
    """Training can't give a sound model yet. The daemon records more and tries again."""


def require_first_days(sensor: str, readings: int, step: float) -> None:
    """Refuse until the readings cover about as many days as a first unattended training needs."""
    if (readings + 1) * step < 0.95 * FIRST_TRAINING_AFTER:
        recorded, needed = readings * step / DAY, FIRST_TRAINING_AFTER / DAY
        raise NotEnoughData(f"{sensor} has {recorded:.1f} days of readings. Training needs {needed:g}.")


def module(kind: object, name: str) -> ModuleType:
    if kind in _ADVICE_KINDS:
        return import_module(f"edge_agent.advice.{kind}.{name}")
    if kind not in PUBLIC_KINDS:
        raise UserError(f"There is no model kind {kind!r}. {did_you_mean(str(kind), PUBLIC_KINDS)}")
    return import_module(f"edge_agent.models.{kind}.{name}")


def recipe_type(kind: object) -> type[Recipe]:
    return cast(type[Recipe], module(kind, "recipe").RECIPE)


def make_recipe(kind: str = "energy", **options: Any) -> Recipe:
    """A checked recipe from options, where None means the default."""
    given = {name: value for name, value in options.items() if value is not None}
    return validate(recipe_type(kind), {"kind": kind, **given})


def train(table: Table, recipe: Recipe, context: Context | None = None) -> Model:
    if recipe.kind == "risk":
        raise UserError("A risk network is written, not trained. Refine it with `edge-agent refine`.")
    if not recipe.target:
        raise UserError("Name the column to predict with --target.")
    table.require((*recipe.target, *(recipe.inputs or ())))
    model = cast(Model, module(recipe.kind, "training").train(table, recipe, context or Context()))
    model.card = model.card.model_copy(update={"recipe": recipe.as_json()})
    return model


def load(path: str | PathLike[str]) -> Model:
    """Read and check a model file, or a risk network in TOML."""
    path = Path(path)
    if path.suffix.lower() == ".toml":
        return cast(Model, module("risk", "model").read(path))
    metadata, arrays = file.read(path)
    try:
        card = validate(Card, metadata["card"])
        return cast(Model, module(card.kind, "model").MODEL.restore(card, metadata["model"], arrays))
    except (ValueError, LookupError, TypeError) as error:
        raise file.damaged(path, error) from None
