"""The rules for links that a job shares with a made Actor, which has only the standard library."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote_to_bytes, urlencode

SEGMENT_REPEATS_MAX, NUMBER_REPEATS_MAX = 3, 10
"""A path that has one segment more often is a trap. Numbers repeat in good paths too, as in `/2001/01/01/01`."""
_SESSION_ID = r'(?i:jsessionid|phpsessid|aspsessionid\w*|cfid|cftoken|oscsid|zenid)'
"""Only names that mean nothing else. `sid` may be the id of an article, and `session_id` that of a talk."""
_SESSION_IN_PATH = re.compile(rf';{_SESSION_ID}=[^/;]*|/\(S\(\w{{24}}\)\)')
_IGNORED = re.compile(rf'utm_.*|{_SESSION_ID}', re.DOTALL)


def normalize_target(path: str, query: str) -> str:
    """Return one spelling of a URL's path and query, without a last slash, session ids and tracking parameters.

    Index files hold digests of the result, so it must stay as it is.
    """
    path = _SESSION_IN_PATH.sub('', path).removesuffix('/')
    path = '/'.join(quote(unquote_to_bytes(part), safe='') for part in path.split('/'))
    pairs = parse_qsl(query, keep_blank_values=True, errors='surrogateescape')
    query = urlencode(sorted(pair for pair in pairs if not _IGNORED.fullmatch(pair[0])), errors='surrogateescape')
    return path + (query and f'?{query}')


def has_last_slash(url: str) -> bool:
    """Return whether a URL's path ends with a slash, and is not the root."""
    before_query = url.partition('#')[0].partition('?')[0]
    return before_query.endswith('/') and before_query.count('/') > 3


def route_in(url: str) -> str:
    """Return a fragment that is a view of a one-page app, as `#/cart` and `#!cart` are, and '' for any other."""
    fragment = url.partition('#')[2]
    return f'#{fragment}' if fragment.startswith(('/', '!')) and fragment.strip('/!') else ''


def redirect_target(page: str, url: str) -> str:
    """Return the address of a page that was redirected to `url`. As in a browser, it keeps its route."""
    return url if '#' in url else url + route_in(page)


def shares_url(item: Mapping[str, Any]) -> bool:
    """Return whether other items may have the same URL or text, and not be repeats of this one."""
    return len(item) > 1 and ('uniqueKey' in item or 'payload' in item or item.get('method', 'GET') != 'GET')


def is_trap(link: Mapping[str, Any]) -> bool:
    """Return whether a link's path repeats itself, as a relative link makes it do on a site that serves any path."""
    segments = link['url'].partition('?')[0].split('/')[3:]
    if len(segments) - len(set(segments)) < SEGMENT_REPEATS_MAX or 'uniqueKey' in link:
        return False
    counts = Counter(segments).items()
    return any(count > (NUMBER_REPEATS_MAX if each.isdigit() else SEGMENT_REPEATS_MAX) for each, count in counts)


def with_parent_domains(host: str) -> list[str]:
    labels = host.split('.')
    return ['.'.join(labels[first:]) for first in range(len(labels))]
