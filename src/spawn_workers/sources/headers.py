"""Finds a table's header."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from ..errors import JobError
from .columns import Column, is_item_name, is_wanted, suggests_urls, url_columns
from .options import Options
from .rows import excerpt
from .urls import as_url, full_url, has_scheme, resembles_url

Cells = Sequence[Any]
"""Trimmed values. An empty cell is an empty string."""

Sample = Sequence[tuple[int, Cells]]
"""The first rows that are not empty, with their lines."""

_TITLE_ROWS_MAX = 10
_DOTTED_NAME = re.compile(r'[\w.-]+\.[\w-]*(?:url|uri|href|domain|hostname|homepage|source|address)s?', re.IGNORECASE)
_PLAIN_DOMAIN = re.compile(r'^www\.|[/:]|\.(?:com|org|net|edu|gov|test|example|info|shop|app|dev|\w\w)$', re.IGNORECASE)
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
    counted = list(map(Column, names, columns))
    indexes = url_columns(counted)
    top = next((at for at, cells in enumerate(rows) if filled(cells) > 1), 0)
    has_names = any(map(_is_named, by_column(rows[top:], len(columns))))

    def url_cells(cells: Cells) -> list[Any]:
        return [cells[index] for index in indexes if index < len(cells) and cells[index] != '']

    def is_heading(cell: Any, at: int) -> bool:
        """Whether the cell is no URL. A dotted word is a name by its ending, or where it stands out from its column."""
        if not resembles_url(cell) or _DOTTED_NAME.fullmatch(cell):
            return True
        if has_scheme(cell) or _PLAIN_DOMAIN.search(cell):
            return False
        is_alone = any(counted[index].full >= counted[index].dotted == 1 for index in indexes)
        return is_alone or (has_names and at == top)

    def likelihood(at: int, count: int) -> tuple[bool, int, int, int]:
        cells, empty_rows_above = rows[at], sample[at][0] - at
        order = at if str(cells[0]).startswith('#') else count  # Of rows that may be comments, the last is likeliest.
        return any(map(suggests_urls, url_cells(cells))), min(filled(cells), len(rows[count])), order, empty_rows_above

    count = next((at for at, row in enumerate(rows) if not all(is_heading(cell, at) for cell in url_cells(row))), None)
    if not count:
        return (top + 1, rows[top]) if count is None and has_names else (0, [])
    at = max(range(count), key=lambda at: likelihood(at, count))
    if filled(rows[at]) == 1 < filled(rows[count]):  # Only titles.
        return count, []
    return (at + 1, rows[at]) if url_cells(rows[at]) else (at, [])


def _is_named(cells: Cells) -> bool:
    """Whether a column begins with a usual name, or with a word above nothing but numbers or URLs."""
    if not cells or str(cells[0]).isdecimal() or has_scheme(cells[0]):
        return False
    is_above_data = len(cells) > 1 and all(str(cell).isdecimal() or has_scheme(cell) for cell in cells[1:])
    return is_above_data or is_item_name(str(cells[0])) or (suggests_urls(cells[0]) and not as_url(cells[0]))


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
    return [[cell for cell in cells if cell != ''] for cells in zip_longest([''] * width, *rows, fillvalue='')]
