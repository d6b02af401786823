"""Which sensors an energy model learns from. Above all, `now` must not see the meter under another name."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from edge_agent.bayes.learning import count, entropy, gain_ratio, mutual_information
from edge_agent.models.energy.intervals import equal_frequency, label
from edge_agent.models.energy.recipe import EnergyRecipe
from edge_agent.table import Floats, Ints, Table

MAX_SENSORS = 48
"""Chosen by default. A site with more keeps those with the highest gain ratios."""

_ELECTRICAL_UNIT = re.compile(r"[kmg]?(w|wh|va|vah|var|varh)|[km]?[av]|hz")
# A sure word counts unless the name is of sunlight or of a switch. A likely word gives way to any other quantity.
_SURE_WORD = re.compile(r"kw|kwh|kva|kvar|watts?|amps?|amperes?|volts?|voltage|a?power|aenergy|[iv]rms|cosphi")
_NOT_METERED = re.compile(r"m2|m²|sqm|radiation|irradiance|state|status|switch|setpoint")
_LIKELY_WORD = re.compile(
    r"m?(w|wh|va)|k?(vah|varh)|current|energy|electri\w*|pf|phase[abc]?|meter|submeter|mains|grid|demand|consumption"
    r"|[iuvp]?l[123]"
)
_OTHER_QUANTITY = re.compile(
    r"screen|curtain|temp\w*|humid\w*|rh|m3|water|gas|flow|wind|rain|co2|ph|ec|lux|heat|vent|position|stage|growth"
)
_ROWS_COMPARED = 20_000
_COPY_CORRELATION = 0.995
_COUNTER_CORRELATION = 0.9
_SUM_ERROR = 0.02
_GIVE_AWAY_SHARE = 0.9
_RARE_SHARE = 0.05


class Choice(NamedTuple):
    sensors: list[str]
    left_out: dict[str, str]
    """Each with the reason."""
    gain_ratios: dict[str, float]
    notes: list[str]


def is_electrical(name: str, unit: str | None = None) -> bool:
    """Judged by the unit, or without one by the words of the name."""
    if unit:
        return bool(_ELECTRICAL_UNIT.fullmatch(unit.strip().lower()))
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[^\W_]+", spaced)
    words += [word.rstrip("0123456789") for word in words]

    def has(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, words))

    is_sure = has(_SURE_WORD) or spaced.endswith("current")
    return not has(_NOT_METERED) and (is_sure or (has(_LIKELY_WORD) and not has(_OTHER_QUANTITY)))


def choose(table: Table, recipe: EnergyRecipe, labels: Ints, related: Mapping[str, Collection[str]]) -> Choice:
    """The user's `inputs`, or every sensor that is not the meter in disguise."""
    target = recipe.target[0]
    known = np.flatnonzero(labels >= 0)
    rows = known[:: len(known) // _ROWS_COMPARED + 1]
    left_out, ratios, notes = {}, {}, []
    for name in dict.fromkeys(table.columns if recipe.inputs is None else recipe.inputs):
        if name == target:
            continue
        reason = _meter_in_disguise(table, name, target, rows, related) if recipe.inputs is None else None
        if reason or np.isnan(table.columns[name][known]).all():
            left_out[name] = reason or "it has no readings"
            continue
        values = table.columns[name][rows]
        if recipe.inputs is None and _is_rarely_read(values):
            left_out[name] = "it is rarely read"
            continue
        ratios[name] = gain_ratio(label(values, equal_frequency(values, 5)), labels[rows])
        if recipe.min_gain_ratio is not None and ratios[name] <= recipe.min_gain_ratio:
            left_out[name] = f"its gain ratio is {ratios[name]:.3f}"
        elif _gives_away(values, labels[rows]):
            notes.append(
                f"{name} alone gives the interval of {target} away. If it is computed from the meter, "
                "leave it out by listing the other inputs."
            )
    sensors = [name for name in ratios if name not in left_out]
    if recipe.inputs is None:
        parts = _parts_of(table, sensors[: 2 * MAX_SENSORS], target, rows)
        left_out |= dict.fromkeys(parts, f"it gives {target} away, being a term of its sum")
        sensors = [name for name in sensors if name not in parts]
        weakest = sorted(sensors, key=lambda name: -ratios[name])[MAX_SENSORS:]
        left_out |= dict.fromkeys(weakest, f"{MAX_SENSORS} others have higher gain ratios")
    return Choice([name for name in sensors if name not in left_out], left_out, ratios, notes)


def _is_rarely_read(values: Floats) -> bool:
    """Such as a weekly weighing, which would leave nearly every prediction `degraded`. A new sensor is not."""
    present = np.isfinite(values)
    return bool(present[present.argmax() :].mean() < _RARE_SHARE)


def _meter_in_disguise(
    table: Table, name: str, target: str, rows: Ints, related: Mapping[str, Collection[str]]
) -> str | None:
    if name in related.get(target, ()):
        return f"it comes from the same meter as {target}"
    if is_electrical(name, table.units.get(name)):
        return "it is an electrical reading"
    values, demand = table.columns[name], table.columns[target]
    if _has_many_levels(values[rows]) and abs(_correlation(values[rows], demand[rows])) > _COPY_CORRELATION:
        return f"it gives {target} away, being a scaled copy of it"
    rows = rows[rows > 0]
    rises = values[rows] - values[rows - 1]
    rates = np.where(rises >= 0, rises / (table.times[rows] - table.times[rows - 1]), np.nan)  # A counter may reset.
    is_counter = (rises < 0).sum() < 0.05 * (rises > 0).sum()
    if is_counter and max(_correlation(rates, demand[rows - lag]) for lag in (0, 1)) > _COUNTER_CORRELATION:
        return f"it gives {target} away, being its running total"
    return None


def _parts_of(table: Table, names: list[str], target: str, rows: Ints) -> list[str]:
    """The sensors that add up to the target, as phases and submeters do."""
    columns = {name: table.columns[name][rows] for name in names}
    columns = {name: own for name, own in columns.items() if _has_many_levels(own) and np.isnan(own).mean() < 0.1}
    matrix = np.column_stack([*columns.values(), table.columns[target][rows]])
    matrix = matrix[np.isfinite(matrix).all(axis=1)]
    if len(matrix) < 10 * matrix.shape[1] or not columns:
        return []
    terms, total = np.hsplit(matrix - matrix.mean(axis=0), [-1])
    factors = np.linalg.lstsq(terms, total)[0].ravel()
    matters = np.abs(factors) * terms.std(axis=0) > _SUM_ERROR * total.std()
    plain_sum = terms[:, matters].sum(axis=1)
    is_sum = _correlation(plain_sum, total.ravel()) > 1 - _SUM_ERROR**2 / 2
    return [name for name, is_term in zip(columns, matters, strict=True) if is_term and is_sum]


def _has_many_levels(values: Floats) -> bool:
    """A switch may explain all of the demand and still be no meter."""
    return len(np.unique(values)) > 10


def _correlation(first: Floats, second: Floats) -> float:
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < 10 or not (np.ptp(first[both]) and np.ptp(second[both])):
        return 0.0
    return float(np.corrcoef(first[both], second[both])[0, 1])


def _gives_away(values: Floats, labels: Ints) -> bool:
    """Whether fine bins of this one sensor leave almost no doubt about the interval."""
    bins = min(64, len(values) // 50 + 2)
    counts = count([label(values, equal_frequency(values, bins)), labels], [bins, int(labels.max()) + 1])
    doubt = entropy(counts.sum(axis=0)) if counts.any() else 0
    return doubt > 0.1 and mutual_information(counts) > _GIVE_AWAY_SHARE * doubt
