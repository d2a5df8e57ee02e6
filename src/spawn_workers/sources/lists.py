"""Reads a list that is given as a file, as a link, or as inline entries."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ..errors import JobError
from ..wording.setting_names import setting
from .columns import plain_items_hint
from .formats.detection import read_stream
from .formats.sitemaps import SitemapLink
from .limits import CHUNK_BYTES, SITEMAP_INDEX_LEVELS_MAX, SITEMAP_LINKS_CHARS_MAX, SITEMAPS_MAX, check_size
from .options import Options, ReadSettings
from .records import LINK_KEY, all_fields, read_values
from .rows import Item, Row, item_fields
from .urls import join

if TYPE_CHECKING:
    from .download import Link

_Rows = Iterator[Row | SitemapLink]


def read_path(path: Path, **settings: Unpack[ReadSettings]) -> Iterator[Row]:
    """Read a file, in any format."""
    source, options = path.name or str(path), Options(**settings)
    return _require_item(_with_sitemaps(_read_file(path, source, options), source, options, set()), source, options)


def read_link(url: str, *, headers: Mapping[str, str] | None = None, **settings: Unpack[ReadSettings]) -> Iterator[Row]:
    """Read a file while it downloads. The `headers` go to this address only, not to any that it leads to."""
    return _read_link(url, headers or {}, Options(**settings))


def read_inline(entries: Sequence[Any], **settings: Unpack[ReadSettings]) -> Iterator[Row]:
    """Read items and links to further lists, in order. An entry's line is its position."""
    source, options = setting('inputUrls'), Options(**settings)
    return _require_item(_read_entries(entries, source, options), source, options)


def _read_file(path: Path, source: str, options: Options) -> _Rows:
    check_size(path)
    try:
        with path.open('rb') as file:
            yield from read_stream(lambda: file.read(CHUNK_BYTES), source, path.name, options)
    except OSError as error:
        raise JobError(f'{path} cannot be read: {error.strerror}. Give the path of a file with the list.') from None


def _download(link: 'Link', headers: Mapping[str, str], options: Options) -> _Rows:
    with closing(link.chunks(headers)) as chunks:
        for row in read_stream(lambda: next(chunks, b''), link.name, link.file_name, options):
            yield SitemapLink(join(link.url, row.url)) if isinstance(row, SitemapLink) else row


def _link(url: str) -> 'Link':
    from .download import Link  # noqa: PLC0415 - the HTTP client is slow to import

    return Link(url)


def _read_link(url: str, headers: Mapping[str, str], options: Options) -> Iterator[Row]:
    link = _link(url)
    rows = _with_sitemaps(_download(link, headers, options), link.name, options, {hash(url)})
    yield from _require_item(rows, link.name, options)


def _with_sitemaps(rows: _Rows, source: str, options: Options, seen: set[int], level: int = 1) -> Iterator[Row]:
    """Yield a list's rows, and then those of the sitemaps that it names. `seen` has the hashes of their links.

    One sitemap that cannot be read refuses the whole list, so that a job never succeeds on part of a site.
    """
    urls, chars = [], 0
    for row in rows:
        if not isinstance(row, SitemapLink):
            yield row
        elif hash(row.url) not in seen:
            urls.append(row.url)
            seen.add(hash(row.url))
            if len(seen) > SITEMAPS_MAX or (chars := chars + len(row.url)) > SITEMAP_LINKS_CHARS_MAX:
                raise JobError(f'{source} leads to too many sitemaps. Split them into several jobs.')
    if urls and level > SITEMAP_INDEX_LEVELS_MAX:
        raise JobError(f'{source} makes more than {SITEMAP_INDEX_LEVELS_MAX} levels of sitemap indexes.')
    try:
        for link in map(_link, urls):
            options.notice(f'{source} names sitemaps: reading each of them.', topic='index')
            linked = _download(link, {}, replace(options, url_column=None))
            yield from _with_sitemaps(linked, link.name, options, seen, level + 1)
    except JobError as error:
        hint = f' The index {source} leads to it: to go without it, list the others.' if level == 1 else ''
        raise JobError(f'{error}{hint}') from None


def _read_entries(entries: Sequence[Any], source: str, options: Options) -> Iterator[Row]:
    for are_links, group in groupby(enumerate(entries, 1), key=lambda numbered: _is_link(numbered[1])):
        if are_links:
            for _, entry in group:
                yield from _read_linked(entry, options)
        else:
            values = list(group)
            # Beside links, `url_column` is meant for the linked tables, and entries keep their default field.
            fields = {name for _, entry in values if isinstance(entry, Mapping) for name, _ in all_fields(entry)}
            has_default_field = not fields.isdisjoint({options.key, 'url'}) and options.url_column not in fields
            yield from read_values(values, source, replace(options, url_column=None) if has_default_field else options)


def _is_link(entry: Any) -> bool:
    return isinstance(entry, Mapping) and bool(entry.get(LINK_KEY))


def _read_linked(entry: Mapping[str, Any], options: Options) -> Iterator[Row]:
    """Read the list that an entry links to. The entry's other fields are defaults for each of its items."""
    keys = ['userData'] if options.plain else ['method', 'payload', 'headers', 'userData']
    defaults = item_fields({key: entry.get(key) for key in keys}, plain=options.plain)
    for row in _read_link(str(entry[LINK_KEY]), {}, options):
        if isinstance(row, Item):
            for key, value in defaults.items():
                row[key] = value | row.get(key, {}) if isinstance(value, dict) else row.get(key, value)
        yield row


def _require_item(rows: Iterable[Row], source: str, options: Options) -> Iterator[Row]:
    """Yield the rows, and raise a `JobError` at the end if none of them was an item."""
    rows = iter(rows)
    first = None
    for row in rows:
        yield row
        if isinstance(row, Item):
            yield from rows
            return
        first = first or row
    noun, fix = ('item', 'Put one in each row.') if options.plain else ('URL', plain_items_hint())
    if first:
        raise JobError(f'{source} has no usable {noun}. Line {first.line} has "{first.text}": {first.reason}. {fix}')
    raise JobError(f'{source} has no {noun}s. Give a list with at least one.')
