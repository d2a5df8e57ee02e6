"""The store as an executor uses it: `add`, `lease`, `finish` and `release`."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from ..core.reasons import without_details
from ..runner.errors import Error
from .files import REJECTED_ROWS, RESULTS, STORE
from .items import ItemTable
from .links import Frontier
from .policy import Policy
from .records import Attempt, Facts, Item, Run
from .row_files import RowFile
from .rows import RowSorter, SortedRows
from .schema import ERROR_COLUMNS, INDEXES, TABLES, connect

COMMIT_SECS = 0.1
COMMIT_BYTES = 4_000_000
RETRY_SECS_FIRST = 1.0
RETRY_SECS_MAX = 60

Judge = Callable[[Item, Error | None], bool]
"""Is told of each attempt, and returns whether a failure is the item's own. One that is not uses no retry."""


class Store:
    """Changes gather in a transaction until `commit`. After a kill, the store is as its last commit left it."""

    def __init__(self, folder: Path, db: sqlite3.Connection, facts: Facts, policy: Policy) -> None:
        self._folder, self._db, self.facts, self.policy = folder, db, facts, policy
        self.items = ItemTable(db, facts)
        self.frontier = Frontier(db, facts, self.items, policy)
        self.sorter = RowSorter(db, policy)
        self.results = RowFile(folder / RESULTS, facts.rows_bytes)
        self.rejected = RowFile(folder / REJECTED_ROWS, facts.rejected_bytes)
        db.execute('BEGIN')

    # Beginning and resuming

    @classmethod
    def draft(cls, folder: Path, facts: Facts, policy: Policy) -> Self:
        """Begin a store that takes the list. It is no job's store until `publish`, so a kill leaves no half a list."""
        (path := _draft_path(folder)).unlink(missing_ok=True)
        db = connect(path, is_new=True)
        db.executescript(f'PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {TABLES}')
        db.execute('INSERT INTO job VALUES (?)', [facts.as_text()])
        return cls(folder, db, facts, policy)

    def add(self, items: Sequence[tuple[Any, ...]]) -> None:
        """Append entries of the list, each with the fields of `NewItem`."""
        self.items.insert(items)
        self.facts.list_size, self.facts.listed_items = self.facts.next_id, self.facts.total

    def publish(self) -> None:
        """Close a draft, and make it the job's store."""
        for statement in INDEXES:
            self._db.execute(statement)
        self.commit(self.facts.saved_at)
        self._db.executescript('PRAGMA journal_mode = WAL')
        self.close()
        _draft_path(self._folder).replace(self._folder / STORE)

    @classmethod
    def open(cls, folder: Path, policy: Policy) -> Self:
        """Open a store to run its job. What was running is waiting again, and the limits may have changed."""
        db = connect(folder / STORE)
        db.execute('PRAGMA synchronous = NORMAL')  # A power cut may undo the last commits, but leaves the rest whole.
        store = cls(folder, db, Facts.parse(db.execute('SELECT facts FROM job').fetchone()[0]), policy)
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

    # Running

    def lease(self, items: Sequence[Item], run_id: int) -> None:
        """Give a run some of the waiting items, which `items` has found."""
        if items:
            self.items.move([item.id for item in items], 'waiting', 'running', run_id=run_id)

    def set_aside(self, items: Sequence[Item]) -> None:
        """Put waiting items in the queues of their hosts."""
        if items:
            ids = json.dumps([item.id for item in items])
            self._db.execute('UPDATE items SET queue = host WHERE id IN (SELECT value FROM json_each(?))', [ids])

    def release(self, ids: list[int]) -> None:
        """Take back items that were not run to an end. They keep their places."""
        if ids:
            self.items.move(ids, 'running', 'waiting', queue=None)

    def finish(self, attempts: Iterable[Attempt], run: Run, now: float, judge: Judge) -> None:
        """Record what came of some items. Their outcomes, rows and links are committed together."""
        facts, results, keeps_unchanged = self.facts, self.results, self.sorter.keeps_unchanged
        done, rows_before = [], facts.rows
        for item, given, error in attempts:
            rows, has_data = given, bool(given)
            if not (error or keeps_unchanged(given)):
                rows, _, _, duplicates, error = self.take_rows(item, given)  # noqa: PLW2901
                has_data = bool(rows or duplicates)
            run.items += 1
            is_own_failure = judge(item, error)
            if error:
                run.errors += 1
                self._fail(item, error, run.id, now, is_counted=is_own_failure)
            else:
                done.append((results.size_bytes, results.add(rows), int(has_data), item.id))
                facts.rows += len(rows)
        run.rows += facts.rows - rows_before
        self.items.mark_done(done)

    def take_rows(self, item: Item, rows: list[bytes]) -> SortedRows:
        """Sort an attempt's rows. Set aside the rejected ones, and follow the links, whatever becomes of the item."""
        sorted_ = self.sorter.sort(item, rows)
        self.rejected.add(sorted_.rejected)
        self.facts.rejected_rows += len(sorted_.rejected)
        self.facts.duplicate_rows += sorted_.duplicates
        if sorted_.links:
            self.frontier.follow(item, sorted_.links)
        return sorted_

    def _fail(self, item: Item, error: Error, run_id: int, now: float, *, is_counted: bool) -> None:
        """Record an error, and decide whether and when the item is tried again."""
        policy, failed_attempts = self.policy, item.failed_attempts + is_counted
        is_final = error.is_gone or failed_attempts > policy.max_retries
        is_final |= (error.retry_after or 0) > policy.max_outage_secs
        wait_secs = min(RETRY_SECS_FIRST * 2 ** min(item.failed_attempts, 10), RETRY_SECS_MAX) if is_counted else 0
        wait_secs = max(wait_secs, error.retry_after or 0)
        values = {'error_id': self.note_error(item.id, error, run_id, now), 'failed_attempts': failed_attempts}
        due = {'queue': None, 'due_at': now + wait_secs}
        self.items.move([item.id], 'running', 'failed' if is_final else 'waiting', **values, **due)

    def forgive(self, ids: list[int]) -> None:
        """Give items their retries back, since they failed in an outage."""
        among, listed = 'id IN (SELECT value FROM json_each(?))', json.dumps(ids)
        self.items.move(self.items.ids(f"+state = 'failed' AND {among}", listed), 'failed', 'waiting')
        self._db.execute(f"UPDATE items SET failed_attempts = 0 WHERE +state = 'waiting' AND {among}", [listed])  # noqa: S608

    def give_up_host(self, host: str, last_error: Error, since: float, now: float) -> None:
        """Fail the untried items of a host, and those that have met its outage. The others still get their retries."""
        waiting = "host = ? AND +state = 'waiting'"
        met_it = 'EXISTS (SELECT 1 FROM errors WHERE id = error_id AND at >= ? AND kind = ? AND http_status IS ?)'
        ids = self.items.ids(f'{waiting} AND {met_it}', host, since, last_error.kind, last_error.http_status)
        self.items.move(ids, 'waiting', 'failed')
        if untried := self.items.ids(f'{waiting} AND error_id IS NULL', host):
            message = f'not tried, since its host kept failing: {last_error.reason}'
            error = Error('host_down', message, http_status=last_error.http_status)
            self.items.move(untried, 'waiting', 'failed', error_id=self.note_error(None, error, None, now))

    def note_error(self, item_id: int | None, error: Error, run_id: int | None, now: float) -> int | None:
        """Store an error, and return its id."""
        redact = self.policy.redact
        error = error._replace(
            message=redact(error.message), file=redact(error.file), traceback=redact(error.traceback)
        )
        cause = f'status {error.http_status}' if error.http_status else without_details(error.reason)
        if error.kind == 'host_down' and error.http_status:
            cause = f'not tried, since its host kept answering with {cause}'
        query = 'INSERT INTO errors VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)'
        return self._db.execute(query, [item_id, run_id, now, cause, *error]).lastrowid

    # Runs and hosts

    def next_run_id(self) -> int:
        return int(self._db.execute('SELECT ifnull(max(id), 0) + 1 FROM runs').fetchone()[0])

    def save_run(self, run: Run) -> None:
        self._db.execute('REPLACE INTO runs VALUES (?, ?)', [run.id, run.as_text()])

    def add_sample(self, run: Run, mb: float) -> None:
        self._db.execute('REPLACE INTO samples VALUES (?, ?, ?, ?)', [run.id, round(run.secs, 2), run.items, mb])

    def pauses(self) -> Iterator[tuple[str, int, float, Error]]:
        """Yield each host whose `Retry-After` had not passed at the last commit, with the item, time and error."""
        query = f"""
            SELECT max(e.at + e.retry_after), i.host, i.id, e.at, {ERROR_COLUMNS}
            FROM errors e CROSS JOIN items i ON i.id = e.item_id
            WHERE e.at + e.retry_after > ? AND e.retry_after <= ? GROUP BY i.host
        """  # noqa: S608
        for _, host, id_, at, *error in self._db.execute(query, [self.facts.saved_at, self.policy.max_outage_secs]):
            yield host, id_, at, Error._make(error)

    def note_slowed_host(self, host: str) -> None:
        self._db.execute('INSERT OR IGNORE INTO slowed_hosts VALUES (?)', [host])

    # Committing

    def is_commit_due(self, now: float) -> bool:
        return now - self.facts.saved_at >= COMMIT_SECS or self.results.unwritten_bytes >= COMMIT_BYTES

    def commit(self, now: float) -> None:
        facts = self.facts
        self.results.write()
        self.rejected.write()
        facts.saved_at, facts.rows_bytes, facts.rejected_bytes = now, self.results.size_bytes, self.rejected.size_bytes
        self._db.execute('UPDATE job SET facts = ?', [facts.as_text()])
        self._db.execute('COMMIT')
        self._db.execute('BEGIN')

    def close(self) -> None:
        """Close the store, and drop what has not been committed."""
        self._db.close()


def _draft_path(folder: Path) -> Path:
    return (folder / STORE).with_name('.job.sqlite.part')
