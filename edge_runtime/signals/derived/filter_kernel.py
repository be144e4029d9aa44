# mypy: disable-error-code="valid-type"
"""Runs a digital filter over samples, some of which may be missing, and finds its output's crests."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import cos, fabs, sqrt

NAN = cython.declare(cython.double, np.nan)
# A memory starts with these, and goes on with the delays of the taps and of the sections.
AGE = cython.declare(cython.Py_ssize_t, 0)  # samples since the filter started
ORIGIN = cython.declare(cython.Py_ssize_t, 1)  # the first of them
LAST = cython.declare(cython.Py_ssize_t, 2)
MISSING = cython.declare(cython.Py_ssize_t, 3)  # samples since the last
DELAYS = cython.declare(cython.Py_ssize_t, 4)


@cython.final
@cython.cclass
class Cascade:
    """A moving average with these `taps`, then `sections`, each a row of b0, b1, b2, a1 and a2.

    It starts at rest at its first sample, of which `offset_gain` reaches the output, and gives NaN for
    the `settling` samples that follow. It bridges up to `longest_gap` missing samples, or else starts again.
    """

    taps: cython.double[::1]
    sections: cython.double[:, ::1]
    memory: cython.double[::1]
    offset_gain: cython.double
    settling: cython.double
    longest_gap: cython.double

    def __init__(
        self, taps: object, sections: object, offset_gain: float, settling: float, longest_gap: float
    ) -> None:
        self.taps, self.sections = taps, sections
        self.offset_gain, self.settling, self.longest_gap = offset_gain, settling, longest_gap

    def new_memory(self) -> Any:
        return np.zeros(DELAYS + self.taps.shape[0] + 2 * self.sections.shape[0])

    def run(self, values: cython.double[::1], memory: cython.double[::1]) -> None:
        """Replaces `values` with the output, and brings `memory` up to date."""
        self.memory = memory
        index: cython.Py_ssize_t
        lost: cython.Py_ssize_t
        for index in range(values.shape[0]):
            value: cython.double = values[index]
            if value != value:
                memory[MISSING] += 1
                continue
            if not memory[AGE] or memory[MISSING] > self.longest_gap:
                memory[:] = 0
                memory[ORIGIN] = value
            for lost in range(cython.cast(cython.Py_ssize_t, memory[MISSING])):
                self.step(memory[LAST] + (value - memory[LAST]) * (lost + 1) / (memory[MISSING] + 1))
            output: cython.double = self.step(value)
            memory[LAST], memory[MISSING] = value, 0
            values[index] = output if memory[AGE] > self.settling else NAN

    @cython.cfunc
    @cython.exceptval(check=False)
    def step(self, value: cython.double) -> cython.double:
        index: cython.Py_ssize_t
        for index in range(self.taps.shape[0] - 1, 0, -1):
            self.memory[DELAYS + index] = self.memory[DELAYS + index - 1]
        self.memory[DELAYS] = value - self.memory[ORIGIN]
        self.memory[AGE] += 1
        value = 0
        for index in range(self.taps.shape[0]):
            value += self.taps[index] * self.memory[DELAYS + index]
        for index in range(self.sections.shape[0]):
            at: cython.Py_ssize_t = DELAYS + self.taps.shape[0] + 2 * index
            output: cython.double = self.sections[index, 0] * value + self.memory[at]
            self.memory[at] = (
                self.sections[index, 1] * value - self.sections[index, 3] * output + self.memory[at + 1]
            )
            self.memory[at + 1] = self.sections[index, 2] * value - self.sections[index, 4] * output
            value = output
        return value + self.offset_gain * self.memory[ORIGIN]


def with_crests(
    values: cython.double[::1], low: cython.double, high: cython.double, fastest_turn: cython.double
) -> tuple[float, float]:
    """Widens the samples' extremes by the crests between them, each that of the sine through three samples.

    `fastest_turn` is in radians a sample. At least one sample must be present.
    """
    middle: cython.double = 0
    present: cython.Py_ssize_t = 0
    index: cython.Py_ssize_t
    for index in range(values.shape[0]):
        if values[index] == values[index]:
            middle += values[index]
            present += 1
    middle /= present
    least_cosine: cython.double = cos(fastest_turn)
    most_gain: cython.double = 1 / cos(fastest_turn / 2)
    for index in range(1, values.shape[0] - 1):
        before: cython.double = values[index - 1] - middle
        at: cython.double = values[index] - middle
        after: cython.double = values[index + 1] - middle
        if low < middle + most_gain * at < high or not (at * (at - before) > 0 and at * (at - after) >= 0):
            continue
        cosine: cython.double = min(max((before + after) / (2 * at), least_cosine), 1 - 1e-12)
        size: cython.double = sqrt(
            at * at + (after - before) * (after - before) / (4 * (1 - cosine * cosine))
        )
        crest: cython.double = middle + at * min(size / fabs(at), most_gain)
        low, high = min(low, crest), max(high, crest)
    return low, high
