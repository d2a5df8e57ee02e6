"""Recognises items that were seen before."""

import json
import re
import sqlite3
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, Self

from ..errors import JobError
from ..runner.links import normalize_target
from ..scratch import ScratchDatabase
from .limits import SCRATCH_BYTES_MAX, SCRATCH_CACHE_KIB
from .urls import parts_of

_DIGEST_BYTES = 12  # Among ten million requests, two share a digest in fewer than one job in 10^15.
_SCHEMA = 'CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID'
_PLAIN_URL = re.compile(r'https?://[a-z0-9.-]{1,63}(?<!\.)(?::(?!80\b|443\b)\d+)?(?:/(?!\.)[\w.~-]*+)*+', re.ASCII)
"""A URL with nothing to normalise but a last slash. Most are, and parsing them takes several times as long."""


class Deduplicator:
    """Keeps a digest of each item on disk, so that memory does not grow with the list."""

    def __init__(self) -> None:
        self._seen = ScratchDatabase(_SCHEMA, cache_kib=SCRATCH_CACHE_KIB, bytes_max=SCRATCH_BYTES_MAX)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._seen.close()

    def is_new(self, request: Mapping[str, Any]) -> bool:
        """Remember the item, and return whether it is the first. A row that is no request or plain item always is."""
        if (key := unique_key(request)) is None:
            return True
        try:
            return self._seen.execute('INSERT OR IGNORE INTO seen VALUES (?)', [digest_of(key)]).rowcount == 1
        except sqlite3.OperationalError as error:
            raise JobError(f'Cannot deduplicate this many requests ({error}). Split the list into two jobs.') from None

    def has(self, request: Mapping[str, Any]) -> bool:
        """Return whether the item has been seen, without remembering it."""
        query = 'SELECT 1 FROM seen WHERE digest = ?'
        return bool(self._seen.execute(query, [digest_of(unique_key(request) or '')]).fetchone())


def unique_key(item: Mapping[str, Any]) -> str | None:
    """Return the text that an item shares with its duplicates, or None if it is no request or plain item."""
    if (given := item.get('uniqueKey')) not in (None, ''):
        return _text(given)
    if item.keys() <= {'text', 'userData'}:
        return None if item.get('text') is None else _text(item['text'])
    url = item.get('url')
    if not isinstance(url, str) or not url.strip():
        return None
    method, payload = str(item.get('method') or 'GET').upper(), item.get('payload') or ''
    return normalize(url) if method == 'GET' and not payload else _text([method, _text(payload), normalize(url)])


def digest_of(key: str) -> bytes:
    return blake2b(key.encode(errors='surrogatepass'), digest_size=_DIGEST_BYTES).digest()


def normalize(url: str) -> str:
    """Return one spelling for all the URLs of a page. Index files hold digests of it, so it must stay as it is.

    The letter case of the path and query is kept, since short links differ in nothing else.
    """
    if _PLAIN_URL.fullmatch(url):
        return url.removesuffix('/')
    if not ((parts := parts_of(url)) and parts.protocol in ('http:', 'https:')):
        return url
    origin = parts.href[: parts.href.index('/', len('https://'))]
    fragment = url.strip().partition('#')[2]
    return origin + normalize_target(parts.pathname, parts.search[1:]) + (fragment and f'#{fragment}')


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)
