"""Where the samples can be read in two ways, a member is safe only if it passes in both.

A slow offset may be drift rather than stress, a gauge may be wired the wrong way round, a sample
that the gate rejected may have been real, and an inferred strain may fall short of the true one.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edge_runtime.checks.check import Finding, Lasts, Severity
from edge_runtime.checks.members.days import DayCount
from edge_runtime.checks.members.strength import StrengthAssessor
from edge_runtime.signals.drift import DriftWatch
from edge_runtime.signals.tracking_kernel import Envelope
from edge_runtime.signals.window import CLIPPED, SPIKE, Window
from edge_runtime.site.member import Member
from edge_runtime.site.site import Site

SignsState = dict[str, tuple[float, bool]]
"""By gauge whose sign was doubted: its scale then, and whether `ack` has accepted that sign."""

_SLIGHT_MPA = 1.0
_REVERSED_RATIO = 3.0
"""Traffic mostly acts with the permanent load. A load this many times larger the other way is suspect."""

_WITHOUT_OFFSET = "it fails if the 24-hour offset of its gauge is drift rather than stress"
_IF_REVERSED = (
    "its loads act against its permanent stress, and it fails if its gauge is reversed. "
    "Change the sign of scale, or accept the sign with `spanwatch ack`"
)
_IF_REAL = "a rejected reading would have been an overload. Look at the capture, then run `spanwatch ack`"
_IF_BEYOND = "a load passed the end of its gauge's range, and may have been an overload. Run `spanwatch ack`"
_IF_UNDERSTATED = "it has no gauge, and it fails if the error of its inferred stress goes the wrong way"
_UNFAMILIAR = "it has no gauge, and the other sensors show a load unlike any that its model was trained on"
_IF_INFERRED = "it has no gauge, and a load may have overloaded it. Inspect it, then run `spanwatch ack`"


class OtherReadings:
    def __init__(self, site: Site, days: DayCount, drift: DriftWatch, signs: SignsState) -> None:
        self._site, self._days, self._drift = site, days, drift
        self._gauges = [list(map(site.channel_index, member.gauges)) for member in site.members]
        self._inferred = {
            index: self._gauges[index][0] for index, member in enumerate(site.members) if member.inferred
        }
        self.signs = {
            channel.name: signs[channel.name]
            for channel in site.all_channels
            if signs.get(channel.name, (None,))[0] == channel.scale
        }
        self._unsuspected = Envelope(len(site.all_channels))
        self._other = Window(len(site.all_channels), 0)  # only what strength is judged by is filled in
        self.renew()

    def renew(self) -> None:
        """Works out, from the offsets and usual peaks as they now are, which windows need a second look."""
        site = self._site
        self._offset = np.zeros((len(site.all_channels), 1))
        self._unsuspected.extremes[:] = np.nan
        self._suspect_beyond: dict[int, float] = {}
        for member, gauges in zip(site.members, self._gauges, strict=True):
            slight = _SLIGHT_MPA / abs(member.mpa_per_microstrain)
            for name, gauge in zip(member.gauges, gauges, strict=True):
                if abs(self._drift.offset[gauge]) > slight:
                    self._offset[gauge] = self._drift.offset[gauge]
                if (sense := _sense(member)) and not self.signs.get(name, (0, False))[1]:
                    along = sense * self._days.usual_peaks(name)[sense > 0]
                    self._suspect_beyond[gauge] = -sense * _REVERSED_RATIO * max(along, slight)
                    self._unsuspected.extremes[int(sense < 0), gauge] = self._suspect_beyond[gauge]
        self._has_offset = bool(self._offset.any())

    def judge(self, window: Window, as_read: StrengthAssessor, has_faults: bool) -> list[Finding]:
        """`as_read` holds the window's own figures. What those already show is not said again."""
        findings = []
        if self._has_offset:
            values = window.values - self._offset if as_read.reads_samples else window.values
            other = self._assess(self._strength, as_read, window, values, window.extremes - self._offset.T)
            findings += self._failing(other, as_read, _WITHOUT_OFFSET)
        if self._inferred:
            findings += self._judge_inferred(window, as_read)
        if self._unsuspected.is_passed_by(window.extremes):
            findings += self._judge_reversed(window, as_read)
        if has_faults:
            findings += self._judge_rejected(window, as_read)
        return findings

    def accept_signs(self) -> None:
        self.signs = {name: (scale, True) for name, (scale, _) in self.signs.items()}
        self.renew()

    @cached_property
    def _strength(self) -> StrengthAssessor:
        return StrengthAssessor(self._site)

    @cached_property
    def _gauged_strength(self) -> StrengthAssessor:
        return StrengthAssessor(self._site, as_gauged=True)

    def _judge_inferred(self, window: Window, as_read: StrengthAssessor) -> list[Finding]:
        """It is safe only if a gauge would call it so at the bounds of which the safe head is sure."""
        rows, extremes = list(self._inferred.values()), window.extremes.copy()
        extremes[:, rows] = window.doubtful[:, rows]
        other = self._assess(self._gauged_strength, as_read, window, window.values, extremes)
        target, findings = self._site.target_beta, []
        for index, row in self._inferred.items():
            if np.isnan(extremes[1, row]) or as_read.dcr[index] > 1:
                continue
            name, passes = self._site.members[index].name, as_read.beta[index] >= target
            if np.isnan(window.high[row]):
                findings.append(Finding("strength", name, Severity.UNKNOWN, _UNFAMILIAR))
            elif passes and (other.dcr[index] > 1 or other.beta[index] < target):
                findings.append(Finding("strength", name, Severity.UNKNOWN, _IF_UNDERSTATED))
            if other.dcr[index] > 1:
                # The bounds lie far out, so they hold the site only if the estimate is near an overload too.
                is_remote = passes or as_read.dcr[index] + other.dcr[index] < 2
                severity = Severity.WARNING if is_remote else Severity.UNKNOWN
                findings.append(Finding("strength", name, severity, _IF_INFERRED, Lasts.UNTIL_ACKNOWLEDGED))
        return findings

    def _judge_reversed(self, window: Window, as_read: StrengthAssessor) -> list[Finding]:
        self.renew()  # Loads in the right direction may have come since.
        suspects = [
            gauge
            for gauge, bound in self._suspect_beyond.items()
            if (window.extremes[:, gauge] / bound > 1).any()
        ]
        if not suspects:
            return []
        pairs = zip(self._site.members, self._gauges, strict=True)
        members = {member.name: gauges for member, gauges in pairs if set(gauges) <= set(suspects)}
        mirrored = self._assess(self._strength, as_read, window, -window.values, -window.extremes[::-1])
        findings = [
            each for each in self._failing(mirrored, as_read, _IF_REVERSED) if each.subject in members
        ]
        for channel in (
            self._site.all_channels[gauge] for each in findings for gauge in members[each.subject]
        ):
            self.signs[channel.name] = (channel.scale, False)
        return findings

    def _judge_rejected(self, window: Window, as_read: StrengthAssessor) -> list[Finding]:
        overloaded = np.zeros(len(self._gauges), bool)
        doubtful = np.where(window.faults & SPIKE, window.doubtful, np.nan)
        for readings in doubtful[~np.isnan(doubtful).all(axis=1)]:
            values = np.where(np.isnan(window.values), readings[:, None], window.values)
            extremes = np.array([np.fmin(window.low, readings), np.fmax(window.high, readings)])
            overloaded |= self._assess(self._strength, as_read, window, values, extremes).dcr > 1
        findings = []
        for index, (member, gauges) in enumerate(zip(self._site.members, self._gauges, strict=True)):
            is_clipped = (window.faults[gauges] & CLIPPED).any()
            if (overloaded[index] or is_clipped) and not as_read.dcr[index] > 1:
                text = _IF_REAL if overloaded[index] else _IF_BEYOND
                findings.append(
                    Finding("strength", member.name, Severity.WARNING, text, Lasts.UNTIL_ACKNOWLEDGED)
                )
        return findings

    def _failing(self, other: StrengthAssessor, as_read: StrengthAssessor, text: str) -> list[Finding]:
        """What would have been an overload latches as one would."""
        target = self._site.target_beta
        figures = (other.dcr.tolist(), as_read.dcr.tolist(), other.beta.tolist(), as_read.beta.tolist())
        findings = []
        for member, dcr, dcr_as_read, beta, beta_as_read in zip(self._site.members, *figures, strict=True):
            overloaded = dcr > 1 and not dcr_as_read > 1
            if overloaded or beta < target <= beta_as_read:
                lasts = Lasts.UNTIL_ACKNOWLEDGED if overloaded else Lasts.WHILE_FOUND
                findings.append(Finding("strength", member.name, Severity.UNKNOWN, text, lasts))
        return findings

    def _assess(
        self,
        strength: StrengthAssessor,
        as_read: StrengthAssessor,
        window: Window,
        values: NDArray[np.float64],
        extremes: NDArray[np.float64],
    ) -> StrengthAssessor:
        other = self._other
        other.values, other.extremes[:], other.length = values, extremes, window.length
        if strength.resistance_factors.tolist() != as_read.resistance_factors.tolist():
            strength.set_resistance_factors(as_read.resistance_factors)
        strength.assess(other)
        return strength


def _sense(member: Member) -> int:
    """The sign of the strain that gravity gives it, or 0 if the site file does not tell."""
    stress_mpa = member.permanent_stress_mpa or {"tension": 1, "compression": -1}.get(member.action or "", 0)
    return int(np.sign(stress_mpa * member.mpa_per_microstrain))
