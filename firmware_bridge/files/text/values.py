"""Parses the value in one cell of text: a number, a time, nothing, or words."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, filterfalse

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.text.rows_kernel import IRREGULAR, RowParser
from firmware_bridge.files.text.stamp_kernel import DATE_ORDERS, StampReader

_MISSING = re.compile(r"|-+|[+-]?(nan|inf|infinity)|n/?a|n\.a\.|null|none|nat|#[a-z/0]+[!?]?", re.IGNORECASE)
_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eEdD][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[.,' ])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_BARE_LINES = re.compile(r"(?:[+-]?[0-9]+(?:[.,][0-9]*|)(?:[eE][+-]?[0-9]+|)\n)*")
_SIGNS_OF_NUMBERS = "0123456789.+-eE"
# Among lines of plain numbers: one whose point cannot group thousands, any with a point, and one such as 250.
_SURE_POINT = re.compile(r"^(?![+-]?[1-9]\d{0,2}\.\d{3}$).*\..*", re.MULTILINE)
_POINT = re.compile(r"^.*\..*", re.MULTILINE)
_HUNDREDS = re.compile(r"^[+-]?\d{3}$", re.MULTILINE)
_WORD_LETTER = re.compile(r"[a-cf-zA-CF-Z]")
_SIGN_TWICE = re.compile(r"[.,][0-9]{3}[.,]")
# Spellings of time that the compiled reader does not know, each with one that it does.
_RARE_STAMPS = [
    (re.compile(r"(\d{4})-?(\d\d)-?(\d\d)[T_ ](\d\d)[-:]?(\d\d)[-:]?(\d\d.*)"), r"\1-\2-\3 \4:\5:\6"),
    (re.compile(r"[A-Z][a-z]{2} ([A-Z][a-z]{2}) +(\d+) (\S+) (\d{4})"), r"\2-\1-\4 \3"),  # C's ctime
    (re.compile(r"['\[](\d[^\]]*)\]?"), r"\1"),
]
_remembered = lru_cache(maxsize=1024)  # finding a layout asks about the same cells many times
_STAMP_READERS = {order: StampReader(order) for order in DATE_ORDERS}


def _tidied(cell: str) -> str:
    text = cell.strip()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        text = text.replace("\u2212", "-").replace("\u2013", "-").replace("\u2019", "'")
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1]
    return "-" + text[:-1] if text.endswith("-") else text


@_remembered
def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(_tidied(cell)) is not None


@_remembered
def is_number(cell: str) -> bool:
    text = _tidied(cell)
    return bool(_PLAIN.fullmatch(text) or _GROUPED.fullmatch(text))


def are_bare_numbers(cells: Sequence[str]) -> bool:
    """Whether every cell is a bare number, so that the column need not be judged cell by cell."""
    lines = "\n".join(cells) + "\n"
    return _BARE_LINES.fullmatch(lines) is not None and lines.count("\n") == len(cells)


def number_like(cells: Iterable[str]) -> Iterator[str]:
    """Leaves out the cells that have a letter which no number has."""
    return filterfalse(_WORD_LETTER.search, cells)


def is_plain_number(cell: str) -> bool:
    """True of a number that any program reads: with a decimal point, and no grouping."""
    return _PLAIN_NUMBER.fullmatch(cell) is not None


def plain_column(cells: Sequence[str]) -> tuple[NDArray[np.float64], list[str]] | None:
    """Parses a column of numbers such as -1.5e3 and empty cells. Returns None if it holds anything else.

    It also gives the few cells from which `decimal_marks` learns as much as from all.
    """
    if cells[0].strip(_SIGNS_OF_NUMBERS):  # spares the joining of a column of words
        return None
    rows, text = len(cells), "\n".join(cells) + "\n"
    if (lines := text.encode()).translate(None, _SIGNS_OF_NUMBERS.encode()) != b"\n" * rows:
        return None
    values, status = np.empty((rows, 1)), np.empty(rows, np.uint8)
    parser = RowParser(",", [0], ".", 1, "dmy")
    parser.parse(lines, 0, values, np.empty(rows), np.empty(rows, np.longlong), status)
    if (status == IRREGULAR).any():
        return None
    if "." not in text:
        return values[:, 0], []
    telling = (
        [proof] if (proof := _SURE_POINT.search(text)) else [_POINT.search(text), _HUNDREDS.search(text)]
    )
    return values[:, 0], [each[0] for each in telling if each]


def is_ambiguous(cell: str) -> bool:
    """True of 1,234 and 1.234, where the mark may be a decimal one or group thousands."""
    text = _tidied(cell)
    return bool(_PLAIN.fullmatch(text) and _GROUPED.fullmatch(text))


def parse_number(cell: str, decimal_mark: str | None) -> float | None:
    """Returns the number, or NaN if it is missing.

    Returns None for words, and for a number such as 1,234 if `decimal_mark` is not known.
    """
    text = _tidied(cell)
    grouped = _GROUPED.fullmatch(text)
    if _PLAIN.fullmatch(text):
        if grouped and decimal_mark is None and "," in text:
            return None
        if grouped and grouped["group"] == (decimal_mark or "."):
            grouped = None
    elif not grouped:
        return math.nan if _MISSING.fullmatch(text) else None
    if grouped:
        text = text.replace(grouped["group"], "")
    value = float(text.replace(",", ".").lower().replace("d", "e"))
    return value if math.isfinite(value) else math.nan


def parse_stamp(cell: str, date_order: str = "dmy") -> float:
    """A date, a time of day or both, in seconds; NaN if the cell is none of those."""
    read = _STAMP_READERS[date_order].seconds
    seconds = read(text := cell.strip())
    if math.isnan(seconds) and len(text) > 7:
        for spelling, usual in _RARE_STAMPS:
            if match := spelling.fullmatch(text):
                return read(match.expand(usual))
    return seconds


@_remembered
def is_stamp(cell: str) -> bool:
    return not is_number(cell) and any(not math.isnan(parse_stamp(cell, order)) for order in ("dmy", "mdy"))


def is_value(cell: str) -> bool:
    return is_number(cell) or is_stamp(cell)


def _marks_proven_by(cell: str) -> set[str]:
    text = _tidied(cell)
    signs = {".", ","}.intersection(text)
    grouped = _GROUPED.fullmatch(text) if signs else None
    if not signs or bool(_PLAIN.fullmatch(text)) == bool(grouped):
        return set()
    return {".", ","} - {grouped["group"]} if grouped and grouped["group"] in signs else signs


def _proven_mark(cells: list[str]) -> str | None:
    """The decimal mark that most cells can only be read with."""
    joined = "\n".join(cells)
    signs = [sign for sign in ".," if sign in joined]
    if not signs and joined.isascii():
        return None
    proofs = chain.from_iterable(map(_marks_proven_by, cells))
    # With one sign, and never twice in a cell, the first proof settles it.
    if len(signs) == 1 and joined.isascii() and not _SIGN_TWICE.search(joined):
        return next(proofs, None)
    return next((mark for mark, _ in Counter(proofs).most_common(1)), None)


def _inferred_mark(cells: list[str], in_file: set[str], delimiter: str) -> str | None:
    """Infers the decimal mark of a column whose own cells could be read with either."""
    ambiguous = next(filter(is_ambiguous, cells), None)
    if ambiguous is None:
        # Semicolons are what spreadsheets write where the comma is decimal.
        return min(in_file) if len(in_file) == 1 else "," if delimiter == ";" and not in_file else None
    sign, other = ",." if "," in ambiguous else ".,"
    has_hundreds = any(re.fullmatch(r"[+-]?\d{3}", cell) for cell in cells)  # as beside 1,250
    if in_file == {sign}:
        return sign
    if in_file == {other}:
        return other if has_hundreds or sign == delimiter else None
    if sign == ",":
        return sign if delimiter == ";" else None
    return None if delimiter == ";" and has_hundreds else sign


def decimal_marks(columns: list[list[str]], delimiter: str) -> list[str | None]:
    """Each column's decimal mark, from its own cells or else the other columns. None means unknown."""
    proven = list(map(_proven_mark, columns))
    in_file = set(filter(None, proven))
    return [
        own or _inferred_mark(cells, in_file, delimiter) for cells, own in zip(columns, proven, strict=True)
    ]


def ambiguity_error(cell: str, where: object) -> SpanwatchError:
    return SpanwatchError(
        f'{where}: "{cell}" could be a decimal or a number of thousands. '
        "Save the file with decimal points and no thousands separators, or as .xlsx."
    )
