"""Reads JSON rows, including those that Python's parser refuses for their deep nesting or their long integers."""

import json
import re
from typing import Any

from .runs import Json

STRING_PATTERN = r'"(?:[^"\\]++|\\.)*+"'
"""A regular expression for a JSON string, with its quotes."""

_DIGITS_MAX = 4300
"""Python refuses to convert a longer integer, so that stays text."""

_LEVELS_KEPT = 19
"""How many levels are read of a value that is nested too deeply for Python."""

# The last quote is optional, so that brackets in a string that was cut off do not count.
_STRING_OR_BRACKET = re.compile(rf'{STRING_PATTERN}?|[\[\]{{}}]', re.DOTALL)
_DECODER = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) <= _DIGITS_MAX else text)


def read_object(body: bytes, *, full_text_field: str | None = None) -> Json:
    """Parse a JSON object, or raise `ValueError`.

    An object that is nested too deeply for Python keeps its outer levels, with None in place of the deeper ones. The
    object also gets its whole text in `full_text_field`, if that is given.
    """
    text = body.decode(json.detect_encoding(body), 'surrogatepass')
    if not text.lstrip().startswith('{'):
        raise ValueError('a row is no JSON object')
    try:
        row: Json = _DECODER.decode(text)
    except RecursionError:
        row, end = _deep_value_at(text, text.index('{'), _DECODER)
        if text[end:].strip():
            raise ValueError('a row is followed by other text') from None
        if full_text_field:
            row[full_text_field] = text.strip()
    return row


def value_at(text: str, start: int, decoder: json.JSONDecoder) -> tuple[Any, int]:
    """Return the JSON value that begins at `start` and the position after it, or raise `ValueError`.

    A value that is nested too deeply for Python is checked in full, but only its outer levels are returned.
    """
    try:
        return decoder.raw_decode(text, start)
    except RecursionError:
        return _deep_value_at(text, start, decoder)


def _deep_value_at(text: str, position: int, decoder: json.JSONDecoder) -> tuple[Any, int]:
    """Read a value without recursion. Each level below `_LEVELS_KEPT` is checked alone and replaced with `null`."""
    open_levels: list[list[str]] = []  # For each bracket that is open, the pieces of its text so far.
    for token in _STRING_OR_BRACKET.finditer(text, position):
        if token[0] in ('[', '{'):
            if open_levels:
                open_levels[-1].append(text[position : token.start()])
            open_levels.append([])
            position = token.start()
        elif token[0] in (']', '}'):
            level = ''.join(open_levels.pop()) + text[position : token.end()]
            position = token.end()
            if not open_levels:
                return decoder.decode(level), position
            if len(open_levels) >= _LEVELS_KEPT:
                decoder.decode(level)  # Raises if it is not JSON.
                level = 'null'
            open_levels[-1].append(level)
    raise ValueError('an item is not closed')
