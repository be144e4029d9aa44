# mypy: disable-error-code="valid-type"
"""A message as JSON, with the digits that `digits.py` gives each figure.

msgspec cannot round, and a rounded copy for it to encode would be a second pass over every figure. So the
figures and the brackets are written here, and msgspec writes all else.
"""

from typing import Any

import cython
import msgspec
from cython.cimports.libc.math import floor, log10

from edge_runtime.messages import digits

UP = cython.declare(cython.int, digits.UP)
DOWN = cython.declare(cython.int, digits.DOWN)
OFF_ROUND = cython.declare(cython.int, digits.OFF_ROUND)
SPREAD_DIGITS = cython.declare(cython.int, digits.SPREAD_DIGITS)
MOST_DIGITS = cython.declare(cython.int, 14)
"""With more, the last one is the noise of the arithmetic here."""
EVERY_PLACE = cython.declare(cython.int, -1000)
USUAL_BYTES = cython.declare(cython.Py_ssize_t, 4608)
SPARE_BYTES = cython.declare(cython.Py_ssize_t, 64)
"""Enough for a number and the marks around it."""
MOST_TEXTS = cython.declare(cython.Py_ssize_t, 512)
UNITS = cython.declare(cython.int, 4)
TENS = cython.declare(cython.double[304], [float(f"1e{power}") for power in range(-4, 300)])
"""The powers of ten, with 1 at `UNITS`."""
_encode = cython.declare(object, msgspec.json.Encoder().encode)
_STRUCT_TYPE = cython.declare(object, type(msgspec.Struct))
_fields_of = cython.declare(dict, {})
_quoted_texts = cython.declare(dict, {})


@cython.final
@cython.cclass
class Field:
    name: str
    key: bytes
    digits: cython.int
    """Zero for all of them."""
    way: cython.int
    is_reading: cython.bint

    def __init__(self, name: str, published_name: str) -> None:
        self.name, self.key = name, _encode(published_name) + b":"
        self.digits, self.way = digits.DIGITS.get(name, (0, digits.NEAREST))
        self.is_reading = name in digits.READINGS


