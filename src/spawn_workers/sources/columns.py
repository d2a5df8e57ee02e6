"""Decides which column or field holds the items.

A dotted word is text such as `example.com` or `john.smith`, which may or may not be a domain.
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
    STRAY_URL = 2  # As among notes.
    URL_LIST = 3


class ColumnStats:
    """Counts of the URLs and dotted words among a column's first values."""

    def __init__(self, name: str, values: Sequence[Any]) -> None:
        self.name = name
        self.full_urls = sum(1 for value in values if full_url(value))
        self.dotted_words = sum(1 for value in values if bare_url(value))
        self.addresses = self.full_urls + self.dotted_words
        self.is_dotted = self.dotted_words > self.full_urls
        """Whether it holds mostly dotted words, which may be domains, user names or anything else."""
        with_www = sum(isinstance(value, str) and trim(value)[:4].lower() == 'www.' for value in values)
        self.is_site = names_site(name) or 0 < self.addresses <= 10 * with_www
        """Whether it holds websites, going by its header or by a tenth of its addresses beginning with `www.`."""
        self._values = values

    @cached_property
    def has_domains(self) -> bool:
        """Whether its dotted words are domains: most of them by their endings, or any below a header that says so."""
        domains = sum(1 for value in self._values if bare_url(value) and is_domain(value))
        is_named = names_site(self.name) or suggests_urls(self.name)
        return domains > 0 and (is_named or (3 * domains > 2 * self.dotted_words and 2 * domains > self._filled))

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
            return UrlRank.STRAY_URL
        return UrlRank.MISTYPED_URL if has_any_scheme else UrlRank.NO_URLS

    def clearly_beats(self, other: 'ColumnStats') -> bool:
        """Tell whether this column's full URLs are surely the list, rather than the other column's dotted words."""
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
    """Tell whether a column's name ends like that of a column of URLs."""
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
        counted = [ColumnStats(name, values) for name, values in columns.items()]
        likely = [counted[index] for index in url_columns(counted)]
        are_names = all(each.dotted_words and not each.full_urls and not each.has_domains for each in likely)
        names = [] if are_names else [each.name for each in likely]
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
    candidates = [at for at, column in enumerate(columns) if column.rank == best_rank]
    if all(columns[at].is_dotted and not columns[at].is_site for at in candidates):
        # These dotted words may be no domains, so any column with a full URL is as likely.
        candidates = [at for at, column in enumerate(columns) if column.rank == best_rank or column.full_urls]
    for at in candidates:
        if all(columns[at].clearly_beats(columns[other]) for other in candidates if other != at):
            return [at]
    return candidates


def quoted(names: Iterable[str]) -> str:
    return ', '.join(f'"{excerpt(name)}"' for name in islice(names, NAMES_SHOWN_MAX))
