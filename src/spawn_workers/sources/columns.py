"""Decides which column or field holds the items."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from ..errors import JobError
from .limits import NAMES_SHOWN_MAX, SAMPLE_ROWS
from .options import Options
from .rows import excerpt, request_key
from .urls import bare_url, full_url, has_scheme, is_blank, trim

PLAIN_HINT = 'If the items are other text, such as search terms or ids, set plainItems.'

_URL_NAME = re.compile(r'(?:url|uri|link|href|site|page|domain)s?$', re.IGNORECASE)
_SITE_NAME = re.compile(
    r'(?:site|domain|host|homepage|\bweb)s?[\W_]*(?:name|url|address|\(.*\)|\d*)$'
    r'|^(?:web ?|start)?(?:www|url|uri|link|href|page)s?$',
    re.IGNORECASE,
)
_ITEM_NAME = re.compile(
    r'(?:search|user|product)?[ _-]?(?:text|term|query|queries|keyword|id|name|handle|sku|url)s?', re.IGNORECASE
)


class NoItemsError(JobError):
    """The items are not here, though another sheet of the same workbook may have them."""


class Column:
    """What a column's first values say of it."""

    def __init__(self, name: str, values: Sequence[Any]) -> None:
        full, dotted, blank = (sum(map(bool, map(test, values))) for test in (full_url, bare_url, is_blank))
        self.name, self.full, self.dotted, self.addresses = name, full, dotted, full + dotted
        self.is_dotted = dotted > full
        """Whether it holds mostly dotted words, which may be domains, user names or anything else."""
        www = sum(isinstance(value, str) and trim(value)[:4].lower() == 'www.' for value in values)
        self.is_site = names_site(name) or 10 * www >= self.addresses > 0
        """Whether its header names a site, or its values do so in any language."""
        is_tried = any(map(has_scheme, values))
        is_list = (self.addresses or is_tried) and (2 * self.addresses >= len(values) - blank or suggests_urls(name))
        self.rank = 3 if is_list else 2 if full else int(is_tried)
        """3 for a column of addresses, 2 for a stray link among notes, 1 for a mistyped link, and otherwise 0."""

    def beats(self, other: 'Column') -> bool:
        """Tell whether these are full URLs that are surely the list, rather than the other column's dotted words."""
        is_as_full = other.is_dotted and not self.is_dotted and self.addresses >= other.addresses
        return is_as_full and (self.is_site or not other.is_site)


def is_wanted(name: Any, url_column: str | None) -> bool:
    """Tell whether this is the column that was asked for, which by default is `url`."""
    return isinstance(name, str) and trim(name).casefold() == trim(url_column or 'url').casefold()


def names_site(name: str) -> bool:
    """Tell whether a header names a site. `Company domain` and `Link` do, and `Logo link` does not."""
    return bool(_SITE_NAME.search(trim(name)))


def is_item_name(name: str) -> bool:
    """Tell whether this is a usual name for a column of plain items."""
    return bool(_ITEM_NAME.fullmatch(trim(name)))


def suggests_urls(name: Any) -> bool:
    """Tell whether a column's name ends like that of a column of URLs."""
    return isinstance(name, str) and '/' not in name and bool(_URL_NAME.search(trim(name)))


def choose_column(columns: Mapping[str, Sequence[Any]], source: str, options: Options) -> str:
    """Return the name of the column that holds the items, given the first values of every column."""
    for wanted in [options.url_column] if options.url_column else [options.key, 'url']:
        if named := [name for name in columns if is_wanted(name, wanted)]:
            return wanted if wanted in named else named[0]
    if options.url_column:
        raise NoItemsError(
            f'{source} has no column "{options.url_column}". Set urlColumn to one of: {quoted(columns)}.'
        )
    if options.plain:
        filled = [name for name, values in columns.items() if not all(map(is_blank, values))]
        names = [name for name in filled if request_key(name) != 'userData' and not name.startswith('#')] or filled
    else:
        counted = [Column(name, values) for name, values in columns.items()]
        names = [counted[index].name for index in url_columns(counted)]
    if len(names) > 1:
        problem = 'several columns' if options.plain else 'URLs in several columns'
        may_be_words = not options.plain and not any(each.full or each.is_site for each in counted)
        error = NoItemsError if may_be_words else JobError
        raise error(f'{source} has {problem}: {quoted(names)}. Set urlColumn to the one to use.')
    if names:
        return names[0]
    if options.plain:
        raise NoItemsError(f'{source} has no items. Put one in each row.')
    raise NoItemsError(
        f'{source} has no URLs, or none in its first {SAMPLE_ROWS:,} rows. '
        f'Give each row a URL or a domain, in a column of its own. {PLAIN_HINT}'
    )


def url_columns(columns: Sequence[Column]) -> list[int]:
    """Return the indexes of the columns that may be the list's own. More than one is a doubt."""
    best = max((column.rank for column in columns), default=0)
    rivals = [at for at, column in enumerate(columns) if column.rank == best > 0]
    if all(columns[at].is_dotted and not columns[at].is_site for at in rivals):
        rivals = [at for at, column in enumerate(columns) if column.rank == best > 0 or column.full]
    return [at for at in rivals if all(columns[at].beats(columns[other]) for other in rivals if other != at)] or rivals


def quoted(names: Iterable[str]) -> str:
    return ', '.join(f'"{excerpt(name)}"' for name in islice(names, NAMES_SHOWN_MAX))
