"""What the site must know of an inferred member's bundle: the channels that it takes, and its error."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import msgspec

from edge_runtime.site.channel import Channel
from edge_runtime.site.derived import Derived
from firmware_bridge.errors import SpanwatchError

_LARGEST_MANIFEST_BYTES = 8 << 20


class Inferred(Derived, tag="inferred", kw_only=True):
    """The channel that stands in for the member's gauge. It is no table of the site file."""

    checksum: int
    """Of the bundle's manifest, so that what was learned under another bundle is not carried over."""
    peak_cov: float
    """The error that training measured on the largest peaks."""
    sees_standing_loads: bool
    simulation_trained: bool

    stands_for_s: ClassVar[float | None] = 0.0

    def quantity(self, inputs: Sequence[Channel]) -> tuple[str, str]:
        return "strain", "microstrain"


class _Named(msgspec.Struct):
    name: str


class _Takes(msgspec.Struct):
    channels: list[_Named]


class _Details(msgspec.Struct):
    member: str
    takes: _Takes
    sees_standing_loads: bool
    peak_cov: float
    simulation_trained: bool


class _Manifest(msgspec.Struct):
    details: _Details


def read_inferred(member: str, path: Path) -> Inferred:
    """The monitor verifies the whole bundle when it starts the model."""
    import zipfile  # other sites save its memory

    if not path.is_file():
        raise SpanwatchError(f"inferred: there is no such bundle file as {path}")
    try:
        with zipfile.ZipFile(path) as archive, archive.open("manifest.json") as file:
            manifest = file.read(_LARGEST_MANIFEST_BYTES)
        details = msgspec.json.decode(manifest, type=_Manifest).details
    except (zipfile.BadZipFile, zlib.error, KeyError, OSError, EOFError, RuntimeError, msgspec.MsgspecError):
        raise SpanwatchError(
            f"inferred: {path} is damaged, or is no bundle of `spanwatch train reliability SITE --member`"
        ) from None
    if details.member != member:
        raise SpanwatchError(
            f'inferred: {path.name} was trained for member "{details.member}". Keep that name, or train '
            "a bundle for this member"
        )
    return Inferred(
        name=f"{member} inferred",
        inputs=[channel.name for channel in details.takes.channels],
        checksum=zlib.crc32(manifest),
        peak_cov=details.peak_cov,
        sees_standing_loads=details.sees_standing_loads,
        simulation_trained=details.simulation_trained,
    )
