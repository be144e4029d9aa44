# mypy: disable-error-code="valid-type, index, assignment, arg-type"
"""Spells numbers as cells, and joins cells into the lines of a CSV file."""

from collections.abc import Callable

import cython
from cython.cimports.cpython.bytearray import PyByteArray_AS_STRING
from cython.cimports.cpython.unicode import PyUnicode_AsUTF8AndSize
from cython.cimports.libc.math import fabs, isnan
from cython.cimports.libc.string import memcpy

_TENS = cython.declare(cython.double[14], [float(10**power) for power in range(14)])


@cython.final
@cython.cclass
class NumberCells:
    """A column of cells, as `%g` spells them with so many significant digits. NaN is an empty cell.

    `csv_lines` writes them without making a string of each.
    """

    numbers: cython.double[:]
    digits: cython.int

    def __init__(self, numbers: object, digits: int) -> None:
        if not 1 <= digits <= 9:
            raise ValueError("a cell has 1 to 9 digits")
        self.numbers, self.digits = numbers, digits

    def __len__(self) -> int:
        return self.numbers.shape[0]

    def __getitem__(self, row: cython.Py_ssize_t) -> str:
        if not 0 <= row < self.numbers.shape[0]:
            raise IndexError(row)
        return "" if isnan(self.numbers[row]) else format(self.numbers[row], f".{self.digits}g")


@cython.cfunc
@cython.exceptval(check=False)
def _spell(number: cython.double, digits: cython.int, text: cython.p_char) -> cython.int:
    """Fills the end of 20 bytes and returns the start; or -1 if it takes an exponent, or is near a tie."""
    size: cython.double = fabs(number)
    if not 1e-4 <= size < _TENS[digits] - 1:
        return -1
    decimals: cython.int = 0
    while size * _TENS[decimals] < _TENS[digits - 1]:
        decimals += 1
    scaled: cython.double = size * _TENS[decimals]
    whole: cython.uint = cython.cast(cython.uint, scaled + 0.5)
    if fabs(scaled - whole) > 0.49999:
        return -1
    while decimals and whole % 10 == 0:
        whole, decimals = whole // 10, decimals - 1
    at: cython.int = 20
    while whole or decimals >= 0:
        at -= 1
        text[at] = ord("0") + whole % 10
        whole, decimals = whole // 10, decimals - 1
        if decimals == 0:
            at -= 1
            text[at] = ord(".")
    if number < 0:
        at -= 1
        text[at] = ord("-")
    return at


def csv_lines(columns: list, careful: Callable[[object], str]) -> bytearray:
    """The columns have equal lengths. It gives UTF-8, and `careful` spells each cell that is not harmless."""
    rows: cython.Py_ssize_t = len(columns[0]) if columns else 0
    for column in columns:
        if len(column) != rows:
            raise ValueError("the columns differ in length")
    lines: bytearray = bytearray(8 * rows * len(columns))
    used: cython.Py_ssize_t = 0
    size: cython.Py_ssize_t = 0
    spelt = cython.declare(cython.char[20])
    row: cython.Py_ssize_t
    for row in range(rows):
        for column in columns:
            text: cython.p_const_char = cython.NULL
            start: cython.int = -1
            if type(column) is NumberCells:
                figures: NumberCells = column
                start = _spell(figures.numbers[row], figures.digits, spelt)
            if start >= 0:
                text, size = cython.address(spelt[start]), 20 - start
            else:
                cell = column[row]
                if type(cell) is str:
                    text = PyUnicode_AsUTF8AndSize(cell, cython.address(size))
                if text == cython.NULL or not _is_harmless(text, size):
                    cell = careful(cell)
                    text = PyUnicode_AsUTF8AndSize(cell, cython.address(size))
            if used + size >= len(lines):
                lines += bytes(size + 1 + used // 4)
            memcpy(PyByteArray_AS_STRING(lines) + used, text, size)
            PyByteArray_AS_STRING(lines)[used + size] = ord(",")
            used += size + 1
        PyByteArray_AS_STRING(lines)[used - 1] = ord("\n")
    del lines[used:]
    return lines


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_harmless(text: cython.p_const_char, size: cython.Py_ssize_t) -> cython.bint:
    """It needs no quotes, and it either starts as no formula does or is a negative decimal number."""
    at: cython.Py_ssize_t
    if text[0] == ord("-"):
        points: cython.int = 0
        for at in range(1, size):
            points += text[at] == ord(".")
            if points > 1 or not (ord("0") <= text[at] <= ord("9") or text[at] == ord(".")):
                return False
        return size > 1 + points
    for at in range(size):
        if text[at] in b',"\r\n':
            return False
    return text[0] not in b" \t=+@"
