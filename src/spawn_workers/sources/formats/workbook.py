"""Reads the visible sheets of an xlsx workbook.

calamine is fast, but holds a sheet as a full grid with a copy of each text, and shows no formulas or number formats.
So it gets the sheets that are known to fit. Any other is streamed, with its texts in a scratch database.
"""

# ruff: noqa: PLC0415 - openpyxl is slow to import, and a sheet that calamine reads seldom needs it.

import io
import posixpath
import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from decimal import Decimal
from functools import cache, cached_property, lru_cache, partial, reduce
from itertools import islice
from string import ascii_uppercase
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from ...errors import JobError
from ...scratch import ScratchDatabase
from .. import limits
from ..headers import Cells
from ..options import Options
from ..rows import Row
from ..tables import Hyperlink, Sheets, read_sheets
from ..urls import full_url, trim
from .elements import Element, name_of, read_elements

_STYLES_MAX = 65_536  # This and the next are Excel's own limits.
_FORMAT_CHARS_MAX = 255
_GRID_CELL_BYTES = 32
_HYPERLINK_FORMULA = re.compile(r'\s*HYPERLINK\(\s*"((?:[^"]|"")*+)"\s*[,;)]', re.IGNORECASE)
_CELL = re.compile(rb'c(?<=[<:]c)[\s>]')
_USUAL_CELL = re.compile(rb'<c r="([A-Z]{1,3}\d{1,7})"')
_TEXT_ID = re.compile(rb' t="s"><v>(\d+)<')
_STYLE_OF_EXTREME_NUMBER = re.compile(rb' s="(\d+)"(?: t="n")?>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>(?:-|\d{7}|[\d.]+[eE])')
_LOST_BY_CALAMINE = (  # Links in formulas, formulas that were never calculated, and numbers too long for a float.
    re.compile(rb'\((?<=(?i:HYPERLINK)\()'),
    re.compile(rb'<(?:/f>|f [^>]*/>)(?!<v>[^<])'),
    re.compile(rb'<v>-?\d{16}'),
)
_LINK_QUERY = 'SELECT last_row, url FROM links WHERE col = ? AND row <= ? ORDER BY row DESC LIMIT 1'
_SCHEMA = """
    CREATE TABLE texts (id INTEGER PRIMARY KEY, text TEXT);
    CREATE TABLE targets (id TEXT PRIMARY KEY, url TEXT);
    CREATE TABLE links (col INTEGER, row INTEGER, last_row INTEGER, url TEXT, PRIMARY KEY (col, row));
"""


def read_workbook(stream: io.BufferedIOBase, source: str, options: Options) -> Iterator[Row]:
    """Read every visible sheet that has items. A zip file is read from its end, so it is copied to disk first."""
    too_large = JobError(f'{source} is too large for a workbook. Save the sheet as "CSV UTF-8", which may be larger.')
    scratch = ScratchDatabase(_SCHEMA, cache_kib=limits.SCRATCH_CACHE_KIB, bytes_max=limits.SCRATCH_BYTES_MAX)
    with TemporaryFile() as file, closing(scratch):
        while chunk := stream.read(limits.CHUNK_BYTES):
            file.write(chunk)
            if file.tell() > limits.WORKBOOK_BYTES_MAX:
                raise too_large
        bytes_max = min(limits.WORKBOOK_UNPACKED_BYTES_MAX, limits.unpacked_bytes_max(file.tell()))
        try:
            with ZipFile(file) as archive:
                if sum(part.file_size for part in archive.infolist()) > bytes_max:
                    raise too_large
                workbook = _Workbook(file, archive, scratch, bytes_max, plain=options.plain)
                yield from read_sheets(workbook.sheets, source, options)
        except (sqlite3.OperationalError, OverflowError):
            raise too_large from None
        except (BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError):
            raise JobError(
                f'{source} is damaged, or is not an xlsx workbook. Save it as xlsx or "CSV UTF-8".'
            ) from None


