"""The `verdict` topic. What is not known is None, which is null in JSON."""

from typing import Annotated, Literal

import msgspec

from edge_runtime.messages.json_kernel import to_json

SCHEMA_VERSION = 1

State = Literal["safe", "unknown", "unsafe"]
SAFE, UNKNOWN, UNSAFE = 0, 1, 2
STATES: tuple[State, State, State] = ("safe", "unknown", "unsafe")
Count = Annotated[int, msgspec.Meta(ge=1, le=2**31)]


class MemberVerdict(msgspec.Struct, frozen=True, gc=False):
    """One member in one window."""

    state: State
    pf: float | None
    beta: float | None
    source: str | None
    dcr: float | None
    governs: str | None
    peak_stress_mpa: float | None
    capacity_mpa: float | None
    cycles: int
    max_range_mpa: float
    miner: float | None
    fatigue_beta: float | None = None
    offset_mpa: float | None = None
    deflection_mm: float | None = None


class ChannelFeatures(msgspec.Struct, frozen=True, gc=False):
    """One channel in one window, in the channel's own unit. `rms` and `crest` are about the mean."""

    rms: float | None
    crest: float | None
    dominant_hz: float | None
    entropy: float | None
    band_powers: list[float] | None = None
    mean: float | None = None
    min: float | None = None
    max: float | None = None


class Damage(msgspec.Struct, frozen=True, gc=False):
    """The damage classifier's latest answer."""

    class_name: str = msgspec.field(name="class")
    index: int
    confidence: float
    confirmed: bool = False
    simulation_trained: bool = False


class Novelty(msgspec.Struct, frozen=True, gc=False):
    """Distance from healthy behaviour; the threshold is at a score of 1."""

    score: float
    changed: bool


class Stretch(msgspec.Struct, frozen=True, gc=False):
    """The windows that one verdict stands for, under `verdict_every_s`. All had its state and warnings."""

    first_time: str | None
    """The `time` that the verdict of the first would have had."""
    last_time: str | None
    windows: Count
    member_times: dict[str, str | None]
    """When each member was at its worst, if that was not at the verdict's own `time`."""


class Verdict(msgspec.Struct, frozen=True, gc=False):
    """The answer for one window of samples, or for a silence."""

    schema: int
    site: str
    id: str
    first_sample: int | None
    time: str | None
    state: State
    state_code: int
    reasons: list[str]
    assessed: tuple[str, ...]
    pf: float | None
    beta: float | None
    dcr: float | None
    damage: Damage | None
    novelty: Novelty | None
    members: dict[str, MemberVerdict]
    channels: dict[str, ChannelFeatures]
    coverage: float | None = None
    clock_trusted: bool = False
    latency_ms: float | None = None
    warnings: list[str] = []
    """What deserves a look, but changes no state."""
    period: Stretch | None = None
    """Null unless it stands for several windows. It is then the worst of them."""

    @property
    def last_time(self) -> str | None:
        """Of the latest sample that it speaks for."""
        return self.period.last_time if self.period else self.time

    def to_json(self) -> bytes:
        """The MQTT payload, in which figures are rounded."""
        return to_json(self)
