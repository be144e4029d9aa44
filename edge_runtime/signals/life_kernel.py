# mypy: disable-error-code="valid-type"
"""Whether each sensor is alive: tells a dead or saturated one from a coarse one on a quiet night."""

from typing import Any

import cython
import numpy as np

from edge_runtime.signals import window as _faults

INFINITY = cython.declare(cython.double, np.inf)
NAN = cython.declare(cython.double, np.nan)
FLAT = cython.declare(cython.uchar, _faults.FLAT)
FAINT = cython.declare(cython.uchar, _faults.FAINT)
CLIPPED = cython.declare(cython.uchar, _faults.CLIPPED)
LOOPED = cython.declare(cython.uchar, _faults.LOOPED)

# A sign of life is this many changes close together, or movement over this many steps.
LIVELY_CHANGES = cython.declare(cython.double, 6)
LIVELY_SLOW_CHANGES = cython.declare(cython.double, 2)
LIVELY_STEPS = cython.declare(cython.double, 3.5)
FORGET_CHANGE_S = cython.declare(cython.double, 5)
# A load shows on some strain gauge as this much. A sensor that misses several in a row is stuck.
LOAD_MICROSTRAIN = cython.declare(cython.double, 50)
MOST_MISSED_LOADS = cython.declare(cython.double, 5)
# Millistrain that is read as microstrain never moves by the first of these, nor reads the second.
CLEAR_RANGE_MICROSTRAIN = cython.declare(cython.double, 4)
CLEAR_LEVEL_MICROSTRAIN = cython.declare(cython.double, 20)

PROBE_SAMPLES = cython.declare(cython.Py_ssize_t, 48)
FEWEST_SAMPLES = cython.declare(cython.Py_ssize_t, 16)
# The mean size of white noise's fourth difference is 6.7 sigma. A coarse gauge that flickers between
# two steps shows a sigma of at most half a step; at 0.7 the noise spans about four.
NOISY_STEPS = cython.declare(cython.double, 0.7 * 6.7)
MOST_NOISE_STEPS = cython.declare(cython.double, 9)
# Equal readings in a row that noise of two steps or more, or of 0.7 steps, does not give by chance.
SHORT_PLATEAU = cython.declare(cython.Py_ssize_t, 6)
LONG_PLATEAU = cython.declare(cython.Py_ssize_t, 24)
STUCK_PLATEAU = cython.declare(cython.Py_ssize_t, 48)
LOOP_NOISE_STEPS = cython.declare(cython.double, 4)  # a tone's rounding errors repeat too, but are smaller

# The rows of `LifeWatch.memory`, as they start. All that follow `step` count from the last sign of life.
NEW_LIFE = {
    "alive": 0.0,
    "noise_votes": 0.0,
    "last_high": np.nan,
    "last": np.nan,
    "step": 0.0,
    "least_change": np.inf,
    "changes": 0.0,
    "low": np.inf,
    "high": -np.inf,
    "still_for": 0.0,
    "missed_loads": 0.0,
}


