"""Remaining fatigue life, and beta over a reference period, from whole days of measurements."""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_runtime.checks.check import Answer, Finding, Lasts, Severity
from edge_runtime.checks.members.strength import StrengthAssessor
from edge_runtime.messages.outlook import Interval, MemberOutlook, Outlook
from edge_runtime.messages.verdict import SCHEMA_VERSION
from edge_runtime.site.member import Member
from edge_runtime.site.site import Site
from firmware_bridge.errors import SpanwatchError

MIN_DAYS = 14
"""Two of each weekday."""
MIN_COVERAGE = 0.8
DAYS_PER_YEAR = 365.25
GUMBEL_SCALE_PER_SD = math.sqrt(6) / math.pi
STATE_VERSION = 1


class Daily(msgspec.Struct, array_like=True):
    """Welford's running mean and variance of one figure a day."""

    days: int = 0
    mean: float = 0.0
    squares: float = 0.0

    def add(self, value: float) -> None:
        if math.isfinite(value):
            self.days += 1
            change = value - self.mean
            self.mean += change / self.days
            self.squares += change * (value - self.mean)

    @property
    def sd(self) -> float:
        return math.sqrt(self.squares / (self.days - 1))

    @property
    def half_interval(self) -> float:
        """Of the mean, at 90 %, with Student's t to its first correction."""
        return (1.645 + 1.524 / (self.days - 1)) * self.sd / math.sqrt(self.days)


class _Offsets(msgspec.Struct, array_like=True):
    """A gauge's 24-hour medians. They follow the seasons, so they are not extrapolated as loads are."""

    lowest: float = 0.0
    highest: float = 0.0
    latest: float = 0.0


class _State(msgspec.Struct):
    version: int = STATE_VERSION
    extremes: dict[str, tuple[Daily, Daily]] = {}
    """By gauge: the day's largest positive and negative microstrain from its offset, as magnitudes."""
    damage: dict[str, Daily] = {}
    """By member and detail: Miner's sum added in a day."""
    offsets: dict[str, _Offsets] = {}


