"""A structure, as its site file describes it."""

import copy
import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Literal

import msgspec

from edge_runtime.site.channel import Channel
from edge_runtime.site.derived import MAX_DERIVED, Derived, DerivedChannel, DerivedTable, derived_channels
from edge_runtime.site.health import HealthSettings, Scenario, Twin
from edge_runtime.site.limit import MAX_LIMITS, Limit
from edge_runtime.site.links import Input, Output, ServiceSettings
from edge_runtime.site.loading import parse_toml, read_toml
from edge_runtime.site.member import Member
from edge_runtime.site.node import (
    MAIN_NODE,
    MAX_NODES,
    SHORTEST_WINDOW,
    SLOW_NODE_HZ,
    USUAL_WINDOW,
    Node,
    node_label,
)
from firmware_bridge.block import MAX_CHANNELS, ChannelSpec
from firmware_bridge.errors import SpanwatchError, did_you_mean

MAX_MEMBERS = 256
MAX_WINDOW_SAMPLES = 1 << 22
"""Over all channels."""

_RANGES = {
    "rate_hz": (0.00027, 1_000_000),
    "window": (SHORTEST_WINDOW, 1 << 20),
    "target_beta": (0.1, 7),
    "fatigue_target_beta": (0, 7),
    "max_gap_s": (0, 3600),
    "flat_after_s": (0.001, 86400 * 366),
    "spike_mpa": (1, 100_000),
    "drift_limit_mpa": (0.1, 100_000),
    "silence_after_s": (0.1, 86400),
    "events_per_day": (0.001, 1_000_000),
    "growth_per_year": (0, 0.5),
}


