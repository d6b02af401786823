"""Which sensors are worth maintaining, and which of them stands in for each of the others."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from edge_agent.analysis import dependence, series
from edge_agent.analysis.dependence import Pair
from edge_agent.analysis.stand_ins import StandIn, StandInFitter
from edge_agent.core.errors import UserError
from edge_agent.core.progress import Progress, silent, stage
from edge_agent.core.times import DAY
from edge_agent.learn.electrical import is_electrical
from edge_agent.learn.outliers import without_outliers
from edge_agent.table import Table, Tabular

if TYPE_CHECKING:
    import pandas as pd

MAX_SENSORS = 200
MAX_PERMUTATIONS = 100_000
ERROR_RATIO = 1 / 3


@dataclass(frozen=True)
class Selection(Tabular):
    """Every sensor is either in `keep` or a key of `stand_ins`."""

    keep: list[str]
    stand_ins: dict[str, StandIn]
    pairs: list[Pair]
    pinned: list[str]
    unjudged: dict[str, str]
    """Sensors kept because nothing can be said of them, each with the reason."""
    outliers: dict[str, int]
    """How many readings of a sensor were set aside."""
    used_by: dict[str, list[str]]
    """The models that read a sensor."""
    days: int
    permutations: int

    @property
    def redundant(self) -> dict[str, str]:
        """Each sensor that can go, and the one that stands in for it."""
        return {name: found.stand_in for name, found in self.stand_ins.items()}

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each sensor."""
        import pandas as pd

        rows: list[tuple[object, ...]] = [(name, True, None, np.nan) for name in self.keep]
        rows += [(name, False, found.stand_in, found.error) for name, found in self.stand_ins.items()]
        return pd.DataFrame(rows, columns=["sensor", "keep", "stand_in", "error"]).set_index("sensor")

    def to_dict(self) -> dict[str, Any]:
        """What `edge-agent sensors --json` prints."""
        errors = {name: found.error for name, found in self.stand_ins.items()}
        return {"keep": self.keep, "redundant": self.redundant, "errors": errors} | asdict(self)


def select_sensors(
    table: Table,
    *,
    keep: Iterable[str] = (),
    error_ratio: float = ERROR_RATIO,
    permutations: int = 0,
    used_by: Mapping[str, Sequence[str]] | None = None,
    progress: Progress = silent,
) -> Selection:
    """Choose a small set of sensors from which each of the others can be estimated.

    `keep` pins sensors. A stand-in must depend on its sensor and, on held-out days, have at most `error_ratio` of
    the error of a guess from the time of day. `permutations` swaps the default test for the textbook one.
    """
    if not (isinstance(keep, Iterable) and isinstance(error_ratio, Real) and isinstance(permutations, Integral)):
        raise UserError("Give `keep` as a list of names, `error_ratio` as a number, and `permutations` as a count.")
    pinned = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    _check(table, pinned, error_ratio, permutations)
    unjudged = {name: reason for name in table.columns if (reason := _why_unjudged(table, name))}
    judged = table.select(name for name in table.columns if name not in unjudged)

    pairs = dependence.measure_pairs(judged, permutations=permutations, progress=stage(progress, 0, 0.5))
    options = _good_stand_ins(judged, pairs, error_ratio, stage(progress, 0.5, 1))
    options = [option for option in options if option.sensor not in pinned]
    kept = _smallest_cover(list(table.columns), options)
    best_last = sorted(options, key=lambda option: -option.rmse)
    best = {option.sensor: option for option in best_last if option.stand_in in kept}
    outliers = {
        name: int(np.isnan(without_outliers(values)).sum() - np.isnan(values).sum())
        for name, values in judged.columns.items()
    }
    return Selection(
        keep=[name for name in table.columns if name in kept],
        stand_ins={name: best[name] for name in table.columns if name not in kept},
        pairs=pairs,
        pinned=pinned,
        unjudged=unjudged,
        outliers={name: count for name, count in outliers.items() if count},
        used_by={name: list(models) for name, models in (used_by or {}).items() if name in table.columns},
        days=len(np.unique(table.days())),
        permutations=permutations,
    )


def _check(table: Table, pinned: list[str], error_ratio: float, permutations: int) -> None:
    table.require(pinned)
    if len(table) < dependence.MIN_ROWS or len(table.columns) < 2:
        raise UserError(
            f"Comparing sensors takes at least 2 of them and {dependence.MIN_ROWS} rows. "
            f"The data has {len(table.columns)} and {len(table)}."
        )
    if len(table.columns) > MAX_SENSORS:
        raise UserError(
            f"There are {len(table.columns)} sensors, and at most {MAX_SENSORS} can be compared at once. "
            "Name a group of them with --only."
        )
    if not 0 < error_ratio < 1:
        raise UserError(f"The error ratio must lie between 0 and 1, and {error_ratio} doesn't.")
    if permutations and not 20 <= permutations <= MAX_PERMUTATIONS:
        raise UserError(f"The number of permutations must be from 20 to {MAX_PERMUTATIONS}. 1000 is usual.")


def _why_unjudged(table: Table, name: str) -> str | None:
    values = table.columns[name]
    if np.isfinite(values).sum() < dependence.MIN_ROWS:
        return "too few readings"
    return None if series.varies(values) else "constant"


def _good_stand_ins(table: Table, pairs: list[Pair], error_ratio: float, progress: Progress) -> list[StandIn]:
    fitter = StandInFitter(table)
    if table.times[-1] - table.times[0] < 2.5 * DAY:
        error_ratio /= 3  # Over so short a time, two unrelated slow signals can follow each other by chance.
    # A meter follows its loads, but neither replaces the other: loads and forecasts are learned from the two together.
    is_meter = {name: is_electrical(name, table.units.get(name)) for name in table.columns}
    related = [pair for pair in pairs if pair.dependent and is_meter[pair.a] == is_meter[pair.b]]
    candidates = [way for pair in related for way in ((pair.a, pair.b), (pair.b, pair.a))]
    good = []
    for done, (sensor, stand_in) in enumerate(candidates):
        progress("Trying stand-ins", done / len(candidates))
        found = fitter.fit(sensor, stand_in)
        if found and found.error_ratio <= error_ratio:
            good.append(found)
    return good


def _smallest_cover(names: list[str], options: list[StandIn]) -> set[str]:
    """Greedy set cover. Only a kept sensor stands in, so errors never add up along a chain."""
    covers = {name: {name: 0.0} for name in names}
    for option in options:
        covers[option.stand_in][option.sensor] = option.error_ratio + 1 - option.coverage

    def uncovered(kept: Iterable[str]) -> set[str]:
        return set(names).difference(*(covers[name] for name in kept))

    replaceable = {option.sensor for option in options}
    kept = [name for name in names if name not in replaceable]
    while left := uncovered(kept):
        gains = {name: [cost for other, cost in covers[name].items() if other in left] for name in names}
        kept.append(max(names, key=lambda name: (len(gains[name]), -sum(gains[name]))))
    for name in kept.copy():
        if not uncovered(other for other in kept if other != name):
            kept.remove(name)
    return set(kept)
