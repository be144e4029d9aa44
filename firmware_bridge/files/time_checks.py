"""Checks a file's times against each other, and its declared rate against its times."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.files.cadence import measure_cadence, roundest_rate_hz
from firmware_bridge.files.channel_group import ChannelGroup, Chunk

_DAY_S = 86400.0
_JUMP_STEPS = 3
_LEAST_ROWS = 5
_CLOCK_ERROR = 5e-4
"""A logger's clock may differ from its nominal rate by this share."""
_CONTRADICTION = 0.1


def with_checked_times(group: ChannelGroup) -> ChannelGroup:
    """The group with its stray time stamps mended, and with the rate that its times bear out."""
    if not group.has_own_times:
        return group

    def read(wanted: Sequence[int]) -> Iterator[Chunk]:
        return _without_stray_times(group.read(wanted))

    checked = replace(group, read=read)
    if group.rate_hz and (chunk := next(read([0]), None)) and chunk.times_s is not None:
        _check_rate(checked, group.rate_hz, chunk.times_s[np.isfinite(chunk.times_s)])
    return checked


def _check_rate(group: ChannelGroup, declared_hz: float, times_s: NDArray[np.float64]) -> None:
    if len(times_s) < _LEAST_ROWS or not (cadence := measure_cadence(times_s, 1 / declared_hz)):
        return
    steps_s = np.diff(times_s)
    usual_s = steps_s[(steps_s >= 0) & (steps_s <= 1.5 * cadence.long_step_s)]
    # The times at the two ends are each rounded or jittered by as much as the steps vary.
    error = float(np.ptp(usual_s) / usual_s.sum())
    shown_hz = roundest_rate_hz(1 / cadence.step_s, error)
    difference = abs(shown_hz / declared_hz - 1) - error
    if difference > _CONTRADICTION:
        group.time_doubt = (
            f"it declares {declared_hz:.6g} Hz, but its times show {shown_hz:.6g} Hz. Correct whichever is "
            "wrong in the file. If the times are not in seconds, put their unit in their name."
        )
        group.rate_hz = None
    elif difference > _CLOCK_ERROR and cadence.is_even:
        group.rate_hz = shown_hz
        group.notes.append(f"it declares {declared_hz:.6g} Hz, but its times show {shown_hz:.6g} Hz")


def _without_stray_times(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    before_s = np.empty(0)
    chunk = next(chunks, None)
    while chunk is not None:
        assert chunk.times_s is not None
        steps_s = np.diff(times_s := np.concatenate([before_s, chunk.times_s]))
        is_steady = len(steps_s) and steps_s.min() > 0 and steps_s.max() < _JUMP_STEPS * steps_s.min()
        # A jump near the end of one chunk may be undone in the next.
        following = None if is_steady else next(chunks, None)
        if not is_steady:
            later_s = np.empty(0) if following is None or following.times_s is None else following.times_s
            times_s = np.concatenate([times_s, later_s])
            for row in _mend_strays(times_s, opens_file=not len(before_s), ends_file=following is None):
                own, at = chunk, row - len(before_s)
                if following and at >= len(chunk.times_s):
                    own, at = following, at - len(chunk.times_s)
                if at >= 0:
                    own.notes.setdefault(at, "its time does not fit the rows around it, and was replaced")
            mended_s = np.split(times_s[len(before_s) :], [len(chunk.times_s)])
            chunk.times_s = mended_s[0]
            if following:
                following.times_s = mended_s[1]
        before_s = np.concatenate([before_s, chunk.times_s[-_LEAST_ROWS:]])[-_LEAST_ROWS:]
        yield chunk
        chunk = following or next(chunks, None)


def _mend_strays(times_s: NDArray[np.float64], opens_file: bool, ends_file: bool) -> list[int]:
    """Replaces times that jump away and then come back. Returns the first row of each such run."""
    rows = np.flatnonzero(np.isfinite(times_s))
    if len(rows) < _LEAST_ROWS or not (cadence := measure_cadence(known_s := times_s[rows])):
        return []
    steps_s, step_s = np.diff(known_s), cadence.step_s
    jumps = np.flatnonzero(np.abs(steps_s) > _JUMP_STEPS * cadence.long_step_s).tolist()
    strays, last_good = [], 0
    for place, left in enumerate(jumps):
        if left < last_good:
            continue
        for right in (jump + 1 for jump in jumps[place + 1 : place + 5]):
            span_s, due_s = known_s[right] - known_s[left], (rows[right] - rows[left]) * step_s
            is_back_on_time = abs(span_s - due_s) <= 1.5 * cadence.long_step_s + 0.01 * due_s
            is_lone = right == left + 2 and span_s > 0 > steps_s[left : left + 2].min()
            if is_back_on_time or is_lone:
                between = rows[left + 1 : right]
                times_s[between] = known_s[left] + (between - rows[left]) * min(span_s / due_s, 1) * step_s
                strays.append(int(between[0]))
                last_good = right
                break
    # The first and the last row have one neighbour each, so only a step that no pause explains counts.
    for is_end, jump, row, neighbour in ((opens_file, 0, 0, 1), (ends_file, len(steps_s) - 1, -1, -2)):
        step_there_s = times_s[rows[jump + 1]] - times_s[rows[jump]]
        if is_end and jump in jumps and not -_JUMP_STEPS * cadence.long_step_s <= step_there_s <= _DAY_S:
            times_s[rows[row]] = times_s[rows[neighbour]] + (rows[row] - rows[neighbour]) * step_s
            strays.append(int(rows[row]))
    return strays
