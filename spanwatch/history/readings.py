"""Each minute's minimum, mean and maximum of every series, rolled up into hours and days.

A row holds all of a site's series as one array, since a row for each would take three times the room.
"""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from edge_runtime.messages.verdict import Verdict
from spanwatch.history.packing import compress, decompress
from spanwatch.history.period import ALWAYS, DAY_S, HOUR_S, MINUTE_S, Period, floor_s

Quantity = Literal["channel", "beta", "dcr", "novelty"]
Series = tuple[Quantity, str]
"""With the name of a channel or member, or "" for the site as a whole."""
STEPS_S = (MINUTE_S, HOUR_S, DAY_S)
LOW, MEAN, HIGH, SECONDS = range(4)
_STORED = np.dtype("<f4")
_LARGEST = float(np.finfo(_STORED).max)
_JUDGED: tuple[Quantity, ...] = ("beta", "dcr")
_STORE = (
    "INSERT INTO readings VALUES (?, ?, ?, ?, ?) ON CONFLICT (site, step_s, start_s) "
    "DO UPDATE SET figures = excluded.figures, windows = excluded.windows"
)
Floats = NDArray[np.float64]


class Trend(NamedTuple):
    """One point for each `step_s` that has readings. `times_s` are the starts of the steps."""

    step_s: int
    times_s: Floats
    min: Floats
    mean: Floats
    max: Floats


class _Added:
    """The figures of verdicts that have the same series, in one flat list, which is quick to add to."""

    def __init__(self, channels: list[int], others: list[int]) -> None:
        self._places = channels + others
        # A verdict gives its minute and its seconds, three figures for a channel, and one for any other.
        lows = 2 + 3 * np.arange(len(channels))
        single = 2 + 3 * len(channels) + np.arange(len(others))
        self._columns = np.column_stack([np.r_[lows + at, single] for at in (LOW, MEAN, HIGH)])
        self._width = 2 + 3 * len(channels) + len(others)
        self.values: list[float | None] = []

    def rows(self) -> Floats:
        values = np.array(self.values, float).reshape(-1, self._width)
        rows = np.empty((len(values), len(self._places), 6))
        rows[..., 0], rows[..., 1] = values[:, :1], self._places
        rows[..., 2:5], rows[..., 5] = values[:, self._columns], values[:, 1:2]
        return rows.reshape(-1, 6)


