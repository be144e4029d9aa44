# mypy: disable-error-code="valid-type, index"
"""How near many rows come to the specimens of each test series."""

import cython
import numpy as np

FARTHEST = cython.declare(cython.float, 1e6)
# A product that starts this small has room for twelve factors in single precision.
SMALL = cython.declare(cython.float, 2.0**-120)
FACTORS_IN_A_FLOAT = cython.declare(cython.Py_ssize_t, 12)


def nearest(
    inputs: cython.float[:, ::1],
    specimens: cython.float[:, ::1],
    ends: cython.Py_ssize_t[::1],
    least: cython.float[:, :, ::1],
) -> np.ndarray:
    """Takes inputs x rows, specimens x inputs, and the specimen at which each series ends.

    It fills `least`, which is inputs x series x rows, with the least `1 + distance` to the series. It returns
    series x rows, with the least product of those over one specimen's inputs, which saves many logarithms.
    """
    width: cython.Py_ssize_t = inputs.shape[0]
    rows: cython.Py_ssize_t = inputs.shape[1]
    if specimens.shape[1] != width or np.shape(least) != (width, len(ends), rows):
        raise ValueError("the rows, the specimens and the results differ in their shapes")
    if np.max(ends) > len(specimens):
        raise ValueError("a series ends after the last specimen")
    overall = np.full((len(ends), rows), 1e300)
    least_product: cython.double[:, ::1] = overall
    part: cython.float[::1] = np.full(rows, SMALL, np.float32)
    earlier: cython.double[::1] = np.empty(rows)
    large: cython.double = 1.0 / SMALL
    specimen: cython.Py_ssize_t = 0
    series: cython.Py_ssize_t
    column: cython.Py_ssize_t
    row: cython.Py_ssize_t
    with cython.nogil:
        for series in range(ends.shape[0]):
            for column in range(width):
                for row in range(rows):
                    least[column, series, row] = FARTHEST
            while specimen < ends[series]:
                for column in range(width):
                    known: cython.float = specimens[specimen, column]
                    for row in range(rows):
                        factor: cython.float = min(1 + abs(inputs[column, row] - known), FARTHEST)
                        least[column, series, row] = min(factor, least[column, series, row])
                        part[row] *= factor
                    if (column + 1) % FACTORS_IN_A_FLOAT and column < width - 1:
                        continue
                    for row in range(rows):
                        product: cython.double = part[row] * large
                        part[row] = SMALL
                        if column >= FACTORS_IN_A_FLOAT:
                            product *= earlier[row]
                        if column < width - 1:
                            earlier[row] = product
                        else:
                            least_product[series, row] = min(product, least_product[series, row])
                specimen += 1
    return overall
