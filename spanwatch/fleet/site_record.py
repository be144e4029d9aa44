"""What one site last said, as one story."""

import math
from typing import Any, Literal

import msgspec

from edge_runtime.messages.verdict import STATES, State, Verdict
from spanwatch.fleet import problems as wording
from spanwatch.fleet.freshness import Freshness, Now, stale_after_s
from spanwatch.fleet.problems import LEVELS, Concern, Level, Problem
from spanwatch.history.period import Period, utc_s
from spanwatch.history.site_history import SiteHistory
from spanwatch.subscriber import JSON_TOPICS, Status, Unreadable

RESTART_S = 20.0
"""A site that is stale for no longer than a service or a broker takes to restart is not yet silent."""
_TOPIC_OF = {kind: name for name, kind in JSON_TOPICS.items()}
CHECK_DEVICE = "Check the device, its power and its link. Until it is back, nobody is watching the structure."
_OLD_SAMPLES = (
    "A backlog clears by itself. Otherwise stop the recording that is being sent, or set the node's clock."
)


class SiteRow(msgspec.Struct):
    site: str
    state: State | Literal["stale"]
    last_state: State | None
    """What the site last said, however long ago."""
    level: Level
    """The same, with a warning told apart from `safe`."""
    stale: Problem | None
    is_silent: bool
    """It has been stale for long enough that someone should be told."""
    problems: list[Problem]
    """The gravest first."""
    assessed: tuple[str, ...]
    beta: float | None
    target_beta: float | None
    dcr: float | None
    time_s: float | None
    """Of the last samples that were judged."""
    quiet_s: float | None
    """Since the last fresh samples."""


class Cut(msgspec.Struct):
    """Something between a site and us that is down."""

    why: str
    action: str
    since_s: float


