"""One site's SQLite store, the lock on it, and the backup that outlives its corruption."""

import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from edge_runtime.durable_files import (
    make_file,
    make_folder,
    move_into_place,
    new_draft,
    sync,
    take_over,
    write_atomically,
)
from edge_runtime.envelope import CorruptError
from edge_runtime.store import outbox
from edge_runtime.store.audit_log import AuditLog
from edge_runtime.store.reserve import Reserve
from edge_runtime.store.saved_state import STORE, STORE_FAULT, SavedState
from firmware_bridge.errors import SpanwatchError

log = logging.getLogger("spanwatch")

_SCHEMA = f"""
PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
PRAGMA auto_vacuum = FULL;
CREATE TABLE state (sealed BLOB);
{outbox.SCHEMA}
"""
# Exclusive locking spares the shared-memory file; NORMAL leaves each commit's fsync to `Store._sync`.
_SETTINGS = """
PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
PRAGMA cache_size = 32; PRAGMA wal_autocheckpoint = 500; PRAGMA journal_size_limit = 4194304;
"""
# Python 3.10 gives no error codes. These say that the disk is at fault, and not the file's content.
_DISK_TROUBLE = ("disk is full", "disk I/O", "unable to open", "locked")
_UNSAVED = "the service stopped while its disk took nothing, so loads, cycles or verdicts may have been lost"


class StoreInUseError(SpanwatchError):
    """Another process holds the site's state."""


def has_state(folder: Path, name: str) -> bool:
    return any((folder / f"{name}.{part}").exists() for part in ("sqlite", "backup", "corrupt", "unsaved"))


