"""Encodes the JSON that goes to the API, and parses the JSON that comes from it."""

import json
from contextlib import suppress
from typing import Any

import pydantic_core

from .json_reader import read_object
from .runs import Json

JSON = 'application/json; charset=utf-8'
BODY_BYTES_MAX = 9_437_184
PAGE_BYTES = 4_000_000
"""Rows are read and pushed in pages of about this size, under the 5 MB that a push may have."""


def to_json(value: Any) -> bytes:
    """Return compact JSON. A lone surrogate, which scraped text can hold, keeps its escape."""
    return json.dumps(value, ensure_ascii=False, separators=(',', ':')).encode(errors='backslashreplace')


def item_to_json(item: Any) -> bytes:
    """Return compact JSON several times faster than `to_json`. Numbers may be formatted otherwise: do not hash it."""
    try:
        return pydantic_core.to_json(item)
    except ValueError:
        return to_json(item)


def parse_object(body: bytes) -> Json:
    """Return a JSON object, or an empty one for anything else."""
    try:
        value = pydantic_core.from_json(body)
    except ValueError:  # The fast parser refuses a lone surrogate, a very long integer, and 200 levels of nesting.
        with suppress(ValueError):
            return read_object(body)
        return {}
    return value if isinstance(value, dict) else {}
