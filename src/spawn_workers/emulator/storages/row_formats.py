"""Writes a dataset's rows as JSON, JSON Lines or CSV, a chunk at a time."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .rows import DECODER, fields_of

Chunks = Iterator[list[str]]


def as_array(chunks: Chunks) -> Iterator[str]:
    yield '['
    separator = ''
    for texts in chunks:
        if texts:
            yield separator + ','.join(texts)
            separator = ','
    yield ']'


def as_lines(chunks: Chunks) -> Iterator[str]:
    return ('\n'.join(texts) + '\n' for texts in chunks if texts)


def as_csv(read: Callable[[], Chunks], *, order: list[str], delimiter: str, has_header: bool) -> Iterator[str]:
    """Yield CSV text. The rows are read twice, first to find the columns, which are sorted by `order`, then by name."""

    def lines(rows: Iterable[list[str]]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL, lineterminator='\n').writerows(rows)
        return text.getvalue()

    found: set[str] = set()
    for texts in read():
        found.update(*map(_cells, texts))
        yield ''  # Lets the server handle other requests.
    ranks = {field: rank for rank, field in enumerate(order)}
    columns = sorted(found, key=lambda name: (ranks.get(name, ranks.get(name.partition('/')[0], 0)), name))
    if has_header and columns:
        yield lines([columns])
    for texts in read():
        yield lines([cells.get(name, '') for name in columns] for cells in map(_cells, texts))


def _cells(row: str) -> dict[str, str]:
    """Return a row's values by column. A nested value has a column such as `offers/0/price`."""
    try:
        stack: list[tuple[str, Any]] = list(DECODER.decode(row).items())
    except RecursionError:  # Too deep to flatten, so each field keeps its JSON text.
        return dict(fields_of(row))
    cells = {}
    while stack:
        name, value = stack.pop()
        if isinstance(value, dict | list):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            stack += [(f'{name}/{key}', part) for key, part in parts]
        else:
            cells[name] = json.dumps(value) if isinstance(value, bool) else value or ''
    return cells
