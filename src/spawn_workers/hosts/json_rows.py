"""Reads and writes rows as JSON Lines or as a JSON array. A row is copied byte for byte."""

import json
import mmap
import re
import shutil
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ..api.bodies import parse_object
from ..api.runs import Json

DIGITS_MAX = 4300
"""Python refuses a longer integer, so that stays text."""

_NEXT_MARK = re.compile(rb'(?:[^"\[\]{},]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{},])')


@dataclass(frozen=True)
class NewRows:
    """The rows of a JSON Lines file that go to a result: those from number `first` on, with two kinds of exception."""

    path: Path
    first: int = 0
    item_field: str | None = None
    """Where each row has its item, which a table spreads over columns."""
    again: Collection[int] = ()
    """The numbers of earlier rows that go too."""
    left_out: Collection[int] = ()
    required: Sequence[str] = ()
    """The fields without which an earlier row does not stand for one of these."""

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
    if not line.lstrip().startswith(b'{'):
        raise ValueError('a row is no JSON object')
    try:
        row: Json = json.loads(line, parse_int=lambda text: int(text) if len(text) <= DIGITS_MAX else text)
    except RecursionError:
        row = parse_object(line) | {'#json': line.decode().strip()}
    return row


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
        while mark := _NEXT_MARK.match(text, end):
            end, sign = mark.end(), mark[1]
            if sign in b'[{':
                start, depth = start or end, depth + 1
            elif depth == 1:
                yield from filter(None, [text[start : end - 1].strip()])
                start = end
            if not (depth := depth - (sign in b']}')):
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
