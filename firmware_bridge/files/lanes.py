"""Finds the site's channels in the files' tracks, and groups those that are read together."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import ChannelSpec
from firmware_bridge.errors import SpanwatchError, did_you_mean
from firmware_bridge.files.columns import Column, find_column, find_columns
from firmware_bridge.files.track import EARLIEST_UTC_S, Track
from firmware_bridge.units import convert_factor, parse_unit


class Stretch(NamedTuple):
    """One track's part of a lane."""

    track: Track
    columns: list[int]
    """Distinct, since two channels may read one column."""
    order: list[int]
    """For each of the lane's channels, its place in `columns`."""

    def start_s(self) -> float:
        """NaN if the track has no times."""
        chunk = next(self.track.read(self.columns), None)
        if chunk is None or chunk.times_s is None:
            return math.nan
        return float(chunk.times_s[np.isfinite(chunk.times_s).argmax()])


@dataclass
class Lane:
    """Channels that come from the same tracks, one after the other."""

    channels: list[int]
    stretches: list[Stretch] = field(default_factory=list)


def find_lanes(files: Sequence[list[Track]], channels: Sequence[ChannelSpec]) -> list[Lane]:
    """Files that hold the same channels follow each other; files that hold others run side by side."""
    found = [dict(_channels_in(tracks, channels)) for tracks in files]
    fast = {index for index, channel in enumerate(channels) if not channel.slow}
    for index in range(len(channels)):
        holders = [places for places in found if index in places]
        for tracks, places in zip(files, found, strict=True):
            if index in places:
                continue
            shares_others = any(fast & places.keys() & holder.keys() for holder in holders[:1])
            if not places or (index in fast and shares_others):
                raise _absent(channels[index], tracks)
        if not holders:
            raise _absent(channels[index], files[0])
    lanes: dict[tuple[Track, ...], Lane] = {}
    for index in range(len(channels)):
        key = tuple(places[index][0] for places in found if index in places)
        lanes.setdefault(key, Lane([])).channels.append(index)
    for lane in lanes.values():
        for places in (places for places in found if lane.channels[0] in places):
            wanted = [places[index][1] for index in lane.channels]
            columns = list(dict.fromkeys(wanted))
            lane.stretches.append(
                Stretch(places[lane.channels[0]][0], columns, [*map(columns.index, wanted)])
            )
        _sort_by_date(lane.stretches)
    return list(lanes.values())


def _sort_by_date(stretches: list[Stretch]) -> None:
    if len(stretches) < 2:
        return
    starts_s = {stretch.track: stretch.start_s() for stretch in stretches}
    if all(start_s >= EARLIEST_UTC_S for start_s in starts_s.values()):
        stretches.sort(key=lambda stretch: starts_s[stretch.track])


def _channels_in(
    tracks: list[Track], channels: Sequence[ChannelSpec]
) -> Iterator[tuple[int, tuple[Track, int]]]:
    places = [(track, at) for track in tracks for at in range(len(track.columns))]
    columns = [track.columns[at] for track, at in places]
    path = tracks[0].path
    by_name = [find_column(columns, channel.column, path) for channel in channels]
    if tracks[0].positional and all(found is None for found in by_name):
        for at, index in enumerate(_positions(tracks[0], channels)):
            yield index, (tracks[0], at)
        return
    for index, (channel, found) in enumerate(zip(channels, by_name, strict=True)):
        if found is None and not any(other.column == channel.name for other in channels):
            found = find_column(columns, channel.name, path)
        if found is not None:
            _check_unit(channel, columns[found], path)
            yield index, places[found]


def _positions(track: Track, channels: Sequence[ChannelSpec]) -> list[int]:
    fast = [index for index, channel in enumerate(channels) if not channel.slow]
    for indices in (list(range(len(channels))), fast):
        if len(indices) == len(track.columns):
            return indices
    raise SpanwatchError(
        f"{track.path}: it has {len(track.columns)} unnamed columns, but the site has {len(channels)} "
        "channels. It must be samples x channels, in the site's order; or pick columns by number, as in "
        f'column = "{track.columns[0].header}".'
    )


def _check_unit(channel: ChannelSpec, column: Column, path: object) -> None:
    stated = parse_unit(column.unit)
    if stated is None:
        return
    factor = convert_factor(column.unit, channel.unit)
    # A scale is how a site turns volts, or any other unit, into its own.
    if factor is None and stated.kind == "electrical" and abs(channel.scale) != 1:
        return
    if factor is not None and (math.isclose(factor, 1) or abs(abs(channel.scale) / factor - 1) < 0.01):
        return
    mend = "give the channel a `scale` that converts it" if stated.kind == "electrical" else "correct `unit`"
    raise SpanwatchError(
        f'{path}: column "{column.header}" is in {column.unit}, but channel "{channel.name}" has '
        f'unit = "{channel.unit}". Check that it is the right column, and {mend}.'
    )


def _absent(channel: ChannelSpec, tracks: list[Track]) -> SpanwatchError:
    path, text = tracks[0].path, tracks[0].text_columns
    for at in find_columns([Column(header, header) for header in text], channel.column):
        header, cell = list(text.items())[at]
        return SpanwatchError(f'{path}: column "{header}" holds text such as "{cell}", not numbers.')
    hint = did_you_mean(channel.column, (column.header for track in tracks for column in track.columns))
    if channel.slow:
        hint += " A slow channel may also come in a file of its own, given with the others."
    return SpanwatchError(
        f'{path}: there is no column "{channel.column}" for channel "{channel.name}".{hint}'
    )
