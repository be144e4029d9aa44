"""Builds channel groups from the separate arrays or channels of a binary file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.channel_group import CHUNK_ROWS, ChannelGroup, Chunk, paced
from firmware_bridge.files.columns import Column, column_from, name_key
from firmware_bridge.files.time_columns import TimeScale, is_even_ramp, refuse_spectrum, time_scale

Array = NDArray[Any]
_RATE_NAMES = (
    *("ratehz", "rate", "fs", "fshz", "sr", "srate", "fsamp", "samplerate", "sampleratehz", "samplingrate"),
    *("samplingratehz", "samplingfrequency", "samplefrequency", "samplingfreq"),
)
_STEP_NAMES = ("dt", "deltat", "timestep", "tinterval", "sampleinterval", "samplinginterval")
_MAX_COLUMNS = 4096


@dataclass
class Series:
    columns: list[Column]
    length: int
    read: Callable[[], Iterator[Array]]
    """Streams CHUNK_ROWS rows at a time, as rows x columns or flat."""
    rate_hz: float | None = None
    starts_s: tuple[tuple[int, float], ...] = ()
    """Row 0, and each row at which the recording started again, with its time."""
    section: str = ""
    """Series in different sections of a file never share a column of times."""


def in_chunks(array: Any, transposed: bool = False) -> Iterator[Array]:
    """Slices anything that can be sliced, such as a dataset that is still on disk."""
    for start in range(0, array.shape[-1] if transposed else len(array), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        yield array[..., rows].T if transposed else array[rows]


def seconds_since_1970(times: Array) -> NDArray[np.float64]:
    """Converts datetime64 or timedelta64 values to seconds. NaT becomes NaN."""
    elapsed = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return np.asarray(elapsed / np.timedelta64(1, "s"), np.float64)


def matrix_columns(name: str, count: int) -> list[Column]:
    if count == 1:
        return [column_from(name)]
    return [Column(f"{name} {at + 1}", f"{name} {at + 1}", alias=f"column {at + 1}") for at in range(count)]


def declared_rate_hz(scalars: dict[str, float]) -> float | None:
    """The rate that a saved variable such as `fs` or `dt` states, if there is one."""
    by_key = {name_key(name.rpartition(".")[2]): value for name, value in scalars.items() if value > 0}
    rates = [by_key[key] for key in _RATE_NAMES if key in by_key]
    return next(iter(rates + [1 / by_key[key] for key in _STEP_NAMES if key in by_key]), None)


def groups_of(path: Path, all_series: Sequence[Series], rate_hz: float | None = None) -> list[ChannelGroup]:
    """Series of one length, rate and start make a group; one of them may be its times."""
    alike: dict[object, list[Series]] = {}
    for series in all_series:
        if len(series.columns) > _MAX_COLUMNS:
            raise SpanwatchError(
                f"{path}: an array has {len(series.columns)} columns of {series.length} rows. "
                "Save it as samples x channels."
            )
        if series.length:
            alike.setdefault((series.section, series.length, series.rate_hz, series.starts_s), []).append(
                series
            )
    longest = max((series.length for series in all_series), default=0)
    # A rate saved as a lone variable is that of the longest arrays.
    return [
        _group(path, members, rate_hz if members[0].length == longest else None) for members in alike.values()
    ]


def _find_clock(path: Path, members: list[Series]) -> tuple[Series, TimeScale] | None:
    for series in members:
        if len(series.columns) > 1 or series.rate_hz:
            continue
        first = next(series.read()).ravel()[:200]
        if first.dtype.kind in "Mm":
            return series, TimeScale()
        if len(members) > 1 and (scale := time_scale(series.columns[0], first.tolist())):
            return series, scale
        if series is members[0] and len(members) > 1 and is_even_ramp(first.tolist()):
            refuse_spectrum(series.columns[0], path)
    return None


def _together(path: Path, *streams: Iterator[Array]) -> Iterator[tuple[Array, ...]]:
    for pieces in zip_longest(*streams, fillvalue=np.empty(0)):
        if len(set(map(len, pieces))) > 1:
            raise SpanwatchError(f"{path}: the file is cut off: one channel ends before another.")
        yield pieces


def _group(path: Path, members: list[Series], saved_rate_hz: float | None) -> ChannelGroup:
    clock = _find_clock(path, members)
    data = [series for series in members if not clock or series is not clock[0]]
    places = [(number, at) for number, series in enumerate(data) for at in range(len(series.columns))]
    rate_hz = members[0].rate_hz or saved_rate_hz

    def values(wanted: Sequence[int]) -> Iterator[Array]:
        chosen = [places[index] for index in wanted]
        numbers = list(dict.fromkeys(number for number, _ in chosen))
        for pieces in _together(path, *(data[number].read() for number in numbers)):
            arrays = {n: piece.reshape(len(piece), -1) for n, piece in zip(numbers, pieces, strict=True)}
            if len(numbers) == 1 and [at for _, at in chosen] == list(range(arrays[numbers[0]].shape[1])):
                yield arrays[numbers[0]]
            else:
                yield np.column_stack([arrays[number][:, at] for number, at in chosen])

    def read(wanted: Sequence[int]) -> Iterator[Chunk]:
        if clock is None:
            yield from paced(map(Chunk, values(wanted)), rate_hz, dict(members[0].starts_s))
            return
        for rows, times in _together(path, values(wanted), clock[0].read()):
            seconds = seconds_since_1970(times) if times.dtype.kind in "Mm" else times.astype(np.float64)
            yield Chunk(rows, clock[1].seconds(seconds.ravel()))

    columns = [data[number].columns[at] for number, at in places]
    return ChannelGroup(path, columns, read, rate_hz, has_own_times=bool(clock), rows=members[0].length)


def variable_groups(
    path: Path, all_series: Sequence[Series], scalars: dict[str, float]
) -> list[ChannelGroup]:
    """Groups saved variables. A lone matrix names no channel, so it is taken in the site's order."""
    groups = [group for group in groups_of(path, all_series, declared_rate_hz(scalars)) if group.columns]
    if len(groups) == 1:
        own = [series for series in all_series if series.columns[0] in groups[0].columns]
        groups[0].positional = len(own) == 1
    return groups
