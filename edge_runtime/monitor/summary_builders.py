"""Builds the `config`, `spectrum` and `fatigue` messages."""

import math
from collections.abc import Sequence

from edge_runtime.checks.figures_kernel import known
from edge_runtime.checks.members.check import MembersCheck
from edge_runtime.checks.members.days import DayCount
from edge_runtime.mechanics.fatigue.damage_kernel import MEAN_EDGES_MPA, RANGE_EDGES_MPA, Tally
from edge_runtime.messages.summaries import (
    ChannelConfig,
    Config,
    Fatigue,
    LimitConfig,
    MemberConfig,
    MemberFatigue,
    NodeConfig,
    NodeSpectrum,
    Spectrum,
)
from edge_runtime.messages.verdict import SCHEMA_VERSION
from edge_runtime.monitor.node import Node
from edge_runtime.signals.spectrum import SpectralAnalyser
from edge_runtime.site.channel import Channel
from edge_runtime.site.derived import DerivedChannel
from edge_runtime.site.member import Member, Plates
from edge_runtime.site.site import Site


def site_config(site: Site, nodes: Sequence[Node], since: str | None) -> Config:
    """The first of `nodes` times the verdicts."""
    channels = {each.name: _channel_config(site, each) for each in site.all_channels}
    checks = [check for node in nodes for check in reversed(node.checks.values())]
    bundles = {role: sha256 for check in checks for role, sha256 in check.bundle_hashes.items()}
    per_day = {each.name: node.site.events_per_day for node in nodes for each in node.site.members}
    members = {
        each.name: MemberConfig(
            each.code,
            "welded" if isinstance(each.section, Plates) else each.section,
            each.action,
            each.detail_name,
            each.prior_miner,
            per_day.get(each.name),
            each.permanent_stress_mpa,
            each.fy_mpa,
            each.length_m,
            each.stand_in.peak_cov if each.stand_in else None,
            bool(each.stand_in and each.stand_in.simulation_trained),
        )
        for each in site.members
    }
    main = _node_config(nodes[0])
    settings = (main.rate_hz, main.window, main.hop, site.target_beta, site.fatigue_target_beta)
    config = Config(
        SCHEMA_VERSION, site.name, *settings, main.band_edges_hz, channels, members, bundles, since
    )
    config.nodes = {node.name: _node_config(node) for node in nodes if site.nodes}
    config.longest_pause_s = main.silence_after_s if nodes[0].site.triggered else None
    config.growth_per_year = site.growth_per_year
    return config


def _node_config(node: Node) -> NodeConfig:
    view = node.site
    link = None if view.input is None else "serial" if view.input.serial else "mqtt"
    band_edges_hz = node.spectra.band_edges_hz if node.spectra else []
    return NodeConfig(view.rate_hz, view.window, view.hop, band_edges_hz, link, node.silence.patience_s)


def _channel_config(site: Site, channel: Channel) -> ChannelConfig:
    limits = [
        LimitConfig(each.of, each.bands.get("amber"), each.bands.get("red"), each.hold_s)
        for each in site.limits
        if each.channel == channel.name
    ]
    config = ChannelConfig(channel.kind, channel.unit, channel.slow, channel.node, limits)
    if isinstance(channel, DerivedChannel):
        config.method = channel.method
    else:
        config.zero, config.scale = channel.zero, channel.scale
    return config


def latest_spectrum(site: Site, nodes: Sequence[Node]) -> Spectrum | None:
    found = {
        node.name: _node_spectrum(node, node.spectra) for node in nodes if node.spectra and node.has_judged
    }
    if not found:
        return None
    main = found.pop(nodes[0].name, NodeSpectrum(nodes[0].time, [], {}))
    return Spectrum(SCHEMA_VERSION, site.name, main.time, main.frequency_hz, main.channels, found)


def _node_spectrum(node: Node, spectra: SpectralAnalyser) -> NodeSpectrum:
    channels = {
        channel.name: density if math.isfinite(sum(density)) else None
        for channel, density in zip(node.site.all_channels, spectra.density.tolist(), strict=True)
    }
    return NodeSpectrum(node.time, spectra.frequency_hz.tolist(), channels)


def site_fatigue(site: Site, checks: Sequence[MembersCheck], time: str | None) -> Fatigue:
    """Where members are on several nodes, the times are those of the node that has counted least."""
    members = {
        member.name: member_fatigue(
            member,
            check.fatigue.worst_tally(index),
            check.fatigue.miner[index],
            check.figures.fatigue_beta(index),
        )
        for check in checks
        for index, member in enumerate(check.site.members)
    }
    days = least_counted(checks)
    good_s = {each.name: min(check.days.good_s(each)) for check in checks for each in check.site.members}
    totals = days.totals.counted_s, days.totals.coverage
    return Fatigue(SCHEMA_VERSION, site.name, time, days.since, *totals, members, good_s)


def least_counted(checks: Sequence[MembersCheck]) -> DayCount:
    """Of the nodes that have members, or else the first."""
    counts = (check.days for check in checks if check.site.members)
    return min(counts, key=lambda days: days.totals.counted_s, default=checks[0].days)


def member_fatigue(member: Member, tally: Tally, miner: float, fatigue_beta: float) -> MemberFatigue:
    residue_mpa = tally.residue.to_list()
    return MemberFatigue(
        detail=member.detail_name,
        miner=known(miner),
        prior_miner=member.prior_miner,
        fatigue_beta=known(fatigue_beta),
        cycles=int(tally.matrix.sum()),
        half_cycles=max(len(residue_mpa) - 1, 0),
        max_range_mpa=float(tally.max_range_mpa),
        range_edges_mpa=list(map(float, RANGE_EDGES_MPA)),
        mean_edges_mpa=list(map(float, MEAN_EDGES_MPA)),
        matrix=tally.matrix.tolist(),
        residue_mpa=residue_mpa,
    )
