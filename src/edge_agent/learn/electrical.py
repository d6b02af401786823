"""Recognising a meter under another name: by its unit, its name or its readings."""

import re
from collections.abc import Collection, Mapping
from functools import partial

import numpy as np

from edge_agent.learn.validation import correlation
from edge_agent.table import Floats, Ints, Table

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
_COPY_CORRELATION = 0.995
_COUNTER_CORRELATION = 0.9
_SUM_ERROR = 0.02
_FEWEST_ROWS = 10


def words_of(name: str) -> list[str]:
    """In lower case, each with and without its closing digits."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())
    return words + [word.rstrip("0123456789") for word in words]


def has_word(name: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, words_of(name)))


def is_electrical(name: str, unit: str | None = None) -> bool:
    """Judged by the unit, or without one by the words of the name."""
    if unit:
        return bool(_ELECTRICAL_UNIT.fullmatch(unit.strip().lower()))
    has = partial(has_word, name)
    is_sure = has(_SURE_WORD) or name.lower().endswith("current")
    return not has(_NOT_METERED) and (is_sure or (has(_LIKELY_WORD) and not has(_OTHER_QUANTITY)))


def meter_in_disguise(
    table: Table, name: str, target: str, rows: Ints, related: Mapping[str, Collection[str]]
) -> str | None:
    """Why the sensor is the meter under another name; None if it is not."""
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


def parts_of(table: Table, names: list[str], target: str, rows: Ints) -> list[str]:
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
    return correlation(first, second) if np.isfinite(first + second).sum() >= _FEWEST_ROWS else 0.0


def is_kw(unit: str | None) -> bool:
    """Whether a meter in this unit can be billed. One with no unit is taken to be in kW."""
    return not unit or unit.lower() in ("kw", "kva")