class Store:
    """Open while it exists. `state` is the newest good one found; it holds a fault for any damage."""

    def __init__(self, folder: Path, name: str, outbox_bytes: int) -> None:
        self.path = folder / f"{name}.sqlite"
        self._backup_path = folder / f"{name}.backup"
        self._corrupt_path = folder / f"{name}.corrupt"
        self.audit_log, self._reserve = AuditLog(folder / f"{name}.audit.jsonl"), Reserve(folder, name)
        self._database = sqlite3.connect(":memory:")
        self._backing_up, self._backed_up_commits, self._reserved_commits = threading.Lock(), 0, 0
        with self._naming_disk_trouble():
            make_folder(folder)
            self._lock = _lock(folder / f"{name}.lock")
            try:
                for suffix in ("", "-wal"):
                    take_over(Path(f"{self.path}{suffix}"))
                self.state = self._load()
                if self._reserve.is_in_use:
                    self.state.held["unsaved"] = _UNSAVED
                self._reserve.set_aside(len(self.state.monitor or b""))
                self.outbox = outbox.Outbox(self._database, outbox_bytes)
            except BaseException:
                self.close()
                raise

    def commit(self, *, back_up: bool = False, use_reserve: bool = False) -> Callable[[], None]:
        """Saves `state` and the outbox together, or raises and leaves the last commit standing.

        That is proof against a crash. The call returned, which waits for the disk and may be made on
        another thread, makes it proof against a power cut, and writes the backup. With `use_reserve`, a
        state that the store cannot take goes to the reserve before this raises.
        """
        self.state.commits += 1
        try:
            sealed = self._write_or_rebuild(STORE.version)
        except SpanwatchError:
            if use_reserve or self._reserve.is_in_use:
                with self._backing_up:
                    self._reserved_commits = self.state.commits
                    self._reserve.use(STORE.seal(self.state))
            raise
        return partial(self._sync, self.state.commits, sealed if back_up else None)

    def downgrade(self, version: int) -> None:
        """Leaves the store and its backup in an earlier format. Until both are, that release refuses them."""
        self.write_audit_log()
        if version == 1:
            with self._naming_disk_trouble():
                self.outbox.set_events_aside()
        self.state.commits += 1
        self._sync(self.state.commits, self._write_or_rebuild(version))

    def write_audit_log(self) -> None:
        """What the log cannot take stays in the state, for the next try."""
        unlogged = self.state.unlogged
        try:
            while unlogged:
                if self.audit_log.add(unlogged[0]):
                    log.warning("%s: %s", self.path.stem, unlogged[0].decode())
                del unlogged[0]
        except OSError as error:
            log.warning("%s: the audit log cannot be written: %s", self.path.stem, error)

    def rebuild(self, cause: Exception) -> None:
        """Replaces a database that went bad while open. The state in memory is whole."""
        fault = f"the store was corrupt ({cause}) and was rebuilt; its undelivered verdicts are lost"
        log.error("%s: %s", self.path, fault)
        _hold(self.state, fault)
        self._start_again(self.state)
        self.outbox.move_to(self._database)

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._database.close()
        self._lock.close()

    def _write_or_rebuild(self, version: int) -> bytes:
        with self._naming_disk_trouble():
            try:
                return self._write(version)
            except sqlite3.Error as error:
                if self._is_disk_trouble(error):
                    raise
                self.rebuild(error)
                return self._write(version)

    def _write(self, version: int) -> bytes:
        sealed = STORE.seal(self.state)
        if version != STORE.version:
            sealed = STORE.reseal(sealed, version)
        with self.outbox.transaction():
            self._database.execute("UPDATE state SET sealed = ?", (sealed,))
        return sealed

    def _sync(self, commits: int, backup: bytes | None) -> None:
        with self._naming_disk_trouble(), self._backing_up:
            sync(Path(f"{self.path}-wal"))
            if backup and commits > self._backed_up_commits:
                write_atomically(self._backup_path, backup)
                self._backed_up_commits = commits
                self._reserve.set_aside(len(backup))
            if commits > self._reserved_commits:
                self._reserve.release()

    def _load(self) -> SavedState:
        if not has_state(self.path.parent, self.path.stem):
            log.info("%s: a new store; fatigue is counted from now", self.path)
            return self._start_again(SavedState())
        backup, backup_problem = self._read_backup()
        reserved = self._reserve.newest()
        try:
            state = self._read_database()
        except CorruptError as error:
            return self._start_again(_recovered(_newest(backup, reserved), str(error)))
        state = _newest(state, reserved) or state
        if backup and backup.commits > state.commits:
            # SQLite takes a damaged write-ahead log for an unfinished commit, and says nothing.
            return _recovered(backup, "it has lost its latest commits")
        if backup_problem:
            _hold(state, f"the state's backup was corrupt ({backup_problem}); the store itself was read")
        return state

    def _read_backup(self) -> tuple[SavedState | None, str | None]:
        try:
            return STORE.unseal(self._backup_path.read_bytes(), SavedState), None
        except FileNotFoundError:
            return None, None
        except CorruptError as error:
            return None, str(error)

    def _read_database(self) -> SavedState:
        if not self.path.exists() or not self.path.stat().st_size:
            raise CorruptError("it is missing or empty")
        try:
            self._connect()
            if self._database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise CorruptError("it fails SQLite's check")
            (sealed,) = self._database.execute("SELECT max(sealed) FROM state").fetchone()
            state = STORE.unseal(sealed, SavedState)
            self._database.execute(
                "SELECT number, state_code, checksum, payload, verdicts FROM outbox, dropped LIMIT 0"
            )
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if self._is_disk_trouble(error):
                raise
            raise CorruptError(str(error)) from error
        return state

    def _connect(self) -> None:
        self._database.close()
        self._database = sqlite3.connect(self.path, timeout=1)
        self._database.executescript(_SETTINGS)

    def _start_again(self, state: SavedState) -> SavedState:
        """The new file is whole before it gets its name, so an empty store is never taken for a new one."""
        draft = new_draft(self.path)
        with closing(sqlite3.connect(draft, isolation_level=None)) as database:
            database.executescript(_SCHEMA)
            database.execute("INSERT INTO state VALUES (?)", (STORE.seal(state),))
            database.execute("PRAGMA journal_mode = WAL")
        with suppress(sqlite3.Error):
            self._database.close()
        for suffix in ("", "-wal"):
            with suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").replace(f"{self._corrupt_path}{suffix}")
        move_into_place(draft, self.path)
        self._connect()
        return state

    def _is_disk_trouble(self, error: Exception) -> bool:
        return any(words in str(error) for words in _DISK_TROUBLE) or not os.access(self.path, os.W_OK)

    @contextmanager
    def _naming_disk_trouble(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise SpanwatchError(
                f"the state cannot be saved in {self.path.parent} ({cause}): is the disk full or read-only?"
            ) from error


def _newest(*states: SavedState | None) -> SavedState | None:
    return max(filter(None, states), key=lambda state: state.commits, default=None)


def _recovered(backup: SavedState | None, problem: str) -> SavedState:
    if backup is None:
        fault = f"the store is corrupt ({problem}) and has no good backup, so past fatigue damage is unknown"
        return SavedState(held={STORE_FAULT: fault}, damage_lost=True)
    _hold(backup, f"the store was corrupt ({problem}); its backup was restored")
    return backup


def _hold(state: SavedState, fault: str) -> None:
    """Lesser damage does not hide that the past was lost."""
    if not state.damage_lost:
        state.held[STORE_FAULT] = fault


def _lock(path: Path) -> BinaryIO:
    """The kernel lets go of it however the process ends."""
    import fcntl

    make_file(path)
    file = path.open("rb")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise StoreInUseError(
            f'site "{path.stem}" is already running: its state in {path.parent} is locked by another service'
        ) from None
    return file
