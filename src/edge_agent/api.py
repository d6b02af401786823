"""The library: the commands' jobs, one call each.

Imports happen inside the functions, because the daemon imports this package too and must not pay for them.
"""

import warnings
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from edge_agent.analysis.evaluation import Evaluation
    from edge_agent.analysis.sensors import Selection
    from edge_agent.files.tables import Data
    from edge_agent.learn.recipe import Recipe
    from edge_agent.models.base import Model
    from edge_agent.table import Table

File = str | PathLike[str]


def read(files: "Data", **options: Any) -> "Table":
    """Files or a DataFrame as one table. The options are those of `ReadOptions`. What is assumed is a warning."""
    from edge_agent.files.tables import as_table

    return as_table(files, **options)


def train(data: "Data", target: str | Sequence[str], *, timezone: str | None = None, **settings: Any) -> "Model":
    """Train a model. The settings are the keys of a site file's `[models.NAME]`, such as `kind` and `edges`."""
    from edge_agent.models import kinds

    recipe = kinds.make_recipe(target=target, **settings)
    return kinds.train(_table(data, timezone, recipe), recipe)


def load(file: File) -> "Model":
    """Read and check a model file, or a risk network in TOML."""
    from edge_agent.models import kinds

    return kinds.load(file)


def evaluate(
    data: "Data",
    target: str | Sequence[str],
    *,
    test_from: date | str | None = None,
    day: date | str | None = None,
    limit: float | None = None,
    timezone: str | None = None,
    **settings: Any,
) -> "Evaluation":
    """Train on the earlier days, and score on the later ones beside the baselines. A `limit` tests the peak warning."""
    from edge_agent.analysis import evaluation
    from edge_agent.models import kinds
    from edge_agent.tariff.settings import with_options

    recipe = kinds.make_recipe(target=target, **settings)
    tariff = with_options(None, recipe.required_columns()[0], limit=limit)
    return evaluation.evaluate(_table(data, timezone, recipe), recipe, test_from, day=day, tariff=tariff)


def outlook(
    history: "Data",
    target: str,
    *,
    plan: "Data | None" = None,
    start: date | str | float | None = None,
    hours: float | None = None,
    step: str | timedelta = "15m",
    what_if: str | Sequence[str] = (),
    limit: float | None = None,
    price: float | str | None = None,
    nameplates: Mapping[str, float] | None = None,
    past_plans: "Data | None" = None,
    timezone: str | None = None,
) -> "pd.DataFrame":
    """The demand of each step: `expected`, and `q10` to `q90`. Its `attrs` have each day's total.

    `plan` has the columns that are known in advance, named as in `history`.
    Rows of `history` from `start` on are ignored.
    """
    from edge_agent.analysis.planning import make_outlook
    from edge_agent.core.errors import UserError
    from edge_agent.core.settings import validate
    from edge_agent.core.times import parse_duration, to_seconds
    from edge_agent.files.tables import as_table
    from edge_agent.models.load.settings import LoadSettings
    from edge_agent.tariff.settings import with_options

    if isinstance(what_if, Mapping):
        raise UserError('Give what_if as text, such as "lamps=on@16:00-22:00", or as a list of such texts.')
    table = as_table(history, timezone, [target])
    found = make_outlook(
        table,
        target,
        parse_duration(step) if isinstance(step, str) else step.total_seconds(),
        plan=None if plan is None else _table(plan, table.zone),
        start=None if start is None else to_seconds(start, table.zone),
        hours=hours,
        changes=[what_if] if isinstance(what_if, str) else what_if,
        past_plans=None if past_plans is None else _table(past_plans, table.zone),
        loads={name: validate(LoadSettings, {"kw": kw}) for name, kw in (nameplates or {}).items()},
        tariff=with_options(None, target, limit=limit, price=price),
    )
    for warning in found.warnings():
        warnings.warn(warning, stacklevel=2)
    return found.to_pandas()


def select_sensors(data: "Data", *, timezone: str | None = None, **options: Any) -> "Selection":
    """Which sensors to keep, and which of them stands in for each of the rest."""
    from edge_agent.analysis import sensors
    from edge_agent.core.errors import require_known

    require_known(options, sensors.select_sensors.__kwdefaults__ or (), "option")
    return sensors.select_sensors(_table(data, timezone), **options)


def loads(data: "Data", target: str, *, timezone: str | None = None) -> "pd.DataFrame":
    """A row for each switch or level: its `kw` at full level with `low` and `high`, and its `kwh`. NaN is unknown.

    `attrs["other_kwh"]` is what they leave of the meter `target`.
    """
    from edge_agent.analysis.loads import find_loads
    from edge_agent.files.tables import as_table

    return find_loads(as_table(data, timezone, [target]), target).to_pandas()


def query(
    network: File, target: str, evidence: Mapping[str, str | float | None] | None = None, *, horizon: int | None = None
) -> dict[str, float]:
    """The exact probability of each state of a node, in a TOML, BIF or XMLBIF network or a textbook energy model."""
    from edge_agent.core.errors import UserError, path_of
    from edge_agent.models import exchange
    from edge_agent.models.readings import is_absent

    if evidence is not None and not hasattr(evidence, "items"):
        raise UserError("Give the evidence as a dict, with a state or a reading for each node.")
    given = {} if evidence is None else {name: None if is_absent(each) else each for name, each in evidence.items()}
    return exchange.query(path_of(network, "a network or a saved model"), target, given, horizon=horizon)


def _table(data: "Data", timezone: str | None, recipe: "Recipe | None" = None) -> "Table":
    from edge_agent.files.tables import as_table

    return as_table(data, timezone, (*recipe.target, *(recipe.inputs or ())) if recipe else ())
