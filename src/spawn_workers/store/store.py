"""A job's store: a work queue in the job's folder, with the files of its rows and the frontier of its links."""

import json
import sqlite3
from pathlib import Path
from typing import Self

from ..rows.links import Redirect
from ..rows.names import data_of
from ..runner.errors import Error
from .files import REJECTED_ROWS, RESULTS, STORE
from .links import Frontier
from .policy import Policy
from .queries import StoreReader
from .records import Facts, Item, Run
from .row_files import RowFile
from .rows import RowSorter, SortedRows, error_without_results, has_links, links_in
from .schema import INDEXES, TABLES, connect, connect_staged, publish_store
from .work_queue import Kept, WorkQueue


class Store(WorkQueue):
    """The pool's store on the user's machine. After a kill, it is as its last commit left it."""

    def __init__(self, folder: Path, db: sqlite3.Connection, facts: Facts, policy: Policy) -> None:
        super().__init__(db, facts, policy)
        self._folder = folder
        self.frontier = Frontier(db, facts, self.items, policy)
        self.sorter = RowSorter(db, policy)
        self.results = RowFile(folder / RESULTS, facts.rows_bytes)
        self.rejected = RowFile(folder / REJECTED_ROWS, facts.rejected_bytes)

    # Creating and resuming

    @classmethod
    def create_staged(cls, folder: Path, facts: Facts, policy: Policy) -> Self:
        """Create a store in a temporary file, to be filled with the list. `publish` makes it the job's store."""
        db = connect_staged(folder, sqlite3.Connection)
        db.executescript(TABLES)
        db.execute('INSERT INTO job (facts) VALUES (?)', [facts.as_text()])
        return cls(folder, db, facts, policy)

    def publish(self) -> None:
        """Close the temporary file, and rename it to the job's store."""
        for statement in INDEXES:
            self._db.execute(statement)
        self.commit(self.facts.saved_at)
        publish_store(self._db, self._folder)

    @classmethod
    def open(cls, folder: Path, policy: Policy) -> Self:
        """Open a store to run its job. What was running is waiting again, and the limits may have changed."""
        db = connect(folder / STORE, sqlite3.Connection)
        store = cls(folder, db, Facts.read(db), policy)
        store._recover()
        return store

    def _recover(self) -> None:
        db, items = self._db, self.items
        if self.facts.count('running'):
            items.move(items.ids("state = 'running'"), 'running', 'waiting')
        db.execute("UPDATE items SET queue = NULL WHERE state = 'waiting' AND queue IS NOT NULL")
        for (text,) in db.execute('SELECT facts FROM runs WHERE facts LIKE \'%"RUNNING"%\'').fetchall():
            if (run := Run.parse(text)).status == 'RUNNING':
                run.status, run.reason = 'ABORTED', 'The job was killed.'
                self.save_run(run)
        self._recover_rows()
        self.frontier.admit_left_out()

    def _recover_rows(self) -> None:
        """Cut off the rows that no commit counts. If the file has lost rows, their items are run again."""
        facts, stored_bytes = self.facts, self.results.stored_bytes()
        self.rejected.cut(min(facts.rejected_bytes, self.rejected.stored_bytes()))
        if stored_bytes >= facts.rows_bytes:
            self.results.cut(facts.rows_bytes)
            return
        lost = "state = 'done' AND rows_at + rows_bytes > ?"
        query = f'SELECT min(rows_at) FROM items WHERE {lost}'  # noqa: S608
        size_bytes = min(self._db.execute(query, [stored_bytes]).fetchone()[0] or 0, stored_bytes)
        ids = self.items.ids("state = 'done' AND has_data AND rows_at >= ?", size_bytes)
        self._db.execute('DELETE FROM unique_rows WHERE item_id IN (SELECT value FROM json_each(?))', [json.dumps(ids)])
        self.items.move(ids, 'done', 'waiting', queue=None, rows_at=None, rows_bytes=None, has_data=None)
        self.results.cut(size_bytes)
        facts.rows = self.results.count_rows()

    def reader(self) -> StoreReader:
        """Return a reader that shares this connection."""
        return StoreReader(self._folder, self._db, self.facts)

    # Rows

    def _keep(self, item: Item, rows: list[bytes]) -> Kept | Error:
        has_data = bool(rows)
        if not self.sorter.keeps_unchanged(rows):
            sorted_, error = self.take_rows(item, rows)
            if error:
                return error
            rows, has_data = sorted_.results, sorted_.has_results
        self.facts.rows += len(rows)
        return self.results.size_bytes, self.results.add(rows), int(has_data), item.id

    def take_rows(self, item: Item, rows: list[bytes]) -> tuple[SortedRows, Error | None]:
        """Sort an attempt's rows, and set aside the rejected ones. Follow its links if it has succeeded after all.

        Otherwise only the links on rejected rows are followed: they may be those of a page that lists others.
        """
        links = self.frontier.read(item, values) if (values := links_in(rows)) else []
        sorted_, error = SortedRows(), None
        if links and isinstance(links[0], Redirect) and self.frontier.has_page_elsewhere(item, links[0].url):
            sorted_.duplicates = sum(data_of(row) is not None for row in rows)
            self.facts.repeated_pages += 1
        else:
            self.sorter.sort(rows, sorted_, item.request, item.id)
            if not sorted_.has_results:
                error = error_without_results(self.policy, sorted_.lacking, has_links=any(map(has_links, values)))
        self.rejected.add(sorted_.rejected)
        self.facts.rejected_rows += len(sorted_.rejected)
        self.facts.duplicate_rows += sorted_.duplicates
        if error and values:
            links = self.frontier.read(item, values := links_in(filter(data_of, rows)))
        if values:
            self.frontier.follow(item, links, gave_rows=sorted_.has_results)
        return sorted_, error

    @property
    def _uncommitted_bytes(self) -> int:
        return self.results.unwritten_bytes

    def commit(self, now: float) -> None:
        self.results.write()
        self.rejected.write()
        self.facts.rows_bytes, self.facts.rejected_bytes = self.results.size_bytes, self.rejected.size_bytes
        super().commit(now)
