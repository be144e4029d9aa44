# mypy: disable-error-code="valid-type"
"""Calibrates readings, and takes out those that are the sensor's doing and not the structure's.

Each reading is judged against the channel's last good one, so a fault of any length stays a fault.
"""

from typing import Any

import cython
import numpy as np

from edge_runtime.signals import window as _faults

INFINITY = cython.declare(cython.double, np.inf)
NAN = cython.declare(cython.double, np.nan)
GAP = cython.declare(cython.uchar, _faults.GAP)
CLIPPED = cython.declare(cython.uchar, _faults.CLIPPED)
SPIKE = cython.declare(cython.uchar, _faults.SPIKE)

# What a reading turns out to be. A structure could have given a doubtful one, but not a false one.
GOOD = cython.declare(cython.int, 0)
DOUBTFUL = cython.declare(cython.int, 1)
FALSE = cython.declare(cython.int, 2)

MOST_MISSING = cython.declare(cython.double, 0.1)
WARY_S = cython.declare(cython.double, 2)
# As shares of the largest believable step: the zigzag at which an input floats, and at which it stops.
FLOATING_ZIGZAG = cython.declare(cython.double, 0.14)
SETTLED_ZIGZAG = cython.declare(cython.double, 0.07)
ZIGZAG_SAMPLES = cython.declare(cython.double, 16)
WIDE_ADC = cython.declare(cython.double, 2**22)
POWER_ON_DEGC = cython.declare(cython.double, 85)  # what a DS18B20 reads before its first conversion
# How fast the temperature may move unseen, while readings are missing and while they are rejected.
MISSING_DEGC_PER_S = cython.declare(cython.double, 1 / 60)
REJECTED_DEGC_PER_S = cython.declare(cython.double, 5 / 3600)
MOST_SLACK_DEGC = cython.declare(cython.double, 50)

