"""Storing one day of a table, and taking it out again.

An interval's mean is written to every minute of its interval, though only its stamp becomes a row. So any other row in
the interval reads the mean, whether that row was stored earlier or later.
"""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from edge_agent.core.times import DAY, MINUTE
from edge_agent.history import origins, series
from edge_agent.history.origins import ROWS, Change
from edge_agent.history.packing import SLOTS, empty_slots
from edge_agent.table import Floats, Mask, Table, values_during

_INTERVALS_AT_ONCE = 100_000


@dataclass
class Added:
    """What became of the values that were offered."""

    new: int = 0
    same: int = 0
    """Already stored."""
    different: int = 0
    """Not stored, because their minute has another value."""
    replaced: int = 0
    """Stored in the place of another value."""
    removed: int = 0
    """Earlier values, between or just after the new ones, that went with those replaced."""
    number: int | None = field(default=None, compare=False)
    """For undoing it. None if nothing changed."""


@dataclass(frozen=True)
class Replace:
    """Which stored values give way. Those of earlier imports always do."""

    measured: bool = False
    """Whether the daemon's own readings do too."""
    period: float = MINUTE
    """The daemon's period, by which its rows are known where nothing marks them."""


@dataclass
class Offer:
    """One sensor's day, by slot."""

    values: Floats
    stamped: Mask
    """Where the table has a row with a value."""
    covered: Mask
    """The minutes that those rows stand for."""
    late: Floats = field(default_factory=empty_slots)
    """The means as release 0.1.0 stored them: one interval late."""


