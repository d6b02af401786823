"""The tariff of each month, as JSON, so that a new price doesn't change an old month's bill."""

import sqlite3
from datetime import date


def keep(db: sqlite3.Connection, month: date, terms: str) -> None:
    db.execute("REPLACE INTO tariffs VALUES (?, ?)", (_number(month), terms))


def first(db: sqlite3.Connection, month: date, before: date) -> str | None:
    """That of the month or, if it has none, of the next that has one."""
    query = "SELECT terms FROM tariffs WHERE month >= ? AND month < ? ORDER BY month"
    row = db.execute(query, (_number(month), _number(before))).fetchone()
    return str(row[0]) if row else None


def _number(month: date) -> int:
    return 100 * month.year + month.month
