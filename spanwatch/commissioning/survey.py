"""Boils each column of some recordings down to a bounded record of its levels and its extremes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.block import ChannelSpec
from firmware_bridge.files.channel_group import EARLIEST_UTC_S
from firmware_bridge.files.reader import read_blocks

_PIECE_S, _LEAST_PIECE = 2.0, 8
_MOST_PIECES = 4096

PIECE = np.dtype([(name, float) for name in ("time_s", "mean", "range", "low", "high")])
"""A few seconds of readings. `low` and `high` also cover the pieces that were left out after it."""


class ColumnSurvey:
    """Keeps evenly spread pieces, and thins them to every other one whenever there are too many."""

    def __init__(self, rate_hz: float) -> None:
        self.piece_size = 1 if rate_hz < 1 else max(round(_PIECE_S * rate_hz), _LEAST_PIECE)
        self.pieces = np.empty(0, PIECE)
        self.samples = 0
        self.pauses = 0
        """How often its times jump ahead by more than a few pieces."""
        self.extremes = [np.inf, -np.inf]
        self.held_at_extremes = [0, 0]
        """Readings at the lowest, and at the highest, that were the third or later in a row."""
        self._pause_s, self._last_s = 5 * self.piece_size / rate_hz, np.nan
        self._stride, self._pieces_seen = 1, 0
        self._changes = self._moving_samples = 0
        self._rest = np.empty((2, 0))

    @property
    def duration_s(self) -> float:
        return float(np.ptp(self.pieces["time_s"])) if len(self.pieces) else 0.0

    @property
    def is_dated(self) -> bool:
        return bool(len(self.pieces) and self.pieces["time_s"][0] >= EARLIEST_UTC_S)

    @property
    def is_noisy(self) -> bool:
        """Whether it changes from most samples to the next, so that to stand still is a fault."""
        return self._changes > 0.5 * self._moving_samples > 0.05 * self.samples

    def add(self, times_s: NDArray[np.float64], readings: NDArray[np.float64]) -> None:
        present = np.isfinite(readings)
        if not present.any():
            return
        times_s, readings = times_s[present], readings[present]
        self.samples += len(readings)
        self.pauses += int((np.diff(times_s, prepend=self._last_s) > self._pause_s).sum())
        self._last_s = times_s[-1]
        self._note_extremes(readings)
        joined = np.concatenate([self._rest, [times_s, readings]], axis=1)
        whole = joined.shape[1] // self.piece_size * self.piece_size
        self._rest = joined[:, whole:].copy()
        if whole:
            self._add_pieces(*joined[:, :whole].reshape(2, -1, self.piece_size))

    def _note_extremes(self, readings: NDArray[np.float64]) -> None:
        repeats = readings[1:] == readings[:-1]
        self._changes += int((~repeats).sum())
        held = readings[2:][repeats[1:] & repeats[:-1]]
        for side, furthest in enumerate(
            (min(readings.min(), self.extremes[0]), max(readings.max(), self.extremes[1]))
        ):
            if furthest != self.extremes[side]:
                self.extremes[side], self.held_at_extremes[side] = float(furthest), 0
            self.held_at_extremes[side] += int((held == furthest).sum())

    def _add_pieces(self, times_s: NDArray[np.float64], readings: NDArray[np.float64]) -> None:
        new = np.empty(len(readings), PIECE)
        new["time_s"], new["mean"] = times_s.mean(axis=1), readings.mean(axis=1)
        new["low"], new["high"] = readings.min(axis=1), readings.max(axis=1)
        new["range"] = new["high"] - new["low"]
        self._moving_samples += self.piece_size * int(
            (new["range"] > 0).sum() if self.piece_size > 1 else len(new)
        )
        kept = len(self.pieces) + np.arange(-self._pieces_seen % self._stride, len(new), self._stride)
        self._pieces_seen += len(new)
        self.pieces = _only(np.concatenate([self.pieces, new]), np.r_[: len(self.pieces), kept])
        while len(self.pieces) > _MOST_PIECES:
            self.pieces, self._stride = (
                _only(self.pieces, np.arange(0, len(self.pieces), 2)),
                2 * self._stride,
            )


def _only(pieces: NDArray[np.void], kept: NDArray[np.intp]) -> NDArray[np.void]:
    thinned = pieces[kept]
    thinned["low"] = np.minimum.reduceat(pieces["low"], kept)
    thinned["high"] = np.maximum.reduceat(pieces["high"], kept)
    return thinned


def survey_columns(
    files: Sequence[Path], columns: Sequence[ChannelSpec], rate_hz: float, own_rates_hz: Sequence[float]
) -> list[ColumnSurvey]:
    """Reads columns that share their files and their rows. A sparse one's own rate is under `rate_hz`."""
    surveys, next_row = [ColumnSurvey(each) for each in own_rates_hz], 0
    for block in read_blocks(files, columns, rate_hz):
        rows = np.arange(len(block.samples)) + (
            next_row if block.first_sample is None else block.first_sample
        )
        next_row += len(rows)
        times_s = rows / rate_hz
        if block.times_s is not None and len(rows) and block.times_s[0] >= EARLIEST_UTC_S:
            times_s = block.times_s
        for survey, readings in zip(surveys, block.samples.T, strict=True):
            survey.add(times_s, readings.astype(float))
    return surveys
