"""Reads and judges recordings, and hands over what the logbook needs in batches. It touches no history."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from edge_runtime.messages.alarm import Alarm
from edge_runtime.messages.event import Event
from edge_runtime.messages.modes import Modes
from edge_runtime.messages.outlook import Outlook
from edge_runtime.messages.summaries import Config, Fatigue
from edge_runtime.messages.verdict import Verdict
from edge_runtime.monitor.monitor import Monitor
from edge_runtime.monitor.summary_builders import least_counted
from edge_runtime.site.site import Site
from firmware_bridge.block import Block
from firmware_bridge.errors import SpanwatchError
from spanwatch.campaign.record import GaugeCount, Seams
from spanwatch.campaign.tracer import TraceCutter
from spanwatch.history.period import HOUR_S, utc_s
from spanwatch.history.traces import Trace
from spanwatch.replay import read_recordings, replay_blocks

_END_SAMPLES = 16
"""As few as can show that a sensor is stuck."""
_BATCH_FIGURES = 512
"""A batch ends once its verdicts hold so many channels and members in all. It then stays in the cache."""


class Judged(msgspec.Struct, array_like=True, gc=False):
    """One window, with its start and end in the history's time."""

    verdict: Verdict
    start_s: float
    time_s: float
    events: list[tuple[float, Event]]
    trace: Trace | None
    alarm: Alarm | None
    """If it has changed."""


@dataclass
class Summaries:
    """Unlike the `fatigue` message, `gauges` has every gauge of each member."""

    time_s: float
    messages: list[Config | Outlook | Modes]
    elapsed_s: float
    counted_s: float
    gauges: dict[str, list[GaugeCount]]


@dataclass
class Ending:
    events: list[tuple[float, Event]]
    fatigue: Fatigue
    seams: Seams


@dataclass
class Batch:
    """It has summaries where an hour ends. The last has them too, and the ending."""

    windows: list[Judged] = field(default_factory=list)
    summaries: Summaries | None = None
    ending: Ending | None = None

    def __getstate__(self) -> tuple[bytes, Summaries | None, Ending | None]:
        """Pickle takes ten times as long over verdicts."""
        return msgspec.msgpack.encode(self.windows), self.summaries, self.ending

    def __setstate__(self, state: tuple[bytes, Summaries | None, Ending | None]) -> None:
        packed, self.summaries, self.ending = state
        self.windows = msgspec.msgpack.decode(packed, type=list[Judged])


def judge_recordings(site: Site, files: list[Path]) -> Generator[Batch, float, None]:
    """Send it the least dcr for which a window's trace is still wanted."""
    monitor = Monitor(site)
    judge, blocks = _Judge(monitor), read_recordings(site, files)
    main, batch = next(iter(blocks)), Batch()
    most_windows = _BATCH_FIGURES / (len(site.all_channels) + len(site.members))
    try:
        for verdict in replay_blocks(monitor, blocks | {main: judge.noting_ends(blocks[main])}):
            batch.windows.append(judge.window(verdict))
            if judge.ends_hour or len(batch.windows) >= most_windows:
                batch.summaries = judge.summaries() if judge.ends_hour else None
                judge.cutter.least_dcr, batch = (yield batch), Batch()
    except SpanwatchError:
        yield batch  # The verdicts before a damaged file are still given.
        raise
    yield Batch(batch.windows, judge.summaries(), judge.ending())


class _Judge:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._main = monitor, next(iter(monitor.site.views().values()))
        self._seams = Seams()
        self._elapsed_samples = 0
        self._reached_s: float | None = None
        self._last: Verdict | None = None
        self._alarm: Alarm | None = None
        self.cutter = TraceCutter(self._main)
        self.ends_hour = False
        """Whether the last window was the last of its hour."""

    def noting_ends(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Notes the times and the samples with which the recordings start and end."""
        seams, channels = self._seams, self._main.channels
        lively = [at for at, each in enumerate(channels) if not each.slow and each.kind != "temperature"]
        first = last = np.empty((0, len(channels)))
        for block in blocks:
            if block.samples.shape[1:] == (len(channels),):  # Only frames differ, and they are never cut.
                if len(first) < _END_SAMPLES:
                    first = np.concatenate([first, block.samples[: _END_SAMPLES - len(first)]])
                last = np.concatenate([last, block.samples[-_END_SAMPLES:]])[-_END_SAMPLES:]
                self.cutter.add_block(block)
            if block.times_s is not None and len(block.times_s):
                start_s = seams.clock_span_s[0] if seams.clock_span_s else float(block.times_s[0])
                seams.clock_span_s = (start_s, float(block.times_s[-1]))
            yield block
        seams.has_doubtful_ends |= not all(
            len(end) and (np.ptp(end[:, lively], axis=0) > 0).all() for end in (first, last)
        )

    def window(self, verdict: Verdict) -> Judged:
        rate_hz = self._main.rate_hz
        if self._last is None:  # An earlier stretch may have seen the life that this one waits for.
            said = verdict.reasons + verdict.warnings
            self._seams.has_doubtful_ends |= any(": flat, " in each for each in said)
        else:
            step = (verdict.first_sample or 0) - (self._last.first_sample or 0)
            self._elapsed_samples += step if step > 0 else self._main.hop  # A recorded node may restart.
        window_s, before_s, self._last = self._main.window / rate_hz, self._reached_s, verdict
        time_s = utc_s(verdict.time) or self._elapsed_samples / rate_hz + window_s - 1 / rate_hz
        follows = before_s is not None and 0 < time_s - before_s <= 1.5 * window_s
        start_s, self._reached_s = before_s if follows and before_s else time_s - window_s, time_s
        self.ends_hour = (
            before_s is not None and (time_s + window_s) // HOUR_S > (before_s + window_s) // HOUR_S
        )
        before, self._alarm = self._alarm, self._monitor.alarm
        alarm = None if self._alarm is before else self._alarm
        return Judged(verdict, start_s, time_s, self._events(), self.cutter.cut(verdict), alarm)

    def summaries(self) -> Summaries:
        monitor, modes = self._monitor, self._monitor.modes()
        messages: list[Config | Outlook | Modes] = [monitor.config(), monitor.outlook()]
        messages += [modes] if modes and modes.modes else []
        totals, gauges = least_counted(monitor.member_checks).totals, {}
        for check in monitor.member_checks:
            state = check.state()
            for member in check.site.members:
                good_s = check.days.good_s(member)
                gauges[member.name] = [*map(GaugeCount.of, state.fatigue[member.name].tallies, good_s)]
        return Summaries(self._reached_s or 0.0, messages, totals.elapsed_s, totals.counted_s, gauges)

    def ending(self) -> Ending:
        monitor, seams = self._monitor, self._seams
        seams.has_lasting_findings = bool(
            monitor.alarm.structural
            or monitor.alarm.warnings
            or monitor.depends_on_past
            or any(view.events_per_day and view.members for view in monitor.site.views().values())
        )
        seams.may_drift = any(check.drift.is_building for check in monitor.member_checks)
        return Ending(self._events(), monitor.fatigue(), seams)

    def _events(self) -> list[tuple[float, Event]]:
        timed = []
        for event in self._monitor.take_events():
            after_window = event.first_sample - ((self._last and self._last.first_sample) or 0)
            elapsed_s = max(self._elapsed_samples + after_window, 0) / self._main.rate_hz
            timed.append((utc_s(event.time) or elapsed_s, event))
        return timed
