"""Writes and reads result files: JSON Lines, JSON or CSV."""

import mmap
import os
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from ..api.runs import Json
from ..errors import JobError
from . import csv_rows, json_rows
from .json_rows import Text, parse_row


@dataclass(frozen=True)
class NewRows:
    """The rows of a JSON Lines file, from row number `first` on."""

    path: Path
    first: int = 0
    item_field: str | None = None
    """Where each row has its item, which CSV spreads over columns."""

    def __iter__(self) -> Iterator[bytes]:
        return islice(json_rows.lines(self.path), self.first, None)


def check_destination(path: Path) -> None:
    """Refuse a path that the rows could not be written to."""
    if path.suffix.lower() not in _FORMATS:
        raise JobError(f'Cannot tell the format of {path}. End its name in one of: {", ".join(_FORMATS)}.')
    try:
        if path.exists() and not path.is_file():
            raise JobError(f'Cannot write {path}: it is a folder or a device. Give the name of a file.')
        if not path.parent.is_dir():
            raise JobError(f'Cannot write {path}: the folder {path.parent} does not exist. Create it first.')
        TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise JobError(f'Cannot write {path}: {error.strerror}. Choose another place.') from None


def write_draft(draft: Path, path: Path, rows: NewRows, *, add: bool) -> None:
    """Write to `draft` what `path` is to become: these rows, after its own if they are added."""
    with draft.open('wb') as file, _content(path if add else None) as old:
        if path.exists():
            draft.chmod(path.stat().st_mode)
        _FORMATS[path.suffix.lower()].write(file, old, rows)
        file.flush()
        os.fsync(file.fileno())


def read_rows(path: Path) -> Iterator[Json]:
    """Yield the rows of a result file. One that does not exist has none."""
    with _content(path) as text:
        yield from _FORMATS[path.suffix.lower()].read(text)


@contextmanager
def _content(path: Path | None) -> Iterator[Text]:
    if not path or not path.exists() or not path.stat().st_size:
        yield b''
        return
    with path.open('rb') as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        try:
            yield text
        except ValueError as error:
            problem = 'it is not UTF-8' if isinstance(error, UnicodeError) else error
            raise JobError(f'Rows cannot be added to {path}: {problem}. Mend it, or choose another file.') from None


def _read_json_lines(text: Text) -> Iterator[Json]:
    start = 0
    while start < len(text):
        end = text.find(b'\n', start) + 1 or len(text)
        if line := text[start:end].removeprefix(BOM_UTF8).strip():
            yield parse_row(line)
        start = end


def _write_json_lines(file: BinaryIO, old: Text, rows: NewRows) -> None:
    file.write(old)
    if old[-1:] not in (b'', b'\n'):
        file.write(b'\n')
    file.writelines(row + b'\n' for row in rows)


def _elements(text: Text) -> Iterator[bytes]:
    if len(text):
        yield from (element for element, _ in json_rows.split(text))


def _write_json(file: BinaryIO, old: Text, rows: NewRows) -> None:
    file.write(b'[')
    separator = b'\n'
    for part in (_elements(old), rows):
        for row in part:
            file.write(separator + row)
            separator = b',\n'
    file.write(b'\n]\n')


def _write_csv(file: BinaryIO, old: Text, rows: NewRows) -> None:
    old_columns, old_records = csv_rows.read_table(old)
    own_columns: dict[str, None] = {}
    list_columns: dict[str, None] = {}
    for row, item in _rows_and_items(rows):
        own_columns |= dict.fromkeys(row)
        list_columns |= dict.fromkeys(item)
    titles = {
        name: long_name if (long_name := f'{rows.item_field}.{name}') in old_columns or name in own_columns else name
        for name in list_columns
    }
    columns = old_columns + [name for name in (*own_columns, *titles.values()) if name not in old_columns]

    def write(cells: list[bytes]) -> None:
        file.write(b','.join(cells + [b'""'] * (len(columns) - len(cells))) + b'\r\n')

    file.write(BOM_UTF8)  # Without it, Excel reads the file in a legacy encoding.
    if columns:
        write(csv_rows.encode(columns))
    for record in old_records:
        write(record)
    for row, item in _rows_and_items(rows):
        values = {titles[name]: value for name, value in item.items()} | row
        write(csv_rows.encode(map(values.get, columns)))


def _rows_and_items(rows: NewRows) -> Iterator[tuple[Json, Json]]:
    for row in map(parse_row, rows):
        item = csv_rows.item_columns(row.pop(rows.item_field, None), rows.item_field) if rows.item_field else {}
        yield row, item


@dataclass(frozen=True)
class _Format:
    read: Callable[[Text], Iterator[Json]]
    write: Callable[[BinaryIO, Text, NewRows], None]


_FORMATS = {
    '.jsonl': _Format(_read_json_lines, _write_json_lines),
    '.ndjson': _Format(_read_json_lines, _write_json_lines),
    '.json': _Format(lambda text: map(parse_row, _elements(text)), _write_json),
    '.csv': _Format(csv_rows.read_rows, _write_csv),
}
