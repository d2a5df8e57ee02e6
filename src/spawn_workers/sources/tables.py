"""Reads rows of cells, from text or from the sheets of a workbook."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from statistics import mode
from typing import Any

from ..errors import JobError
from .columns import Column, NoItemsError, choose_column, is_wanted, names_site, quoted, suggests_urls
from .headers import Cells, Sample, by_column, filled, find_header
from .limits import COLUMNS_MAX, peek
from .options import Options
from .rows import Row, SkippedRow, excerpt, make_row, without_secrets
from .urls import as_url, bare_url, full_url

Rows = Iterable[tuple[int, Cells]]
Sheets = dict[str, Callable[[], Rows]]
"""How to read each sheet from its start, by its name."""

_MUCH_FULLER = 10
_SHEETS_FIX = 'Set urlColumn to the header above the items, or to the number of their column to read every sheet.'


class Hyperlink(str):
    """The target of a cell that shows other text, which is its value anywhere but in the URL column."""

    __slots__ = ('shown',)
    shown: Any

    def __repr__(self) -> str:
        """Show both texts, so that both count towards the limits."""
        return repr((str(self), self.shown))


def _find_layout(sample: Sample, source: str, options: Options) -> tuple[int, Cells, int, Column]:
    """Return how many rows come before the data, the header, and the index and summary of the items' column."""
    if not sample:
        raise NoItemsError(f'{source} is empty. Put one {"item" if options.plain else "URL"} in each row.')
    start, header = find_header(sample, source, options)
    body = [cells for _, cells in sample[start:]]
    names = _column_names(header, max(map(len, [header, *body])))
    columns = dict(zip(names, by_column(body, len(names)), strict=True))
    if options.column_number and options.column_number <= len(names) and options.url_column not in names:
        name = names[options.column_number - 1]
    else:  # A bare list may be given beside tables that need the setting.
        name = choose_column(columns, source, options if header or names[1:] else replace(options, url_column=None))
    return start, header, names.index(name), Column(name if header else '', columns[name])


def read_table(rows: Rows, source: str, options: Options, *, may_cut_items: bool = False) -> Iterator[Row]:
    """Read numbered rows. Where the separator `may_cut_items`, a row that is too wide cannot be trusted."""
    sample, rows = peek(_filled_rows(rows, source))
    start, header, index, column = _find_layout(sample, source, options)
    names = _column_names(header, len(header))
    width = len(header) or mode(len(cells) for _, cells in sample[start:])
    if header or index or width > 1:
        title = f'the column "{excerpt(column.name)}"' if any(header[index : index + 1]) else f'column {index + 1}'
        options.notice(f'{source}: took {title}.')

    may_be_domain = width == 1 and bare_url(column.name) and (column.is_dotted or not suggests_urls(column.name))
    if may_be_domain and not options.is_table and not options.url_column:
        yield SkippedRow(source, sample[start - 1][0], column.name, 'it may be a header: if not, put https:// in front')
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


def read_sheets(sheets: Sheets, source: str, options: Options) -> Iterator[Row]:
    titles = {name: f'{source}, sheet "{excerpt(name)}"' if len(sheets) > 1 else source for name in sheets}
    columns: dict[str, Column] = {}
    refusal = None
    for name, rows in sheets.items():
        try:
            sample, _ = peek(_filled_rows(rows(), titles[name]))
            *_, columns[name] = _find_layout(sample, titles[name], options)
        except NoItemsError as error:
            refusal = refusal or error
    if not columns:
        raise refusal or JobError(f'{source} has no visible sheet. Show the one that has the list.')
    if options.plain and not options.url_column and len(columns) > 1:  # Any text could be an item.
        raise JobError(f'{source} has text on several sheets. {_SHEETS_FIX}')

    own = set(columns) if options.plain or options.column_number else _own_sheets(columns, source, options)
    taken = [name for name, column in columns.items() if name in own or column.full or not column.dotted]
    for name in taken:
        yield from read_table(sheets[name](), titles[name], replace(options, takes_domains=name in own))
    others = {name: chain.from_iterable(cells for _, cells in sheets[name]()) for name in sheets if name not in taken}
    counts = {name: 0 if options.plain else sum(map(bool, map(as_url, cells))) for name, cells in others.items()}
    if empty := [name for name, count in counts.items() if not count]:
        options.notice(f'{source}: left out the sheets that have no items: {quoted(empty)}.')
    if total := sum(counts.values()):
        left_out = f'dotted words or URLs, {total:,} in all, on the sheets {quoted(filter(counts.get, counts))}'
        fix = 'To read them, give their column the same header as the list, or set urlColumn to its number.'
        options.notice(f'{source}: left out {left_out}. {fix}')


def _own_sheets(columns: Mapping[str, Column], source: str, options: Options) -> set[str]:
    """Return the sheets on which a dotted word is a domain: the likeliest list, and those with the same header."""

    def is_named(column: Column) -> bool:
        return is_wanted(column.name, options.url_column)

    best = max(columns.values(), key=lambda it: (is_named(it), it.rank, not it.is_dotted, names_site(it.name), it.full))
    own = {name for name, each in columns.items() if each is best or (best.name and is_wanted(each.name, best.name))}
    is_unsure = best.is_dotted and not is_named(best) and not names_site(best.name)
    for rival in (each for name, each in columns.items() if name not in own and each.is_dotted):
        is_fuller = rival.dotted >= _MUCH_FULLER * sum(columns[name].addresses for name in own)
        is_doubt = is_fuller or (rival.is_site and not best.beats(rival))
        if is_unsure or (is_doubt and not (options.url_column and is_named(best))):
            raise JobError(f'{source} has URLs or dotted words on several sheets, {quoted(columns)}. {_SHEETS_FIX}')
    return own
