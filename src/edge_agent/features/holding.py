"""How long a reading stands for its sensor."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge_agent.core.times import HOUR
from edge_agent.features.inputs import DEFAULT_MAX_AGE
from edge_agent.table import Floats, Mask

LONGEST_HOLD = HOUR
ROWS_IN_A_STEP = 7
"""So many rows show a step. Fewer that are further apart have gaps between them."""


def seconds_held(times: Floats) -> Floats:
    """Until the next reading, but no longer than 10 minutes, or than the step before it in slower data."""
    gaps = np.diff(times, prepend=-np.inf, append=np.inf)
    return np.minimum(gaps[1:], np.clip(gaps[:-1], DEFAULT_MAX_AGE, LONGEST_HOLD))


def usual_steps(gaps: Floats, at: Mask | slice = slice(None)) -> Floats:
    """The step around each gap between rows. A median follows a change of step, and is blind to missing rows."""
    around = sliding_window_view(np.pad(gaps, ROWS_IN_A_STEP // 2, mode="reflect"), ROWS_IN_A_STEP)[at]
    parts = np.array_split(around, len(around) // 100_000 + 1)  # A median copies all that it is given.
    return np.concatenate([np.median(part, axis=1) for part in parts])
