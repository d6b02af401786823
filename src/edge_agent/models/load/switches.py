"""Which sensors tell a device's state: a switch, or a level such as 0 to 100%."""

import re
from collections.abc import Mapping
from itertools import combinations

import numpy as np

from edge_agent.learn.electrical import has_word, is_electrical, words_of
from edge_agent.table import Floats, Ints, Table

JUMP = 0.15
"""A change of this share of the full level, from one row to the next, is a switching."""
FEWEST_SWITCHINGS = 4

_DEVICE = re.compile(
    r"(lamp|light|led|pump|fan|heater|boiler|chiller|cooler|compressor|motor|generator|blower|relay|dimmer|charger)s?"
    r"|lighting|hps|chp|vfd|enrichment|dosing|(de)?humidifier"
)
_MEASURED = re.compile(
    r"temp\w*|t|tair|tout|humid\w*|rh\w*|dew\w*|radiation|irradiance|iglob|solar|sun\w*|par|ppfd|lux|illuminance|cloud\w*"
    r"|co2|voc|pm|ph|ec|pressure|flow|windsp\w*|direction|rain\w*|moisture|weight|visibility|price|tariff|setpoint"
    r"|count|devices|people|occup\w*|hour|minute|day|weekday|weekend|holiday|month|night|battery|soc|tank"
)
_NEVER_A_STATE = re.compile(r"temp\w*|pressure|flow|setpoint|hours?|intensity")
"""Even beside a device's name, as in `boiler_temperature`."""
_STATE = re.compile(r"on|state|status|switch|running|enabled")
_STATE_UNITS = ("", "%")
_HELD = 0.5
"""A level that nothing else marks as one repeats at least this share of its readings while it is on."""


def find_switches(table: Table, declared: Mapping[str, float | None]) -> dict[str, float]:
    """Each such column's full level. `declared` names those that the site file calls loads, with theirs if known."""
    found = {}
    for name, column in table.columns.items():
        values, unit = column[np.isfinite(column)], table.units.get(name, "")
        if len(values) and (name in declared or _is_state(name, unit, values)):
            found[name] = declared.get(name) or _full_level(values, unit)
    return found


def may_be_a_state(name: str, unit: str) -> bool:
    """Whether any readings could make `find_switches` take it. An on/off reading passes every test of values."""
    return _is_state(name, unit, np.array([0.0, 0, 1, 1, 1, 0]))


def _is_state(name: str, unit: str, values: Floats) -> bool:
    if unit not in _STATE_UNITS or values.min() < 0:
        return False
    is_switch = bool(np.isin(values, (0, 1)).all())
    if is_switch and has_word(name, _STATE):
        return True
    if is_electrical(name, unit) or has_word(name, _NEVER_A_STATE):
        return False
    is_level = values.max() <= 100 or np.quantile(values, 0.999) <= 100
    if has_word(name, _DEVICE) and is_level:
        return True
    if has_word(name, _MEASURED) or {"wind", "speed"} <= set(words_of(name)) or values.min() > 0 or values.max() == 0:
        return False
    if is_switch:
        return True
    on = values[1:] > 0
    is_held = (np.diff(values)[on] == 0).sum() >= _HELD * on.sum()
    rests_at_zero = (values == 0).mean() > 0.05
    return bool(len(np.unique(values)) <= (11 if is_held else 2) or (is_level and (is_held or rests_at_zero)))


def highest_level(values: Floats) -> float:
    """Without the rarest readings. 1 for a sensor that is never on."""
    on = values[values > 0]
    return float(np.quantile(on, 0.999, method="nearest")) if len(on) else 1.0


def _full_level(values: Floats, unit: str) -> float:
    highest = highest_level(values)
    return 100.0 if unit == "%" or 60 < highest <= 100 else max(highest, 1.0)


def moves_after(values: Floats, full: float, rows: Ints) -> Floats:
    """From each of these rows to the next, as a share of the full level. 0 where either is missing."""
    return np.nan_to_num(values[rows + 1] / full - values[rows] / full)


def together(table: Table, fulls: Mapping[str, float]) -> list[tuple[str, ...]]:
    """The sensors in groups that the meter can't tell apart, because they switch within a row of each other."""
    levels = table.columns
    jumps = {name: np.flatnonzero(np.abs(np.diff(levels[name] / full)) >= JUMP) for name, full in fulls.items()}

    def alone(name: str, other: str) -> int:
        rows = jumps[name]
        beside = (rows + np.array([[-1], [0], [1]])).clip(0, len(table) - 2)
        apart = moves_after(levels[other], fulls[other], beside) - moves_after(levels[name], fulls[name], rows)
        is_shared = (np.abs(apart) < JUMP).any(axis=0)
        is_read = np.isfinite(levels[other][rows] + levels[other][rows + 1])
        return int((~is_shared & is_read).sum()) if is_read.sum() >= FEWEST_SWITCHINGS else len(rows)

    groups: dict[str, tuple[str, ...]] = {name: (name,) for name in fulls}
    for first, second in combinations(fulls, 2):
        counts = len(jumps[first]), len(jumps[second])
        if first not in groups or second not in groups or min(counts) < max(FEWEST_SWITCHINGS, max(counts) / 2):
            continue
        if alone(first, second) + alone(second, first) < min(FEWEST_SWITCHINGS, min(counts) / 2):
            groups[first] += groups.pop(second)
    return list(groups.values())
