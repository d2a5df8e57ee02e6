"""The pool's queue inside an Actor, whose disk does not outlive the process."""

import sqlite3
from typing import NamedTuple

from ..store.policy import Policy
from ..store.records import Facts, Item
from ..store.schema import INDEXES, TABLES, connect_temporary
from ..store.work_queue import Kept, WorkQueue


class Result(NamedTuple):
    """One item's outcome."""

    id: int
    request: bytes
    rows: list[bytes]
    error: bytes = b''
    """If the item has failed: the JSON of its error's `message` and `isFinal`."""


class TemporaryQueue(WorkQueue):
    """A temporary database, which spills to disk. Rows are in memory until they are taken."""

    def __init__(self, facts: Facts, policy: Policy) -> None:
        db = connect_temporary(sqlite3.Connection)
        db.executescript(TABLES)
        super().__init__(db, facts, policy)
        self._done: list[Result] = []
        self._done_bytes = 0

    def make_indexes(self) -> None:
        """Index the items. That is quicker once the whole list is in."""
        for statement in INDEXES:
            self._db.execute(statement)

    def take_done(self) -> list[Result]:
        """Return the items that have succeeded since the last call."""
        done, self._done, self._done_bytes = self._done, [], 0
        return done

    def _keep(self, item: Item, rows: list[bytes]) -> Kept:
        self._done.append(Result(item.id, item.request, rows))
        self._done_bytes += sum(map(len, rows))
        self.facts.rows += len(rows)
        return 0, 0, int(bool(rows)), item.id

    @property
    def _uncommitted_bytes(self) -> int:
        return self._done_bytes
