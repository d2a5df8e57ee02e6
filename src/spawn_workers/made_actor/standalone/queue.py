"""The pool's queue for a standalone run: its start items, and the links that they lead to."""

import json
from collections.abc import Iterable, Iterator
from hashlib import blake2b

from ...runner.errors import Error
from ...runner.host_names import host_of
from ...runner.messages import request_part
from ...store.items import NewItem
from ...store.policy import Policy
from ...store.records import Facts, Item
from ...store.schema import ERROR_COLUMNS, LeftOut, State
from ...store.work_queue import Kept
from ..temporary_queue import TemporaryQueue
from .links import page_key, split_links
from .start_items import Request, is_url


def item_key(request: bytes) -> str:
    """Return an item's name in the progress log. Its place would not do, since a linked list can change."""
    return blake2b(request, digest_size=12).hexdigest()


class StandaloneQueue(TemporaryQueue):
    """A result's rows have no links. Those that are new wait in `links`."""

    def __init__(self, facts: Facts, policy: Policy, max_links: int) -> None:
        super().__init__(facts, policy)
        self._max_links = max_links
        self._hosts = {host_of(each if '://' in each else f'http://{each}') for each in policy.allowed_hosts or ()}
        self.links: dict[int, list[bytes]] = {}
        """By the id of the item that has found them, until the progress log takes them."""

    def fill(self, requests: Iterable[Request]) -> None:
        """Add the start items. One that is the same as another in all its fields runs once."""
        for number, request in enumerate(requests, 1):
            self._remember(page_key(request))
            self._hosts.add(host_of(request['url']))
            self._insert(request, 'waiting')
            if not self.facts.needs_context and (part := request_part(request)):
                self.facts.needs_context = f'Start URL {number} has {part}'
        self.facts.list_size, self.facts.listed_items = self.facts.next_id, self.facts.total
        self.make_indexes()

    def follow(self, links: Iterable[Request]) -> list[bytes]:
        """Add the links that are new, and return them. Those that are left out are counted."""
        return [self._insert(link, self._state_of(link)) for link in links if self._remember(page_key(link))]

    def mark_done(self, keys: list[str]) -> None:
        """Finish the items that an earlier process of this run has done."""
        ids = self.items.ids(
            'id IN (SELECT item_id FROM seen_links WHERE digest IN (SELECT value FROM json_each(?))) '
            "AND +state = 'waiting'",
            json.dumps(keys),
        )
        self.items.move(ids, 'waiting', 'running')
        self.items.move(ids, 'running', 'done')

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
            rows, links = split_links(json.loads(item.request)['url'], rows)
            self.links[item.id] = self.follow(links)
        return super()._keep(item, rows)

    def _state_of(self, link: Request) -> State | LeftOut:
        labels = host_of(link['url']).split('.')
        domains = ('*', *('.'.join(labels[first:]) for first in range(len(labels))))
        if is_url(link['url']) and self._hosts.isdisjoint(domains):
            return 'other_host'
        return 'waiting' if self.facts.total - self.facts.listed_items < self._max_links else 'limit'

    def _insert(self, request: Request, state: State | LeftOut) -> bytes:
        body = json.dumps(request, separators=(',', ':')).encode()
        is_new = self._remember(item_key(body))
        self.items.insert([NewItem(body, host_of(request['url']), 0, state if is_new else 'duplicate')])
        return body

    def _remember(self, key: str) -> bool:
        """Tie a key to the next item, and return whether it is new."""
        return (
            self._db.execute('INSERT OR IGNORE INTO seen_links VALUES (?, ?)', [key, self.facts.next_id]).rowcount == 1
        )
