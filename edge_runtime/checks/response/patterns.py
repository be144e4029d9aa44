"""The patterns that past vehicles made across the gauges. Any traffic is a positive mix of them."""

import math

import numpy as np

from edge_runtime.checks.response.cone_kernel import join_nearest, outside_cone
from firmware_bridge.arrays import Floats

MOST_PATTERNS = 48
TOLERANCE = 0.025
"""The least share of a pattern that must be unexplained for it to be a stranger's."""
SAME_PATTERN = math.cos(TOLERANCE)
"""Any wider, and two lanes could be averaged into one pattern to which one of them is a stranger."""
SAME_LANE = math.cos(0.2)
COMMON_VEHICLES = 3
"""A lane is known once it has carried this many."""
_EDGE_SIGMAS = 3.0
_MEAN_OVER = 30
"""A pattern is the mean of about this many of its latest vehicles, so that it follows the seasons."""
_FADING = 0.9998
"""What is left of a pattern's weight after each further vehicle. The lightest gives way to a new one."""


def misfit(patterns: Floats, pattern: Floats) -> tuple[float, Floats]:
    """The part of `pattern` that no positive mix of `patterns` explains: its length, and itself."""
    left = np.empty(len(pattern))
    return outside_cone(np.ascontiguousarray(patterns), np.ascontiguousarray(pattern), left), left


class Patterns:
    """Each row has a length of 1, and a weight that counts its vehicles."""

    def __init__(self, gauges: int, rows: list[list[float]], weights: list[float]) -> None:
        self.rows = np.array(rows, float).reshape(len(weights), gauges)
        self.weights = np.array(weights, float)

    def learn(self, pattern: Floats) -> None:
        rows, weights = self.rows, self.weights
        if join_nearest(rows, weights, pattern, SAME_PATTERN, _MEAN_OVER, _FADING):
            return
        if len(rows) < MOST_PATTERNS:
            self.rows, self.weights = np.vstack([rows, pattern]), np.append(weights, 1.0)
        else:
            lightest = weights.argmin()
            rows[lightest], weights[lightest] = pattern, 1.0

    def lanes(self) -> Floats:
        """The patterns that, with those near them, are common. With none such, all."""
        vehicles = (self.rows @ self.rows.T > SAME_LANE) @ self.weights
        common = vehicles > max(COMMON_VEHICLES - 0.5, 0.1 * self.weights.sum())
        return self.rows[common] if common.any() else self.rows

    def sideways(self, home: Floats, reach: float) -> Floats:
        """The patterns to expect of vehicles that keep to either edge of the lane around `home`.

        A lane's own vehicles show the direction. How far they wander is taken from the lane that knows best.
        """
        middle, axis, wander = self._wander(home, reach)
        wander = max(wander, self._wander(self.rows[self.weights.argmax()], reach)[2])
        edges = middle + _EDGE_SIGMAS * wander * np.array([axis, -axis])
        return np.asarray(edges / np.linalg.norm(edges, axis=1, keepdims=True))

    def _wander(self, home: Floats, reach: float) -> tuple[Floats, Floats, float]:
        """A lane's mean pattern, the main axis of its scatter, and the standard deviation along that."""
        own = self.rows @ home > reach
        weights = self.weights[own] / self.weights[own].sum()
        middle = weights @ self.rows[own]
        scatter = self.rows[own] - middle
        variances, axes = np.linalg.eigh(scatter.T * weights @ scatter)
        return middle, axes[:, -1] * (variances[-1] > 1e-9), math.sqrt(max(variances[-1], 0))

    def keep_gauges(self, kept: list[int]) -> None:
        rows = self.rows[:, kept]
        lengths = np.linalg.norm(rows, axis=1)
        felt = lengths > 0.2
        self.rows, self.weights = np.ascontiguousarray(rows[felt] / lengths[felt, None]), self.weights[felt]
