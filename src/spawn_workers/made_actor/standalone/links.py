"""Takes the links out of an item's rows, and says which requests are the same page."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from ...runner.calling.rows import to_json
from ...runner.links import has_last_slash, normalize_target, redirect_target, route_in, shares_url
from ...runner.messages import REDIRECTED_TO
from .start_items import Request, is_url, request_of

_FOLLOW = '#follow'
_DEFAULT_PORT = re.compile(r'^(http://.*):80$|^(https://.*):443$')


class Page(NamedTuple):
    """What a function has given for one item."""

    rows: list[bytes]
    links: list[Request]
    redirected_to: str | None


def read_page(request: Request, rows: list[bytes]) -> Page:
    """Separate rows from their links. A plain item's links are plain items. A page's leave out `mailto:`."""
    data, values = [], list[Any]()
    for row in rows:
        if b'"#follow"' in row and _FOLLOW in (fields := json.loads(row)):
            value = fields.pop(_FOLLOW)
            values += value if isinstance(value, list) else [value]
            data += [to_json(fields).encode(errors='backslashreplace')] if fields else []
        else:
            data.append(row)
    base, links, redirected_to = request['url'], [], None
    for value in values:
        fields = value if isinstance(value, dict) else {'url': value}
        target = fields.get(REDIRECTED_TO, fields.get('url', fields.get('text')))
        if type(target) not in (str, int):
            continue
        name = _resolve(base, str(target)) if is_url(base) else str(target)
        if REDIRECTED_TO not in fields:
            links += [request_of(name, fields)] if name.strip() else []
        elif name and is_url(base):
            base = redirected_to = redirect_target(request['url'], name)
    if not (data or redirected_to) and _only_respells(request, links):
        links = [links[0] | {'uniqueKey': f'respelt {page_key(request)}'}]
    return Page(data, links, None if shares_url(request) else redirected_to)


def _only_respells(request: Request, links: list[Request]) -> bool:
    """Return whether a page links only to itself in another spelling, such as with a session id.

    That is how a redirect looks which the function has not followed, so the link must be fetched, once.
    """
    if not links or any(each != links[0] for each in links) or shares_url(links[0]):
        return False
    return links[0]['url'] != request['url'] and page_key(links[0]) == page_key(request)


def _resolve(page: str, target: str) -> str:
    with suppress(ValueError):
        url = urljoin(page, target.strip()).replace(' ', '%20')
        return url.partition('#')[0] + route_in(url) if is_url(url) else ''
    return ''


def page_key(request: Request) -> str:
    """Return what a request shares with every link to the same page.

    A last slash counts, since unlike a job, this run cannot fetch `/docs/` later if `/docs` gives nothing.
    """
    url = request['url']
    with suppress(ValueError):
        if is_url(url):
            parts = urlsplit(url)
            origin = _DEFAULT_PORT.sub(r'\1\2', f'{parts.scheme}://{parts.netloc.lower()}')
            url = [origin, normalize_target(parts.path, parts.query), has_last_slash(url), parts.fragment]
    return json.dumps(request.get('uniqueKey') or [url, request.get('method'), request.get('payload')])
