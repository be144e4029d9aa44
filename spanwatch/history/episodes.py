"""The unbroken stretches for which verdicts gave one state, reason or warning."""

import re
import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

import msgspec

from edge_runtime.messages.verdict import STATES, Verdict
from spanwatch.history.period import Period

Kind = Literal["state", "silence", "reason", "warning", "assessed", "class"]
"""A `state` is that of judged samples; `silence` is the state of verdicts for which none came."""
TOUCH_S = 0.002
"""Messages give times to the millisecond."""
SIMULATED = " (trained on a simulation)"
_FIGURE = re.compile(r"(?<= )[-+]?\d[\d.,e+-]*")


class Episode(msgspec.Struct):
    kind: Kind
    text: str
    """As it was first said."""
    start_s: float
    end_s: float
    windows: int


class Episodes:
    """Of one site. What is added is stored by `flush`."""

    def __init__(self, database: sqlite3.Connection, site: str) -> None:
        self._database, self._site = database, site
        self._open: dict[tuple[Kind, str], Episode] = {}

    def add(self, verdict: Verdict, start_s: float, end_s: float) -> None:
        windows = verdict.period.windows if verdict.period else 1
        for kind, text in _said(verdict):
            key = kind, _key(kind, text)
            episode = self._open.get(key)
            if episode and episode.start_s <= start_s <= episode.end_s + TOUCH_S:
                episode.end_s = max(end_s, episode.end_s)
                episode.windows += windows
            else:
                if episode:
                    self._merge(episode, is_new=True)
                self._open[key] = Episode(kind, text, start_s, end_s, windows)

    def note(self, episode: Episode) -> None:
        """Keeps one that no verdict gave."""
        self._merge(episode, is_new=True)

    def last_end_s(self, verdict: Verdict, period: Period) -> float | None:
        """The last time in the period at which the state of such verdicts, of samples or of silence, ends."""
        kind = _state_kind(verdict)
        ends_s = [each.end_s for each in self._open.values() if each.kind == kind]
        ends_s += [
            end_s
            for (end_s,) in self._database.execute(
                "SELECT end_s FROM episodes WHERE site = ? AND kind = ? AND key IN (?, ?, ?) "
                "AND end_s >= ? AND end_s < ?",
                (self._site, kind, *STATES, *period),
            )
        ]
        return max((end_s for end_s in ends_s if period.start_s <= end_s < period.end_s), default=None)

    def absorb(self, other: "Episodes", shift_s: float) -> None:
        for each in other.during(Period()):
            each.start_s, each.end_s = each.start_s + shift_s, each.end_s + shift_s
            self._merge(each, is_new=False)

    def flush(self) -> None:
        for episode in self._open.values():
            self._merge(episode, is_new=True)
        self._open.clear()

    def during(self, period: Period, *kinds: Kind) -> list[Episode]:
        """Those that reach into the period, whole, in the order of their starts."""
        of_kind = f"AND kind IN ({', '.join('?' * len(kinds))})" if kinds else ""
        rows = self._database.execute(
            "SELECT kind, text, start_s, end_s, windows FROM episodes "
            f"WHERE site = ? AND end_s > ? AND start_s < ? {of_kind} ORDER BY start_s, rowid",
            (self._site, *period, *kinds),
        )
        return [Episode(*row) for row in rows]

    def clipped(self, period: Period) -> list[Episode]:
        """Those in which a gauge was at the end of its range."""
        return [each for each in self.during(period, "reason") if ": clipped" in each.text]

    def _merge(self, episode: Episode, is_new: bool) -> None:
        """Unless its windows are known to be new, they count only for time that was not yet covered."""
        key = (self._site, episode.kind, _key(episode.kind, episode.text))
        touching = "FROM episodes WHERE site = ? AND kind = ? AND key = ? AND end_s >= ? AND start_s <= ?"
        reach = (*key, episode.start_s - TOUCH_S, episode.end_s + TOUCH_S)
        met = self._database.execute(f"SELECT start_s, end_s, windows, text {touching}", reach).fetchall()
        self._database.execute(f"DELETE {touching}", reach)
        windows = episode.windows
        if met and not is_new:
            shared_s = sum(
                min(end_s, episode.end_s) - max(start_s, episode.start_s) for start_s, end_s, *_ in met
            )
            windows = round(windows * (1 - max(shared_s, 0) / max(episode.end_s - episode.start_s, TOUCH_S)))
        met.append((episode.start_s, episode.end_s, windows, episode.text))
        (start_s, _, _, text), end_s = min(met), max(each[1] for each in met)
        self._database.execute(
            "INSERT INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*key, start_s, end_s, sum(each[2] for each in met), text),
        )


def unwatched(states: list[Episode], period: Period) -> list[Period]:
    """The parts of the period for which no samples were judged."""
    holes, reached_s = [], period.start_s
    for each in states:
        if each.start_s > reached_s + TOUCH_S:
            holes.append(Period(reached_s, each.start_s))
        reached_s = max(reached_s, each.end_s)
    return holes + [Period(reached_s, period.end_s)] * (period.end_s > reached_s + TOUCH_S)


def _state_kind(verdict: Verdict) -> Kind:
    return "silence" if verdict.first_sample is None else "state"


def _said(verdict: Verdict) -> Iterator[tuple[Kind, str]]:
    yield _state_kind(verdict), verdict.state
    for aspect in verdict.assessed:
        yield "assessed", aspect
    for reason in verdict.reasons:
        if reason not in verdict.warnings:
            yield "reason", reason
    for warning in verdict.warnings:
        yield "warning", warning
    if verdict.damage and verdict.damage.confirmed:
        yield "class", verdict.damage.class_name + SIMULATED * verdict.damage.simulation_trained


@lru_cache(maxsize=1024)
def _key(kind: Kind, text: str) -> str:
    """A warning whose figure moves from window to window is still one warning."""
    subject, colon, rest = text.partition(": ")
    return subject + colon + _FIGURE.sub("#", rest) if kind == "warning" else text
