"""Decides which column or field holds the items."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from ..errors import JobError
from .limits import SAMPLE_ROWS
from .options import Options
from .rows import excerpt, request_key
from .urls import as_url, full_url, has_scheme, is_blank, trim

PLAIN_HINT = 'If the items are other text, such as search terms or ids, set plainItems.'

_URL_NAME = re.compile(r'(?:web ?)?(?:url|uri|link|href|site|page|domain)s?$', re.IGNORECASE)
_ITEM_NAME = re.compile(
    r'(?:search|user|product)?[ _-]?(?:text|term|query|queries|keyword|id|name|handle|sku|url)s?', re.IGNORECASE
)
NAMES_SHOWN_MAX = 20

Column = tuple[str, Sequence[Any]]
"""A name and the first values."""


class NoItemsError(JobError):
    """The items are not here, though another sheet or array of the same source may have them."""


def is_wanted(name: Any, url_column: str | None) -> bool:
    """Whether this is the column that was asked for, which by default is `url`."""
    return isinstance(name, str) and trim(name).casefold() == trim(url_column or 'url').casefold()


def is_url_name(name: str) -> bool:
    """Whether a column's name says only that it holds URLs: `Link` does, and `Logo link` does not."""
    return bool(_URL_NAME.match(trim(name)))


def is_item_name(name: str) -> bool:
    """Whether this is a usual name for a column of plain items."""
    return bool(_ITEM_NAME.fullmatch(trim(name)))


def suggests_urls(name: Any) -> bool:
    """Whether a column's name ends like that of a column of URLs."""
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
    return _only_column(columns, source) if options.plain else _only_url_column(columns, source)


def _only_column(columns: Mapping[str, Sequence[Any]], source: str) -> str:
    filled = [name for name, values in columns.items() if not all(map(is_blank, values))]
    candidates = [name for name in filled if request_key(name) != 'userData' and not name.startswith('#')] or filled
    if len(candidates) > 1:
        raise JobError(f'{source} has several columns: {quoted(candidates)}. Set urlColumn to the one to use.')
    if not candidates:
        raise NoItemsError(f'{source} has no items. Put one in each row.')
    return candidates[0]


def _only_url_column(columns: Mapping[str, Sequence[Any]], source: str) -> str:
    names = list(columns)
    candidates = [names[index] for index in url_columns(list(columns.items()))]
    full = [name for name in candidates if any(map(full_url, columns[name]))]
    if len(full) == 1 and is_url_name(full[0]):  # The others hold only what may be domains.
        return full[0]
    if len(candidates) > 1:
        raise JobError(f'{source} has URLs in several columns: {quoted(candidates)}. Set urlColumn to the one to use.')
    if not candidates:
        raise NoItemsError(
            f'{source} has no URLs, or none in its first {SAMPLE_ROWS:,} rows. '
            f'Give each row a URL or a domain, in a column of its own. {PLAIN_HINT}'
        )
    return candidates[0]


def url_columns(columns: Sequence[Column]) -> list[int]:
    """Return the indexes of the columns that best deserve to be called a column of URLs."""
    ranks = [_rank(name, values) for name, values in columns]
    best = max(ranks, default=0)
    return [index for index, rank in enumerate(ranks) if rank == best > 0]


def _rank(name: str, values: Sequence[Any]) -> int:
    """Rank a column of URLs above a stray link among notes, and that above a mistyped one. A stray domain is a word."""
    filled = [value for value in values if not is_blank(value)]
    urls = sum(as_url(value) is not None for value in filled)
    attempted = any(map(has_scheme, filled))
    if (urls or attempted) and (2 * urls >= len(filled) or suggests_urls(name)):
        return 3
    return 2 if any(map(full_url, filled)) else int(attempted)


def quoted(names: Iterable[str]) -> str:
    return ', '.join(f'"{excerpt(name)}"' for name in islice(names, NAMES_SHOWN_MAX))
