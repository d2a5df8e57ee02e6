"""Takes the links out of an item's rows, and says which requests are the same page."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

from ...runner.calling.rows import to_json
from ...runner.messages import REDIRECTED_TO
from .start_items import Request, is_url, request_of

_FOLLOW = '#follow'


def split_links(page: str, rows: list[bytes]) -> tuple[list[bytes], list[Request]]:
    """Return the rows without their links, and those links that a request can be made of."""
    data, values = [], list[Any]()
    for row in rows:
        if b'"#follow"' in row and _FOLLOW in (fields := json.loads(row)):
            value = fields.pop(_FOLLOW)
            values += value if isinstance(value, list) else [value]
            data += [to_json(fields).encode(errors='backslashreplace')] if fields else []
        else:
            data.append(row)
    return data, list(_requests(page, values))


def _requests(page: str, values: list[Any]) -> Iterator[Request]:
    """The links of a plain item are plain items. Those of a page leave out the likes of `mailto:`."""
    for value in values:
        fields = value if isinstance(value, dict) else {'url': value}
        target = fields.get(REDIRECTED_TO, fields.get('url', fields.get('text')))
        if type(target) not in (str, int):
            continue
        name = _resolve(page, str(target)) if is_url(page) else str(target)
        if REDIRECTED_TO in fields:
            page = name or page
        elif name.strip():
            yield request_of(name, fields)


def _resolve(page: str, target: str) -> str:
    with suppress(ValueError):
        url, _, fragment = urljoin(page, target.strip()).replace(' ', '%20').partition('#')
        is_route = fragment.startswith(('/', '!'))  # A view of a one-page app.
        return url + f'#{fragment}' * is_route if is_url(url) else ''
    return ''


def page_key(request: Request) -> str:
    """Return what a request shares with every link to the same page."""
    url = request['url']
    with suppress(ValueError):
        if is_url(url):
            parts = urlsplit(url)
            url = parts._replace(netloc=parts.netloc.lower(), path=parts.path or '/').geturl()
    return json.dumps(request.get('uniqueKey') or [url, request.get('method'), request.get('payload')])
