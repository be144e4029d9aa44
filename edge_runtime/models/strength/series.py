"""Recognises a specimen as one more of a test series in the training table, and recalls that series' offset.

Specimens of one series share a steel coil, a concrete batch and a test rig, and so they depart from
any general model together. A row that resembles no series gets no offset. This runs in float.
"""

from collections.abc import Mapping
from functools import cached_property
from types import ModuleType
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_runtime.models.strength.series_kernel import nearest
from firmware_bridge.arrays import Floats

SAME_VALUE = 0.003
"""Inputs this many standard deviations apart count as nearly the same."""
LEAST_CHANCE = 1e-3
_CHUNK_PAIRS, _MOST_ROWS = 1 << 16, 511
"""Rows are compared with all series in chunks of about so many pairs, which stay in the cache."""

Array = NDArray[Any]


def gaps(first: Array, second: Array) -> Array:
    """The gap between inputs. It is 0 for equal ones and grows slowly, so an exact match stands out."""
    return np.log(1 + np.abs(first - second) / SAME_VALUE)


def scatter_scale(xp: ModuleType, kernel: Mapping[str, Any], features: Any) -> Any:
    """How much more than usual tests of this kind scatter. `xp` is NumPy or torch."""
    return xp.exp(features @ kernel["scatter"])


def series_covariance(xp: ModuleType, kernel: Mapping[str, Any], first: Any, second: Any, gap: Any) -> Any:
    """The covariance of two tests in one series.

    It is the sum of an offset that the series shares, a smooth drift, and what a shared batch of material
    adds.
    """
    offset, drift, batch = xp.exp(2 * kernel["series"])
    distance = xp.sqrt((first - second) ** 2 @ xp.exp(2 * kernel["drift"]) + 1e-9)
    shared = (
        offset + drift * (1 + distance) * xp.exp(-distance) + batch * xp.exp(-gap @ xp.exp(kernel["batch"]))
    )
    return shared * scatter_scale(xp, kernel, first + second)


def resemblance(inputs: Array, specimens: Array, starts: ArrayLike = (0,)) -> Array:
    """Gives the evidence that each row belongs to each series, as measures x series x rows.

    `starts` are the first specimens of the series. The measures are the row's least gap to a specimen in
    each input, and its least gap over all inputs.
    """
    width, edges = inputs.shape[1], np.append(starts, len(specimens)).astype(np.intp)
    measures = np.empty((2 * width + 4, len(edges) - 1, len(inputs)), np.float32)
    logs, each, (overall, closeness, size, constant) = np.split(measures, [width, 2 * width])
    rows, known = (np.ascontiguousarray(part / SAME_VALUE, np.float32) for part in (inputs.T, specimens))
    product = nearest(rows, known, edges[1:], each)
    np.log(each, out=logs)
    np.divide(1, each, out=each)
    np.divide(np.log(product, out=product), width, out=overall, casting="same_kind")
    np.exp(-overall, out=closeness)
    size[:], constant[:] = np.log(np.diff(edges), dtype=np.float32)[:, None], 1
    return measures


class SeriesMemory(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """The training rows, series by series. Features and inputs are standardised."""

    features: list[list[float]]
    inputs: list[list[float]]
    starts: list[int]
    weights: list[float]
    kernel: dict[str, list[float]]
    recognition: list[float]

    @cached_property
    def _arrays(self) -> list[Array]:
        parts = self.features, self.inputs, self.weights, self.recognition
        return [np.array(part, np.float32, order="F") for part in parts]

    def offsets(self, features: Array, inputs: Array) -> Floats:
        known_features, known_inputs, weights, recognition = self._arrays
        kernel = {name: np.array(values, np.float32) for name, values in self.kernel.items()}
        features, inputs = (np.asfortranarray(matrix, np.float32) for matrix in (features, inputs))
        sizes = np.diff(self.starts, append=len(weights))
        step = min(_CHUNK_PAIRS // max(len(sizes), sizes.max()), _MOST_ROWS) + 1
        offsets = np.zeros(len(inputs))
        for first in range(0, len(inputs), step):
            measures = resemblance(inputs[first : first + step], known_inputs, self.starts)
            odds = np.exp(np.minimum(np.tensordot(recognition, measures, 1), 50))
            chances = odds / (1 + odds.sum(axis=0))
            series, likely = np.nonzero(chances > LEAST_CHANCE)
            # Each row is paired with every specimen of the series that it is likely to belong to.
            counts = sizes[series]
            rows = np.repeat(likely + first, counts)
            specimens = np.repeat(np.take(self.starts, series) + counts - counts.cumsum(), counts)
            specimens += np.arange(len(rows))
            gap = gaps(_taken(inputs, rows), _taken(known_inputs, specimens))
            shared = series_covariance(
                np, kernel, _taken(features, rows), _taken(known_features, specimens), gap
            )
            shared *= weights[specimens] * np.repeat(chances[series, likely], counts)
            offsets[first : first + step] = np.bincount(rows - first, shared, chances.shape[1])
        return offsets


def _taken(matrix: Array, rows: Array) -> Array:
    """In column order, on which NumPy is much faster."""
    return matrix.T.take(rows, axis=1).T
