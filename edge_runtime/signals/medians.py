"""Medians of small arrays with holes in them."""

from math import prod

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_runtime.signals.medians_kernel import pick_middles


def median_present(values: ArrayLike, axis: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The median of what is not NaN, and how many those are. Far quicker and lighter than `nanmedian`."""
    ordered = np.array(values, float, order="C")
    ordered.sort(axis)
    axis %= ordered.ndim
    before, length, after = ordered.shape[:axis], ordered.shape[axis], ordered.shape[axis + 1 :]
    medians, counts = np.full(before + after, np.nan), np.zeros(before + after)
    if length:
        pick_middles(ordered.reshape(prod(before), length, prod(after)), medians.ravel(), counts.ravel())
    return medians, counts
