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
_ELECTRICAL_WORD = re.compile(
    r"[km]?(w|wh|va|vah|varh)|kvar|watts?|amps?|amperes?|volts?|voltage|current|power|energy|electri\w*|pf|cosphi"
    r"|phase[abc]?|meter|submeter|mains|grid|demand|consumption|[iuvp]?l[123]|a?power|aenergy|[iv]rms"
)
_OTHER_WORD = re.compile(
    r"screen|curtain|temp\w*|humid\w*|rh|m2|m²|m3|sqm|radiation|irradiance|water|gas|flow|wind|rain|co2|ph|ec|light|lux"
    r"|heat|heating|cooling|vent|setpoint|position|state|status|stage|growth|weather"
)
_CERTAIN_WORD = re.compile(r"kw|kwh|kva|kvar|amps|volts")
_ROWS_COMPARED = 20_000
_COPY_CORRELATION = 0.995
_COUNTER_CORRELATION = 0.9
_GIVE_AWAY_SHARE = 0.9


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
    if any(map(_CERTAIN_WORD.fullmatch, words)) and not {"m2", "m²"} & set(words):
        return True
    return any(map(_ELECTRICAL_WORD.fullmatch, words)) and not any(map(_OTHER_WORD.fullmatch, words))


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
        weakest = sorted(sensors, key=lambda name: -ratios[name])[MAX_SENSORS:]
        left_out |= dict.fromkeys(weakest, f"{MAX_SENSORS} others have higher gain ratios")
    return Choice([name for name in sensors if name not in left_out], left_out, ratios, notes)


def _meter_in_disguise(
    table: Table, name: str, target: str, rows: Ints, related: Mapping[str, Collection[str]]
) -> str | None:
    if name in related.get(target, ()):
        return f"it comes from the same meter as {target}"
    if is_electrical(name, table.units.get(name)):
        return "it is an electrical reading"
    values, demand = table.columns[name], table.columns[target]
    # A switch may explain all of the demand and still be no meter, so a copy must have many levels.
    if len(np.unique(values[rows])) > 10 and abs(_correlation(values[rows], demand[rows])) > _COPY_CORRELATION:
        return f"it gives {target} away, being a scaled copy of it"
    rows = rows[rows > 0]
    rises = values[rows] - values[rows - 1]
    rates = np.where(rises >= 0, rises / (table.times[rows] - table.times[rows - 1]), np.nan)  # A counter may reset.
    is_counter = (rises < 0).sum() < 0.05 * (rises > 0).sum()
    if is_counter and max(_correlation(rates, demand[rows - lag]) for lag in (0, 1)) > _COUNTER_CORRELATION:
        return f"it gives {target} away, being its running total"
    return None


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
