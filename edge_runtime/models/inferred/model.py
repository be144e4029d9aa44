"""An inferred member's bundle, and its answers for any number of windows."""

from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from edge_runtime.models.inferred.features import WindowFeatures
from edge_runtime.models.inferred.linear_estimate import Weights
from edge_runtime.models.inferred.slow_loads import SlowLoads
from edge_runtime.models.member_table.members import Members
from edge_runtime.models.member_table.model import Predict
from edge_runtime.models.member_table.pipeline import Linear, Pipeline
from edge_runtime.models.window_inputs import Takes
from firmware_bridge.arrays import Flags, Floats

RESERVES = np.array([0.05, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6])
"""For each, the safe head says whether a member with that much in reserve beyond the estimate is safe.

So the bundle holds for any resistance. They are in the units of the peak head: see `Windows.peaks`.
"""
SURE_LOGIT = 3.9
"""A chance of 98 %."""
SLIGHT = 0.15
OUTWARD = np.array([-1.0, 1.0])


class Windows(NamedTuple):
    """A row for each window."""

    features: Floats
    amplitude: Floats
    linear: Floats
    """The linear estimate's lowest, median and highest microstrain."""

    def corrections(self, peaks: Floats, usual_range: float) -> Floats:
        """From the linear estimate's fall and rise to those of `peaks`, as logarithms of their ratios.

        Asinh takes the logarithm's place, so that a small or a reversed one stays finite.
        """
        return self._stretched(peaks, usual_range) - self._stretched(self.linear[:, ::2], usual_range)

    def peaks(self, corrections: Floats, usual_range: float) -> Floats:
        """The lowest and highest microstrain, which is the inverse of `corrections`."""
        stretched = self._stretched(self.linear[:, ::2], usual_range) + corrections
        return self.linear[:, 1:2] + self._slight(usual_range) * np.sinh(stretched)

    def _stretched(self, peaks: Floats, usual_range: float) -> Floats:
        return np.arcsinh((peaks - self.linear[:, 1:2]) / self._slight(usual_range))

    def _slight(self, usual_range: float) -> Floats:
        return SLIGHT * usual_range * self.amplitude[:, None] * OUTWARD


class Familiar(msgspec.Struct, frozen=True, dict=True):
    """The windows that were trained on, as points among which a new one should fall."""

    whitening: Linear
    centres: list[list[float]]
    reach: float
    quiet_amplitude: float
    """A window under this is mostly noise, whose features say nothing."""

    @cached_property
    def _centres(self) -> Floats:
        return np.array(self.centres)

    def distance(self, windows: Windows) -> Floats:
        """To the nearest centre, or 0 for a quiet window."""
        points, centres = self.whitening.apply(gate_features(windows)), self._centres
        squares = (centres**2).sum(axis=1) - 2 * points @ centres.T
        nearest = np.sqrt(np.maximum(squares.min(axis=1) + (points**2).sum(axis=1), 0))
        return np.where(windows.amplitude > self.quiet_amplitude, nearest, 0.0)


def gate_features(windows: Windows) -> Floats:
    """What is usual in a faint window, such as noise, is not in a strong one. Overloads count as strong."""
    return np.column_stack([windows.features, np.log(np.minimum(windows.amplitude, 1))])


class Details(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    member: str
    takes: Takes
    weights: Weights
    usual_ranges: list[float]
    """Under a heavy vehicle, in base units: of each input, and then of the member."""
    pipeline: Pipeline
    trend: Linear
    """A linear fit of the two corrections and the log of the gain to the features."""
    familiar: Familiar
    slow_loads: SlowLoads
    sees_standing_loads: bool
    """False if the error under a standing load may be well over the load's own strain."""
    damage_bias: float = 1.0
    """On every stress range, so that Miner's sum comes out right on the whole."""
    least_reserve: float = 0.0
    """What the safe head's reserves fell short by on recordings that were not trained on."""
    peak_cov: float = 0.0
    """The error of the largest quarter of peaks, on those recordings."""
    simulation_trained: bool = False

    @cached_property
    def window_features(self) -> WindowFeatures:
        return WindowFeatures(self.usual_ranges, self.takes.window)


class Answers(NamedTuple):
    peaks: Floats
    """The lowest and highest microstrain."""
    bounds: Floats
    """The same, so far out that the safe head is sure of a member that can take them."""
    gain: Floats
    """What the linear estimate's cycles must be multiplied by to do the member's damage."""
    familiar: Flags


def scaled(linear: Floats, gain: float) -> Floats:
    """The trace whose cycles are counted."""
    level = np.median(linear)
    return level + gain * (linear - level)


def as_table(names: list[str], windows: Windows) -> Members:
    return Members(dict(zip(names, windows.features.T, strict=True)), {})


def answer(details: Details, predict: Predict, windows: Windows) -> Answers:
    features, _ = details.pipeline.transform(as_table(details.window_features.names, windows))
    outputs, trend = predict({"features": features}), details.trend.apply(features)
    corrections, usual_range = trend[:, :2] + outputs["peaks"], details.usual_ranges[-1]
    unsure = outputs["safe"].reshape(-1, 2, len(RESERVES)) < SURE_LOGIT
    next_up = np.append(RESERVES[1:], 1.5 * RESERVES[-1])
    reserves = np.where(unsure, next_up, RESERVES[0]).max(axis=2) + details.least_reserve
    return Answers(
        np.sort(windows.peaks(corrections, usual_range), axis=1),
        windows.peaks(corrections + reserves, usual_range),
        details.damage_bias * np.exp(trend[:, 2] + outputs["damage"][:, 0]),
        details.familiar.distance(windows) <= details.familiar.reach,
    )
