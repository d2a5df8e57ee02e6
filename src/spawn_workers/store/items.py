"""The table of items as a queue. Every change of an item's state goes through here."""

import json
import sqlite3
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ..scratch import execute_for
from .records import Facts, Item
from .schema import MOVES, LeftOut, State

_ITEM = 'SELECT id, request, host, failed_attempts, errors FROM items'
_AMONG_IDS = 'id IN (SELECT value FROM json_each(:ids))'
_DUE = f"{_ITEM} WHERE state = 'waiting' AND queue IS ? AND due_at <= ? ORDER BY due_at, id LIMIT ?"


class NewItem(NamedTuple):
    """An entry of the list, or a link."""

    request: bytes
    host: str
    line: int = 0
    state: State | LeftOut = 'waiting'
    depth: int = 0
    parent_id: int | None = None


class Backlog(NamedTuple):
    """What is known of the items of one host, or of all."""

    untried: int
    first_id: int
    last_id: int
    """The ids of the waiting items lie between `first_id` and `last_id`."""
    has_done: bool


class ItemTable:
    """Keeps the counts in `Facts` in step with the table."""

    def __init__(self, db: sqlite3.Connection, facts: Facts) -> None:
        self._db, self._facts = db, facts

    def insert(self, items: Sequence[tuple[Any, ...]]) -> None:
        """Append entries, each with the fields of `NewItem`."""
        facts, counts = self._facts, self._facts.counts
        self._db.executemany(  # Python binds a bytearray several times as fast as bytes or None.
            'INSERT INTO items (id, request, host, line, state, depth, parent_id) '
            'VALUES (?, ?, ?, ?, ?, ?, nullif(?, -1))',
            [
                (id_, bytearray(request), host, line, state, depth, -1 if parent_id is None else parent_id)
                for id_, (request, host, line, state, depth, parent_id) in enumerate(items, facts.next_id)
            ],
        )
        facts.next_id += len(items)
        for state, count in Counter(item[3] for item in items).items():
            counts[state] = counts.get(state, 0) + count

    def move(self, ids: Collection[int], old: State | LeftOut, new: State | LeftOut, **values: object) -> None:
        """Change the state of items, and set the same values for them all."""
        columns = ''.join(f', {name} = :{name}' for name in values)
        query = f"UPDATE items SET state = '{new}'{columns} WHERE +state = '{old}' AND {_AMONG_IDS}"  # noqa: S608
        cursor = self._db.execute(query, values | {'ids': json.dumps(ids)})
        self.count(old, new, len(ids), cursor.rowcount)

    def mark_done(self, items: Sequence[tuple[int, int, int, int]]) -> None:
        """Finish running items. Each tuple has an item's `rows_at`, `rows_bytes`, `has_data` and id."""
        query = """
            UPDATE items SET state = 'done', error_id = NULL,
                rows_at = column1, rows_bytes = column2, has_data = column3
            FROM (VALUES {}) WHERE id = column4 AND +state = 'running'
        """
        self.count('running', 'done', len(items), execute_for(self._db, query, items))

    def count(self, old: State | LeftOut, new: State | LeftOut, wanted: int, moved: int) -> None:
        assert new in MOVES[old], f'an item cannot go from {old} to {new}'
        assert moved == wanted, f'only {moved} of {wanted} items were {old}'
        counts = self._facts.counts
        counts[old], counts[new] = counts.get(old, 0) - moved, counts.get(new, 0) + moved

    def ids(self, condition: str, *values: object) -> list[int]:
        return [id_ for (id_,) in self._db.execute(f'SELECT id FROM items WHERE {condition}', values)]  # noqa: S608

    def due(self, queue: str | None, count: int, now: float) -> list[Item]:
        """Return the first items of a queue: those that have not failed, in the list's order, and then retries."""
        return list(map(Item._make, self._db.execute(_DUE, [queue, now, count])))

    def next_due_at(self) -> float | None:
        query = "SELECT min(due_at) FROM items WHERE state = 'waiting' AND queue IS NULL"
        return self._db.execute(query).fetchone()[0]  # type: ignore[no-any-return]

    def untried_near(self, id_: int, host: str | None) -> list[Item]:
        """Return the first untried item of a host or of all, from an id on or else before it, whatever its queue."""
        for side in ('id >= :id ORDER BY id', 'id < :id ORDER BY id DESC'):
            if found := self._first(f"error_id IS NULL AND +state = 'waiting' AND {side}", host, id_):
                return found
        return []

    def least_tried_retry(self, host: str | None) -> list[Item]:
        """Return the retry that has failed least and waited longest, even if it is not due yet."""
        order = "error_id IS NOT NULL AND state = 'waiting' ORDER BY failed_attempts, error_id"
        return self._first(order, host, index='INDEXED BY items_with_errors')

    def _first(self, condition: str, host: str | None, id_: int = 0, index: str = '') -> list[Item]:
        query = f'{_ITEM} {index} WHERE {"" if host is None else "host = :host AND"} {condition} LIMIT 1'
        return list(map(Item._make, self._db.execute(query, {'id': id_, 'host': host})))

    def backlog(self, host: str | None) -> Backlog:
        """Summarise the items of a host, or of all. The query reads each of them."""
        query = f"""
            SELECT total(state = 'waiting' AND error_id IS NULL), min(iif(state = 'waiting', id, NULL)),
                max(iif(state = 'waiting', id, NULL)), max(state = 'done')
            FROM items {'' if host is None else 'WHERE host = :host'}
        """  # noqa: S608
        untried, first_id, last_id, has_done = self._db.execute(query, {'host': host}).fetchone()
        return Backlog(int(untried), first_id or 0, last_id or 0, bool(has_done))
