"""Writes rows as an Excel sheet in which text stays text."""

import itertools
import re
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, time, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO
from zipfile import ZipFile

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.utility import xl_rowcol_to_cell
from xlsxwriter.worksheet import Worksheet

from .json_rows import RowsToWrite
from .tables import Changes, Table, as_row, cell_text
from .xlsx_reading import NUMBER_MAX, records

ROWS_MAX = 1_048_576
COLUMNS_MAX = 16_384
CELL_CHARS_MAX = 32_767
"""Excel counts UTF-16 units, so an emoji takes two."""
CUT_MARK = '… [cut]'

_TIME_FORMATS = {datetime: 'yyyy-mm-dd h:mm:ss', date: 'yyyy-mm-dd', time: 'h:mm:ss', timedelta: '[h]:mm:ss'}
"""For cells that the user has put into the old sheet."""

# A workbook spells what XML cannot hold as `_x001B_`, and so has to spell out text that looks like that too.
_UNWRITABLE = re.compile('[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})')


class _Sheet(Worksheet):  # type: ignore[misc]
    @staticmethod
    def _escape_control_characters(text: str | int) -> str | int:
        """The library's own method fails at a lone surrogate, and garbles text such as `_x0041_x0042_`."""
        if not isinstance(text, str) or (text.isprintable() and '_x' not in text):
            return text
        return _UNWRITABLE.sub(lambda match: f'_x{ord(match[0]):04X}_', text)


class _ExactFloat(float):
    """A number that is written with all its digits. The library asks for 16, and a float can need 17."""

    def __format__(self, _: str) -> str:
        return repr(self)


def write(file: BinaryIO, old: Path | None, rows: RowsToWrite) -> Changes:
    """Write the records of `old`, and then the rows. Raises `ValueError` if a sheet has too few rows or columns."""
    kept = records(old) if old else iter(())
    table = Table(list(map(cell_text, next(kept, []))), rows)
    if len(table.columns) > COLUMNS_MAX:
        raise ValueError(f'the rows have {len(table.columns):,} fields, and a sheet holds {COLUMNS_MAX:,} columns')
    if drops := rows.drops:
        kept = (values for values in kept if not drops(as_row(table.columns, list(map(cell_text, values)))))
    new = itertools.chain.from_iterable(zip(*batch, strict=True) for batch in table.batches())
    with _workbook(file) as book:
        return Changes(cut_cells=_fill(book, table.columns, itertools.chain([table.columns], kept, new)))


def _fill(book: Workbook, columns: Sequence[str], lines: Iterable[Sequence[Any]]) -> list[str]:
    """Put the lines into a new sheet, and return the cells that were cut."""
    sheet = book.add_worksheet('Rows', _Sheet)
    sheet.freeze_panes(1, 0)
    time_formats = {kind: book.add_format({'num_format': code}) for kind, code in _TIME_FORMATS.items()}
    cut_cells = []
    for row, values in enumerate(lines):
        if row >= ROWS_MAX:
            raise ValueError(f'a sheet holds {ROWS_MAX - 1:,} rows under its header')
        for column, value in enumerate(values):
            kind = type(value)
            if kind is bool:
                sheet.write_boolean(row, column, value)
            elif kind in (int, float) and abs(value) < NUMBER_MAX:
                sheet.write_number(row, column, value if kind is int else _ExactFloat(value))
            elif kind in time_formats:
                sheet.write_datetime(row, column, value, time_formats[kind])
            elif text := value if kind is str else cell_text(value):
                if len(text) > CELL_CHARS_MAX // 2 and (cut := _cut(text)):
                    text = cut
                    title = columns[column][:100] if column < len(columns) else ''
                    cut_cells.append(f'{xl_rowcol_to_cell(row, column)} ({title})')
                sheet.write_string(row, column, text)
    return cut_cells


def _cut(text: str) -> str | None:
    """Return as much of a text as a cell holds, ending in `CUT_MARK`, or None if all of it fits."""
    units = text[: CELL_CHARS_MAX + 1].encode('utf-16-le', 'surrogatepass')
    if len(units) <= 2 * CELL_CHARS_MAX:
        return None
    return units[: 2 * (CELL_CHARS_MAX - len(CUT_MARK))].decode('utf-16-le', 'ignore') + CUT_MARK


@contextmanager
def _workbook(file: BinaryIO) -> Iterator[Workbook]:
    """Yield a workbook that keeps its rows on disk, and save it unless the block fails."""
    with TemporaryDirectory() as folder:
        book = Workbook(file, {'constant_memory': True, 'tmpdir': folder, 'use_zip64': True})
        try:
            yield book
            book.close()
        except BaseException as error:  # noqa: BLE001 - it is raised again, unwrapped
            cause = error.args[0] if isinstance(error, FileCreateError) else error
            _close_leftovers(book, cause)
            raise cause from None


def _close_leftovers(book: Workbook, error: BaseException) -> None:
    """Close the files that the library leaves open when it fails. They would print errors once they are collected."""
    variables = (value for frame, _ in traceback.walk_tb(error.__traceback__) for value in frame.f_locals.values())
    archives = [value for value in variables if isinstance(value, ZipFile)]
    for file in (*archives, *(file for sheet in book.worksheets() for file in (sheet.fh, sheet.row_data_fh))):
        with suppress(OSError, ValueError):
            file.close()
