"""LabVIEW measurement files: a header of keys, then delimited text in one or more segments."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from firmware_bridge.files.columns import Column, column_from
from firmware_bridge.files.text.cells import parse_number, parse_stamp
from firmware_bridge.files.text.delimited import DelimitedFile, Head
from firmware_bridge.files.text.layout import Header, Row
from firmware_bridge.files.text.rows_kernel import TIME_NUMBER
from firmware_bridge.files.time_columns import TimeScale, refuse_spectrum
from firmware_bridge.files.track import Chunk, Track

_X = "X_Value"
_LABVIEW_EPOCH_S = -2082844800.0  # 1904


class _SegmentHeader:
    def __init__(self, rows: list[Row]) -> None:
        self._rows = {row[0]: row for row in rows if row}  # the segment's keys replace the file's

    def text(self, key: str, field: int) -> str:
        row = self._rows.get(key, [])
        return row[field] if field < len(row) else ""

    def number(self, key: str, field: int) -> float:
        return parse_number(self.text(key, field).replace(",", "."), ".") or 0.0

    def start_s(self, field: int) -> float:
        start_s = parse_stamp(f"{self.text('Date', field)} {self.text('Time', field)}")
        return start_s if start_s > 0 else 0.0  # LabVIEW writes 1904 where it knows no date


def lvm_tracks(head: Head) -> list[Track]:
    path = head.source.path
    delimiter = "," if any(line.startswith("Separator,") for line in head.lines[:20]) else "\t"
    names_line = next((at for at, line in enumerate(head.lines) if line.startswith(_X + delimiter)), None)
    if names_line is None:
        return [DelimitedFile(head).track()]
    *above, names = head.rows(delimiter, 0, names_line + 1)
    header = _SegmentHeader(above)
    dimension = header.text("X_Dimension", 1)
    refuse_spectrum(Column(dimension, dimension), path)
    columns = [column_from(name, header.text("Y_Unit_Label", at)) for at, name in enumerate(names)]
    file = DelimitedFile(head, delimiter, Header(columns, names_line + 1))
    mark = header.text("Decimal_Separator", 1)
    file.fields.decimal_marks = ["," if mark == "," else "."] * len(columns)
    file.fields.undecided, file.fields.shows_a_mark = set(), True
    file.fields.numeric.insert(0, 0)  # so that the keys of later segments, in the first cell, are seen
    has_x = header.text("X_Columns", 1) != "No"
    groups: dict[tuple[int, float], list[int]] = {}
    for at, name in enumerate(names):
        if name not in (_X, "Comment", ""):
            x_field = max(field for field in range(at) if names[field] == _X)
            groups.setdefault((x_field, header.number("Delta_X", at)), []).append(at)
    # Channels of unequal length leave later cells out.
    file.fields.least = min(file.fields.least, 2 if len(groups) > 1 else len(names) - ("Comment" in names))
    tracks = []
    for (x_field, step_s), indices in groups.items():
        own = copy.copy(file)
        own.fields = replace(
            file.fields, time_roles={x_field: TIME_NUMBER} if has_x else {}, time_scale=TimeScale()
        )
        start_s = header.start_s(x_field + 1) + (0 if has_x else header.number("X0", indices[0]))
        # LabVIEW writes a step of 1 where it knows none.
        rate_hz = 1 / step_s if step_s > 0 and not (has_x and step_s == 1) else None
        track = own.track(indices, rate_hz)
        tracks.append(replace(track, read=partial(_dated, track, start_s, len(groups) > 1)))
    return tracks


def _dated(track: Track, start_s: float, may_end_early: bool, wanted: Sequence[int]) -> Iterator[Chunk]:
    row = 0
    for chunk in track.read(wanted):
        if chunk.times_s is not None:
            chunk.times_s += np.where(chunk.times_s > 2e9, _LABVIEW_EPOCH_S, start_s)
        elif track.rate_hz:
            chunk.times_s = start_s + np.arange(row, row + len(chunk.values)) / track.rate_hz
        if may_end_early:
            chunk = chunk.take(np.flatnonzero(~np.isnan(chunk.values).all(axis=1)))
        row += len(chunk.values)
        if len(chunk.values):
            yield chunk
