"""The envelope of everything that is stored: a format's version, its migrations, and a checksum.

Migrations work on plain data, so that an old layout needs no class. Each format lists its own beside
the type that it stores. A step that has been released is never changed: add a version instead.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import msgspec

from firmware_bridge.errors import SpanwatchError

Plain = dict[str, Any]
T = TypeVar("T")

_VERSION_BYTES = slice(4, 6)


class CorruptError(SpanwatchError):
    """What is stored is not what was written. The message is a clause, such as "it is empty"."""


class NewerFormatError(SpanwatchError):
    """A later release wrote it. It is not damaged, and must be left alone."""


class Migration(NamedTuple):
    """Between one version and the next. Either step may change the data that it is given."""

    up: Callable[[Plain], Plain]
    down: Callable[[Plain], Plain] | None = None
    """Needed by what a device writes for itself, which a rollback hands to the release before."""


@dataclass(frozen=True)
class Format:
    """One kind of stored thing. The first migration is between versions 1 and 2."""

    name: str
    migrations: Sequence[Migration] = ()
    magic: bytes = b""
    """Four bytes that start its sealed form, if that can turn up outside a file of its own."""
    deflated_from: int | None = None
    """The first version whose sealed form is compressed."""

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def migrate(self, plain: Plain, version: int, to_version: int | None = None) -> Plain:
        """Takes data from one version to another, by default to this release's."""
        self._check(version)
        to_version = to_version or self.version
        ups = [each.up for each in self.migrations[version - 1 : to_version - 1]]
        downs = [each.down for each in reversed(self.migrations[to_version - 1 : version - 1])]
        for step in (*ups, *downs):
            if step is None:
                raise SpanwatchError(f"{self.name} cannot go back from format {version} to {to_version}")
            try:
                plain = step(plain)
            except (LookupError, TypeError, AttributeError, msgspec.DecodeError) as error:
                raise CorruptError(f"it is not laid out as format {version} is: {error!r}") from error
        return plain

    def seal(self, content: msgspec.Struct) -> bytes:
        """A header with the version and a checksum, then MessagePack."""
        return self._sealed(self.version, msgspec.msgpack.encode(content))

    def unseal(self, sealed: object, kind: type[T]) -> T:
        """What this release or any earlier one sealed."""
        return _decode(self._body(sealed, self.version), kind)

    def reseal(self, sealed: object, version: int) -> bytes:
        """The same content, as a release that writes `version` would have sealed it."""
        return self._sealed(version, self._body(sealed, version))

    def _sealed(self, version: int, body: bytes) -> bytes:
        body = zlib.compress(body, 1) if self._is_deflated(version) else body
        return self._header(version, body) + body

    def _is_deflated(self, version: int) -> bool:
        return self.deflated_from is not None and version >= self.deflated_from

    def _body(self, sealed: object, to_version: int) -> bytes:
        header_bytes = len(self._header(0, b""))
        if not isinstance(sealed, bytes | bytearray | memoryview) or len(sealed) <= header_bytes:
            raise CorruptError("it is empty or cut off")
        if sealed[: len(self.magic)] != self.magic:
            raise CorruptError("it is something else, or its start is damaged")
        version, body = int.from_bytes(sealed[_VERSION_BYTES], "little"), bytes(sealed[header_bytes:])
        if sealed[:header_bytes] != self._header(version, body):
            raise CorruptError("it fails its checksum")
        self._check(version)
        try:
            body = zlib.decompress(body) if self._is_deflated(version) else body
        except zlib.error as error:
            raise CorruptError(str(error)) from error
        if version == to_version:
            return body
        return msgspec.msgpack.encode(self.migrate(_decode(body, dict), version, to_version))

    def _header(self, version: int, body: bytes) -> bytes:
        """This never changes, so that every release can tell a newer format from a damaged one."""
        number = version.to_bytes(2, "little")
        if self.magic:
            return self.magic + number + zlib.crc32(body).to_bytes(4, "little")
        return zlib.crc32(body, zlib.crc32(number)).to_bytes(4, "little") + number

    def _check(self, version: int) -> None:
        if version < 1:
            raise CorruptError(f"there is no format {version}")
        if version > self.version:
            raise NewerFormatError(
                f"{self.name} has format {version}, which needs a newer Spanwatch: "
                f"this one reads up to format {self.version}. Upgrade Spanwatch."
            )


def _decode(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CorruptError(str(error)) from error
