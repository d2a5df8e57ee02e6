"""Reads the run's input and datasets through the Apify API, and appends to its output."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlsplit

from ..errors import JobError

PAGE_ROWS = 2000
PUSH_BYTES = 4_000_000
PUSH_SECS = 1
LOCAL_PUSH_SECS = 0.25
REQUEST_SECS = 120
PAUSES_SECS = (0.5, 1, 2, 4, 8, 15, 30, 60, 60, 60)
"""The pauses between the tries of a request, and between the reads of rows that are not readable yet."""


class ApiError(JobError):
    """The API has refused a request, or has not answered for minutes."""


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

    def pages(self, dataset_id: str, offset: int, limit: int) -> Iterator[list[bytes]]:
        """Yield a range of a dataset. A short page only means that the rest cannot be read yet."""
        stop, pauses = offset + limit, iter(PAUSES_SECS)
        while offset < stop:
            if page := self._page(dataset_id, offset, min(PAGE_ROWS, stop - offset)):
                offset, pauses = offset + len(page), iter(PAUSES_SECS)
                yield page
            elif pause_secs := next(pauses, 0):
                time.sleep(pause_secs)
            else:
                raise ApiError(f'The input dataset ends after {offset} rows, but the range ends at {stop}.')

    def rows(self, dataset_id: str) -> Iterator[bytes]:
        """Yield all that a dataset has now."""
        offset = 0
        while page := self._page(dataset_id, offset, PAGE_ROWS):
            offset += len(page)
            yield from page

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
