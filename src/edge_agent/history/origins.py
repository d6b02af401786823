"""Where stored values came from: the minutes that the daemon recorded, and the slots that each import changed.

A slot belongs to the last import that changed it, which also keeps what was there before. Release 0.1.0 marked
nothing, so a value may have no known origin.
"""

import json
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_agent.core.times import DAY, MINUTE
from edge_agent.history.packing import SLOTS, empty_slots, pack, pack_mask, unpack, unpack_mask
from edge_agent.table import Floats, Mask

ROWS = 0
"""In the place of a sensor's id: the change is to which minutes are rows."""


class Import(NamedTuple):
    id: int
    time: float
    source: str
    sensors: list[str]
    start: float
    end: float
    """The time of its last row."""


class Change(NamedTuple):
    """What one import did to one sensor's day."""

    import_id: int
    slots: Mask
    before: Floats


def add_import(
    db: sqlite3.Connection, time: float, source: str, sensors: Sequence[str], start: float, end: float
) -> int:
    # After a salvage, changes may have outlived their import.
    query = "SELECT max(id) FROM (SELECT max(id) AS id FROM imports UNION SELECT max(import_id) FROM import_changes)"
    number = int(db.execute(query).fetchone()[0] or 0) + 1
    db.execute("INSERT INTO imports VALUES (?, ?, ?, ?, ?, ?)", (number, time, source, json.dumps(sensors), start, end))
    return number


def imports(db: sqlite3.Connection) -> list[Import]:
    """Those of which something is left to undo. One that was interrupted ends with the last day that it stored."""
    rows = db.execute(
        "SELECT imports.id, time, source, sensors, start, min(stop, (max(day) + 1) * ? - ?) "
        "FROM imports JOIN import_changes ON import_id = imports.id GROUP BY imports.id ORDER BY imports.id",
        (DAY, MINUTE),
    )
    return [Import(number, time, source, json.loads(names), *span) for number, time, source, names, *span in rows]


def changes(db: sqlite3.Connection, day: int, sensor: int) -> list[Change]:
    """Oldest first."""
    query = "SELECT import_id, slots, earlier FROM import_changes WHERE day = ? AND sensor = ? ORDER BY import_id"
    found = []
    for import_id, packed_slots, earlier in db.execute(query, (day, sensor)).fetchall():
        slots, before = unpack_mask(packed_slots), empty_slots()
        if len(values := unpack(earlier)):
            before[slots] = values
        found.append(Change(import_id, slots, before))
    return found


def save_change(db: sqlite3.Connection, day: int, sensor: int, change: Change) -> None:
    """A change of no slots is forgotten."""
    key, earlier = (day, sensor, change.import_id), change.before[change.slots]
    if not len(earlier):
        db.execute("DELETE FROM import_changes WHERE day = ? AND sensor = ? AND import_id = ?", key)
        return
    blobs = pack_mask(change.slots), pack(earlier[:0] if np.isnan(earlier).all() else earlier)
    db.execute("REPLACE INTO import_changes VALUES (NULL, ?, ?, ?, ?, ?)", (*key, *blobs))


def imported(db: sqlite3.Connection, day: int, sensor: int) -> Mask:
    slots = np.zeros(SLOTS, bool)
    for change in changes(db, day, sensor):
        slots |= change.slots
    return slots


def take_from_imports(db: sqlite3.Connection, day: int, sensor: int, slots: Mask) -> None:
    """Keep these slots as they are, whichever import is undone."""
    for change in changes(db, day, sensor):
        if (change.slots & slots).any():
            save_change(db, day, sensor, change._replace(slots=change.slots & ~slots))


def recorded(db: sqlite3.Connection, day: int) -> Mask:
    """The minutes in which the daemon is known to have recorded a row."""
    row = db.execute("SELECT slots FROM recorded WHERE day = ?", (day,)).fetchone()
    return unpack_mask(row[0]) if row else np.zeros(SLOTS, bool)


def save_recorded(db: sqlite3.Connection, day: int, slots: Mask) -> None:
    db.execute("REPLACE INTO recorded VALUES (?, ?)", (day, pack_mask(slots)))


def move(db: sqlite3.Connection, old: int, new: int) -> None:
    """Follow a sensor whose history joins another's."""
    for (day,) in db.execute("SELECT DISTINCT day FROM import_changes WHERE sensor = ?", (old,)).fetchall():
        own = {change.import_id: change for change in changes(db, day, new)}
        for change in changes(db, day, old):
            other = own.get(change.import_id, change)
            before = np.where(other.slots, other.before, change.before)
            save_change(db, day, new, Change(change.import_id, change.slots | other.slots, before))
    db.execute("DELETE FROM import_changes WHERE sensor = ?", (old,))


def forget_day(db: sqlite3.Connection, day: int) -> None:
    db.execute("DELETE FROM import_changes WHERE day = ?", (day,))
    db.execute("DELETE FROM recorded WHERE day = ?", (day,))
