"""The three ways to give a list: a file, a link, or inline entries."""

# ruff: noqa: ARG001, PLR0913
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from ..errors import JobError
from .download import Link
from .formats import read_stream
from .limits import check_size
from .options import Notify
from .records import LINK_KEY, read_values
from .rows import Request, SkippedRow, request_fields

_INLINE = 'inputUrls'


def read_path(
    path: Path,
    *,
    url_column: str | None,
    plain: bool = False,
    encoding: str | None = None,
    notify: Notify | None = None,
) -> Iterator[Request | SkippedRow]:
    """Read a file, in any format."""
    source = path.name or str(path)
    try:
        with path.open('rb') as file:
            check_size(path)
            rows = read_stream(file, source=source, url_column=url_column, named_csv=path.suffix.lower() == '.csv')
            yield from _require_url(rows, source)
    except OSError as error:
        raise JobError(f'{path} cannot be read: {error.strerror}. Give the path of a file of URLs.') from None


def read_link(
    url: str,
    *,
    url_column: str | None,
    headers: Mapping[str, str] | None = None,
    plain: bool = False,
    encoding: str | None = None,
    notify: Notify | None = None,
) -> Iterator[Request | SkippedRow]:
    """Read a file while it downloads. The `headers` go to this address only, not to one that it redirects to."""
    link = Link(url)
    with link.open(headers or {}) as body:
        rows = read_stream(body, source=link.name, url_column=url_column, named_csv=link.named_csv)
        yield from _require_url(rows, link.name)


def read_inline(
    entries: Sequence[Any],
    *,
    url_column: str | None,
    plain: bool = False,
    encoding: str | None = None,
    notify: Notify | None = None,
) -> Iterator[Request | SkippedRow]:
    """Read URLs, requests and links to further lists, in order. An entry's line is its position."""
    return _require_url(_read_entries(entries, url_column), _INLINE)


def _read_entries(entries: Sequence[Any], url_column: str | None) -> Iterator[Request | SkippedRow]:
    for are_links, run in groupby(enumerate(entries, 1), key=lambda numbered: _is_link(numbered[1])):
        if are_links:
            for _, entry in run:
                yield from _read_linked(entry, url_column)
        else:
            values = list(run)
            # Beside links, `url_column` is meant for the linked tables, and entries keep their usual `url`.
            has_url = any(isinstance(entry, Mapping) and 'url' in entry for _, entry in values)
            yield from read_values(values, source=_INLINE, url_column=None if has_url else url_column)


def _is_link(entry: Any) -> bool:
    return isinstance(entry, Mapping) and bool(entry.get(LINK_KEY))


def _read_linked(entry: Mapping[str, Any], url_column: str | None) -> Iterator[Request | SkippedRow]:
    shared = request_fields({key: entry.get(key) for key in ('method', 'payload', 'headers', 'userData')})
    for row in read_link(str(entry[LINK_KEY]), url_column=url_column):
        if isinstance(row, dict):
            for key, value in shared.items():
                row[key] = value | row.get(key, {}) if isinstance(value, dict) else row.get(key, value)
        yield row


def _require_url(rows: Iterable[Request | SkippedRow], source: str) -> Iterator[Request | SkippedRow]:
    rows = iter(rows)
    first_skipped = None
    for row in rows:
        yield row
        if not isinstance(row, SkippedRow):
            yield from rows
            return
        first_skipped = first_skipped or row
    if first_skipped:
        raise JobError(
            f'{source} has no usable URL. Line {first_skipped.line} has "{first_skipped.text}": {first_skipped.reason}.'
        )
    raise JobError(f'{source} has no URL. Give a list of URLs that start with http:// or https://.')
