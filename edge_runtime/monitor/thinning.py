"""For a metered link: one verdict for each period of samples, with the period's heaviest events."""

import math
from collections.abc import Callable
from datetime import datetime

import msgspec
from msgspec.structs import replace

from edge_runtime.messages.event import Event
from edge_runtime.messages.verdict import ChannelFeatures, Damage, Novelty, State, Stretch, Verdict
from edge_runtime.monitor.report import member_risk, over_both, worse_member
from edge_runtime.site.site import Site

HEAVIEST_EVENTS = 3
_MOST_REASONS = 20
_CLOCK_STEP_S = 60.0
"""Samples that are dated on arrival may be this uneven. More is a clock that has been set."""


class Seen(msgspec.Struct):
    """The latest verdict, whether or not it has gone out."""

    state: State
    warnings: list[str]
    first_sample: int | None
    time_s: float | None


class Withheld(msgspec.Struct):
    """What has not gone out yet. It is committed together with the monitor's state."""

    seen: Seen | None = None
    elapsed_s: float = 0.0
    """Of the present period."""
    verdict: Verdict | None = None
    """The worst, with the figures of all that it stands for."""
    rank: tuple[float, ...] = ()
    """Of the worst, by its own figures."""
    readings: dict[str, int] = {}
    """By channel: how many windows its mean is over."""
    events: list[Event] = []


class Thinner:
    """A verdict stands only for windows that follow on from each other, with one state and set of warnings.

    So at a change, what was withheld goes first, and then the verdict that has changed.
    `main` is the view of the site's main node.
    """

    def __init__(
        self, main: Site, every_s: float, withheld: Withheld, send: Callable[[Verdict | Event], object]
    ) -> None:
        self._main, self._every_s, self._withheld, self._send = main, every_s, withheld, send
        self._hop_s = main.hop / main.rate_hz
        self._holding_since_s: float | None = None

    def add_verdict(self, verdict: Verdict) -> bool:
        """True if it is withheld, and has a figure that is the period's worst so far."""
        withheld, before = self._withheld, _records(self._withheld.verdict)
        time_s = None if verdict.time is None else msgspec.convert(verdict.time, datetime).timestamp()
        seen = Seen(verdict.state, verdict.warnings, verdict.first_sample, time_s)
        step_s = self._step_s(withheld.seen, seen) if withheld.seen else None
        withheld.seen = seen
        if step_s is None:
            self._release()
            self._send(verdict)
        else:
            self._withhold(verdict)
        withheld.elapsed_s += self._hop_s if step_s is None else step_s
        if withheld.elapsed_s >= self._every_s - 1e-6:
            withheld.elapsed_s = max(withheld.elapsed_s - self._every_s, 0.0) % self._every_s
            self._release()
        return withheld.verdict is not None and _records(withheld.verdict) != before

    def add_event(self, event: Event) -> None:
        """The lightest of those that are kept counts all that are left out."""
        events = self._withheld.events
        events.append(event)
        if len(events) > HEAVIEST_EVENTS:
            count = sum(each.count for each in events)
            *heavier, lightest = sorted(events, key=lambda each: -each.size)[:HEAVIEST_EVENTS]
            events[:] = [replace(each, count=1) for each in heavier]
            events.append(replace(lightest, count=count - len(heavier)))

    def tick(self, now_s: float) -> None:
        """A triggered logger may never send the rest of a period."""
        if not (self._main.triggered and (self._withheld.verdict or self._withheld.events)):
            return
        if self._holding_since_s is None:
            self._holding_since_s = now_s
        elif now_s - self._holding_since_s > self._every_s:
            self._withheld.elapsed_s = 0.0
            self._release()

    def follow_alarm(self, state: State) -> None:
        """Call it before the alarm tells of a new state, which a verdict of the old one must not follow."""
        if self._withheld.verdict and self._withheld.verdict.state != state:
            self._release()

    def close_period(self) -> None:
        self._release()
        self._withheld.seen, self._withheld.elapsed_s = None, 0.0

    def _release(self) -> None:
        withheld, self._holding_since_s = self._withheld, None
        verdict, events = withheld.verdict, withheld.events
        withheld.verdict, withheld.rank, withheld.readings, withheld.events = None, (), {}, []
        if verdict:
            self._send(verdict)
        for event in sorted(events, key=lambda each: each.time or ""):
            self._send(event)

    def _step_s(self, before: Seen, now: Seen) -> float | None:
        """The time that a verdict adds to the period, or None if it cannot join the one before it."""
        is_silence = now.first_sample is None
        if (before.state, before.warnings, before.first_sample is None) != (
            now.state,
            now.warnings,
            is_silence,
        ):
            return None
        hop_s = self._hop_s
        apart_s = hop_s if now.time_s is None or before.time_s is None else now.time_s - before.time_s
        if is_silence or self._main.triggered:
            return apart_s if 0 <= apart_s <= max(self._every_s, 2 * _CLOCK_STEP_S) else None
        is_next = now.first_sample == (before.first_sample or 0) + self._main.hop
        return (
            hop_s if abs(apart_s - hop_s) <= (max(hop_s, _CLOCK_STEP_S) if is_next else hop_s / 2) else None
        )

    def _withhold(self, later: Verdict) -> None:
        withheld, rank = self._withheld, _rank(later)
        for name, each in later.channels.items():
            withheld.readings[name] = withheld.readings.get(name, 0) + (each.mean is not None)
        earlier, is_worst = withheld.verdict, rank >= withheld.rank
        withheld.verdict = later if earlier is None else _joined(earlier, later, is_worst, withheld.readings)
        withheld.rank = max(rank, withheld.rank)