NEW_TRAIL = (np.nan, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@cython.cfunc
@cython.exceptval(check=False)
def adc_span(reading: cython.double) -> cython.double:
    """The power of two, from 1,024 up, of which this is the last count, as 4095 and -32768 are; or 0."""
    span: cython.double = reading + 1 if reading > 0 else -reading
    if not 1024 <= span <= 4294967296.0:
        return 0
    whole: cython.longlong = cython.cast(cython.longlong, span)
    return span if whole == span and not whole & (whole - 1) else 0


@cython.final
@cython.cclass
class Trail:
    """What the next reading of a channel is judged against."""

    last_good: cython.double
    last_step: cython.double  # by which the last good reading was reached
    bad_run: cython.double  # samples since then
    wary_for: cython.double  # samples for which a change needs more proof, because of a false reading
    slack_degc: cython.double  # how far the temperature may have moved since then
    zigzag: cython.double  # how far the latest readings lay beyond both their neighbours, on average
    floats: cython.bint  # it gives loud noise, so the readings between its spikes are no better than they


@cython.final
@cython.cclass
class Sheet:
    """A Window's arrays, bound once."""

    values: cython.double[:, ::1]
    extremes: cython.double[:, ::1]
    doubtful: cython.double[:, ::1]
    faults: cython.uchar[::1]

    def __init__(self, window: _faults.Window) -> None:
        self.values, self.extremes = window.values, window.extremes
        self.doubtful, self.faults = window.doubtful, window.faults


@cython.final
@cython.cclass
class SampleGate:
    """Reads a ReadingBuffer's array and fills a Sheet. `GateLimits` describes the limits."""

    memory = cython.declare(object, visibility="readonly")  # each channel's Trail at column 0
    reading_extremes = cython.declare(object, visibility="readonly")  # of the last good readings screened
    integer_limit = cython.declare(cython.double, visibility="public")
    readings: cython.double[:, ::1]
    trails: cython.double[:, ::1]
    ends: cython.double[:, ::1]
    entering: cython.double[::1]  # the last good reading before the columns that were screened
    unsettled: cython.uchar[::1]  # the open window may hold a rejected reading
    zero: cython.double[::1]
    gain: cython.double[::1]
    lowest: cython.double[::1]
    highest: cython.double[::1]
    spike: cython.double[::1]
    jump: cython.double[::1]
    elastic: cython.double[::1]
    reachable: cython.double[:, ::1]
    first_degc: cython.double[:, ::1]
    leeway_degc: cython.double[::1]
    is_thermometer: cython.uchar[::1]
    thermal: cython.double[::1]
    zero_degc: cython.double[::1]
    weight: cython.double[::1]
    temperature_of: cython.Py_ssize_t[::1]
    longest_gap: cython.double
    rate_hz: cython.double
    sheet: Sheet
    filled: cython.Py_ssize_t
    final: cython.bint
    trail: Trail

    def __init__(self, readings: object, limits: Any) -> None:
        self.readings = readings
        self.zero, self.gain, self.weight = limits.zero, limits.gain, limits.weight
        self.lowest, self.highest = limits.lowest, limits.highest
        self.spike, self.jump, self.elastic = limits.spike, limits.jump, limits.elastic
        self.reachable = limits.reachable
        self.is_thermometer, self.first_degc = limits.is_thermometer, limits.first_degc
        self.thermal, self.zero_degc = limits.thermal, limits.zero_degc
        self.temperature_of, self.leeway_degc = limits.temperature_of, limits.leeway_degc
        self.longest_gap, self.rate_hz = limits.longest_gap, limits.rate_hz
        self.integer_limit, self.trail = INFINITY, Trail()
        channels = len(limits.zero)
        self.trails = self.memory = np.tile(NEW_TRAIL, (channels, 1))
        self.ends = self.reading_extremes = np.full((2, channels), np.nan)
        self.entering, self.unsettled = np.full(channels, np.nan), np.ones(channels, np.uint8)

    def ends_in_jump(self, end: cython.Py_ssize_t) -> bool:
        """Whether the sample before `end` may be a spike, which only the next one can tell."""
        channel: cython.Py_ssize_t
        for channel in range(self.readings.shape[0]):
            before: cython.Py_ssize_t = end - 2
            while before > 0 and self.readings[channel, before] != self.readings[channel, before]:
                before -= 1
            step: cython.double = abs(self.readings[channel, end - 1] - self.readings[channel, before])
            if step > self.jump[channel] and not self.is_thermometer[channel]:
                return True
        return False

    def lose_track(self) -> None:
        """An unknown time has passed, in which a sound thermometer may have moved far."""
        channel: cython.Py_ssize_t
        for channel in range(self.readings.shape[0]):
            self.load_trail(channel)
            if self.is_thermometer[channel] and not self.trail.wary_for:
                self.trail.slack_degc = MOST_SLACK_DEGC
                self.save_trail(channel)

    def follow(self, trails: cython.double[:, ::1]) -> None:
        """Readies for samples from elsewhere in time. Only the temperature carries over to them."""
        channel: cython.Py_ssize_t
        for channel in range(self.readings.shape[0]):
            if self.is_thermometer[channel]:
                self.trails[channel, :] = trails[channel, :]

    def screen(
        self,
        sheet: Sheet,
        begin: cython.Py_ssize_t,
        end: cython.Py_ssize_t,
        filled: cython.Py_ssize_t,
        drop: cython.Py_ssize_t,
        final: cython.bint,
    ) -> float:
        """Puts columns begin to end at the start of the sheet; returns the share of them that is good.

        A window that closes gives `drop`: the column that will be the next window's first. Unless the
        screening is `final`, later samples may bear a jump out, so nothing is called doubtful yet.
        """
        self.sheet, self.filled, self.final = sheet, filled, final
        channel: cython.Py_ssize_t
        bad: cython.double = 0
        for channel in range(self.readings.shape[0]):
            sheet.faults[channel] = 0
            self.load_trail(channel)
            if not self.pass_clean(channel, begin, end, drop):
                bad += self.weight[channel] * self.pass_each(channel, begin, end, drop)
        for channel in range(self.readings.shape[0]):
            if self.temperature_of[channel] >= 0:
                self.remove_thermal(channel, end - begin)
        return float(max(0.0, 1 - bad / (end - begin)))

    @cython.cfunc
    @cython.exceptval(check=False)
    def pass_clean(
        self,
        channel: cython.Py_ssize_t,
        begin: cython.Py_ssize_t,
        end: cython.Py_ssize_t,
        drop: cython.Py_ssize_t,
    ) -> cython.bint:
        """The usual case: shows from the extremes that nothing can be wrong, and calibrates all."""
        left: cython.double = self.readings[channel, begin - 1] if begin else self.trail.last_good
        if left != left or self.trail.wary_for or self.trail.floats or (begin and self.unsettled[channel]):
            return False
        low: cython.double = self.readings[channel, end - 1]
        high: cython.double = low
        total: cython.double = low
        pair: cython.Py_ssize_t
        for pair in range((end - begin) // 2):
            first: cython.double = self.readings[channel, begin + 2 * pair]
            second: cython.double = self.readings[channel, begin + 2 * pair + 1]
            low = min(low, min(first, second))
            high = max(high, max(first, second))
            total += first + second
        if total - total != 0 or max(high, left) - min(low, left) > self.jump[channel]:
            return False
        if self.may_be_rail(channel, low) or self.may_be_rail(channel, high):
            return False
        zero: cython.double = self.zero[channel]
        gain: cython.double = self.gain[channel]
        index: cython.Py_ssize_t
        for index in range(end - begin):
            self.sheet.values[channel, index] = (self.readings[channel, begin + index] - zero) * gain
        self.entering[channel] = left
        self.set_extremes(channel, low, high)
        if drop:
            self.trail.last_good = self.readings[channel, drop - 2] if drop > 1 else left
            self.accept(self.readings[channel, drop - 1])
            self.trail.zigzag = 0
            self.save_trail(channel)
            self.unsettled[channel] = False
        return True

    @cython.cfunc
    @cython.exceptval(check=False)
    def pass_each(
        self,
        channel: cython.Py_ssize_t,
        begin: cython.Py_ssize_t,
        end: cython.Py_ssize_t,
        drop: cython.Py_ssize_t,
    ) -> cython.Py_ssize_t:
        """Judges sample by sample, from column 0, where the trail is known; returns how many are not good."""
        values, doubtful = self.sheet.values, self.sheet.doubtful
        low: cython.double = INFINITY
        high: cython.double = -INFINITY
        faults: cython.uchar = 0
        rejected: cython.bint = self.trail.wary_for > 0
        bad: cython.Py_ssize_t = 0
        missing: cython.Py_ssize_t = 0
        doubtful[0, channel] = doubtful[1, channel] = NAN
        index: cython.Py_ssize_t
        for index in range(end):
            if index == begin:
                self.entering[channel] = self.trail.last_good
            reading: cython.double = self.readings[channel, index]
            value: cython.double = (reading - self.zero[channel]) * self.gain[channel]
            present: cython.bint = reading - reading == 0
            finding: cython.int = self.judge(channel, index) if present else FALSE
            if present and self.is_floating(channel, index, finding):
                finding = max(finding, DOUBTFUL)
            if finding == GOOD:
                self.accept(reading)
            else:
                self.pass_over(channel, reading)
                rejected |= present
            if index + 1 == drop:
                self.save_trail(channel)
            if index < begin:
                continue
            if finding == GOOD:
                values[channel, index - begin] = value
                low, high = min(low, reading), max(high, reading)
                continue
            values[channel, index - begin] = NAN
            bad += 1
            missing += not present
            faults |= SPIKE if present else GAP if self.trail.bad_run > self.longest_gap else 0
            if self.final and (finding == DOUBTFUL or self.is_reachable(channel, reading)):
                doubtful[0, channel] = doubtful[0, channel] if doubtful[0, channel] < value else value
                doubtful[1, channel] = doubtful[1, channel] if doubtful[1, channel] > value else value
        if drop and missing > min(max(MOST_MISSING * end, self.longest_gap), end / 2.0):
            faults |= GAP
        if low > high:
            low = high = NAN
            faults = faults or GAP
        elif self.at_limit(channel, low) or self.at_limit(channel, high):
            faults |= CLIPPED
        self.sheet.faults[channel] = faults
        self.unsettled[channel] = rejected or end < self.filled
        self.set_extremes(channel, low, high)
        return bad

    @cython.cfunc
    @cython.exceptval(check=False)
    def accept(self, reading: cython.double) -> cython.void:
        step: cython.double = reading - self.trail.last_good
        self.trail.last_good, self.trail.last_step = reading, step if step == step else 0
        self.trail.bad_run = self.trail.slack_degc = 0
        self.trail.wary_for = max(self.trail.wary_for - 1, 0)

    @cython.cfunc
    @cython.exceptval(check=False)
    def pass_over(self, channel: cython.Py_ssize_t, reading: cython.double) -> cython.void:
        """Notes a reading that is missing or rejected."""
        present: cython.bint = reading - reading == 0
        self.trail.bad_run += 1
        if self.is_thermometer[channel]:
            self.trail.wary_for = present or self.trail.wary_for
            degc_per_s: cython.double = REJECTED_DEGC_PER_S if self.trail.wary_for else MISSING_DEGC_PER_S
            self.trail.slack_degc = min(self.trail.slack_degc + degc_per_s / self.rate_hz, MOST_SLACK_DEGC)
        elif present:
            self.trail.last_step = 0
            if not self.is_possible(channel, reading):
                self.trail.wary_for = WARY_S * self.rate_hz

    @cython.cfunc
    @cython.exceptval(check=False)
    def judge(self, channel: cython.Py_ssize_t, index: cython.Py_ssize_t) -> cython.int:
        reading: cython.double = self.readings[channel, index]
        if not self.is_possible(channel, reading):
            return FALSE
        if self.is_thermometer[channel]:
            return GOOD if self.is_temperature(channel, index) else FALSE
        left: cython.double = self.trail.last_good
        left = left if left == left else self.zero[channel]
        step: cython.double = reading - left
        sudden: cython.bint = abs(step) > 4 * abs(self.trail.last_step)
        if self.at_limit(channel, reading):
            if not sudden or abs(step) <= 0.05 * abs(reading - self.zero[channel]):
                return GOOD
            # At a low rate a load, too, can reach the limit within one sample.
            return DOUBTFUL if self.spike[channel] < self.jump[channel] >= abs(step) else FALSE
        if (sudden or self.trail.last_good != self.trail.last_good) and self.is_adc_rail(
            channel, index, left
        ):
            return FALSE if adc_span(reading) >= 32768 else DOUBTFUL
        if abs(step) <= self.jump[channel] * (0.25 if self.trail.wary_for else 1):
            return GOOD
        if self.is_frozen(channel, index):
            return DOUBTFUL
        if self.trail.wary_for:
            return GOOD if self.stays(channel, index, left) else DOUBTFUL
        if abs(self.trail.last_step) > self.jump[channel] and 0 < step / self.trail.last_step <= 1.5:
            return GOOD  # a steep ramp goes on
        after: cython.Py_ssize_t = self.next_witness(channel, index, left)
        right: cython.double = self.readings[channel, after] if after < self.filled else left
        lone: cython.bint = max(reading - max(left, right), min(left, right) - reading) > self.jump[channel]
        return DOUBTFUL if lone else GOOD

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_floating(
        self, channel: cython.Py_ssize_t, index: cython.Py_ssize_t, finding: cython.int
    ) -> cython.bint:
        """From a rejected reading amid loud noise until that noise has gone. Vibration hardly zigzags."""
        if index >= 2 and not self.is_thermometer[channel]:
            into: cython.double = self.readings[channel, index - 1] - self.readings[channel, index - 2]
            out: cython.double = self.readings[channel, index] - self.readings[channel, index - 1]
            share: cython.double = min(abs(into), abs(out)) / self.jump[channel] if into * out < 0 else 0
            self.trail.zigzag += ((share if share < 1 else 1) - self.trail.zigzag) / ZIGZAG_SAMPLES
        if self.trail.floats:
            self.trail.floats = self.trail.zigzag > SETTLED_ZIGZAG
        else:
            self.trail.floats = finding != GOOD and self.trail.zigzag > FLOATING_ZIGZAG
        return self.trail.floats

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_temperature(self, channel: cython.Py_ssize_t, index: cython.Py_ssize_t) -> cython.bint:
        """Heat moves slowly. Time makes room for a new reading, but not for one that is stuck."""
        reading: cython.double = self.readings[channel, index]
        step: cython.double = abs(reading - self.trail.last_good)
        if step <= self.jump[channel]:
            return True
        if self.is_power_on(channel, reading):
            return False
        degc: cython.double = (reading - self.zero[channel]) * self.gain[channel]
        if step != step:
            return self.first_degc[0, channel] <= degc <= self.first_degc[1, channel]
        moves: cython.bint = index > 0 and abs(reading - self.readings[channel, index - 1]) > 0
        beyond_degc: cython.double = (step - self.jump[channel]) * abs(self.gain[channel])
        if beyond_degc <= self.leeway_degc[channel]:
            return True
        return beyond_degc <= self.trail.slack_degc and (moves or not self.trail.wary_for)

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_power_on(self, channel: cython.Py_ssize_t, reading: cython.double) -> cython.bint:
        degc: cython.double = (reading - self.zero[channel]) * self.gain[channel]
        return abs(degc - POWER_ON_DEGC) < 0.01 or reading == POWER_ON_DEGC

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_reachable(self, channel: cython.Py_ssize_t, reading: cython.double) -> cython.bint:
        """Whether a rejected reading is doubtful all the same, since no neighbour can show it false."""
        if self.is_thermometer[channel] and self.is_power_on(channel, reading):
            return False
        return self.reachable[0, channel] <= reading <= self.reachable[1, channel]

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_adc_rail(
        self, channel: cython.Py_ssize_t, index: cython.Py_ssize_t, left: cython.double
    ) -> cython.bint:
        """With no `range`: a jump to a converter's last count. A live signal only passes through that."""
        reading: cython.double = self.readings[channel, index]
        span: cython.double = adc_span(reading)
        jumped: cython.bint = abs(reading - left) > self.spike[channel]
        if span < WIDE_ADC:
            bottom: cython.bint = reading == 0 and abs(self.zero[channel]) > self.spike[channel]
            return jumped and (span > 0 or bottom) and self.is_repeated(channel, index)
        far: cython.bint = self.trail.last_good != self.trail.last_good or abs(reading - left) > span / 64
        return jumped or far

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_frozen(self, channel: cython.Py_ssize_t, index: cython.Py_ssize_t) -> cython.bint:
        """A member that has yielded does not keep perfectly still. An amplifier at its rail does."""
        beyond: cython.bint = abs(self.readings[channel, index] - self.zero[channel]) > self.elastic[channel]
        return beyond and self.is_repeated(channel, index)

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_repeated(self, channel: cython.Py_ssize_t, index: cython.Py_ssize_t) -> cython.bint:
        reading: cython.double = self.readings[channel, index]
        if index + 1 < self.filled and self.readings[channel, index + 1] == reading:
            return True
        return index > 0 and self.readings[channel, index - 1] == reading

    @cython.cfunc
    @cython.exceptval(check=False)
    def next_witness(
        self, channel: cython.Py_ssize_t, index: cython.Py_ssize_t, left: cython.double
    ) -> cython.Py_ssize_t:
        """The next column with a reading, if that can bear out a jump, which a rail cannot; or `filled`."""
        after: cython.Py_ssize_t
        for after in range(index + 1, self.filled):
            reading: cython.double = self.readings[channel, after]
            if reading - reading == 0:
                railed: cython.bint = self.at_limit(channel, reading) or self.is_adc_rail(
                    channel, after, left
                )
                return self.filled if railed or self.is_frozen(channel, after) else after
        return self.filled

    @cython.cfunc
    @cython.exceptval(check=False)
    def stays(self, channel: cython.Py_ssize_t, index: cython.Py_ssize_t, left: cython.double) -> cython.bint:
        """Whether the next four readings all keep at least half of this one's change."""
        step: cython.double = self.readings[channel, index] - left
        for _ in range(4):
            index = self.next_witness(channel, index, left)
            if index == self.filled or (self.readings[channel, index] - left) / step < 0.5:
                return False
        return True

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_possible(self, channel: cython.Py_ssize_t, reading: cython.double) -> cython.bint:
        return self.lowest[channel] <= reading <= self.highest[channel]

    @cython.cfunc
    @cython.exceptval(check=False)
    def at_limit(self, channel: cython.Py_ssize_t, reading: cython.double) -> cython.bint:
        """At or past the end of the range or of the samples' type."""
        in_range: cython.bint = self.lowest[channel] < reading < self.highest[channel]
        return not (in_range and -self.integer_limit - 1 < reading < self.integer_limit)

    @cython.cfunc
    @cython.exceptval(check=False)
    def may_be_rail(self, channel: cython.Py_ssize_t, reading: cython.double) -> cython.bint:
        return self.at_limit(channel, reading) or adc_span(reading) > 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def load_trail(self, channel: cython.Py_ssize_t) -> cython.void:
        self.trail.last_good, self.trail.last_step = self.trails[channel, 0], self.trails[channel, 1]
        self.trail.bad_run, self.trail.wary_for = self.trails[channel, 2], self.trails[channel, 3]
        self.trail.slack_degc, self.trail.zigzag = self.trails[channel, 4], self.trails[channel, 5]
        self.trail.floats = self.trails[channel, 6] > 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def save_trail(self, channel: cython.Py_ssize_t) -> cython.void:
        self.trails[channel, 0], self.trails[channel, 1] = self.trail.last_good, self.trail.last_step
        self.trails[channel, 2], self.trails[channel, 3] = self.trail.bad_run, self.trail.wary_for
        self.trails[channel, 4], self.trails[channel, 5] = self.trail.slack_degc, self.trail.zigzag
        self.trails[channel, 6] = self.trail.floats

    @cython.cfunc
    @cython.exceptval(check=False)
    def set_extremes(
        self, channel: cython.Py_ssize_t, low: cython.double, high: cython.double
    ) -> cython.void:
        self.ends[0, channel], self.ends[1, channel] = low, high
        if self.gain[channel] < 0:
            low, high = high, low
        self.sheet.extremes[0, channel] = (low - self.zero[channel]) * self.gain[channel]
        self.sheet.extremes[1, channel] = (high - self.zero[channel]) * self.gain[channel]

    @cython.cfunc
    @cython.exceptval(check=False)
    def remove_thermal(self, channel: cython.Py_ssize_t, length: cython.Py_ssize_t) -> cython.void:
        """Where the thermometer fails, its last good reading stands in: that must not hide an overload."""
        values, extremes = self.sheet.values, self.sheet.extremes
        source: cython.Py_ssize_t = self.temperature_of[channel]
        degc: cython.double = (self.entering[source] - self.zero[source]) * self.gain[source]
        if degc != degc:
            degc = (
                extremes[0, source] if extremes[0, source] == extremes[0, source] else self.zero_degc[channel]
            )
        low: cython.double = INFINITY
        high: cython.double = -INFINITY
        term: cython.double = 0
        index: cython.Py_ssize_t
        for index in range(length):
            if values[source, index] == values[source, index]:
                degc = values[source, index]
            term = self.thermal[channel] * (degc - self.zero_degc[channel])
            value: cython.double = values[channel, index] - term
            values[channel, index] = value
            if value == value:
                low, high = min(low, value), max(high, value)
        if low <= high:
            extremes[0, channel], extremes[1, channel] = low, high
        if self.sheet.faults[channel] & SPIKE:
            self.sheet.doubtful[0, channel] -= term
            self.sheet.doubtful[1, channel] -= term
