"""Reads rows of cells: finds the header, if there is one, and the URL column."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from statistics import mode
from typing import Any

from .columns import NoUrlsError, choose_column, is_wanted, suggests_urls, url_columns
from .limits import peek
from .rows import Item, Request, SkippedRow, excerpt, request_fields
from .urls import as_url, resembles_url, why_not_url

Cells = Sequence[Any]
"""Trimmed values. An empty cell is an empty string."""


class Hyperlink(str):
    """The target of a cell that shows other text, which is its value anywhere but in the URL column."""

    __slots__ = ('shown',)
    shown: Any


def read_table(
    rows: Iterable[tuple[int, Cells]], *, source: str, url_column: str | None, may_cut_urls: bool
) -> Iterator[Request | SkippedRow]:
    """Read numbered rows. Where the separator `may_cut_urls`, a row that is too wide cannot be trusted."""
    sample, rows = peek((line, cells) for line, cells in rows if cells.count('') < len(cells))
    if not sample:
        raise NoUrlsError(f'{source} is empty. Put one URL in each row.')
    start, header = _find_header(sample, url_column)
    body = [cells for _, cells in sample[start:]]
    names = _column_names(header, max(len(cells) for cells in [header, *body]))
    index = _url_index(names, body, source=source, url_column=url_column, has_header=bool(header))
    width = len(header) or mode(len(cells) for cells in body)

    for line, cells in islice(rows, start):
        if index < len(cells) and as_url(cells[index]):
            yield SkippedRow(source, line, excerpt(cells[index]), 'the row is above the header')
    for line, cells in rows:
        value = cells[index] if index < len(cells) else ''
        if not (url := as_url(value)):
            if cells != header:  # Files that were joined repeat it.
                text = value or ', '.join(str(cell) for cell in cells if cell != '')
                yield SkippedRow(source, line, excerpt(text), why_not_url(value))
        elif len(cells) == 1:
            yield Item({'url': url}, source, line)
        elif may_cut_urls and any(cells[width:]):
            reason = 'the row has too many cells: put double quotes around a cell that has the separator'
            yield SkippedRow(source, line, excerpt(url), reason)
        else:
            if len(cells) > len(names):
                names = _column_names(header, len(cells))
            others = {
                names[at]: cell.shown if isinstance(cell, Hyperlink) else cell
                for at, cell in enumerate(cells)
                if at != index and cell != ''
            }
            yield Item({'url': url, **request_fields(others)}, source, line)


def _find_header(sample: Sequence[tuple[int, Cells]], url_column: str | None) -> tuple[int, Cells]:
    """Return how many rows come before the data, and the header among them, which is empty if there is none."""
    rows = [cells for _, cells in sample]
    for at, cells in enumerate(rows):
        if not any(map(as_url, cells)) and any(_names(cell, url_column) for cell in cells):
            # Below a URL it is a header only if that URL is part of a title, which is narrower than the table.
            if all(_filled(above) < _filled(cells) for above in rows[:at] if any(map(resembles_url, above))):
                return at + 1, cells
            break

    indexes = [int(name) for name in url_columns(_by_column(map(str, range(max(map(len, rows)))), rows))]

    def url_cells(cells: Cells) -> list[Any]:
        return [cells[index] for index in indexes if index < len(cells) and cells[index] != '']

    def is_heading(cells: Cells) -> bool:
        return all(suggests_urls(cell) or not resembles_url(cell) for cell in url_cells(cells))

    def likelihood(at: int) -> tuple[bool, int, int]:
        empty_rows_above = sample[at][0] - at
        return any(map(suggests_urls, url_cells(rows[at]))), _filled(rows[at]), empty_rows_above

    count = len(list(takewhile(is_heading, rows)))
    if count in {0, len(rows)}:
        return 0, []
    at = max(range(count), key=likelihood)
    if _filled(rows[at]) == 1 < _filled(rows[count]):  # Only titles.
        return count, []
    return (at + 1, rows[at]) if url_cells(rows[at]) else (at, [])


def _names(cell: Any, url_column: str | None) -> bool:
    return is_wanted(cell, None if url_column and url_column.isdecimal() else url_column)


def _filled(cells: Cells) -> int:
    return len(cells) - cells.count('')


def _column_names(header: Cells, width: int) -> list[str]:
    names: dict[str, None] = {}
    for at in range(width):
        name = str(header[at]) if at < len(header) and header[at] != '' else f'column{at + 1}'
        while name in names:
            name = f'{name}_{at + 1}'
        names[name] = None
    return list(names)


def _by_column(names: Iterable[str], rows: Sequence[Cells]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for cells in rows:
        for values, cell in zip(columns.values(), cells, strict=False):
            values.append(cell)
    return columns


def _url_index(names: list[str], body: list[Cells], *, source: str, url_column: str | None, has_header: bool) -> int:
    if url_column and not any(is_wanted(name, url_column) for name in names):
        numbers = [str(at + 1) for at in range(len(names))]
        if url_column in numbers:
            return numbers.index(url_column)
        if len(names) == 1 and not has_header:  # A plain list, given beside tables that need the setting.
            url_column = None
    return names.index(choose_column(_by_column(names, body), source=source, url_column=url_column))
