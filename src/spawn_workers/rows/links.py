"""Turns the links in a row's `#follow` into items."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..runner.links import redirect_target, route_in
from ..runner.messages import NEXT_PAGE, REDIRECTED_TO
from ..sources import Request, SkippedRow
from ..sources.rows import excerpt, item_fields, without_secrets
from ..sources.urls import full_url, join, trim, why_not_url

NO_BASE = 'the link is relative, but its row names no item: give full URLs, or receipts'
_PLAIN_PATH = re.compile(r'(?:/[\w~-][\w.~-]*+)++/?(?:\?[\w.~%&=+-]++)?', re.ASCII)
"""A link with nothing to resolve but its origin. Most are, and parsing them takes several times as long."""


class Links(NamedTuple):
    """The value of one row's `#follow`, and where it came from."""

    value: Any
    item_id: int
    """The row's item or, if that is unknown, the first item of its run."""
    is_item_known: bool
    row_url: str | None = None
    """The address that the row names, which stands in for an unknown item."""


@dataclass(frozen=True)
class Redirect:
    """The address at which a page was found."""

    url: str


Link = Request | SkippedRow | Redirect


def read_links(values: Iterable[Any], page: str | None, text_field: str | None) -> Iterator[Link]:
    """Yield an item for each link, or the reason why it is none.

    Args:
        values: Each is a list of links, or a single one. A link is a URL or a request.
        page: The address against which relative links are resolved, until an entry says where it was redirected to.
        text_field: The field of an item's text, in a job of plain items.

    """
    base, origin = page, None if text_field else _origin_of(page)
    for link in (link for value in values for link in (value if isinstance(value, list) else [value])):
        if link is None:  # As `tag.get('href')` gives for an anchor without a target.
            continue
        if origin and type(link) is str and _PLAIN_PATH.fullmatch(path := link.removeprefix(origin)):
            yield {'url': origin + path}
            continue
        fields = dict(link) if isinstance(link, dict) else {}
        if REDIRECTED_TO in fields:
            if not text_field and (url := _url(fields[REDIRECTED_TO], page)):
                base = redirect_target(page or '', url)
                origin = _origin_of(base)
                yield from [Redirect(base)] if base != _url('', page) else ()
            continue
        key = 'text' if text_field and 'text' in fields else 'url'
        target = fields.pop(key, None) if isinstance(link, dict) else link
        if name := _text(target) if text_field else _url(target, base):
            yield {text_field or 'url': name, **(fields and _item_fields(fields, is_plain=bool(text_field)))}
        else:
            reason = 'not text or a number' if text_field else _why_not(target, base)
            yield SkippedRow(page or 'a row', 0, excerpt(without_secrets(fields) if target is None else target), reason)


def is_next_page(item: Mapping[str, Any]) -> bool:
    return str(item.get('uniqueKey')).startswith(NEXT_PAGE)


def _item_fields(fields: dict[str, Any], *, is_plain: bool) -> dict[str, Any]:
    key = {'uniqueKey': str(fields.pop('uniqueKey'))} if is_plain and 'uniqueKey' in fields else {}
    return item_fields(fields, plain=is_plain) | key


def _text(target: Any) -> str | None:
    return str(target) if type(target) in (str, int) and str(target).strip() else None


def _url(target: Any, page: str | None) -> str | None:
    if not isinstance(target, str):
        return None
    url = full_url(join(page, trim(target)) if page else target)
    url = url if page or not url else join(url, url)
    return url.partition('#')[0] + route_in(url) if url and '#' in url else url


def _origin_of(page: str | None) -> str | None:
    root = page and _url('/', page)
    return root[:-1] if root else None


def _why_not(target: Any, page: str | None) -> str:
    if not isinstance(target, str):
        return 'a link must be a URL, or a request such as {"url": …, "userData": {…}}'
    if not page and _url(target, 'https://example.com/'):
        return NO_BASE
    return why_not_url(target)
