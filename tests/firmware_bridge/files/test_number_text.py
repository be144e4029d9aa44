"""The compiled reading and spelling of numbers, against Python's own."""

import csv
import io
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.files.cells_kernel import NumberCells
from firmware_bridge.files.csv_output import csv_rows
from firmware_bridge.files.text.values import plain_column

CHANCE = np.random.default_rng(0)
NUMBERS = CHANCE.normal(size=20_000) * 10.0 ** CHANCE.integers(-50, 22, 20_000)


@pytest.mark.parametrize("spelling", ["{!r}", "{:.16g}", "{:.18e}", "{:.19e}", "{:.24f}"])
def test_long_numbers_are_read_to_the_nearest_double(spelling):
    cells = [spelling.format(each) for each in NUMBERS[np.abs(NUMBERS) < 1e15].tolist()]
    assert plain_column(cells)[0].tolist() == list(map(float, cells))


def test_so_are_those_at_and_beside_the_middle_of_two_doubles():
    lows = CHANCE.uniform(1, 10, 5000) * 10.0 ** CHANCE.integers(-6, 18, 5000)
    middles = [(Decimal(low) + Decimal(math.nextafter(low, math.inf))) / 2 for low in lows.tolist()]
    cells = [f"{each:.18e}" for each in middles] + ["9007199254740993", "4503599627370497.5", "0" * 17]
    assert plain_column(cells)[0].tolist() == list(map(float, cells))


@pytest.mark.parametrize("digits", [1, 6, 7, 9])
def test_numbers_are_spelt_as_printf_spells_them(digits):
    usual = CHANCE.normal(size=5000) * 10.0 ** CHANCE.integers(-5, 10, 5000)
    edges = np.outer(10.0 ** np.arange(-6, 11), [1, 1 - 1e-16, 0.9999995, 0.99999949, 1.234565, 0.15, 0.25])
    numbers = np.concatenate([usual, usual.round(3), edges.ravel(), [0, -0.0, np.inf, -np.inf, 1e-300]])
    cells, expected = (
        NumberCells(np.append(numbers, np.nan), digits),
        [f"{each:.{digits}g}" for each in numbers],
    )
    assert list(cells) == csv_rows([cells]).decode().splitlines() == [*expected, ""]


@given(st.lists(st.text('-+=@ \t\r\n,".1aµ', max_size=5), min_size=1))
def test_any_text_comes_back_and_none_as_a_formula(cells):
    rows = list(csv.reader(io.StringIO(csv_rows([cells, cells]).decode(), newline="")))
    assert [[each.removeprefix("'") for each in row] for row in rows] == [[each, each] for each in cells]
    for cell, _ in rows:
        if cell.lstrip(" ").startswith(("=", "+", "-", "@")) and cell.strip("- "):
            assert math.isfinite(float(cell))
