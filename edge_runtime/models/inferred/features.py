"""What the network reads of a window. Each feature is divided by the window's amplitude.

A load of twice the size therefore gives the same features, and twice the answer.
"""

from typing import NamedTuple

import numpy as np

from edge_runtime.mechanics.fatigue.rainflow import Rainflow
from firmware_bridge.arrays import Floats

MOST_BANDS = 8
ZONES = ("low", "high")
FLOOR = 0.02
"""Added to each share of the amplitude before its logarithm, so that the sensors' noise hardly shows."""
DAMAGE_SLOPE = 4
"""Between the slopes of 3 and 5 that an S-N curve has."""


class Described(NamedTuple):
    features: Floats
    amplitude: float
    """It is about 1 under a heavy vehicle of the training recordings."""


def equivalent_range(trace: Floats) -> float:
    """The range of the one cycle that would do the damage of all the trace's rainflow cycles."""
    counter = Rainflow()
    full, half = counter.process(trace).ranges, counter.half_cycles().ranges
    return float(np.sum(full**DAMAGE_SLOPE) + np.sum(half**DAMAGE_SLOPE) / 2) ** (1 / DAMAGE_SLOPE)


class WindowFeatures:
    """Of the inputs and, as the last row, the linear estimate. `usual_ranges` has an entry for each row."""

    def __init__(self, usual_ranges: list[float], window: int) -> None:
        self._usual_ranges, self._window = np.array(usual_ranges)[:, None], window
        bins = window // 2 + 1
        edges = np.geomspace(2, bins, MOST_BANDS + 1)[1:-1]
        self._band_starts = np.unique([0, *edges.astype(int)])
        self._zone_starts = [0, int(self._band_starts[len(self._band_starts) // 2])]
        rows, bands = range(len(usual_ranges)), range(len(self._band_starts))
        sizes = ["rise", "fall", "equivalent_range", *(f"band_{band + 1}" for band in bands)]
        self.names = [f"{size} of {row}" for row in rows for size in sizes]
        self.names += [f"{zone}_coherence of {row}" for row in rows for zone in ZONES]
        """A row is named by its number."""

    def describe(self, rows: Floats) -> Described:
        """`rows` is in base units, with no sample missing. It may be shorter than a window."""
        moving = (rows - np.median(rows, axis=1, keepdims=True)) / self._usual_ranges
        amplitude = max(float(np.sqrt(np.mean(np.ptp(moving, axis=1) ** 2))), 1e-12)
        moving /= amplitude
        # There is no taper, since a vehicle at a window's edge counts as much as any other.
        spectra = np.fft.rfft(moving, self._window) * (4 / self._window)
        powers = np.add.reduceat(np.abs(spectra) ** 2, self._band_starts, axis=1)
        cycles = [equivalent_range(row) for row in moving]
        sizes = np.column_stack([moving.max(axis=1), -moving.min(axis=1), cycles, np.sqrt(powers)])
        # Each row against the one before it. Its sign tells twisting from bending, and so lane from lane.
        cross = np.add.reduceat(
            (spectra * np.roll(spectra, 1, axis=0).conj()).real, self._zone_starts, axis=1
        )
        own = np.sqrt(np.add.reduceat(np.abs(spectra) ** 2, self._zone_starts, axis=1)) + FLOOR
        coherence = cross / (own * np.roll(own, 1, axis=0))
        return Described(np.concatenate([np.log(sizes + FLOOR).ravel(), coherence.ravel()]), amplitude)
