"""One site's part of the history: where each message goes, and how it is read back."""

import math
import sqlite3
from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from edge_runtime.messages.alarm import Alarm
from edge_runtime.messages.event import Event
from edge_runtime.messages.modes import Modes
from edge_runtime.messages.outlook import Outlook
from edge_runtime.messages.summaries import Config, Fatigue
from edge_runtime.messages.verdict import MemberVerdict, Stretch, Verdict
from spanwatch.history.episodes import Episodes, unwatched
from spanwatch.history.hourly import Hourly
from spanwatch.history.log import Entry, Log
from spanwatch.history.packing import compress, unpack
from spanwatch.history.peaks import Peaks
from spanwatch.history.period import ALWAYS, DAY_S, MINUTE_S, Period, floor_s, utc_s
from spanwatch.history.readings import STEPS_S, Quantity, Readings, Trend
from spanwatch.history.traces import Traces
from spanwatch.history.wear import Wear
from spanwatch.subscriber import JSON_TOPICS, Status

_KINDS: dict[str, type[Any]] = {**JSON_TOPICS, "status": Status}
_TOPICS = {kind: topic for topic, kind in _KINDS.items()}
_KEEP_EVENT = "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)"
_USUAL_HOP_S = 10.24
_LONGEST_S = 2 * DAY_S
"""No period is this long, so one that says it is cannot fill the history."""
_BACKLOG_S = 60.0
"""An earlier verdict that comes this soon after a later one is backlog, and not a clock that was put back."""


class Heard(NamedTuple):
    message: Any
    heard_s: float | None
    """When it arrived, in UTC by this machine's clock. None if it came from recordings."""