def _records(verdict: Verdict | None) -> list[object]:
    if verdict is None:
        return []
    readings = [(each.min, each.max) for each in verdict.channels.values()]
    return [_rank(verdict), readings, list(map(member_risk, verdict.members.values()))]


def _rank(verdict: Verdict) -> tuple[float, ...]:
    beta = math.inf if verdict.beta is None else verdict.beta
    return (-beta, verdict.dcr or 0.0, _damage_rank(verdict.damage)[1], _novelty_rank(verdict.novelty)[1])


def _damage_rank(damage: Damage | None) -> tuple[bool, int]:
    return (damage.confirmed and damage.index > 0, damage.index) if damage else (False, -1)


def _novelty_rank(novelty: Novelty | None) -> tuple[bool, float]:
    return (novelty.changed, novelty.score) if novelty else (False, -1.0)


def _joined(earlier: Verdict, later: Verdict, is_worst: bool, readings: dict[str, int]) -> Verdict:
    """`earlier` may already stand for several windows. `is_worst` says that `later` is the worst."""
    worst, other = (later, earlier) if is_worst else (earlier, later)
    period = earlier.period or Stretch(earlier.time, earlier.time, 1, {})
    member_times = {name: period.member_times.get(name, earlier.time) for name in earlier.members}
    members, channels = dict(earlier.members), dict(earlier.channels)
    for name, member in later.members.items():
        if name not in members or member_risk(member) >= member_risk(members[name]):
            member_times[name] = later.time
        members[name] = worse_member(members.get(name), member)
    for name, features in later.channels.items():
        both = over_both(channels.get(name), features, 1 / max(readings[name], 1))
        channels[name] = _with_readings(worst.channels.get(name, features), both)
    windows, coverage = period.windows + 1, earlier.coverage or 0.0
    return replace(
        worst,
        reasons=list(dict.fromkeys(worst.reasons + other.reasons))[: max(len(worst.reasons), _MOST_REASONS)],
        assessed=tuple(aspect for aspect in worst.assessed if aspect in other.assessed),
        dcr=max((each.dcr for each in (earlier, later) if each.dcr is not None), default=None),
        damage=max(later.damage, earlier.damage, key=_damage_rank),
        novelty=max(later.novelty, earlier.novelty, key=_novelty_rank),
        members=members,
        channels=channels,
        coverage=coverage + ((later.coverage or 0.0) - coverage) / windows,
        clock_trusted=earlier.clock_trusted and later.clock_trusted,
        period=Stretch(
            period.first_time,
            later.time,
            windows,
            {name: time for name, time in member_times.items() if time != worst.time},
        ),
    )


def _with_readings(features: ChannelFeatures, readings: ChannelFeatures) -> ChannelFeatures:
    return replace(features, mean=readings.mean, min=readings.min, max=readings.max)
