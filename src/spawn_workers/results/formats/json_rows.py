"""Reads and writes rows as JSON Lines, gzipped or not, or as a JSON array. A row is copied byte for byte."""

import gzip
import io
import mmap
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pydantic_core import from_json

from ...apify_api.json_reader import STRING_PATTERN, read_object
from ...apify_api.runs import Json

_NEXT_PUNCTUATION = re.compile(rb'(?:[^"\[\]{},]++|%s)*+([\[\]{},])' % STRING_PATTERN.encode())
"""Matches up to the next bracket or comma that is not in a string."""

_GZIP_LEVEL = 6
"""The default of the `gzip` command. Python's default of 9 is much slower, for a file that is barely smaller."""


@dataclass(frozen=True)
class RowsToWrite:
    """The rows of a JSON Lines file, all of which go to a result."""

    path: Path
    item_field: str | None = None
    """Where each row has its item, which a table spreads over columns."""
    drops: Callable[[Json], bool] | None = None
    """Tests whether an old row of the result is left out. Called once for each, as `read_rows` gives it."""

    def __iter__(self) -> Iterator[bytes]:
        return lines(self.path)

    def batches(self, size: int) -> Iterator[list[Json]]:
        """Yield the parsed rows, about `size` bytes of them at a time."""
        with self.path.open('rb') as file:
            while batch := file.readlines(size):
                try:
                    rows = from_json(b'[%b]' % b','.join(batch), cache_strings='keys')
                except ValueError:
                    rows = [parse_row(row) for line in batch if (row := _stripped(line))]
                yield rows

    def keeps(self, old_row: bytes) -> bool:
        return not (self.drops and self.drops(parse_row(old_row)))


def parse_row(line: bytes) -> Json:
    """Parse a JSON object, or raise a `ValueError`.

    A row that is nested too deeply for Python has its outer levels, and all of its text in the field `#json`.
    """
    try:
        row = from_json(line)
    except ValueError:  # The fast parser also refuses lone surrogates, deep nesting and very long integers.
        row = None
    return row if isinstance(row, dict) else read_object(line, full_text_field='#json')


def lines(path: Path) -> Iterator[bytes]:
    """Yield the lines of a JSON Lines file that are not blank."""
    return filter(None, map(_stripped, _whole_lines(path)))


def write_lines(file: BinaryIO, old: Path | None, rows: RowsToWrite) -> None:
    for line in _whole_lines(old) if old else ():
        if not (rows.drops and (row := _stripped(line))) or rows.keeps(row):
            file.write(line if line.endswith(b'\n') else line + b'\n')
    file.writelines(row + b'\n' for row in rows)


def write_gzipped_lines(file: BinaryIO, old: Path | None, rows: RowsToWrite) -> None:
    # Without a name and a time in the header, the same rows give the same file.
    with gzip.GzipFile('', 'wb', _GZIP_LEVEL, file, mtime=0) as packed, io.BufferedWriter(packed) as buffered:
        write_lines(buffered, old, rows)


def elements(path: Path) -> Iterator[bytes]:
    """Yield the elements of the array in a file that is not empty, without loading the file."""
    with path.open('rb') as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        start = end = depth = 0
        while match := _NEXT_PUNCTUATION.match(text, end):
            end, sign = match.end(), match[1]
            if sign in b'[{':
                start = start or end
                depth += 1
            elif depth == 1:  # A comma between two elements, or the array's last bracket.
                if element := text[start : end - 1].strip():
                    yield element
                start = end
            if sign in b']}':
                depth -= 1
            if depth == 0:
                break
        if depth or text[end - 1 : end] != b']' or text[end:].strip():
            raise ValueError('it is not one whole JSON array')


def write_array(file: BinaryIO, old: Path | None, rows: RowsToWrite) -> None:
    file.write(b'[')
    separator = b'\n'
    for part in (filter(rows.keeps, elements(old)) if old else (), rows):
        for row in part:
            file.write(separator + row)
            separator = b',\n'
    file.write(b'\n]\n')


def _whole_lines(path: Path) -> Iterator[bytes]:
    try:
        with io.BufferedReader(gzip.GzipFile(path)) if path.suffix.lower() == '.gz' else path.open('rb') as file:
            yield from file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise ValueError('it is damaged, or is not a gzip file') from None


def _stripped(line: bytes) -> bytes:
    return line.removeprefix(BOM_UTF8).strip()
