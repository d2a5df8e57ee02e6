"""Makes items of the links that workers find, once each, on the allowed hosts and within the limits."""

import sqlite3
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from ..apify_api.bodies import item_to_json, parse_object
from ..apify_api.runs import Json
from ..errors import JobError
from ..rows.links import Link, Redirect, is_next_page, read_links
from ..rows.names import name_at
from ..runner.host_names import host_of
from ..runner.links import is_trap, shares_url
from ..sources.rows import SkippedRow, excerpt
from ..wording.setting_names import setting
from .items import ItemTable, NewItem
from .policy import FOUND_ITEMS_MAX, LEFT_OUT_MAX, Policy
from .records import Facts, Item
from .schema import LEFT_OUT_LINKS, LeftOut, State
from .seen_links import SeenLinks, other_spelling

SKIPPED_ROWS_MAX = 10_000


class Frontier:
    """A link may begin as soon as it is found. Under `maxDepth`, a shorter path that is found later corrects depths.

    A link that differs from an item only by a last slash is a *slash variant*, and has the state `twin`. It is
    fetched only if that item gives nothing.
    """

    def __init__(self, db: sqlite3.Connection, facts: Facts, items: ItemTable, policy: Policy) -> None:
        self._db, self._facts, self._items, self._policy = db, facts, items, policy
        self._seen = SeenLinks(db, facts, policy.allowed_hosts or ())
        self._first_unchecked_variant = 0
        self.is_done_earlier: Callable[[Json], bool] = lambda _: False
        """Tells whether an earlier job has done a link."""
        self.is_run_again: Callable[[Json], bool] = lambda _: False
        """Tells whether an earlier job has done a page, whose rows have been lost since."""
        self.list_has_links = False
        """The list holds the pages that a crawl has left missing, so its entries count as links."""

    def read(self, page: Item, values: list[Any]) -> list[Link]:
        """Return the links in the values of `#follow` in a page's rows."""
        name = name_at(parse_object(page.request), self._facts.name_field)
        return list(read_links(values, name, self._facts.text_field))

    def follow(self, page: Item, links: list[Link], *, gave_rows: bool) -> None:
        depth = self._value('depth', page.id) + 1
        self.add([(link, depth) for link in links], page.id, gave_rows=gave_rows)

    def add(self, links: Sequence[tuple[Link, int]], parent_id: int | None = None, *, gave_rows: bool = False) -> None:
        """Take links, each with its depth."""
        self._seen.fill()
        self._facts.is_crawl |= len(links) != 1 or not isinstance(links[0][0], Redirect)
        facts, seen, new, old = self._facts, self._seen, list[NewItem](), list[tuple[int, int]]()
        capacity, has_depths = self._capacity(), self._policy.max_depth is not None and parent_id is not None
        if parent_id is not None:
            links = self._without_redirect(links, parent_id, gave_rows=gave_rows)
            self._warn_of_dropped_cursor(links, parent_id)
        for link, depth in links:
            if isinstance(link, SkippedRow):
                if seen.add_bad_link(link.text):
                    self.skip(link)
            elif isinstance(link, dict):
                if is_new := seen.add(key := seen.key_of(link), facts.next_id + len(new)):
                    is_variant = seen.share_with_other_spelling(key)
                    state = 'twin' if is_variant else self._state_of(link, depth, capacity)
                    capacity -= state == 'waiting'
                    new.append(self._new_item(link, state, depth, parent_id))
                if has_depths and (not is_new or new[-1].state == 'twin'):
                    old.append((seen.item_of(key) or 0, depth))
        first_id = facts.next_id
        self._items.insert(new)
        if has_depths and parent_id is not None:
            ids = [*range(first_id, facts.next_id), *(id_ for id_, _ in old)]
            self._db.executemany('INSERT OR IGNORE INTO links VALUES (?, ?)', [(parent_id, id_) for id_ in ids])
            self._shorten_paths(deque((id_, depth, parent_id) for id_, depth in old))
        if facts.count(*LEFT_OUT_LINKS) > LEFT_OUT_MAX:
            raise JobError(
                f'Over {LEFT_OUT_MAX:,} links have been left out. Give fewer links, or raise '
                f'{setting("maxDepth")} or {setting("maxTotalItems")}.'
            )

    def begin(self) -> None:
        """Record that the job is a crawl."""
        self._seen.fill()
        self._facts.is_crawl = True

    def skip(self, row: SkippedRow) -> bool:
        """Record a link or a row of the list that is no item. Beyond a limit it is only counted: return False."""
        self._facts.skipped_rows += 1
        self._facts.unread_lines += row.was_meant_as_item
        self._facts.skipped_links += not row.line
        if self._facts.skipped_rows <= SKIPPED_ROWS_MAX:
            source, text, reason = (self._policy.redact(each) for each in (row.source, row.text, row.reason))
            self._db.execute('INSERT INTO skipped_rows VALUES (?, ?, ?, ?)', [source, row.line, text, reason])
        return self._facts.skipped_rows <= SKIPPED_ROWS_MAX

    # Links that were left out

    def admit_left_out(self) -> None:
        """Make items of the links that the settings now allow, the nearest first."""
        if self._facts.count('other_host') and self._policy.allowed_hosts:
            links = self._db.execute("SELECT id, host FROM items WHERE state = 'other_host'")
            self._items.move([id_ for id_, host in links if self._seen.is_named(host or '')], 'other_host', 'limit')
        if self._facts.count('limit'):
            condition = "state = 'limit' AND depth <= ifnull(?, depth) ORDER BY depth, id LIMIT ?"
            self._items.move(self._items.ids(condition, self._policy.max_depth, self._capacity()), 'limit', 'waiting')

    def admit_slash_variants(self) -> None:
        """Once no item is left to run: admit the slash variants of those that failed, or gave no row and no link."""
        first_id, self._first_unchecked_variant = self._first_unchecked_variant, self._facts.next_id
        if not self._facts.count('twin') or first_id == self._facts.next_id:
            return
        self.begin()
        seen, query = self._seen, "SELECT id, request, depth FROM items WHERE id >= ? AND state = 'twin'"
        candidates = []
        for id_, request, depth in self._db.execute(query, [first_id]):
            owner = seen.item_of(key := seen.key_of(link := parse_object(request)))
            gave_no_row = "state IN ('failed', 'no_row', 'disallowed') OR (state = 'done' AND NOT has_data)"
            if owner is not None and owner == seen.item_of(other_spelling(key)) and self._value(gave_no_row, owner):
                candidates.append((owner, id_, link, depth))
        query = "SELECT DISTINCT parent_id FROM items WHERE id > ? AND state NOT IN ('twin', 'redirect')"
        parents = {id_ for (id_,) in self._db.execute(query, [min(candidates)[0]])} if candidates else set()
        for owner, id_, link, depth in candidates:
            if owner not in parents or self._value('state', owner) != 'done':
                seen.assign(seen.key_of(link), id_)
                self._items.move([id_], 'twin', self._state_of(link, depth, self._capacity()))

    # Redirects

    def has_page_elsewhere(self, page: Item, url: str) -> bool:
        """Return whether another item gives the rows of the address to which a page was redirected.

        Two entries of the list each give their own, as they do if the list repeats a URL.
        """
        self._seen.fill()
        if shares_url(parse_object(page.request)):
            return False
        owner, is_link = self._seen.item_near({'url': url}), self.list_has_links or self._value('depth', page.id) > 0
        if owner is None or not self._gives_rows(owner):
            return is_link and self.is_done_earlier({'url': url}) and not self.is_run_again(parse_object(page.request))
        return owner != page.id and (is_link or (self._value('depth', owner) > 0 and self._stand_in(owner, page.id)))

    def _stand_in(self, link_id: int, entry_id: int) -> bool:
        """Have a link's rows stand in for an entry of the list, unless they do for another. Return whether they do.

        The pair is stored in `links`, under the complement of the link's id, where no path leads.
        """
        if stored := self._db.execute('SELECT item_id FROM links WHERE parent_id = ?', [~link_id]).fetchone():
            return bool(stored[0] == entry_id)
        self._db.execute('INSERT INTO links VALUES (?, ?)', [~link_id, entry_id])
        return True

    def _without_redirect(
        self, links: Sequence[tuple[Link, int]], page_id: int, *, gave_rows: bool
    ) -> Sequence[tuple[Link, int]]:
        """Record a redirect that a worker has followed, or gives as the page's only link. Return what is left."""
        first = links[0][0] if links else None
        if isinstance(first, Redirect):
            if not shares_url(self._request(page_id)):
                self._claim_page({'url': first.url}, page_id)
        elif (
            isinstance(first, dict)
            and all(link == first for link, _ in links)
            and self._respells(first, page_id, gave_rows=gave_rows)
        ):
            depth = self._value('depth', page_id)
            self._seen.assign(self._seen.key_of(first), self._facts.next_id)
            self._items.insert([self._new_item(first, self._state_of(first, depth, self._capacity()), depth, page_id)])
            return []
        return links

    def _respells(self, link: Json, page_id: int, *, gave_rows: bool) -> bool:
        """Return whether a link is its page's slash variant, or the first other spelling of a page without rows."""
        seen, page = self._seen, self._request(page_id)
        key, own_key = seen.key_of(link), seen.key_of(page)
        if key not in (own_key, other_spelling(own_key)) or seen.item_of(key) not in (None, page_id):
            return False
        if key != own_key:
            return True
        parent_id = self._value('parent_id', page_id)
        is_respelt = parent_id is not None and seen.key_of(self._request(parent_id)) == key  # A session id never ends.
        return not (gave_rows or is_respelt or shares_url(link)) and link.get('url') != page.get('url')

    def _claim_page(self, link: Json, page_id: int) -> None:
        """Make a page the owner of the address to which it was redirected, unless another gives its rows."""
        key, owner = self._seen.key_of(link), self._seen.item_near(link)
        if owner in (None, page_id) or not self._gives_rows(owner or 0):
            self._items.move(self._items.ids("id = ? AND state = 'limit'", owner), 'limit', 'redirect')
            self._seen.assign(key, page_id)
            self._items.insert([self._new_item(link, 'redirect', self._value('depth', page_id) + 1, page_id)])

    def _gives_rows(self, id_: int) -> bool:
        """Return whether an item has given rows, or still may."""
        may_have_rows = "state IN ('waiting', 'running', 'done_earlier') OR (state = 'done' AND has_data IS NOT 0)"
        return bool(self._value(f'({may_have_rows}) AND rows_bytes IS NOT 0', id_))

    def _warn_of_dropped_cursor(self, links: Sequence[tuple[Link, int]], page_id: int) -> None:
        """Warn of a link that was meant as its own page's next one, and is dropped like any repeat."""
        with_data = [link for link, _ in links if isinstance(link, dict) and link.get('userData')]
        if not with_data or 'cursor' in self._facts.warnings:
            return
        page, field, key_of = self._request(page_id), self._facts.name_field, self._seen.key_of
        for link in (each for each in with_data if each[field] == page.get(field) and key_of(each) == key_of(page)):
            if is_next_page(link):
                self._facts.warnings['cursor'] = (
                    f'The paging of {excerpt(link[field])} has ended, since next_page got the same keys twice. '
                    'If such a cursor gives new rows each time, pass a page number too.'
                )
            elif link['userData'] != page.get('userData'):
                self._facts.warnings['cursor'] = (
                    f'{excerpt(link[field])} links to itself with other userData, and that link was dropped as a '
                    'repeat. For a further page, call context.next_page(…), or give the link a uniqueKey.'
                )

    # Deciding

    def _capacity(self) -> int:
        facts = self._facts
        return max(0, (self._policy.max_total_items or facts.listed_items + FOUND_ITEMS_MAX) - facts.total)

    def _state_of(self, link: Json, depth: int, capacity: int) -> State | LeftOut:
        if not self._facts.text_field:
            if not self._seen.allows(host_of(link['url'])):
                return 'other_host'
            if is_trap(link):
                return 'trap'
        if self.is_done_earlier(self._seen.as_request(link)):
            return 'done_earlier'
        return 'waiting' if self._allows(depth, capacity) else 'limit'

    def _allows(self, depth: int, capacity: int) -> bool:
        return capacity > 0 and (self._policy.max_depth is None or depth <= self._policy.max_depth)

    def _shorten_paths(self, paths: deque[tuple[int, int, int]]) -> None:
        """Give items their new depths where those are less, and then the items behind them."""
        execute = self._db.execute
        while paths:
            id_, depth, parent_id = paths.popleft()
            query = 'UPDATE items SET depth = ?1, parent_id = ?2 WHERE id = ?3 AND depth > ?1'
            if execute(query, [depth, parent_id, id_]).rowcount:
                if self._allows(depth, self._capacity()):
                    self._items.move(self._items.ids("id = ? AND state = 'limit'", id_), 'limit', 'waiting')
                behind = execute('SELECT item_id FROM links WHERE parent_id = ?', [id_])
                paths.extend((child_id, depth + 1, id_) for (child_id,) in behind)

    def _new_item(self, link: Json, state: State | LeftOut, depth: int, parent_id: int | None) -> NewItem:
        host = '' if self._facts.text_field else host_of(link['url'])
        return NewItem(item_to_json(link), host, 0, state, depth, parent_id)

    def _request(self, id_: int) -> Json:
        return parse_object(self._value('request', id_))

    def _value(self, expression: str, id_: int) -> Any:
        return self._db.execute(f'SELECT {expression} FROM items WHERE id = ?', [id_]).fetchone()[0]  # noqa: S608