class SiteHistory:
    """Get one from `History.reading` or `History.site`, and keep it no longer than that transaction."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self.name, self._database = name, database
        self.readings, self.episodes = Readings(database, name), Episodes(database, name)
        self.peaks, self.hourly, self.log = Peaks(database, name), Hourly(database, name), Log(database, name)
        self.traces = Traces(database, name)
        self._latest: dict[str, Heard | None] = {}
        self._unsaved: dict[str, Heard] = {}

    def latest(self) -> dict[str, Heard]:
        """The last message of each topic, `status` included."""
        return {topic: heard for topic in _KINDS if (heard := self._heard(topic))}

    def last(self, topic: str) -> Any:
        """The last message of one topic, or None."""
        heard = self._heard(topic)
        return heard and heard.message

    def span(self, period: Period = ALWAYS) -> Period | None:
        """From the first verdict to the last, within the period."""
        start_s, end_s = self._database.execute(
            "SELECT min(start_s), max(end_s) FROM episodes "
            "WHERE site = ? AND kind IN ('state', 'silence') AND end_s > ? AND start_s < ?",
            (self.name, *period),
        ).fetchone()
        return None if start_s is None else Period(max(start_s, period.start_s), min(end_s, period.end_s))

    def step_s(self, period: Period, most_points: int) -> int:
        """The finest of a minute, an hour and a day that gives no more points than this."""
        start_s, end_s = self.span(period) or (0, 0)
        return next((each for each in STEPS_S if end_s - start_s <= each * most_points), STEPS_S[-1])

    def trend(
        self, name: str, period: Period = ALWAYS, quantity: Quantity = "channel", most_points: int = 3000
    ) -> Trend:
        """Of a channel; or the `beta` or `dcr` of a member or, with no name, of the site."""
        series = (quantity, name)
        return self.readings.trends([series], period, self.step_s(period, most_points))[series]

    def outages(self, period: Period = ALWAYS) -> list[Period]:
        """The stretches between the first verdict and the last for which no samples were judged.

        A triggered logger's pause is none, unless it was long enough to be silence.
        """
        if (span := self.span(period)) is None:
            return []
        config: Config | None = self.last("config")
        pause_s = (config and config.longest_pause_s) or 0.0
        # A hole at either end of the span lies under verdicts of silence, however short it is here.
        return [
            hole
            for hole in unwatched(self.episodes.during(span, "state"), span)
            if hole.end_s - hole.start_s > pause_s or hole.start_s == span.start_s or hole.end_s == span.end_s
        ]

    def events(
        self, period: Period = ALWAYS, most: int = -1, *, largest: bool = False
    ) -> list[tuple[float, Event]]:
        """Each with its time. The latest first, or the largest."""
        order = "size" if largest else "time_s"
        rows = self._database.execute(
            "SELECT time_s, event FROM events WHERE rowid IN (SELECT rowid FROM events WHERE site = ? "
            f"AND time_s >= ? AND time_s < ? ORDER BY {order} DESC LIMIT ?) ORDER BY {order} DESC",
            (self.name, *period, most),
        )
        return [(time_s, unpack(event, Event)) for time_s, event in rows]

    def count_events(self, period: Period = ALWAYS) -> int:
        """With those that a thinned site has only counted."""
        query = "SELECT total(count) FROM events WHERE site = ? AND time_s >= ? AND time_s < ?"
        return int(self._database.execute(query, (self.name, *period)).fetchone()[0])

    def add(self, message: Any, time_s: float, heard_s: float | None) -> bool:
        """False for a repeat. `time_s` is the message's own time, or else what stands in for it."""
        topic = _TOPICS[type(message)]
        if isinstance(message, Verdict) and message.period:
            return self._add_period(message, message.period, time_s, heard_s)
        if isinstance(message, Verdict):
            return self.add_verdict(message, self._window_start_s(message, time_s), time_s, heard_s)
        if isinstance(message, Event):
            return self.add_event(message, time_s)
        before = self.last(topic)
        if message == before:
            return False
        if isinstance(message, Alarm):
            self.log.add_alarm(message, before, time_s)
        elif isinstance(message, Status) and (before or not message.online):
            self.log.add(Entry(time_s, "online" if message.online else "offline", ""))
        elif isinstance(message, Outlook) or (isinstance(message, Modes) and message.modes):
            self.hourly.add(time_s, message)
        elif isinstance(message, Fatigue) and message.time:
            self.hourly.add(time_s, Wear.of(message, utc_s(message.counted_since) or 0.0, time_s))
        self.keep_latest(message, heard_s)
        return True

    def add_verdict(self, verdict: Verdict, start_s: float, time_s: float, heard_s: float | None) -> bool:
        if not self.readings.add(verdict, time_s, max(time_s - start_s, 1e-3)):
            return False
        self.episodes.add(verdict, start_s, time_s)
        self.peaks.add(verdict, start_s, time_s)
        self._keep_unless_backlog(verdict, time_s, heard_s)
        return True

    def add_event(self, event: Event, time_s: float) -> bool:
        row = (self.name, time_s, event.id, event.size, event.count, compress(event.to_json()))
        return self._database.execute(_KEEP_EVENT, row).rowcount > 0

    def absorb(self, other: "SiteHistory", shift_s: float) -> None:
        self.readings.absorb(other.readings, shift_s)
        self.episodes.absorb(other.episodes, shift_s)
        self.peaks.absorb(other.peaks, shift_s)
        events = "SELECT site, time_s + ?, id, size, count, event FROM events WHERE site = ?"
        self._database.executemany(_KEEP_EVENT, other._database.execute(events, (shift_s, other.name)))
        self.traces.absorb(other.traces, shift_s)
        for entry in reversed(other.log.during(ALWAYS)):
            self.log.add(msgspec.structs.replace(entry, time_s=entry.time_s + shift_s))
        self.hourly.absorb(other.hourly, shift_s)
        for topic, (message, _) in other.latest().items():
            known = self._heard(topic)
            if known is None or known.heard_s is None:  # Recordings never speak for a live site.
                self.keep_latest(message, None)

    def keep_latest(self, message: Any, heard_s: float | None) -> None:
        topic = _TOPICS[type(message)]
        self._latest[topic] = self._unsaved[topic] = Heard(message, heard_s)

    def flush(self) -> None:
        for part in (self.readings, self.episodes, self.peaks):
            part.flush()
        self._database.executemany(
            "INSERT OR REPLACE INTO latest VALUES (?, ?, ?, ?)",
            [
                (self.name, topic, heard_s, msgspec.json.encode(message))
                for topic, (message, heard_s) in self._unsaved.items()
            ],
        )
        self._unsaved.clear()

    def _heard(self, topic: str) -> Heard | None:
        if topic not in self._latest:
            query = "SELECT payload, heard_s FROM latest WHERE site = ? AND topic = ?"
            row = self._database.execute(query, (self.name, topic)).fetchone()
            self._latest[topic] = row and Heard(msgspec.json.decode(row[0], type=_KINDS[topic]), row[1])
        return self._latest[topic]

    def _add_period(self, verdict: Verdict, period: Stretch, time_s: float, heard_s: float | None) -> bool:
        """A thinned verdict does not say when a reading came, so each of its minutes gets the same bounds."""
        start_s = self._window_start_s(verdict, max(utc_s(period.first_time) or time_s, time_s - _LONGEST_S))
        end_s = max(min(utc_s(period.last_time) or time_s, time_s + _LONGEST_S), start_s)
        edges_s = [start_s, *range(floor_s(start_s, MINUTE_S) + MINUTE_S, math.ceil(end_s), MINUTE_S), end_s]
        added = [self.readings.add(verdict, at_s, max(to_s - at_s, 1e-3)) for at_s, to_s in pairwise(edges_s)]
        if not any(added):
            return False
        self.episodes.add(verdict, start_s, end_s)
        worst_at: dict[float, dict[str, MemberVerdict]] = defaultdict(dict)
        for name, member in verdict.members.items():
            worst_at[utc_s(period.member_times.get(name)) or time_s][name] = member
        for at_s, members in sorted(worst_at.items()):
            self.peaks.add(msgspec.structs.replace(verdict, members=members), at_s - self._hop_s(), at_s)
        self._keep_unless_backlog(verdict, time_s, heard_s)
        return True

    def _hop_s(self) -> float:
        config: Config | None = self.last("config")
        return config.hop / config.rate_hz if config and config.rate_hz > 0 < config.hop else _USUAL_HOP_S

    def _window_start_s(self, verdict: Verdict, time_s: float) -> float:
        """Where the verdict before it ended, if that is near enough: samples dated on arrival jitter."""
        hop_s = self._hop_s()
        if verdict.first_sample is None:
            hop_s = min(max(hop_s, 1), 60)
        end_s = self.episodes.last_end_s(verdict, Period(time_s - 1.5 * hop_s, time_s))
        return time_s - hop_s if end_s is None else end_s

    def _keep_unless_backlog(self, verdict: Verdict, time_s: float, heard_s: float | None) -> None:
        if heard_s is None or not self._is_backlog(verdict, time_s, heard_s):
            self.keep_latest(verdict, heard_s)

    def _is_backlog(self, verdict: Verdict, time_s: float, heard_s: float) -> bool:
        last = self._heard("verdict")
        if last is None or last.heard_s is None or heard_s - last.heard_s > _BACKLOG_S:
            return False
        return time_s < (utc_s(last.message.time) or 0.0) and verdict.state_code <= last.message.state_code
