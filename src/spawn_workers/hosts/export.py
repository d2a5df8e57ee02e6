"""Writes a job's rows to a file: JSON Lines, JSON or CSV."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from ..errors import JobError

_FORMULA_START = re.compile(r'[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]')  # Excel takes full-width signs too.
_NEGATIVE_NUMBER = re.compile(r'-[0-9]+(?:\.[0-9]+)?')


def check_destination(path: Path) -> None:
    """Refuse a path that `write_rows` could not write."""
    if path.suffix.lower() not in _WRITERS:
        raise JobError(f'Cannot tell the format of {path}. End its name in one of: {", ".join(_WRITERS)}.')
    try:
        if path.is_dir():
            raise JobError(f'Cannot write {path}: it is a folder. Give the name of a file.')
        if not path.parent.is_dir():
            raise JobError(f'Cannot write {path}: the folder {path.parent} does not exist. Create it first.')
        TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise _unwritable(path, error) from None


def write_rows(path: Path, source: Path) -> int:
    """Replace `path`, in one step, with the rows of the JSON Lines file `source`. Return their number."""
    check_destination(path)
    target = path.resolve()
    draft = target.with_name(f'.{token_hex(8)}.tmp')
    try:
        with draft.open('xb') as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            count = _WRITERS[path.suffix.lower()](file, source)
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        draft.unlink(missing_ok=True)
    return count


def _unwritable(path: Path, error: OSError) -> JobError:
    return JobError(f'Cannot write {path}: {error.strerror}. Choose another place.')


def _lines(source: Path) -> Iterator[bytes]:
    with source.open('rb') as file:
        yield from (line.removesuffix(b'\n') for line in file if not line.isspace())


def _write_json_lines(file: BinaryIO, source: Path) -> int:
    count = 0
    for line in _lines(source):
        file.write(line + b'\n')
        count += 1
    return count


def _write_json(file: BinaryIO, source: Path) -> int:
    count = 0
    file.write(b'[')
    for line in _lines(source):
        file.write((b',\n' if count else b'\n') + line)
        count += 1
    file.write(b'\n]\n')
    return count


def _write_csv(file: BinaryIO, source: Path) -> int:
    columns = dict.fromkeys(name for line in _lines(source) for name in json.loads(line))
    count = 0
    # Without the byte-order mark, Excel reads the file in a legacy encoding.
    with io.TextIOWrapper(file, encoding='utf-8-sig', errors='replace', newline='') as text:
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        if columns:
            writer.writerow(map(_cell, columns))
        for row in map(json.loads, _lines(source)):
            writer.writerow(_cell(row.get(name)) for name in columns)
            count += 1
    return count


def _cell(value: Any) -> Any:
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA_START.match(value) and not _NEGATIVE_NUMBER.fullmatch(value):
        return f"'{value}"
    return value


_WRITERS: dict[str, Callable[[BinaryIO, Path], int]] = {
    '.jsonl': _write_json_lines,
    '.ndjson': _write_json_lines,
    '.json': _write_json,
    '.csv': _write_csv,
}
