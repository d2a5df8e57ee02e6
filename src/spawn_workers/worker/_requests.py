"""Stream a range of a dataset as Crawlee requests."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from itertools import count
from typing import Any

from apify.storages import Dataset
from crawlee import Request
from crawlee.request_loaders import RequestLoader

logger = logging.getLogger(__name__)

_BUFFER_ROWS = 200
_LAG_WAITS_SECS = (0.5, 1, 2, 4, 8, 15, 0)


class RangeRequests(RequestLoader):
    """Yields the requests of one range, reading a page at a time as they are asked for.

    The position moves only once a page is in the buffer, so a call that fails or is cancelled can be repeated.
    """

    def __init__(self, dataset: Dataset, offset: int, limit: int) -> None:
        self._dataset = dataset
        self._position, self._stop = offset, offset + limit
        self._buffer: deque[Request] = deque()
        self._reading = asyncio.Lock()
        self._fetched = self._handled = 0

    async def __aiter__(self) -> AsyncIterator[Request]:
        while request := await self.fetch_next_request():
            await self.mark_request_as_handled(request)
            yield request

    async def get_handled_count(self) -> int:
        return self._handled

    async def get_total_count(self) -> int:
        """Count the requests not yet handled. Crawlee's tandem adds its queue's total, which has the rest."""
        return self._fetched - self._handled + len(self._buffer) + self._stop - self._position

    async def is_empty(self) -> bool:
        async with self._reading:
            while not self._buffer and self._position < self._stop:
                rows = await self._read_page()
                self._buffer.extend(filter(None, map(_request, rows, count(self._position))))
                self._position += len(rows)
        return not self._buffer

    async def is_finished(self) -> bool:
        return await self.is_empty() and self._handled >= self._fetched

    async def fetch_next_request(self) -> Request | None:
        if await self.is_empty():
            return None
        self._fetched += 1
        return self._buffer.popleft()

    async def mark_request_as_handled(self, request: Request) -> None:  # noqa: ARG002
        self._handled += 1

    async def _read_page(self) -> Sequence[Mapping[str, Any]]:
        """Read at least one row. A short page only means that the rest is not readable yet."""
        for wait_secs in _LAG_WAITS_SECS:
            limit = min(_BUFFER_ROWS, self._stop - self._position)
            if rows := (await self._dataset.get_data(offset=self._position, limit=limit)).items:
                return rows
            await asyncio.sleep(wait_secs)
        raise RuntimeError(f'The input dataset ends after {self._position} rows, but the range ends at {self._stop}.')


def _request(row: Mapping[str, Any], index: int) -> Request | None:
    """Make a request of a row, or return `None` if the row is empty or invalid.

    Crawlee's own key would merge URLs that differ in a fragment or in case. A key with the row's index keeps them
    apart, and is the same after a restart, so the queue still knows which rows it has handled.
    """
    if not row:
        return None
    own_key = row.get('uniqueKey')
    try:
        return Request.from_url(
            row.get('url') or '',
            method=str(row.get('method') or 'GET').upper(),  # type: ignore[arg-type]
            payload=row.get('payload') or None,
            headers=row.get('headers'),
            user_data=row.get('userData'),
            unique_key=f'{index}|{row.get("url")}' if own_key in (None, '') else str(own_key),
        )
    except (ValueError, TypeError, AttributeError) as error:
        logger.warning(f'Skipped a row that is not a valid request (url: {row.get("url")!r}): {error}')
        return None
