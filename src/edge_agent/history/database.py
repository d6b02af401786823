"""The SQLite file: its schema, how it is opened, and how another takes its place."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

from edge_agent.core.errors import UserError

FILE = "state.db"
NEXT_FILE = "state.db.next"
"""A complete replacement that waits to become FILE."""
DAMAGE_MARK = "state.db.repair"
"""Left by a reader that met damage, for the daemon to find."""
VERSION = 1
FOLDER_MODE, FILE_MODE = 0o750, 0o640
BUSY_TIMEOUT = 30
PAGE_BYTES = 2048  # Several outbox records fit, so most ticks add no page. Larger ones write more for each.

# Every table has an integer key, so that salvage can step over a damaged part.
# Readings: `sensors`, `days`, `series` and `fresh` (see series.py), and `doubted` (untrusted.py).
# Messages: `outbox` and `owed` (outbox.py). `notes` has what a restart must not forget, such as the alerts' states.
# Added: `alert_spans`, `totals`, `waiting` (journal.py); `recorded`, `imports`, `import_changes` (origins.py);
# `plans` (plans.py); `tariffs` (tariffs.py).
# `running` is the seconds that the daemon has recorded for. Unlike the clock, it never jumps.
_SCHEMA = """
CREATE TABLE sensors (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE days (day INTEGER PRIMARY KEY, running REAL NOT NULL, seconds BLOB NOT NULL);
CREATE TABLE series (
    key INTEGER PRIMARY KEY, sensor INTEGER NOT NULL, day INTEGER NOT NULL, minutes REAL NOT NULL, data BLOB NOT NULL);
CREATE INDEX series_by_sensor ON series (sensor, day, minutes);
CREATE TABLE fresh (minute INTEGER PRIMARY KEY, names BLOB NOT NULL, data BLOB NOT NULL);
CREATE TABLE doubted (minute INTEGER PRIMARY KEY, names BLOB NOT NULL, data BLOB NOT NULL);
CREATE TABLE exclusions (
    id INTEGER PRIMARY KEY, start REAL NOT NULL, stop REAL NOT NULL, sensor TEXT NOT NULL, reason TEXT NOT NULL,
    UNIQUE (start, sensor, reason));
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, running REAL NOT NULL, bytes INTEGER NOT NULL, last_trusted REAL,
    data BLOB NOT NULL);
CREATE TABLE owed (key INTEGER PRIMARY KEY);
CREATE TABLE notes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, value TEXT NOT NULL)
"""
FIRST_TABLES = ("sensors", "days", "series", "fresh", "doubted", "exclusions", "outbox", "owed", "notes")
ADDED_TABLES: dict[str, str] = {
    "alert_spans": (
        "id INTEGER PRIMARY KEY, name TEXT NOT NULL, subject TEXT NOT NULL, start REAL NOT NULL, stop REAL, "
        "detail TEXT NOT NULL, UNIQUE (name, subject, start)"
    ),
    "totals": "time INTEGER PRIMARY KEY, data BLOB NOT NULL",
    "waiting": "id INTEGER PRIMARY KEY, due REAL NOT NULL, data BLOB NOT NULL",
    "plans": "id INTEGER PRIMARY KEY, name TEXT NOT NULL, received REAL NOT NULL, start REAL NOT NULL, "
    "stop REAL NOT NULL, data BLOB NOT NULL",
    "recorded": "day INTEGER PRIMARY KEY, slots BLOB NOT NULL",
    "imports": "id INTEGER PRIMARY KEY, time REAL NOT NULL, source TEXT NOT NULL, sensors TEXT NOT NULL, "
    "start REAL NOT NULL, stop REAL NOT NULL",
    "import_changes": "id INTEGER PRIMARY KEY, day INTEGER NOT NULL, sensor INTEGER NOT NULL, "
    "import_id INTEGER NOT NULL, slots BLOB NOT NULL, earlier BLOB NOT NULL, UNIQUE (day, sensor, import_id)",
    "tariffs": "month INTEGER PRIMARY KEY, terms TEXT NOT NULL",
}
"""The columns of each later table. A line here is all that a new table needs: a file gains it when it is opened.

VERSION stays, since earlier releases ignore such a table. For salvage, the first column is an INTEGER PRIMARY KEY,
only a REAL may be NULL, and a BLOB comes from `packing`.
"""
TABLES = (*FIRST_TABLES, *ADDED_TABLES)


class Damage(sqlite3.DatabaseError):
    """Stored bytes that SQLite accepts, but that fail our own checks."""


# Our statements are fixed and break no constraint, so even a plain SQL error means that the file has changed.
_DAMAGE_CODES = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_TOOBIG,
    sqlite3.SQLITE_CONSTRAINT,
)
ERRORS = (sqlite3.Error, UnicodeDecodeError)
"""The second comes from a message of SQLite's that quotes damaged text."""


