"""Reads rows that are JSON, however long their numbers and however deep their nesting."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from mmap import mmap
from pathlib import Path
from typing import Any

from ..api.runs import Json

Text = bytes | mmap

NESTING_MAX = 200
"""Python reads and writes JSON by recursion, so a deeper value stays text."""

_NEXT_MARK = re.compile(rb'(?:[^"\[\]{},:]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{},:])')


def lines(path: Path) -> Iterator[bytes]:
    """Yield the lines of a JSON Lines file that are not blank."""
    with path.open('rb') as file:
        yield from (line.removesuffix(b'\n') for line in file if not line.isspace())


def parse_row(line: bytes) -> Json:
    """Parse a JSON object. A field that Python cannot hold has its JSON text as its value."""
    if not line.lstrip().startswith(b'{'):
        raise ValueError('a row is no JSON object')
    if line.count(b'[') + line.count(b'{') <= NESTING_MAX:
        with suppress(ValueError):
            row: Json = json.loads(line)
            return row
    parts = list(split(line))
    return {json.loads(name): _value(*value) for (name, _), value in zip(parts[::2], parts[1::2], strict=True)}


def split(text: Text) -> Iterator[tuple[bytes, int]]:
    """Yield the elements of an array, or the names and values of an object in turn, each with its depth."""
    start = end = depth = deepest = 0
    while mark := _NEXT_MARK.match(text, end):
        end = mark.end()
        if mark[1] in b'[{':
            start, depth = start or end, depth + 1
            deepest = max(deepest, depth - 1)
            continue
        if depth == 1 and (part := text[start : end - 1].strip()):
            yield part, deepest
            start, deepest = end, 0
        if mark[1] in b']}':
            depth -= 1
        if depth <= 0:
            break
    if depth or not start or text[end:].strip():
        raise ValueError('it is not one whole JSON value')


def _value(text: bytes, depth: int) -> Any:
    if depth <= NESTING_MAX:
        with suppress(ValueError):
            return json.loads(text)
    return text.decode(errors='replace')
