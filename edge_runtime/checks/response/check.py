"""Tells each vehicle as an event, and compares each gauge with its own past and with its neighbours."""

import math
from collections import deque
from typing import Any

import msgspec

from edge_runtime.checks.check import Answer, Check, Figures, Finding, Lasts, Severity
from edge_runtime.checks.members.outlook import Daily
from edge_runtime.checks.response.levels import LOOK_EVERY_S, GaugeLevel, LevelWatch
from edge_runtime.checks.response.passages import SPOILING, Passage, PassageFinder, PassagesState
from edge_runtime.checks.response.shares import SharesState, ShareWatch
from edge_runtime.messages.event import ChannelEvent, Event, MemberEvent
from edge_runtime.messages.verdict import SCHEMA_VERSION
from edge_runtime.signals.clock import iso_time
from edge_runtime.signals.window import Window
from edge_runtime.site.member import Member
from edge_runtime.site.site import Site

LEAST_RATE_HZ = 1.0
MOST_WAITING_EVENTS = 2048
_STANDS = "This stands until the readings return, or `spanwatch ack` accepts them"
_SHED = (
    "its level fell at once by much of its member's permanent strain, so the member may have shed its load"
)
_STEPPED = (
    "by more than two usual vehicles, and has stayed there. A load may be standing, or a support has moved"
)
_NEW_LANE = "Traffic in a lane that was never used could do that, and so could damage"


class ResponseState(msgspec.Struct):
    passages: PassagesState | None = None
    shares: SharesState = msgspec.field(default_factory=SharesState)
    levels: dict[str, GaugeLevel] = {}
    looked_s: float = -LOOK_EVERY_S
    has_found: bool = False
    damages: dict[str, Daily] = {}
    """Of each event, by member and detail."""
    recordings: dict[str, Daily] = {}
    """The same of each recording that a triggered logger has ended."""
    open_recording: dict[str, float] = {}


def followed_rows(site: Site) -> list[int]:
    """The strain gauges that are read fast enough to show a vehicle."""
    rows = [row for row, each in enumerate(site.channels) if each.kind == "strain" and not each.slow]
    return rows if site.rate_hz >= LEAST_RATE_HZ else []


