"""Finds, counts, reads and appends to datasets, allowing for counts and rows that lag and for lost replies."""

import asyncio
import bisect
import itertools
import json
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterable

from .. import clock
from ..errors import JobError
from .bodies import PAGE_BYTES
from .client import OUTAGE_SECS_MAX, Api, ApiError, path_segment
from .runs import Json

PAGE_ROWS_MAX = 20_000
READ_LAG_SECS_MAX = 600
_FIRST_PAGE_ROWS = 1000


async def find(api: Api, name: str) -> Json | None:
    """Return a dataset by id or name, without creating it."""
    if re.search('[/~]', name):  # The name has its owner in front.
        return await api.get(f'datasets/{path_segment(name)}')
    if re.fullmatch('[A-Za-z0-9]{17}', name) and (by_id := await api.get(f'datasets/{name}')):
        return by_id
    return await api.get(f'datasets/~{path_segment(name)}')


async def count(api: Api, dataset_id: str, *, readable: bool = False) -> int:
    """Return how many rows are known to be there now: the reported count, or more if rows can be read beyond it.

    With `readable`, count only the rows that can be read already.
    """
    low, step = await api.count(dataset_id), 1
    if readable and low and not await api.read(dataset_id, low - 1, 1):
        low = 0
    # Take ever larger steps until one goes past the end, and then bisect that step.
    while await api.read(dataset_id, low + step - 1, 1):
        low, step = low + step, step * 4
    high = low + step - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if await api.read(dataset_id, middle, 1) else (low, middle)
    return low


async def wait_until_readable(api: Api, dataset_id: str, rows: int) -> None:
    """Wait until this many rows can be read. A worker that read its range sooner would silently get less of it."""
    began = clock.now()
    while rows and not await api.read(dataset_id, rows - 1, 1):
        await wait_for_rows(dataset_id, began)


async def wait_for_rows(dataset_id: str, since: float) -> None:
    await asyncio.sleep(read_pause_secs(dataset_id, since))


def read_pause_secs(dataset_id: str, since: float) -> float:
    """Return how long to wait before looking again for rows that were expected at `since`."""
    waited_secs = clock.now() - since
    if waited_secs > READ_LAG_SECS_MAX:
        raise JobError(f'Dataset {dataset_id} counts rows that still cannot be read. Resurrect the job later.')
    return min(max(waited_secs / 3, 0.05), 5)


def page_limit(rows: list[bytes]) -> int:
    """Return how many rows like these to ask for, so that the API prepares little that is not read."""
    if not rows:
        return _FIRST_PAGE_ROWS
    rows_per_page = PAGE_BYTES * len(rows) // sum(map(len, rows))
    return max(1, min(PAGE_ROWS_MAX, rows_per_page))


async def pages(api: Api, dataset_id: str, start: int, stop: int) -> AsyncIterator[list[bytes]]:
    """Yield rows that are known to exist, in pages that each fit in one push."""
    rows: list[bytes] = []
    since = clock.now()
    while start < stop:
        if rows := await api.read(dataset_id, start, min(page_limit(rows), stop - start)):
            start += len(rows)
            yield rows
            since = clock.now()
        else:
            await wait_for_rows(dataset_id, since)


async def append(api: Api, dataset_id: str, length: int, rows: list[bytes], *, may_be_stored: bool = False) -> int:
    """Add rows exactly once to a dataset that had `length` rows, and return its length.

    With `may_be_stored`, an earlier process may have pushed them already.
    """
    began, failures = clock.now(), 0
    missing, new_length = rows, length
    while True:
        if may_be_stored:
            missing, new_length = await _missing(api, dataset_id, length, rows)
        try:
            while batch := _first_page(missing):
                await api.push(dataset_id, batch)
                missing, new_length = missing[len(batch) :], new_length + len(batch)
        except ApiError as error:
            if not error.is_retryable or clock.now() - began > OUTAGE_SECS_MAX:
                raise
            may_be_stored = error.may_have_succeeded
            await clock.back_off(failures)
            failures += 1
        else:
            return new_length


def _first_page(rows: list[bytes]) -> list[bytes]:
    sizes = list(itertools.accumulate(len(row) + 1 for row in rows))
    return rows[: max(1, bisect.bisect_right(sizes, PAGE_BYTES))]


async def _missing(api: Api, dataset_id: str, length: int, rows: list[bytes]) -> tuple[list[bytes], int]:
    """Return the rows that are not stored after a push whose outcome is unknown, and the dataset's length.

    Rows are compared, not just counted, since a push may have been stored in part, or among another writer's.
    """
    keys = [_fingerprint(row) for row in rows]
    wanted, settled_at = Counter(keys), clock.now() + api.settle_secs
    while True:
        settled = clock.now() >= settled_at
        async for page in pages(api, dataset_id, length, await count(api, dataset_id)):
            length += len(page)
            wanted -= Counter(map(_fingerprint, page))
        if settled or not wanted:
            break
        await clock.sleep_until(min(settled_at, clock.now() + 1))
    missing = []
    for key, row in zip(keys, rows, strict=True):
        if wanted[key] > 0:
            wanted[key] -= 1
            missing.append(row)
    return missing, length


def _fingerprint(row: bytes) -> int:
    """Return a hash of a row that does not depend on how its JSON is written, which Apify may change."""
    try:
        return hash(json.dumps(json.loads(row, parse_int=float), sort_keys=True))
    except (ValueError, RecursionError):
        return hash(row)


class Writer:
    """Appends to a dataset that nobody else writes, exactly once, in bounded memory."""

    def __init__(self, api: Api, dataset_id: str, length: int = 0) -> None:
        self._api, self.dataset_id = api, dataset_id
        self.length = length
        """The rows stored so far."""
        self._rows: list[bytes] = []
        self._bytes = 0

    async def add(self, rows: Iterable[bytes]) -> None:
        for row in rows:
            if self._bytes + len(row) >= PAGE_BYTES:
                await self.flush()
            self._rows.append(row)
            self._bytes += len(row) + 1

    async def flush(self) -> None:
        rows, self._rows, self._bytes = self._rows, [], 0
        self.length = await append(self._api, self.dataset_id, self.length, rows)


async def count_and_wait(api: Api, dataset_id: str) -> int:
    """Count the rows, and wait until all of them can be read."""
    total = await count(api, dataset_id)
    await wait_until_readable(api, dataset_id, total)
    return total
