"""What one node has to say in a verdict, and how several such reports become one."""

import math
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from edge_runtime.checks.check import Answer, Figures, Lasts
from edge_runtime.messages.verdict import STATES, ChannelFeatures, MemberVerdict

Answers = dict[str, Answer]
"""By check."""
_MOST_NOTES = 5


class Report(msgspec.Struct):
    time_s: float | None
    answers: Answers
    """All that stood on the node at that time."""
    figures: Figures | None = None
    """None for news between two windows."""
    channels: dict[str, ChannelFeatures] = {}
    notes: list[str] = []
    windows: int = 0
    """How many it stands for that no verdict has yet taken."""

    def with_figures_of(self, earlier: "Report | None") -> "Report":
        if self.figures is not None or earlier is None:
            return self
        return replace(self, figures=earlier.figures, channels=earlier.channels)

    def repeated(self) -> "Report":
        """For verdicts that find no newer one. Its cycles have been told once."""
        figures = self.figures
        if figures and figures.members:
            members = {
                name: replace(each, cycles=0, max_range_mpa=0.0) for name, each in figures.members.items()
            }
            figures = replace(figures, members=members)
        return Report(self.time_s, self.answers, figures, self.channels)

    def followed_by(self, later: "Report") -> "Report":
        """Nothing that either found is lost, and the figures are the worse of the two."""
        answers = self.answers | later.answers
        for check, earlier in self.answers.items():
            if earlier.findings:
                findings = tuple(dict.fromkeys(earlier.findings + answers[check].findings))
                answers[check] = answers[check]._replace(findings=findings)
        figures, channels = later.figures, later.channels
        if self.windows and self.figures and figures:
            members = {
                name: worse_member(self.figures.members.get(name), each)
                for name, each in figures.members.items()
            }
            figures = replace(combined([figures, self.figures]), members=members)
            share = later.windows / (self.windows + later.windows)
            channels = self.channels | {
                name: over_both(self.channels.get(name), each, share) for name, each in channels.items()
            }
        notes = list(dict.fromkeys(self.notes + later.notes))[:_MOST_NOTES]
        return Report(later.time_s, answers, figures, channels, notes, self.windows + later.windows)

    def with_latches_of(self, later: "Report") -> Answers | None:
        """Its answers with what only `later` holds until `ack`, or None if there is no such finding."""
        changed = {}
        for check, answer in later.answers.items():
            latches = [each for each in answer.findings if each.lasts is Lasts.UNTIL_ACKNOWLEDGED]
            own = self.answers.get(check, Answer())
            if new := [each for each in latches if each not in own.findings]:
                changed[check] = own._replace(findings=(*own.findings, *new))
        return self.answers | changed if changed else None

    def without_lasting(self, standing: Answers) -> "Report":
        """Of its findings that last, only those that are still `standing`."""
        kept = {each for answer in standing.values() for each in answer.findings}
        answers = {
            check: answer._replace(
                findings=tuple(
                    each for each in answer.findings if each.lasts is Lasts.WHILE_FOUND or each in kept
                )
            )
            for check, answer in self.answers.items()
        }
        return replace(self, answers=answers)


class HeldVerdict(msgspec.Struct):
    """A window of the main node, until the others have got as far."""

    id: str
    first_sample: int
    report: Report
    coverage: float
    clock_trusted: bool
    latency_ms: float | None


class TrackState(msgspec.Struct):
    ahead: list[Report] = []
    """Those that are later than any verdict so far."""
    due: Report | None = None
    """All that the next verdict takes, whatever its time."""
    latest: Report | None = None
    heard_s: float | None = None
    """The sample time up to which the node is known to have been sending."""
    quiet_s: float = 0.0
    """Where samples have no times: for how long the main node has gone on without this one."""
    has_sent: bool = False
    """Since the last verdict."""


def combined(parts: Iterable[Figures]) -> Figures:
    """The worst of each figure, and the first damage class and novelty."""
    whole = Figures()
    for part in parts:
        whole.members.update(part.members)
        whole.damage, whole.novelty = whole.damage or part.damage, whole.novelty or part.novelty
        if part.beta is not None and (whole.beta is None or part.beta < whole.beta):
            whole.pf, whole.beta = part.pf, part.beta
        if part.dcr is not None and (whole.dcr is None or part.dcr > whole.dcr):
            whole.dcr = part.dcr
    return whole


def member_risk(member: MemberVerdict) -> tuple[float, float]:
    """Orders a member's windows, the worst last."""
    return -math.inf if member.beta is None else -member.beta, member.dcr or 0


def worse_member(earlier: MemberVerdict | None, later: MemberVerdict) -> MemberVerdict:
    """The worst of each figure, with the cycles of both and the latest count."""
    if earlier is None:
        return later
    worse = max(later, earlier, key=member_risk)
    loaded = max(worse, later, earlier, key=lambda each: each.dcr or 0)
    deflections_mm = [each.deflection_mm for each in (earlier, later) if each.deflection_mm is not None]
    return replace(
        loaded,
        state=max(earlier.state, later.state, key=STATES.index),
        pf=worse.pf,
        beta=worse.beta,
        source=worse.source,
        cycles=earlier.cycles + later.cycles,
        max_range_mpa=max(earlier.max_range_mpa, later.max_range_mpa),
        miner=later.miner,
        fatigue_beta=later.fatigue_beta,
        offset_mpa=later.offset_mpa,
        deflection_mm=max(deflections_mm, key=abs, default=None),
    )


def over_both(earlier: ChannelFeatures | None, later: ChannelFeatures, share: float) -> ChannelFeatures:
    """The readings cover both, of which the later has this `share`. The spectral features are the later's."""
    if earlier is None or earlier.mean is None or earlier.min is None or earlier.max is None:
        return later
    if later.mean is None or later.min is None or later.max is None:
        return replace(later, mean=earlier.mean, min=earlier.min, max=earlier.max)
    mean = earlier.mean + share * (later.mean - earlier.mean)
    return replace(later, mean=mean, min=min(earlier.min, later.min), max=max(earlier.max, later.max))
