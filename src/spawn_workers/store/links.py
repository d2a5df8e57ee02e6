"""Makes items of the links that workers find, once each, within `maxDepth` and `maxTotalItems`."""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..apify_api.bodies import item_to_json, parse_object
from ..apify_api.runs import Json
from ..errors import JobError
from ..rows.links import read_links
from ..rows.names import name_at
from ..runner.host_names import host_of
from ..setting_names import setting
from ..sources.deduplication import digest_of, unique_key
from ..sources.rows import SkippedRow
from .items import ItemTable, NewItem
from .policy import FOUND_ITEMS_MAX, LEFT_OUT_MAX, Policy
from .records import Facts, Item
from .schema import LeftOut, State

SKIPPED_ROWS_MAX = 10_000


class Frontier:
    """A link may begin as soon as it is found. Under `maxDepth`, a shorter path that is found later corrects depths."""

    def __init__(self, db: sqlite3.Connection, facts: Facts, items: ItemTable, policy: Policy) -> None:
        self._db, self._facts, self._items, self._policy = db, facts, items, policy
        self._has_begun, self._seen = False, db.cursor()
        self.is_done_earlier: Callable[[Json], bool] = lambda _: False
        """Tells whether an earlier job has done a link."""

    @property
    def _text_field(self) -> str | None:
        return None if self._facts.name_field == 'url' else self._facts.name_field

    def follow(self, page: Item, values: list[Any]) -> None:
        """Take the values of `#follow` in a page's rows."""
        depth = self._db.execute('SELECT depth FROM items WHERE id = ?', [page.id]).fetchone()[0] + 1
        name = name_at(parse_object(page.request), self._facts.name_field)
        self.add(((link, depth) for value in values for link in read_links(value, name, self._text_field)), page.id)

    def add(self, links: Iterable[tuple[Json | SkippedRow, int]], parent_id: int | None = None) -> None:
        """Take links, each with its depth."""
        self.begin()
        facts, new, old = self._facts, list[NewItem](), list[tuple[int, int]]()
        room = self._room()
        for link, depth in links:
            if isinstance(link, SkippedRow):
                if self._is_new(f'bad link {link.text}', None):
                    self.skip(link)
            elif self._is_new(key := self._key_of(link), facts.next_id + len(new)):
                state = self._state_of(link, depth, room)
                room -= state == 'waiting'
                host = '' if self._text_field else host_of(link['url'])
                new.append(NewItem(item_to_json(link), host, 0, state, depth, parent_id))
            elif self._policy.max_depth is not None and parent_id is not None:
                query = 'SELECT item_id FROM seen_links WHERE digest = ?'
                old.append((self._db.execute(query, [digest_of(key)]).fetchone()[0], depth))
        first_id = facts.next_id
        self._items.insert(new)
        if self._policy.max_depth is not None and parent_id is not None:
            ids = [*range(first_id, facts.next_id), *(id_ for id_, _ in old)]
            self._db.executemany('INSERT OR IGNORE INTO links VALUES (?, ?)', [(parent_id, id_) for id_ in ids])
            self._shorten_paths(deque((id_, depth, parent_id) for id_, depth in old))
        if facts.count('limit') > LEFT_OUT_MAX:
            raise JobError(
                f'The limits have left out over {LEFT_OUT_MAX:,} links. Give fewer links in #follow, or raise '
                f'{setting("maxDepth")} or {setting("maxTotalItems")}.'
            )

    def begin(self) -> None:
        """Remember every item so far, at the job's first link, or at the first since the store was built from a log."""
        if not (self._has_begun or self._db.execute('SELECT 1 FROM seen_links').fetchone()):
            self._db.executemany('INSERT OR IGNORE INTO seen_links VALUES (?, ?)', self._digests())
        self._has_begun = self._facts.is_crawl = True

    def skip(self, row: SkippedRow) -> bool:
        """Record a link or a row of the list that is no item. Beyond a limit it is only counted: return False."""
        self._facts.skipped_rows += 1
        self._facts.skipped_links += not row.line
        if self._facts.skipped_rows <= SKIPPED_ROWS_MAX:
            source, text, reason = (self._policy.redact(each) for each in (row.source, row.text, row.reason))
            self._db.execute('INSERT INTO skipped_rows VALUES (?, ?, ?, ?)', [source, row.line, text, reason])
        return self._facts.skipped_rows <= SKIPPED_ROWS_MAX

    def admit_left_out(self) -> None:
        """Make items of the links that the limits now allow, the nearest first."""
        if self._facts.count('limit'):
            condition = "state = 'limit' AND depth <= ifnull(?, depth) ORDER BY depth, id LIMIT ?"
            self._items.move(self._items.ids(condition, self._policy.max_depth, self._room()), 'limit', 'waiting')

    def _room(self) -> int:
        facts = self._facts
        return max(0, (self._policy.max_total_items or facts.listed_items + FOUND_ITEMS_MAX) - facts.total)

    def _state_of(self, link: Json, depth: int, room: int) -> State | LeftOut:
        if self.is_done_earlier(self._as_request(link)):
            return 'done_earlier'
        return 'waiting' if self._allows(depth, room) else 'limit'

    def _allows(self, depth: int, room: int) -> bool:
        return room > 0 and (self._policy.max_depth is None or depth <= self._policy.max_depth)

    def _shorten_paths(self, paths: deque[tuple[int, int, int]]) -> None:
        """Give items their new depths where those are less, and then the items behind them."""
        execute = self._db.execute
        while paths:
            id_, depth, parent_id = paths.popleft()
            query = 'UPDATE items SET depth = ?1, parent_id = ?2 WHERE id = ?3 AND depth > ?1'
            if execute(query, [depth, parent_id, id_]).rowcount:
                if self._allows(depth, self._room()):
                    self._items.move(self._items.ids("id = ? AND state = 'limit'", id_), 'limit', 'waiting')
                behind = execute('SELECT item_id FROM links WHERE parent_id = ?', [id_])
                paths.extend((child_id, depth + 1, id_) for (child_id,) in behind)

    def _is_new(self, key: str, id_: int | None) -> bool:
        return self._seen.execute('INSERT OR IGNORE INTO seen_links VALUES (?, ?)', [digest_of(key), id_]).rowcount == 1

    def _digests(self) -> Iterator[tuple[bytes, int | None]]:
        for (text,) in self._db.execute('SELECT text FROM skipped_rows WHERE line = 0'):
            yield digest_of(f'bad link {text}'), None
        for id_, request in self._db.execute('SELECT id, request FROM items'):
            yield digest_of(self._key_of(parse_object(request))), id_

    def _key_of(self, link: Json) -> str:
        return unique_key(self._as_request(link)) or ''

    def _as_request(self, link: Json) -> Json:
        """Return a link in the form that `unique_key` knows, whatever field the list has its text in."""
        return {'text': name_at(link, self._text_field)} if self._text_field else link
