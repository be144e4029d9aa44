"""Small tables of tests or members, read whole from CSV, TSV or xlsx."""

import csv
import io
from collections import Counter
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.arrays import Floats
from firmware_bridge.errors import SpanwatchError, did_you_mean
from firmware_bridge.files.archives import stored_files
from firmware_bridge.files.columns import Column, find_column
from firmware_bridge.files.quantities import Match, Quantity, find_quantity, quantity_in, unit_factor
from firmware_bridge.files.text.dialect import (
    Row,
    find_delimiter,
    find_header,
    is_comment,
    is_summary,
    starts_like_comment,
)
from firmware_bridge.files.text.source import TextSource
from firmware_bridge.files.text.values import (
    ambiguity_error,
    decimal_marks,
    is_ambiguous,
    is_missing,
    is_number,
    is_plain_number,
    number_like,
    parse_number,
    plain_column,
)
from firmware_bridge.files.unread_formats import refuse_unread_format

MAX_TABLE_BYTES = 256 << 20
_HEAD_ROWS = 400


class Table:
    """Cells as text. A column is given by its index, or by its name in any letter case and spacing."""

    def __init__(
        self, path: Path, columns: list[Column], cells: list[list[str]], lines: list[int], delimiter: str
    ) -> None:
        """`cells` are column by column."""
        self.path = path
        self.columns = columns
        self.headers = [column.header for column in columns]
        self.names = [column.name for column in columns]
        self.units = [column.unit for column in columns]
        self._cells = cells
        self.lines = lines
        """The line, or spreadsheet row, on which each row starts."""
        plain = list(map(plain_column, cells))
        telling = [
            parsed[1] if parsed else list(number_like(dict.fromkeys(column)))
            for column, parsed in zip(cells, plain, strict=True)
        ]
        self._has_only_words = [not parsed and not told for parsed, told in zip(plain, telling, strict=True)]
        self._marks = decimal_marks(telling, delimiter)
        self._plain = [
            parsed[0] if parsed and (mark == "." or not parsed[1]) else None
            for parsed, mark in zip(plain, self._marks, strict=True)
        ]
        """The numbers of each column that needs no second look."""

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> int | None:
        return find_column(self.columns, name, self.path)

    def index(self, column: str | int) -> int:
        found = self.find(column) if isinstance(column, str) else column
        if found is None:
            hint = did_you_mean(str(column), self.headers)
            raise SpanwatchError(f'{self.path}: there is no column "{column}".{hint}')
        return found

    def text(self, column: str | int) -> list[str]:
        return self._cells[self.index(column)].copy()

    def is_numeric(self, column: str | int) -> bool:
        """True if most of the cells that are filled hold numbers."""
        if self._plain[self.index(column)] is not None:
            return any(self.text(column))
        if self._has_only_words[self.index(column)]:
            return False
        counts = Counter(self.text(column))
        numbers = sum(counts[cell] for cell in number_like(counts) if is_number(cell))
        return numbers > 0 and 2 * numbers > sum(counts[cell] for cell in counts if not is_missing(cell))

    def locate(self, quantity: Quantity) -> Match | None:
        return find_quantity(self.columns, quantity, self.path)

    def numbers(self, column: str | int, unit: str | None = None) -> Floats:
        """Gives NaN for an empty cell. With a `unit`, the header's own unit is converted to it or refused."""
        if unit and isinstance(column, str) and (match := self.locate(Quantity(column, unit))):
            return self.converted(match, unit)
        index = self.index(column)
        return self.converted(Match(index, self.units[index]), unit or "")

    def numbers_like(self, trained: Column) -> Floats:
        """Finds another table's column in this one, and gives its numbers in that table's unit."""
        quantity = quantity_in(trained)
        if trained.header in self.headers or not (match := self.locate(quantity)):
            return self.numbers(self.index(trained.header), quantity.unit)
        return self.converted(match, quantity.unit)

    def converted(self, match: Match, unit: str, advice: str = "") -> Floats:
        """The matched column's numbers in `unit`. `advice` ends the error if they cannot be converted."""
        index = match.position
        if (factor := unit_factor(match.unit, unit)) is None:
            raise SpanwatchError(
                f'{self.path}: column "{self.headers[index]}" must be in {unit}, not {match.unit}. '
                + (advice or f'If it is in {unit}, end its header with "[{unit}]".')
            )
        plain = self._plain[index]
        cells = [self._number(row, index) for row in range(len(self))] if plain is None else plain
        return np.asarray(cells) * factor

    def plain_text(self, index: int) -> list[str]:
        """A column with every number spelt with a decimal point and no grouping, to be written again."""
        cells, mark = self._cells[index], self._marks[index]
        if self._plain[index] is not None or not self.is_numeric(index):
            return cells
        respelt = {}
        for cell in set(cells):
            is_plain = is_plain_number(cell) and not (mark == "," and "." in cell)
            if not is_plain and is_number(cell) and (value := parse_number(cell, mark)) is not None:
                respelt[cell] = repr(value).removesuffix(".0")
        return list(map(respelt.get, cells, cells))

    def _number(self, row: int, index: int) -> float:
        cell, mark = self._cells[index][row], self._marks[index]
        is_undecided = mark is None and is_ambiguous(cell)
        if not is_undecided and (value := parse_number(cell, mark)) is not None:
            return value
        where = f'{self.path} line {self.lines[row]}, column "{self.headers[index]}"'
        raise (
            ambiguity_error(cell, where)
            if is_undecided
            else SpanwatchError(f'{where}: "{cell}" is not a number.')
        )


