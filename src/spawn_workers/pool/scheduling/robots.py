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
"""From its first use on, a failure to fetch the file fails the site's items for so long. Then it is fetched again."""
PARSED_MAX = 500
FETCHES_MAX = 1000
"""While so many files are asked for, no further item is looked at."""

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


class Verdict(NamedTuple):
    """What may happen to an item now."""

    kind: Literal['allowed', 'disallowed', 'unknown']
    delay_secs: float | None = None


class Robots:
    """No item begins before its site's file has been read. If that cannot be, the item fails with that error."""

    def __init__(self, store: WorkQueue, files: RobotsFiles) -> None:
        self._store, self._files = store, files
        self._rules = functools.lru_cache(PARSED_MAX)(self._read)
        self.pending: dict[str, str] = {}
        """The origins whose files are on their way, each with its host."""
        self._failures: dict[str, tuple[Error, float]] = {}
        self.errors: dict[int, Error] = {}
        """The items that were allowed only so that they can fail, as an attempt does."""

    def judge(self, item: Item, now: float) -> Verdict:
        url = str(json.loads(item.request).get('url'))
        origin = ''.join(found.groups()).lower() if (found := _ORIGIN.match(url)) else ''
        self.errors.pop(item.id, None)
        if failure := self._failures.get(origin):
            if now <= failure[1]:
                self._failures[origin], self.errors[item.id] = (
                    (failure[0], min(failure[1], now + FAILURE_SECS)),
                    failure[0],
                )
                return Verdict('allowed')
            del self._failures[origin]
        fetched_at = self._store.robots_fetched_at(origin)
        if fetched_at is not None and now - fetched_at < KEEP_SECS:
            rules = self._rules(origin, fetched_at)
            return Verdict('allowed' if rules.allows(url) else 'disallowed', rules.delay_secs)
        if origin not in self.pending:
            self.pending[origin] = item.host
            self._files.fetch(origin)
        return Verdict('unknown')

    def receive(self, now: float) -> list[tuple[str, float]]:
        """Take in the files that have come. Return their hosts, each with its `Crawl-delay`."""
        hosts = []
        for origin, answer in self._files.fetched():
            if isinstance(answer, Error):
                self._failures[origin] = answer, math.inf
            else:
                self._store.save_robots(origin, now, answer)
            hosts.append(
                (self.pending.pop(origin), 0 if isinstance(answer, Error) else self._rules(origin, now).delay_secs)
            )
        return hosts

    def _read(self, origin: str, _fetched_at: float) -> Rules:
        return self._files.parse(self._store.robots_text(origin))
