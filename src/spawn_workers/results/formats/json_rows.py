"""Reads and writes rows as JSON Lines or as a JSON array. A row is copied byte for byte."""

import mmap
import re
import shutil
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ...apify_api.json_reader import STRING_PATTERN, read_object
from ...apify_api.runs import Json

_NEXT_PUNCTUATION = re.compile(rb'(?:[^"\[\]{},]++|%s)*+([\[\]{},])' % STRING_PATTERN.encode())
"""Matches up to the next bracket or comma that is not in a string."""


@dataclass(frozen=True)
class RowsToWrite:
    """The rows of a JSON Lines file that go to a result: those from `first` on, plus `again`, minus `left_out`."""

    path: Path
    first: int = 0
    item_field: str | None = None
    """Where each row has its item, which a table spreads over columns."""
    again: Collection[int] = ()
    """The numbers of earlier rows that go too."""
    left_out: Collection[int] = ()
    """The numbers of rows that the result has already."""
    required: Sequence[str] = ()
    """The fields that a row of the result must have to count as the same as one of these."""

    def __iter__(self) -> Iterator[bytes]:
        return (row for _, row in self.numbered())

    def numbered(self) -> Iterator[tuple[int, bytes]]:
        for number, row in enumerate(lines(self.path)):
            if (number >= self.first or number in self.again) and number not in self.left_out:
                yield number, row


def parse_row(line: bytes) -> Json:
    """Parse a JSON object, or raise a `ValueError`.

    A row that is nested too deeply for Python has its outer levels, and all of its text in the field `#json`.
    """
    return read_object(line, full_text_field='#json')


def lines(path: Path) -> Iterator[bytes]:
    """Yield the lines of a JSON Lines file that are not blank."""
    with path.open('rb') as file:
        yield from (row for line in file if (row := line.removeprefix(BOM_UTF8).strip()))


def write_lines(file: BinaryIO, old: Path | None, rows: Iterable[bytes]) -> None:
    if old:
        with old.open('rb') as source:
            shutil.copyfileobj(source, file)
            source.seek(-1, 2)
            file.write(b'' if source.read() == b'\n' else b'\n')
    file.writelines(row + b'\n' for row in rows)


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


def write_array(file: BinaryIO, old: Path | None, rows: Iterable[bytes]) -> None:
    file.write(b'[')
    separator = b'\n'
    for part in (elements(old) if old else (), rows):
        for row in part:
            file.write(separator + row)
            separator = b',\n'
    file.write(b'\n]\n')