def is_damage(error: BaseException) -> bool:
    """Whether one of ERRORS is the fault of the file's contents, and not of the disk or of another process."""
    if (code := getattr(error, "sqlite_errorcode", None)) is None:
        return not isinstance(error, sqlite3.ProgrammingError)  # The rest are raised over values that won't decode.
    return code & 0xFF in _DAMAGE_CODES


def connect(path: Path | str) -> sqlite3.Connection:
    """Open the file, or create it. Raises UserError if a later release wrote it."""
    db = sqlite3.connect(path, timeout=BUSY_TIMEOUT, isolation_level=None, check_same_thread=False)
    try:
        if check_version(db, path) == 0:
            create(db)
        _add_tables(db)
        # In WAL mode a power cut can then lose the last half minute, but not the file's consistency.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA journal_size_limit = 4000000")
        db.execute("PRAGMA cache_size = -256")
        db.execute("PRAGMA secure_delete = OFF")  # Debian's default would write every deleted page again.
    except BaseException:
        db.close()
        raise
    return db


def open_state(state_dir: Path) -> sqlite3.Connection:
    path = state_dir / FILE
    if not exists(state_dir):
        state_dir.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
        path.touch(FILE_MODE)
        hand_over(path, state_dir)
    elif not path.exists():
        (state_dir / NEXT_FILE).replace(path)  # A replacement was cut off at its last step.
    return connect(path)


def inode(state_dir: Path) -> int | None:
    """It changes when another file takes the database's place."""
    try:
        return (state_dir / FILE).stat().st_ino
    except FileNotFoundError:
        return None


def exists(state_dir: Path) -> bool:
    return (state_dir / FILE).exists() or (state_dir / NEXT_FILE).exists()


def check_version(db: sqlite3.Connection, source: Path | str) -> int:
    if (version := _version(db)) > VERSION:
        raise UserError(
            f"{source}: this file has schema version {version}, newer than this release reads ({VERSION}). "
            "Upgrade edge-agent, or restore an earlier backup."
        )
    return version


def check_pages(db: sqlite3.Connection) -> None:
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise Damage("its pages fail SQLite's check")


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def table_names(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _add_tables(db: sqlite3.Connection) -> None:
    if missing := sorted(ADDED_TABLES.keys() - table_names(db)):
        with transaction(db):
            for table in missing:
                db.execute(f"CREATE TABLE IF NOT EXISTS {table} ({ADDED_TABLES[table]})")


def create(db: sqlite3.Connection) -> None:
    """Give an empty file the first tables."""
    db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
    db.execute("PRAGMA journal_mode = WAL")
    with transaction(db):
        if _version(db) == 0:
            for statement in _SCHEMA.split(";"):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {VERSION}")


@contextmanager
def transaction(db: sqlite3.Connection, *, writing: bool = True) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
    try:
        with _alone_in_the_log(db) if writing else nullcontext():
            yield
            if writing:
                db.commit()
    finally:
        db.rollback()


@contextmanager
def _alone_in_the_log(db: sqlite3.Connection) -> Iterator[None]:
    """Keep a write apart from another connection's checkpoint, which a commit runs after giving up SQLite's lock.

    Up to SQLite 3.51.2 the two together can corrupt the file: https://sqlite.org/wal.html#walresetbug.
    The lock is on the log because closing any other of SQLite's files would drop SQLite's own locks on it.
    """
    _, _, path = db.execute("PRAGMA database_list").fetchone()
    with ExitStack() as stack:
        with suppress(FileNotFoundError):  # A database in memory has no log.
            fcntl.flock(stack.enter_context(Path(f"{path}-wal").open("rb")), fcntl.LOCK_EX)
        yield


def hand_over(path: Path, state_dir: Path) -> None:
    """Give a new file to the folder's owner, so that a command run with sudo doesn't lock the daemon out."""
    if os.geteuid() == 0:
        owner = state_dir.stat()
        os.chown(path, owner.st_uid, owner.st_gid)


def replace_with(state_dir: Path, replacement: Path, why: str) -> Path:
    """Put a closed database in FILE's place. The old one goes to a new folder, which is returned."""
    with replacement.open("rb") as stream:
        os.fsync(stream.fileno())
    replacement.chmod(FILE_MODE)
    hand_over(replacement, state_dir)
    replacement.replace(state_dir / NEXT_FILE)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    aside = next(path for n in count(1) if not (path := state_dir / f"{why}-{stamp}-{n}").exists())
    aside.mkdir(FOLDER_MODE)
    for name in (f"{FILE}-wal", f"{FILE}-shm", FILE):
        if (state_dir / name).exists():
            (state_dir / name).replace(aside / name)
    (state_dir / NEXT_FILE).replace(state_dir / FILE)
    (state_dir / DAMAGE_MARK).unlink(missing_ok=True)
    return aside
