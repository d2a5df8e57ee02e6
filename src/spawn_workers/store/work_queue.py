"""The part of a store that the pool works on: `add`, `lease`, `finish` and `release`. A made Actor has one too."""

import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..runner.errors import Error
from .errors import insert_error
from .items import ItemTable
from .policy import Policy
from .records import Attempt, Facts, Item, Run
from .schema import ERROR_COLUMNS

COMMIT_SECS = 0.1
COMMIT_BYTES = 4_000_000
RETRY_SECS_FIRST = 1.0
RETRY_SECS_MAX = 60

OnAttempt = Callable[[Item, Error | None], bool]
"""A callback for each attempt, which returns whether a failure is the item's own. Any other uses no retry."""
Kept = tuple[int, int, int, int]
"""A done item's `rows_at`, `rows_bytes`, `has_data` and id."""


class WorkQueue(ABC):
    """Items, their errors and the runs. Changes gather in a transaction until `commit`. A subclass keeps the rows."""

    def __init__(self, db: sqlite3.Connection, facts: Facts, policy: Policy) -> None:
        self._db, self.facts, self.policy = db, facts, policy
        self.items = ItemTable(db, facts)
        db.execute('BEGIN')

    @abstractmethod
    def _keep(self, item: Item, rows: list[bytes]) -> Kept | Error:
        """Take the rows of an attempt that has succeeded, and count them. Or return why it has failed after all."""

    @property
    @abstractmethod
    def _uncommitted_bytes(self) -> int:
        """The size of the rows that wait in memory."""

    # Running

    def add(self, items: Sequence[tuple[Any, ...]]) -> None:
        """Append entries of the list, each with the fields of `NewItem`."""
        self.items.insert(items)
        self.facts.list_size, self.facts.listed_items = self.facts.next_id, self.facts.total

    def leave_out_disallowed(self, ids: list[int]) -> None:
        if ids:
            self.items.move(ids, 'waiting', 'disallowed', error_id=None)
            self.facts.listed_items -= sum(id_ < self.facts.list_size for id_ in ids)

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
        """Take back items that were not run to an end. They keep their positions in the queue."""
        if ids:
            self.items.move(ids, 'running', 'waiting', queue=None)

    def finish(self, attempts: Iterable[Attempt], run: Run, now: float, on_attempt: OnAttempt) -> None:
        """Record the outcomes of some attempts, which are committed together with their rows and links."""
        done, rows_before = [], self.facts.rows
        for item, rows, error in attempts:
            run.items += 1
            if isinstance(outcome := error or self._keep(item, rows), Error):
                run.errors += 1
                self._fail(item, outcome, run.id, now, is_counted=on_attempt(item, outcome))
            else:
                on_attempt(item, None)
                done.append(outcome)
        run.rows += self.facts.rows - rows_before
        self.items.mark_done(done)

    def _fail(self, item: Item, error: Error, run_id: int, now: float, *, is_counted: bool) -> None:
        """Record an error, and decide whether and when the item is tried again."""
        failed_attempts = item.failed_attempts + is_counted
        is_final = not self.policy.allows_retry(failed_attempts, error)
        wait_secs = min(RETRY_SECS_FIRST * 2 ** min(item.failed_attempts, 10), RETRY_SECS_MAX) if is_counted else 0
        wait_secs = max(wait_secs, error.retry_after or 0)
        values = {'error_id': self.add_error(item.id, error, run_id, now), 'failed_attempts': failed_attempts}
        due = {'queue': None, 'due_at': now + wait_secs, 'errors': item.errors + 1}
        self.items.move([item.id], 'running', 'failed' if is_final else 'waiting', **values, **due)

    def restore_retries(self, ids: list[int]) -> None:
        """Give items their retries back, since they failed in an outage."""
        among, listed = 'id IN (SELECT value FROM json_each(?))', json.dumps(ids)
        self.items.move(self.items.ids(f"+state = 'failed' AND {among}", listed), 'failed', 'waiting')
        self._db.execute(f"UPDATE items SET failed_attempts = 0 WHERE +state = 'waiting' AND {among}", [listed])  # noqa: S608

    def give_up_host(self, host: str, last_error: Error, since: float, now: float) -> None:
        """Fail the untried items of a host, and those that failed in its outage. The others still get their retries."""
        waiting = "host = ? AND +state = 'waiting'"
        in_outage = 'EXISTS (SELECT 1 FROM errors WHERE id = error_id AND at >= ? AND kind = ? AND http_status IS ?)'
        ids = self.items.ids(f'{waiting} AND {in_outage}', host, since, last_error.kind, last_error.http_status)
        self.items.move(ids, 'waiting', 'failed')
        if untried := self.items.ids(f'{waiting} AND error_id IS NULL', host):
            message = f'not tried, since its host kept failing: {last_error.reason}'
            error = Error('host_down', message, http_status=last_error.http_status)
            self.items.move(untried, 'waiting', 'failed', error_id=self.add_error(None, error, None, now))

    def add_error(self, item_id: int | None, error: Error, run_id: int | None, now: float) -> int | None:
        """Store an error, and return its id."""
        return insert_error(self._db, self.policy, error, item_id, run_id, now)

    # Runs and hosts

    def next_run_id(self) -> int:
        return int(self._db.execute('SELECT ifnull(max(id), 0) + 1 FROM runs').fetchone()[0])

    def save_run(self, run: Run) -> None:
        self._db.execute('REPLACE INTO runs (id, facts) VALUES (?, ?)', [run.id, run.as_text()])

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

    def mark_slowed(self, host: str) -> None:
        self._db.execute('INSERT OR IGNORE INTO slowed_hosts VALUES (?)', [host])

    def save_robots(self, origin: str, now: float, text: str) -> None:
        self._db.execute('REPLACE INTO robots VALUES (?, ?, ?)', [origin, now, text])

    def robots_fetched_at(self, origin: str) -> float | None:
        return self._db.execute('SELECT max(at) FROM robots WHERE origin = ?', [origin]).fetchone()[0]  # type: ignore[no-any-return]

    def robots_text(self, origin: str) -> str:
        return str(self._db.execute('SELECT text FROM robots WHERE origin = ?', [origin]).fetchone()[0])

    # Committing

    def is_commit_due(self, now: float) -> bool:
        return now - self.facts.saved_at >= COMMIT_SECS or self._uncommitted_bytes >= COMMIT_BYTES

    def commit(self, now: float) -> None:
        self.facts.saved_at = now
        self._db.execute('UPDATE job SET facts = ?', [self.facts.as_text()])
        self._db.execute('COMMIT')
        self._db.execute('BEGIN')

    def close(self) -> None:
        """Close the store, and drop what has not been committed."""
        self._db.close()
