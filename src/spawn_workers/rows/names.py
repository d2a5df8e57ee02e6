"""Reads a row's fields: the values by which it could name its item, and its receipt, links or error."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote

from ..apify_api.bodies import parse_object, to_json
from ..apify_api.runs import Json
from ..runner.links import route_in
from ..sources.urls import parts_of

DEPTH_MAX = 4
DONE = '#done'
DONE_KEY = to_json(DONE)
FOLLOW = '#follow'
FOLLOW_KEY = to_json(FOLLOW)

_sorted_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode
_PLAIN_URL = re.compile(r'https?://([a-z0-9.-]++)((?:/(?!\.)[\w.~-]*+)*+)', re.ASCII)
"""A URL with nothing to normalise. Parsing these too would add a third to the time of matching."""


def normalised(name: str) -> str:
    """Return a name in a form that survives redirects: a URL is normalised, and loses its scheme and www."""
    if plain := _PLAIN_URL.fullmatch(name):
        return f'{plain[1].removeprefix("www.")}:{plain[2].rstrip("/")}?'
    if name[:4].lower() == 'http' and (url := parts_of(name)) and url.hostname:
        query = sorted(parse_qsl(url.search[1:], keep_blank_values=True)) or ''
        return (
            f'{url.hostname.removeprefix("www.")}:{url.port}{unquote(url.pathname).rstrip("/")}?{query}{route_in(name)}'
        )
    return name.strip()


def value_at(row: Json, field: str) -> Any:
    """Return a row's value in a field, in whose name dots stand for nesting."""
    if field in row or '.' not in field:
        return row.get(field)
    value: Any = row
    for key in field.split('.'):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_filled(value: Any) -> bool:
    return value not in (None, '', [], {})


def lacking_field(row: Json, required: Sequence[str]) -> str | None:
    """Return the first of some fields that has no value in a row. An error row, a receipt or links lack none."""
    if not required or is_error_row(row) or has_no_data(row):
        return None
    return next((field for field in required if not is_filled(value_at(row, field))), None)


def has_fields(row: Json, required: Sequence[str]) -> bool:
    """Return whether a row of an earlier result has the required fields. A table has nested values as JSON text."""
    row = row | {field: None for field in required if row.get(field) in ('[]', '{}')}
    if not lacking_field(row, required):
        return True
    nested = {
        key: parse_object(text.encode(errors='replace'))
        for key, text in row.items()
        if isinstance(text, str) and text[:1] == '{'
    }
    return bool(nested) and not lacking_field(row | nested, required)


def name_at(row: Json, field: str) -> str | None:
    if (name := row.get(field)) and type(name) is str:  # The usual case, and several calls quicker.
        return name
    return _as_name(value_at(row, field))


def names_in(row: Json, prefix: str = '') -> Iterator[tuple[str, str]]:
    """Yield each field of a row that could name an item, with its value."""
    for key, value in row.items():
        if key == FOLLOW:
            continue
        if isinstance(value, dict) and prefix.count('.') + 1 < DEPTH_MAX:
            yield from names_in(value, f'{prefix}{key}.')
        elif key.isprintable() and (name := _as_name(value)):
            yield prefix + key, name


def line_name(name: str, item: Json) -> str:
    """Return an item's name with its columns, which tells apart the lines of a list that share a URL."""
    return f'{name}\n{_sorted_json(item["userData"])}' if 'userData' in item else name


def is_error_row(row: Json) -> bool:
    return row.get('#error') is True


def has_no_data(row: Json) -> bool:
    """Return whether a row holds nothing but a receipt, links, or both."""
    return bool(row) and row.keys() <= {DONE, FOLLOW}


def receipt_in(row: Json) -> str | None:
    """Return the name of the item that a row says is finished. A request stands for its URL or text."""
    item = row.get(DONE)
    return _as_name((item.get('url') or item.get('text')) if isinstance(item, dict) else item)


def data_of(body: bytes) -> bytes | None:
    """Return a row without its receipt and its links, or None if those are all that it holds."""
    if DONE_KEY not in body and FOLLOW_KEY not in body:
        return body
    row = parse_object(body)
    dropped = (DONE, FOLLOW) if receipt_in(row) else (FOLLOW,)
    data = {key: value for key, value in row.items() if key not in dropped}
    if len(data) == len(row):
        return body
    return to_json(data) if data else None


def error_in(row: Json) -> str:
    """Return the reason that an error row gives."""
    messages, status = value_at(row, '#debug.errorMessages'), value_at(row, '#debug.statusCode')
    reason = str(messages[-1] if isinstance(messages, list) and messages else row.get('error') or 'an error row')
    return f'status {status}: {reason}' if type(status) is int and status >= 400 else reason


def _as_name(value: Any) -> str | None:
    if isinstance(value, str):
        return value or None
    return str(value) if type(value) is int else None


def repeats_among(numbers: Sequence[int], are_known: Sequence[bool], rows_before: int) -> Sequence[int]:
    """Return which of an item's new rows repeat its earlier ones.

    Those are the equal ones. Rows with a timestamp are never equal, so if none is, they are its first `rows_before`
    rows.
    """
    return list(itertools.compress(numbers, are_known)) or numbers[:rows_before]
