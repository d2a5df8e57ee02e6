"""Recognises requests that were seen before."""

import json
import sqlite3
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, Self

from ..errors import JobError
from .scratch import open_scratch

_DIGEST_BYTES = 12  # Among ten million requests, two share a digest in fewer than one job in 10^15.


class Deduplicator:
    """Keeps a digest of each request on disk, so that memory does not grow with the list."""

    def __init__(self) -> None:
        from crawlee._utils.requests import compute_unique_key  # noqa: PLC0415 - Slow to import.

        self._compute_unique_key = compute_unique_key
        self._seen = open_scratch('CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID')

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._seen.close()

    def is_new(self, request: Mapping[str, Any]) -> bool:
        """Remember the request. A row with neither a `uniqueKey` nor a `url` is always new."""
        key = self._key(request)
        if key is None:
            return True
        digest = blake2b(_encode(key), digest_size=_DIGEST_BYTES).digest()
        try:
            return self._seen.execute('INSERT OR IGNORE INTO seen VALUES (?)', (digest,)).rowcount == 1
        except sqlite3.OperationalError as error:
            raise JobError(f'Cannot deduplicate this many requests ({error}). Split the list into two jobs.') from None

    def _key(self, request: Mapping[str, Any]) -> Any:
        if (unique_key := request.get('uniqueKey')) not in (None, ''):
            return unique_key
        url = request.get('url')
        if url is None and isinstance(text := request.get('text'), str):
            return text
        if not isinstance(url, str) or not url.strip():
            return None
        method: Any = str(request.get('method') or 'GET')
        payload = _encode(request.get('payload') or '')
        extended = bool(payload) or method.upper() != 'GET'
        return self._compute_unique_key(
            url, method, payload=payload, keep_url_fragment=True, use_extended_unique_key=extended
        )


def _encode(value: Any) -> bytes:
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)
    return text.encode(errors='surrogatepass')
