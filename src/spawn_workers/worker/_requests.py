"""Stream a range of a dataset as Crawlee requests."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from apify.storages import Dataset
from crawlee import Request
from crawlee.request_loaders import RequestLoader

logger = logging.getLogger(__name__)

_BUFFER_ROWS = 200
_LAG_WAITS_SECS = (0.5, 1, 2, 4, 8, 15, 0)


class RangeRequests(RequestLoader):
    """The requests of one range, read a page at a time as they are asked for.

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
        """The requests not yet handled. A tandem adds its queue's total, which has all the others."""
        return self._fetched - self._handled + len(self._buffer) + self._stop - self._position

    async def is_empty(self) -> bool:
        async with self._reading:
            while not self._buffer and self._position < self._stop:
                rows = await self._read_page()
                self._buffer.extend(filter(None, map(_request, rows)))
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
        """At least one row. Nothing is filtered out, so a short page only means that the rest is not readable yet."""
        for wait_secs in _LAG_WAITS_SECS:
            limit = min(_BUFFER_ROWS, self._stop - self._position)
            if rows := (await self._dataset.get_data(offset=self._position, limit=limit)).items:
                return rows
            await asyncio.sleep(wait_secs)
        raise RuntimeError(f'The input dataset ends after {self._position} rows, but the range ends at {self._stop}.')


def _request(row: Mapping[str, Any]) -> Request | None:
    if not row:
        return None
    try:
        return Request.from_url(
            row.get('url') or '',
            method=str(row.get('method') or 'GET').upper(),  # type: ignore[arg-type]
            payload=row.get('payload') or None,
            headers=row.get('headers'),
            user_data=row.get('userData'),
            unique_key=row.get('uniqueKey'),
            # Otherwise two POSTs to one URL would count as the same request.
            use_extended_unique_key=bool(row.get('payload')),
        )
    except (ValueError, TypeError, AttributeError) as error:
        logger.warning(f'Skipped a row that is not a valid request (url: {row.get("url")!r}): {error}')
        return None
