"""Finds a table's header, which is optional and may have titles above it.

A header that is taken for an item wastes one request, but an item that is taken for a header is lost.
"""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from ..errors import JobError
from ..wording.setting_names import setting
from .columns import ColumnStats, is_item_name, is_wanted, suggests_urls, url_columns
from .options import Options
from .rows import excerpt
from .urls import SITE_LABEL, as_url, bare_url, full_url, has_scheme, resembles_url

Cells = Sequence[Any]
"""Trimmed values. An empty cell is an empty string."""

Sample = Sequence[tuple[int, Cells]]
"""The first rows that are not empty, with their lines."""

_TITLE_ROWS_MAX = 10
_DOTTED_NAME = re.compile(r'(?!www\.)[\w.-]+\.(?!(?:com|org|net|edu|gov|test|example)$)([\w-]+)', re.IGNORECASE)
"""A dotted word that may be a header, as `company.website`. One with `www.`, a path or an ending like `.com` is not."""
_COMMON_ENDING = re.compile(r'\w\w|app|biz|dev|info|online|shop|site|store|xyz', re.IGNORECASE)
_FIELD_NAME = re.compile(r'^(?:url|link|page)s?\.|name$', re.IGNORECASE)
_HOST_AND_PATH = re.compile(r'[^\s/]*[.:][^\s/]*/\S*')
"""An address that may be misspelt, such as `a..test/z` or `https:/a.test/z`."""
_ONE_OR_TWO_WORDS = re.compile(r'[^\W\d]+(?:[ -][^\W\d]+)?')


def find_header(sample: Sample, source: str, options: Options) -> tuple[int, Cells]:
    """Return how many rows come before the data, and the header among them, which is empty if there is none."""
    name = None if options.column_number else options.url_column
    rows = [cells for _, cells in sample]
    if options.plain:
        return _plain_header(rows, name, source, options)
    for at, cells in enumerate(rows):
        has_url = any(full_url(cell) and ' ' not in cell for cell in cells)
        if not has_url and any(is_wanted(cell, name) for cell in cells):
            # Below a URL it is a header only if that URL is part of a title, which is narrower than the table.
            if all(count_filled(above) < count_filled(cells) for above in rows[:at] if any(map(resembles_url, above))):
                return at + 1, cells
            break
    return _header_above_urls(sample)


def _header_above_urls(sample: Sample) -> tuple[int, Cells]:
    """Find the header among the rows above the first URL. The other rows there are titles."""
    rows = [cells for _, cells in sample]
    urls = _UrlColumns(rows)
    first_url_at = urls.first_row_with_url()
    if first_url_at is None:  # A table without URLs can have a header too.
        top = next((at for at, cells in enumerate(rows) if count_filled(cells) > 1), 0)
        return (top + 1, rows[top]) if _has_names(rows[top:], urls.indexes) else (0, [])
    if first_url_at == 0:
        return 0, []
    first_url_row = rows[first_url_at]

    def header_score(at: int) -> tuple[bool, int, int, int]:
        cells, empty_rows_above = rows[at], sample[at][0] - at
        names_urls = any(map(suggests_urls, urls.cells_of(cells)))
        # Rows that begin with # may be comments. They rank below the others, and the last of them ranks highest.
        order = at if str(cells[0]).startswith('#') else first_url_at
        width = count_filled(cells) + (cells[0] == '')  # The first cell may be empty, as above an index.
        return names_urls, min(width, len(first_url_row)), order, empty_rows_above

    at = max(range(first_url_at), key=header_score)
    if not count_filled(rows[at][: urls.indexes[0] + 1]):  # pandas saves an index without a name: `,price,name`.
        return at + 1, rows[at]
    if count_filled(rows[at]) == 1 and count_filled(first_url_row) > 1:  # There are only titles.
        return first_url_at, []
    return (at + 1, rows[at]) if urls.cells_of(rows[at]) else (at, [])


