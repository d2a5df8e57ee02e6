"""Decides which column or field holds the items.

A wrong column would run the whole job on the wrong items, so an ambiguous list raises an error that names the setting
to use. A dotted word is text such as `example.com` or `john.smith`, which may or may not be a domain.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import islice
from typing import Any

from ..errors import JobError
from ..wording.setting_names import setting
from .limits import NAMES_SHOWN_MAX, SAMPLE_ROWS
from .options import Options
from .rows import excerpt, request_key
from .urls import bare_url, full_url, has_scheme, is_blank, is_domain, trim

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


class UrlRank(IntEnum):
    """How much a column looks like a list of URLs."""

    NO_URLS = 0
    MISTYPED_URL = 1
    FEW_URLS = 2
    """One link, or up to one in ten filled cells, as in a column of notes. These do not compete with a list."""
    URL_LIST = 3


class ColumnStats:
    """Counts of the URLs and dotted words among a column's first values."""

    def __init__(self, name: str, values: Sequence[Any]) -> None:
        self.name = name
        self.full_urls = sum(1 for value in values if full_url(value))
        self.dotted_words = sum(1 for value in values if bare_url(value))
        self.addresses = self.full_urls + self.dotted_words
        self.is_dotted = self.dotted_words > self.full_urls
        """Whether the column holds mostly dotted words, which may be domains, user names or anything else."""
        with_www = sum(isinstance(value, str) and trim(value)[:4].lower() == 'www.' for value in values)
        self.is_site = names_site(name) or 0 < self.addresses <= 10 * with_www
        """Whether the header names a site, or a tenth of the addresses begin with `www.`, which fits any language."""
        self._values = values

    @cached_property
    def has_domains(self) -> bool:
        """Whether the dotted words are domains, and not the likes of `john.smith`, `setup.py` or `Acme.Inc`.

        A few names end like a domain by chance, so most of the column must. Under a header such as `Website`, one will.
        """
        domains = sum(1 for value in self._values if bare_url(value) and is_domain(value))
        is_named = names_site(self.name) or suggests_urls(self.name)
        is_mostly_domains = 3 * domains > 2 * self.dotted_words and 2 * domains > self._filled
        return domains > 0 and (is_named or is_mostly_domains)

    @cached_property
    def _filled(self) -> int:
        return sum(not is_blank(value) for value in self._values)

    @cached_property
    def rank(self) -> UrlRank:
        # A link counts however it is spelt, or a column of flawless ones would win over the list.
        links = sum(isinstance(value, str) and '://' in value.strip().partition(' ')[0] for value in self._values)
        is_mostly_addresses = 2 * self.addresses >= self._filled
        has_any_scheme = any(map(has_scheme, self._values))
        if (self.addresses or has_any_scheme) and (is_mostly_addresses or suggests_urls(self.name)):
            return UrlRank.URL_LIST
        if 2 * links >= self._filled > 0 or links > max(1, self._filled / 10):
            return UrlRank.URL_LIST
        if self.full_urls:
            return UrlRank.FEW_URLS
        return UrlRank.MISTYPED_URL if has_any_scheme else UrlRank.NO_URLS

    def clearly_beats(self, other: 'ColumnStats') -> bool:
        """Tell whether this column's full URLs are surely the list, rather than the other column's dotted words.

        `profile_url` beats `username`, but `Logo` does not beat a `Website` of bare domains, nor a fuller column.
        """
        if self.is_dotted or not other.is_dotted:
            return False
        return self.addresses >= other.addresses and (self.is_site or not (other.is_site or other.has_domains))


def plain_items_hint() -> str:
    return f'If the items are other text, such as search terms or ids, set {setting("plainItems")}.'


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
    """Tell whether a header ends in a word such as `url` or `link`. With a slash, it may be a URL itself."""
    return isinstance(name, str) and '/' not in name and bool(_URL_NAME.search(trim(name)))


def choose_column(columns: Mapping[str, Sequence[Any]], source: str, options: Options) -> str:
    """Return the name of the column that holds the items, given the first values of every column."""
    wanted_names = [options.url_column] if options.url_column else [options.key, 'url']
    for wanted in wanted_names:
        if named := [name for name in columns if is_wanted(name, wanted)]:
            return wanted if wanted in named else named[0]
    if options.url_column:
        raise NoItemsError(
            f'{source} has no column "{options.url_column}". Set {setting("urlColumn")} to one of: {quoted(columns)}.'
        )
    if options.plain:
        filled = [name for name, values in columns.items() if not all(map(is_blank, values))]
        names = [name for name in filled if request_key(name) != 'userData' and not name.startswith('#')] or filled
    else:
        stats = [ColumnStats(name, values) for name, values in columns.items()]
        likely = [stats[index] for index in url_columns(stats)]
        are_only_words = all(each.dotted_words and not each.full_urls and not each.has_domains for each in likely)
        names = [] if are_only_words else [each.name for each in likely]
    if len(names) > 1:
        problem = 'several columns' if options.plain else 'URLs in several columns'
        raise JobError(f'{source} has {problem}: {quoted(names)}. Set {setting("urlColumn")} to the one to use.')
    if names:
        return names[0]
    if options.plain:
        raise NoItemsError(f'{source} has no items. Put one in each row.')
    raise NoItemsError(
        f'{source} has no URLs, or none in its first {SAMPLE_ROWS:,} rows. '
        f'Give each row a URL or a domain, in a column of its own. If a column has domains, '
        f'set {setting("urlColumn")} to its name or number. {plain_items_hint()}'
    )


def url_columns(columns: Sequence[ColumnStats]) -> list[int]:
    """Return the indexes of the columns that may hold the URLs. With more than one, the user has to choose."""
    best_rank = max((column.rank for column in columns), default=UrlRank.NO_URLS)
    if best_rank == UrlRank.NO_URLS:
        return []
    candidates = [index for index, column in enumerate(columns) if column.rank == best_rank]
    if all(columns[index].is_dotted and not columns[index].is_site for index in candidates):
        # These dotted words may be no domains, so any column with a full URL is as likely.
        candidates = [index for index, column in enumerate(columns) if column.rank == best_rank or column.full_urls]
    for index in candidates:
        if all(columns[index].clearly_beats(columns[other]) for other in candidates if other != index):
            return [index]
    return candidates


def quoted(names: Iterable[str]) -> str:
    return ', '.join(f'"{excerpt(name)}"' for name in islice(names, NAMES_SHOWN_MAX))
