"""Decides which column or field holds the URL."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from ..errors import JobError
from .limits import SAMPLE_ROWS
from .rows import excerpt
from .urls import as_url, is_blank, resembles_url, trim

_URL_NAME = re.compile(r'(?:url|uri|link|href|site|page|domain)s?$', re.IGNORECASE)
_NAMES_SHOWN_MAX = 20


class NoUrlsError(JobError):
    """The URLs are not here, though another sheet or array of the same source may have them."""


def is_wanted(name: Any, url_column: str | None) -> bool:
    """Whether this is the column that was asked for, which by default is `url`."""
    return isinstance(name, str) and trim(name).casefold() == trim(url_column or 'url').casefold()


def suggests_urls(name: Any) -> bool:
    return isinstance(name, str) and '/' not in name and bool(_URL_NAME.search(trim(name)))


def choose_column(columns: Mapping[str, Sequence[Any]], *, source: str, url_column: str | None) -> str:
    """Return the name of the URL column, given the first values of every column."""
    if named := [name for name in columns if is_wanted(name, url_column)]:
        return url_column if url_column in named else named[0]
    if url_column:
        raise NoUrlsError(f'{source} has no column "{url_column}". Set urlColumn to one of: {quoted(columns)}.')

    candidates = url_columns(columns)
    if len(candidates) > 1:
        raise JobError(f'{source} has URLs in several columns: {quoted(candidates)}. Set urlColumn to the one to use.')
    if not candidates:
        raise NoUrlsError(
            f'{source} has no URL, or none in its first {SAMPLE_ROWS:,} rows. '
            'Give each row a URL that starts with http:// or https://, in a column of its own.'
        )
    return candidates[0]


def url_columns(columns: Mapping[str, Sequence[Any]]) -> list[str]:
    """The columns that best deserve to be called a column of URLs. A stray link among notes does not compete."""
    ranks = {name: _rank(name, values) for name, values in columns.items()}
    best = max(ranks.values(), default=0)
    return [name for name, rank in ranks.items() if rank == best > 0]


def _rank(name: str, values: Sequence[Any]) -> int:
    filled = [value for value in values if not is_blank(value)]
    urls = sum(as_url(value) is not None for value in filled)
    attempted = urls > 0 or any(map(resembles_url, filled))
    if attempted and (2 * urls >= len(filled) or suggests_urls(name)):
        return 3
    return 2 if urls else int(attempted)


def quoted(names: Iterable[str]) -> str:
    return ', '.join(f'"{excerpt(name)}"' for name in islice(names, _NAMES_SHOWN_MAX))
