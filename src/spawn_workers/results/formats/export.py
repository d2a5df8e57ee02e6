"""Writes and reads result files, in the format that their suffix names."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from ...apify_api.runs import Json
from ...errors import JobError
from ...setting_names import setting
from ...text import short_path
from . import csv_rows, json_rows, xlsx_rows
from .json_rows import RowsToWrite, parse_row


@dataclass(frozen=True)
class _Format:
    read: Callable[[Path], Iterator[Json]]
    write: Callable[[BinaryIO, Path | None, RowsToWrite], int | None]
    """Writes the old file's rows and the new ones. It may return how many cells it escaped."""
    is_table: bool = False


_JSON_LINES = _Format(lambda path: map(parse_row, json_rows.lines(path)), json_rows.write_lines)
_FORMATS = {
    '.jsonl': _JSON_LINES,
    '.ndjson': _JSON_LINES,
    '.json': _Format(lambda path: map(parse_row, json_rows.elements(path)), json_rows.write_array),
    '.csv': _Format(csv_rows.read, csv_rows.write, is_table=True),
    '.xlsx': _Format(xlsx_rows.read, xlsx_rows.write, is_table=True),
}


def check_destination(path: Path) -> None:
    """Refuse a path that the rows could not be written to."""
    name = short_path(path)
    if path.suffix.lower() not in _FORMATS:
        raise JobError(f'Cannot tell the format of {name}. End its name in one of: {", ".join(_FORMATS)}.')
    try:
        if path.exists() and not path.is_file():
            raise JobError(f'Cannot write {name}: it is a folder or a device. Give the name of a file.')
        if not path.parent.is_dir():
            raise JobError(f'Cannot write {name}: its folder does not exist. Create it first.')
        TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise JobError(f'Cannot write {name}: {error.strerror}. Choose another place.') from None


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def is_table(path: Path) -> bool:
    return _FORMATS[path.suffix.lower()].is_table


def read_rows(path: Path) -> Iterator[Json]:
    """Yield the rows of a result file. One that does not exist has none."""
    try:
        if has_content(path):
            yield from _FORMATS[path.suffix.lower()].read(path)
    except ValueError as error:
        problem = 'it is not UTF-8' if isinstance(error, UnicodeError) else error
        raise JobError(
            f'Rows cannot be added to {short_path(path)}: {problem}. Mend it, or choose another file.'
        ) from None


def write_draft(draft: Path, path: Path, rows: RowsToWrite, *, add: bool) -> int:
    """Write to `draft` what `path` is to become: these rows, after its own if they are added.

    Returns:
        How many cells got an apostrophe, so that a spreadsheet does not take them for formulas.

    """
    with draft.open('wb') as file:
        if path.exists():
            draft.chmod(path.stat().st_mode)
        try:
            escaped = _FORMATS[path.suffix.lower()].write(file, path if add and has_content(path) else None, rows)
        except ValueError as error:
            raise JobError(
                f'Cannot write {short_path(path)}: {error}. The rows are in {short_path(rows.path)}. To export them '
                f'without running them again, run the same command with another {setting("outFile")}, '
                'such as a .csv or .jsonl file.'
            ) from None
        file.flush()
        os.fsync(file.fileno())
    return escaped or 0
