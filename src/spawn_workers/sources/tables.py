"""Reads rows of cells, from text or from a workbook."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from statistics import mode
from typing import Any

from ..errors import JobError
from .columns import Column, NoItemsError, choose_column, is_wanted, suggests_urls
from .headers import Cells, Sample, by_column, filled, find_header
from .limits import COLUMNS_MAX, peek
from .options import Options
from .rows import Row, SkippedRow, excerpt, make_row, without_secrets
from .urls import as_url, bare_url, full_url

Rows = Iterable[tuple[int, Cells]]


class Hyperlink(str):
    """The target of a cell that shows other text, which is its value anywhere but in the URL column."""

    __slots__ = ('shown',)
    shown: Any

    def __repr__(self) -> str:
        """Show both texts, so that both count towards the limits."""
        return repr((str(self), self.shown))


def _find_layout(sample: Sample, source: str, options: Options) -> tuple[int, Cells, list[str], int]:
    """Return how many rows come before the data, the header, the columns' names and the index of the items' one."""
    if not sample:
        raise NoItemsError(f'{source} is empty. Put one {"item" if options.plain else "URL"} in each row.')
    start, header = find_header(sample, source, options)
    body = [cells for _, cells in sample[start:]]
    names = _column_names(header, max(len(cells) for cells in [header, *body]))
    return start, header, names, _item_index(names, body, source, options, has_header=bool(header))


def own_column(rows: Rows, source: str, options: Options) -> Column:
    """Return the column that a table would be read by. It has no name if the table has no header."""
    sample, _ = peek(_filled_rows(rows, source))
    start, header, names, index = _find_layout(sample, source, options)
    values = by_column([cells for _, cells in sample[start:]], len(names))[index]
    return Column(names[index] if header else '', values)


def read_table(rows: Rows, source: str, options: Options, *, may_cut_items: bool) -> Iterator[Row]:
    """Read numbered rows. Where the separator `may_cut_items`, a row that is too wide cannot be trusted."""
    sample, rows = peek(_filled_rows(rows, source))
    start, header, names, index = _find_layout(sample, source, options)
    if len(names) > 1 or header:
        column = f'the column "{excerpt(names[index])}"' if any(header[index : index + 1]) else f'column {index + 1}'
        options.notice(f'{source}: took {column}.')
    width = len(header) or mode(len(cells) for _, cells in sample[start:])

    is_dotted_header = len(header) == 1 and bare_url(names[0]) and not suggests_urls(names[0])
    if is_dotted_header and not options.is_table and not options.url_column:
        yield SkippedRow(source, sample[start - 1][0], names[0], 'it may be a header: if not, put https:// in front')
    for line, cells in islice(rows, start):
        value = cells[index] if index < len(cells) and cells is not header else ''
        if value != '' and (filled(cells) >= filled(header) if options.plain else full_url(value)):
            yield SkippedRow(source, line, excerpt(value), 'the row is above the header')
    for line, cells in rows:
        value = cells[index] if index < len(cells) else ''
        if cells == header and (filled(header) > 1 or not options.plain):  # Files that were joined repeat it.
            continue
        if may_cut_items and any(cells[width:]) and (options.plain or as_url(value)):
            reason = 'the row has too many cells: put double quotes around a cell that has the separator'
            yield SkippedRow(source, line, excerpt(value), reason)
            continue
        if len(cells) > len(names):
            names = _column_names(header, len(cells))
        others = {
            names[at]: cell.shown if isinstance(cell, Hyperlink) else cell
            for at, cell in enumerate(cells)
            if at != index and cell != ''
        }
        row = make_row(value, others, source, line, options)
        if value == '' and isinstance(row, SkippedRow):
            row = replace(row, text=excerpt(', '.join(map(str, without_secrets(others).values()))))
        yield row


def _filled_rows(rows: Rows, source: str) -> Iterator[tuple[int, Cells]]:
    for line, cells in rows:
        if len(cells) > COLUMNS_MAX:
            raise JobError(f'{source}, line {line}: more than {COLUMNS_MAX:,} columns. Give each item its own row.')
        if filled(cells):
            yield line, cells


def _column_names(header: Cells, width: int) -> list[str]:
    names: dict[str, None] = {}
    for at in range(width):
        name = str(header[at]) if at < len(header) and header[at] != '' else f'column{at + 1}'
        while name in names:
            name = f'{name}_{at + 1}'
        names[name] = None
    return list(names)


def _item_index(names: list[str], body: list[Cells], source: str, options: Options, *, has_header: bool) -> int:
    if options.url_column and not any(is_wanted(name, options.url_column) for name in names):
        if (number := options.column_number) and number <= len(names):
            return number - 1
        if len(names) == 1 and not has_header:  # A bare list, given beside tables that need the setting.
            options = replace(options, url_column=None)
    return names.index(choose_column(dict(zip(names, by_column(body, len(names)), strict=True)), source, options))
