# mypy: disable-error-code="valid-type"
"""How long each gauge was able to show cycles. A rate of damage is over this time, not the site's."""

from typing import Any

import cython
import numpy as np

from edge_runtime.signals import window as _faults

FLAT = cython.declare(cython.uchar, _faults.FLAT)
FAINT_OR_LOOPED = cython.declare(cython.uchar, _faults.FAINT | _faults.LOOPED)


@cython.final
@cython.cclass
class GoodTime:
    """Missing samples do not count, nor does any of a still stretch that turns out to be a stuck gauge."""

    memory = cython.declare(object, visibility="readonly")
    gauges: cython.Py_ssize_t[::1]
    good_s: cython.double[::1]
    still_s: cython.double[::1]
    level: cython.double[::1]
    stuck: cython.double[::1]
    rate_hz: cython.double
    window_s: cython.double
    window: object
    values: cython.double[:, ::1]
    faults: cython.uchar[::1]

    def __init__(self, site: Any, gauges: list[int]) -> None:
        self.gauges = np.array(gauges, np.intp)
        self.rate_hz, self.window_s = site.rate_hz, site.window / site.rate_hz
        self.memory = np.zeros((4, len(site.all_channels)))
        # `still_s` is the part of `good_s` for which the gauge has now been at `level`.
        self.good_s, self.still_s, self.level, self.stuck = self.memory
        self.window = None

    def seconds(self) -> Any:
        """By channel. A gauge that has now been still for a whole window may be stuck, so that waits."""
        good_s, still_s = self.memory[:2]
        return np.maximum(good_s - np.where(still_s >= self.window_s, still_s, 0), 0)

    def add(self, window: Any, is_whole: cython.bint) -> None:
        """Takes a window's fresh columns. `is_whole` promises that none of their samples is missing."""
        if window is not self.window:
            self.values, self.faults, self.window = window.values, window.faults, window
        values, faults = self.values, self.faults
        begin: cython.Py_ssize_t = window.fresh_from
        end: cython.Py_ssize_t = window.length
        gauge: cython.Py_ssize_t
        for gauge in self.gauges:
            moves: cython.bint = end > 1 and abs(values[gauge, end - 1] - values[gauge, end - 2]) > 0
            if faults[gauge] & FAINT_OR_LOOPED or (faults[gauge] & FLAT and not moves):
                self.good_s[gauge] -= self.still_s[gauge]
                self.still_s[gauge], self.level[gauge], self.stuck[gauge] = 0, values[gauge, end - 1], 1
            else:
                self.add_gauge(values, gauge, begin, end, is_whole)

    @cython.cfunc
    @cython.exceptval(check=False)
    def add_gauge(
        self,
        values: cython.double[:, ::1],
        gauge: cython.Py_ssize_t,
        begin: cython.Py_ssize_t,
        end: cython.Py_ssize_t,
        is_whole: cython.bint,
    ) -> cython.void:
        while self.stuck[gauge] and begin < end:
            if abs(values[gauge, begin] - self.level[gauge]) > 0 or self.level[gauge] != self.level[gauge]:
                self.stuck[gauge] = 0
            else:
                begin += 1
        present: cython.Py_ssize_t = end - begin
        index: cython.Py_ssize_t
        if not is_whole:
            for index in range(begin, end):
                present -= values[gauge, index] != values[gauge, index]
        if not present:
            return
        self.good_s[gauge] += present / self.rate_hz
        while end > begin + 1 and values[gauge, end - 1] != values[gauge, end - 1]:
            end -= 1
        level: cython.double = values[gauge, end - 1]
        still: cython.Py_ssize_t = 0
        for index in range(end - 1, begin - 1, -1):
            if abs(values[gauge, index] - level) > 0:
                break
            still += values[gauge, index] == level
        if still < present or level != self.level[gauge]:
            self.still_s[gauge] = 0
        self.still_s[gauge] += still / self.rate_hz
        self.level[gauge] = level
