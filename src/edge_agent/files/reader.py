"""Users' files as one table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from edge_agent.files.options import Note, ReadOptions, ignore
from edge_agent.table import Table

__all__ = ["ReadOptions", "read_tables"]


def read_tables(paths: Sequence[Path], options: ReadOptions = ReadOptions(), note: Note = ignore) -> Table:
    frame = pd.concat([pd.read_csv(path, float_precision="round_trip") for path in paths])
    stamps = frame.pop(frame.columns[0])
    offset = stamps.iloc[0][-6:]
    times = pd.to_datetime(stamps, utc=True).dt.as_unit("s").astype("int64").to_numpy(float)
    columns = {name: frame[name].to_numpy(float, copy=True) for name in frame}
    return Table(times, columns, options.timezone or (offset if offset[0] in "+-" else "UTC"))
