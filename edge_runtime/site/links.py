"""The site file's `[input]`, `[output]` and `[service]` tables."""

import re
from typing import Literal

import msgspec

from firmware_bridge.errors import SpanwatchError
from firmware_bridge.links.broker import Broker, BrokerOptions


class _MqttKeys(BrokerOptions, frozen=True, kw_only=True):
    mqtt: str | None = None

    @property
    def broker(self) -> Broker | None:
        if self.mqtt is None:
            return None
        options = {key: getattr(self, key) for key in BrokerOptions.__struct_fields__}
        return Broker.parse(self.mqtt, **options)


class LinkKeys(_MqttKeys, frozen=True, kw_only=True):
    """How a node's samples come. `[input]` and `[[node]]` both have these keys."""

    serial: str | None = None
    baud: int = 115_200
    format: Literal["frames", "csv", "json"] = "frames"
    """Over MQTT, frames and JSON are both read whatever this says."""
    topic: str | None = None
    time: str | None = None
    """Where a maker's own JSON keeps the time of its readings."""

    def _check_link(self) -> None:
        if self.broker is not None and self.serial:
            raise SpanwatchError("give one of serial and mqtt")
        if not 50 <= self.baud <= 100_000_000:
            raise SpanwatchError(f"baud must be from 50 to 100000000, not {self.baud}")
        if (self.serial and self.format == "json") or (self.mqtt and self.format == "csv"):
            raise SpanwatchError('format must be "frames" or "csv" on serial, and "frames" or "json" on mqtt')
        for key in ("topic", "time"):
            if self.serial and getattr(self, key) is not None:
                raise SpanwatchError(f"{key} goes with mqtt, not with serial")
        if self.topic is not None and not re.fullmatch(r"[^+#\x00-\x1f\x7f-\x9f]{1,1000}", self.topic):
            raise SpanwatchError("topic must be the whole topic of this one node, with no + or #")
        if self.time is not None and not self.time.strip():
            raise SpanwatchError('time must name a field of the JSON, such as "received_at"')


class Input(LinkKeys, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where the main node's samples come from: a serial port, or a topic."""

    def __post_init__(self) -> None:
        if not self.serial and self.mqtt is None:
            raise SpanwatchError("give one of serial and mqtt")
        self._check_link()


class Output(_MqttKeys, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The broker that verdicts go to."""

    verdict_every_s: float | None = None
    """For a metered link: one verdict stands for this many seconds of samples, while nothing changes."""

    def __post_init__(self) -> None:
        if self.verdict_every_s is not None and not 1 <= self.verdict_every_s <= 86_400:
            raise SpanwatchError(f"verdict_every_s must be from 1 to 86400, not {self.verdict_every_s}")
        if self.broker is None:
            raise SpanwatchError('mqtt is missing, such as mqtt = "mqtt://127.0.0.1:1883"')


class ServiceSettings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """How `run` uses the disk and the broker."""

    gateway: str | None = None
    """Names the process and its MQTT session. Default: the name of its first site."""
    commit_every_s: float | None = None
    """Default: a few seconds, or longer for input that the broker would send again."""
    stats_every_s: float | None = None
    """The defaults of this and the next two are in `service/pace.py`. They follow `verdict_every_s`."""
    summaries_every_s: float | None = None
    keepalive_s: int | None = None
    outbox_mb: float = 1024.0
    capture_mb: float = 256.0
    capture_before_s: float = 20.0
    capture_after_s: float = 20.0

    def __post_init__(self) -> None:
        if self.gateway is not None and not re.fullmatch(r"\w[\w.-]{0,63}", self.gateway):
            raise SpanwatchError("gateway must be 1 to 64 letters, digits, dots, dashes or underscores")
        for key, (low, high) in _SERVICE_RANGES.items():
            if (value := getattr(self, key)) is not None and not low <= value <= high:
                raise SpanwatchError(f"{key} must be from {low} to {high}, not {value}")


_SERVICE_RANGES = {
    "commit_every_s": (0.01, 3600),
    "stats_every_s": (0.1, 3600),
    "summaries_every_s": (1, 86_400),
    "keepalive_s": (1, 3600),
    "outbox_mb": (0.01, 1_000_000),
    "capture_mb": (0, 1_000_000),
    "capture_before_s": (0, 3600),
    "capture_after_s": (0, 3600),
}
