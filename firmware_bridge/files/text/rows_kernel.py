# mypy: disable-error-code="valid-type, index, assignment, arg-type"
"""Parses lines of delimited text into numbers and times, and flags the lines that need repair."""

import cython
import numpy as np

if cython.compiled:
    from cython.cimports.firmware_bridge.files.text.stamp_kernel import StampReader
    from cython.cimports.libc.stdlib import strtod
else:
    from firmware_bridge.files.text.stamp_kernel import StampReader

# A wanted column's role is its index in the output. Other columns have one of these roles.
TIME_NUMBER, CHECK_NUMBER, TIME_STAMP, SKIP = -1, -2, -3, -4
# What became of a line.
PLAIN, BLANK, IRREGULAR = 0, 1, 2
# The same as C variables.
_SKIP = cython.declare(cython.int, SKIP)
_TIME_NUMBER = cython.declare(cython.int, TIME_NUMBER)
_CHECK_NUMBER = cython.declare(cython.int, CHECK_NUMBER)
_TIME_STAMP = cython.declare(cython.int, TIME_STAMP)
_PLAIN = cython.declare(cython.int, PLAIN)
_BLANK = cython.declare(cython.int, BLANK)
_IRREGULAR = cython.declare(cython.int, IRREGULAR)
# The powers of ten that a double holds exactly, indexed by twice the exponent, plus 1 for a minus sign.
_DIVISORS = np.array([float(sign * 10**decimals) for decimals in range(23) for sign in (1, -1)])
# Each power of ten as the nearest double, and what that leaves.
_TENS = np.array([(float(10**power), float(10**power - int(float(10**power)))) for power in range(64)])
_MAX_DIGITS = cython.declare(cython.int, 40)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _ends_line(sign: cython.int) -> cython.bint:
    return sign == ord("\n") or sign == ord("\r")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _end_of_cell(text: cython.p_const_uchar, at: cython.Py_ssize_t, stop: cython.int) -> cython.Py_ssize_t:
    while text[at] != stop:
        if text[at] <= ord("#"):
            if _ends_line(text[at]) or (text[at] == ord("\t") and stop == ord(" ")):
                break
            if text[at] == 0 or text[at] == ord("#"):  # lost bytes, or perhaps a comment
                return -1
        at += 1
    return at


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _leading_zeros(text: cython.p_const_uchar, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Of the number that starts there, on both sides of its decimal mark."""
    at += text[at] == ord("-") or text[at] == ord("+")
    zeros: cython.Py_ssize_t = 0
    while text[at] == ord("0"):
        at, zeros = at + 1, zeros + 1
    if text[at] == ord(".") or text[at] == ord(","):
        while text[at + 1] == ord("0"):
            at, zeros = at + 1, zeros + 1
    return zeros


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _upper_half(number: cython.double) -> cython.double:
    """Its first 26 bits. Products of such halves are exact."""
    spread: cython.double = 134217729.0 * number
    return spread - (spread - number)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _quotient(digits: cython.ulonglong, divisor: cython.double, divisor_rest: cython.double) -> cython.double:
    """The nearest double, or -1 where the quotient is too near the middle of two to tell.

    A rough quotient is corrected by its remainder, which is worked out to about 100 bits.
    """
    whole: cython.double = cython.cast(cython.double, digits)
    rest: cython.double = cython.cast(cython.longlong, digits - cython.cast(cython.ulonglong, whole))
    rough: cython.double = whole / divisor
    product: cython.double = rough * divisor
    rough_high: cython.double = _upper_half(rough)
    divisor_high: cython.double = _upper_half(divisor)
    rough_low: cython.double = rough - rough_high
    divisor_low: cython.double = divisor - divisor_high
    lost: cython.double = rough_high * divisor_high - product + rough_high * divisor_low
    lost = lost + rough_low * divisor_high + rough_low * divisor_low
    correction: cython.double = (whole - product - lost + rest - rough * divisor_rest) / divisor
    doubt: cython.double = 1e-27 * rough
    nearest: cython.double = rough + (correction + doubt)
    return nearest if nearest == rough + (correction - doubt) else -1


@cython.final
@cython.cclass
class RowParser:
    stamps: StampReader
    roles: cython.int[::1]
    decimal_marks: cython.uchar[::1]
    delimiter: cython.int
    least_cells: cython.Py_ssize_t
    nan: cython.double
    divisors: cython.double[::1]
    tens: cython.double[:, ::1]
    spelling: cython.uchar[::1]
    value: cython.double
    # What `parse` fills, and the next row of it.
    values: cython.double[:, ::1]
    times: cython.double[::1]
    ends: cython.longlong[::1]
    status: cython.uchar[::1]
    row: cython.Py_ssize_t

    def __init__(
        self, delimiter: str, roles: list[int], decimal_marks: str, least_cells: int, date_order: str
    ) -> None:
        if not 0 < len(roles) == len(decimal_marks):
            raise ValueError("each column needs a role and a decimal mark")
        self.stamps = StampReader(date_order, delimiter != " ")
        self.delimiter = ord(delimiter)
        self.roles = memoryview(np.array(roles, np.intc))
        self.decimal_marks = bytearray(decimal_marks, "ascii")
        self.least_cells = least_cells
        self.nan = np.nan
        self.divisors, self.tens = _DIVISORS, _TENS
        self.spelling = bytearray(_MAX_DIGITS + 6)

    def parse(
        self,
        lines: bytes,
        start: cython.Py_ssize_t,
        values: cython.double[:, ::1],
        times: cython.double[::1],
        ends: cython.longlong[::1],
        status: cython.uchar[::1],
    ) -> int:
        """Fills one row for each line from `start`, as far as the outputs reach. Returns the row count."""
        room: cython.Py_ssize_t = values.shape[0]
        if min(len(times), len(ends), len(status)) < room or max(self.roles) >= values.shape[1]:
            raise ValueError("the outputs are too small")
        if start < 0 or not lines.endswith((b"\n", b"\r")):
            raise ValueError("the text must end in a line end, which stops every scan")
        text: cython.p_const_uchar = lines
        size: cython.Py_ssize_t = len(lines)
        self.values, self.times, self.ends, self.status = values, times, ends, status
        self.row = self.stamps.date_length = 0
        with cython.nogil:
            while self.row < room and start < size:
                if self.row % 16 == 0:  # not at each line, since some files have no bare one
                    start = self._read_bare_lines(text, start, size)
                if self.row < room and start < size:
                    start = self._close_line(text, self._read_line(text, start), size)
        return self.row

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _read_bare_lines(
        self, text: cython.p_const_uchar, start: cython.Py_ssize_t, size: cython.Py_ssize_t
    ) -> cython.Py_ssize_t:
        """Reads lines with no quote, padding or empty cell. Returns where the first other starts."""
        last: cython.Py_ssize_t = self.roles.shape[0] - 1
        delimiter: cython.int = self.delimiter
        while self.row < self.values.shape[0] and start < size:
            row: cython.Py_ssize_t = self.row
            at: cython.Py_ssize_t = start
            column: cython.Py_ssize_t = 0
            time: cython.double = 0
            while True:
                role: cython.int = self.roles[column]
                if role >= 0:
                    at = self._read_number(text, at, self.decimal_marks[column])
                    self.values[row, role] = self.value
                elif role >= _CHECK_NUMBER:
                    at = self._read_number(text, at, self.decimal_marks[column])
                    time = self.value if role == _TIME_NUMBER else time
                elif role == _TIME_STAMP:
                    at = self.stamps.read(text, at, delimiter != ord(","))
                    time += self.stamps.value
                elif not _ends_line(text[at]):
                    at = _end_of_cell(text, at, delimiter) if text[at] > ord('"') else -1
                if at < 0 or column == last or text[at] != delimiter:
                    break
                at, column = at + 1, column + 1
            if at < 0 or column < last or not _ends_line(text[at]):
                break
            self.times[row], self.status[row] = time, _PLAIN
            start = self._close_line(text, at, size)
        return start

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _close_line(
        self, text: cython.p_const_uchar, at: cython.Py_ssize_t, size: cython.Py_ssize_t
    ) -> cython.Py_ssize_t:
        while not _ends_line(text[at]):
            at += 1
        at += 2 if text[at] == ord("\r") and at + 1 < size and text[at + 1] == ord("\n") else 1
        self.ends[self.row] = at
        self.row += 1
        return at

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _read_line(self, text: cython.p_const_uchar, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Reads one line of any form. Returns its end, or the position at which it proved irregular."""
        row: cython.Py_ssize_t = self.row
        width: cython.Py_ssize_t = self.roles.shape[0]
        delimiter: cython.int = self.delimiter
        column: cython.Py_ssize_t = 0
        filled: cython.bint = False
        self.status[row], self.times[row] = _IRREGULAR, 0
        while True:
            role: cython.int = self.roles[column] if column < width else _SKIP
            at = self._after_spaces(text, at)
            quoted: cython.bint = text[at] == ord('"')
            begin: cython.Py_ssize_t = at + quoted
            value: cython.double = self.nan
            if role == _SKIP:
                end: cython.Py_ssize_t = _end_of_cell(text, begin, ord('"') if quoted else delimiter)
            elif text[begin] == (ord('"') if quoted else delimiter) or _ends_line(text[begin]):
                end = begin
            elif role == _TIME_STAMP:
                end = self.stamps.read(text, begin, quoted or delimiter != ord(","))
                value = self.stamps.value
            else:
                end = self._read_number(text, begin, self.decimal_marks[column])
                value = self.value
            if end < 0 or (quoted and text[end] != ord('"')) or (end > begin and column >= width):
                return at
            if role >= 0:
                self.values[row, role] = value
            elif role in (_TIME_NUMBER, _TIME_STAMP):
                self.times[row] += value
            column, filled = column + 1, filled or end > begin
            at = self._after_spaces(text, end + quoted)
            if _ends_line(text[at]):
                break
            if text[at] == delimiter:
                at += 1
            elif delimiter != ord(" ") or at == end + quoted:
                return at
        self.status[row] = _BLANK if not filled else _IRREGULAR if column < self.least_cells else _PLAIN
        while column < width:
            if self.roles[column] >= 0:
                self.values[row, self.roles[column]] = self.nan
            elif self.roles[column] == _TIME_NUMBER:
                self.times[row] = self.nan
            column += 1
        return at

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _after_spaces(self, text: cython.p_const_uchar, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
        while text[at] == ord(" ") or (text[at] == ord("\t") and self.delimiter != ord("\t")):
            at += 1
        return at

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _read_number(
        self, text: cython.p_const_uchar, begin: cython.Py_ssize_t, mark: cython.int
    ) -> cython.Py_ssize_t:
        """Reads a number into `value`. Returns the position after it, or -1 if there is no number."""
        negative: cython.Py_ssize_t = text[begin] == ord("-")
        at: cython.Py_ssize_t = begin + (negative | (text[begin] == ord("+")))
        first: cython.Py_ssize_t = at
        digits: cython.ulonglong = 0
        decimals: cython.Py_ssize_t = 0
        digit: cython.ulonglong
        while (digit := text[at] ^ ord("0")) < 10:
            digits = 10 * digits + digit
            at += 1
        if text[at] == mark:
            at, first = at + 1, first + 1
            point: cython.Py_ssize_t = at
            while (digit := text[at] ^ ord("0")) < 10:
                digits = 10 * digits + digit
                at += 1
            decimals = at - point
        if 0 < at - first <= 15 and text[at] | 0x20 != ord("e"):
            # A double holds both operands exactly, so the quotient is correctly rounded.
            self.value = cython.cast(cython.longlong, digits) / self.divisors[2 * decimals + negative]
            return at
        if at == first:
            self.value = self.nan
            is_nan: cython.bint = text[at] | 0x20 == ord("n") and text[at + 1] | 0x20 == ord("a")
            return at + 3 if is_nan and text[at + 2] | 0x20 == ord("n") else -1
        return self._read_long_number(text, begin, at, at - first, digits, decimals)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _read_long_number(
        self,
        text: cython.p_const_uchar,
        begin: cython.Py_ssize_t,
        end: cython.Py_ssize_t,
        count: cython.Py_ssize_t,
        digits: cython.ulonglong,
        decimals: cython.Py_ssize_t,
    ) -> cython.Py_ssize_t:
        """Finishes a number with an exponent or many digits. Its `count` digits lie before `end`."""
        at: cython.Py_ssize_t = end
        power: cython.Py_ssize_t = 0
        if text[at] | 0x20 == ord("e"):
            is_small: cython.bint = text[at + 1] == ord("-")
            at += 1 + (is_small | (text[at + 1] == ord("+")))
            first: cython.Py_ssize_t = at
            while ord("0") <= text[at] <= ord("9") and at < first + 4:
                power = 10 * power + text[at] - ord("0")
                at += 1
            if at == first:
                return -1
            power = -power if is_small else power
        power -= decimals
        negative: cython.Py_ssize_t = text[begin] == ord("-")
        if count <= 15 and -22 <= power <= 0:
            self.value = cython.cast(cython.longlong, digits) / self.divisors[negative - 2 * power]
            return at
        if count > _MAX_DIGITS or not -1000 < power < 308 - count:  # anything larger may be infinite
            return -1
        size: cython.double = -1
        if -self.tens.shape[0] < power <= 0 and (count <= 19 or count - _leading_zeros(text, begin) <= 19):
            size = _quotient(digits, self.tens[-power, 0], self.tens[-power, 1])
        self.value = (1 - 2 * negative) * (
            size if size >= 0 else self._nearest_double(text, begin, end, power)
        )
        return at

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _nearest_double(
        self,
        text: cython.p_const_uchar,
        at: cython.Py_ssize_t,
        end: cython.Py_ssize_t,
        power: cython.Py_ssize_t,
    ) -> cython.double:
        """The digits from `at` to `end`, times ten to the `power`.

        strtod expects the locale's decimal mark, so it is given a spelling that has none: 125e-002.
        """
        length: cython.Py_ssize_t = 0
        while at < end:
            self.spelling[length] = text[at]
            length += text[at] >= ord("0")
            at += 1
        self.spelling[length] = ord("e")
        self.spelling[length + 1] = ord("-") if power < 0 else ord("+")
        power = -power if power < 0 else power
        self.spelling[length + 2] = ord("0") + power // 100
        self.spelling[length + 3] = ord("0") + power // 10 % 10
        self.spelling[length + 4] = ord("0") + power % 10
        self.spelling[length + 5] = 0
        if cython.compiled:
            return strtod(cython.cast(cython.p_char, cython.address(self.spelling[0])), cython.NULL)
        else:
            return float(self.spelling[: length + 5])
