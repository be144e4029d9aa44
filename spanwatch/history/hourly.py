"""The last modes, outlook and fatigue count of each hour, and the assumptions of each replay."""

import sqlite3
from functools import reduce
from typing import TypeVar

from edge_runtime.messages.modes import Modes
from edge_runtime.messages.outlook import Outlook
from spanwatch.history.assumptions import Assumptions
from spanwatch.history.packing import pack, unpack
from spanwatch.history.period import HOUR_S, Period, floor_s
from spanwatch.history.wear import Wear

T = TypeVar("T", Modes, Outlook, Wear, Assumptions)
_SAME_START_S = 60.0
_KEEP = (
    "INSERT INTO hourly VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (site, topic, account, hour_s) "
    "DO UPDATE SET time_s = excluded.time_s, content = excluded.content WHERE excluded.time_s >= time_s"
)


class Hourly:
    """Of one site. Fatigue counts that began at different times are kept apart, as accounts."""

    def __init__(self, database: sqlite3.Connection, site: str) -> None:
        self._database, self._site = database, site

    def add(self, time_s: float, content: Modes | Outlook | Wear | Assumptions) -> None:
        account = f"{content.since_s:.3f}" if isinstance(content, Wear | Assumptions) else ""
        row = (self._site, type(content).__name__, account, floor_s(time_s, HOUR_S), time_s, pack(content))
        self._database.execute(_KEEP, row)

    def absorb(self, other: "Hourly", shift_s: float) -> None:
        query = "SELECT topic, account, time_s + ?, content FROM hourly WHERE site = ?"
        for topic, account, time_s, content in other._database.execute(query, (shift_s, other._site)):
            row = (self._site, topic, account, floor_s(time_s, HOUR_S), time_s, content)
            self._database.execute(_KEEP, row)

    def replace(self, time_s: float, content: Wear | Assumptions) -> None:
        """Makes it the only one of its kind."""
        query = "DELETE FROM hourly WHERE site = ? AND topic = ?"
        self._database.execute(query, (self._site, type(content).__name__))
        self.add(time_s, content)

    def during(self, kind: type[T], period: Period) -> list[tuple[float, T]]:
        return self._select(kind, "time_s >= ? AND time_s < ? ORDER BY time_s", *period)

    def last(self, kind: type[T], period: Period) -> T | None:
        found = self._select(kind, "time_s >= ? AND time_s < ? ORDER BY time_s DESC LIMIT 1", *period)
        return found[0][1] if found else None

    def wear(self, period: Period) -> tuple[Wear, Wear] | None:
        """All that was counted up to the period's end; and since the last count before its start."""
        rows = self._database.execute(
            "SELECT account FROM hourly WHERE site = ? AND topic = 'Wear' AND time_s < ? GROUP BY account",
            (self._site, period.end_s),
        )
        counts = [(account, self._count_before(account, period.end_s)[0]) for (account,) in rows.fetchall()]
        totals: list[Wear] = []
        gains: list[Wear] = []
        for account, count in sorted(counts, key=lambda each: (each[1].since_s, -each[1].time_s)):
            if totals and count.time_s <= totals[-1].time_s:
                continue  # The same samples, replayed again among others.
            if totals and count.since_s < totals[-1].time_s - _SAME_START_S:
                for shared in self._count_before(account, totals[-1].time_s + 1):
                    count = count.plus(shared, -1)
            totals.append(count)
            if count.time_s >= period.start_s:
                before = self._count_before(account, period.start_s) if count.since_s < period.start_s else []
                whole = self._count_before(account, period.end_s)[0]
                gains.append(whole.plus(before[0], -1) if before else count)
        return (_summed(totals), _summed(gains)) if gains else None

    def _count_before(self, account: str, time_s: float) -> list[Wear]:
        where = "account = ? AND time_s < ? ORDER BY hour_s DESC LIMIT 1"
        return [wear for _, wear in self._select(Wear, where, account, time_s)]

    def _select(self, kind: type[T], where: str, *values: object) -> list[tuple[float, T]]:
        query = f"SELECT time_s, content FROM hourly WHERE site = ? AND topic = ? AND {where}"
        rows = self._database.execute(query, (self._site, kind.__name__, *values))
        return [(time_s, unpack(each, kind)) for time_s, each in rows]


def _summed(counts: list[Wear]) -> Wear:
    return reduce(lambda earlier, later: later.plus(earlier), counts)
