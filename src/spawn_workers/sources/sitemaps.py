"""Streams the pages of a sitemap, or the sitemaps of an index."""

import codecs
import io
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import JobError
from .limits import NESTING_MAX, ROW_CHARS_MAX
from .options import Options
from .rows import Row, SkippedRow, excerpt, make_row
from .urls import full_url, trim, why_not_url

_CHUNK_BYTES = 65_536
_ENTRY_TAGS = {'urlset': 'url', 'sitemapindex': 'sitemap'}


class SitemapLink(NamedTuple):
    """An entry of a sitemap index."""

    url: str


def read_sitemap(stream: io.BufferedIOBase, source: str, options: Options) -> Iterator[Row | SitemapLink]:
    from lxml import etree  # noqa: PLC0415 - Most jobs never need it.

    target = _Target(source)
    parser = etree.XMLParser(target=target, resolve_entities=False, load_dtd=False, no_network=True)
    started = False
    try:
        while piece := stream.readline(_CHUNK_BYTES):  # A parser's target is not told the line.
            # Many sites put blank lines before the XML declaration.
            if data := piece if started else piece.removeprefix(codecs.BOM_UTF8).lstrip():
                started = True
                parser.feed(data)
            yield from target.take(options)
            target.line += piece.endswith(b'\n')
            target.quiet_bytes += len(piece)
            if target.quiet_bytes > ROW_CHARS_MAX:
                raise target.too_long()
        parser.close()
        yield from target.take(options)
    except etree.XMLSyntaxError as error:
        if not target.root:
            raise target.not_a_sitemap() from None
        raise JobError(
            f'{source}, line {target.line}: not valid XML ({excerpt(error.msg.partition(", line ")[0])}). '
            'Look for a cut-off end, or an & that is not written as &amp;.'
        ) from None


class _Target:
    """Receives the parser's events, and keeps nothing but the addresses. Those of images and videos lie deeper."""

    def __init__(self, source: str) -> None:
        self.line = 1
        self.root = ''
        self.quiet_bytes = 0
        """How much has been read since the last entry."""
        self._source = source
        self._path: list[str] = []
        self._address_path: list[str] = []
        self._address: list[str] = []
        self._address_line = 0
        self._entries: list[tuple[int, str]] = []

    def doctype(self, *_: object) -> None:
        """Refuse a document type, which no sitemap has and without which there are no entities."""
        raise self.not_a_sitemap()

    def start(self, tag: str, _attributes: object) -> None:
        if not self._path:
            name = tag.rpartition('}')[2]
            if name not in _ENTRY_TAGS:
                raise self.not_a_sitemap()
            self.root, namespace = name, tag.removesuffix(name)
            self._address_path = [tag, namespace + _ENTRY_TAGS[name], f'{namespace}loc']
        self._path.append(tag)
        if len(self._path) > NESTING_MAX:
            raise self.too_long()
        if len(self._path) == 2 or self._path == self._address_path:
            self._address, self._address_line = [], self.line

    def data(self, text: str) -> None:
        if self._path == self._address_path:
            self._address.append(text)

    def end(self, _tag: str) -> None:
        if self._path == self._address_path or (len(self._path) == 2 and self._address_line):
            self._entries.append((self._address_line, trim(''.join(self._address))))
            self._address_line = self.quiet_bytes = 0
        self._path.pop()

    def close(self) -> None:
        """Do nothing: the parser needs this method."""

    def take(self, options: Options) -> Iterator[Row | SitemapLink]:
        """Yield the entries that have ended since the last call."""
        entries, self._entries = self._entries, []
        for line, address in entries:
            if address and self.root == 'urlset':
                yield make_row(address, {}, self._source, line, options)
            elif url := full_url(address):
                yield SitemapLink(url)
            else:
                yield SkippedRow(self._source, line, excerpt(address), why_not_url(address))

    def not_a_sitemap(self) -> JobError:
        return JobError(
            f'{self._source} is a web page, or XML that is not a plain sitemap. '
            'Give a sitemap or a text, CSV, JSON or xlsx file, or a direct link to it.'
        )

    def too_long(self) -> JobError:
        return JobError(f'{self._source}, line {self.line}: an entry is too long or too deeply nested. Remove it.')
