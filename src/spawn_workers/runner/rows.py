"""Turns what the user's function returns into rows of JSON."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterable, Iterator, KeysView, Mapping, ValuesView
from datetime import date, time, timedelta
from enum import Enum
from typing import Any

from .errors import Error, ItemError

ROW_BYTES_MAX = 9_000_000
"""A little less than Apify accepts in one request."""
_COLLECTION_TYPES = (list, tuple, set, frozenset, Iterator, ValuesView)
_TEXT_TYPES = ('Decimal', 'UUID', 'Fraction', 'URL', 'Url', 'IPv4Address', 'IPv6Address')


def rows_of(result: Any) -> Iterable[Any]:
    """Return the rows in a function's result, which is one row, several, or None."""
    if isinstance(result, dict) or not isinstance(result, _COLLECTION_TYPES):
        return [result]
    return [result] if hasattr(result, '_asdict') else result  # A named tuple is one row.


def encode_rows(rows: Iterable[Any], name: str) -> list[bytes]:
    """Return rows as JSON. Each is encoded as it comes, since a generator may yield one object again and again."""
    return [
        _encode(_with_input(row if isinstance(row, dict) else _fields(row), name)) for row in rows if row is not None
    ]


def _with_input(row: dict[str, Any], name: str) -> dict[str, Any]:
    """Add the item to a row, unless that holds only links and so must not become a result."""
    return row if len(row) == 1 and '#follow' in row else {'input': name, **row}


def _fields(row: Any) -> dict[str, Any]:
    """Return the fields of a row that is not a dict. A plain value goes into the field `value`."""
    if hasattr(row, '_asdict'):
        return dict(row._asdict())
    value = row if isinstance(row, (str, int, float, list, tuple)) else _plain(row)
    return value if isinstance(value, dict) else {'value': value}


def _encode(row: dict[str, Any]) -> bytes:
    if row.get('#error') is True:
        raise _bad_row(str(row.get('error') or 'an error row'))
    text = _ENCODER.encode(row)  # Only once, since that uses up any iterator in the row.
    if 'NaN' in text or 'Infinity' in text:  # JSON has neither.
        text = _ENCODER.encode(json.loads(text, parse_constant=lambda _: None))
    if len(body := text.encode(errors='backslashreplace')) > ROW_BYTES_MAX:
        raise _bad_row(f'a row has more than {ROW_BYTES_MAX:,} bytes: store its content in a file')
    return body


def _bad_row(message: str) -> ItemError:
    return ItemError(Error('bad_row', message))


def _plain(value: Any) -> Any:
    """Convert a value that JSON has no type for, such as a date or a dataclass."""
    for applies, convert in _CONVERSIONS:
        if applies(value):
            return convert(value)
    raise _bad_row(
        f'a row holds a value of type {type(value).__name__}, which JSON cannot: convert it to text or a dict'
    )


_CONVERSIONS: tuple[tuple[Any, Any], ...] = (
    (lambda value: isinstance(value, (date, time)), lambda value: value.isoformat()),
    (lambda value: isinstance(value, timedelta), timedelta.total_seconds),
    (lambda value: isinstance(value, Enum), lambda value: value.value),
    (lambda value: isinstance(value, os.PathLike) or type(value).__name__ in _TEXT_TYPES, str),
    (lambda value: isinstance(value, Mapping), dict),
    (lambda value: isinstance(value, (set, frozenset, Iterator, KeysView, ValuesView, range)), list),
    (
        dataclasses.is_dataclass,
        lambda value: {each.name: getattr(value, each.name) for each in dataclasses.fields(value)},
    ),
    (lambda value: hasattr(type(value), 'model_dump'), lambda value: value.model_dump(mode='json')),  # pydantic
    (lambda value: hasattr(type(value), '__fields__'), lambda value: value.dict()),  # pydantic 1
    (lambda value: hasattr(type(value), 'tolist'), lambda value: value.tolist()),  # NumPy
)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(',', ':'), default=_plain)
