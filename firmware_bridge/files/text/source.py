"""The bytes of a text table, whether it is saved plain, gzipped or as a spreadsheet."""

import csv
import datetime
import io
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from firmware_bridge.errors import SpanwatchError, did_you_mean
from firmware_bridge.extras import needs_extra
from firmware_bridge.files.library_errors import library_errors

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_log = logging.getLogger(__name__)


class TextSource:
    """Can be opened any number of times."""

    def __init__(self, path: Path, sheet: str | None = None) -> None:
        self.path = path
        self.is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
        self._folder = tempfile.TemporaryDirectory() if self.is_workbook else None
        self._text_path = Path(self._folder.name, "sheet.tsv") if self._folder else path
        if self.is_workbook:
            with library_errors(path, "an Excel workbook"):
                _export_sheet(path, sheet, self._text_path)

    def __del__(self) -> None:
        if self._folder:
            self._folder.cleanup()

    @contextmanager
    def open(self) -> Iterator[IO[bytes] | io.BufferedIOBase]:
        if self.path.suffix.lower() != ".gz":
            with self._text_path.open("rb") as file:
                yield file
            return
        import gzip

        with library_errors(self.path, "gzip"), gzip.open(self.path) as unzipped:
            yield unzipped

    def refuse_binary(self, data: bytes) -> None:
        if b"\0" in data[:16]:
            raise SpanwatchError(
                f"{self.path}: this is not UTF-8 text, and its extension names no other format that can be "
                'read. If it is UTF-16 or a spreadsheet, save it as "CSV UTF-8" or .xlsx.'
            )


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    return "" if value is None else " ".join(str(value).split("\n")).replace("\r", "")


def _holds_numbers(sheet: Any) -> bool:
    rows = sheet.iter_rows(max_row=200, values_only=True)
    return any(isinstance(value, int | float) for row in rows for value in row)


def _export_sheet(path: Path, name: str | None, target: Path) -> None:
    with needs_extra("formats"):
        import openpyxl

    with path.open("rb") as file, target.open("w", encoding="utf-8", newline="") as out:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        if name is None:
            titles = [sheet.title for sheet in book if _holds_numbers(sheet)] or book.sheetnames[:1]
            name = titles[0]
            if len(titles) > 1:
                _log.warning('%s: reading sheet "%s", not %s.', path, name, ", ".join(titles[1:]))
        if name not in book.sheetnames:
            raise SpanwatchError(f'{path}: there is no sheet "{name}".{did_you_mean(name, book.sheetnames)}')
        sheet = book[name]
        width = min(sheet.max_column or 0, 4096)
        sheet.reset_dimensions()  # some writers state them wrongly
        writer = csv.writer(out, delimiter="\t")
        for row in sheet.iter_rows(values_only=True):
            writer.writerow([*map(_cell_text, row), *[""] * (width - len(row))])
