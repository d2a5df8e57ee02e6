"""Decides which sheets of a workbook hold the list, and reads them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from ..errors import JobError
from .columns import Column, NoItemsError, names_site, quoted
from .options import Options
from .rows import Row, excerpt
from .tables import Rows, own_column, read_table

Sheets = dict[str, Callable[[], Rows]]
"""How to read each sheet from its start, by its name."""


def read_sheets(sheets: Sheets, source: str, options: Options) -> Iterator[Row]:
    titles = {name: f'{source}, sheet "{excerpt(name)}"' if len(sheets) > 1 else source for name in sheets}
    columns = {}
    if len(sheets) > 1 and not options.plain and not options.column_number:
        for name, rows in sheets.items():
            with suppress(NoItemsError):
                columns[name] = own_column(rows(), titles[name], options)
    others = _sheets_of_other_words(columns, source, options)
    refusals: dict[str, NoItemsError] = {}
    for at, name in enumerate(name for name in sheets if name not in others):
        try:
            for row in read_table(sheets[name](), titles[name], options, may_cut_items=False):
                if options.plain and not options.url_column and at > len(refusals):  # Any text could be an item.
                    raise _question(f'{source} has text on several sheets')
                yield row
        except NoItemsError as error:
            refusals[name] = error
    if refusals and len(refusals) == len(sheets):
        raise next(iter(refusals.values()))
    if refusals or others:
        options.notice(f'{source}: left out the sheets that have no items: {quoted([*refusals, *others])}.')


def _sheets_of_other_words(columns: Mapping[str, Column], source: str, options: Options) -> list[str]:
    """Return the sheets whose dotted words are not domains, since they do not stand under the list's own header."""
    own = [each for each in columns.values() if each.rank == 3 and not each.is_dotted]
    own = own or [each for each in columns.values() if names_site(each.name) or (options.url_column and each.name)]
    headers = {(options.url_column or 'url').casefold(), *(each.name.casefold() for each in own if each.name)}
    dotted = {name: each.name for name, each in columns.items() if each.is_dotted}
    others = [name for name, header in dotted.items() if header.casefold() not in headers]
    is_doubtful = not own and len({header or name for name, header in dotted.items()}) > 1
    if is_doubtful or any(names_site(dotted[name]) for name in others):
        raise _question(f'{source} has URLs or what may be domains on several sheets, {quoted(columns)}')
    return others if own else []


def _question(problem: str) -> JobError:
    return JobError(
        f'{problem}. Set urlColumn to the header above the items, or to the number of their column to read every sheet.'
    )
