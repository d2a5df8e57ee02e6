"""Applies each site's robots.txt, as RFC 9309 describes."""

import functools
import json
import math
import re
from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

from ...runner.errors import Error
from ...store.records import Item
from ...store.work_queue import WorkQueue

KEEP_SECS = 24 * 3600
FAILURE_SECS = 0.5
"""After a failed fetch, the site's items fail for this long from the first one. Then the file is fetched again."""
PARSED_MAX = 500
FETCHES_MAX = 1000
"""While this many files are being fetched, no further item is considered."""

_ORIGIN = re.compile(r'([a-z]+://)(?:[^/?#]*@)?([^/?#]*)', re.IGNORECASE)


class Rules(NamedTuple):
    """What one file asks of this job."""

    allows: Callable[[str], bool]
    delay_secs: float


class RobotsFiles(Protocol):
    """Fetches files in the background, and reads them."""

    def fetch(self, origin: str) -> None: ...

    def fetched(self) -> list[tuple[str, str | Error]]:
        """Return the origins that have come since the last call, each with its text, which is '' if it has none."""

    def parse(self, text: str) -> Rules: ...


class Permission(NamedTuple):
    """What may happen to an item now."""

    kind: Literal['allowed', 'disallowed', 'unknown']
    delay_secs: float | None = None


class Robots:
    """Holds each item back until its site's file has been read. If the fetch fails, the item fails with that error."""

    def __init__(self, store: WorkQueue, files: RobotsFiles) -> None:
        self._store, self._files = store, files
        self._rules = functools.lru_cache(PARSED_MAX)(self._read)
        self.pending: dict[str, str] = {}
        """The origins whose files are on their way, each with its host."""
        self._failures: dict[str, tuple[Error, float]] = {}
        """The error of each origin whose fetch has failed, and when it expires."""
        self.errors: dict[int, Error] = {}
        """The errors of the items that were allowed only to be failed, so that the usual retries apply."""

    def check(self, item: Item, now: float) -> Permission:
        url = str(json.loads(item.request).get('url'))
        origin = ''.join(found.groups()).lower() if (found := _ORIGIN.match(url)) else ''
        self.errors.pop(item.id, None)
        if failure := self._failures.get(origin):
            error, expires_at = failure
            if now <= expires_at:
                self._failures[origin] = error, min(expires_at, now + FAILURE_SECS)
                self.errors[item.id] = error
                return Permission('allowed')
            del self._failures[origin]
        fetched_at = self._store.robots_fetched_at(origin)
        if fetched_at is not None and now - fetched_at < KEEP_SECS:
            rules = self._rules(origin, fetched_at)
            return Permission('allowed' if rules.allows(url) else 'disallowed', rules.delay_secs)
        if origin not in self.pending:
            self.pending[origin] = item.host
            self._files.fetch(origin)
        return Permission('unknown')

    def receive(self, now: float) -> list[tuple[str, float]]:
        """Store the files that have been fetched. Return their hosts, each with its `Crawl-delay`."""
        hosts = []
        for origin, answer in self._files.fetched():
            if isinstance(answer, Error):
                self._failures[origin], delay_secs = (answer, math.inf), 0.0
            else:
                self._store.save_robots(origin, now, answer)
                delay_secs = self._rules(origin, now).delay_secs
            hosts.append((self.pending.pop(origin), delay_secs))
        return hosts

    def _read(self, origin: str, _fetched_at: float) -> Rules:
        return self._files.parse(self._store.robots_text(origin))
