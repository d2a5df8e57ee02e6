"""Turns what the user's function returns into rows of JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, ValuesView
from typing import Any, NoReturn

from ..errors import Error, ItemError
from .values import is_table, plainer, records_of

ROW_BYTES_MAX = 9_000_000
"""A little less than Apify accepts in one request."""
_COLLECTION_TYPES = (list, tuple, set, frozenset, Iterator, ValuesView)


def rows_of(result: Any) -> Iterable[Any]:
    """Return the rows in a function's result, which is one row, several, or None."""
    if isinstance(result, dict) or not isinstance(result, _COLLECTION_TYPES):
        return [result]
    return [result] if hasattr(result, '_asdict') else result  # A named tuple is one row.


def encode_rows(rows: Iterable[Any], name: str) -> list[bytes]:
    """Return rows as JSON. Each is encoded as it comes, since a generator may yield one object again and again."""
    encoded = []
    for row in rows:
        if isinstance(row, dict):
            encoded.append(_encode(_with_input(row, name)))
        elif row is not None:
            fields = records_of(row) if is_table(type(row)) else [_fields(row)]
            encoded += [_encode(_with_input(each, name)) for each in fields]
    return encoded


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
    if len(body := to_json(row).encode(errors='backslashreplace')) > ROW_BYTES_MAX:
        raise _bad_row(f'a row has more than {ROW_BYTES_MAX:,} bytes: store its content in a file')
    return body


def _bad_row(message: str) -> ItemError:
    return ItemError(Error('bad_row', message))


def to_json(value: Any) -> str:
    try:
        text = _ENCODER.encode(value)  # Only once, since that uses up any iterator in the value.
    except TypeError as error:
        if not str(error).startswith('keys must be'):
            raise
        text = _ENCODER.encode(_with_plain_keys(value))
    if 'NaN' in text or 'Infinity' in text:  # JSON has neither.
        return _ENCODER.encode(json.loads(text, parse_constant=lambda _: None))
    return text


def _with_plain_keys(value: Any) -> Any:
    """Convert keys such as dates and NumPy's numbers."""
    if isinstance(value, Iterator):  # The first try may have used it up.
        raise _bad_row('a row has both an iterator and a key that is not text: convert one of them')
    if isinstance(value, dict):
        keys = (key if isinstance(key, (str, int, float, type(None))) else plainer(key, str) for key in value)
        return dict(zip(keys, map(_with_plain_keys, value.values())))
    if isinstance(value, (list, tuple)):
        return list(map(_with_plain_keys, value))
    return value if isinstance(value, (str, int, float, type(None))) else _with_plain_keys(_plain(value))


def _plain(value: Any) -> Any:
    return plainer(value, _refuse)


def _refuse(value: Any) -> NoReturn:
    raise _bad_row(
        f'a row has a value of type {type(value).__name__}, which JSON cannot hold: convert it to text or a dict'
    )


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(',', ':'), default=_plain)
