"""Reads rows of cells, from text or from the sheets of a workbook."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from statistics import mode
from typing import Any

from ..errors import JobError
from ..wording.setting_names import setting
from .columns import ColumnStats, NoItemsError, choose_column, is_wanted, names_site, quoted, suggests_urls
from .headers import Cells, Sample, by_column, count_filled, find_header
from .limits import COLUMNS_MAX, peek
from .options import Options
from .rows import ABOVE_HEADER, MAY_BE_HEADER, Row, SkippedRow, excerpt, make_row, without_secrets
from .urls import as_url, full_url

Rows = Iterable[tuple[int, Cells]]
Sheets = dict[str, Callable[[], Rows]]
"""How to read each sheet from its start, by its name."""

_MUCH_LONGER_FACTOR = 10
"""A sheet with this many times more dotted words than the list has addresses may be the real list."""


class Hyperlink(str):
    """The URL behind a cell that shows other text. Outside the URL column, the cell's value is `shown`."""

    __slots__ = ('shown',)
    shown: Any

    def __repr__(self) -> str:
        """Show both texts, so that both count towards the limits."""
        return repr((str(self), self.shown))


def _find_layout(sample: Sample, source: str, options: Options) -> tuple[int, Cells, int, ColumnStats]:
    """Return how many rows come before the data, the header, and the index and stats of the items' column."""
    if not sample:
        raise NoItemsError(f'{source} is empty. Put one {"item" if options.plain else "URL"} in each row.')
    start, header = find_header(sample, source, options)
    body = [cells for _, cells in sample[start:]]
    names = _column_names(header, max(map(len, [header, *body])))
    columns = dict(zip(names, by_column(body, len(names)), strict=True))
    if options.column_number and options.column_number <= len(names) and options.url_column not in names:
        name = names[options.column_number - 1]
    elif header or len(names) > 1:
        name = choose_column(columns, source, options)
    else:  # One column without a header. `url_column` may be meant for another list of the same job.
        name = choose_column(columns, source, replace(options, url_column=None))
    return start, header, names.index(name), ColumnStats(name if header else '', columns[name])


def read_table(rows: Rows, source: str, options: Options, *, items_may_have_separator: bool = False) -> Iterator[Row]:
    """Read numbered rows. With `items_may_have_separator`, a row that is too wide is skipped: its item may be cut."""
    sample, rows = peek(_filled_rows(rows, source))
    start, header, index, column = _find_layout(sample, source, options)
    names = _column_names(header, len(header))
    width = len(header) or mode(len(cells) for _, cells in sample[start:])
    if header or index or width > 1:
        title = f'the column "{excerpt(column.name)}"' if any(header[index : index + 1]) else f'column {index + 1}'
        options.notice(f'{source}: took {title}.')

    may_be_domain = width == 1 and as_url(column.name) and (column.is_dotted or not suggests_urls(column.name))
    if may_be_domain and not options.is_table and not options.url_column:  # The header may have been the first item.
        yield SkippedRow(source, sample[start - 1][0], column.name, MAY_BE_HEADER)
    yield from _items_above_header(islice(rows, start), header, index, source, options)
    for line, cells in rows:
        value = cells[index] if index < len(cells) else ''
        if cells == header and (count_filled(header) > 1 or not options.plain):  # Files that were joined repeat it.
            continue
        if items_may_have_separator and any(cells[width:]) and (options.plain or as_url(value)):
            reason = 'the row has too many cells: put double quotes around a cell that has the separator'
            yield SkippedRow(source, line, excerpt(value), reason)
            continue
        if len(cells) > len(names):
            names = _column_names(header, len(cells))
        others = {}
        for at, cell in enumerate(cells):
            if at != index and cell != '':
                others[names[at]] = cell.shown if isinstance(cell, Hyperlink) else cell
        row = make_row(value, others, source, line, options)
        if value == '' and isinstance(row, SkippedRow):
            row = replace(row, text=excerpt(', '.join(map(str, without_secrets(others).values()))))
        yield row


