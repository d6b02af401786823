"""Tables as plain values, for comparing."""

import io
from contextlib import ExitStack

import numpy as np
import pytest

from edge_agent.core.errors import UserError
from edge_agent.core.times import format_time
from edge_agent.files import opening, scratch, sheets
from edge_agent.files.reader import read_tables
from edge_agent.files.writer import write_table


def values(table):
    return {name: [None if v != v else v for v in column.tolist()] for name, column in table.columns.items()}


def stamps(table):
    return [format_time(time) for time in table.times]


def clocks(table):
    """The times of day, in UTC."""
    return [stamp[11:16] for stamp in stamps(table)]


def said(notes, text):
    return any(text in note for note in notes)


def outcome(paths, options, piece=None):
    """All that reading gives. With `piece`, so many characters are read at once, and every column is on disk."""
    notes = []
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        if piece:
            patch.setattr(scratch, "BYTES_IN_MEMORY", 0)
            patch.setattr(scratch, "SPARE_BYTES", 0)
            patch.setattr(sheets, "PIECE", piece)
            patch.setattr(opening, "PIECE", piece)
            stack.enter_context(scratch.on_disk())
        try:
            return contents(read_tables(paths, options, notes.append)), notes
        except UserError as error:
            return str(error), notes


def contents(table):
    write_table(table, text := io.StringIO())
    intervals = {name: np.array(spans).tobytes() for name, spans in table.intervals.items()}
    return text.getvalue().splitlines(), table.zone, table.units, intervals
