"""Reads the run's input and items from the Apify API, and pushes its rows and receipts."""

from __future__ import annotations

import itertools
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

PAGE_ROWS = 2000
PUSH_BYTES = 4_000_000
PUSH_ITEMS_MAX = 10_000
PUSH_SECS = 1
LOCAL_PUSH_SECS = 0.25
REQUEST_SECS = 120
PAUSES_SECS = (0.5, 1, 2, 4, 8, 15, 30, 60, 60, 60)
"""The pauses between the tries of a request, and between the reads of rows that are not readable yet."""
RECEIPTS_FIELD = '#receipts'


class ApiError(Exception):
    """The API has refused a request, or has not answered for minutes."""


class Result(NamedTuple):
    """The result of one item."""

    place: int
    receipt: bytes
    """As JSON: its number of rows, or the reason why it was given up."""
    rows: list[bytes]


class Api:
    """The API of Apify, or of the platform on the user's machine."""

    def __init__(self) -> None:
        variables = os.environ
        if 'ACTOR_DEFAULT_KEY_VALUE_STORE_ID' not in variables:
            raise ApiError('This Actor is a worker. Start it with: spawn-workers run --worker FOLDER --urls FILE')
        self._url = urlsplit(variables.get('APIFY_API_BASE_URL', 'https://api.apify.com'))
        self._headers = {'Authorization': f'Bearer {variables["APIFY_TOKEN"]}', 'Content-Type': 'application/json'}
        store, key = variables['ACTOR_DEFAULT_KEY_VALUE_STORE_ID'], variables.get('ACTOR_INPUT_KEY', 'INPUT')
        self._input_path = f'key-value-stores/{store}/records/{key}'
        self.push_secs = LOCAL_PUSH_SECS if self._url.hostname == '127.0.0.1' else PUSH_SECS

    def run_input(self) -> Any:
        return json.loads(self._send(self._input_path))

    def items(self, dataset_id: str, offset: int, limit: int) -> Iterator[bytes]:
        """Yield a range of a dataset. A short page only means that the rest cannot be read yet."""
        stop, pauses = offset + limit, iter(PAUSES_SECS)
        while offset < stop:
            if page := self._page(dataset_id, offset, min(PAGE_ROWS, stop - offset)):
                offset, pauses = offset + len(page), iter(PAUSES_SECS)
                yield from page
            elif pause_secs := next(pauses, 0):
                time.sleep(pause_secs)
            else:
                raise ApiError(f'The input dataset ends after {offset} rows, but the range ends at {stop}.')

    def settled_places(self, dataset_id: str) -> set[int]:
        """Return the items that have a receipt already, as they do when Apify has moved the run to another machine."""
        places, offset = set[int](), 0
        while page := self._page(dataset_id, offset, PAGE_ROWS):
            batches = (json.loads(row)[RECEIPTS_FIELD] for row in page if row.startswith(b'{"#receipts"'))
            places.update(place for batch in batches for place, _ in batch)
            offset += len(page)
        return places

    def push(self, dataset_id: str, rows: list[bytes]) -> None:
        """Append rows. After a failure all are sent again, since the receipts must come straight after their rows."""
        batches, first, size = [], 0, 0
        for number, row in enumerate(rows):
            if size and size + len(row) > PUSH_BYTES:
                batches.append(rows[first:number])
                first, size = number, 0
            size += len(row) + 1
        batches.append(rows[first:])
        self._send(f'datasets/{quote(dataset_id)}/items', *(b'[%s]' % b','.join(batch) for batch in batches))

    def _page(self, dataset_id: str, offset: int, limit: int) -> list[bytes]:
        return self._send(f'datasets/{quote(dataset_id)}/items?format=jsonl&offset={offset}&limit={limit}').splitlines()

    def _send(self, path: str, *bodies: bytes) -> bytes:
        """Get a path, or post some bodies to it in turn, and return the last reply."""
        for pause_secs in PAUSES_SECS:
            try:
                return [self._request(path, body) for body in bodies or [None]][-1]
            except (OSError, HTTPException) as error:
                problem = repr(error)
            time.sleep(pause_secs)
        raise ApiError(f'The API gave no usable answer for {path}: {problem}')

    def _request(self, path: str, body: bytes | None) -> bytes:
        connect = HTTPSConnection if self._url.scheme == 'https' else HTTPConnection
        with closing(connect(self._url.netloc, timeout=REQUEST_SECS)) as connection:
            connection.request('POST' if body else 'GET', f'/v2/{path}', body, self._headers)
            reply = connection.getresponse()
            content = reply.read()
        if reply.status == 429 or reply.status >= 500:
            raise HTTPException(f'status {reply.status}')
        if reply.status >= 300:
            raise ApiError(
                f'The API refused {path} with status {reply.status}: {content[:500].decode(errors="replace")}'
            )
        return content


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