def read_table(path: str | PathLike[str], sheet: str | None = None) -> Table:
    """Reads a whole table of tests or members. Titles, comments, empty rows and totals are left out.

    Each column keeps the unit that its header states. `Table.numbers` converts it to another.

    Args:
        path: A CSV, TSV or xlsx file, which may be zipped or gzipped. It may unpack to at most 256 MiB.
        sheet: The name of a workbook's sheet. By default, the first sheet that holds numbers.
    """
    file, *others = stored_files(Path(path))
    if others:
        raise SpanwatchError(
            f"{path}: the archive holds {len(others) + 1} files. Unpack the one that you want."
        )
    refuse_unread_format(file, file.start())
    source = TextSource(file, sheet, MAX_TABLE_BYTES)
    text = source.whole_text()
    delimiter = "\t" if source.is_workbook else find_delimiter(text[: 1 << 18].splitlines()[:_HEAD_ROWS])
    if delimiter != " ":  # text pasted from a page would otherwise make two studies of one
        text = text.replace("\xa0", " ")
    rows = _Rows(text, delimiter, path)
    header = find_header([rows[index] for index in range(min(len(rows), _HEAD_ROWS))], delimiter, path)
    columns = header.columns
    if not columns:
        raise SpanwatchError(f"{path}: no row of column names was found above the numbers.")
    headers = [column.header for column in columns]
    kept = _records(rows, header.first_data_row, headers)
    if not len(kept):
        raise SpanwatchError(f"{path}: there are no rows of data below the header.")
    width, widths = len(columns), rows.widths[kept]
    if delimiter == " " and widths.max() < width:
        raise SpanwatchError(
            f"{path}: the header has {width} words, but the rows have {widths.max()} cells. Put quotes "
            "around a name that holds a blank, or save the file with commas or tabs between the cells."
        )
    for index in kept[widths > width].tolist():
        if any(rows[index][width:]) and not source.is_workbook:
            raise SpanwatchError(
                f"{path} line {rows.lines[index]}: it has {len(rows[index])} cells, but the header has "
                f"{width}. Put quotes around a cell that holds the separator."
            )
    cells = [rows.column(kept, at) for at in range(width)]
    used = [at for at, header in enumerate(headers) if header or any(cells[at])]
    columns, cells = [columns[at] for at in used], [cells[at] for at in used]
    return Table(source.path, columns, cells, rows.lines[kept].tolist(), delimiter)


class _Rows:
    """Stripped cells in one array, since a list for each of many rows keeps the garbage collector busy."""

    def __init__(self, text: str, delimiter: str, path: object) -> None:
        source: Iterable[str] = io.StringIO(text, newline="")
        if delimiter == " ":
            source = (line.strip().replace("\t", " ") for line in source)
        reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
        cells: list[str] = []
        ends, lines = [0], [0]
        try:
            for row in reader:
                cells += row
                ends.append(len(cells))
                if (line := reader.line_num) - lines[-1] > 1 and any(
                    cell.count("\n") > 1 and cell.count(delimiter) >= 2 * ends[1] > 2 for cell in row
                ):
                    raise csv.Error("a quote is opened and not closed")
                lines.append(line)
        except csv.Error as error:
            raise SpanwatchError(f"{path} line {lines[-1] + 1}: {error}.") from error
        cells.append("")  # for rows that are too short
        self._cells = np.fromiter(map(str.strip, cells), object, len(cells))
        self._starts = np.array(ends)
        self.widths = np.diff(self._starts)
        self.lines = np.array(lines[:-1]) + 1
        """The line on which each row starts."""

    def __len__(self) -> int:
        return len(self.widths)

    def __getitem__(self, index: int) -> Row:
        return self._cells[self._starts[index] : self._starts[index + 1]].tolist()

    def column(self, rows: NDArray[np.intp], at: int) -> list[str]:
        return self._cells[np.where(at < self.widths[rows], self._starts[rows] + at, -1)].tolist()


def _records(rows: _Rows, start: int, headers: list[str]) -> NDArray[np.intp]:
    """The rows from `start` on that are not empty, a note, the header again or a total at the end."""
    kept = np.arange(start, len(rows))
    firsts = rows.column(kept, 0)
    # Only such a first cell can begin a row that is no record.
    distinct = set(firsts)
    if odd := (distinct & {"", headers[0]}).union(filter(starts_like_comment, distinct)):
        suspects = [at for at, cell in enumerate(firsts) if cell in odd]
        kept = np.delete(kept, [at for at in suspects if not _is_record(rows[start + at], headers)])

    def is_total(index: int) -> bool:
        return is_summary(rows[index])

    if len(kept) and is_total(kept[-1]) and not any(map(is_total, kept[:-3])):
        while len(kept) and is_total(kept[-1]):
            kept = kept[:-1]
    return kept


def _is_record(row: Row, headers: list[str]) -> bool:
    # "#3" may be a specimen.
    is_note = is_comment(row) and sum(map(is_number, row)) < max(1, len(headers) // 2)
    return any(row) and not is_note and row != headers
