# mypy: disable-error-code="valid-type"
"""The loop of `medians`."""

import cython


def pick_middles(
    ordered: cython.const[cython.double][:, :, ::1], medians: cython.double[::1], counts: cython.double[::1]
) -> None:
    """Along the second axis, which is sorted, has any NaN last, and is not empty."""
    outer: cython.Py_ssize_t
    inner: cython.Py_ssize_t
    for outer in range(ordered.shape[0]):
        for inner in range(ordered.shape[2]):
            count: cython.Py_ssize_t = ordered.shape[1]
            while count and ordered[outer, count - 1, inner] != ordered[outer, count - 1, inner]:
                count -= 1
            at: cython.Py_ssize_t = outer * ordered.shape[2] + inner
            medians[at] = (
                ordered[outer, max(count - 1, 0) // 2, inner] + ordered[outer, count // 2, inner]
            ) / 2
            counts[at] = count
