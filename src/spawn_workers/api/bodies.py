"""The JSON that goes to the API and comes from it."""

import json
import re
from contextlib import suppress
from typing import Any

import pydantic_core

from .runs import Json, section

JSON = 'application/json; charset=utf-8'
BODY_BYTES_MAX = 9_437_184
PAGE_BYTES = 4_000_000
"""Rows are read and pushed in pages of about this size, under the 5 MB that a push may have."""
DEPTH_MAX = 20

_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)


def to_json(value: Any) -> bytes:
    """Return compact JSON. A lone surrogate, which scraped text can hold, keeps its escape."""
    return json.dumps(value, ensure_ascii=False, separators=(',', ':')).encode(errors='backslashreplace')


def item_to_json(item: Json) -> bytes:
    """Do what `to_json` does, several times faster. Numbers may be spelt otherwise, so it is not for digests."""
    try:
        return pydantic_core.to_json(item)
    except ValueError:
        return to_json(item)


def parse_object(body: bytes) -> Json:
    """Return a JSON object, or an empty one for anything else."""
    try:
        value = pydantic_core.from_json(body)
    except ValueError:  # It refuses a lone surrogate, and 200 levels.
        return _parse_leniently(body)
    return value if isinstance(value, dict) else {}


def _parse_leniently(body: bytes) -> Json:
    """Python refuses a number of 5,000 digits or a value 5,000 levels deep. The rest of the object is still read."""
    try:
        return section(json.loads(body))
    except (ValueError, RecursionError):
        with suppress(ValueError):
            return section(json.loads(_without_depths(body), parse_int=str))
        return {}


def _without_depths(body: bytes) -> bytes:
    kept, depth, position = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(body):
        if token[0] in b'[{' and (depth := depth + 1) == DEPTH_MAX:
            kept += [body[position : token.start()], b'null']
        elif token[0] in b']}' and (depth := depth - 1) == DEPTH_MAX - 1:
            position = token.end()
    return b''.join([*kept, body[position:]])
