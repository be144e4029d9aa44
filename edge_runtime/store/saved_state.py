"""The record that is committed, as bytes that prove themselves whole."""

import struct
from zlib import crc32

import msgspec

from firmware_bridge.errors import SpanwatchError

FORMAT_VERSION = 1
_PREFIX = struct.Struct("<IH")  # CRC-32 of all that follows it; format version.


class CorruptStateError(Exception):
    """Stored bytes are not what was written."""


class InputPosition(msgspec.Struct):
    """How far MQTT input has come, and what came ahead of its turn."""

    stream: int | None = None
    next_sample: int | None = None
    early_payloads: list[bytes] = []


class SavedState(msgspec.Struct):
    commits: int = 0
    monitor: bytes | None = None
    position: InputPosition = msgspec.field(default_factory=InputPosition)
    fault: str | None = None
    """What was found wrong with the files. It stands until acknowledged."""
    damage_lost: bool = False
    """No good copy was left, so the Miner sums no longer hold the past."""
    gateway: str | None = None
    """The name of the process that last ran the site, which names the broker's session."""

    def seal(self) -> bytes:
        body = FORMAT_VERSION.to_bytes(2, "little") + msgspec.msgpack.encode(self)
        return crc32(body).to_bytes(4, "little") + body

    @classmethod
    def unseal(cls, sealed: object) -> "SavedState":
        if not isinstance(sealed, bytes) or len(sealed) <= _PREFIX.size:
            raise CorruptStateError("it is empty")
        checksum, version = _PREFIX.unpack_from(sealed)
        if crc32(memoryview(sealed)[4:]) != checksum:
            raise CorruptStateError("it fails its checksum")
        if version > FORMAT_VERSION:
            raise SpanwatchError(f"the stored state has format {version}, which needs a newer Spanwatch")
        return msgspec.msgpack.decode(sealed[_PREFIX.size :], type=cls)
