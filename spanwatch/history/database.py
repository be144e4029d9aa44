"""The history's file: its tables, its format version, and how it is opened."""

import sqlite3
from pathlib import Path

from edge_runtime.envelope import CorruptError, Format
from firmware_bridge.errors import SpanwatchError

FORMAT = Format("the history")
"""A migration is given `{"database": connection}`, inside the transaction that sets the new version."""
APPLICATION_ID = int.from_bytes(b"SWhi", "big")
BUSY_S = 30.0

# Times are seconds since 1970, or since the start of recordings that have no dates.
TABLES = """
CREATE TABLE settings (key TEXT PRIMARY KEY, value BLOB);
CREATE TABLE sites (site TEXT PRIMARY KEY, is_live INTEGER NOT NULL, is_removed INTEGER NOT NULL DEFAULT 0);
CREATE TABLE latest (site TEXT, topic TEXT, heard_s REAL, payload BLOB, PRIMARY KEY (site, topic));
CREATE TABLE series (site TEXT, quantity TEXT, name TEXT, place INTEGER, PRIMARY KEY (site, quantity, name));
CREATE TABLE readings (
    site TEXT, step_s INTEGER, start_s INTEGER, figures BLOB, windows BLOB,
    PRIMARY KEY (site, step_s, start_s));
CREATE TABLE episodes (site TEXT, kind TEXT, key TEXT, start_s REAL, end_s REAL, windows INTEGER, text TEXT);
CREATE INDEX episodes_by_key ON episodes (site, kind, key, end_s);
CREATE TABLE extremes (
    site TEXT, hour_s INTEGER, member TEXT, quantity TEXT, severity REAL, time_s REAL, peak BLOB,
    PRIMARY KEY (site, hour_s, member, quantity));
CREATE TABLE plateaus (site TEXT, start_s REAL, dcr REAL, plateau BLOB, PRIMARY KEY (site, start_s));
CREATE TABLE events (
    site TEXT, time_s REAL, id TEXT, size REAL, count INTEGER, event BLOB, UNIQUE (site, time_s, id));
CREATE TABLE traces (site TEXT, time_s REAL, trace BLOB, PRIMARY KEY (site, time_s));
CREATE TABLE hourly (
    site TEXT, topic TEXT, account TEXT, hour_s INTEGER, time_s REAL, content BLOB,
    PRIMARY KEY (site, topic, account, hour_s));
CREATE TABLE log (
    site TEXT, time_s REAL, kind TEXT, key TEXT, size REAL, entry BLOB,
    PRIMARY KEY (site, time_s, kind, key));
"""


class _TemporaryDatabase(sqlite3.Connection):
    """It lives in a replay's result, which its user has no reason to close."""

    def __del__(self) -> None:
        self.close()


def connect(path: Path | None) -> sqlite3.Connection:
    """With no path, the database is an empty temporary one."""
    kind = sqlite3.Connection if path else _TemporaryDatabase
    return sqlite3.connect(
        path or "", timeout=BUSY_S, isolation_level=None, check_same_thread=False, factory=kind
    )


def open_database(path: Path | None, *, create: bool) -> sqlite3.Connection:
    """Brings an older file up to date. With no path, the database is a temporary one."""
    if path and not create and not path.is_file():
        raise SpanwatchError(f"{path}: there is no such history. `watch` and `replay --history` write one.")
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        database = connect(path)
    except sqlite3.Error as error:
        raise SpanwatchError(f"{path}: the history cannot be opened: {error}") from error
    try:
        if _header(database) != (APPLICATION_ID, FORMAT.version):
            _bring_up_to_date(database, create)
        database.execute("PRAGMA synchronous = FULL")
    except (sqlite3.Error, SpanwatchError) as error:
        database.close()
        raise SpanwatchError(f"{path} cannot be used as a history: {error}") from error
    return database


def _header(database: sqlite3.Connection) -> tuple[int, int]:
    return database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()


def _is_empty(database: sqlite3.Connection) -> bool:
    return not database.execute("SELECT 1 FROM sqlite_master").fetchone()


def _bring_up_to_date(database: sqlite3.Connection, create: bool) -> None:
    if create and _is_empty(database):
        database.execute("PRAGMA journal_mode = WAL")  # Reports are read while `watch` writes.
    database.execute("BEGIN IMMEDIATE")
    application, version = _header(database)
    if application == APPLICATION_ID:
        FORMAT.migrate({"database": database}, version)
    elif create and _is_empty(database):
        for statement in TABLES.split(";"):
            database.execute(statement)
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    else:
        raise CorruptError("it is some other file")
    database.execute(f"PRAGMA user_version = {FORMAT.version}")
    database.execute("COMMIT")
