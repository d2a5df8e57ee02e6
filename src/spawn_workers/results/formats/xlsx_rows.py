"""Writes rows as an Excel sheet in which text stays text, and reads them back."""

import itertools
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

from ...apify_api.runs import Json
from .json_rows import RowsToWrite
from .tables import Table, as_row, cell_text

ROWS_MAX = 1_048_576
COLUMNS_MAX = 16_384
CELL_CHARS_MAX = 32_767
NUMBER_MAX = 10**15
"""Excel keeps 15 digits, so a greater number is written as text."""

# A workbook spells what XML cannot hold as `_x001B_`, and so has to spell out text that looks like that too.
_UNWRITABLE = re.compile('[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})')
_ESCAPED = re.compile('_x([0-9A-Fa-f]{4})_')


def read(path: Path) -> Iterator[Json]:
    records = (list(map(cell_text, values)) for values in _records(path))
    columns = next(records, [])
    return (as_row(columns, cells) for cells in records)


def write(file: BinaryIO, old: Path | None, rows: RowsToWrite) -> None:
    """Write the records of `old`, and then the rows. Raises `ValueError` past a sheet's limits."""
    from openpyxl import Workbook  # noqa: PLC0415 - it is slow to import
    from openpyxl.cell import WriteOnlyCell  # noqa: PLC0415

    records = _records(old) if old else iter(())
    table = Table(list(map(cell_text, next(records, []))), rows)
    if len(table.columns) > COLUMNS_MAX:
        raise ValueError(f'the rows have {len(table.columns):,} fields, and a sheet holds {COLUMNS_MAX:,} columns')
    book = Workbook(write_only=True)
    sheet = book.create_sheet('Rows')
    sheet.freeze_panes = 'A2'

    def cell(column: str, value: Any) -> Any:
        if not isinstance(value, str | int | float | dict | list) or isinstance(value, bool):
            return value
        text = _UNWRITABLE.sub(lambda match: f'_x{ord(match[0]):04X}_', cell_text(value))
        if len(text.encode('utf-16-le')) > 2 * CELL_CHARS_MAX:
            raise ValueError(f'a value of "{column[:100]}" is longer than the {CELL_CHARS_MAX:,} characters of a cell')
        made = WriteOnlyCell(sheet, text)
        # Left to guess the type, openpyxl would make `=1+1` a formula and `#N/A` an error.
        made.data_type = 'n' if isinstance(value, int | float) and abs(value) < NUMBER_MAX else 's'
        return made

    try:
        for number, values in enumerate(itertools.chain([table.columns], records, table.records()), 1):
            if number > ROWS_MAX:
                raise ValueError(f'a sheet holds {ROWS_MAX - 1:,} rows under its header')
            sheet.append(list(map(cell, table.columns, values)))
    finally:
        book.save(file)  # Only this removes the sheet's temporary file.


def _records(path: Path) -> Iterator[list[Any]]:
    """Yield the values of each record that is not blank. Raises `ValueError` if a copy of them would lose any work."""
    from openpyxl import load_workbook  # noqa: PLC0415

    try:
        with path.open('rb') as file, closing(load_workbook(file, read_only=True)) as book:
            if len(book.sheetnames) != 1:
                raise ValueError('it has several sheets, and only one would be kept')
            sheet: Any = book.worksheets[0]
            sheet.reset_dimensions()  # Some programs state them wrongly.
            for cells in sheet.iter_rows():
                if any(cell.data_type == 'f' for cell in cells):
                    raise ValueError('it has formulas, which would not be kept')
                if any(cell.value is not None for cell in cells):
                    yield [_unescaped(cell.value) for cell in cells]
    except (BadZipFile, LookupError, SyntaxError):
        raise ValueError('it is not an xlsx workbook') from None


def _unescaped(value: Any) -> Any:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value) if isinstance(value, str) else value