@cython.final
@cython.cclass
class LifeWatch:
    """Judges closed windows. All that it remembers is in readings, so a new zero changes none of it."""

    memory = cython.declare(object, visibility="readonly")
    readings: cython.double[:, ::1]
    ends: cython.double[:, ::1]
    values: cython.double[:, ::1]
    extremes: cython.double[:, ::1]
    faults: cython.uchar[::1]
    watched: cython.Py_ssize_t[::1]
    is_slow: cython.uchar[::1]
    is_strain: cython.uchar[::1]
    is_restful: cython.uchar[::1]
    may_stop: cython.uchar[::1]
    gain: cython.double[::1]
    faintest: cython.double[::1]
    longest_still: cython.double[::1]
    longest_still_under_load: cython.double
    forgetting: cython.double
    alive: cython.double[::1]
    noise_votes: cython.double[::1]
    last_high: cython.double[::1]
    last: cython.double[::1]
    step: cython.double[::1]
    least_change: cython.double[::1]
    changes: cython.double[::1]
    low: cython.double[::1]
    high: cython.double[::1]
    still_for: cython.double[::1]
    missed_loads: cython.double[::1]

    def __init__(
        self, readings: object, reading_extremes: object, window: _faults.Window, limits: Any
    ) -> None:
        self.readings, self.ends = readings, reading_extremes
        self.values, self.extremes, self.faults = window.values, window.extremes, window.faults
        self.watched = np.flatnonzero(limits.is_thermometer == 0)
        self.is_slow, self.is_strain = limits.is_slow, limits.is_strain
        self.is_restful, self.may_stop = limits.is_restful, limits.may_stop
        self.gain, self.faintest = np.abs(limits.gain), limits.faintest
        self.longest_still, self.longest_still_under_load = (
            limits.longest_still,
            limits.longest_still_under_load,
        )
        is_slow_node = window.values.shape[1] == 1  # Like a slow channel's, its changes may lie far apart.
        self.forgetting = 0 if is_slow_node else min(1 / (FORGET_CHANGE_S * limits.rate_hz), 0.2)
        self.memory = np.array([np.full(len(limits.gain), start) for start in NEW_LIFE.values()])
        self.alive, self.noise_votes, self.last_high, self.last, self.step = self.memory[:5]
        self.least_change, self.changes, self.low, self.high = self.memory[5:9]
        self.still_for, self.missed_loads = self.memory[9:]

    def judge(self, fresh_from: cython.Py_ssize_t, length: cython.Py_ssize_t) -> None:
        channel: cython.Py_ssize_t
        for channel in self.watched:
            if self.ends[0, channel] != self.ends[0, channel]:
                continue  # with no good sample it has a fault already, and nothing new is known
            is_faint: cython.bint = not self.alive[channel] and self.is_faint(channel, length)
            if self.shows_life(channel, fresh_from, length) and not is_faint:
                self.alive[channel], self.step[channel] = True, self.least_change[channel]
                self.start_afresh(channel)
                if not (self.is_slow[channel] or self.may_stop[channel]):
                    self.vote(channel, min(length, PROBE_SAMPLES))
            else:
                self.still_for[channel] += length - fresh_from
                if self.alive[channel] and self.has_died(channel, length):
                    self.alive[channel] = False
                    self.start_afresh(channel)
            if not self.alive[channel]:
                span: cython.double = self.ends[1, channel] - self.ends[0, channel]
                self.faults[channel] |= FAINT if is_faint or 0 < span < self.faintest[channel] else FLAT
            elif self.is_looped(channel, length):
                self.faults[channel] |= LOOPED
                self.values[channel, :] = NAN  # or the loop's cycles would count as fatigue
                self.extremes[:, channel] = NAN
            elif not (self.is_slow[channel] or self.may_stop[channel] or self.faults[channel] & CLIPPED):
                self.find_plateau(channel, length)
            self.last_high[channel] = self.ends[1, channel]

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_faint(self, channel: cython.Py_ssize_t, length: cython.Py_ssize_t) -> cython.bint:
        """Whether it moves in smaller steps than any real gauge, with no load to bear its scale out."""
        moved: cython.double = (self.ends[1, channel] - self.ends[0, channel]) * self.gain[channel]
        if moved >= CLEAR_RANGE_MICROSTRAIN or abs(self.values[channel, 0]) >= CLEAR_LEVEL_MICROSTRAIN:
            return False
        changes: cython.Py_ssize_t = 0
        total: cython.double = 0
        index: cython.Py_ssize_t
        for index in range(1, length):
            change: cython.double = abs(self.readings[channel, index] - self.readings[channel, index - 1])
            if change > 0 and abs(self.values[channel, index] - self.values[channel, index - 1]) >= 0:
                changes += 1
                total += change
        return total < changes * self.faintest[channel]

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_looped(self, channel: cython.Py_ssize_t, length: cython.Py_ssize_t) -> cython.bint:
        """Noise never repeats. A loop gives each window the same highest reading, once in every turn."""
        high: cython.double = self.ends[1, channel]
        if high != self.last_high[channel] or self.noise_votes[channel] <= 0:
            return False
        first: cython.Py_ssize_t = 0
        while self.readings[channel, first] != high:
            first += 1
        turn: cython.Py_ssize_t
        for turn in range(1, min(length // 2 + 1, length - first)):
            if self.readings[channel, first + turn] == high and self.repeats(channel, turn, length):
                return turn >= FEWEST_SAMPLES and self.is_noisy(channel, 0, length, LOOP_NOISE_STEPS)
        return False

    @cython.cfunc
    @cython.exceptval(check=False)
    def repeats(
        self, channel: cython.Py_ssize_t, turn: cython.Py_ssize_t, length: cython.Py_ssize_t
    ) -> cython.bint:
        index: cython.Py_ssize_t = turn
        while index < length and self.readings[channel, index] == self.readings[channel, index - turn]:
            index += 1
        return index == length

    @cython.cfunc
    @cython.exceptval(check=False)
    def start_afresh(self, channel: cython.Py_ssize_t) -> cython.void:
        self.changes[channel] = self.still_for[channel] = self.missed_loads[channel] = 0
        self.least_change[channel], self.low[channel], self.high[channel] = INFINITY, INFINITY, -INFINITY

    @cython.cfunc
    @cython.exceptval(check=False)
    def shows_life(
        self, channel: cython.Py_ssize_t, begin: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.bint:
        """A noisy sensor shows it within its first few samples, and the rest are not read."""
        self.low[channel] = min(self.low[channel], self.ends[0, channel])
        self.high[channel] = max(self.high[channel], self.ends[1, channel])
        span: cython.double = self.high[channel] - self.low[channel]
        needed: cython.double = LIVELY_SLOW_CHANGES if self.is_slow[channel] else LIVELY_CHANGES
        needed = 1 if self.is_restful[channel] else needed
        needed = min(needed, max(end - 1, 2)) - 0.5  # a short record has fewer, and each fades a little
        forgetting: cython.double = 0 if self.is_slow[channel] else self.forgetting
        changes: cython.double = self.changes[channel]
        last: cython.double = self.last[channel]
        index: cython.Py_ssize_t
        for index in range(begin, end):
            changes = max(changes - forgetting, 0)
            if self.values[channel, index] == self.values[channel, index]:
                change: cython.double = abs(self.readings[channel, index] - last)
                last = self.readings[channel, index]
                if change > 0:
                    changes += 1
                    self.least_change[channel] = min(self.least_change[channel], change)
                    if changes >= needed:
                        break
        if self.values[channel, end - 1] == self.values[channel, end - 1]:
            last = self.readings[channel, end - 1]
        self.changes[channel], self.last[channel] = min(changes, needed), last
        if span < self.faintest[channel] * (0.1 if self.alive[channel] else 1):
            return False
        is_coarse: cython.bint = self.noise_votes[channel] <= 0
        return changes >= needed or (is_coarse and span >= LIVELY_STEPS * self.least_change[channel])

    @cython.cfunc
    @cython.exceptval(check=False)
    def has_died(self, channel: cython.Py_ssize_t, length: cython.Py_ssize_t) -> cython.bint:
        """Noise never rests. A coarse sensor may, but not for ever, and not while loads pass."""
        still_for: cython.double = self.still_for[channel]
        constant: cython.bint = self.ends[0, channel] == self.ends[1, channel]
        longest_lull: cython.double = FEWEST_SAMPLES if constant else max(length, PROBE_SAMPLES)
        if self.noise_votes[channel] > 0 and not self.faults[channel] and still_for >= longest_lull:
            return True
        if not (self.is_slow[channel] or self.is_restful[channel]) and self.is_loaded(channel):
            self.missed_loads[channel] = self.missed_loads[channel] + 1 if constant else 0
        if self.missed_loads[channel] >= MOST_MISSED_LOADS and still_for >= self.longest_still_under_load:
            return True
        return still_for >= self.longest_still[channel]

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_loaded(self, channel: cython.Py_ssize_t) -> cython.bint:
        """Whether another strain gauge shows a load that this sensor should not miss."""
        least: cython.double = LOAD_MICROSTRAIN
        if self.is_strain[channel]:
            least = max(least, 10 * self.step[channel] * self.gain[channel])
        other: cython.Py_ssize_t
        for other in self.watched:
            moved: cython.double = (self.ends[1, other] - self.ends[0, other]) * self.gain[other]
            if other != channel and self.is_strain[other] and moved >= least:
                return True
        return False

    @cython.cfunc
    @cython.exceptval(check=False)
    def fourth_difference(self, channel: cython.Py_ssize_t, index: cython.Py_ssize_t) -> cython.double:
        """It removes the vibration and leaves the noise."""
        return (
            (self.readings[channel, index] + self.readings[channel, index - 4])
            - 4 * (self.readings[channel, index - 1] + self.readings[channel, index - 3])
            + 6 * self.readings[channel, index - 2]
        )

    @cython.cfunc
    @cython.exceptval(check=False)
    def adc_step(
        self, channel: cython.Py_ssize_t, begin: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.double:
        """The least first or fourth difference in these columns; infinite if they are constant."""
        rounding: cython.double = 1e-6 * abs(self.readings[channel, begin])  # of float32, in a difference
        step: cython.double = INFINITY
        index: cython.Py_ssize_t
        for index in range(begin + 4, end):
            first: cython.double = abs(self.readings[channel, index] - self.readings[channel, index - 1])
            fourth: cython.double = abs(self.fourth_difference(channel, index))
            step = min(step, min(first if first > 0 else INFINITY, fourth if fourth > rounding else INFINITY))
        return step

    @cython.cfunc
    @cython.exceptval(check=False)
    def vote(self, channel: cython.Py_ssize_t, count: cython.Py_ssize_t) -> cython.void:
        """On whether the noise spans several ADC steps."""
        if count < FEWEST_SAMPLES or self.faults[channel]:
            return
        step: cython.double = self.adc_step(channel, 0, count)
        total: cython.double = 0
        strides: cython.Py_ssize_t = 0  # of more than one step, which a flicker never makes
        index: cython.Py_ssize_t
        for index in range(4, count):  # capped, or a few sudden loads would pass for noise
            total += min(abs(self.fourth_difference(channel, index)), MOST_NOISE_STEPS * step)
            strides += abs(self.readings[channel, index] - self.readings[channel, index - 1]) > 1.5 * step
        if total != total:
            return
        if total >= NOISY_STEPS * step * (count - 4) and 5 * strides >= count - 4:
            self.noise_votes[channel] = min(self.noise_votes[channel] + 1, 8)
        else:  # counts for more, since heavy traffic can make a coarse channel look noisy
            self.noise_votes[channel] = max(self.noise_votes[channel] - 3, -1)

    @cython.cfunc
    @cython.exceptval(check=False)
    def find_plateau(self, channel: cython.Py_ssize_t, length: cython.Py_ssize_t) -> cython.void:
        """In a noisy signal, a flat top or bottom is a converter that saturates, and any other is stuck."""
        low: cython.double = self.ends[0, channel]
        high: cython.double = self.ends[1, channel]
        is_noisy: cython.bint = self.noise_votes[channel] > 0
        index: cython.Py_ssize_t = 0
        while index < length:
            level: cython.double = self.readings[channel, index]
            at_end: cython.bint = level in (high, low)
            if at_end or (is_noisy and index and level == self.readings[channel, index - SHORT_PLATEAU]):
                begin: cython.Py_ssize_t = index
                while begin > 0 and self.readings[channel, begin - 1] == level:
                    begin -= 1
                while index + 1 < length and self.readings[channel, index + 1] == level:
                    index += 1
                is_long: cython.bint = at_end or index - begin >= STUCK_PLATEAU
                if is_long and self.is_saturated(channel, begin, index + 1, length):
                    is_clipped: cython.bint = at_end and not self.was_jumped_to(channel, begin)
                    self.faults[channel] |= CLIPPED if is_clipped else FLAT
                    return
            index += SHORT_PLATEAU

    @cython.cfunc
    @cython.exceptval(check=False)
    def was_jumped_to(self, channel: cython.Py_ssize_t, column: cython.Py_ssize_t) -> cython.bint:
        if column < 1:
            return True  # if a load rose to it, the window before says so
        step: cython.double = abs(self.readings[channel, column] - self.readings[channel, column - 1])
        return step > 0.75 * (self.ends[1, channel] - self.ends[0, channel])

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_saturated(
        self,
        channel: cython.Py_ssize_t,
        begin: cython.Py_ssize_t,
        end: cython.Py_ssize_t,
        length: cython.Py_ssize_t,
    ) -> cython.bint:
        """Whether the noise beside this plateau is too large to have stopped for so long."""
        if end - begin < SHORT_PLATEAU:
            return False
        steps: cython.double = 2.5 if end - begin >= LONG_PLATEAU and self.noise_votes[channel] > 0 else 12
        if begin >= length - end:
            return self.is_noisy(channel, max(begin - PROBE_SAMPLES, 0), begin, steps)
        return self.is_noisy(channel, end, min(end + PROBE_SAMPLES, length), steps)

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_noisy(
        self,
        channel: cython.Py_ssize_t,
        begin: cython.Py_ssize_t,
        end: cython.Py_ssize_t,
        steps: cython.double,
    ) -> cython.bint:
        """Whether most fourth differences exceed so many ADC steps, and alternate as those of noise do."""
        count: cython.Py_ssize_t = end - begin - 4
        if count < FEWEST_SAMPLES:
            return False
        rounding: cython.double = 1e-6 * max(abs(self.ends[0, channel]), abs(self.ends[1, channel]))
        least: cython.double = max(steps * self.adc_step(channel, begin, end), rounding)
        changes: cython.Py_ssize_t = 0
        large: cython.Py_ssize_t = 0
        turns: cython.Py_ssize_t = 0
        before: cython.double = 0
        index: cython.Py_ssize_t
        for index in range(begin + 4, end):
            fourth: cython.double = self.fourth_difference(channel, index)
            changes += self.readings[channel, index] != self.readings[channel, index - 1]
            large += abs(fourth) > least
            turns += fourth * before < 0
            before = fourth
        restless: cython.bint = changes >= (0.5 if self.noise_votes[channel] > 0 else 0.8) * count
        return restless and 2 * min(large, turns) >= count
