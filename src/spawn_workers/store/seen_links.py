"""Which pages and hosts a crawl knows: a cache of the table of items, filled at the job's first link."""

import functools
import sqlite3
from collections.abc import Callable, Iterator, Sequence

from ..apify_api.bodies import parse_object
from ..apify_api.runs import Json
from ..rows.names import name_at
from ..runner.host_names import host_of
from ..runner.links import has_last_slash, shares_url, with_parent_domains
from ..sources.deduplication import digest_of, normalize, unique_key
from ..sources.urls import host_in
from .records import Facts

RECENT_KEYS_MAX, RECENT_CHARS_MAX = 10_000, 300
_SLASH = '\n/'
_REPLACE = 'REPLACE INTO seen_links VALUES (?, ?)'
_INSERT = 'INSERT OR IGNORE INTO seen_links VALUES (?, ?)'


def other_spelling(key: str) -> str:
    """Return the key of the same URL with, or without, a last slash."""
    return key.removesuffix(_SLASH) if key.endswith(_SLASH) else key + _SLASH


class SeenLinks:
    """Maps the key of each link to the item that stands for its page."""

    def __init__(self, db: sqlite3.Connection, facts: Facts, allowed_hosts: Sequence[str]) -> None:
        self._db, self._cursor, self._facts = db, db.cursor(), facts
        self._named_hosts, self._is_filled = set(allowed_hosts), False
        self._recent: set[str] = set()
        self.allows: Callable[[str], bool] = functools.lru_cache(maxsize=1000)(self._allows)
        """Tells whether links may lead to a host."""

    def fill(self) -> None:
        """Remember every item so far, unless that has been done since the store was made or built from a log."""
        if not (self._is_filled or self._db.execute('SELECT 1 FROM seen_links').fetchone()):
            self._db.executemany(_REPLACE, self._digests())
            query = "SELECT id, request, state, parent_id FROM items WHERE state IN ('twin', 'redirect') ORDER BY id"
            for id_, request, state, parent_id in self._db.execute(query):
                key = self.key_of(parse_object(request))
                if state == 'redirect':
                    self.assign(key, parent_id)
                elif self.add(key, id_):
                    self.share_with_other_spelling(key)
        self._is_filled = True

    def _digests(self) -> Iterator[tuple[bytes, int | None]]:
        for (text,) in self._db.execute('SELECT text FROM skipped_rows WHERE line = 0'):
            yield digest_of(f'bad link {text}'), None
        query = "SELECT id, request, depth FROM items WHERE state NOT IN ('twin', 'redirect', 'duplicate') ORDER BY id"
        last_host = ''
        for id_, request, depth in self._db.execute(query):
            yield digest_of(self.key_of(item := parse_object(request))), id_
            if not depth and (host := host_of(url := str(item.get('url')))) != last_host:
                last_host = host
                self._facts.add_host(host := host_in(url) or host)
                yield digest_of(f'host {host}'), None

    # Pages

    def as_request(self, link: Json) -> Json:
        """Return a link in the form that `unique_key` knows, whatever field the list has its text in."""
        if not (field := self._facts.text_field):
            return link
        return {'text': name_at(link, field)} | {key: link[key] for key in link.keys() & {'uniqueKey'}}

    def key_of(self, link: Json) -> str:
        """Return what a link shares with its repeats. A last slash counts here, unlike in `unique_key`."""
        if self._facts.text_field or shares_url(link) or not isinstance(url := link.get('url'), str):
            return unique_key(self.as_request(link)) or ''
        return normalize(url) + _SLASH if has_last_slash(url) else normalize(url)

    def add(self, key: str, item_id: int | None) -> bool:
        """Remember a key, and return whether it is new."""
        if key in self._recent:  # A site's menu is on every page.
            return False
        if len(self._recent) >= RECENT_KEYS_MAX:
            self._recent.clear()
        if len(key) <= RECENT_CHARS_MAX:
            self._recent.add(key)
        return self._cursor.execute(_INSERT, [digest_of(key), item_id]).rowcount == 1

    def add_bad_link(self, text: str) -> bool:
        return self.add(f'bad link {text}', None)

    def assign(self, key: str, item_id: int) -> None:
        self._cursor.execute(_REPLACE, [digest_of(key), item_id])

    def share_with_other_spelling(self, key: str) -> bool:
        """If the other spelling has an item, have that stand for this key too, and return True."""
        if (item_id := self.item_of(other_spelling(key))) is not None:
            self.assign(key, item_id)
        return item_id is not None

    def item_of(self, key: str) -> int | None:
        found = self._find(key)
        return found[0] if found else None

    def item_near(self, link: Json) -> int | None:
        """Return the item of a link, or else that of its other spelling."""
        item_id = self.item_of(key := self.key_of(link))
        return self.item_of(other_spelling(key)) if item_id is None else item_id

    def _find(self, key: str) -> tuple[int | None] | None:
        query = 'SELECT item_id FROM seen_links WHERE digest = ?'
        return self._cursor.execute(query, [digest_of(key)]).fetchone()  # type: ignore[no-any-return]

    # Hosts

    def is_named(self, host: str) -> bool:
        """Return whether `allowedHosts` has a host, or a domain above it."""
        return not self._named_hosts.isdisjoint(['*', *with_parent_domains(host)])

    def _allows(self, host: str) -> bool:
        is_listed = (each in self._facts.hosts or self._find(f'host {each}') for each in with_parent_domains(host))
        return self.is_named(host) or any(is_listed)