def _items_above_header(rows: Rows, header: Cells, index: int, source: str, options: Options) -> Iterator[SkippedRow]:
    """Report the rows above the header that look like items rather than titles."""
    for line, cells in rows:
        if cells is header or index >= len(cells) or cells[index] == '':
            continue
        is_like_item = count_filled(cells) >= count_filled(header) if options.plain else full_url(cells[index])
        if is_like_item:
            yield SkippedRow(source, line, excerpt(cells[index]), ABOVE_HEADER)


def _filled_rows(rows: Rows, source: str) -> Iterator[tuple[int, Cells]]:
    for line, cells in rows:
        if len(cells) > COLUMNS_MAX:
            raise JobError(f'{source}, line {line}: more than {COLUMNS_MAX:,} columns. Give each item its own row.')
        if any(cells) or count_filled(cells):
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
    """Read the sheets that hold the list, and say which ones were left out."""
    titles = {name: f'{source}, sheet "{excerpt(name)}"' if len(sheets) > 1 else source for name in sheets}
    columns: dict[str, ColumnStats] = {}
    first_error = None
    for name, rows in sheets.items():
        try:
            sample, _ = peek(_filled_rows(rows(), titles[name]))
            *_, columns[name] = _find_layout(sample, titles[name], options)
        except NoItemsError as error:
            first_error = first_error or error
    if not columns:
        raise first_error or JobError(f'{source} has no visible sheet. Show the one that has the list.')
    if options.plain and not options.url_column and len(columns) > 1:  # Any text could be an item.
        raise JobError(f'{source} has text on several sheets. {_sheets_fix()}')

    main = set(columns) if options.plain or options.column_number else _main_sheets(columns, source, options)
    # Any other sheet gives only its full URLs, and is left out if it has dotted words alone.
    taken = [name for name, column in columns.items() if name in main or column.full_urls or not column.dotted_words]
    for name in taken:
        yield from read_table(sheets[name](), titles[name], replace(options, takes_domains=name in main))
    _report_left_out({name: rows for name, rows in sheets.items() if name not in taken}, source, options)


def _report_left_out(sheets: Sheets, source: str, options: Options) -> None:
    counts = {
        name: 0 if options.plain else sum(1 for _, cells in rows() for cell in cells if as_url(cell))
        for name, rows in sheets.items()
    }
    if empty := [name for name, count in counts.items() if not count]:
        options.notice(f'{source}: left out the sheets that have no items: {quoted(empty)}.')
    if total := sum(counts.values()):
        left_out = f'URLs or possible domains, {total:,} in all, on the sheets {quoted(filter(counts.get, counts))}'
        options.notice(
            f'{source}: left out {left_out}. To read them, give their column the same header as the list, '
            f'or set {setting("urlColumn")} to its number.'
        )


def _main_sheets(columns: Mapping[str, ColumnStats], source: str, options: Options) -> set[str]:
    """Return the sheet that is likeliest to be the list, and those with the same header.

    Only on these does a dotted word count as a domain, since another sheet may hold user names or file names.
    Raise a `JobError` if another sheet is as likely.
    """

    def is_named(column: ColumnStats) -> bool:
        return is_wanted(column.name, options.url_column)

    def score(column: ColumnStats) -> tuple[int, ...]:
        return is_named(column), column.rank, not column.is_dotted, names_site(column.name), column.full_urls

    best = max(columns.values(), key=score)
    main = {name for name, each in columns.items() if each is best or (best.name and is_wanted(each.name, best.name))}
    if options.url_column and is_named(best):
        return main
    main_addresses = sum(columns[name].addresses for name in main)
    may_be_words = best.is_dotted and not is_named(best) and not names_site(best.name)
    for other in (each for name, each in columns.items() if name not in main and each.is_dotted):
        is_much_longer = other.dotted_words >= _MUCH_LONGER_FACTOR * main_addresses
        is_as_likely = other.is_site and not best.clearly_beats(other)
        if may_be_words or is_much_longer or is_as_likely:
            raise JobError(f'{source} may have URLs or domains on several sheets, {quoted(columns)}. {_sheets_fix()}')
    return main


def _sheets_fix() -> str:
    return (
        f'Set {setting("urlColumn")} to the header above the items, '
        'or to the number of their column to read every sheet.'
    )