class SiteRecord:
    def __init__(self, name: str, start: Now, now: Now) -> None:
        self.name, self.freshness = name, Freshness(start, now)
        self.latest: dict[str, Any] = dict.fromkeys(JSON_TOPICS)
        self._offline: Cut | None = None
        self._unreadable: dict[str, str] = {}
        self._shown_s = -math.inf
        self._sampled_s: float | None = None
        self._alarm_is_newer = False
        self._began_s: dict[str, float] = {}
        self._not_unsafe: set[str] = set()

    def restore(self, history: SiteHistory, now: Now) -> None:
        """Takes up what was last heard, which counts as fresh only for a thinned site."""
        latest = history.latest()
        self.latest |= {topic: heard.message for topic, heard in latest.items() if topic in JSON_TOPICS}
        if "status" in latest:
            self.receive(latest["status"].message, True, now)
        if "alarm" in latest and "verdict" in latest:
            self._alarm_is_newer = (latest["alarm"].heard_s or 0) > (latest["verdict"].heard_s or 0)
        if (heard := latest.get("verdict")) and heard.heard_s:
            self.freshness.recall(heard.message, heard.heard_s, self.latest["config"], now)
        if heard and (time_s := utc_s(heard.message.last_time)):
            standing = history.episodes.during(Period(time_s - 1, time_s), "reason", "warning")
            self._began_s = {each.text: each.start_s for each in standing}
            silences = history.outages() if self.latest["verdict"].first_sample is None else []
            self._sampled_s = silences[-1].start_s if silences else time_s
        self._follow_sentences(self._time_s("alarm") or now.utc_s)

    def receive(self, message: Any, retained: bool, now: Now) -> None:
        if isinstance(message, Status):
            if self._offline or not message.online:
                self.freshness.interrupt(now, service_was_away=True)
            offline = self._offline or Cut("The device is offline", CHECK_DEVICE, now.monotonic_s)
            self._offline = None if message.online else offline
        elif isinstance(message, Unreadable):
            self._unreadable[message.topic.rpartition("/")[2]] = message.problem
        elif topic := _TOPIC_OF.get(type(message)):
            self._unreadable.pop(topic, None)
            if isinstance(message, Verdict):
                self._receive_verdict(message, retained, now)
            elif message != self.latest[topic]:
                self.latest[topic] = message
                self._alarm_is_newer |= topic == "alarm" and not retained
            if topic in ("verdict", "alarm"):
                self._follow_sentences(utc_s(message.time) or now.utc_s)

    def row(self, now: Now, cut: Cut | None) -> SiteRow:
        verdict, config, cut = self.latest["verdict"], self.latest["config"], cut or self._offline
        quiet_s, time_s = now.monotonic_s - self.freshness.fresh_s, self._sampled_s
        why = cut.why if cut else self.freshness.why_stale(config, now)
        action = cut.action if cut else _OLD_SAMPLES if self.freshness.is_old else CHECK_DEVICE
        is_overdue = quiet_s > stale_after_s(config) + RESTART_S
        last_state, problems = self._last_state(), self._problems(is_stale=bool(why))
        has_only_warnings = last_state == "safe" and bool(problems)
        return SiteRow(
            site=self.name,
            state="stale" if why or last_state is None else last_state,
            last_state=last_state,
            level="warning" if has_only_warnings else last_state or "unknown",
            stale=Problem("stale", "unknown", why, time_s, None, action) if why else None,
            is_silent=is_overdue or (cut is not None and now.monotonic_s - cut.since_s > RESTART_S),
            problems=problems,
            assessed=verdict.assessed if verdict else (),
            beta=verdict and verdict.beta,
            target_beta=config and config.target_beta,
            dcr=verdict and verdict.dcr,
            time_s=time_s,
            quiet_s=round(quiet_s, 1) if self.freshness.has_been_fresh else None,
        )

    def _receive_verdict(self, verdict: Verdict, retained: bool, now: Now) -> None:
        # A backlog can come after fresh verdicts. An earlier time may also be a clock that was put
        # back, so it is believed when it is worse, or when nothing later has come for too long.
        last, config = self.latest["verdict"], self.latest["config"]
        is_earlier = (utc_s(verdict.time) or now.utc_s) < (self._time_s("verdict") or 0)
        is_backlog = is_earlier and now.monotonic_s - self._shown_s < stale_after_s(config)
        if last and (retained or is_backlog) and verdict.state_code <= last.state_code:
            return
        self.latest["verdict"], self._alarm_is_newer = verdict, False
        if verdict.first_sample is not None:  # A verdict about silence is dated by the device's clock.
            self._sampled_s = utc_s(verdict.last_time)
        if not retained:
            self._shown_s = now.monotonic_s
            self.freshness.hear(verdict, config, now)

    def _standing_verdict(self) -> Verdict | None:
        """An alarm that has changed since the last verdict replaces its state and reasons."""
        return None if self._alarm_is_newer else self.latest["verdict"]

    def _last_state(self) -> State | None:
        states = [each.state for each in (self.latest["alarm"], self._standing_verdict()) if each]
        states += ["unknown" for topic in ("verdict", "alarm") if topic in self._unreadable]
        return max(states, key=STATES.index, default=None)

    def _sentences(self) -> dict[str, tuple[Concern, Level]]:
        alarm, verdict = self.latest["alarm"], self._standing_verdict()
        said: dict[str, tuple[Concern, Level]] = {}
        if alarm:
            said |= dict.fromkeys(alarm.structural, ("structure", alarm.state))
            if not self._not_unsafe.issuperset(alarm.structural):
                said |= dict.fromkeys(self._not_unsafe.intersection(said), ("structure", "unknown"))
            said |= dict.fromkeys(alarm.sensor_faults, ("sensor", "unknown"))
        # A verdict's reasons also hold passing notes. They add to the alarm's only where those fall short.
        is_explained = verdict and alarm and alarm.state_code >= verdict.state_code and said
        if verdict and verdict.state != "safe" and not (is_explained and verdict.first_sample is not None):
            added: tuple[Concern, Level] = (
                ("sensor", "unknown") if is_explained else ("structure", verdict.state)
            )
            said |= {each: added for each in verdict.reasons if each not in said}
        for each in filter(None, (alarm, verdict)):
            said |= dict.fromkeys(each.warnings, ("warning", "warning"))
        return said

    def _follow_sentences(self, time_s: float) -> None:
        """An alarm does not grade its reasons, but any that stood before it was unsafe is not the cause."""
        if alarm := self.latest["alarm"]:
            standing = set(alarm.structural)
            self._not_unsafe = standing & self._not_unsafe if alarm.state == "unsafe" else standing
        self._began_s = {each: self._began_s.get(each, time_s) for each in self._sentences()}

    def _problems(self, is_stale: bool) -> list[Problem]:
        alarm, config, stats, outlook = (
            self.latest[each] for each in ("alarm", "config", "stats", "outlook")
        )
        verdict = self._standing_verdict()
        found = [*(wording.overloads_in(verdict) if verdict else []), *(alarm.overloads if alarm else [])]
        overloads = sorted({each.member: each for each in found}.values(), key=lambda each: -each.dcr)
        problems = [wording.overload_problem(each, config, is_stale) for each in overloads]
        problems += [
            wording.stated_problem(sentence, concern, level, self._began_s.get(sentence), self.latest)
            for sentence, (concern, level) in self._sentences().items()
            if not wording.is_about_overload(sentence, overloads)
        ]
        for topic, problem in self._unreadable.items():
            level: Level = "unknown" if topic in ("verdict", "alarm") else "warning"
            what = f"Its last {topic} message could not be read: {problem}"
            action = "Check that this Spanwatch is no older than the device's."
            problems.append(Problem(f"unreadable {topic}", level, what, None, None, action))
        is_unexplained = self._last_state() == "unknown" and all(each.level == "warning" for each in problems)
        if is_unexplained and not (verdict and verdict.state == "unknown"):
            problems.append(wording.STARTING)
        problems += wording.outlook_problems(outlook, config) if outlook and config else []
        problems += wording.device_problems(stats) if stats else []
        return sorted(problems, key=lambda each: -LEVELS.index(each.level))

    def _time_s(self, topic: str) -> float | None:
        return self.latest[topic] and utc_s(self.latest[topic].time)
