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


class Input(_MqttKeys, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where samples come from: a serial port, or the site's `samples` topic."""

    serial: str | None = None
    baud: int = 115_200
    format: Literal["frames", "csv", "json"] = "frames"
    """Over MQTT, frames and JSON are both read whatever this says."""

    def __post_init__(self) -> None:
        if bool(self.serial) == (self.broker is not None):
            raise SpanwatchError("give one of serial and mqtt")
        if not 50 <= self.baud <= 100_000_000:
            raise SpanwatchError(f"baud must be from 50 to 100000000, not {self.baud}")
        if self.format == ("json" if self.serial else "csv"):
            raise SpanwatchError('format must be "frames" or "csv" on serial, and "frames" or "json" on mqtt')


class Output(_MqttKeys, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The broker that verdicts go to."""

    def __post_init__(self) -> None:
        if self.broker is None:
            raise SpanwatchError('mqtt is missing, such as mqtt = "mqtt://127.0.0.1:1883"')


class ServiceSettings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """How `run` uses the disk and the broker."""

    gateway: str | None = None
    """Names the process and its MQTT session. Default: the name of its first site."""
    commit_every_s: float = 4.0
    stats_every_s: float = 10.0
    summaries_every_s: float = 60.0
    keepalive_s: int = 15
    outbox_mb: float = 1024.0
    capture_mb: float = 256.0
    capture_before_s: float = 20.0
    capture_after_s: float = 20.0

    def __post_init__(self) -> None:
        if self.gateway is not None and not re.fullmatch(r"\w[\w.-]{0,63}", self.gateway):
            raise SpanwatchError("gateway must be 1 to 64 letters, digits, dots, dashes or underscores")
        for key, (low, high) in _SERVICE_RANGES.items():
            if not low <= getattr(self, key) <= high:
                raise SpanwatchError(f"{key} must be from {low} to {high}, not {getattr(self, key)}")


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
