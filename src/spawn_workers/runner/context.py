"""The `context` that a function may take: its item's request, and what it can tell the job."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple, NoReturn

from .calling.rows import to_json
from .errors import Error, ItemError, secs_in
from .messages import NEXT_PAGE, REDIRECTED_TO

LINKS_PER_ROW = 500
PROXIES_VARIABLE = 'SPAWN_WORKERS_PROXIES'
"""A made Actor gives its worker the addresses of the proxies in this variable, as JSON."""
SESSION = '{session}'
"""The placeholder for a new session in a proxy's address."""
_PROXIES: list[str] = json.loads(os.environ.pop(PROXIES_VARIABLE, '[]'))


class Request(NamedTuple):
    """What the list, or a link, says is to be sent."""

    url: str
    """The URL, or the text of a plain item."""
    method: str
    headers: dict[str, str]
    payload: str | None


def _proxy_url(name: str, attempt: int) -> str:
    address = _PROXIES[(zlib.crc32(name.encode(errors='replace')) + attempt) % len(_PROXIES)]
    return address.replace(SESSION, os.urandom(10).hex())


class Context:
    """One attempt at one item. The links that it adds count only if the function returns."""

    __slots__ = ('_item', '_links', '_name', '_redirect', 'attempt', 'params', 'proxy_url', 'resource', 'user_data')

    def __init__(self, item: dict[str, Any], name: str, attempt: int, params: dict[str, Any], resource: Any) -> None:
        self._item, self._name, self._links, self._redirect = item, name, list[str](), ''
        self.user_data: dict[str, Any] = item.get('userData') or {}
        """The item's other columns, or what was given with its link."""
        self.params: dict[str, Any] = dict(params)
        """The job's `workerInput`, which `--param` sets."""
        self.attempt = attempt
        """1, and one more after each error of this item."""
        self.resource = resource
        """What the setup has yielded, or None."""
        self.proxy_url: str | None = _proxy_url(name, attempt) if _PROXIES else None
        """In a made Actor with a proxy input: a new session of Apify Proxy, or the next of the user's own proxies."""

    @property
    def request(self) -> Request:
        item = self._item
        return Request(self._name, item.get('method') or 'GET', dict(item.get('headers') or {}), item.get('payload'))

    def follow(  # noqa: PLR0913
        self,
        link: Any,
        user_data: Mapping[str, Any] | None = None,
        *,
        method: str | None = None,
        payload: Any = None,
        headers: Mapping[str, str] | None = None,
        unique_key: str | None = None,
    ) -> None:
        """Add a link to the job, unless the job has it already.

        Args:
            link: A URL, which may be relative, or several. None is ignored.
            user_data: Becomes the new item's `user_data`.
            method: GET, or POST if there is a payload.
            payload: Text, or a value that becomes JSON text.
            headers: Those of this item are not passed on.
            unique_key: What identifies the link, in place of its URL, method and payload.

        """
        fields = {
            'userData': user_data or None,
            'method': method or (None if payload is None else 'POST'),
            'payload': payload.decode() if isinstance(payload, bytes) else payload,
            'headers': headers or None,
            'uniqueKey': unique_key,
        }
        fields = {key: value for key, value in fields.items() if value is not None}
        for each in link if isinstance(link, Iterable) and not isinstance(link, (str, bytes, Mapping)) else [link]:
            if each is not None:
                request = each if isinstance(each, Mapping) else {'url': each}
                self._links.append(to_json({**request, **fields} if fields else each))

    def next_page(self, **user_data: Any) -> None:
        """Add this request again, with these keys in its `user_data`. A repeat of such a page is not added."""
        request, data = self.request, {**self.user_data, **user_data}
        if not user_data:
            raise TypeError('next_page needs what tells the next page from this one, as in next_page(cursor=cursor)')
        identity = json.dumps(json.loads(to_json([request, data])), sort_keys=True)
        key = NEXT_PAGE + hashlib.sha256(identity.encode()).hexdigest()[:32]
        kept = {name: self._item[name] for name in ('method', 'payload', 'headers') if name in self._item}
        self._links.append(to_json({'url': self._name, **kept, 'userData': data, 'uniqueKey': key}))

    def redirected_to(self, url: Any) -> None:
        """Say at which address the page was found. Links are resolved against it, and it is not fetched again."""
        self._redirect = '' if url is None or str(url) == self._name else str(url)

    def retry(self, after: float | str | timedelta | datetime | None = None) -> NoReturn:
        """End this attempt as status 429 does: the host pauses, for `after` if that is given, and no retry is used."""
        raise ItemError(Error('exception', 'it asked to be tried again', 'retry', retry_after=secs_in(after)))

    def fail(self, reason: object) -> NoReturn:
        """Fail the item with this reason, and do not try it again."""
        raise ItemError(Error('final', str(reason)))

    def with_links(self, rows: list[bytes]) -> list[bytes]:
        """For the runner: put rows with the links in front of the function's own."""
        links = [to_json({REDIRECTED_TO: self._redirect}), *self._links] if self._redirect else self._links
        parts = (','.join(links[start : start + LINKS_PER_ROW]) for start in range(0, len(links), LINKS_PER_ROW))
        return [*(f'{{"#follow":[{part}]}}'.encode(errors='backslashreplace') for part in parts), *rows]