class ResponseCheck(Check):
    """No site file asks for it, so it is silent while it learns, and it alone makes no site `safe`."""

    is_asked = False

    def __init__(self, site: Site, saved: Any) -> None:
        super().__init__(site, saved)
        state = msgspec.convert(saved or {}, ResponseState)
        self._rows = rows = followed_rows(site)
        self._gauges = [site.channels[row] for row in rows]
        self._units = [(each.name, 1 / each.base_per_unit) for each in self._gauges]
        self._finder = PassageFinder(site, rows, state.passages)
        self._shares = ShareWatch({each.name: each.base_per_reading for each in self._gauges}, state.shares)
        self._levels = LevelWatch(site, rows, state.levels)
        self._untaken: deque[Passage] = deque(maxlen=MOST_WAITING_EVENTS)
        self._damages, self._has_compared = state.damages, False
        self._recordings, self._open_recording = state.recordings, state.open_recording
        self._looked_s, self._has_found = state.looked_s, state.has_found
        self._take_stock()

    def assess(self, window: Window, figures: Figures) -> Answer:
        finder = self._finder
        if not window.continuous and self.site.triggered:
            self._end_recording()
        if passages := finder.find(window):
            self._take(passages)
        if finder.elapsed_s - self._looked_s >= LOOK_EVERY_S:
            self._looked_s, levels = finder.elapsed_s, finder.levels.tolist()
            if any(faults := window.faults.tobytes()):
                pairs = zip(levels, self._rows, strict=True)
                levels = [math.nan if faults[row] & SPOILING else level for level, row in pairs]
            if self._levels.look(levels, finder.elapsed_s):
                self._take_stock()
        return self._answer

    def recall(self, open_window: Window | None, figures: Figures) -> Answer:
        return Answer((), self._answer.findings)

    def end_stream(self) -> None:
        """The recording has ended, and its last window has been assessed."""
        self._take(self._finder.finish())

    def take_events(self) -> list[Event]:
        return [self._event(self._untaken.popleft()) for _ in range(len(self._untaken))]

    @property
    def depends_on_past(self) -> bool:
        """Whether an archive that holds these samples must be judged as one stream.

        A step between two parts of it leaves the level of one of them away from zero.
        """
        levels, _, thresholds = self._finder.rest.tolist()
        has_moved = any(abs(level) > max(limit, 10) for level, limit in zip(levels, thresholds, strict=True))
        gauges = self._levels.gauges.values()
        return self._has_compared or self.site.triggered or has_moved or any(each.beyond_s for each in gauges)

    def damage_per_event(self, member: Member) -> Daily:
        """It is kept only for a site that gives `events_per_day`.

        A slow train shows as several events, and to count each would lengthen the life. So where a triggered
        logger's recordings can be told apart, each of those counts as one.
        """
        key = _key(member)
        if key not in self._recordings:
            return self._damages.get(key, Daily())
        recordings = msgspec.structs.replace(self._recordings[key])
        recordings.add(self._open_recording.get(key, math.nan))
        return recordings

    def acknowledge(self, discard_cycles: bool) -> None:
        self._shares.accept()
        self._levels.accept()
        self._take_stock()

    def state(self) -> ResponseState:
        parts = self._finder.state(), self._shares.state(), self._levels.gauges
        damages = self._damages, self._recordings, self._open_recording
        return ResponseState(*parts, self._looked_s, self._has_found, *damages)

    def _end_recording(self) -> None:
        self._take(self._finder.finish())
        for key, damage in self._open_recording.items():
            self._recordings.setdefault(key, Daily()).add(damage)
        self._open_recording = {}

    def _take(self, passages: list[Passage]) -> None:
        self._untaken += passages
        before = self._shares.change, self._shares.is_warm
        for passage in passages:
            if self.site.events_per_day:
                told = self._event(passage).members
                for member in self._finder.members:
                    if member.detail and member.name in told:
                        key, damage = _key(member), told[member.name].damage or 0.0
                        self._damages.setdefault(key, Daily()).add(damage)
                        self._open_recording[key] = self._open_recording.get(key, 0.0) + damage
            if passage.means:
                self._levels.add_vehicle(passage.lows, passage.highs)
                if len(self._rows) > 1:
                    self._shares.add(passage)
                    self._has_compared = True
        if before != (None, self._shares.is_warm) or self._shares.change:
            self._take_stock()

    def _event(self, passage: Passage) -> Event:
        factors = passage.dynamic_factors or [None] * len(self._units)
        readings = zip(self._units, passage.peaks, passage.lows, passage.highs, factors, strict=True)
        channels = {
            name: ChannelEvent(peak * per_base, (high - low) * per_base, factor)
            for (name, per_base), peak, low, high, factor in readings
            if not math.isnan(peak)
        }
        members = {
            member.name: MemberEvent(None if math.isnan(damage) else damage)
            for member, damage in zip(self._finder.members, passage.damages, strict=True)
            if len(channels) == len(self._units) or channels.keys() >= set(member.gauges)
        }
        node = f"{self.site.node}/" if self.site.node else ""
        return Event(
            SCHEMA_VERSION,
            self.site.name,
            f"{self.site.name}/{node}{passage.stream}/event/{passage.position}",
            iso_time(passage.time_s),
            passage.position,
            round(passage.duration_s, 3),
            passage.speed_m_s,
            channels,
            members,
        )

    def _take_stock(self) -> None:
        findings = []
        if change := self._shares.change:
            gauge = self._levels.gauges.get(change.gauge)
            # No change of lane leaves a lasting step in the level of the same gauge.
            change.could_be_traffic &= not (gauge and abs(gauge.offset) > max(gauge.usual_peak / 2, 10))
            if change.could_be_traffic:
                findings.append(_warning(change.gauge, f"{change.text}. {_NEW_LANE}"))
            else:
                findings.append(self._unknown(change.gauge, change.text))
        for name, gauge in self._levels.gauges.items():
            if gauge.shed:
                findings.append(self._unknown(name, _SHED))
            elif gauge.step:
                findings.append(
                    _warning(name, f"its level has {'risen' if gauge.step > 0 else 'fallen'} {_STEPPED}")
                )
        self._has_found |= any(each.severity > Severity.WARNING for each in findings)
        is_assessed = self.site.members and (self._shares.is_warm or self._has_found)
        self._answer = Answer(("response",) if is_assessed else (), tuple(findings))

    def _unknown(self, gauge: str, text: str) -> Finding:
        lasts = Lasts.UNTIL_CLEARED if self.site.members else Lasts.WHILE_FOUND
        return Finding("response", gauge, Severity.UNKNOWN, f"{text}. {_STANDS}", lasts)


def _key(member: Member) -> str:
    return f"{member.name} {member.detail_key}"


def _warning(gauge: str, text: str) -> Finding:
    return Finding("response", gauge, Severity.WARNING, text)
