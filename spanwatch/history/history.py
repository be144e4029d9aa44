"""The history of every site, in one file."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from edge_runtime.messages.verdict import Verdict
from edge_runtime.service.device import machine_name
from edge_runtime.store.session import Place
from firmware_bridge.errors import SpanwatchError
from firmware_bridge.spelling import spelling_hint
from spanwatch.history.database import connect, open_database
from spanwatch.history.period import UNDATED, utc_s
from spanwatch.history.site_history import SiteHistory
from spanwatch.subscriber import Status, Unreadable


class HistoryError(SpanwatchError):
    """The file could not be read or written. A transaction that meets this leaves nothing behind."""


class History:
    """Threads may share one, and take turns. A slow reader should open its own, which holds up no writer.

    Args:
        path: The SQLite file. With None, the history lasts only until it is closed.
        create: Whether to make the file if there is none.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, create: bool = True) -> None:
        self.path = None if path is None else Path(path)
        self._database = open_database(self.path, create=create)
        self._lock = threading.RLock()
        self._sites: dict[str, SiteHistory] = {}

    def __enter__(self) -> "History":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> str:
        """A worker hands back a temporary history as its content."""
        return "\n".join(self._database.iterdump())

    def __setstate__(self, content: str) -> None:
        self.path, self._lock, self._sites = None, threading.RLock(), {}
        self._database = connect(None)
        self._database.executescript(content)

    def absorb(self, other: "History", site: str, shift_s: float = 0.0) -> None:
        """Takes in a site's history from recordings. What is here already counts once.

        Args:
            other: The history of the recordings.
            site: The site's name.
            shift_s: Is added to the times of recordings that have no dates.
        """
        with self.transaction() as database, other.transaction(writes=False):
            if not shift_s and all(each.site(site).span(UNDATED) for each in (self, other)):
                raise SpanwatchError(
                    f'{self.path} has undated recordings of "{site}", which these would overlap. '
                    "Give them a history of their own."
                )
            database.execute("INSERT OR IGNORE INTO sites VALUES (?, 0, 0)", (site,))
            self.site(site).absorb(other.site(site), shift_s)

    def close(self) -> None:
        """Closes the file."""
        with self._lock:
            self._database.close()

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[sqlite3.Connection]:
        """All that is added inside, or written through the connection, is committed together or not at all.

        One transaction inside another is part of it.

        Args:
            writes: False for one that only reads, and sees the file as it was at its first read.
        """
        with self._lock:
            if self._database.in_transaction:
                yield self._database
                return
            try:
                self._database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield self._database
                for site in self._sites.values():
                    site.flush()
                self._database.execute("COMMIT")
            except sqlite3.Error as error:
                problem = f"cannot be {'written' if writes else 'read'}: {error}"
                raise HistoryError(f"the history {self.path or 'in a temporary file'} {problem}") from error
            finally:
                self._sites.clear()
                self._database.rollback()

    @contextmanager
    def reading(self, site: str) -> Iterator[SiteHistory]:
        """Gives one site's history, as it is at one moment.

        Args:
            site: Its name. A site that was removed can still be read.
        """
        with self.transaction(writes=False):
            if site not in (names := self.sites(removed_too=True)):
                raise SpanwatchError(f'{self.path}: there is no site "{site}".{spelling_hint(site, names)}')
            found = self.site(site)
            found.flush()
            yield found

    def sites(self, *, live_only: bool = False, removed_too: bool = False) -> list[str]:
        """The names of the sites.

        Args:
            live_only: Leaves out those that are known only from recordings.
            removed_too: Takes in those that someone has removed.
        """
        query = "SELECT site FROM sites WHERE is_live >= ? AND is_removed <= ? ORDER BY site"
        with self.transaction(writes=False) as database:
            return [name for (name,) in database.execute(query, (live_only, removed_too))]

    def remove(self, site: str) -> None:
        """Takes a site off the list until it sends a verdict again. Its records stay.

        Args:
            site: Its name.
        """
        with self.transaction() as database, self.reading(site):
            database.execute("UPDATE sites SET is_removed = 1 WHERE site = ?", (site,))

    def add(self, message: Any, heard_s: float) -> bool:
        """Keeps a message from a broker. Returns False for a repeat.

        Args:
            message: Any that a `Subscriber` gives.
            heard_s: When it arrived, in UTC, which dates a message that has no time of its own.
        """
        if isinstance(message, Unreadable) or (isinstance(message, Status) and message.site is None):
            return True
        with self.transaction() as database:
            time_s = utc_s(getattr(message, "time", None)) or heard_s
            is_new = self.site(message.site).add(message, time_s, heard_s)
            database.execute(
                "INSERT INTO sites VALUES (?1, 1, 0) ON CONFLICT (site) DO UPDATE "
                "SET is_live = 1, is_removed = is_removed AND NOT ?2 WHERE NOT is_live OR is_removed",
                (message.site, is_new and isinstance(message, Verdict)),
            )
            return is_new

    def site(self, name: str) -> SiteHistory:
        """Gives a site's history for use inside the present transaction, whether or not it has any yet.

        Args:
            name: The site's name.
        """
        if name not in self._sites:
            self._sites[name] = SiteHistory(self._database, name)
        return self._sites[name]

    def session(self) -> str | None:
        """The name of this file's MQTT session. A copy gets its own, or each would miss messages."""
        if self.path is None:
            return None
        place = Place.of(machine_name(), self.path)
        with self.transaction() as database:
            settings = dict(database.execute("SELECT * FROM settings"))
            before = settings.get("place")
            if before is None or place.is_copy_of(msgspec.msgpack.decode(before, type=Place)):
                settings["session"] = f"spanwatch-{os.urandom(6).hex()}"
            settings["place"] = msgspec.msgpack.encode(place)
            database.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", settings.items())
        return settings["session"]