class _Workbook:
    """An open xlsx file. Reading more than `chars_max` characters of cells raises `OverflowError`."""

    def __init__(
        self, file: IO[bytes], archive: ZipFile, scratch: sqlite3.Connection, chars_max: int, *, plain: bool
    ) -> None:
        self._file = file
        self._chars_left = chars_max
        self._plain = plain
        self._archive = archive
        self._scratch = scratch
        self._counts_from_1904 = False
        self._texts_part = self._styles_part = ''
        self._has_stored_texts = False
        self._loaded = lru_cache(1)(self._load)
        self.sheets: Sheets = {}

        parts = {}
        for key, kind, target in self._relations('xl/workbook.xml'):
            parts[key] = posixpath.normpath(posixpath.join('/xl', target)).lstrip('/')
            if kind == 'sharedStrings':
                self._texts_part = parts[key]
            elif kind == 'styles':
                self._styles_part = parts[key]
        for element in self._elements('xl/workbook.xml', 'workbookPr', 'sheet'):
            if element.get('date1904') in {'1', 'true'}:
                self._counts_from_1904 = True
            if name_of(element) == 'sheet' and element.get('state', 'visible') == 'visible':
                name = element.get('name', '')
                self.sheets[name] = partial(self._rows, name, parts[_relation_id(element)])

    def _rows(self, name: str, part: str) -> Iterator[tuple[int, Cells]]:
        sheet = self._loaded(name, part)
        return self._loaded_rows(sheet) if sheet else self._streamed_rows(part)

    def _load(self, name: str, part: str) -> CalamineSheet | None:
        """Return the sheet as calamine reads it, unless that would lose something or take too much memory."""
        is_small = sum(each.file_size for each in self._archive.infolist()) <= limits.LOADED_BYTES_MAX
        if is_small and not (self._plain and self._padded_styles) and self._fits(self._archive.read(part)):
            self._file.seek(0)
            with suppress(CalamineError), CalamineWorkbook.from_filelike(self._file) as book:
                return book.get_sheet_by_name(name, load_merged_cells=False, load_hyperlinks=not self._plain)
        return None

    def _fits(self, xml: bytes) -> bool:
        """Tell whether a sheet is written in the usual way, and is small even as a grid with its texts filled in."""
        addresses = b' '.join(_USUAL_CELL.findall(xml))
        text_ids = list(map(int, _TEXT_ID.findall(xml)))
        found_all_cells = len(_CELL.findall(xml)) == addresses.count(b' ') + 1
        found_all_texts = xml.count(b'"s"') + xml.count(b"='s'") == len(text_ids)
        if not (addresses and found_all_cells and found_all_texts):
            return False
        if any(pattern.search(xml) for pattern in _LOST_BY_CALAMINE):
            return False
        if any(style.decode() in self._date_styles for style in set(_STYLE_OF_EXTREME_NUMBER.findall(xml))):
            return False  # calamine crashes on some dates that no calendar has.
        width = max(map(_column_number, set(addresses.translate(None, b'0123456789').decode().split())))
        height = max(map(int, addresses.translate(None, ascii_uppercase.encode()).split()))
        sizes = list(map(len, self._archive.read(self._texts_part).split(b'<si')[1:])) if self._texts_part else []
        if max(text_ids, default=-1) >= len(sizes):
            return False
        return width * height * _GRID_CELL_BYTES + sum(map(sizes.__getitem__, text_ids)) <= limits.LOADED_BYTES_MAX

    def _loaded_rows(self, sheet: CalamineSheet) -> Iterator[tuple[int, Cells]]:
        if not sheet.start:
            return
        self._scratch.execute('DELETE FROM links')
        linked_columns = set()
        links = [] if self._plain else sheet.hyperlinks
        for link in links:
            (row, column), (last_row, _) = link.range
            if link.target:
                url = link.target + (f'#{link.location}' if link.location else '')
                self._scratch.execute(
                    'INSERT OR REPLACE INTO links VALUES (?, ?, ?, ?)', (column + 1, row + 1, last_row + 1, url)
                )
                linked_columns.add(column)
        margin = [''] * sheet.start[1]
        rows: Iterator[Cells] = sheet.iter_rows(preserve_errors=True)
        for number, values in enumerate(rows, 1):
            cells = margin + [trim(value) if type(value) is str else _simple(value) for value in values]
            while cells and cells[-1] == '':
                cells.pop()
            for at in linked_columns.intersection(range(len(cells))) if linked_columns else ():
                cells[at] = _linked(cells[at], self._link_target(at + 1, number))
            if len(repr(cells)) > limits.ROW_CHARS_MAX:
                raise OverflowError
            yield number, list(map(_as_text, cells)) if self._plain else cells

    def _link_target(self, column: int, row: int) -> str:
        link = self._scratch.execute(_LINK_QUERY, (column, row)).fetchone()
        return link[1] if link and row <= link[0] else ''

    def _streamed_rows(self, part: str) -> Iterator[tuple[int, Cells]]:
        if self._texts_part and not self._has_stored_texts:
            texts = enumerate(map(_text, self._elements(self._texts_part, 'si')))
            self._scratch.executemany('INSERT INTO texts VALUES (?, ?)', texts)
            self._has_stored_texts = True
        has_links = not self._plain and self._load_links(part)
        number = 0
        for row in self._elements(part, 'row'):
            number = int(row.get('r', number + 1))
            cells: list[Any] = []
            column = chars = 0
            for cell in row.iterchildren('{*}c'):
                letters = cell.get('r', '').rstrip('0123456789')
                column = _column_number(letters) if letters else column + 1
                if self._plain:
                    value = _as_text(self._value(cell), self._padded_styles.get(cell.get('s', ''), 0))
                else:
                    value = self._linked_value(cell, self._link_target(column, number) if has_links else '')
                if value != '':
                    cells += [''] * (column - 1 - len(cells)) + [value]
                    chars += len(repr(value))  # Cells share their texts, so the file's size is no bound.
                    if chars > min(limits.ROW_CHARS_MAX, self._chars_left):
                        raise OverflowError
            self._chars_left -= chars
            yield number, cells

    def _linked_value(self, cell: Element, target: str) -> Any:
        value = self._value(cell)
        if formula := _child_text(cell, 'f'):
            if literal := _HYPERLINK_FORMULA.match(formula):
                target = literal[1].replace('""', '"')
            if value == '' and cell.get('t') != 'str':  # Never calculated, so there is nothing else to show.
                value = f'={formula}'
        return _linked(value, target)

    def _value(self, cell: Element) -> Any:
        kind = cell.get('t', 'n')
        if not (raw := _child_text(cell, 'v')):
            return ''.join(map(_text, cell.iterchildren('{*}is')))
        if kind == 's':
            return self._scratch.execute('SELECT text FROM texts WHERE id = ?', (int(raw),)).fetchone()[0]
        if kind == 'b':
            return raw in {'1', 'true'}
        if kind != 'n':
            return trim(raw)
        number = int(raw) if raw.lstrip('-').isdecimal() else _simple(float(raw))
        if cell.get('s') in self._date_styles:
            from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

            with suppress(OverflowError, ValueError):  # A number that no calendar has stays a number.
                return _simple(from_excel(number, MAC_EPOCH if self._counts_from_1904 else WINDOWS_EPOCH))
        return number

    @cached_property
    def _formats(self) -> dict[str, str]:
        """The number format of each style."""
        from openpyxl.styles.numbers import BUILTIN_FORMATS

        if not (part := self._styles_part):
            return {}
        codes = {str(key): code for key, code in BUILTIN_FORMATS.items()}
        for element in self._elements(part, 'numFmt', inside='numFmts'):
            codes[element.attrib['numFmtId']] = element.attrib['formatCode']
        styles = enumerate(islice(self._elements(part, 'xf', inside='cellXfs'), _STYLES_MAX))
        return {str(at): codes.get(style.get('numFmtId', '0'), '')[:_FORMAT_CHARS_MAX] for at, style in styles}

    @cached_property
    def _date_styles(self) -> set[str]:
        from openpyxl.styles.numbers import is_date_format

        return {style for style, code in self._formats.items() if is_date_format(code)}

    @cached_property
    def _padded_styles(self) -> dict[str, int]:
        """The number of digits of each style with a format such as 00000, whose zeros a plain item keeps."""
        return {style: len(code) for style, code in self._formats.items() if set(code) == {'0'} and len(code) > 1}

    def _load_links(self, part: str) -> bool:
        """Store a sheet's links and return whether it has any. They follow the cells, so this is an extra pass."""
        from openpyxl.utils.cell import range_boundaries

        self._scratch.executescript('DELETE FROM targets; DELETE FROM links')
        targets = ((key, target) for key, kind, target in self._relations(part) if kind == 'hyperlink')
        if self._scratch.executemany('INSERT OR IGNORE INTO targets VALUES (?, ?)', targets).rowcount < 1:
            return False
        for link in self._elements(part, 'hyperlink'):
            column, row, _, last_row = range_boundaries(link.attrib['ref'])
            fragment = f'#{link.get("location")}' if link.get('location') else ''
            self._scratch.execute(
                'INSERT OR REPLACE INTO links SELECT ?, ?, ?, url || ? FROM targets WHERE id = ?',
                (column, row, last_row, fragment, _relation_id(link)),
            )
        return True

    def _relations(self, part: str) -> Iterator[tuple[str, str, str]]:
        """Yield the id, kind and target of everything that a part refers to."""
        folder, name = posixpath.split(part)
        if (path := f'{folder}/_rels/{name}.rels') in self._archive.NameToInfo:
            for element in self._elements(path, 'Relationship'):
                yield element.attrib['Id'], posixpath.basename(element.attrib['Type']), element.attrib['Target']

    def _elements(self, part: str, *names: str, inside: str | None = None) -> Iterator[Element]:
        """Yield the elements of a part that have one of these names."""

        def is_wanted(element: Element) -> bool:
            return name_of(element) in names and (not inside or name_of(element.getparent()) == inside)

        with self._archive.open(part) as stream:
            yield from (element for _, element in read_elements(stream, is_wanted))


