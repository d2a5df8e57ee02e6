"""Turns the links in a row's `#follow` into items."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..sources import Request, SkippedRow
from ..sources.rows import excerpt, item_fields, without_secrets
from ..sources.urls import full_url, join, why_not_url

NO_BASE = 'the link is relative, but its row names no item: give full URLs, or receipts'


class Links(NamedTuple):
    """The value of one row's `#follow`, and where it came from."""

    value: Any
    item_id: int
    """The row's item or, if that is unknown, the first item of its run."""
    is_item_known: bool
    row_url: str | None = None
    """The address that the row names, which stands in for an unknown item."""


def read_links(value: Any, page: str | None, text_field: str | None) -> Iterator[Request | SkippedRow]:
    """Yield an item for each link, or the reason why it is none.

    Args:
        value: A list of links, or a single one. A link is a URL or a request.
        page: The address against which relative links are resolved.
        text_field: The field of an item's text, in a job of plain items.

    """
    for link in value if isinstance(value, list) else [value]:
        if link is None:  # As `tag.get('href')` gives for an anchor without a target.
            continue
        fields = dict(link) if isinstance(link, dict) else {}
        target = fields.pop('text' if text_field else 'url', None) if isinstance(link, dict) else link
        if name := _text(target) if text_field else _url(target, page):
            yield {text_field or 'url': name, **(fields and item_fields(fields, plain=bool(text_field)))}
        else:
            reason = 'not text or a number' if text_field else _why_not(target, page)
            yield SkippedRow(page or 'a row', 0, excerpt(without_secrets(fields) if target is None else target), reason)


def _text(target: Any) -> str | None:
    return str(target) if type(target) in (str, int) and str(target).strip() else None


def _url(target: Any, page: str | None) -> str | None:
    if not isinstance(target, str):
        return None
    url = full_url(target) or (page and full_url(join(page, target.strip())))
    return url.partition('#')[0] if url else None


def _why_not(target: Any, page: str | None) -> str:
    if not isinstance(target, str):
        return 'a link must be a URL, or a request such as {"url": …, "userData": {…}}'
    if not page and _url(target, 'https://example.com/'):
        return NO_BASE
    return why_not_url(target)
