"""Finds a table's header."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from ..errors import JobError
from .columns import Column, is_item_name, is_wanted, suggests_urls, url_columns
from .options import Options
from .rows import excerpt
from .urls import as_url, bare_url, full_url, has_scheme, resembles_url

Cells = Sequence[Any]
"""Trimmed values. An empty cell is an empty string."""

Sample = Sequence[tuple[int, Cells]]
"""The first rows that are not empty, with their lines."""

_TITLE_ROWS_MAX = 10
_DOTTED_WORD = re.compile(r'(?!www\.)[\w.-]+\.(?!(?:com|org|net|edu|gov|test|example)$)([\w-]+)', re.IGNORECASE)
_COMMON_ENDING = re.compile(r'\w\w|app|biz|dev|info|online|shop|site|store|xyz', re.IGNORECASE)
_FIELD_NAME = re.compile(r'^(?:url|link|page)s?\.|name$', re.IGNORECASE)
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

    def url_cells(cells: Cells) -> list[Any]:
        return [cells[index] for index in indexes if index < len(cells) and cells[index] != '']

    def is_heading(cell: Any, at: int) -> bool:
        """Tell a name from a URL. A dotted word needs one sign of being a name, or two if it ends like a domain."""
        if at >= _TITLE_ROWS_MAX or not bare_url(cell) or not (word := _DOTTED_WORD.fullmatch(cell)):
            return not resembles_url(cell)
        is_alone = any(counted[index].full >= counted[index].dotted == 1 for index in indexes)
        is_like_name = suggests_urls(cell) or bool(_FIELD_NAME.search(cell))
        signs = is_alone + is_like_name + _has_names(rows[at:], indexes)
        is_shared = sum(str(each).endswith(f'.{word[1]}') for index in indexes for each in columns[index]) > 1
        return signs > (is_shared or bool(_COMMON_ENDING.fullmatch(word[1])))

    def likelihood(at: int, count: int) -> tuple[bool, int, int, int]:
        cells, empty_rows_above = rows[at], sample[at][0] - at
        order = at if str(cells[0]).startswith('#') else count  # Of rows that may be comments, the last is likeliest.
        return any(map(suggests_urls, url_cells(cells))), min(filled(cells), len(rows[count])), order, empty_rows_above

    count = next((at for at, row in enumerate(rows) if not all(is_heading(cell, at) for cell in url_cells(row))), None)
    if not count:
        top = next((at for at, cells in enumerate(rows) if filled(cells) > 1), 0)  # A table without URLs has names too.
        return (top + 1, rows[top]) if count is None and _has_names(rows[top:], indexes) else (0, [])
    at = max(range(count), key=lambda at: likelihood(at, count))
    if filled(rows[at]) == 1 < filled(rows[count]):  # Only titles.
        return count, []
    return (at + 1, rows[at]) if url_cells(rows[at]) else (at, [])


def _has_names(rows: Sequence[Cells], url_indexes: Sequence[int]) -> bool:
    """Tell whether another cell of the first row is a usual name, or a word above nothing but numbers or URLs."""
    for index, cells in enumerate(by_column(rows, len(rows[0]))[: len(rows[0])]):
        name = str(rows[0][index])
        is_data = [str(cell).isdecimal() or has_scheme(cell) for cell in cells]
        is_usual = is_item_name(name) or (suggests_urls(name) and not as_url(name))
        if name and index not in url_indexes and (is_usual or (not is_data[0] and set(is_data[1:]) == {True})):
            return True
    return False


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
