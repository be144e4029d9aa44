"""A fleet as Prometheus metrics. A stale site has no figures, so none of its graphs stays flat and green."""

import sys
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from edge_runtime.messages.stats import Stats
from edge_runtime.messages.summaries import ChannelConfig, Config
from edge_runtime.messages.verdict import STATES, UNKNOWN, UNSAFE, Verdict
from spanwatch.fleet.fleet import Fleet
from spanwatch.fleet.freshness import Now, is_thinned
from spanwatch.fleet.site_record import SiteRow

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BYTES_PER_MIB = 2**20
_CHANNEL = ("channel", "unit")

# Name, after "spanwatch_": help, and the labels that follow "site".
METRICS: dict[str, tuple[str, tuple[str, ...]]] = {
    "state_code": ("0 safe, 1 unknown or stale, 2 unsafe (also if it went stale while unsafe).", ()),
    "stale": ("1 if no fresh samples are being judged, or the site cannot be heard.", ()),
    "awaiting_verdict": (
        "1 while a thinned site has a safe alarm, and its first verdict is due.",
        (),
    ),
    "warnings": ("How many things deserve a look but change no state.", ()),
    "verdict_age_seconds": ("Time since the last fresh samples that were judged.", ()),
    "target_beta": ("The reliability index under which the site is unsafe.", ()),
    "beta": ("Reliability index of the worst member.", ()),
    "pf": ("Probability of failure of the worst member, at this window's load.", ()),
    "dcr": ("Demand over design resistance of the worst member.", ()),
    "damage_index": ("Damage class; 0 is healthy.", ()),
    "novelty_score": ("Distance from healthy behaviour; the threshold is 1.", ()),
    "member_beta": ("Reliability index.", ("member",)),
    "member_dcr": ("Demand over design resistance.", ("member",)),
    "member_miner": ("Miner's sum; 1 is the design life.", ("member",)),
    "member_peak_stress_pascals": ("Largest magnitude of permanent plus live stress.", ("member",)),
    "channel_mean": ("A channel's mean over the latest window or period.", _CHANNEL),
    "channel_min": ("A channel's lowest sample in the latest window or period.", _CHANNEL),
    "channel_max": ("A channel's highest sample in the latest window or period.", _CHANNEL),
    "channel_limit": ("A channel's trigger level.", (*_CHANNEL, "of", "level", "side")),
    "latency_seconds": ("From a window's last sample to its verdict.", ("percentile",)),
    "resident_memory_bytes": ("Resident memory of the site's service.", ()),
    "allocated_memory_bytes": ("Resident memory, less libraries' code and other mapped files.", ()),
    "outbox_verdicts": ("Verdicts that the broker has not yet acknowledged.", ()),
    "windows_total": ("Windows judged since the service started.", ()),
    "events_total": ("Drops, refusals and sensor faults.", ("kind",)),
}
_Sample = tuple[str, tuple[str, ...], float | None]


def exposition(fleet: Fleet, now: Now) -> bytes:
    """The body of `/metrics`."""
    families: dict[str, Any] = {}
    for name, (text, labels) in METRICS.items():
        family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        families[name] = family(f"spanwatch_{name}", text, labels=("site", *labels))
    rows, latest = fleet.snapshot(now)
    for row in rows:
        verdict, config, stats = (latest[row.site][topic] for topic in ("verdict", "config", "stats"))
        samples = list(_row_samples(row, config))
        if row.state != "stale":
            channels = config.channels if config else {}
            samples += [*_verdict_samples(verdict), *_reading_samples(verdict, channels)]
            samples += [*_limit_samples(channels), *(_stats_samples(stats) if stats else ())]
        for name, labels, value in samples:
            if value is not None and abs(value) <= sys.float_info.max:  # JSON's integers have no limit.
                families[name].add_metric((row.site, *labels), value)
    registry = CollectorRegistry()
    registry.register(_Collected(list(families.values())))
    return generate_latest(registry)


class _Collected:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _row_samples(row: SiteRow, config: Config | None) -> Iterator[_Sample]:
    if row.state == "stale":
        yield "state_code", (), UNSAFE if row.last_state == "unsafe" else UNKNOWN
    else:
        yield "state_code", (), STATES.index(row.state)
    yield "stale", (), row.state == "stale"
    if is_thinned(config):
        yield "awaiting_verdict", (), row.quiet_s is None and row.last_state == "safe" and not row.is_silent
    yield "verdict_age_seconds", (), row.quiet_s
    yield "target_beta", (), row.target_beta


def _verdict_samples(verdict: Verdict) -> Iterator[_Sample]:
    yield "warnings", (), len(verdict.warnings)
    yield "beta", (), verdict.beta
    yield "pf", (), verdict.pf
    yield "dcr", (), verdict.dcr
    yield "damage_index", (), verdict.damage.index if verdict.damage else None
    yield "novelty_score", (), verdict.novelty.score if verdict.novelty else None
    for name, member in verdict.members.items():
        yield "member_beta", (name,), member.beta
        yield "member_dcr", (name,), member.dcr
        yield "member_miner", (name,), member.miner
        yield "member_peak_stress_pascals", (name,), member.peak_stress_mpa and member.peak_stress_mpa * 1e6


def _reading_samples(verdict: Verdict, channels: dict[str, ChannelConfig]) -> Iterator[_Sample]:
    for name, reading in verdict.channels.items():
        labels = (name, channels[name].unit if name in channels else "")
        yield "channel_mean", labels, reading.mean
        yield "channel_min", labels, reading.min
        yield "channel_max", labels, reading.max


def _limit_samples(channels: dict[str, ChannelConfig]) -> Iterator[_Sample]:
    """Of limits that differ only in their hold time the tightest is given, as a series has one value."""
    bounds: dict[tuple[str, ...], float] = {}
    for name, channel in channels.items():
        for limit in channel.limits:
            for level, band in (("amber", limit.amber), ("red", limit.red)):
                for side, tightest, bound in zip(("low", "high"), (max, min), band or (), strict=False):
                    labels = (name, channel.unit, limit.of, level, side)
                    bounds[labels] = tightest(bound, bounds.get(labels, bound))
    yield from (("channel_limit", *each) for each in bounds.items())


def _stats_samples(stats: Stats) -> Iterator[_Sample]:
    for percentile, latency_ms in (("50", stats.latency_ms.p50), ("99", stats.latency_ms.p99)):
        yield "latency_seconds", (percentile,), latency_ms and latency_ms / 1000
    yield "resident_memory_bytes", (), stats.rss_mb * BYTES_PER_MIB
    yield "allocated_memory_bytes", (), stats.allocated_mb and stats.allocated_mb * BYTES_PER_MIB
    yield "outbox_verdicts", (), stats.outbox
    yield "windows_total", (), stats.windows
    for kind, count in stats.counts.items():
        yield "events_total", (kind,), count
