"""Which readings are a generator's own meter: those whose changes the main meter shows with the opposite sign."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from edge_agent.learn.electrical import has_word, is_electrical, words_of
from edge_agent.models.load.robust import regress
from edge_agent.models.load.switches import FEWEST_SWITCHINGS, JUMP, highest_level, moves_after
from edge_agent.table import Floats, Table

_GENERATOR = re.compile(r"pv|solar|inverter|chp|generat\w+|production")
_PART_OF_A_METER = re.compile(r"export\w*|feed\w*|return\w*|phase[abc]?|p?l[123]")
_KW_PER_UNIT = {"kw": 1, "w": 1e-3}
_TOLERANCE = 0.25
_LEAST = 0.002
"""The site's own use is above this share of the meter's range, and varies by more."""


def find_generators(
    table: Table, meter: str, switches: Mapping[str, float], related: Collection[str | None], span: float
) -> dict[str, float]:
    """Each one's highest reading. A sensor that is `related` to the meter must also be named like a generator."""
    demand = table.columns[meter]
    outputs = {
        name: kw
        for name in table.columns
        if name != meter and name not in switches
        if (kw := _output(table, name, demand, span, is_related=name in related)) is not None
    }
    if not outputs:
        return {}
    found: list[str] = []

    def slope(names: list[str]) -> float:
        """The meter's kW for each kW of their sum, beyond those already found. NaN if that is unclear."""
        kw = sum(outputs[name] for name in names) + np.zeros(len(demand))
        own = np.diff(kw) / (full := highest_level(kw))
        steps = np.diff(demand + sum(outputs[name] for name in found))
        rows = np.flatnonzero((np.abs(own) >= JUMP / 5) & np.isfinite(steps))
        if len(rows) < 2 * FEWEST_SWITCHINGS:
            return np.nan
        design = np.array([own[rows], *(moves_after(table.columns[name], top, rows) for name, top in switches.items())])
        kws, errors = regress(design, steps[rows], np.abs(design) >= JUMP, span)
        return float(kws[0] / full) if errors[0] / full < _TOLERANCE / 2 else np.nan

    shared = []
    for name in sorted(outputs, key=lambda name: -highest_level(outputs[name])):
        if abs((own := slope([name])) + 1) < _TOLERANCE:
            found.append(name)
        elif own < -1:
            shared.append(name)  # Under the same clouds, each of several inverters seems to move the meter too much.
    if len(shared) > 1 and abs(slope(shared) + 1) < _TOLERANCE:
        found += shared
    return {name: highest_level(table.columns[name]) for name in found}


def _output(table: Table, name: str, demand: Floats, span: float, *, is_related: bool) -> Floats | None:
    """In kW. None if it can't be a generator's."""
    unit, is_named = table.units.get(name), has_word(name, _GENERATOR)
    scale = _KW_PER_UNIT.get((unit or ("w" if "w" in words_of(name) else "kw")).lower())
    if not scale or not (is_named or (is_electrical(name, unit) and not is_related)):
        return None
    kw = scale * table.columns[name]
    if has_word(name, _PART_OF_A_METER) or not (kw > 0).any():
        return None
    idle = JUMP / 5 * highest_level(kw)
    use = (demand + kw)[kw > idle]
    if np.nanquantile(kw, 0.01) < -idle or not np.isfinite(use).any():
        return None
    # The meter's export, or its distance from a limit, mirrors it too. But those leave nothing for the site's use.
    low, middle, high = np.nanquantile(use, [0.05, 0.5, 0.95])
    return kw if min(middle, high - low) > _LEAST * span else None
