"""Finds the dialect of a text file: its delimiter, its header and its first row of data."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import filterfalse, islice, zip_longest
from typing import NamedTuple

from firmware_bridge.errors import SpanwatchError
from firmware_bridge.files.columns import Column, column_from, tidy_unit
from firmware_bridge.files.text.values import are_bare_numbers, is_missing, is_value
from firmware_bridge.units import parse_unit

Row = list[str]
_DELIMITERS = "\t;,| "
_SAMPLE_ROWS = 20
_COMMENT = re.compile(r"\s*(#|//|%|```)")
starts_like_comment = re.compile(rf";|{_COMMENT.pattern}").match
"""Of a first cell. A whole line that starts with a semicolon may only have an empty one."""
_SUMMARY = re.compile(
    r"((grand|sub) ?)?(totals?|sum|summe|mean|average|avg|min(imum)?|max(imum)?|std ?dev):?", re.IGNORECASE
)
# No channel has these, but they show a row of units all the same.
_OTHER_UNIT = re.compile(r"[\[(].*|raw|m?bar|hpa|k?hz|%\s?rh|[dmyh]{2,4}[-/.:][dmyhs].*", re.IGNORECASE)


class Header(NamedTuple):
    columns: list[Column]
    """Empty if the file has no header."""
    first_data_row: int
    names_row: int | None = None
    """The row that the names were taken from, if they were looked for."""
    rows_passed_over: int = 0
    """Rows of numbers above the header, which belong to some other table."""


def split_line(line: str, delimiter: str) -> Row:
    if delimiter == " ":
        line = line.strip().replace("\t", " ")
    if '"' not in line:
        return line.split() if delimiter == " " else list(map(str.strip, line.split(delimiter)))
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def is_comment(row: Row) -> bool:
    return bool(row and starts_like_comment(row[0]) and not is_missing(row[0]))


def is_summary(row: Row) -> bool:
    """Whether the row sums up the others, as `Total,,12.5` does."""
    return _SUMMARY.fullmatch(next((cell for cell in row if cell), "")) is not None


def find_delimiter(lines: Sequence[str]) -> str:
    """Picks the delimiter that splits most lines into the most numbers. A space means any run of blanks."""
    if lines and (declared := re.fullmatch(r'"?sep=([^\w"])"?', lines[0].strip(" "), re.ASCII)):
        return declared[1]
    filled = [line for line in lines if line.strip() and not _COMMENT.match(line)]
    sample = filled[len(filled) // 2 :][:_SAMPLE_ROWS]
    if _is_one_named_column(filled):
        return ";"
    shares = dict.fromkeys(_DELIMITERS, -1.0)
    present = set(_DELIMITERS).intersection("".join(sample))
    if present <= {","} or (present == {",", " "} and _share_of_values(sample[:3], ",") == 1):
        return ","
    shares |= {delimiter: _share_of_values(sample, delimiter) for delimiter in present}
    best = max("\t;|", key=lambda delimiter: shares[delimiter])
    # Commas also sit inside numbers, so they must do clearly better than any other separator.
    comma_is_better = shares[","] > shares[best] + 0.4 or shares[","] == 1 > shares[best]
    if shares[best] >= 0 and not comma_is_better:
        return best
    return " " if shares[" "] > max(0.9, shares[","]) else ","


def _is_one_named_column(lines: list[str]) -> bool:
    """Whether the lines are one name above one column of numbers, which may have decimal commas."""
    is_name = bool(lines) and "," not in lines[0] and not is_value(lines[0])
    return is_name and all(re.fullmatch(r"[-+]?\d+(,\d+)?", line) for line in lines[1:])


def _share_of_values(lines: list[str], delimiter: str) -> float:
    """The share of the filled cells that are numbers or times, or -1 if most lines lack the delimiter."""
    rows = [row for line in lines if len(row := split_line(line, delimiter)) > 1]
    if not rows or len(rows) < len(lines) / 2:
        return -1
    values, words = map(sum, zip(*map(_count_cells, _columns(rows)), strict=True))
    return values / (values + words) if values + words else -1


def _columns(rows: list[Row]) -> Iterator[tuple[str, ...]]:
    return zip_longest(*rows, fillvalue="")


def _count_cells(cells: Sequence[str]) -> tuple[int, int]:
    """How many are numbers or times, and how many are words."""
    if are_bare_numbers(cells):
        return len(cells), 0
    values = sum(map(is_value, cells))
    return values, len(cells) - values - (sum(map(is_missing, cells)) if values < len(cells) else 0)


def _cell(row: Row, index: int) -> str:
    return row[index] if index < len(row) else ""


def _is_words(cell: str) -> bool:
    return not is_missing(cell) and not is_value(cell)


def _usual_width(rows: list[Row]) -> int:
    """The number of cells in the widest rows, ignoring the odd row in which two lines ran together."""
    return sorted(map(len, rows))[-1 - len(rows) // 5]


def _value_columns(rows: list[Row]) -> list[int]:
    """The columns that hold numbers or times well below any title."""
    sample = rows[len(rows) // 2 :][:_SAMPLE_ROWS]
    counts = islice(map(_count_cells, _columns(sample)), _usual_width(sample))
    return [index for index, (values, words) in enumerate(counts) if values >= max(1, words)]


def _first_data_row(rows: list[Row], value_columns: list[int]) -> int:
    def is_data(index: int) -> bool:
        cells = [_cell(rows[index], column) for column in value_columns]
        values, words = _count_cells(cells)
        return values > 0 and values >= words and not _is_words(cells[0]) and not is_comment(rows[index])

    def is_names(index: int) -> bool:
        return all(_is_words(_cell(rows[index], column)) for column in value_columns)

    def is_title(index: int) -> bool:
        """A number among the title rows is followed by names, not by more data."""
        later = range(index + 1, min(index + 12, len(rows) // 2 + 1))
        is_short = 2 * len(rows[index]) <= value_columns[-1] and index < len(rows) - 1
        return is_short or (bool(later) and not is_data(index + 1) and any(map(is_names, later)))

    return next((index for index in range(len(rows)) if is_data(index) and not is_title(index)), len(rows))


def _is_units(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    units = map(tidy_unit, filterfalse(_OTHER_UNIT.fullmatch, cells))
    known = len(cells) - sum(bool(unit) and not parse_unit(unit) for unit in units)
    return 2 * known >= len(cells)


def _uncommented(row: Row, delimiter: str) -> Row:
    if not is_comment(row):
        return row
    first = row[0].lstrip("#%/; ")
    return [first, *row[1:]] if first or delimiter != " " else row[1:]


def _names_row(above: list[Row], value_columns: list[int], delimiter: str) -> int | None:
    def named(index: int) -> int:
        row = _uncommented(above[index], delimiter)
        return sum(bool(_cell(row, column)) for column in value_columns)

    def has_units_below(index: int) -> bool:
        below = [_cell(row, at) for row in above[index + 1 : index + 2] for at in value_columns]
        return bool(below) and all(parse_unit(tidy_unit(cell)) for cell in below)

    def rank(index: int) -> tuple[bool, int, bool, int]:
        row = _uncommented(above[index], delimiter)
        words = len(set(filter(_is_words, (_cell(row, at) for at in value_columns))))
        return not is_comment(above[index]), words, has_units_below(index), index

    candidates = [
        index
        for index in range(len(above))
        if (index >= len(above) - 8 or has_units_below(index))  # a logger's settings may lie between
        and 2 * named(index) >= len(value_columns)
        and any(map(_is_words, above[index]))
        and not above[index][0].startswith(("```", "sep="))
        and not (index and _is_units(above[index]) and named(index - 1) >= max(1, named(index)))
    ]
    return candidates[0] if len(candidates) == 1 else max(candidates, key=rank, default=None)


def _later_header(rows: list[Row], start: int, value_columns: list[int], delimiter: str) -> int:
    """The row of names below a short table of events or settings that begins at `start`, or else 0."""
    top = _names_row(rows[:start], value_columns, delimiter)
    earlier = (
        set() if top is None or is_comment(rows[top]) else {_cell(rows[top], at) for at in value_columns}
    )
    found = 0
    for index in range(start + 1, len(rows) // 2):
        if len(value_columns) < 2 or not _is_words(_cell(rows[index], value_columns[0])):
            continue
        names = {_cell(rows[index], at) for at in value_columns}
        is_names = len(names) == len(value_columns) and all(map(_is_words, names))
        if not is_names or is_comment(rows[index]) or is_summary(rows[index]) or _is_units(rows[index]):
            continue
        above = [row for row in rows[start:index] if not is_comment(row)]
        alike = sum(_pattern(row) == _pattern(rows[-1 - len(rows) // 4]) for row in above)
        # Rows that look like samples are samples, unless they are few and had none of these names.
        is_other_table = not alike or (alike <= _SAMPLE_ROWS and names.isdisjoint(earlier))
        if not is_other_table:
            break
        found, start, earlier = index, index + 1, names
    return found


def _pattern(row: Row) -> list[bool]:
    return list(map(_is_words, row))


def find_header(rows: Sequence[Row], delimiter: str, where: object) -> Header:
    """Finds the names among any titles, settings and comments, and the units if they have their own row."""
    places = [index for index, row in enumerate(rows) if any(row) and not row[0].startswith("```")]
    filled = [rows[index] for index in places]
    if not filled:
        raise SpanwatchError(f"{where}: the file is empty.")
    body = [row for row in filled if not is_comment(row)] or filled
    value_columns = _value_columns(body)
    if not value_columns:
        width = Counter(map(len, body)).most_common(1)[0][0]
        fullest = max(range(len(filled)), key=lambda index: sum(map(bool, filled[index][:width])))
        return Header([column_from(cell) for cell in filled[fullest]], places[fullest] + 1)
    first = _first_data_row(filled, value_columns)
    later = _later_header(filled, first, value_columns, delimiter)
    start = later + _first_data_row(filled[later:], value_columns) if later else first
    top = later or _names_row(filled[:start], value_columns, delimiter)
    if top is None:
        start += _is_numbering(filled[start : start + 2])
        return Header([], places[start] if start < len(places) else len(rows))
    names = _uncommented(filled[top], delimiter)
    below = [_uncommented(row, delimiter) for row in filled[top + 1 : start]]
    units = next((row for row in below if _is_units(row) and not any(map(is_value, row))), [])
    if not units and top and all(parse_unit(tidy_unit(_cell(filled[top - 1], at))) for at in value_columns):
        units = filled[top - 1]
    # A first row with a word among its numbers is data all the same.
    while start > top + 1 and _is_dirty_data(filled[start - 1], value_columns):
        start -= 1
    if delimiter == " ":
        names = _rejoined(names, _usual_width(filled[start:] or [names]))
    columns = [column_from(name, _cell(units, index)) for index, name in enumerate(names)]
    passed_over = sum(is_value(row[0]) for row in filled[first:later])
    return Header(columns, places[start] if start < len(places) else len(rows), places[top], passed_over)


def _rejoined(words: Row, width: int) -> Row:
    """Rejoins a name such as `Time (s)`, which was split because blanks also separate the cells."""
    names: Row = []
    for word in words:
        if len(words) > width and names and word.startswith(("(", "[")):
            names[-1] += f" {word}"
        else:
            names.append(word)
    return names


def _is_dirty_data(row: Row, value_columns: list[int]) -> bool:
    cells = [_cell(row, column) for column in value_columns]
    if all(map(is_missing, cells)):
        return sum(cell not in ("", "-") for cell in cells) > 0
    has_digits = all(is_missing(cell) or re.search(r"\d", cell) for cell in cells)
    has_digits &= all(cells) or any(map(is_value, cells))
    return (has_digits or sum(map(is_value, cells)) >= sum(map(_is_words, cells))) and not (
        is_comment(row) or (_is_units(row) and not any(map(is_value, cells)))
    )


def _is_numbering(rows: list[Row]) -> bool:
    """Whether the first of two rows is `0,1,2`, the header that pandas gives unnamed columns."""
    if len(rows) < 2 or len(rows[0]) < 2 or not any("." in cell for cell in rows[1]):
        return False
    numbers = [cell for cell in rows[0] if cell]
    return numbers == [str(index) for index in range(len(numbers))]