class Readings:
    """Of one site. What is added is stored by `flush`.

    Until then, figures are in tables whose rows have a step's start, a series' place and its four figures.
    """

    def __init__(self, database: sqlite3.Connection, site: str) -> None:
        self._database, self._site = database, site
        self._windows: dict[int, set[int]] = {}
        """By minute, a checksum of each window that it has taken in."""
        self._added: dict[object, _Added] = {}
        rows = database.execute("SELECT quantity, name FROM series WHERE site = ? ORDER BY place", (site,))
        self.places: dict[Series, int] = {series: place for place, series in enumerate(rows)}

    def add(self, verdict: Verdict, time_s: float, span_s: float) -> bool:
        """False for a repeat. A window that is judged differently the second time is none."""
        windows = self._windows_of(minute_s := floor_s(time_s, MINUTE_S))
        if (window := crc32(f"{verdict.id} {verdict.state}".encode())) in windows:
            return False
        windows.add(window)
        series = (*verdict.channels, None, *verdict.members, bool(verdict.novelty))
        if (added := self._added.get(series)) is None:
            added = self._added[series] = self._room_for(verdict)
        values = added.values
        values += (minute_s, span_s)
        for channel in verdict.channels.values():
            values += (channel.min, channel.mean, channel.max)
        values += (verdict.beta, verdict.dcr)
        for member in verdict.members.values():
            values += (member.beta, member.dcr)
        if verdict.novelty:
            values.append(verdict.novelty.score)
        return True

    def absorb(self, other: "Readings", shift_s: float) -> None:
        """A day at a time, which bounds the memory. A day that is new here is copied as it is."""
        self.flush()
        places = [self._place(*series) for series in other.places]
        is_alike = not shift_s and places == list(range(len(places)))
        for day in other.days(ALWAYS):
            if is_alike and not self._rows("1", DAY_S, day).fetchone():
                for step_s in STEPS_S:
                    self._database.executemany(_STORE, other._rows("*", step_s, day))
            else:
                self._merge(other._rows("start_s, figures, windows", MINUTE_S, day), places, shift_s)

    def flush(self) -> None:
        tables = [added.rows() for added in self._added.values()]
        self._added.clear()
        self._take_in(tables)

    def days(self, period: Period) -> list[Period]:
        """The part of the period in each day that has readings."""
        rows = self._rows("start_s", DAY_S, Period(floor_s(period.start_s, DAY_S), period.end_s))
        return sorted(Period(max(at_s, period.start_s), min(at_s + DAY_S, period.end_s)) for (at_s,) in rows)

    def trends(self, wanted: Iterable[Series], period: Period, step_s: int) -> dict[Series, Trend]:
        """Of the minutes that start in the period, however coarse the step."""
        times_s, blobs = [], []
        for finer_s, part in _tiles(period, STEPS_S[: STEPS_S.index(step_s) + 1]):
            for start_s, figures in self._rows("start_s, figures", finer_s, part):
                times_s.append(floor_s(start_s, step_s))
                blobs.append(decompress(figures))
        size = 4 * _STORED.itemsize * (len(self.places) + 1)  # The spare place is any unknown series.
        table = np.frombuffer(b"".join(blob[: size - 16].ljust(size, b"\0") for blob in blobs), _STORED)
        table = table.reshape(-1, len(self.places) + 1, 4)
        starts_s, steps = np.unique(np.array(times_s, float), return_inverse=True)
        trends = {}
        for series in wanted:
            figures = _pooled(steps, table[:, self.places.get(series, -1)].astype(float), len(starts_s))
            is_read = figures[:, SECONDS] > 0
            trends[series] = Trend(step_s, starts_s[is_read], *_seven_digits(figures[is_read, :SECONDS]).T)
        return trends

    def _place(self, quantity: Quantity, name: str) -> int:
        place = self.places.get((quantity, name))
        if place is None:
            place = self.places[quantity, name] = len(self.places)
            self._database.execute(
                "INSERT INTO series VALUES (?, ?, ?, ?)", (self._site, quantity, name, place)
            )
        return place

    def _room_for(self, verdict: Verdict) -> _Added:
        channels = [self._place("channel", name) for name in verdict.channels]
        judged = [self._place(each, name) for name in ("", *verdict.members) for each in _JUDGED]
        return _Added(channels, judged + ([self._place("novelty", "")] if verdict.novelty else []))

    def _windows_of(self, minute_s: int) -> set[int]:
        if (windows := self._windows.get(minute_s)) is None:
            row = self._rows("windows", MINUTE_S, Period(minute_s, minute_s + MINUTE_S)).fetchone()
            windows = self._windows[minute_s] = set(array("I", row[0]) if row else ())
        return windows

    def _merge(self, minutes: Iterable[tuple[int, bytes, bytes]], places: list[int], shift_s: float) -> None:
        """Of a minute that both have, only the share of windows that is new adds to the mean."""
        tables = []
        for start_s, figures, packed in minutes:
            windows = self._windows_of(minute_s := floor_s(start_s + shift_s, MINUTE_S))
            theirs = set(array("I", packed))
            if new_share := 1.0 if shift_s else len(theirs - windows) / len(theirs):
                windows |= theirs
                rows = np.frombuffer(decompress(figures), _STORED).reshape(-1, 4) * [1, 1, 1, new_share]
                tables.append(np.column_stack([np.full(len(rows), minute_s), places[: len(rows)], rows]))
        self._take_in(tables)

    def _take_in(self, tables: list[Floats]) -> None:
        """Pools them with what their minutes already hold, and works out their hours and days again."""
        if tables:
            changed = np.unique(np.concatenate([each[:, 0] for each in tables])).astype(np.int64).tolist()
            self._store(MINUTE_S, changed, self._stored(MINUTE_S, changed, MINUTE_S) + tables)
            for finer_s, step_s in pairwise(STEPS_S):
                changed = sorted({floor_s(start_s, step_s) for start_s in changed})
                self._store(step_s, changed, self._stored(finer_s, changed, step_s))
        self._windows.clear()

    def _rows(self, columns: str, step_s: int, period: Period) -> sqlite3.Cursor:
        return self._database.execute(
            f"SELECT {columns} FROM readings WHERE site = ? AND step_s = ? AND start_s >= ? AND start_s < ?",
            (self._site, step_s, *period),
        )

    def _stored(self, finer_s: int, starts_s: list[int], step_s: int) -> list[Floats]:
        """The rows of `finer_s` that lie in the steps with these starts, each under its step's start."""
        by_size = defaultdict(list)
        for start_s in starts_s:
            for (packed,) in self._rows("figures", finer_s, Period(start_s, start_s + step_s)):
                figures = decompress(packed)
                by_size[len(figures)].append((start_s, figures))
        tables = []
        for found in by_size.values():
            rows = np.frombuffer(b"".join(figures for _, figures in found), _STORED).reshape(-1, 4)
            width = len(rows) // len(found)
            steps_s = np.repeat([start_s for start_s, _ in found], width)
            tables.append(np.column_stack([steps_s, np.arange(len(rows)) % width, rows]))
        return tables

    def _store(self, step_s: int, starts_s: list[int], tables: list[Floats]) -> None:
        rows, width = np.concatenate(tables), len(self.places)
        groups = np.searchsorted(starts_s, rows[:, 0]) * width + rows[:, 1].astype(np.intp)
        steps = _pooled(groups, rows[:, 2:], len(starts_s) * width).astype(_STORED).reshape(-1, 4 * width)
        for start_s, figures in zip(starts_s, steps, strict=True):
            windows = array("I", sorted(self._windows[start_s])).tobytes() if step_s == MINUTE_S else None
            self._database.execute(
                _STORE, (self._site, step_s, start_s, compress(figures.tobytes()), windows)
            )


