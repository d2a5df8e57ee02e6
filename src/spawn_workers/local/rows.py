"""Dataset rows as JSON text, which is kept as it was pushed so that no number loses a digit."""

import json
import re
from dataclasses import dataclass
from typing import NoReturn

from .wire import Json

_SPACE = re.compile(r'[ \t\r\n]*')


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f'{name} is not JSON')


# Only the keys are looked at, so numbers stay text: Python refuses to convert a very long integer.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_refuse_constant)


@dataclass(frozen=True)
class PushedRow:
    """A row on its way into a dataset."""

    text: str
    """On one line."""

    is_clean: bool
    """Whether it has a field that is not hidden."""


def split_push(body: str) -> list[PushedRow]:
    """The rows in a pushed object or array of objects. Raises `ValueError` for anything else."""
    body = body.strip(' \t\r\n')
    is_array = body.startswith('[') and body.endswith(']')
    if is_array:
        body = body[1:-1].strip(' \t\r\n')
        if not body:
            return []

    rows, start = [], 0
    while True:
        value, end = _DECODER.raw_decode(body, start)
        if not isinstance(value, dict):
            raise ValueError('an item is not an object')  # noqa: TRY004
        # In valid JSON a line break can only be spacing.
        text = body[start:end].replace('\n', '').replace('\r', '')
        rows.append(PushedRow(text, is_clean=any(not key.startswith('#') for key in value)))
        if end == len(body):
            return rows
        comma = _skip_space(body, end)
        if not is_array or body[comma] != ',':
            raise ValueError('an item is followed by something other than a comma')
        start = _skip_space(body, comma + 1)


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
        rows = (self._trim(json.loads(text)) for text in texts)
        return [json.dumps(row, separators=(',', ':')) for row in rows if row or not self.skip_empty]

    def _trim(self, row: Json) -> Json:
        return {
            key: row[key]
            for key in self.fields or row
            if key in row and key not in self.omit and not (self.skip_hidden and key.startswith('#'))
        }
