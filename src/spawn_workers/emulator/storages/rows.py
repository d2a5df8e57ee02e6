"""Dataset rows as JSON text, which is kept as it was pushed, however long its numbers or deep its nesting."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from ...apify_api.json_reader import STRING_PATTERN, value_at
from ..protocol import MEBIBYTE

ROW_BYTES_MAX = 9 * MEBIBYTE

_SPACE = re.compile(r'[ \t\r\n]*')
_STRING_OR_CONSTANT = re.compile(f'({STRING_PATTERN})|NaN|-?Infinity')
_LINE_BREAK = re.compile(r'[\r\n][ \t\r\n]*')


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f'{name} is not JSON')


# Numbers stay text: Python refuses to convert a very long integer.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_refuse_constant)
_LENIENT_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


@dataclass(slots=True)
class PushedRow:
    """A row on its way into a dataset."""

    text: str
    """The row's JSON, on one line."""

    is_clean: bool
    """Whether the row has a field that is not hidden, as those that begin with `#` are."""


def split_push(body: str) -> list[PushedRow]:
    """Return the rows in a pushed object or array of objects. Raises `ValueError` for anything else."""
    body = body.strip(' \t\r\n')
    is_array = body.startswith('[') and body.endswith(']')
    if is_array:
        body = body[1:-1].strip(' \t\r\n')
        if not body:
            return []

    rows, start = [], 0
    while True:
        row, end = _row_at(body, start)
        rows.append(row)
        if end == len(body):
            return rows
        if not is_array or body[end] != ',':
            raise ValueError('an item is followed by something other than a comma')
        start = end + 1 if body.startswith('{', end + 1) else _skip_space(body, end + 1)


def printed_row_at(text: str, start: int) -> tuple[PushedRow, int]:
    """Return the object that a program printed at `start`, with `null` for `NaN` and `Infinity`, and where it ends."""
    value, end = value_at(text, start, _LENIENT_DECODER)
    row = text[start:end]
    if 'NaN' in row or 'Infinity' in row:
        row = _STRING_OR_CONSTANT.sub(lambda token: token[1] or 'null', row)
    return _pushed_row(row, value), end


def fields_of(row: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the JSON text of each field of a stored row."""
    position = _skip_space(row, 1)
    while row.startswith('"', position):
        name, end = value_at(row, position, DECODER)
        start = _skip_space(row, _skip_space(row, end) + 1)
        _, end = value_at(row, start, DECODER)
        yield name, row[start:end]
        position = _skip_space(row, _skip_space(row, end) + 1)


def _row_at(text: str, start: int) -> tuple[PushedRow, int]:
    if not text.startswith('{', start):
        raise ValueError('an item is not an object')
    value, end = value_at(text, start, DECODER)
    next_token = end if text.startswith(',', end) else _skip_space(text, end)  # The check saves a regex match a row.
    return _pushed_row(text[start:end], value), next_token


def _pushed_row(text: str, value: dict[str, Any]) -> PushedRow:
    if '\n' in text or '\r' in text:  # In valid JSON a line break can only be spacing.
        text = _LINE_BREAK.sub('', text)
    for key in value:
        if not key.startswith('#'):
            return PushedRow(text, is_clean=True)
    return PushedRow(text, is_clean=False)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    assert space
    return space.end()


@dataclass(frozen=True)
class RowFilter:
    """The options of a read that change or drop rows."""

    fields: list[str]
    omit: list[str]
    skip_hidden: bool
    skip_empty: bool

    def apply(self, texts: list[str]) -> list[str]:
        if not (self.fields or self.omit or self.skip_hidden or self.skip_empty):
            return texts
        return [row for row in map(self._trim, texts) if row != '{}' or not self.skip_empty]

    def _trim(self, text: str) -> str:
        row = dict(fields_of(text))
        kept = (
            f'{json.dumps(key)}:{row[key]}'
            for key in self.fields or row
            if key in row and key not in self.omit and not (self.skip_hidden and key.startswith('#'))
        )
        return f'{{{",".join(kept)}}}'