@cython.final
@cython.cclass
class Writer:
    """Marks and numbers are written unchecked, into the spare room that each value and key leaves."""

    buffer: bytearray
    size: cython.Py_ssize_t

    def __init__(self) -> None:
        self.buffer, self.size = bytearray(USUAL_BYTES), 0

    @cython.cfunc
    def struct(self, message: Any) -> cython.int:
        kind = type(message)
        fields: list = _fields_of.get(kind)
        if fields is None:
            fields = _fields_of[kind] = list(
                map(Field, kind.__struct_fields__, kind.__struct_encode_fields__)
            )
        last_place: cython.int = 1
        field: Field
        self.mark(ord("{"))
        for field in fields:
            self.text(field.key)
            if field.is_reading and last_place > 0:
                last_place = _last_place(message)
            self.value(getattr(message, field.name), field, last_place if field.is_reading else 0)
            self.mark(ord(","))
        return self.close(ord("}"))

    @cython.cfunc
    def value(self, value: Any, field: Field, last_place: cython.int) -> cython.int:
        kind = type(value)
        if kind is float and field.digits and self.figure(value, field, last_place):
            return self.make_room(0)
        if value is None:
            return self.text(b"null")
        if kind is list and field.digits:
            self.mark(ord("["))
            for each in cython.cast(list, value):
                self.value(each, field, last_place)
                self.mark(ord(","))
            return self.close(ord("]"))
        if kind is dict:
            self.mark(ord("{"))
            for key, each in cython.cast(dict, value).items():
                self.text(_quoted(key))
                self.mark(ord(":"))
                self.value(each, field, last_place)
                self.mark(ord(","))
            return self.close(ord("}"))
        if type(kind) is _STRUCT_TYPE:
            return self.struct(value)
        return self.text(_quoted(value) if kind is str else _encode(value))

    @cython.cfunc
    @cython.exceptval(check=False)
    def figure(self, number: cython.double, field: Field, last_place: cython.int) -> cython.bint:
        """Its last digit is worth at most ten to the power of `last_place`. False if it needs them all."""
        if not 1e-280 < abs(number) < 1e13:
            return False
        first_place: cython.int = _first_place(abs(number))
        last_place = min(last_place, first_place + 1 - field.digits)
        if first_place - last_place >= MOST_DIGITS:
            return False
        scale: cython.double = TENS[UNITS - last_place]
        steps: cython.longlong = cython.cast(cython.longlong, number * scale + (0.5 if number > 0 else -0.5))
        excess: cython.double = steps / scale - number  # as a subscriber will read it
        must_move: cython.bint = field.way == OFF_ROUND and steps % 10 == 0
        steps += (excess < 0) & ((field.way == UP) | must_move)
        steps -= (excess > 0) & ((field.way == DOWN) | must_move)
        if steps < 0:
            self.mark(ord("-"))
        self.decimal(abs(steps), -last_place)
        return True

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def decimal(self, steps: cython.ulonglong, decimals: cython.int) -> cython.void:
        """It always has a point or an exponent, since some databases take a field's type from that."""
        while decimals > 1 and steps % 10 == 0:
            steps, decimals = steps // 10, decimals - 1
        if decimals == 0:
            steps, decimals = steps * 10, 1
        count: cython.int = _first_place(steps) + 1
        if decimals - count < 3:
            self.numerals(steps, max(count, decimals + 1), decimals)
        else:
            exponent: cython.int = decimals - count + 1
            self.numerals(steps, count, count - 1)
            self.mark(ord("e"))
            self.mark(ord("-"))
            self.numerals(exponent, _first_place(exponent) + 1, 0)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def numerals(self, steps: cython.ulonglong, count: cython.int, decimals: cython.int) -> cython.void:
        """Writes `count` of them, with a point before the last `decimals`."""
        target: cython.p_uchar = self.buffer
        start: cython.Py_ssize_t = self.size
        self.size += count + (decimals > 0)
        target[start + count - decimals] = ord(".")
        at: cython.int
        for at in range(count - 1, -1, -1):
            target[start + at + (at >= count - decimals)] = ord("0") + steps % 10
            steps //= 10

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def mark(self, character: cython.uchar) -> cython.void:
        target: cython.p_uchar = self.buffer
        target[self.size] = character
        self.size += 1

    @cython.cfunc
    def close(self, bracket: cython.uchar) -> cython.int:
        if self.buffer[self.size - 1] == ord(","):
            self.size -= 1
        self.mark(bracket)
        return self.make_room(0)

    @cython.cfunc
    @cython.inline
    def text(self, text: bytes) -> cython.int:
        count: cython.Py_ssize_t = len(text)
        self.make_room(count)
        target: cython.p_uchar = self.buffer
        source: cython.p_uchar = text
        start: cython.Py_ssize_t = self.size
        at: cython.Py_ssize_t
        for at in range(count):
            target[start + at] = source[at]
        self.size += count
        return 0

    @cython.cfunc
    @cython.inline
    def make_room(self, count: cython.Py_ssize_t) -> cython.int:
        if self.size + count + SPARE_BYTES > len(self.buffer):
            self.buffer.extend(bytes(self.size + count))
        return 0


@cython.cfunc
def _quoted(text: Any) -> bytes:
    """Most of a verdict's texts are the names that the last one had."""
    quoted = _quoted_texts.get(text)
    if quoted is None:
        if len(_quoted_texts) >= MOST_TEXTS:
            _quoted_texts.clear()
        quoted = _quoted_texts[text] = _encode(text)
    return quoted


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _first_place(magnitude: cython.double) -> cython.int:
    """The power of ten of its first digit. For the usual sizes, counting is quicker than a logarithm."""
    if not 1e-4 <= magnitude < 1e6:
        return cython.cast(cython.int, floor(log10(magnitude)))
    place: cython.int = -4
    power: cython.int
    for power in range(-3, 6):
        place += magnitude >= TENS[UNITS + power]
    return place


@cython.cfunc
@cython.exceptval(2)
def _last_place(readings: Any) -> cython.int:
    """A single reading shows nothing of how little it moves, so it keeps every digit."""
    low, high = readings.min, readings.max
    if low is None or high is None:
        return EVERY_PLACE
    spread: cython.double = cython.cast(cython.double, high) - cython.cast(cython.double, low)
    return min(_first_place(spread) + 1 - SPREAD_DIGITS, 0) if 0 < spread < 1e300 else EVERY_PLACE


def to_json(message: Any) -> bytes:
    """The MQTT payload of any message."""
    writer: Writer = Writer()
    writer.struct(message)
    written: cython.p_char = writer.buffer
    return bytes(written[: writer.size])
