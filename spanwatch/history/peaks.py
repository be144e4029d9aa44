"""The windows worth keeping whole: each member's worst of every hour, and the hour's highest loads."""

import math
import sqlite3
from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, starmap
from operator import attrgetter
from typing import Literal

import msgspec

from edge_runtime.messages.verdict import MemberVerdict, Verdict
from spanwatch.history.episodes import TOUCH_S
from spanwatch.history.packing import pack, unpack
from spanwatch.history.period import HOUR_S, Period, floor_s

Extreme = Literal["dcr", "beta", "deflection_mm", "fatigue_beta"]
_SIGNS: dict[Extreme, int] = {"dcr": 1, "beta": -1, "deflection_mm": 1, "fatigue_beta": -1}
PLATEAU_WIDTH = 0.02
"""Windows whose dcr is within this share of the first one's are one plateau, as under a standing load."""
PLATEAUS_AN_HOUR, WINDOWS_A_PLATEAU = 30, 15
_KEEP_EXTREME = (
    "INSERT INTO extremes VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (site, hour_s, member, quantity) "
    "DO UPDATE SET severity = excluded.severity, time_s = excluded.time_s, peak = excluded.peak "
    "WHERE excluded.severity > severity"
)
_KEEP_PLATEAU = (
    "INSERT INTO plateaus VALUES (?, ?, ?, ?) ON CONFLICT (site, start_s) "
    "DO UPDATE SET dcr = excluded.dcr, plateau = excluded.plateau WHERE excluded.dcr >= dcr"
)


class Peak(msgspec.Struct, array_like=True):
    """A member in one window."""

    member: str
    start_s: float
    time_s: float
    figures: MemberVerdict

    @property
    def dcr(self) -> float:
        return self.figures.dcr or 0.0

    def after(self, shift_s: float) -> "Peak":
        return Peak(self.member, self.start_s + shift_s, self.time_s + shift_s, self.figures)


class Plateau(msgspec.Struct, array_like=True):
    """Consecutive windows of much the same dcr."""

    start_s: float
    end_s: float
    level: float
    highest: list[Peak]
    """The highest first."""

    @property
    def dcr(self) -> float:
        return self.highest[0].dcr

    def after(self, shift_s: float) -> "Plateau":
        highest = [peak.after(shift_s) for peak in self.highest]
        return Plateau(self.start_s + shift_s, self.end_s + shift_s, self.level, highest)