@cache
def _column_number(letters: str) -> int:
    if not re.fullmatch('[A-Za-z]{1,3}', letters):
        raise ValueError(letters)
    return reduce(lambda number, letter: 26 * number + ascii_uppercase.index(letter) + 1, letters.upper(), 0)


def _simple(value: Any) -> Any:
    """Return a whole number as an integer, and a date, a time or an error as text."""
    if isinstance(value, int | float):
        return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value
    return value.value if isinstance(value, CellError) else str(value).removesuffix(' 00:00:00')


def _as_text(value: Any, digits: int = 0) -> str:
    """Return the value as text, with the leading zeros that a format such as 00000 shows."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and abs(value) < 1e21 and value == int(value):
        return str(int(Decimal(str(value)))).zfill(digits)
    return str(value)


def _linked(value: Any, target: str) -> Any:
    """Return the value, or a `Hyperlink` if it links to a URL and shows other text."""
    if value == '' or not target or full_url(value) or not full_url(target):
        return value
    link = Hyperlink(target)
    link.shown = value
    return link


def _child_text(element: Element, name: str) -> str:
    return next((child.text or '' for child in element if name_of(child) == name), '')


def _text(element: Element) -> str:
    """Return plain and formatted text, without phonetic guides."""
    text = ''.join(run.text or '' for run in element.iter('{*}t') if name_of(run.getparent()) != 'rPh')
    if '_x' in text:
        from openpyxl.utils.escape import unescape

        text = unescape(text)
    return trim(text)


def _relation_id(element: Element) -> str:
    return next((value for name, value in element.items() if name.endswith('}id')), '')
