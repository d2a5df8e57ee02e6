"""The run's calls of the Apify API: its input, records, datasets and status message."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlsplit

from ..errors import JobError

STORE_VARIABLE = 'ACTOR_DEFAULT_KEY_VALUE_STORE_ID'
"""A platform sets it, and `apify run` does not."""
PAGE_ROWS = 2000
PUSH_BYTES = 4_000_000
REQUEST_SECS = 120
STATUS_CHARS_MAX = 500
PAUSES_SECS = (0.5, 1, 2, 4, 8, 15, 30, 60, 60, 60)
"""The pauses between the tries of a request, and between the reads of rows that are not readable yet."""


class ApiError(JobError):
    """The API has refused a request, or has not answered for minutes."""


class UnansweredError(ApiError):
    """A request may or may not have been carried out."""


def batches(values: list[bytes]) -> list[list[bytes]]:
    """Cut JSON values into lists that each fit a request. No values make one empty list."""
    parts, first, size = [], 0, 0
    for number, value in enumerate(values):
        if size and size + len(value) > PUSH_BYTES:
            parts.append(values[first:number])
            first, size = number, 0
        size += len(value) + 1
    return [*parts, values[first:]]


def json_list(values: list[bytes]) -> bytes:
    return b'[%s]' % b','.join(values)


class Api:
    """The API of Apify, or of the platform on the user's machine."""

    def __init__(self) -> None:
        self._url = urlsplit(os.environ.get('APIFY_API_BASE_URL', 'https://api.apify.com'))
        self._headers = {'Authorization': f'Bearer {os.environ["APIFY_TOKEN"]}', 'Content-Type': 'application/json'}
        self.is_local = self._url.hostname == '127.0.0.1'

    def record(self, key: str) -> bytes | None:
        """Return a record of the run's key-value store, if there is one."""
        return self._send('GET', self._record_path(key)) or None

    def set_record(self, key: str, body: bytes) -> None:
        self._send('PUT', self._record_path(key), body)

    def set_status(self, message: str, *, is_last: bool) -> None:
        """Try once to show a message in the Console. The log has it too."""
        status = {'statusMessage': message[:STATUS_CHARS_MAX], 'isStatusMessageTerminal': is_last}
        with suppress(ApiError):
            self._request('PUT', f'actor-runs/{os.environ["ACTOR_RUN_ID"]}', json.dumps(status).encode())

    def user(self) -> Any:
        return json.loads(self._send('GET', 'users/me'))['data']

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

    def rows(self, dataset_id: str, offset: int = 0) -> Iterator[bytes]:
        """Yield all that a dataset has now, from an offset on."""
        while page := self._page(dataset_id, offset, PAGE_ROWS):
            offset += len(page)
            yield from page

    def push(self, dataset_id: str, rows: list[bytes]) -> None:
        """Append rows. After a failure all are sent again, since the receipts must come straight after their rows."""
        self._send('POST', f'datasets/{quote(dataset_id)}/items', *map(json_list, batches(rows)))

    def push_once(self, dataset_id: str, rows: list[bytes]) -> None:
        """Append rows, and send none twice. Raises `UnansweredError` if only some may have been stored."""
        for batch in batches(rows):
            self._request('POST', f'datasets/{quote(dataset_id)}/items', json_list(batch))

    def _record_path(self, key: str) -> str:
        return f'key-value-stores/{os.environ[STORE_VARIABLE]}/records/{key}'

    def _page(self, dataset_id: str, offset: int, limit: int) -> list[bytes]:
        path = f'datasets/{quote(dataset_id)}/items?format=jsonl&offset={offset}&limit={limit}'
        return self._send('GET', path).splitlines()

    def _send(self, method: str, path: str, *bodies: bytes) -> bytes:
        """Send a request, or one for each body in turn, until all are answered. Return the last reply."""
        for pause_secs in PAUSES_SECS:
            with suppress(UnansweredError):
                return [self._request(method, path, body) for body in bodies or [None]][-1]
            time.sleep(pause_secs)
        return [self._request(method, path, body) for body in bodies or [None]][-1]

    def _request(self, method: str, path: str, body: bytes | None) -> bytes:
        """Return the reply's body, which is empty for a record that does not exist."""
        connect = HTTPSConnection if self._url.scheme == 'https' else HTTPConnection
        try:
            with closing(connect(self._url.netloc, timeout=REQUEST_SECS)) as connection:
                connection.request(method, f'/v2/{path}', body, self._headers)
                reply = connection.getresponse()
                content = reply.read()
        except (OSError, HTTPException) as error:
            raise UnansweredError(f'The API gave no usable answer for {path}: {error!r}') from None
        if reply.status == 429 or reply.status >= 500:
            raise UnansweredError(f'The API gave no usable answer for {path}: status {reply.status}')
        if reply.status == 404 and method == 'GET' and '/records/' in path:
            return b''
        if reply.status >= 300:
            raise ApiError(
                f'The API refused {path} with status {reply.status}: {content[:500].decode(errors="replace")}'
            )
        return content
