"""The long view of a site: how much has been counted, and each day's extremes for the outlook."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_runtime.checks.check import Answer
from edge_runtime.checks.members.good_time_kernel import GoodTime
from edge_runtime.checks.members.outlook import OutlookTracker
from edge_runtime.checks.members.strength import StrengthAssessor
from edge_runtime.messages.outlook import Outlook
from edge_runtime.signals.clock import iso_time
from edge_runtime.signals.tracking_kernel import Envelope
from edge_runtime.signals.window import Window
from edge_runtime.site.member import Member
from edge_runtime.site.site import Site

DAY_S = 86_400


class Totals(msgspec.Struct):
    """In seconds of samples, never of the clock."""

    elapsed_s: float = 0.0
    counted_s: float = 0.0

    @property
    def coverage(self) -> float | None:
        return self.counted_s / self.elapsed_s if self.elapsed_s else None


class GaugeTime(msgspec.Struct, array_like=True):
    good_s: float
    """For how long the gauge has been able to show cycles."""
    at_dawn_s: float
    memory: tuple[float, float, float, float]


class DayCountState(msgspec.Struct):
    since: str | None
    totals: Totals
    at_dawn: Totals
    miner_at_dawn: dict[str, float]
    extremes: dict[str, tuple[list[float], float, float]]
    """The day's low and high, after the calibration that they hold under, by channel."""
    outlook: bytes
    gauge_times: dict[str, GaugeTime] = {}
    member_good_s: dict[str, float] | None = None


class DayCount:
    """A day is 24 hours of samples, counted or lost, from wherever the count began."""

    def __init__(
        self,
        site: Site,
        strength: StrengthAssessor,
        miner: NDArray[np.float64],
        offsets: NDArray[np.float64],
        state: DayCountState | None,
    ) -> None:
        self._site, self._miner, self._offsets = site, miner, offsets
        self._outlook = OutlookTracker(site, strength, state.outlook if state else None)
        self._envelope = Envelope(len(site.all_channels))
        self._low, self._high = self._envelope.extremes
        self._miner_at_dawn = miner.copy()
        self._gauges = {name: site.channel_index(name) for member in site.members for name in member.gauges}
        self._good_time = GoodTime(site, list(self._gauges.values()))
        self._good_at_dawn_s = np.zeros(len(site.all_channels))
        self._lead_s = dict.fromkeys((member.name for member in site.members), 0.0)
        """By member: how much longer its gauges have been counted than it has."""
        # A window's good share leaves slow channels out.
        self._has_slow_gauge = any(site.all_channels[index].slow for index in self._gauges.values())
        self.since: str | None = None
        self.totals, self._at_dawn = Totals(), Totals()
        if state is not None:
            self._restore(state)

    def add(self, window: Window) -> bool:
        """True if the window ends a day."""
        rate_hz, totals = self._site.rate_hz, self.totals
        if self.since is None and window.time_s is not None:
            self.since = iso_time(window.time_s - (window.length - 1) / rate_hz - totals.elapsed_s)
        fresh_s = (window.length - window.fresh_from) / rate_hz
        totals.elapsed_s += fresh_s + window.skipped / rate_hz
        totals.counted_s += fresh_s * window.good_share
        self._good_time.add(window, window.good_share == 1 and not self._has_slow_gauge)
        if window.skipped and self._site.triggered:  # the pause was time without load
            totals.counted_s += window.skipped / rate_hz
            self._good_time.memory[0, window.faults == 0] += window.skipped / rate_hz
        self._envelope.widen(window.extremes)
        if ends_day := totals.elapsed_s - self._at_dawn.elapsed_s >= DAY_S:
            self._end_day()
        return ends_day

    def good_s(self, member: Member) -> list[float]:
        """For how long each of its gauges has been able to show it cycles."""
        seconds = self._good_time.seconds().tolist()
        return [max(seconds[self._gauges[name]] - self._lead_s[member.name], 0.0) for name in member.gauges]

    def usual_peaks(self, gauge: str) -> tuple[float, float]:
        """A gauge's lowest and highest microstrain: of today, or of an average day if that is further out."""
        index, (low, high) = self._gauges[gauge], self._outlook.mean_peaks(gauge)
        return float(np.fmin(self._low[index], low)), float(np.fmax(self._high[index], high))

    def outlook(self, time: str | None) -> Outlook:
        return self._outlook.outlook(self._miner, time)

    def judge_outlook(self) -> Answer:
        return self._outlook.judge()

    def _end_day(self) -> None:
        good_s = self._good_time.seconds()
        coverages = (good_s - self._good_at_dawn_s) / DAY_S
        if not self._site.triggered:  # whose day lasts until its next recording
            coverages = np.minimum(coverages, 1.0)
        added = np.maximum(self._miner - self._miner_at_dawn, 0)  # discarding cycles can lower the sum
        self._outlook.add_day(self._low.copy(), self._high.copy(), added, coverages, self._offsets)
        self._good_at_dawn_s = good_s
        self._at_dawn, self._miner_at_dawn = msgspec.structs.replace(self.totals), self._miner.copy()
        self._low[:] = self._high[:] = np.nan

    def state(self) -> DayCountState:
        site = self._site
        miners = zip(site.members, self._miner_at_dawn.tolist(), strict=True)
        extremes = zip(site.all_channels, self._low.tolist(), self._high.tolist(), strict=True)
        good_s, at_dawn_s = self._good_time.seconds().tolist(), self._good_at_dawn_s.tolist()
        memories = self._good_time.memory.T.tolist()
        return DayCountState(
            self.since,
            self.totals,
            self._at_dawn,
            {member.name: miner - (member.prior_miner or 0) for member, miner in miners if member.detail},
            {channel.name: (list(channel.calibration), low, high) for channel, low, high in extremes},
            self._outlook.snapshot(),
            {
                name: GaugeTime(good_s[at], at_dawn_s[at], tuple(memories[at]))
                for name, at in self._gauges.items()
            },
            {member.name: min(self.good_s(member)) for member in site.members},
        )

    def _restore(self, state: DayCountState) -> None:
        self.since, self.totals, self._at_dawn = state.since, state.totals, state.at_dawn
        for index, member in enumerate(self._site.members):
            if member.name in state.miner_at_dawn:
                self._miner_at_dawn[index] = state.miner_at_dawn[member.name] + (member.prior_miner or 0)
        for name, index in self._gauges.items():
            if saved := state.gauge_times.get(name):
                self._good_time.memory[:, index], self._good_at_dawn_s[index] = saved.memory, saved.at_dawn_s
            elif not state.gauge_times:  # release 0.1.0 kept one time for all channels
                self._good_time.memory[0, index] = state.totals.counted_s
                self._good_at_dawn_s[index] = state.at_dawn.counted_s
        if state.member_good_s is not None:
            # A new member, or one with its first detail, has no damage to show for its gauge's past.
            for member in self._site.members:
                has_past = member.name in state.miner_at_dawn or not member.detail
                own_s = state.member_good_s.get(member.name, 0.0) * has_past
                self._lead_s[member.name] = min(self.good_s(member)) - own_s
        for index, channel in enumerate(self._site.all_channels):
            calibration, low, high = state.extremes.get(channel.name, ([], 0, 0))
            if calibration == list(channel.calibration):
                self._low[index], self._high[index] = low, high
            elif calibration:
                self._outlook.forget(channel.name)
