"""The run's output: in each push some items' rows, and then one row with their receipts."""

import itertools
import json
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from .api import PUSH_BYTES, Api, ApiError

PUSH_ITEMS_MAX = 10_000


class Result(NamedTuple):
    """The result of one item."""

    place: int
    receipt: bytes
    """As JSON: its number of rows, or its error's `message` and `isFinal`."""
    rows: list[bytes]


def places_with_receipts(api: Api, dataset_id: str) -> Iterator[int]:
    """Yield the items that have a receipt already, as they do when Apify has moved the run to another machine."""
    for row in api.rows(dataset_id):
        if row.startswith(b'{"#receipts"'):
            yield from (place for place, _ in json.loads(row)['#receipts'])


class Output:
    """Pushes results in batches, from a thread of its own."""

    def __init__(self, api: Api, dataset_id: str, *, wants_receipts: bool) -> None:
        self._api, self._dataset_id, self._wants_receipts = api, dataset_id, wants_receipts
        self._results: list[Result] = []
        self._notes: dict[str, Any] = {}
        self._bytes, self._is_closed = 0, False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._push_until_closed, daemon=True)
        self._thread.start()

    def add(self, results: list[Result]) -> None:
        """Queue results for the next push. It waits while a whole push is queued."""
        with self._changed:
            self._changed.wait_for(lambda: not self._is_full())
            self._results += results
            self._bytes += sum(map(len, itertools.chain.from_iterable(result.rows for result in results)))
            if self._is_full():
                self._changed.notify_all()

    def note(self, **fields: Any) -> None:
        """Add fields to the next row of receipts, which is then written even if no item has finished."""
        with self._changed:
            self._notes.update(fields)

    def close(self) -> None:
        """Wait until all is pushed."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._thread.join()

    def _is_full(self) -> bool:
        return self._bytes >= PUSH_BYTES or len(self._results) >= PUSH_ITEMS_MAX

    def _push_until_closed(self) -> None:
        is_last = False
        while not is_last:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closed or self._is_full(), self._api.push_secs)
                results, self._results, self._bytes, is_last = self._results, [], 0, self._is_closed
                notes, self._notes = self._notes, {}
                self._changed.notify_all()
            rows = [row for result in results for row in result.rows]
            if (results or notes) and self._wants_receipts:
                receipts = b','.join(b'[%d,%s]' % result[:2] for result in results)
                more_fields = b',' + json.dumps(notes).encode()[1:-1] if notes else b''
                rows.append(b'{"#receipts":[%s]%s}' % (receipts, more_fields))
            try:
                if rows:
                    self._api.push(self._dataset_id, rows)
            except ApiError as error:
                sys.stderr.write(f'ERROR {error}\n')
                os._exit(1)