class Models(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The `[models]` table."""

    reliability: Path | None = None
    damage: Path | None = None
    engine: Literal["litert", "onnx"] = "litert"
    provider: Literal["cpu", "cuda", "tensorrt"] = "cpu"

    def __post_init__(self) -> None:
        if self.provider != "cpu" and self.engine != "onnx":
            raise SpanwatchError(f'provider "{self.provider}" needs engine = "onnx"')


class Site(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Sensors, members, models and links. Make one with `Site.load`.

    Its attributes are the keys of the site file, which docs/reference/site-file.md describes.
    """

    name: str
    rate_hz: float = math.nan
    """Required, unless every channel is on a `[[node]]`."""
    window: int = -1
    """Left out, it becomes 1024, or 1 at a rate under 1 Hz."""
    hop: int = -1
    """Left out, it becomes the window's length."""
    state_dir: Path = Path("state")
    target_beta: float = 3.5
    fatigue_target_beta: float | None = None
    max_gap_s: float = 0.02
    flat_after_s: float | None = None
    spike_mpa: float = 100.0
    drift_limit_mpa: float = 30.0
    check_rate: bool = True
    triggered: bool = False
    events_per_day: float | None = None
    growth_per_year: float = 0.0
    silence_after_s: float | None = None
    band_edges_hz: list[float] | None = None
    input: Input | None = None
    output: Output | None = None
    models: Models = msgspec.field(default_factory=Models)
    service: ServiceSettings = msgspec.field(default_factory=ServiceSettings)
    health: HealthSettings = msgspec.field(default_factory=HealthSettings)
    nodes: list[Node] = msgspec.field(default_factory=list, name="node")
    channels: list[Channel] = msgspec.field(default_factory=list, name="channel")
    derived: list[DerivedTable] = msgspec.field(default_factory=list)
    limits: list[Limit] = msgspec.field(default_factory=list, name="limit")
    members: list[Member] = msgspec.field(default_factory=list, name="member")
    twin: Twin | None = None
    scenarios: list[Scenario] = msgspec.field(default_factory=list, name="scenario")
    path: Path = msgspec.field(default=Path("site.toml"), name="_path")
    """The site file itself; set by `load`."""
    derived_channels: list[DerivedChannel] = msgspec.field(default_factory=list, name="_derived_channels")
    """What the `derived` tables give, each after its inputs."""
    node: str = msgspec.field(default=MAIN_NODE, name="_node")
    """The node that this is a view of. It and the next two are set by `views`."""
    gives_modes: bool = msgspec.field(default=True, name="_gives_modes")
    members_elsewhere: list[str] = msgspec.field(default_factory=list, name="_members_elsewhere")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Site":
        """Reads and validates the site file at `path`."""
        return cls.from_toml(read_toml(Path(path)), path)

    @classmethod
    def from_toml(cls, text: str, path: str | os.PathLike[str] = "site.toml") -> "Site":
        """The site that `text` would be if saved at `path`."""
        site = parse_toml(text, cls, Path(path))
        site.path = Path(path).absolute()
        site.state_dir = site.path.parent / site.state_dir
        return site

    def views(self) -> dict[str, "Site"]:
        """By node, the site as if it had only that node: one rate, one input, and what rests on its channels.

        The first is the node whose windows time the verdicts. That is the main node, named "", if any
        channel is on it.
        """
        if not self.nodes:
            return {self.node: self}
        has_main = any(channel.node == MAIN_NODE for channel in self.channels)
        settings = {node.name: node.settings(has_main) for node in self.nodes}
        if has_main:
            settings = {MAIN_NODE: {}, **settings}
        return {name: self._view(name, own) for name, own in settings.items()}

    def modal_view(self) -> "Site":
        """The view of the node that gives the site's modes, novelty and damage class."""
        return self.views()[self._modal_node() if self.nodes else self.node]

    @property
    def all_channels(self) -> list[Channel]:
        """The rows of a window: the measured channels, which are a frame's columns, and then the derived."""
        return [*self.channels, *self.derived_channels]

    @property
    def derived_tables(self) -> list[Derived]:
        """The `derived` tables, and the stand-in for the gauge of each inferred member."""
        return [*self.derived, *(member.stand_in for member in self.members if member.stand_in)]

    def channel(self, name: str) -> Channel:
        """The measured or derived channel with this `name`."""
        return self.all_channels[self.channel_index(name)]

    def channel_index(self, name: str) -> int:
        """The column, in an array of samples, of the channel with this `name`. Derived ones come last."""
        names = [channel.name for channel in self.all_channels]
        if name not in names:
            raise SpanwatchError(f'there is no channel "{name}".{did_you_mean(name, names)}')
        return names.index(name)

    def channel_specs(self) -> list[ChannelSpec]:
        """The channels as `read_blocks` takes them."""
        return [
            ChannelSpec(each.name, each.column or each.name, each.unit, each.slow, each.scale)
            for each in self.channels
        ]

    def channels_used_by(self, member: Member) -> list[int]:
        """Every channel whose fault leaves the state of this `member` unknown."""
        return self.channels_behind([*member.gauges, member.deflection])

    def channels_behind(self, names: Iterable[str | None]) -> list[int]:
        """The channels with these `names`, and all that they rest on: their inputs and their thermometers."""
        found = [name for name in dict.fromkeys(names) if name is not None]
        for channel in map(self.channel, found):
            sources = channel.inputs if isinstance(channel, DerivedChannel) else [channel.temperature]
            found += [name for name in sources if name is not None and name not in found]
        return [self.channel_index(name) for name in found]

    def __post_init__(self) -> None:
        if self.window == -1:
            self.window = 1 if self.rate_hz < SLOW_NODE_HZ else USUAL_WINDOW
        self.hop = self.window if self.hop == -1 else self.hop
        self._check_name()
        self._check_channels()
        self._check_derived()
        self._check_limits()
        self._check_members()
        self._check_nodes()
        for name, view in self.views().items():
            try:
                view._check_settings()
                view._check_sampling()
                view._check_rates_of_tables()
            except SpanwatchError as error:
                raise SpanwatchError(f"{node_label(name)}: {error}" if name else str(error)) from None

    def _view(self, node: str, settings: dict[str, object]) -> "Site":
        """A table that rests on channels joins the views here, with one line like that of the members."""
        view = copy.copy(self)
        for key, value in settings.items():
            setattr(view, key, value)
        view.node, view.nodes = node, []
        view.channels = [each for each in self.channels if each.node == node]
        view.derived_channels = [each for each in self.derived_channels if each.node == node]
        names = {each.name for each in view.all_channels}
        view.derived = [each for each in self.derived if each.name in names]
        view.limits = [each for each in self.limits if each.channel in names]
        view.members = [each for each in self.members if self._member_node(each) == node]
        view.members_elsewhere = [each.name for each in self.members if self._member_node(each) != node]
        view.gives_modes = self._modal_node() == node
        return view

    def _node_of(self, place: str, names: Iterable[str | None]) -> str:
        """The one node that has all these channels. Two nodes never sample at the same moments."""
        nodes = {each.name: each.node for each in self.all_channels}
        found = {nodes[name]: name for name in names if name in nodes}
        if len(found) > 1:
            where = " and ".join(f'"{name}" is on {node_label(node)}' for node, name in found.items())
            raise SpanwatchError(f"{place}: its channels must all be on one node, but {where}")
        if found:
            return next(iter(found))
        return MAIN_NODE if MAIN_NODE in nodes.values() else self.nodes[0].name

    def _member_node(self, member: Member) -> str:
        return self._node_of(f'member "{member.name}"', [*member.gauges, member.deflection])

    def _modal_node(self) -> str:
        """Unless `[health]` names the channels, it is the first node with an accelerometer."""
        moving = [
            each for each in self.channels if each.kind in ("acceleration", "velocity") and not each.slow
        ]
        first = sorted(moving, key=lambda each: each.node != MAIN_NODE)[:1]
        return self._node_of("health", self.health.channels or [each.name for each in first])

    def _check_nodes(self) -> None:
        names = [node.name for node in self.nodes]
        if len(names) > MAX_NODES:
            raise SpanwatchError(f"a site has at most {MAX_NODES} [[node]] tables")
        _refuse_repeats("node", names)
        for channel in self.channels:
            place = f'channel "{channel.name}"'
            if channel.node not in (MAIN_NODE, self.node, *names):
                hint = did_you_mean(channel.node, names) if names else " Add a [[node]] table for it."
                raise SpanwatchError(f'{place}: node: there is no node "{channel.node}".{hint}')
            self._node_of(f"{place}: temperature", [channel.name, channel.temperature])
        for table in self.derived_tables:
            self._node_of(f'derived "{table.name}": inputs', table.inputs)
        used = {channel.node for channel in self.channels}
        for name in names:
            if name not in used:
                raise SpanwatchError(f'node "{name}": no channel is on it. Give its channels node = "{name}"')
        if names and self.input and MAIN_NODE not in used:
            raise SpanwatchError("input: it is the main node's link, but every channel is on a [[node]]")
        links: dict[object, str] = {}
        for name, view in self.views().items():
            if (link := view.input) and (link.serial or link.topic):
                key = "serial" if link.serial else "topic"
                if (first := links.setdefault((link.serial, link.topic), name)) != name:
                    raise SpanwatchError(f"{node_label(name)}: {key}: {node_label(first)} has the same one")

    def _check_sampling(self) -> None:
        if len(self.all_channels) * self.window > MAX_WINDOW_SAMPLES:
            raise SpanwatchError(f"window x channels must be at most {MAX_WINDOW_SAMPLES}; shorten window")
        if all(channel.slow for channel in self.channels):
            raise SpanwatchError(
                "at least one channel must not be slow. If all are read seldom, lower rate_hz instead"
            )
        link, lacking = self.input, [each.name for each in self.channels if each.field is None]
        if 0 < len(lacking) < len(self.channels) or (lacking and link and link.time):
            raise SpanwatchError(
                f'channel "{lacking[0]}": field is missing. A node that sends its own JSON needs one for '
                "each channel"
            )
        if link and link.serial and not lacking:
            raise SpanwatchError(f'channel "{self.channels[0].name}": field goes with mqtt, not with serial')

    def _check_rates_of_tables(self) -> None:
        for table in self.derived:
            try:
                table.check_rate(self.rate_hz)
            except SpanwatchError as error:
                raise SpanwatchError(f'derived "{table.name}": {error}') from None
        for limit in self.limits:
            if limit.of in ("rms", "range") and (self.window == 1 or self._is_per_window(limit.channel)):
                raise SpanwatchError(
                    f'limit on "{limit.channel}": of = "{limit.of}" would always be 0, since the channel has '
                    "only one value in each window"
                )

    def _is_per_window(self, name: str) -> bool:
        return any(table.name == name and table.per_window for table in self.derived)

    def _check_name(self) -> None:
        # The name is a level of every topic, and part of file names. Accents count as letters.
        letters = "".join("a" if unicodedata.category(each)[0] == "M" else each for each in self.name)
        if not re.fullmatch(r"[^\W_]([\w .-]{0,62}\w)?", letters):
            raise SpanwatchError(
                "name must be 1 to 64 letters, digits, spaces, dots, dashes or underscores, "
                f"starting and ending with a letter or digit, not {self.name[:80]!r}"
            )

    def _check_settings(self) -> None:
        if math.isnan(self.rate_hz):
            raise SpanwatchError("rate_hz is missing")
        ranges = {**_RANGES, "hop": (1, self.window)}
        if self.window == 1 and self.rate_hz <= SLOW_NODE_HZ:
            del ranges["window"]
        for key, (low, high) in ranges.items():
            value = getattr(self, key)
            if value is not None and not low <= value <= high:
                raise SpanwatchError(f"{key} must be from {low} to {high}, not {value}")
        edges_hz = self.band_edges_hz
        if edges_hz is not None:
            rising = 2 <= len(edges_hz) <= 65 and all(low < high for low, high in pairwise(edges_hz))
            if not (rising and edges_hz[0] >= 0 and edges_hz[-1] <= self.rate_hz / 2):
                raise SpanwatchError(
                    "band_edges_hz must be 2 to 65 rising frequencies, up to half of rate_hz"
                )

    def _check_channels(self) -> None:
        if not 1 <= len(self.channels) <= MAX_CHANNELS:
            raise SpanwatchError(
                f"a site has 1 to {MAX_CHANNELS} [[channel]] tables, not {len(self.channels)}"
            )
        _refuse_repeats("channel", [channel.name for channel in self.channels])
        for channel in self.channels:
            place = f'channel "{channel.name}": temperature'
            if any(table.name == channel.temperature for table in self.derived):
                raise SpanwatchError(
                    f'{place}: "{channel.temperature}" is derived, and this key takes a thermometer. '
                    'To correct the gauge by it, make a [[derived]] "sum" of the two'
                )
            self._require_kind(place, channel.temperature, "temperature")

    def _check_derived(self) -> None:
        if len(self.derived) > MAX_DERIVED:
            raise SpanwatchError(f"a site has at most {MAX_DERIVED} [[derived]] tables")
        _refuse_repeats("member", [member.name for member in self.members])
        tables, measured = self.derived_tables, {channel.name for channel in self.channels}
        _refuse_repeats("derived", [table.name for table in tables])
        for name in {table.name for table in tables} & measured:
            raise SpanwatchError(f'derived "{name}": name: a [[channel]] has the same one')
        for member in self.members:
            for name in set(member.stand_in.inputs if member.stand_in else ()) - measured:
                raise SpanwatchError(
                    f'member "{member.name}": inferred: its bundle takes the channel "{name}", which the '
                    "site lacks. Train it again, with the channels that stay in --channels"
                )
        self.derived_channels = derived_channels(tables, self.channels)

    def _check_limits(self) -> None:
        if len(self.limits) > MAX_LIMITS:
            raise SpanwatchError(f"a site has at most {MAX_LIMITS} [[limit]] tables")
        for number, limit in enumerate(self.limits, 1):
            self._channel_for(f"limit {number}: channel", limit.channel)

    def _check_members(self) -> None:
        if len(self.members) > MAX_MEMBERS:
            raise SpanwatchError(f"a site has at most {MAX_MEMBERS} [[member]] tables")
        _refuse_repeats("scenario", [scenario.name for scenario in self.scenarios])
        for member in self.members:
            place = f'member "{member.name}"'
            for gauge in member.gauges:
                self._require_kind(f"{place}: strain", gauge, "strain")
                channel = self.channel(gauge)
                methods = channel.methods if isinstance(channel, DerivedChannel) else frozenset()
                if not member.inferred and (lossy := methods - {"sum", "rosette"}):
                    raise SpanwatchError(
                        f'{place}: strain: "{gauge}" comes of method "{min(lossy)}", which may leave out '
                        'part of a load. Use a gauge, a "sum" or a "rosette"'
                    )
            self._require_kind(f"{place}: deflection", member.deflection, "displacement")

    def _require_kind(self, place: str, name: str | None, kind: str) -> None:
        if name is not None and (channel := self._channel_for(place, name)).kind != kind:
            raise SpanwatchError(f'{place}: channel "{name}" measures {channel.kind}, not {kind}')

    def _channel_for(self, place: str, name: str) -> Channel:
        try:
            return self.channel(name)
        except SpanwatchError as error:
            raise SpanwatchError(f"{place}: {error}") from None


def _refuse_repeats(table: str, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise SpanwatchError(f'{count} [[{table}]] tables have the name "{name}"')
