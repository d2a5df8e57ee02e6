"""Rows as CSV that a spreadsheet opens safely, and the way back from it."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ..api.runs import Json
from .json_rows import Text

_FORMULA_START = re.compile(r'[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]')  # Excel takes full-width signs too.
_NEGATIVE_NUMBER = re.compile(r'-[0-9]+(?:\.[0-9]+)?')
# The csv module cannot tell the number 7 from the text "7", and its limit on a cell's size is global.
_CELL = re.compile(rb'("(?:[^"]++|"")*+"|(?!")[^,\r\n]*+)(,|\r\n?|\n|\Z)')


class Table(NamedTuple):
    """A CSV file. Each record is its cells as they are written."""

    columns: list[str]
    records: Iterator[list[bytes]]


def read_table(text: Text) -> Table:
    """Split CSV into its header and its records. Raises `ValueError` for what rows could not be added to."""
    records = _records(text)
    header = next(records, [])
    columns = [_text(cell) for cell in header]
    if len(header) == 1 and re.match(rb'[^"]*[;\t]', header[0]):
        raise ValueError('its cells are not separated by commas')
    return Table(columns, _no_wider(records, len(columns)))


def read_rows(text: Text) -> Iterator[Json]:
    """Yield the rows as they were before they became CSV, as far as the cells tell."""
    columns, records = read_table(text)
    for record in records:
        yield {name: _value(cell) for name, cell in zip(columns, record, strict=False) if cell not in (b'', b'""')}


def encode(values: Iterable[Any]) -> list[bytes]:
    return [_cell(value).encode(errors='replace') for value in values]


def item_columns(item: Any, field: str) -> Json:
    """Return the list's own columns from an item that is attached to a row under `field`."""
    if not isinstance(item, dict):
        return {} if item is None else {field: item}
    if not isinstance(user_data := item.get('userData'), dict):
        return item
    own = {name: value for name, value in item.items() if name != 'userData'}
    return own | {f'userData.{name}' if name in own else name: value for name, value in user_data.items()}


def _cell(value: Any) -> str:
    if isinstance(value, bool | dict | list):
        value = json.dumps(value, ensure_ascii=False)
    elif isinstance(value, int | float):
        return repr(value)
    text = "'" * _is_formula(value or '') + (value or '')
    return '"' + text.replace('"', '""') + '"'


def _is_formula(text: str) -> bool:
    return bool(_FORMULA_START.match(text)) and not _NEGATIVE_NUMBER.fullmatch(text)


def _records(text: Text) -> Iterator[list[bytes]]:
    position = len(BOM_UTF8) if text[: len(BOM_UTF8)] == BOM_UTF8 else 0
    record: list[bytes] = []
    while position < len(text) or record:
        if not (cell := _CELL.match(text, position)):
            raise ValueError('a cell has a stray quote')
        record.append(cell[1])
        position = cell.end()
        if cell[2] != b',':
            if record != [b'']:
                yield record
            record = []


def _no_wider(records: Iterator[list[bytes]], width: int) -> Iterator[list[bytes]]:
    for record in records:
        if len(record) > width:
            raise ValueError('a row has more cells than the header')
        yield record


def _text(cell: bytes) -> str:
    text = (cell[1:-1].replace(b'""', b'"') if cell.startswith(b'"') else cell).decode()
    return text[1:] if text.startswith("'") and _is_formula(text[1:]) else text


def _value(cell: bytes) -> Any:
    text = _text(cell)
    if text.startswith(('{', '[')) or text in ('true', 'false') or re.match(rb'-?[0-9]', cell):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
