"""The pool's queue for one run's range. An item's id is its index in the range, and its outcome becomes its receipt."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator

from ..runner.errors import Error
from ..runner.host_names import host_of
from ..runner.messages import name_in
from ..store.policy import Policy
from ..store.records import Facts
from ..store.schema import ERROR_COLUMNS
from .temporary_queue import Result, TemporaryQueue

SLOWED_HOSTS_MAX = 50
FAILURES_AT_ONCE = 2000
"""A host that is given up may fail a million items in one go."""

logger = logging.getLogger(__name__)


class RangeQueue(TemporaryQueue):
    """Rows pass through unchanged, with their links."""

    def __init__(self, facts: Facts, policy: Policy) -> None:
        super().__init__(facts, policy)
        self.slowed_hosts: list[str] = []

    def fill(self, pages: Iterable[list[bytes]], has_receipt: bytearray) -> None:
        """Add the range. Its blank rows, and the items that have a receipt, are not run."""
        for page in pages:
            entries = []
            for index, row in enumerate(page, self.facts.next_id):
                state = 'blank' if row == b'{}' else 'done_earlier' if has_receipt[index] else 'waiting'
                entries.append((row, host_of(self._name_in(row)), 0, state, 0, None))
            self.add(entries)
        self.make_indexes()

    def take_failed(self, should_hold: Callable[[int, str, float], bool]) -> Iterator[list[Result]]:
        """Remove and yield the failed items, so that the end of an outage cannot bring them back for a second receipt.

        `should_hold` gets an item's id, its host and the time of its error, and may keep the item in the queue.
        """
        query = f"""
            SELECT i.id, i.host, e.at, i.request, i.failed_attempts, {ERROR_COLUMNS}
            FROM items i INDEXED BY items_with_errors CROSS JOIN errors e ON e.id = i.error_id
            WHERE i.state = 'failed' AND i.error_id IS NOT NULL AND i.id > ? ORDER BY i.id LIMIT ?
        """  # noqa: S608
        last_id = -1
        while page := self._db.execute(query, [last_id, FAILURES_AT_ONCE]).fetchall():
            last_id = page[-1][0]
            results = [
                Result(id_, request, [], self._give_up(request, Error._make(error), failed_attempts))
                for id_, host, at, request, failed_attempts, *error in page
                if not should_hold(id_, host, at)
            ]
            self._db.executemany('DELETE FROM items WHERE id = ?', [(each.id,) for each in results])
            yield results

    def _give_up(self, request: bytes, error: Error, failed_attempts: int) -> bytes:
        """Return the receipt of a failed item. Log it too, unless the worker is sure to have done that."""
        is_hosts_fault = error.is_throttled or not failed_attempts
        if is_hosts_fault or error.kind in ('crash', 'timeout'):
            logger.error(f'{self._name_in(request)}: {error.reason}')
        # A run that has had no success gives a host up soon, so the job should try again later.
        has_waited = self.facts.count('done') > 0 or (error.retry_after or 0) > self.policy.max_outage_secs
        is_final = (is_hosts_fault and has_waited) or error.is_final
        return json.dumps({'message': error.reason, 'isFinal': is_final}).encode()

    def mark_slowed(self, host: str) -> None:
        if host not in self.slowed_hosts and len(self.slowed_hosts) < SLOWED_HOSTS_MAX:
            self.slowed_hosts.append(host)

    def _name_in(self, request: bytes) -> str:
        return name_in(json.loads(request.decode(errors='replace')), self.facts.name_field)
