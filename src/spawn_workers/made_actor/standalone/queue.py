"""The pool's queue for a standalone run: its start items, and the links that they lead to."""

import json
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import Any

from ...runner.errors import Error
from ...runner.host_names import host_of
from ...runner.links import is_trap, with_parent_domains
from ...runner.messages import request_part
from ...store.items import NewItem
from ...store.policy import Policy
from ...store.records import Facts, Item
from ...store.schema import ERROR_COLUMNS, LeftOut, State
from ...store.work_queue import Kept
from ..temporary_queue import TemporaryQueue
from .links import page_key, read_page
from .start_items import Request, is_url


def item_key(request: bytes) -> str:
    """Return an item's name in the progress log. Its index would not do, since a linked list can change."""
    return blake2b(request, digest_size=12).hexdigest()


def _page_digest(request: Request) -> str:
    return item_key(page_key(request).encode())


class StandaloneQueue(TemporaryQueue):
    """A result's rows have no links. `seen_links` ties the key of each item, and of each page, to an item."""

    def __init__(self, facts: Facts, policy: Policy, max_links: int) -> None:
        super().__init__(facts, policy)
        self._max_links = max_links
        self._hosts = {host_of(each if '://' in each else f'http://{each}') for each in policy.allowed_hosts or ()}
        self.links: dict[int, list[bytes]] = {}
        """The new links, by the id of the item that has found them, until the progress log takes them."""
        self.claims: dict[int, str] = {}
        """Likewise, the key that a redirect has tied to an item."""

    def fill(self, requests: Iterable[Request]) -> None:
        """Add the start items. One that is the same as another in all its fields runs once."""
        for number, request in enumerate(requests, 1):
            self._remember(_page_digest(request))
            self._hosts.add(host_of(request['url']))
            self._insert(request, 'waiting')
            if not self.facts.needs_context and (part := request_part(request)):
                self.facts.needs_context = f'Start URL {number} has {part}'
        self.facts.list_size, self.facts.listed_items = self.facts.next_id, self.facts.total
        self.make_indexes()

    def follow(self, links: Iterable[Request]) -> list[bytes]:
        """Add the links that are new, and return them. Those that are left out are counted."""
        return [self._insert(link, self._state_of(link)) for link in links if self._remember(_page_digest(link))]

    def mark_done(self, entries: Sequence[Sequence[Any]]) -> None:
        """Finish what an earlier process has done. Each entry of the progress log names an item, or else its claim."""
        id_, done = None, []
        for key, row_count, last_digest in entries:
            if last_digest is None:
                self._claim(key, id_)
            elif (id_ := self._item_of(key)) is not None and self.items.ids("id = ? AND state = 'waiting'", id_):
                done.append((0, 0, int(row_count > 0), id_))
        self.items.move([each[-1] for each in done], 'waiting', 'running')
        self.items.mark_done(done)

    def missing(self) -> Iterator[tuple[Request, str]]:
        """Yield each item that has failed or has not been finished, with the reason."""
        query = f"""
            SELECT i.request, {ERROR_COLUMNS} FROM items i LEFT JOIN errors e ON e.id = i.error_id
            WHERE i.state IN ('failed', 'waiting', 'running') ORDER BY i.id
        """  # noqa: S608
        for request, *error in self._db.execute(query):
            yield json.loads(request), Error._make(error).reason if error[0] else 'the run stopped before it was done'

    def _keep(self, item: Item, rows: list[bytes]) -> Kept:
        if b'"#follow"' in b''.join(rows):
            rows, links, redirected_to = read_page(json.loads(item.request), rows)
            if redirected_to and self._take_redirect(item.id, _page_digest({'url': redirected_to})):
                rows = []
            if not rows:  # Items are finished in batches, and the next one of this batch must know.
                self._db.execute('UPDATE items SET has_data = 0 WHERE id = ?', [item.id])
            self.links[item.id] = self.follow(links)
        return super()._keep(item, rows)

    def _take_redirect(self, id_: int, page: str) -> bool:
        """Return whether another item gives the rows of the page to which one was redirected, or else claim it.

        As in a job, two start items each give their own, so a link's rows stand in for only one of them.
        """
        owner, first_link_id = self._item_of(page), self.facts.list_size
        gives_rows = "id = ? AND state IN ('waiting', 'running', 'done') AND has_data IS NOT 0"
        if owner == id_:
            return False
        if owner is None or not self.items.ids(gives_rows, owner):
            self.claims[id_] = self._claim(page, id_)
            return False
        if id_ >= first_link_id:
            return True
        if owner < first_link_id or self._item_of(stand_in := f'start {page}') is not None:
            return False
        self.claims[id_] = self._claim(stand_in, id_)
        return True

    def _claim(self, key: str, id_: int | None) -> str:
        """Tie a key to an item. A link that `maxLinks` has left out is not missing if a redirect reaches its page."""
        self.items.move(self.items.ids("id = ? AND state = 'limit'", self._item_of(key)), 'limit', 'redirect')
        self._db.execute('REPLACE INTO seen_links VALUES (?, ?)', [key, id_])
        return key

    def _item_of(self, key: str) -> int | None:
        found = self._db.execute('SELECT item_id FROM seen_links WHERE digest = ?', [key]).fetchone()
        return found[0] if found else None

    def _state_of(self, link: Request) -> State | LeftOut:
        if is_url(link['url']):
            if self._hosts.isdisjoint(['*', *with_parent_domains(host_of(link['url']))]):
                return 'other_host'
            if is_trap(link):
                return 'trap'
        return 'waiting' if self.facts.total - self.facts.listed_items < self._max_links else 'limit'

    def _insert(self, request: Request, state: State | LeftOut) -> bytes:
        body = json.dumps(request, separators=(',', ':')).encode()
        is_new = self._remember(item_key(body))
        self.items.insert([NewItem(body, host_of(request['url']), 0, state if is_new else 'duplicate')])
        return body

    def _remember(self, key: str) -> bool:
        """Tie a key to the next item, and return whether it is new."""
        query = 'INSERT OR IGNORE INTO seen_links VALUES (?, ?)'
        return self._db.execute(query, [key, self.facts.next_id]).rowcount == 1
