"""The retained `spectrum`, `fatigue` and `config` topics."""

import msgspec


class NodeSpectrum(msgspec.Struct):
    time: str | None
    frequency_hz: list[float]
    channels: dict[str, list[float] | None]


class Spectrum(msgspec.Struct):
    """Each channel's latest Welch density, in its unit squared per hertz; null for a faulty one."""

    schema: int
    site: str
    time: str | None
    frequency_hz: list[float]
    channels: dict[str, list[float] | None]
    nodes: dict[str, NodeSpectrum] = {}
    """The same for each other node, which has frequencies of its own."""


class MemberFatigue(msgspec.Struct):
    """Everything counted for one member."""

    detail: str | None
    miner: float | None
    prior_miner: float | None
    fatigue_beta: float | None
    cycles: int
    """Closed cycles."""
    half_cycles: int
    """In the residue."""
    max_range_mpa: float
    range_edges_mpa: list[float]
    mean_edges_mpa: list[float]
    matrix: list[list[int]]
    """Closed cycles by range (rows) and mean (columns). The outer bins take all beyond them."""
    residue_mpa: list[float]


class Fatigue(msgspec.Struct):
    """The fatigue account of a site."""

    schema: int
    site: str
    time: str | None
    counted_since: str | None
    counted_s: float
    coverage: float | None
    members: dict[str, MemberFatigue]
    good_s: dict[str, float] = {}
    """By member: for how long its gauges were neither missing nor stuck."""


class LimitConfig(msgspec.Struct):
    """Each level is the lowest and highest value that passes, in the channel's unit."""

    of: str
    amber: tuple[float, float] | None
    red: tuple[float, float] | None
    hold_s: float


class ChannelConfig(msgspec.Struct):
    kind: str
    unit: str
    slow: bool
    node: str = ""
    """Empty on the main node."""
    limits: list[LimitConfig] = []
    method: str | None = None
    """Of a derived channel."""
    zero: float | None = None
    scale: float | None = None


class NodeConfig(msgspec.Struct):
    rate_hz: float
    window: int
    hop: int
    band_edges_hz: list[float]
    link: str | None
    """Either "serial" or "mqtt"."""
    silence_after_s: float


class MemberConfig(msgspec.Struct):
    code: str
    section: str | None
    action: str | None
    detail: str | None
    prior_miner: float | None
    events_per_day: float | None = None
    """Of its node. With it, the life in `outlook` rests on the damage of each event."""
    permanent_stress_mpa: float | None = None
    fy_mpa: float | None = None
    length_m: float | None = None
    inferred_cov: float | None = None
    """Of a member with no gauge: the error of its inferred stress."""
    simulation_trained: bool = False
    """Its stress is inferred by a model that learned from a simulation."""


class StoreConfig(msgspec.Struct):
    """The store that owns the site's topics. Another service reads it before it publishes."""

    id: str
    home: str
    """A hash of its machine and path."""
    starts: int
    session: str


class Config(msgspec.Struct):
    """What a subscriber needs to read the other topics."""

    schema: int
    site: str
    rate_hz: float
    window: int
    hop: int
    target_beta: float
    fatigue_target_beta: float | None
    band_edges_hz: list[float]
    channels: dict[str, ChannelConfig]
    members: dict[str, MemberConfig]
    bundles: dict[str, str]
    """SHA-256 by role."""
    counted_since: str | None
    gateway: str | None = None
    status_topic: str | None = None
    """Where the gateway's will is."""
    store: StoreConfig | None = None
    site_file: str | None = None
    """Its path on the device, which `spanwatch ack` takes."""
    longest_pause_s: float | None = None
    """Of a triggered logger: how long it may send nothing, and so give no verdict, before that is silence."""
    nodes: dict[str, NodeConfig] = {}
    """Empty for a site with no `[[node]]`. Otherwise it has each node, and the main one has an empty name."""
    growth_per_year: float = 0.0
    """Of the traffic, as remaining lives assume it."""
    verdict_every_s: float | None = None
    """On a metered link: the period that one verdict stands for, while nothing changes."""
