"""Finding a plan that is in another unit than its sensor, which would multiply the outlook by the units' ratio."""

from collections.abc import Mapping

import numpy as np

from edge_agent.models.load.draw import OVER_FULL, Draws
from edge_agent.table import Floats, Table

_FAR_ABOVE = 30
"""For what is no load. A sunny day after three dull ones is ten times what the history has seen."""
PERCENT = 50
"""A load that reads this much is in %, and a plan that stays within 1 is not."""


def in_other_units(history: Table, coming: Mapping[str, Floats], draws: Draws) -> dict[str, str]:
    """For each such column of the plan, a sentence that says what is wrong."""
    fulls = {name: draw.full for draw in draws.values() if draw.kw for name in draw.sensors}
    found = {}
    for name in (name for name in coming if name in history.columns):
        had = np.abs(history.columns[name])
        had, most = had[had > 0], np.abs(np.nan_to_num(coming[name])).max()
        usual = max(fulls.get(name, 0), had.max(initial=0))
        is_over = usual > 0 and most > usual * (OVER_FULL if name in fulls else _FAR_ABOVE)
        is_share = name in fulls and 0 < most <= 1 and usual >= PERCENT and not (had <= 1).sum() > len(had) / 10
        if is_over or is_share or (name not in fulls and _is_shifted(coming[name], history.columns[name])):
            found[name] = f"The plan for {name} goes up to {most:g}, but its readings go up to {usual:g}."
    return found


def _is_shifted(coming: Floats, had: Floats) -> bool:
    """All of it lies far above all of the past, as °F does above °C."""
    lowest, low, high = (
        np.fmin.reduce(coming, axis=None),
        *(each.reduce(had, initial=np.nan) for each in (np.fmin, np.fmax)),
    )
    return bool(low < high and lowest > high + max(high - low, abs(high) / 2))
