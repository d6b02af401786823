"""The standby filter, which makes the peaks of demand visible."""

import numpy as np

from edge_agent.table import Floats, Ints, Mask


def active_rows(demand: Floats, days: Ints, standby: float) -> Mask:
    """Each day's rows from its first demand of at least `standby` to its last, so that no day has holes."""
    keep = np.zeros(len(demand), dtype=bool)
    above = np.flatnonzero(demand >= standby)
    for of_one_day in np.split(above, np.flatnonzero(np.diff(days[above])) + 1):
        if len(of_one_day):
            keep[of_one_day[0] : of_one_day[-1] + 1] = True
    return keep
