"""Streams the addresses in a sitemap, a sitemap index, an RSS or Atom feed, or a robots.txt."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO, NamedTuple

from ...errors import JobError
from ..options import Options
from ..rows import Row, make_row
from ..urls import full_url, join, trim
from .elements import Element, name_of, read_elements

_ENTRIES = {'urlset': 'url', 'sitemapindex': 'sitemap', 'rss': 'item', 'RDF': 'item', 'feed': 'entry'}
"""The tag of an entry, by the tag of the root."""
_ROBOTS_RULE = re.compile(r'(user-agent|sitemap|(?:dis)?allow|crawl-delay|host)\s*:\s*([^#]*)', re.IGNORECASE)


class SitemapLink(NamedTuple):
    """A sitemap that an index or a robots.txt names."""

    url: str


def is_robots(content: Sequence[str]) -> bool:
    """Tell whether most of these lines, which are neither blank nor comments, are rules of a robots.txt."""
    return 2 * sum(bool(_ROBOTS_RULE.match(line)) for line in content) > len(content)


def read_robots(lines: Iterable[str], source: str) -> Iterator[SitemapLink]:
    link = None
    for rule in map(_ROBOTS_RULE.match, map(trim, lines)):
        if rule and rule[1].lower() == 'sitemap' and rule[2]:
            yield (link := SitemapLink(trim(rule[2])))
    if not link:
        raise JobError(f'{source} is a robots.txt that names no sitemap. Give the link of a sitemap or a feed.')


def read_sitemap(stream: IO[bytes], source: str, options: Options) -> Iterator[Row | SitemapLink]:
    entry_name = None

    def is_entry(element: Element) -> bool:
        nonlocal entry_name
        if not (entry_name := entry_name or _ENTRIES.get(name_of(element))):  # The first element is the root.
            raise ValueError
        if entry_name in {'url', 'sitemap'}:  # In a sitemap, every child of the root is an entry.
            return element.getparent() is not None
        return name_of(element) == entry_name

    feed_options = replace(options, takes_domains=False)  # There, `post.aspx` is a relative link.
    try:
        for line, entry in read_elements(stream, is_entry):
            if entry_name in {'item', 'entry'}:
                yield make_row(_page_link(entry) or _permanent_link(entry), {}, source, line, feed_options)
            elif (address := _location(entry)) and entry_name == 'sitemap':
                yield SitemapLink(address)
            else:
                yield make_row(address, {}, source, line, options)
    except ValueError as error:
        if entry_name:
            raise JobError(f'{source}, {error}') from None
        raise JobError(
            f'{source} is a web page, or XML that is not a plain sitemap or feed. '
            'Give a sitemap, a feed or a text, CSV, JSON or xlsx file, or a direct link to it.'
        ) from None


def _tag_in(entry: Element, name: str) -> str:
    """Return a child's tag in the entry's own namespace, and not in that of an image or a translation."""
    tag: str = entry.tag
    return tag[: tag.rfind('}') + 1] + name


def _location(entry: Element) -> str:
    tag = _tag_in(entry, 'loc')
    for child in entry[:]:  # lxml makes a list much faster than an iterator.
        if child.tag == tag:
            return trim(child.text or '')
    return ''


def _page_link(entry: Element) -> str:
    """Return the address of the entry's own page, and not that of an attachment."""
    links = entry.iterchildren(_tag_in(entry, 'link'))
    for child in sorted(links, key=lambda link: 'html' not in link.get('type', 'html').lower()):
        if child.get('rel', 'alternate') == 'alternate':
            href = child.get('href')
            return join(child.base or '', trim(href)) if href else trim(child.text or '')
    return ''


def _permanent_link(entry: Element) -> str:
    """Return the `guid` that an RSS entry may give in place of a link."""
    guid = entry.find('guid')
    return '' if guid is None or guid.get('isPermaLink') == 'false' else full_url(guid.text) or ''
