"""Streams the visible sheets of an xlsx workbook.

openpyxl's own reader keeps every text of a workbook in memory, and cannot stream hyperlinks. So the parts are parsed
here, with texts and links in a scratch database, and openpyxl interprets references and dates.
"""

import io
import posixpath
import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from decimal import Decimal
from functools import partial
from itertools import islice
from tempfile import TemporaryFile
from typing import Any
from zipfile import BadZipFile, ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
from openpyxl.utils.cell import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel
from openpyxl.utils.escape import unescape

from ..errors import JobError
from ..scratch import ScratchDatabase
from . import limits
from .elements import Element, name_of, read_elements
from .headers import Cells
from .limits import SCRATCH_BYTES_MAX, SCRATCH_CACHE_KIB
from .options import Options
from .rows import Row
from .tables import Hyperlink, Sheets, read_sheets
from .urls import full_url, trim

_STYLES_MAX = 65_536  # This and the next are Excel's own limits.
_FORMAT_CHARS_MAX = 255
_HYPERLINK_FORMULA = re.compile(r'\s*HYPERLINK\(\s*"((?:[^"]|"")*+)"\s*[,;)]', re.IGNORECASE)
_LINK_QUERY = 'SELECT last_row, url FROM links WHERE col = ? AND row <= ? ORDER BY row DESC LIMIT 1'
_SCHEMA = """
    CREATE TABLE texts (id INTEGER PRIMARY KEY, text TEXT);
    CREATE TABLE targets (id TEXT PRIMARY KEY, url TEXT);
    CREATE TABLE links (col INTEGER, row INTEGER, last_row INTEGER, url TEXT, PRIMARY KEY (col, row));
"""


def read_workbook(stream: io.BufferedIOBase, source: str, options: Options) -> Iterator[Row]:
    """Read every visible sheet that has items. A zip file is read from its end, so it is copied to disk first."""
    too_large = JobError(f'{source} is too large for a workbook. Save the sheet as "CSV UTF-8", which may be larger.')
    scratch = ScratchDatabase(_SCHEMA, cache_kib=SCRATCH_CACHE_KIB, bytes_max=SCRATCH_BYTES_MAX)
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
                workbook = _Workbook(archive, scratch, bytes_max, plain=options.plain)
                yield from read_sheets(workbook.sheets, source, options)
        except (sqlite3.OperationalError, OverflowError):
            raise too_large from None
        except (BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError):
            raise JobError(
                f'{source} is damaged, or is not an xlsx workbook. Save it as xlsx or "CSV UTF-8".'
            ) from None


class _Workbook:
    """An open xlsx file. Reading more than `chars_max` characters of cells raises `OverflowError`."""

    def __init__(self, archive: ZipFile, scratch: sqlite3.Connection, chars_max: int, *, plain: bool) -> None:
        self._chars_left = chars_max
        self._plain = plain
        self._archive = archive
        self._scratch = scratch
        self._epoch = WINDOWS_EPOCH
        self._date_styles: set[str] = set()
        self._padded_styles: dict[str, int] = {}
        self.sheets: Sheets = {}

        parts = {}
        for key, kind, target in self._relations('xl/workbook.xml'):
            parts[key] = posixpath.normpath(posixpath.join('/xl', target)).lstrip('/')
            if kind == 'sharedStrings':
                texts = enumerate(map(_text, self._elements(parts[key], 'si')))
                scratch.executemany('INSERT INTO texts VALUES (?, ?)', texts)
            elif kind == 'styles':
                self._read_styles(parts[key])
        for element in self._elements('xl/workbook.xml', 'workbookPr', 'sheet'):
            if element.get('date1904') in {'1', 'true'}:
                self._epoch = MAC_EPOCH
            if name_of(element) == 'sheet' and element.get('state', 'visible') == 'visible':
                self.sheets[element.get('name', '')] = partial(self._rows, parts[_relation_id(element)])

    def _rows(self, part: str) -> Iterator[tuple[int, Cells]]:
        has_links = not self._plain and self._load_links(part)
        number = 0
        for row in self._elements(part, 'row'):
            number = int(row.get('r', number + 1))
            cells: list[Any] = []
            column = chars = 0
            for cell in row.iterchildren('{*}c'):
                letters = cell.get('r', '').rstrip('0123456789')
                column = column_index_from_string(letters) if letters else column + 1
                link = has_links and self._scratch.execute(_LINK_QUERY, (column, number)).fetchone()
                target = link[1] if link and number <= link[0] else ''
                value = self._text_value(cell) if self._plain else self._linked_value(cell, target)
                if value != '':
                    cells += [''] * (column - 1 - len(cells)) + [value]
                    chars += len(repr(value))  # Cells share their texts, so the file's size is no bound.
                    if chars > min(limits.ROW_CHARS_MAX, self._chars_left):
                        raise OverflowError
            self._chars_left -= chars
            yield number, cells

    def _text_value(self, cell: Element) -> str:
        """Return the cell as text, with the leading zeros that a format such as 00000 shows."""
        value = self._value(cell)
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, int | float) and abs(value) < 1e21 and value == int(value):
            return str(int(Decimal(str(value)))).zfill(self._padded_styles.get(cell.get('s', ''), 0))
        return str(value)

    def _linked_value(self, cell: Element, target: str) -> Any:
        """Return the cell's value, or a `Hyperlink` if it links to a URL and shows other text."""
        value = self._value(cell)
        if formula := _child_text(cell, 'f'):
            if literal := _HYPERLINK_FORMULA.match(formula):
                target = literal[1].replace('""', '"')
            if value == '' and cell.get('t') != 'str':  # Never calculated, so there is nothing else to show.
                value = f'={formula}'
        if value == '' or not full_url(target) or full_url(value):
            return value
        link = Hyperlink(target)
        link.shown = value
        return link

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
        number = int(raw) if raw.lstrip('-').isdecimal() else float(raw)
        if cell.get('s') in self._date_styles:
            with suppress(OverflowError, ValueError):  # A number that no calendar has stays a number.
                return str(from_excel(number, self._epoch)).removesuffix(' 00:00:00')
        return number

    def _read_styles(self, part: str) -> None:
        formats = {str(key): code for key, code in BUILTIN_FORMATS.items()}
        for element in self._elements(part, 'numFmt', inside='numFmts'):
            formats[element.attrib['numFmtId']] = element.attrib['formatCode']
        for at, element in enumerate(islice(self._elements(part, 'xf', inside='cellXfs'), _STYLES_MAX)):
            code = formats.get(element.get('numFmtId', '0'), '')[:_FORMAT_CHARS_MAX]
            if is_date_format(code):
                self._date_styles.add(str(at))
            elif set(code) == {'0'}:
                self._padded_styles[str(at)] = len(code)

    def _load_links(self, part: str) -> bool:
        """Store a sheet's links and return whether it has any. They follow the cells, so this is an extra pass."""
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


def _child_text(element: Element, name: str) -> str:
    return next((child.text or '' for child in element if name_of(child) == name), '')


def _text(element: Element) -> str:
    """Return plain and formatted text, without phonetic guides."""
    text = ''.join(run.text or '' for run in element.iter('{*}t') if name_of(run.getparent()) != 'rPh')
    return trim(unescape(text) if '_x' in text else text)


def _relation_id(element: Element) -> str:
    return next((value for name, value in element.items() if name.endswith('}id')), '')
