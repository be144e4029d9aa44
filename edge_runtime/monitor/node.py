"""One node's samples on their way through the windower, the spectra and the checks."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from edge_runtime.checks.catalogue import CHECKS
from edge_runtime.checks.check import Answer, Check, Figures, Finding, Severity
from edge_runtime.checks.figures_kernel import ChannelFigures, known
from edge_runtime.messages.verdict import ChannelFeatures
from edge_runtime.monitor.report import Answers
from edge_runtime.monitor.sensor_faults import NO_FAULT, not_yet_judged, on_node, sensor_faults, silence
from edge_runtime.monitor.silence import SilenceWatch
from edge_runtime.monitor.state import CheckState, NodeState
from edge_runtime.signals.clock import Clock
from edge_runtime.signals.conforming import conform
from edge_runtime.signals.derived.method import Method
from edge_runtime.signals.numbering import Numbering
from edge_runtime.signals.spectrum import SpectralAnalyser
from edge_runtime.signals.window import Stage, Window, fault_names
from edge_runtime.signals.windowing import Windower
from edge_runtime.site.channel import Channel
from edge_runtime.site.site import Site
from firmware_bridge.block import Block
from firmware_bridge.errors import SpanwatchError

_SENSORS = "sensors"


def _network_value(site: Site, table: Any, saved: Any) -> Method:
    from edge_runtime.models.network_value import NetworkValue  # brings an inference engine

    return NetworkValue(site, table, saved)


def _inferred_gauge(site: Site, table: Any, saved: Any) -> Method:
    from edge_runtime.models.inferred.gauge import InferredGauge

    return InferredGauge(site, table, saved)


class Node:
    """Gives each check's answer, and leaves the state to its caller."""

    def __init__(self, site: Site, saved: NodeState | None, times_verdicts: bool = True) -> None:
        """`site` is the node's view."""
        self.site, self.name = site, site.node
        self.windower = Windower(site, {"model": _network_value, "inferred": _inferred_gauge})
        self.silence = SilenceWatch(site)
        notes = self.windower.restore(saved.windower) if saved else []
        self.restore_notes = [on_node(site, note) for note in notes]
        per_base = [1 / channel.base_per_unit for channel in site.all_channels]
        self.spectra: SpectralAnalyser | None = None
        """None where each reading is a window."""
        if site.window > 1:
            self.spectra = SpectralAnalyser(
                len(per_base), site.window, site.rate_hz, site.band_edges_hz, per_base
            )
            self._channel_figures = ChannelFigures(site, self.spectra)
        self.has_judged = False
        self.time: str | None = None
        """Of its last window."""
        self.doubt: str | None = None
        self._is_makers = site.channels[0].field is not None
        self._numbering = (saved and saved.numbering) or Numbering()
        self.push = self._push_readings if self._is_makers or site.window == 1 else self.windower.push
        """Yields what there is to assess in a block."""
        self._saved = {name: each.state for name, each in saved.checks.items()} if saved else {}
        self.checks: dict[str, Check] = {}
        for name, make in CHECKS.items():
            try:
                check = make(site, self._saved.get(name))
            except msgspec.ValidationError as error:
                raise SpanwatchError(f"the saved state of the {name} check is corrupt: {error}") from None
            if check is not None:
                self.checks[name] = check
                self.restore_notes += check.restore_notes
                self._saved.pop(name, None)
        self._needed = set(
            site.channels_behind(
                site.all_channels[at].name for each in self.checks.values() for at in each.channels
            )
        )
        self.is_needed = times_verdicts or any(check.is_asked for check in self.checks.values())
        """Whether the site can be `safe` only with fresh samples from it."""

    def features(self, window: Window) -> dict[str, ChannelFeatures]:
        if self.spectra is None:
            channels = self.site.all_channels
            readings = map(known, map(Channel.in_unit, channels, window.values[:, 0].tolist()))
            return {
                channel.name: ChannelFeatures(None, None, None, None, mean=each, min=each, max=each)
                for channel, each in zip(channels, readings, strict=True)
            }
        self.spectra.analyse_window(window)
        return self._channel_figures.gather()

    def assess(
        self, window: Window, figures: Figures, timer: Callable[[], int], marks_ns: list[int]
    ) -> Answers:
        """Adds to `marks_ns` the time at which each check ended."""
        answers = {_SENSORS: NO_FAULT}
        if any(faults := window.faults.tobytes()):
            answers[_SENSORS] = sensor_faults(self.site, window, self._needed)
            self.windower.counts.update(f"{kind}_faults" for kind in fault_names(faults))
        for name, check in self.checks.items():
            answers[name] = answer = check.assess(window, figures)
            if check.is_asked and not (answer.assessed or answer.findings or any(faults)):
                answers[name] = Answer((), (Finding(name, "", Severity.UNKNOWN, f"{name} gave no answer"),))
            marks_ns.append(timer())
        return answers

    def assess_silence(self, figures: Figures) -> Answers:
        """The open window may never be finished, so what its samples already show is told."""
        self.windower.counts["silence_faults"] += 1
        self.silence.is_silent = True
        for check in self.checks.values():
            check.fall_silent()
        recalled = self.recall(self.windower.show_open_window(), figures)
        return {_SENSORS: silence(self.site, self.is_needed), **recalled}

    def await_first_window(self) -> Answers:
        return {_SENSORS: not_yet_judged(self.site)} if self.is_needed else {}

    def glance(self, samples: Window) -> bool:
        has_news = False
        for check in self.checks.values():
            has_news |= check.glance(samples)
        return has_news

    def recall(self, open_window: Window | None, figures: Figures) -> Answers:
        """A check that the site no longer has recalls nothing, so its lasting findings linger."""
        absent = dict.fromkeys(self._saved, Answer())
        return absent | {name: check.recall(open_window, figures) for name, check in self.checks.items()}

    def state(self, findings: Callable[[tuple[str, str]], list[Finding]]) -> NodeState:
        states: Mapping[str, Any] = self._saved | {name: check.state() for name, check in self.checks.items()}
        checks = {name: CheckState(state, findings((self.name, name))) for name, state in states.items()}
        channels = [channel.name for channel in self.site.channels]
        numbering = self._numbering if self._numbering.next_sample else None
        return NodeState(self.windower.state(), checks, channels, numbering)

    def _push_readings(self, block: Block, now: Clock | None = None) -> Iterator[Window]:
        """Readings with no counter of their own are numbered by their times."""
        windower, rate_hz = self.windower, self.site.rate_hz
        block = msgspec.structs.replace(block, samples=conform(block, self.site))
        is_from_fast_file = rate_hz >= 1 and block.times_s is not None and block.first_sample is not None
        if not len(block.samples) or is_from_fast_file or not (self._is_makers or block.first_sample is None):
            yield from self._push_counted(block, now)
            return
        for run in self._numbering.number(block, rate_hz, now.utc_s if now else None):
            if run is None:
                windower.counts["repeated_blocks"] += 1
            elif run.first_sample is None:
                windower.counts["late_blocks"] += 1
                yield from windower.look_at(run.samples)
            else:
                yield from self._push_counted(run, now)

    def _push_counted(self, block: Block, now: Clock | None) -> Iterator[Window]:
        """One lost reading of a slow node is counted as lost, but is no fault. Two in a row are."""
        windows = self.windower.push(block, now)
        if self.site.window == 1 and self.windower.lead(block) == 1:
            next(windows)
            for window in windows:
                if window.stage is Stage.CLOSED:
                    window.skipped += 1
                    yield window
                    break
        yield from windows
