"""Windows as rows of a table, each with what the member's own gauge showed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates

from edge_runtime.models.inferred.features import WindowFeatures, equivalent_range
from edge_runtime.models.inferred.linear_estimate import LinearEstimate, Weights
from edge_runtime.models.inferred.model import Windows
from edge_runtime.models.window_inputs import Takes
from firmware_bridge.arrays import Floats
from trainer.member_table.inferred.stretches import Stretch, cut_into_windows
from trainer.twin.modal_model import SIMULATED_KINDS

WINDOWS_A_VARIATION = 16
PAIRED_SHARE, SLOW_SHARE, SHORT_SHARE = 0.35, 0.2, 0.08
SLOWEST = 60.0
PACE_SD, GAIN_SD = 0.03, 0.01
"""The seasons move the natural frequencies, and the sensors' gains, by about this much."""
QUIET_WEIGHT = 0.03


class Examples(NamedTuple):
    windows: Windows
    peaks: Floats
    """The gauge's lowest and highest microstrain."""
    ranges: Floats
    """The equivalent range of the gauge, and of the linear estimate."""


class Describer:
    """Makes the device's own features from stretches."""

    def __init__(
        self, takes: Takes, weights: Weights, usual_ranges: list[float], crawls: bool = False
    ) -> None:
        """With `crawls`, varied traffic has some vehicles at a walking pace."""
        self._takes, self._usual_ranges = takes, np.array(usual_ranges)
        self._estimate = LinearEstimate(weights, takes.rate_hz)
        self._features = WindowFeatures(usual_ranges, takes.window)
        kinds = [channel.kind for channel in takes.channels]
        self._crawls = crawls
        self._time_orders = np.array([[SIMULATED_KINDS.get(kind, (0,))[0]] for kind in [*kinds, "strain"]])

    def rows(self, stretch: Stretch) -> Floats:
        """The inputs, the linear estimate's forward part and the gauge."""
        inputs, estimate = stretch[:-1], self._estimate
        forward = estimate.forward(inputs, estimate.at_rest(inputs[:, : self._takes.window]))
        return np.vstack([inputs, forward, stretch[-1]])

    def _completed(self, rows: Floats) -> Floats:
        return np.vstack([rows[:-2], rows[-2] + self._estimate.backward(rows[:-2]), rows[-1]])

    def examples(self, windows: Iterable[Floats]) -> Examples:
        """Each of `windows` is a slice of `rows`."""
        described = [
            (
                *self._features.describe(each[:-1]),
                np.quantile(each[-2], [0, 0.5, 1]),
                (each[-1].min(), each[-1].max()),
                [equivalent_range(row) for row in each[:-3:-1]],
            )
            for each in windows
        ]
        features, amplitude, linear, peaks, ranges = map(np.array, zip(*described, strict=True))
        return Examples(Windows(features, amplitude, linear), peaks, ranges)

    def varied(self, stretches: Sequence[Stretch], count: int, rng: np.random.Generator) -> Examples:
        """Windows at any moment, most of them under load, of traffic that is more varied than was recorded.

        The structure is linear, so two stretches may be added, and one may be slowed to a crawl.
        """
        return self.examples(self._varied_windows(stretches, count, rng))

    def _varied_windows(
        self, stretches: Sequence[Stretch], count: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        window = self._takes.window
        chances = np.array([self._size(each) for each in stretches]) + QUIET_WEIGHT
        for _ in range(-(-count // WINDOWS_A_VARIATION)):
            first, second = (stretches[at] for at in rng.choice(len(chances), 2, p=chances / chances.sum()))
            rows = self.rows(self._variation(first, second, rng))
            starts = rng.integers(-window // 2, max(rows.shape[1] - window // 2, 1), 8 * WINDOWS_A_VARIATION)
            cuts = [rows[:, start : start + window] for start in starts.clip(0)]
            sizes = [self._size(each) for each in cuts]
            weights = np.clip(sizes, QUIET_WEIGHT, 1)
            for at in rng.choice(len(cuts), WINDOWS_A_VARIATION, replace=False, p=weights / weights.sum()):
                length = rng.integers(2, window) if rng.random() < SHORT_SHARE else window
                yield self._completed(cuts[at][:, :length])

    def _size(self, rows: Floats) -> float:
        """On the inputs or on the member, whichever is larger. A heavy vehicle gives about 1."""
        inputs = np.ptp(rows[: len(self._usual_ranges) - 1], axis=1) / self._usual_ranges[:-1]
        return float(max(inputs.mean(), np.ptp(rows[-1]) / self._usual_ranges[-1]))

    def _variation(self, first: Stretch, second: Stretch, rng: np.random.Generator) -> Stretch:
        length, draw = first.shape[1], rng.random()
        other = np.take(second, np.arange(length) + rng.integers(second.shape[1]), axis=1, mode="wrap")
        if draw < SLOW_SHARE and self._crawls:
            first = self._crawl(first, rng) + other * np.exp(rng.uniform(-4, -1))
        else:
            if draw > 1 - PAIRED_SHARE:
                first = first + other * np.exp(rng.uniform(-1.5, 0.5))
            factor = np.exp(PACE_SD * rng.standard_normal())
            first = self._slowed(first, np.arange(0, length, 1 / factor), factor)
        first[:-1] *= 1 + GAIN_SD * rng.standard_normal((len(first) - 1, 1))
        return first

    def _crawl(self, stretch: Stretch, rng: np.random.Generator) -> Stretch:
        """The heaviest vehicle, slowed. It still shakes the structure at its own frequencies, but less."""
        length, is_static = stretch.shape[1], self._time_orders[:, 0] == 0
        factor = np.exp(rng.uniform(np.log(1.5), np.log(SLOWEST)))
        load = np.linalg.norm((stretch / self._usual_ranges[:, None])[is_static], axis=0)
        start = np.clip(load.argmax() - length / factor / 2, 0, length - length / factor)
        columns = start + np.arange(length) / factor
        crawl, share = self._slowed(stretch, columns, factor), load[columns.astype(int)] / load.max()
        shaking = stretch[~is_static][:, np.resize(np.flatnonzero(load > load.max() / 3), length)]
        crawl[~is_static] += shaking * share * factor ** -rng.uniform(0, 1.5)
        return crawl

    def _slowed(self, stretch: Stretch, columns: Floats, factor: float) -> Stretch:
        slowed = np.array([map_coordinates(row, [columns], mode="nearest") for row in stretch])
        return slowed / factor**self._time_orders

    def as_recorded(self, stretch: Stretch, hop: int) -> tuple[list[Floats], Examples]:
        """The windows that the device would make, and their examples."""
        rows = self.rows(stretch)
        cuts = [
            self._completed(rows[:, cut]) for cut in cut_into_windows(rows.shape[1], self._takes.window, hop)
        ]
        return cuts, self.examples(cuts)
