"""The `event` topic."""

import msgspec

from edge_runtime.messages.json_kernel import to_json
from edge_runtime.messages.verdict import Count


class ChannelEvent(msgspec.Struct, frozen=True, gc=False):
    """What one gauge read during an event, in the channel's own unit."""

    peak: float
    """The largest departure from the level just before the event, with its sign."""
    range: float
    dynamic_factor: float | None
    """The peak over that of the static response. Null where the two cannot be told apart."""


class MemberEvent(msgspec.Struct, frozen=True, gc=False):
    """What an event did to one member."""

    damage: float | None
    """Its part of Miner's sum. Null without a `detail`."""


class Event(msgspec.Struct, frozen=True, gc=False):
    """One vehicle or train. A gauge that was faulty meanwhile is left out."""

    schema: int
    site: str
    id: str
    time: str | None
    """Of its first sample."""
    first_sample: int
    duration_s: float
    speed_m_s: float | None
    """A magnitude. Null unless gauges at two positions along the span show it."""
    channels: dict[str, ChannelEvent]
    members: dict[str, MemberEvent]
    count: Count = 1
    """How many it stands for: itself, and the lighter ones that `verdict_every_s` has left out."""

    @property
    def size(self) -> float:
        """The largest magnitude of any gauge's peak, by which events are ranked."""
        return max((abs(each.peak) for each in self.channels.values()), default=0.0)

    def to_json(self) -> bytes:
        """The MQTT payload, in which figures are rounded."""
        return to_json(self)