class OutlookTracker:
    def __init__(self, site: Site, assessor: StrengthAssessor, state: bytes | None = None) -> None:
        self._site, self._assessor = site, assessor
        try:
            self._state = msgspec.msgpack.decode(state, type=_State) if state else _State()
        except msgspec.DecodeError as error:
            raise SpanwatchError(f"the saved outlook is damaged: {error}") from error
        if self._state.version > STATE_VERSION:
            raise SpanwatchError("the saved outlook is from a later Spanwatch. Upgrade Spanwatch.")

    def add_day(
        self,
        low: NDArray[np.float64],
        high: NDArray[np.float64],
        miner_added: NDArray[np.float64],
        coverages: NDArray[np.float64],
        offsets: NDArray[np.float64],
    ) -> None:
        """All but `miner_added` are by channel. A gauge that missed much of the day would understate it."""
        site = self._site
        for gauge in {gauge for member in site.members for gauge in member.gauges}:
            index = site.channel_index(gauge)
            if coverages[index] >= MIN_COVERAGE:
                seen = self._state.offsets.setdefault(gauge, _Offsets())
                seen.latest = offset = float(np.nan_to_num(offsets[index]))
                seen.lowest, seen.highest = min(seen.lowest, offset), max(seen.highest, offset)
                peaks = (high[index] - offset, offset - low[index])
                for daily, peak in zip(self._extremes(gauge), peaks, strict=True):
                    daily.add(float(np.maximum(peak, 0)))
        for member, added in zip(site.members, miner_added.tolist(), strict=True):
            coverage = float(min(coverages[site.channel_index(gauge)] for gauge in member.gauges))
            if member.detail is not None and coverage >= MIN_COVERAGE:
                self._damage(member).add(added / coverage)

    def outlook(self, miner: NDArray[np.float64], time: str | None) -> Outlook:
        members = {
            member.name: MemberOutlook(
                self._extremes(member.gauges[0])[0].days,
                fatigue_life_years(self._site, self._damage(member), float(miner[index]))
                if member.detail
                else None,
                self._period_beta(index, member),
                member.reference_years,
            )
            for index, member in enumerate(self._site.members)
        }
        return Outlook(SCHEMA_VERSION, self._site.name, time, members)

    def mean_peaks(self, gauge: str) -> tuple[float, float]:
        """The lowest and highest microstrain of an average day."""
        high, low = self._state.extremes.get(gauge, (Daily(), Daily()))
        offset = self._state.offsets.get(gauge, _Offsets()).latest
        return offset - low.mean, offset + high.mean

    def forget(self, gauge: str) -> None:
        """Its extremes were measured under another zero or scale."""
        self._state.extremes.pop(gauge, None)
        self._state.offsets.pop(gauge, None)

    def judge(self) -> Answer:
        """Beta over each member's reference period against the target. It is assessed once all have one."""
        target, findings, betas = self._site.target_beta, [], []
        for index, member in enumerate(self._site.members):
            if member.action != "combined":
                betas.append(beta := self._period_beta(index, member))
                if beta is None or beta.estimate >= target:
                    continue
                years = "a year" if member.reference_years == 1 else f"{member.reference_years:g} years"
                subject, under = f"beta under the largest load of {years}", f"under the target of {target:g}"
                if beta.high is not None and beta.high < target:
                    text = f"{subject} is {under}, at both ends of its interval"
                    findings.append(
                        Finding("outlook", member.name, Severity.UNSAFE, text, Lasts.UNTIL_CLEARED)
                    )
                else:
                    text = f"{subject} is estimated to be {under}"
                    findings.append(Finding("outlook", member.name, Severity.WARNING, text))
        return Answer(("outlook",) if betas and all(betas) else (), tuple(findings))

    def snapshot(self) -> bytes:
        state = msgspec.structs.asdict(self._state)
        if not state["offsets"]:  # so that what release 0.1.0 wrote goes back to it unchanged
            del state["offsets"]
        return msgspec.msgpack.encode(state, order="sorted")

    def _extremes(self, gauge: str) -> tuple[Daily, Daily]:
        return self._state.extremes.setdefault(gauge, (Daily(), Daily()))

    def _damage(self, member: Member) -> Daily:
        return self._state.damage.setdefault(f"{member.name} {member.detail_key}", Daily())

    def _period_beta(self, index: int, member: Member) -> Interval | None:
        """None for a combined member, whose gauges' extremes need not have come together."""
        directions = self._state.extremes.get(member.gauges[0], (Daily(), Daily()))
        if member.action == "combined" or directions[0].days < MIN_DAYS:
            return None
        days = max(member.reference_years * DAYS_PER_YEAR, 1)
        sd = np.array([daily.sd for daily in directions])
        seen = self._state.offsets.get(member.gauges[0], _Offsets())
        offsets = np.array([seen.highest, -seen.lowest])
        betas = []
        for side in (0, 1, -1):
            mean = offsets + np.array([_largest(daily, days, side) for daily in directions])
            cov = np.hypot(sd / np.maximum(mean, 1e-9), member.load_cov)
            betas.append(self._assessor.beta_under(index, mean * member.mpa_per_microstrain, cov))
        return Interval(*betas)


def _largest(daily: Daily, days: float, side: int) -> float:
    """The mean of the largest of so many Gumbel days, fitted by moments; or one end of its interval."""
    deviations = GUMBEL_SCALE_PER_SD * math.log(days)
    half_interval = daily.half_interval * math.sqrt(1 + 1.1396 * deviations + 1.1 * deviations**2)
    return max(daily.mean + deviations * daily.sd + side * half_interval, 0)


def fatigue_life_years(
    site: Site, damage: Daily, miner: float, per_day: float | None = None
) -> Interval | None:
    """`damage` is that of each day, or with `per_day` that of each event."""
    if miner >= 1:
        return Interval(0.0, 0.0, 0.0)
    if damage.days < (2 if per_day else MIN_DAYS) or damage.mean <= 0:
        return None
    left = (1 - miner) / DAYS_PER_YEAR / (per_day or 1)
    slowest, fastest = damage.mean - damage.half_interval, damage.mean + damage.half_interval
    growth = site.growth_per_year
    high = grown_years(growth, left / slowest) if slowest > 0 else None
    return Interval(grown_years(growth, left / damage.mean), grown_years(growth, left / fastest), high)


def grown_years(growth: float, years: float) -> float:
    """How long growing traffic takes to do what today's does in so many years."""
    return math.log1p(growth * years) / math.log1p(growth) if growth else years
