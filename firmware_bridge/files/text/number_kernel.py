# mypy: disable-error-code="valid-type, index, assignment, arg-type"
"""A number with many digits or an exponent, to the nearest double."""

from fractions import Fraction

import cython
import numpy as np

_MAX_POWER = cython.declare(cython.int, 60)
# Each power of ten as the sum of two doubles.
_POWERS = np.array(
    [
        (float(exact), float(exact - Fraction(float(exact))))
        for exact in (Fraction(10) ** power for power in range(-_MAX_POWER, _MAX_POWER + 1))
    ]
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _upper_half(x: cython.double) -> cython.double:
    """The leading 26 bits (Veltkamp's split), so that products of halves are exact."""
    scaled: cython.double = 134217729.0 * x
    return scaled - (scaled - x)


class NumberRounder:
    def __init__(self) -> None:
        self.powers = _POWERS
        self.value = self.nan = np.nan

    def finish(
        self,
        text: cython.p_const_uchar,
        begin: cython.Py_ssize_t,
        at: cython.Py_ssize_t,
        digits: cython.ulonglong,
        decimals: cython.Py_ssize_t,
    ) -> cython.Py_ssize_t:
        """Takes over at `at`, after the digits of the number that starts at `begin`.

        Gives the position after the number, or -1, and leaves `value`. `digits` may have overflowed.
        """
        sign: cython.double = 1 - 2 * (text[begin] == ord("-"))
        begin += (text[begin] == ord("-")) | (text[begin] == ord("+"))
        has_mark: cython.bint = decimals > 0 or (at > begin and not ord("0") <= text[at - 1] <= ord("9"))
        count: cython.Py_ssize_t = at - begin - has_mark
        if count == 0:
            self.value = self.nan
            is_nan: cython.bint = text[at] | 0x20 == ord("n") and text[at + 1] | 0x20 == ord("a")
            return at + 3 if is_nan and text[at + 2] | 0x20 == ord("n") else -1
        while count > 19:  # more would overflow, unless they are leading zeros
            if ord("1") <= text[begin] <= ord("9"):
                return -1
            count -= text[begin] == ord("0")
            begin += 1
        power: cython.Py_ssize_t = 0
        if text[at] | 0x20 == ord("e"):
            is_small: cython.bint = text[at + 1] == ord("-")
            at = begin = at + 1 + (is_small | (text[at + 1] == ord("+")))
            while ord("0") <= text[at] <= ord("9") and at < begin + 4:
                power = 10 * power + text[at] - ord("0")
                at += 1
            if at == begin:
                return -1
            power = -power if is_small else power
        power -= decimals
        if not -_MAX_POWER <= power <= _MAX_POWER:
            return -1
        self.value = sign * self._scaled(digits, power)
        return at if self.value == self.value else -1

    def _scaled(self, digits: cython.ulonglong, power: cython.Py_ssize_t) -> cython.double:
        """digits x 10^power, correctly rounded; NaN if it is too near a tie to be sure."""
        if digits >> 53 == 0 and -22 <= power <= 0:
            return cython.cast(cython.longlong, digits) / self.powers[_MAX_POWER - power, 0]
        upper: cython.double = cython.cast(cython.longlong, digits >> 32) * 4294967296.0
        lower: cython.double = cython.cast(cython.longlong, digits - (digits >> 32 << 32))
        x: cython.double = upper + lower
        y: cython.double = self.powers[_MAX_POWER + power, 0]
        x1: cython.double = _upper_half(x)
        y1: cython.double = _upper_half(y)
        product: cython.double = x * y
        # Dekker's exact error of that product, then the parts that x and y left out.
        rest: cython.double = x1 * y1 - product + x1 * (y - y1) + (x - x1) * y1 + (x - x1) * (y - y1)
        rest += (lower - (x - upper)) * y + x * self.powers[_MAX_POWER + power, 1]
        doubt: cython.double = product * 1e-29
        value: cython.double = product + (rest + doubt)
        return value if value == product + (rest - doubt) else self.nan
