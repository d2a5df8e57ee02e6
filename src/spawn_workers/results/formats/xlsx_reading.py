"""Reads the sheet of an xlsx result, or refuses a workbook that would lose formulas or sheets if it were rewritten."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from ...apify_api.runs import Json
from .tables import as_row, cell_text

NUMBER_MAX = 10**15
"""Excel keeps 15 digits, so a greater number is written as text."""

_SHEET_PART = re.compile(r'xl[/\\]worksheets[/\\][^/\\]+', re.IGNORECASE)
# `xm:f` is the formula of a format or a drop-down list, and not of a cell.
_FORMULA_TAG = re.compile(rb'<(?:f|(?!xm:)\w++:f)[\s/>]')
_CHUNK_BYTES = 2**20
_TAG_BYTES_MAX = 100


def read(path: Path) -> Iterator[Json]:
    values = records(path)
    columns = list(map(cell_text, next(values, [])))
    return (as_row(columns, list(map(cell_text, record))) for record in values)


def records(path: Path) -> Iterator[list[Any]]:
    """Yield the values of each record that is not blank. Raises `ValueError` if a copy of them would lose any work."""
    sheet = _only_sheet(path)
    if not sheet.start:
        return
    margin = [''] * sheet.start[1]  # The library leaves out the empty columns before the first value.
    for cells in sheet.iter_rows(preserve_errors=True):
        values = [cell if type(cell) is str else _value(cell) for cell in cells]
        while values and values[-1] == '':
            values.pop()
        if values:
            yield margin + values


def _only_sheet(path: Path) -> CalamineSheet:
    try:
        with ZipFile(path) as archive, CalamineWorkbook.from_path(path) as book:
            if len(book.sheet_names) != 1:
                raise ValueError('it has several sheets, and only one would be kept')
            for name in filter(_SHEET_PART.fullmatch, archive.namelist()):
                with archive.open(name) as part:
                    if _has_formula(part):
                        raise ValueError('it has formulas, which would not be kept')
            return book.get_sheet_by_index(0, load_merged_cells=False)
    except (BadZipFile, CalamineError, EOFError, RuntimeError, zlib.error) as error:
        if 'limit exceeded' in str(error):
            raise ValueError('its rows and columns span too many cells') from None
        raise ValueError('it is not an xlsx workbook') from None


def _has_formula(part: IO[bytes]) -> bool:
    """Search a sheet's XML, since the library gives a formula's last result and no sign of the formula."""
    text = b''
    while chunk := part.read(_CHUNK_BYTES):
        if _FORMULA_TAG.search(text := text[-_TAG_BYTES_MAX:] + chunk):
            return True
    return False


def _value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < NUMBER_MAX:
        return int(cell)
    return cell.value if isinstance(cell, CellError) else cell