class Peaks:
    """Of one site. What is added is stored by `flush`."""

    def __init__(self, database: sqlite3.Connection, site: str) -> None:
        self._database, self._site = database, site
        self._windows: list[tuple[float, float, dict[str, MemberVerdict]]] = []
        self._plateaus: list[Plateau] = []

    def add(self, verdict: Verdict, start_s: float, time_s: float) -> None:
        self._windows.append((start_s, time_s, verdict.members))
        name, dcr = worst_member(verdict)
        if not name:
            return
        worst = Peak(name, start_s, time_s, verdict.members[name])
        if not self._plateaus:
            self._plateaus = self._select("start_s <= ? ORDER BY start_s DESC LIMIT 1", start_s)
        last = self._plateaus[-1] if self._plateaus else None
        if last and abs(start_s - last.end_s) <= TOUCH_S and _is_level(last, worst):
            last.end_s = time_s
            if len(last.highest) < WINDOWS_A_PLATEAU or dcr > last.highest[-1].dcr:
                insort(last.highest, worst, key=lambda peak: -peak.dcr)
                del last.highest[WINDOWS_A_PLATEAU:]
        else:
            self._plateaus.append(Plateau(start_s, time_s, dcr, [worst]))

    def absorb(self, other: "Peaks", shift_s: float) -> None:
        self.flush()
        extremes, plateaus = (
            other._database.execute(f"SELECT * FROM {table} WHERE site = ?", (other._site,))
            for table in ("extremes", "plateaus")
        )
        if shift_s:
            peaks = ((row[3], unpack(row[-1], Peak).after(shift_s)) for row in extremes)
            self._database.executemany(_KEEP_EXTREME, starmap(self._extreme_row, peaks))
            self._store_plateaus([unpack(row[-1], Plateau).after(shift_s) for row in plateaus])
            return
        self._database.executemany(_KEEP_EXTREME, extremes)
        self._database.executemany(_KEEP_PLATEAU, plateaus)
        query = "SELECT min(start_s), max(start_s) FROM plateaus WHERE site = ?"
        first_s, last_s = other._database.execute(query, (other._site,)).fetchone()
        if last_s is not None:
            self._thin(range(floor_s(first_s, HOUR_S), math.floor(last_s) + 1, HOUR_S), last_s)

    def flush(self) -> None:
        self._database.executemany(_KEEP_EXTREME, starmap(self._extreme_row, self._extremes()))
        self._store_plateaus(self._plateaus)
        self._windows, self._plateaus = [], []

    def worst(self, quantity: Extreme, period: Period) -> dict[str, Peak]:
        """By member. An hour that the period cuts counts only if its worst window is inside."""
        rows = self._database.execute(
            "SELECT member, peak FROM (SELECT member, peak, row_number() OVER "
            "(PARTITION BY member ORDER BY severity DESC, time_s) AS rank FROM extremes WHERE site = ?1 "
            "AND hour_s > ?2 - ?5 AND hour_s < ?3 AND time_s >= ?2 AND time_s < ?3 AND quantity = ?4) "
            "WHERE rank = 1",
            (self._site, *period, quantity, HOUR_S),
        )
        return {member: unpack(peak, Peak) for member, peak in rows}

    def plateaus(self, period: Period, most: int = -1) -> list[Plateau]:
        """The highest of those that start in the period, and the one that runs into it."""
        inside = self._select("start_s >= ? AND start_s < ? ORDER BY dcr DESC LIMIT ?", *period, most)
        before = self._select("start_s < ? ORDER BY start_s DESC LIMIT 1", period.start_s)
        return inside + [each for each in before if each.end_s >= period.start_s]

    def _select(self, where: str, *values: float) -> list[Plateau]:
        query = f"SELECT plateau FROM plateaus WHERE site = ? AND {where}"
        rows = self._database.execute(query, (self._site, *values))
        return [unpack(plateau, Plateau) for (plateau,) in rows]

    def _extremes(self) -> Iterator[tuple[Extreme, Peak]]:
        """Of each run of added windows that have the same hour and the same members."""
        for (_, names), run in groupby(self._windows, lambda each: (each[1] // HOUR_S, [*each[2]])):
            windows = list(run)
            for name in names:
                figures = [members[name] for _, _, members in windows]
                for quantity, sign in _SIGNS.items():
                    values = list(map(attrgetter(quantity), figures))
                    if known := [value for value in values if value is not None]:
                        at = values.index(max(known) if sign > 0 else min(known))
                        yield quantity, Peak(name, *windows[at][:2], figures[at])

    def _extreme_row(self, quantity: Extreme, peak: Peak) -> tuple[object, ...]:
        hour_s, severity = floor_s(peak.time_s, HOUR_S), _SIGNS[quantity] * getattr(peak.figures, quantity)
        return self._site, hour_s, peak.member, quantity, severity, peak.time_s, pack(peak)

    def _store_plateaus(self, plateaus: list[Plateau]) -> None:
        """Most would be thinned out at once, and so are not packed. The first may have been stored before."""
        by_hour: dict[int, list[Plateau]] = defaultdict(list)
        for each in sorted(plateaus[1:-1], key=lambda each: -each.dcr):
            kept = by_hour[floor_s(each.start_s, HOUR_S)]
            if len(kept) < PLATEAUS_AN_HOUR or each.dcr > 1:
                kept.append(each)
        if chosen := [*plateaus[:1], *chain(*by_hour.values()), *plateaus[1:][-1:]]:
            rows = [(self._site, each.start_s, each.dcr, pack(each)) for each in chosen]
            self._database.executemany(_KEEP_PLATEAU, rows)
            self._thin({floor_s(each.start_s, HOUR_S) for each in chosen}, plateaus[-1].start_s)

    def _thin(self, hours_s: Iterable[int], last_s: float) -> None:
        """Leaves each hour its highest plateaus and all overloads. The one from `last_s` may yet go on."""
        in_hour = "FROM plateaus WHERE site = ?1 AND start_s >= ?2 AND start_s < ?2 + ?3"
        self._database.executemany(
            f"DELETE {in_hour} AND dcr <= 1 AND start_s < ?4 "
            f"AND rowid NOT IN (SELECT rowid {in_hour} ORDER BY dcr DESC LIMIT {PLATEAUS_AN_HOUR})",
            [(self._site, hour_s, HOUR_S, last_s) for hour_s in hours_s],
        )


def worst_member(verdict: Verdict) -> tuple[str, float]:
    """Its name and dcr. The name is empty if no member has a dcr."""
    name, dcr = "", -math.inf
    for each, figures in verdict.members.items():
        if figures.dcr is not None and figures.dcr > dcr:
            name, dcr = each, figures.dcr
    return name, dcr


def _is_level(plateau: Plateau, peak: Peak) -> bool:
    is_close = abs(peak.dcr - plateau.level) <= PLATEAU_WIDTH * plateau.level
    return is_close and peak.member == plateau.highest[0].member
