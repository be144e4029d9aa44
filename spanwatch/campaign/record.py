"""What a stretch of recordings came to, in a form in which consecutive stretches add up."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_runtime.checks.members.fatigue import TallyState, design_curve
from edge_runtime.mechanics.fatigue.damage_kernel import MATRIX_SHAPE, Tally, TallyBank
from edge_runtime.messages.verdict import State
from edge_runtime.signals.clock import is_utc
from edge_runtime.site.member import Member
from edge_runtime.site.site import Site
from spanwatch.history.episodes import Episode
from spanwatch.history.history import History
from spanwatch.history.wear import GaugeWear, MemberWear, Wear

_SMALLEST_HOLE_S = 1.0
"""Between parts. Loggers' time stamps jitter by less."""


@dataclass
class GaugeCount:
    """One gauge's rainflow count."""

    matrix: NDArray[np.int64]
    closed_damage: float
    damage: float
    """With the residue as half cycles."""
    max_range_mpa: float
    residue_mpa: list[float]
    good_s: float
    """For how long the gauge was able to show cycles."""

    @classmethod
    def of(cls, tally: TallyState, good_s: float) -> "GaugeCount":
        matrix = np.zeros(MATRIX_SHAPE, np.int64)
        matrix.flat[tally.cells] = tally.counts
        return cls(matrix, tally.closed_damage, tally.damage, tally.max_range_mpa, tally.residue_mpa, good_s)

    def kept(self, has_detail: bool) -> GaugeWear:
        damage, half_cycles = self.damage if has_detail else None, max(len(self.residue_mpa) - 1, 0)
        return GaugeWear(self.matrix.tolist(), damage, self.max_range_mpa, half_cycles, self.good_s)


@dataclass
class Seams:
    """How a stretch starts and ends, which decides whether it can be joined to one that was judged apart."""

    clock_span_s: tuple[float, float] | None = None
    """The first and the last sample's times, as the files give them."""
    has_doubtful_ends: bool = False
    """A channel is still or missing where the stretch starts or ends: only more samples can say why."""
    may_drift: bool = False
    """A gauge was past the drift limit at some time in its last day."""
    has_lasting_findings: bool = False


@dataclass
class Campaign:
    site: Site
    files: list[Path]
    bundles: dict[str, str] = field(default_factory=dict)
    history: History = field(default_factory=History)
    parts: int = 1
    since_s: float | None = None
    """Where its first window starts, in the history's time."""
    elapsed_s: float = 0.0
    counted_s: float = 0.0
    states: Counter[State] = field(default_factory=Counter)
    seams: Seams = field(default_factory=Seams)
    gauges: dict[str, list[GaugeCount]] = field(default_factory=dict)
    """By member."""

    def worst_gauge(self, member: str) -> GaugeCount:
        return max(self.gauges[member], key=lambda gauge: gauge.damage)

    def miner(self, member: Member) -> float | None:
        return (member.prior_miner or 0) + self.worst_gauge(member.name).damage if member.detail else None

    def worst_state(self) -> State:
        if self.states["unsafe"]:
            return "unsafe"
        return "safe" if self.states["safe"] and not self.states["unknown"] else "unknown"

    def wear(self, time_s: float) -> Wear:
        """Its counts as the history keeps them."""
        members = {
            member.name: MemberWear(
                member.detail_name,
                member.prior_miner,
                [gauge.kept(bool(member.detail)) for gauge in self.gauges[member.name]],
            )
            for member in self.site.members
        }
        return Wear(self.since_s or 0.0, time_s, self.counted_s, self.elapsed_s, members)

    def overlaps(self, later: "Campaign") -> bool:
        """Whether `later` may repeat some of these samples. Elapsed times that start again do not."""
        if self.seams.clock_span_s is None or later.seams.clock_span_s is None:
            return False
        (start_s, end_s), later_s = self.seams.clock_span_s, later.seams.clock_span_s[0]
        return later_s <= end_s and (is_utc(later_s) or later_s > start_s)

    def may_lose_samples_before(self, later: "Campaign") -> bool:
        """Whether the time between the two is too long for no gap, but too short to be sure of one."""
        return self.site.max_gap_s < self._hole_s(later) < _SMALLEST_HOLE_S

    def extend(self, later: "Campaign") -> None:
        """Adds the stretch that follows this one. Its windows are taken as they were judged alone."""
        offset_s = self.elapsed_s + self._cross_to(later)
        self.files = list(dict.fromkeys(self.files + later.files))
        is_dated = later.seams.clock_span_s is not None and is_utc(later.seams.clock_span_s[0])
        self.history.absorb(later.history, self.site.name, 0.0 if is_dated else offset_s)
        self.parts += later.parts
        self.since_s = later.since_s if self.since_s is None else self.since_s
        self.elapsed_s, self.counted_s = offset_s + later.elapsed_s, self.counted_s + later.counted_s
        self.states += later.states
        self.seams.has_doubtful_ends |= later.seams.has_doubtful_ends
        self.seams.may_drift |= later.seams.may_drift
        self.seams.has_lasting_findings |= later.seams.has_lasting_findings
        for each in self.site.members:
            pairs = zip(self.gauges[each.name], later.gauges[each.name], strict=True)
            self.gauges[each.name] = [join_counts(each, *pair) for pair in pairs]

    def _hole_s(self, later: "Campaign") -> float:
        if self.seams.clock_span_s is None or later.seams.clock_span_s is None:
            return 0.0
        end_s, later_s = self.seams.clock_span_s[1], later.seams.clock_span_s[0]
        return later_s - end_s - 1 / self.site.rate_hz if is_utc(later_s) == is_utc(end_s) else 0.0

    def _cross_to(self, later: "Campaign") -> float:
        """Returns the length of any hole between the two."""
        if self.seams.clock_span_s is None or later.seams.clock_span_s is None:
            self.seams.clock_span_s = None
            return 0.0
        (start_s, end_s), hole_s = self.seams.clock_span_s, self._hole_s(later)
        self.seams.clock_span_s = (start_s, later.seams.clock_span_s[1])
        if hole_s < _SMALLEST_HOLE_S:
            return 0.0
        self.states["unknown"] += 1  # One window stands for the hole.
        from_s = end_s if is_utc(end_s) else self.elapsed_s
        reason = f"gap: {hole_s:.6g} s are missing before {later.files[0].name}"
        with self.history.transaction():
            self.history.site(self.site.name).episodes.note(
                Episode("reason", reason, from_s, from_s + hole_s, 1)
            )
        return hole_s


def join_counts(member: Member, earlier: GaugeCount, later: GaugeCount) -> GaugeCount:
    """Exact: a closed cycle stays closed whatever surrounds it, so only the residues are left to count."""
    tally = Tally(design_curve(member), earlier.residue_mpa)
    tally.matrix[:] = earlier.matrix + later.matrix
    tally.closed_damage = earlier.closed_damage + later.closed_damage
    tally.max_range_mpa = max(earlier.max_range_mpa, later.max_range_mpa)
    # As samples through the device's own kernel, so that a range on a bin's edge falls on the same side.
    results = (np.zeros(1), np.zeros(1), np.zeros(1, np.longlong))
    bank = TallyBank([(0, 0, 1.0)], [tally], [0.0], results)
    bank.count(np.array([later.residue_mpa]), 0, len(later.residue_mpa))
    residue_mpa, good_s = tally.residue.to_list(), earlier.good_s + later.good_s
    return GaugeCount(
        tally.matrix, tally.closed_damage, tally.damage(), tally.max_range_mpa, residue_mpa, good_s
    )