class _UrlColumns:
    """The columns that may hold the URLs, in a table whose header is not known yet."""

    def __init__(self, rows: Sequence[Cells]) -> None:
        columns = by_column(rows, max(map(len, rows)))
        names = [next((cell for cell in cells if suggests_urls(cell) and not as_url(cell)), '') for cells in columns]
        stats = list(map(ColumnStats, names, columns))
        self.indexes = url_columns(stats)
        self._rows = rows
        self._stats = [stats[index] for index in self.indexes]
        self._values = [cell for index in self.indexes for cell in columns[index]]

    def cells_of(self, row: Cells) -> list[Any]:
        """Return a row's cells in these columns, without the empty ones."""
        return [row[index] for index in self.indexes if index < len(row) and row[index] != '']

    def first_row_with_url(self) -> int | None:
        for at, row in enumerate(self._rows):
            if not all(self._is_heading(cell, at) for cell in self.cells_of(row)):
                return at
        return None

    def _is_heading(self, cell: Any, row_at: int) -> bool:
        """Tell whether a cell is a title or a column's name, rather than a URL.

        A dotted word such as `product.link` needs one sign of being a name, or two if it ends as domains do.
        An address with words after it, such as `example.com/blog Landing Page` from an SEO tool, needs two.
        A misspelt address is a name only beside another name, so that a broken first item is reported.
        """
        is_spaced = resembles_url(cell) and ' ' in cell
        word = bare_url(cell) and _DOTTED_NAME.fullmatch(cell)
        if row_at >= _TITLE_ROWS_MAX or not (word or is_spaced):
            is_misspelt = _HOST_AND_PATH.fullmatch(str(cell)) and not _has_names(self._rows[row_at:], self.indexes)
            return not (resembles_url(cell) or is_misspelt)
        has_only_full_urls_below = any(stats.dotted_words == 1 and stats.full_urls for stats in self._stats)
        signs = [
            bool(bare_url(cell)) and has_only_full_urls_below,
            suggests_urls(cell.split()[-1]) or bool(word and _FIELD_NAME.search(cell)),
            _has_names(self._rows[row_at:], self.indexes),
            bool(SITE_LABEL.match(cell)),
        ]
        if not word:
            return sum(signs) >= 2
        ending = word[1]
        others_share_ending = sum(str(value).endswith(f'.{ending}') for value in self._values) > 1
        ends_like_domain = others_share_ending or _COMMON_ENDING.fullmatch(ending)
        return sum(signs) >= (2 if ends_like_domain else 1)


def _has_names(rows: Sequence[Cells], url_indexes: Sequence[int]) -> bool:
    """Tell whether the first row has a column's name outside the URL columns.

    That is a usual name such as `id`, or any word with nothing but numbers or URLs below it.
    """
    for index, cells in enumerate(by_column(rows, len(rows[0]))[: len(rows[0])]):
        name = str(rows[0][index])
        if not name or index in url_indexes:
            continue
        is_usual = is_item_name(name) or (suggests_urls(name) and not as_url(name))
        first_is_data, *below_are_data = (str(cell).isdecimal() or has_scheme(cell) for cell in cells)
        is_above_data = bool(below_are_data) and all(below_are_data) and not first_is_data
        if is_usual or is_above_data:
            return True
    return False


def _plain_header(rows: Sequence[Cells], name: str | None, source: str, options: Options) -> tuple[int, Cells]:
    """Find the header of plain items by a known column name, since any text could be an item.

    A first row of one or two other words may be either, so the user has to decide.
    """
    if name:
        return next(
            ((at + 1, cells) for at, cells in enumerate(rows) if any(is_wanted(cell, name) for cell in cells)),
            (1, rows[0]),
        )
    first = [cell for cell in rows[0] if cell != '']
    if any(map(is_item_name, first)) or (options.column_number == 1 and rows[0][0] == ''):
        return 1, rows[0]
    if not options.column_number:
        names = [cell for cells in rows[:_TITLE_ROWS_MAX] for cell in cells if is_item_name(cell)]
        if not names and all(map(_ONE_OR_TWO_WORDS.fullmatch, first)):
            names = first
        if names and len(first) > 1:
            return 1, rows[0]  # The user will have to choose a column, and is shown these names.
        if names:
            word, url_column = excerpt(names[0]), setting('urlColumn')
            raise JobError(
                f'{source}: "{word}" may be a header or an item. If it is a header, set {url_column} to "{word}". '
                f'If every row is an item, set {url_column} to {rows[0].index(first[0]) + 1}.'
            )
    options.notice(f'{source}: took the first row, "{excerpt(", ".join(first))}", as an item and not as a header.')
    return 0, []


def count_filled(cells: Cells) -> int:
    return len(cells) - cells.count('')


def by_column(rows: Sequence[Cells], width: int) -> list[list[Any]]:
    """Return the cells of each column that are not empty."""
    return [[cell for cell in cells if cell != ''] for cells in zip_longest([''] * width, *rows, fillvalue='')]
