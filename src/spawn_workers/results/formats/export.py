"""Writes and reads result files, in the format that their suffix names."""

import errno
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from ...apify_api.runs import Json
from ...errors import JobError
from ...wording.text import short_path
from . import csv_rows, json_rows
from .json_rows import RowsToWrite, parse_row
from .tables import Changes


@dataclass(frozen=True)
class _Format:
    read: Callable[[Path], Iterator[Json]]
    write: Callable[[BinaryIO, Path | None, RowsToWrite], Changes | None]
    """Writes the old file's rows and the new ones. Raises `ValueError` if the format cannot hold them."""
    is_table: bool = False


def _lazy(module: str, function: str) -> Callable[..., Any]:
    """Return a function of a module that is slow to import, without importing it before the first call."""

    def call(*arguments: Any) -> Any:
        return getattr(import_module(module, __package__), function)(*arguments)

    return call


_JSON_LINES = _Format(lambda path: map(parse_row, json_rows.lines(path)), json_rows.write_lines)
_GZIPPED_LINES = _Format(_JSON_LINES.read, json_rows.write_gzipped_lines)
_FORMATS = {
    '.jsonl': _JSON_LINES,
    '.ndjson': _JSON_LINES,
    '.jsonl.gz': _GZIPPED_LINES,
    '.ndjson.gz': _GZIPPED_LINES,
    '.json': _Format(lambda path: map(parse_row, json_rows.elements(path)), json_rows.write_array),
    '.csv': _Format(csv_rows.read, csv_rows.write, is_table=True),
    '.xlsx': _Format(_lazy('.xlsx_reading', 'read'), _lazy('.xlsx_rows', 'write'), is_table=True),
    '.parquet': _Format(_lazy('.parquet_rows', 'read'), _lazy('.parquet_rows', 'write'), is_table=True),
}


def suffix_of(path: Path) -> str:
    """Return the suffix that names a file's format, as it is spelt. That of a gzipped file has two parts."""
    return Path(path.stem).suffix + path.suffix if path.suffix.lower() == '.gz' else path.suffix


def check_destination(path: Path) -> None:
    """Refuse a path that the rows could not be written to."""
    name = short_path(path)
    _format_of(path)
    try:
        if path.exists() and not path.is_file():
            raise JobError(f'Cannot write {name}: it is a folder or a device. Give the name of a file.')
        if not path.parent.is_dir():
            raise JobError(f'Cannot write {name}: its folder does not exist. Create it first.')
        TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise JobError(f'Cannot write {name}: {error.strerror}. Choose another folder.') from None


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def is_table(path: Path) -> bool:
    return _format_of(path).is_table


def read_rows(path: Path) -> Iterator[Json]:
    """Yield the rows of a result file. One that does not exist has none."""
    count = 0
    try:
        for row in _format_of(path).read(path) if has_content(path) else ():
            count += 1
            yield row
    except ValueError as error:
        fix = f'Fix its row {count + 1:,}' if count else 'Fix it'
        raise JobError(
            f'Rows cannot be added to {short_path(path)}: {_cause(error)}. {fix}, or choose another file.'
        ) from None


def write_temporary(temp_path: Path, path: Path, rows: RowsToWrite, *, add: bool) -> Changes:
    """Write to `temp_path` what `path` is to become: these rows, after its own if they are added.

    If that fails, `temp_path` is removed.
    """
    try:
        return _write_or_remove(temp_path, path, rows, add=add)
    except (OSError, ValueError) as error:
        raise JobError(f'Cannot write {short_path(path)}: {_cause(error)}.') from None


def _write_or_remove(temp_path: Path, path: Path, rows: RowsToWrite, *, add: bool) -> Changes:
    try:
        with temp_path.open('wb') as file:
            if path.exists():
                temp_path.chmod(path.stat().st_mode)
            changes = _format_of(path).write(file, path if add and has_content(path) else None, rows)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        temp_path.unlink(missing_ok=True)
        raise
    return changes or Changes()


def _format_of(path: Path) -> _Format:
    if (suffix := suffix_of(path).lower()) not in _FORMATS:
        raise JobError(f'Cannot tell the format of {short_path(path)}. End its name in one of: {", ".join(_FORMATS)}.')
    if suffix == '.parquet' and not find_spec('pyarrow'):
        raise JobError(
            f"Cannot write {short_path(path)}: Parquet needs pyarrow. Run: pip install 'spawn-workers[parquet]'"
        )
    return _FORMATS[suffix]


def _cause(error: OSError | ValueError) -> str:
    if isinstance(error, UnicodeError):
        return 'it is not UTF-8'
    if isinstance(error, OSError) and error.strerror:
        return 'the disk is full' if error.errno in (errno.ENOSPC, errno.EDQUOT) else error.strerror
    return str(error).rstrip('.')