class _Means:
    """A column that the table has as the means of intervals."""

    def __init__(self, table: Table, name: str) -> None:
        self._times, self._values = table.times, table.columns[name]
        self._starts, self._ends = table.intervals[name]
        self._held = float(np.median(self._ends - self._starts))
        """How long release 0.1.0 held each mean, from its end on."""

    def days(self) -> Iterator[Floats]:
        for first in range(0, len(self._starts), _INTERVALS_AT_ONCE):
            _, ends, _ = self._filled(slice(first, first + _INTERVALS_AT_ONCE))
            yield np.unique((np.append(ends, ends + self._held) - 1) // DAY)

    def at(self, minutes: Floats) -> tuple[Floats, Floats]:
        """The means at those minutes, and the same as release 0.1.0 stored them."""
        first, last = self._ends.searchsorted(minutes[0] - self._held), self._starts.searchsorted(minutes[-1], "right")
        starts, ends, values = self._filled(slice(first, last))
        return values_during(minutes, starts, ends, values), values_during(minutes, ends, ends + self._held, values)

    def _filled(self, intervals: slice) -> tuple[Floats, Floats, Floats]:
        """The starts, ends and values of those in which the table has a row with a value."""
        starts, ends = self._starts[intervals], self._ends[intervals]
        rows = self._times.searchsorted(starts).clip(max=len(self._times) - 1)
        times, values = self._times[rows], self._values[rows]
        kept = (starts <= times) & (times < ends) & np.isfinite(values)
        return starts[kept], ends[kept], values[kept]


def offers_by_day(table: Table) -> Iterator[tuple[int, Mask, dict[str, Offer], float]]:
    """Each day with its rows, its offers, and the share of the table done."""
    if not len(table):
        return
    step = table.step()
    days = [np.unique(np.ceil(table.times / MINUTE) // SLOTS)]
    means = {name: _Means(table, name) for name in table.columns if name in table.intervals}
    for each in means.values():
        days += each.days()
    numbers = np.unique(np.concatenate(days)).astype(int).tolist()
    for done, day in enumerate(numbers, 1):
        minutes = (day * SLOTS + np.arange(SLOTS)) * float(MINUTE)
        first, last = table.times.searchsorted([minutes[0] - MINUTE, minutes[-1]], side="right")
        slots = np.ceil(table.times[first:last] / MINUTE).astype(np.int64) % SLOTS
        rows = np.zeros(SLOTS, bool)
        rows[slots] = True
        earlier = min(first, 1)  # The row before the day may reach into it.
        today = table.rows(slice(first - earlier, max(last, 1)))
        latest = today.times.searchsorted(minutes, side="right") - 1
        reached = (latest >= 0) & (minutes < today.times[latest] + step)
        offers = {}
        for name, column in today.columns.items():
            # A minute gets the latest value up to that minute.
            values, known = empty_slots(), np.flatnonzero(np.isfinite(column[earlier : earlier + len(slots)]))
            known = known[np.diff(slots[known], append=SLOTS) > 0]
            values[slots[known]] = column[earlier + known]
            stamped = ~np.isnan(values)
            offers[name] = offer = Offer(values, stamped, stamped | (reached & np.isfinite(column[latest])))
            if name in means:
                own, offer.late = means[name].at(minutes)
                offer.values = series.fill(values, own)
                offer.covered = ~np.isnan(offer.values)
        yield day, rows, offers, done / len(numbers)


def store_day(
    db: sqlite3.Connection,
    day: int,
    rows: Mask,
    offers: dict[str, Offer],
    replace: Replace | None,
    known_late: set[str],
    running: float,
    added: Added,
) -> dict[int, tuple[Mask, Floats]]:
    """Returns the slots that changed and what they held, by sensor id."""
    ids, seconds, recorded = series.sensor_ids(db), series.load_seconds(db, day), origins.recorded(db, day)
    is_row = ~np.isnan(seconds)
    before_daemon = db.execute("SELECT running FROM days WHERE day = ?", (day,)).fetchone() == (0,)
    changed, emptied = {}, np.zeros(SLOTS, bool)
    for name, offer in offers.items():
        sensor = ids.get(name) or series.add_sensor(db, name)
        stored = series.load(db, day, sensor)
        giving_way = np.zeros(SLOTS, bool)
        if replace:
            imported = origins.imported(db, day, sensor)
            unmarked = ~np.isnan(stored) & ~imported & ~recorded
            old = unmarked & (before_daemon | _not_measured(stored, seconds, offer, replace.period, name in known_late))
            giving_way = (offer.covered & (imported | old | replace.measured)) | (old & ~np.isnan(offer.late))
        values = series.fill(np.where(giving_way, np.nan, stored), offer.values)
        slots = (values != stored) & ~(np.isnan(values) & np.isnan(stored))
        gone = slots & np.isnan(values) & is_row
        emptied |= gone
        added.removed += int(gone.sum())
        taken = offer.stamped & (values == offer.values)
        added.different += int((offer.stamped & ~taken).sum())
        added.same += int((taken & ~slots & is_row).sum())
        added.replaced += int((taken & slots & is_row & ~np.isnan(stored)).sum())
        added.new += int((taken & (~is_row | np.isnan(stored))).sum())
        if slots.any():
            series.save(db, day, sensor, values)
            changed[sensor] = slots, stored
    if changed or (rows & ~is_row).any():
        emptied &= ~rows & ~recorded
        for sensor in ids.values() if emptied.any() else ():
            emptied &= np.isnan(series.load(db, day, sensor))
        series.save_seconds(db, day, running, np.where(emptied, np.nan, np.where(rows & ~is_row, 0, seconds)))
        changed[ROWS] = rows | emptied, seconds
    return changed


def stored_late(db: sqlite3.Connection, day: int, offers: dict[str, Offer]) -> set[str]:
    """The sensors whose day follows every change of the offered means, one interval late. No meter does that."""
    ids, found = series.sensor_ids(db), set()
    for name, offer in offers.items():
        stored = series.load(db, day, ids.get(name, ROWS))
        compared = ~np.isnan(stored) & ~np.isnan(offer.late)
        if _is_late(stored, offer)[compared].all() and len(np.unique(stored[compared & (stored != offer.values)])) > 2:
            found.add(name)
    return found


def _is_late(stored: Floats, offer: Offer) -> Mask:
    return np.isclose(stored, offer.late, rtol=1e-9, atol=0)


def _not_measured(stored: Floats, seconds: Floats, offer: Offer, period: float, known_late: bool) -> Mask:
    """Which values can't be the daemon's, though nothing marks them. In doubt a value counts as measured."""
    late = _is_late(stored, offer)
    # One reading may equal the mean before it by chance, but it then has other readings beside it.
    if not (known_late and late[~np.isnan(stored) & ~np.isnan(offer.late)].all()):
        late &= _apart(~np.isnan(stored), period)
    return np.asarray((seconds == 0) & (late | _apart(~np.isnan(seconds), period)))


def _apart(slots: Mask, period: float) -> Mask:
    """The slots that have no other within the daemon's period."""
    numbers = np.flatnonzero(slots)
    far = np.diff(numbers, prepend=-SLOTS, append=2 * SLOTS) > np.ceil(period / MINUTE)
    apart = np.zeros(SLOTS, bool)
    apart[numbers[far[:-1] & far[1:]]] = True
    return apart


def undo_day(db: sqlite3.Connection, day: int, import_id: int, running: float) -> None:
    query = "SELECT sensor FROM import_changes WHERE day = ? AND import_id = ? ORDER BY sensor DESC"  # The rows last.
    for (sensor,) in db.execute(query, (day, import_id)).fetchall():
        own, *later = (change for change in origins.changes(db, day, sensor) if change.import_id >= import_id)
        slots = own.slots
        for change in later:  # Its values stay, and undoing it will bring back what was there before both.
            before = np.where(slots, own.before, change.before)
            origins.save_change(db, day, sensor, change._replace(before=before))
            slots = slots & ~change.slots
        if sensor == ROWS:
            series.save_seconds(db, day, running, np.where(slots, own.before, series.load_seconds(db, day)))
        else:
            series.save(db, day, sensor, np.where(slots, own.before, series.load(db, day, sensor)))
        origins.save_change(db, day, sensor, Change(import_id, np.zeros(SLOTS, bool), own.before))