def _pooled(groups: NDArray[np.intp], figures: Floats, count: int) -> Floats:
    """The four figures of each group. A group with no reading has zeros."""
    columns = np.ascontiguousarray(figures.T)
    is_read = (columns[SECONDS] > 0) & (np.abs(columns) <= _LARGEST).all(axis=0)
    groups, (low, mean, high, seconds) = groups[is_read], columns.compress(is_read, axis=1)
    lowest, highest = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(lowest, groups, low)
    np.maximum.at(highest, groups, high)
    total_s = np.bincount(groups, seconds, count)
    means = np.bincount(groups, mean * seconds, count) / np.where(total_s, total_s, 1)
    return np.where(total_s[:, None] > 0, np.column_stack([lowest, means, highest, total_s]), 0)


def _tiles(period: Period, steps_s: tuple[int, ...]) -> list[tuple[int, Period]]:
    """Covers the period with the coarsest rows that fit inside it."""
    *finer_s, step_s = steps_s
    if not finer_s:
        return [(step_s, period)]
    start_s, end_s = -floor_s(-period.start_s, step_s), floor_s(period.end_s, step_s)
    if start_s >= end_s:
        return _tiles(period, tuple(finer_s))
    edges = (Period(period.start_s, start_s), Period(end_s, period.end_s))
    return [
        (step_s, Period(start_s, end_s)),
        *(tile for edge in edges for tile in _tiles(edge, tuple(finer_s))),
    ]


def _seven_digits(values: Floats) -> Floats:
    """All that single precision holds, so that 171.2 does not come back as 171.199997."""
    scale = 10.0 ** (6 - np.floor(np.log10(np.abs(values), out=np.zeros_like(values), where=values != 0)))
    return np.round(values * scale) / scale
