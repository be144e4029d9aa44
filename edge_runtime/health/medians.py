"""Medians of small arrays with holes in them."""

from math import prod

import numpy as np

from edge_runtime.health.medians_kernel import pick_middles
from edge_runtime.health.stored import Floats


def median_present(values: Floats, axis: int) -> tuple[Floats, Floats]:
    """The median of what is not NaN, and how many those are. Far quicker and lighter than `nanmedian`."""
    ordered = np.array(values, float, order="C")
    ordered.sort(axis)
    axis %= ordered.ndim
    before, length, after = ordered.shape[:axis], ordered.shape[axis], ordered.shape[axis + 1 :]
    medians, counts = np.full(before + after, np.nan), np.zeros(before + after)
    if length:
        pick_middles(ordered.reshape(prod(before), length, prod(after)), medians.ravel(), counts.ravel())
    return medians, counts
