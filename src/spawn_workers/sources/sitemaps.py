"""Streams the addresses in a sitemap, a sitemap index, an RSS or Atom feed, or a robots.txt."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import JobError
from .limits import CHUNK_BYTES, NESTING_MAX, ROW_CHARS_MAX
from .options import Options
from .rows import Row, excerpt, make_row
from .urls import full_url, trim

_ENTRIES = {'urlset': 'url', 'sitemapindex': 'sitemap', 'rss': 'item', 'RDF': 'item', 'feed': 'entry'}
"""The tag of an entry, by the tag of the root."""
_ROBOTS_RULE = re.compile(r'(user-agent|sitemap|(?:dis)?allow|crawl-delay|host)\s*:\s*([^#]*)', re.IGNORECASE)


class SitemapLink(NamedTuple):
    """A sitemap that an index or a robots.txt names."""

    url: str


def is_robots(content: Sequence[str]) -> bool:
    """Whether most of these lines, which are neither blank nor comments, are rules of a robots.txt."""
    return 2 * sum(bool(_ROBOTS_RULE.match(line)) for line in content) > len(content)


def read_robots(lines: Iterable[str], source: str) -> Iterator[SitemapLink]:
    link = None
    for rule in map(_ROBOTS_RULE.match, map(trim, lines)):
        if rule and rule[1].lower() == 'sitemap' and rule[2]:
            yield (link := SitemapLink(trim(rule[2])))
    if not link:
        raise JobError(f'{source} is a robots.txt that names no sitemap. Give the link of a sitemap or a feed.')


def read_sitemap(stream: io.BufferedIOBase, source: str, options: Options) -> Iterator[Row | SitemapLink]:
    from lxml import etree  # noqa: PLC0415 - Most jobs never need it.

    parser = etree.XMLPullParser(('start', 'end'), resolve_entities='internal', remove_comments=True, remove_pis=True)
    ancestors: list[tuple[Any, int]] = []  # The open elements and their lines. The parser's own end at 65,535.
    line, held_bytes = 1, 0
    entry, entry_depth = '', 0
    try:
        while piece := stream.readline(CHUNK_BYTES):
            # Many sites put blank lines before the XML declaration.
            for event, element in _feed(parser, piece if entry else piece.removeprefix(codecs.BOM_UTF8).lstrip()):
                if event == 'start':
                    if not entry:
                        entry, entry_depth = _entry_of(element, source)
                    ancestors.append((element, line))
                    if len(ancestors) > NESTING_MAX:
                        raise _too_long(source, line)
                    continue
                _, first_line = ancestors.pop()
                if len(ancestors) == entry_depth and (entry in {'url', 'sitemap'} or element.tag.endswith(entry)):
                    address, held_bytes = _address(element, entry), 0
                    del ancestors[-1][0][:-1]  # The parser may still be filling the last child.
                    is_link = address and entry == 'sitemap'
                    yield SitemapLink(address) if is_link else make_row(address, {}, source, first_line, options)
            if (held_bytes := held_bytes + len(piece)) > ROW_CHARS_MAX:
                raise _too_long(source, line)
            line += piece.endswith(b'\n')
        parser.close()
    except etree.XMLSyntaxError as error:
        fault = JobError(
            f'{source}, line {line}: not valid XML ({excerpt(error.msg.partition(", line ")[0])}). '
            'Look for a cut-off end, or an & that is not written as &amp;.'
        )
        raise fault if entry else _not_a_sitemap(source) from None


def _entry_of(root: Any, source: str) -> tuple[str, int]:
    """Return the tag of the entries under this root, and their depth."""
    name = root.tag.rpartition('}')[2]
    if name not in _ENTRIES or root.getroottree().docinfo.doctype:  # Without a document type there are no entities.
        raise _not_a_sitemap(source)
    return _ENTRIES[name], 2 if name == 'rss' else 1


def _not_a_sitemap(source: str) -> JobError:
    fix = 'Give a sitemap, a feed or a text, CSV, JSON or xlsx file, or a direct link to it.'
    return JobError(f'{source} is a web page, or XML that is not a plain sitemap or feed. {fix}')


def _feed(parser: Any, data: bytes) -> Iterator[tuple[str, Any]]:
    """Yield the events of this data. Those before a fault come before its error."""
    try:
        parser.feed(data)
    finally:
        yield from parser.read_events()


def _too_long(source: str, line: int) -> JobError:
    return JobError(f'{source}, line {line}: an entry is too long or too deeply nested. Remove it.')


def _address(entry: Any, name: str) -> str:
    """Return the address of the entry's own page, and not that of an image, a translation or an attachment."""
    tag = entry.tag.removesuffix(name) + ('link' if name in {'item', 'entry'} else 'loc')
    for child in entry:
        if child.tag == tag and child.get('rel', 'alternate') == 'alternate':
            return trim(child.get('href') or child.text or '')
    guid = entry.find('guid')  # RSS may give a permanent link in place of a link.
    return '' if guid is None or guid.get('isPermaLink') == 'false' else full_url(guid.text) or ''
