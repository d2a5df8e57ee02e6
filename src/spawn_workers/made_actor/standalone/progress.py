"""Stores a standalone run's rows so that a migration, or a push without an answer, neither loses nor doubles them.

Before each push, a page of the progress log names its items and their new links. So only the last page is
unconfirmed, and the end of the dataset shows which of its items have arrived.
Rows are compared, and not only counted.
"""

import json
import time
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from itertools import count, takewhile
from typing import Any

from ...errors import JobError
from ..api import PAUSES_SECS, UnansweredError, batches, json_list
from ..temporary_queue import Result
from .queue import StandaloneQueue, item_key
from .storage import Storage

FORMAT_VERSION = 1


class ProgressLog:
    """A page has `rowsBefore`, `links`, and `items`: each with its key, count of rows and last row's digest.

    An item that has claimed a page through a redirect is followed by that claim's key, with no rows and no digest.
    """

    def __init__(self, storage: Storage, queue: StandaloneQueue) -> None:
        """Bring the queue to where an earlier process of this run has left it. Its failed items get another try."""
        self._storage, self._queue, self._pages = storage, queue, 0
        self._partial_rows = Counter[str]()
        """The digests of the stored rows of an item that must run again, since only some were stored."""
        last: dict[str, Any] = {'rowsBefore': 0, 'items': []}
        for body in takewhile(bool, (storage.record(f'PROGRESS-{number}') for number in count(1))):
            queue.mark_done(last['items'])
            last, self._pages = json.loads(body or b''), self._pages + 1
            if last['formatVersion'] > FORMAT_VERSION:
                raise JobError('A later build of this Actor began this run. Resurrect it with that build.')
            queue.follow(last['links'])
        self.rows: int = last['rowsBefore']
        """The length of the dataset."""
        self._confirm(last)

    def push(self, results: list[Result], rows: list[list[bytes]]) -> None:
        """Store results. `rows` has those of each, as they are to be stored."""
        if self._partial_rows.total():
            rows = [list(self._not_yet_stored(each)) for each in rows]
        items = list[tuple[str, int, str | None]]()
        for result, own in zip(results, rows, strict=True):
            items.append((item_key(result.request), len(own), _digest(own[-1]) if own else ''))
            if claim := self._queue.claims.pop(result.id, None):
                items.append((claim, 0, None))
        parts = batches([link for result in results for link in self._queue.links.pop(result.id, ())])
        for links in parts:
            self._pages += 1
            self._write_page(items if links is parts[-1] else [], json_list(links))
        self._append([row for own in rows for row in own])

    def _write_page(self, items: list[Any], links: bytes) -> None:
        head = json.dumps({'formatVersion': FORMAT_VERSION, 'rowsBefore': self.rows, 'items': items}).encode()
        page = b'%s, "links": %s}' % (head[:-1], links)
        self._storage.set_record(f'PROGRESS-{self._pages}', page)

    def _confirm(self, page: dict[str, Any]) -> None:
        """Cut the last page down to the items whose rows have all arrived, and count those as done."""
        tail, arrived, end = self._tail(sum(rows for _, rows, _ in page['items'])), [], 0
        for key, rows, digest in page['items']:
            if rows and tail[end + rows - 1 : end + rows] != [digest]:
                break
            arrived.append((key, rows, digest))
            end += rows
        self._partial_rows.update(tail[end:])
        if len(arrived) < len(page['items']):
            self._write_page(arrived, json.dumps(page['links']).encode())
        self._queue.mark_done(arrived)
        self.rows += len(tail)

    def _not_yet_stored(self, rows: list[bytes]) -> Iterator[bytes]:
        for row in rows:
            if self._partial_rows[digest := _digest(row)]:
                self._partial_rows[digest] -= 1
            else:
                yield row

    def _append(self, rows: list[bytes]) -> None:
        pauses = iter(PAUSES_SECS)
        while rows:
            try:
                self._storage.append(rows)
                self.rows, rows = self.rows + len(rows), []
            except UnansweredError:
                if not (pause_secs := next(pauses, 0)):
                    raise
                time.sleep(pause_secs)
                tail = self._tail(len(rows))
                stored = sum(takewhile(bool, (_digest(row) == each for row, each in zip(rows, tail, strict=False))))
                self.rows, rows = self.rows + len(tail), rows[stored:]

    def _tail(self, expected: int) -> list[str]:
        """Return the digests of the rows beyond the known ones. Wait for those that are expected, as reads may lag."""
        deadline = time.monotonic() + self._storage.lag_secs
        while len(tail := list(map(_digest, self._storage.rows(self.rows)))) < expected and time.monotonic() < deadline:
            time.sleep(1)
        return tail


def _digest(row: bytes) -> str:
    """Return what tells a row from others, however Apify spells its numbers and orders its fields."""
    text = json.dumps(json.loads(row, parse_int=float), sort_keys=True)
    return blake2b(text.encode(), digest_size=8).hexdigest()
