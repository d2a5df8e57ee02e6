"""Finds a table's header."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from ..errors import JobError
from .columns import is_item_name, is_wanted, suggests_urls, url_columns
from .options import Options
from .rows import excerpt
from .urls import as_url, bare_url, full_url, has_scheme, resembles_url

Cells = Sequence[Any]
"""Trimmed values. An empty cell is an empty string."""

Sample = Sequence[tuple[int, Cells]]
"""The first rows that are not empty, with their lines."""

_TITLE_ROWS_MAX = 10
_LABEL = re.compile(r'[^\W\d]+(?:[ -][^\W\d]+)?')


def find_header(sample: Sample, source: str, options: Options) -> tuple[int, Cells]:
    """Return how many rows come before the data, and the header among them, which is empty if there is none."""
    name = None if options.column_number else options.url_column
    rows = [cells for _, cells in sample]
    if options.plain:
        return _plain_header(rows, name, source, options)
    for at, cells in enumerate(rows):
        if not any(map(full_url, cells)) and any(is_wanted(cell, name) for cell in cells):
            # Below a URL it is a header only if that URL is part of a title, which is narrower than the table.
            if all(filled(above) < filled(cells) for above in rows[:at] if any(map(resembles_url, above))):
                return at + 1, cells
            break
    return _header_above_urls(sample)


def _header_above_urls(sample: Sample) -> tuple[int, Cells]:
    """Find the header among the rows above the first URL. The others are titles."""
    rows = [cells for _, cells in sample]
    columns = by_column(rows, max(map(len, rows)))
    names = [next((cell for cell in cells if suggests_urls(cell) and not as_url(cell)), '') for cells in columns]
    indexes = url_columns(list(zip(names, columns, strict=True)))
    has_domains = any(sum(bool(bare_url(cell)) for cell in columns[index]) > 1 for index in indexes)

    def url_cells(cells: Cells) -> list[Any]:
        return [cells[index] for index in indexes if index < len(cells) and cells[index] != '']

    def is_heading(cell: Any) -> bool:
        """Whether the cell is no URL. A name such as `page.link` is a domain only among other domains."""
        return not resembles_url(cell) or (suggests_urls(cell) and not has_scheme(cell) and not has_domains)

    def likelihood(at: int) -> tuple[bool, int, int]:
        empty_rows_above = sample[at][0] - at
        return any(map(suggests_urls, url_cells(rows[at]))), filled(rows[at]), empty_rows_above

    count = len(list(takewhile(lambda cells: all(map(is_heading, url_cells(cells))), rows)))
    if count in {0, len(rows)}:
        return 0, []
    at = max(range(count), key=likelihood)
    if filled(rows[at]) == 1 < filled(rows[count]):  # Only titles.
        return count, []
    return (at + 1, rows[at]) if url_cells(rows[at]) else (at, [])


def _plain_header(rows: Sequence[Cells], name: str | None, source: str, options: Options) -> tuple[int, Cells]:
    """Find the header by a column's name, since any text could be an item."""
    if name:
        return next(
            ((at + 1, cells) for at, cells in enumerate(rows) if any(is_wanted(cell, name) for cell in cells)),
            (1, rows[0]),
        )
    first = [cell for cell in rows[0] if cell != '']
    if any(map(is_item_name, first)):
        return 1, rows[0]
    if not options.column_number:
        names = [cell for cells in rows[:_TITLE_ROWS_MAX] for cell in cells if is_item_name(cell)]
        if not names and all(map(_LABEL.fullmatch, first)):
            names = first
        if names and len(first) > 1:
            return 1, rows[0]  # Several columns are asked about in any case, by these names.
        if names:
            raise JobError(
                f'{source}: "{excerpt(names[0])}" may be a header or an item. If it is a header, set urlColumn to '
                f'"{excerpt(names[0])}". If every row is an item, set urlColumn to {rows[0].index(first[0]) + 1}.'
            )
    options.notice(f'{source}: took the first row, "{excerpt(", ".join(first))}", as an item and not as a header.')
    return 0, []


def filled(cells: Cells) -> int:
    return len(cells) - cells.count('')


def by_column(rows: Sequence[Cells], width: int) -> list[list[Any]]:
    """Return the cells of each column that are not empty."""
    columns: list[list[Any]] = [[] for _ in range(width)]
    for cells in rows:
        for column, cell in zip(columns, cells, strict=False):
            if cell != '':
                column.append(cell)
    return columns
