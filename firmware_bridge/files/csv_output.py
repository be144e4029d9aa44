"""Writes tables as CSV that a spreadsheet can open safely."""

import math
import numbers
import re
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import IO

from firmware_bridge.files.cells_kernel import NumberCells, csv_lines
from firmware_bridge.files.text.values import is_plain_number

_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def _safe_cell(value: object) -> str:
    if value is None or (isinstance(value, numbers.Real) and math.isnan(value)):
        return ""
    text = str(value)
    is_formula = text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) and text.strip("- ")
    return "'" + text if is_formula and not is_plain_number(text) and text != "-inf" else text


def _csv_cell(value: object) -> str:
    text = _safe_cell(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def csv_rows(columns: Iterable[Sequence[object] | NumberCells]) -> bytearray:
    """As UTF-8. NaN and None are empty cells, and text that looks like a formula gets an apostrophe."""
    return csv_lines(list(columns), _csv_cell)


def csv_header(headers: Sequence[str]) -> bytearray:
    return csv_rows([each] for each in headers)


def write_table(
    target: IO[str] | str | PathLike[str], headers: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    content = csv_header(headers) + csv_rows(zip(*rows, strict=True))
    if isinstance(target, str | PathLike):
        Path(target).write_bytes(content)
    else:
        target.write(content.decode())
