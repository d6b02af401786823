"""The site's history, for any process, whether or not the daemon runs."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from edge_agent.core.errors import UserError, did_you_mean
from edge_agent.core.progress import Progress, silent
from edge_agent.core.times import DAY, HOUR, MINUTE
from edge_agent.history import (
    database,
    exclusions,
    importing,
    journal,
    origins,
    outbox,
    plans,
    series,
    tariffs,
    untrusted,
)
from edge_agent.history.exclusions import Exclusion
from edge_agent.history.importing import Added, Replace
from edge_agent.history.journal import STEP, Journal, PastAlert
from edge_agent.history.lock import StateLock
from edge_agent.history.origins import Change, Import
from edge_agent.history.packing import SLOTS, empty_slots
from edge_agent.history.renaming import rename_sensor
from edge_agent.history.series import Day
from edge_agent.table import Floats, Mask, Table

if TYPE_CHECKING:
    from edge_agent.files.tables import Data

_FARTHEST_DAY = 10_000_000
_TURN_SECONDS = 2.0
_PAUSE_SECONDS = 0.12  # Longer than SQLite's longest sleep between two tries for the lock.

T = TypeVar("T")


class History:
    """At most one row a minute. Every import can be undone."""

    def __init__(self, state_dir: str | PathLike[str]) -> None:
        self.state_dir = Path(state_dir)
        self.met_damage = False
        """Whether a read had to leave out a damaged part."""
        self._db: sqlite3.Connection | None = None
        self._inode: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def sensors(self) -> list[str]:
        """Every sensor that was ever recorded or imported."""
        with self._transaction() as db:
            return self._sensors(db)

    def recorded_days(self, sensor: str, at_most: float) -> float:
        """How many days' worth of values the sensor has, counted no further than `at_most`."""
        minutes = 0.0
        with self._transaction() as db:
            query = "SELECT minutes FROM series WHERE sensor = (SELECT id FROM sensors WHERE name = ?)"
            for (covered,) in db.execute(query, (sensor,)):
                minutes += covered
                if minutes >= at_most * SLOTS:
                    return at_most
            sensor_id = series.sensor_ids(db).get(sensor, 0)
            for number, day in series.fresh_days(db, {sensor}):
                stored = series.load(db, number, sensor_id)
                whole = series.fill(stored, day.columns[sensor])
                minutes += series.covered_minutes(whole) - series.covered_minutes(stored)
        return min(minutes / SLOTS, at_most)

    def read(
        self,
        sensors: Iterable[str] | None = None,
        start: float = -np.inf,
        end: float = np.inf,
        *,
        zone: str = "UTC",
        for_training: bool = False,
    ) -> Table:
        """The rows from `start` up to, not including, `end`. An unknown sensor is missing throughout."""
        with self._transaction() as db:
            names = list(dict.fromkeys(self._sensors(db) if sensors is None else sensors))
            fresh: dict[int, Day] = self._readable(lambda: dict(series.fresh_days(db, set(names))), dict)
            days = {number: self._rows(db, number, fresh, start, end) for number in self._days(db, start, end)}
            times = np.concatenate([np.empty(0), *days.values()])
            table = Table(times, {name: np.full(len(times), np.nan) for name in names}, zone)
            ids = series.sensor_ids(db)
            first = 0
            for number, day_times in days.items():
                slots = (day_times // MINUTE % SLOTS).astype(np.intp)
                for name in names:
                    values = self._values(db, number, ids.get(name, 0))
                    if number in fresh and name in fresh[number].columns:
                        values = series.with_live(values, fresh[number].columns[name], self._recorded(db, number))
                    table.columns[name][first : first + len(slots)] = values[slots]
                first += len(slots)
            if for_training:
                exclusions.blank(table, exclusions.read(db))
        return table

    def journal(self, start: float = -np.inf, end: float = np.inf, *, step: float = STEP, zone: str = "UTC") -> Journal:
        """The alerts that were active in a span, and the mean predictions and scores for each `step` from its start."""
        if step < STEP:
            raise UserError(f"Predictions and scores are kept by the quarter hour. Give a step of {STEP} s or more.")
        with self._transaction() as db:
            return journal.read(db, start, end, step, zone)

    def alerts(self, start: float = -np.inf, end: float = np.inf) -> list[PastAlert]:
        """The journal's alerts alone, which are quick to read for any span."""
        with self._transaction() as db:
            return journal.alerts(db, start, end)

    def plan_versions(self, name: str, start: float = -np.inf) -> list[plans.Version]:
        """The versions of a plan that bear on the time from `start` on, oldest first."""
        with self._transaction() as db:
            return self._readable(lambda: plans.read(db, name, start), list)

    def add_plan(self, name: str, version: plans.Version) -> None:
        with self._transaction(writing=True) as db:
            plans.add(db, name, version)

    def kept_tariff(self, month: date, *, before: date) -> str | None:
        """That of the month or, if it has none, of the next that has one and lies before another."""
        with self._transaction() as db:
            return tariffs.first(db, month, before)

    def keep_tariff(self, month: date, terms: str) -> None:
        with self._transaction(writing=True) as db:
            tariffs.keep(db, month, terms)

    def recall(self, name: str) -> Any:
        """What the daemon last saved under a name, for `Memory`."""
        with self._transaction() as db:
            row = db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        with suppress(ValueError):
            return row and json.loads(row[0])
        return None

    def days(self, start: float = -np.inf, end: float = np.inf) -> list[int]:
        """The UTC days that have rows, counted from 1970."""
        with self._transaction() as db:
            return self._days(db, start, end)

    def sample(self, sensor: str, near_day: float, days: int, *, only_measured: bool = False) -> Table:
        """The sensor's values on the days nearest to one. `only_measured` keeps those known to be the daemon's."""
        with self._transaction() as db:
            sensor_id = series.sensor_ids(db).get(sensor, 0)
            fresh = dict(series.fresh_days(db, {sensor}))
            query = (
                "SELECT day FROM series WHERE sensor = ? AND (NOT ? OR day IN (SELECT day FROM recorded)) "
                "ORDER BY abs(day - ?) LIMIT ?"
            )
            nearest = {day for (day,) in db.execute(query, (sensor_id, only_measured, near_day, days))}
            times: list[Floats] = [np.empty(0)]
            values: list[Floats] = [np.empty(0)]
            for number in sorted(nearest | fresh.keys()):
                stored, recorded = series.load(db, number, sensor_id), origins.recorded(db, number)
                if only_measured:
                    stored = np.where(recorded & ~origins.imported(db, number, sensor_id), stored, np.nan)
                if number in fresh:
                    stored = series.with_live(stored, fresh[number].columns[sensor], recorded)
                slots = np.flatnonzero(~np.isnan(stored))
                times.append((number * DAY + slots * MINUTE).astype(float))
                values.append(stored[slots])
        return Table(np.concatenate(times), {sensor: np.concatenate(values)})

    def add(
        self,
        table: "Data",
        progress: Progress = silent,
        *,
        source: str = "",
        replace: Replace | None = None,
        dry_run: bool = False,
    ) -> Added:
        """Store a table's values in the minutes that have none. A row between two minutes counts for the later."""
        from edge_agent.files.tables import as_table  # The daemon adds no tables.

        table = table if isinstance(table, Table) else as_table(table)
        added, known_late = Added(), set[str]()
        if replace and table.intervals:
            with self._transaction() as db:
                for day, _, offers, _ in importing.offers_by_day(table):
                    known_late |= importing.stored_late(db, day, offers)
        for day, rows, offers, finished in _in_turns(importing.offers_by_day(table)):
            # A dry run takes its writes back, and makes no file.
            with self._transaction(writing=not dry_run or database.exists(self.state_dir)) as db:
                running = outbox.head(db).running
                series.fold(db, running)
                changed = importing.store_day(db, day, rows, offers, replace, known_late, running, added)
                if dry_run:
                    db.rollback()
                elif changed:
                    added.number = added.number or origins.add_import(
                        db, time.time(), source, list(table.columns), table.times[0], table.times[-1]
                    )
                    for sensor, (slots, before) in changed.items():
                        origins.save_change(db, day, sensor, Change(added.number, slots, before))
            progress("Checking" if dry_run else "Storing", finished)
        return added

    def imports(self) -> list[Import]:
        """The imports that can be undone, oldest first."""
        with self._transaction() as db:
            return origins.imports(db)

    def undo_import(self, number: int, progress: Progress = silent) -> None:
        """Take an import out, and put back what it replaced. Later imports and live readings stay."""
        with self._transaction() as db:
            days = db.execute("SELECT DISTINCT day FROM import_changes WHERE import_id = ?", (number,)).fetchall()
        if not days:
            raise UserError(f"There is no import number {number}. `edge-agent imports` lists them.")
        for done, (day,) in enumerate(_in_turns(days), 1):
            with self._transaction(writing=True) as db:
                running = outbox.head(db).running
                series.fold(db, running)
                importing.undo_day(db, day, number, running)
            progress("Undoing", done / len(days))

    def rename(self, old: str, new: str) -> None:
        """Move a sensor's history to a new name. If that name has history too, the two are joined."""
        if not new.strip() or not new.isprintable() or new in ("time", old):
            raise UserError(f"{new!r} can't be the new name. Use other printable text than {old!r} and 'time'.")
        if old not in (known := self.sensors()):
            raise UserError(f"The history has no sensor {old!r}. {did_you_mean(old, known)}")
        with self._transaction(writing=True) as db:
            rename_sensor(db, old, new)

    def exclude(self, start: float, end: float, sensors: Iterable[str] | None = None, reason: str = "") -> None:
        """Keep a span out of training, for the named sensors or for all."""
        if not start < end:
            raise UserError("The span must end after it starts.")
        with self._transaction(writing=True) as db:
            exclusions.add(db, start, end, sensors, reason)

    def exclusions(self) -> list[Exclusion]:
        with self._transaction() as db:
            return exclusions.read(db)

    def remove_exclusion(self, number: int) -> None:
        with self._transaction(writing=True) as db:
            if not db.execute("DELETE FROM exclusions WHERE id = ?", (number,)).rowcount:
                raise UserError(f"There is no excluded span number {number}. `edge-agent exclude` lists them.")

    def trust_meter(self, meter: str, start: float | None = None) -> float:
        """Let a meter's suspect spans back in, from `start` or else from its latest. Returns when they began."""
        with self._transaction(writing=True) as db:
            return exclusions.trust_meter(db, meter, start)

    def trust_clock(self, now: float) -> tuple[int, int]:
        """Take `now` for the right time, although later ticks are stored. The daemon must be stopped.

        Returns how many rows join the history from the untrusted clock, and how many are excluded as dated after now.
        """
        with StateLock(self.state_dir):
            ahead = self.read([], start=now + MINUTE).times
            with self._transaction(writing=True) as db:
                outbox.forget_ticks_after(db, now)
                # A span for each unbroken run, since the time between two runs will bring real readings.
                for run in np.split(ahead, np.flatnonzero(np.diff(ahead) > HOUR) + 1) if len(ahead) else ():
                    exclusions.add(db, run[0], run[-1] + MINUTE, None, "the clock was ahead")
                return untrusted.accept(db, now, outbox.head(db).running), len(ahead)

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy of the whole database."""
        with self._connection(writing=False) as db, closing(sqlite3.connect(path)) as copy:
            db.backup(copy)
            database.check_pages(copy)

    def _sensors(self, db: sqlite3.Connection) -> list[str]:
        fresh: list[str] = self._readable(lambda: series.fresh_names(db), list)
        return list(dict.fromkeys([*series.sensor_ids(db), *fresh]))

    def _days(self, db: sqlite3.Connection, start: float, end: float) -> list[int]:
        first, last = (
            int(day) for day in np.floor(np.clip(np.array([start, end]) / DAY, -_FARTHEST_DAY, _FARTHEST_DAY))
        )
        folded = db.execute("SELECT day FROM days WHERE day BETWEEN ? AND ?", (first, last))
        fresh = {minute // SLOTS for (minute,) in db.execute("SELECT minute FROM fresh")}
        return sorted({day for (day,) in folded} | {day for day in fresh if first <= day <= last})

    def _rows(self, db: sqlite3.Connection, number: int, fresh: dict[int, Day], start: float, end: float) -> Floats:
        seconds = self._readable(lambda: series.load_seconds(db, number), empty_slots)
        if number in fresh:
            seconds = series.with_live(seconds, fresh[number].seconds, self._recorded(db, number))
        times = number * DAY + np.arange(SLOTS) * MINUTE + seconds
        return np.asarray(times[(times >= start) & (times < end)])

    def _values(self, db: sqlite3.Connection, number: int, sensor: int) -> Floats:
        return self._readable(lambda: series.load(db, number, sensor), empty_slots)

    def _recorded(self, db: sqlite3.Connection, number: int) -> Mask:
        return self._readable(lambda: origins.recorded(db, number), lambda: np.zeros(SLOTS, bool))

    def _readable(self, read: Callable[[], T], otherwise: Callable[[], T]) -> T:
        try:
            return read()
        except database.ERRORS as error:
            if not database.is_damage(error):
                raise
            self._ask_for_repair()
            return otherwise()

    def _ask_for_repair(self) -> None:
        self.met_damage = True
        with suppress(OSError):
            (self.state_dir / database.DAMAGE_MARK).touch()

    @contextmanager
    def _transaction(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        with self._connection(writing=writing) as db, database.transaction(db, writing=writing):
            yield db

    @contextmanager
    def _connection(self, *, writing: bool) -> Iterator[sqlite3.Connection]:
        path = self.state_dir / database.FILE
        try:
            # The file may have appeared since the last call, or been replaced by a repair.
            inode = database.inode(self.state_dir)
            if self._db is None or inode is None or inode != self._inode:
                self.close()
                on_disk = writing or database.exists(self.state_dir)
                self._db = database.open_state(self.state_dir) if on_disk else database.connect(":memory:")
                self._inode = inode
            yield self._db
        except database.ERRORS as error:
            if not database.is_damage(error):
                raise UserError(f"{path}: {error}. Check the disk's free space and who may write here.") from None
            self._ask_for_repair()
            raise UserError(
                f"{path}: this file is damaged ({error}). The daemon sets it aside and salvages what it can: "
                "run the daemon for a minute and try again, or use `edge-agent restore`."
            ) from None


def _in_turns(items: Iterable[T]) -> Iterator[T]:
    """Pause now and then in a long run of writes, for the daemon's turn."""
    turn_ends = time.monotonic() + _TURN_SECONDS
    for item in items:
        yield item
        if time.monotonic() > turn_ends:
            time.sleep(_PAUSE_SECONDS)
            turn_ends = time.monotonic() + _TURN_SECONDS
