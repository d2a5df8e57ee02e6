"""Reads the job's items by their ids, and puts them where a worker can read them."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterator, Callable

from .. import clock
from ..apify_api import datasets
from ..apify_api.bodies import PAGE_BYTES, parse_object
from ..apify_api.client import Api
from ..rows.names import name_at
from ..runner.host_names import host_of
from ..store.on_ranges.ids import Ids, Span
from ..store.on_ranges.range_store import RangeStore
from .core.starts.shuffle import Shuffle
from .header import ItemList
from .spool import Spool

SPOOLS_KEPT = 2
SINGLE_READS_MAX = 10
"""Up to so many shuffled items are read one by one, instead of with their whole chunk."""
GAP_ITEMS_MAX = 500
"""Scattered items that lie nearer than this are read in one go, with those between them."""
HOST_CHARS_MAX = 253
_LEADING_URL = re.compile(rb'\{"url": ?"(https?://[\w.:-]+)[/"]')
"""Most items begin like this, and need not be parsed."""


def shuffle_of(items: ItemList) -> Shuffle:
    return Shuffle(items.shards, items.chunk_stops, items.seed)


def host_in(request: bytes) -> str:
    url = found[1].decode() if (found := _LEADING_URL.match(request)) else name_at(parse_object(request), 'url')
    return host_of(url or '')[:HOST_CHARS_MAX].encode(errors='replace').decode()


class JobList:
    """Reads items from the store or from their dataset, and converts their ids to the numbers that users see."""

    def __init__(self, api: Api, items: ItemList, store: RangeStore, *, is_resumed: bool) -> None:
        self._api, self._items, self._store, self._shuffle = api, items, store, shuffle_of(items)
        self._counts_settle_at = clock.now() + api.settle_secs if is_resumed else None
        self._spools: dict[Span, Spool] = {}
        self._spooling, self._copying = asyncio.Lock(), asyncio.Lock()
        self._copies: datasets.Writer | None = None
        is_uploaded = items.shuffled_dataset_id == items.dataset_id
        self._ready = self._shuffle.size if is_uploaded else 0
        """How much of the shuffled dataset can be read."""
        self._wanted = 0
        self._wanted_more = asyncio.Event()

    # Numbers

    def number(self, id_: int) -> int:
        """Return an item's index in the user's list. Links are numbered after the list's end."""
        facts = self._store.facts
        if id_ >= facts.list_size:
            return id_ + facts.unlisted
        return self._shuffle.index(id_) if (number := self._store.value('number', id_)) is None else int(number)

    def is_scattered(self, ids: Ids) -> bool:
        """Return whether these items may be anything but a contiguous part of the user's list."""
        if ids[0] < self._shuffle.size or self._items.partition_stops or not ids.is_contiguous:
            return len(ids) > 1
        return self.number(ids[len(ids) - 1]) - self.number(ids[0]) != len(ids) - 1

    # Reading

    async def pages(self, ids: Ids) -> AsyncIterator[list[bytes]]:
        """Yield these items as they came in, in pages of bounded size."""
        if (
            ids.is_contiguous
            and ids.bounds[1] <= self._store.facts.list_size
            and not self._store.value('request', ids[0])
        ):
            async for page in self._chunk_pages(*ids.bounds):
                yield page
            return
        await self.fill(ids)
        while ids:
            page, size = [], 0
            for (request,) in self._store.select('request', among=ids.part(0, datasets.PAGE_ROWS_MAX)):
                page.append(request)
                if (size := size + len(request)) > PAGE_BYTES / 4:
                    break
            yield page
            ids -= ids.part(0, len(page))

    async def fill(self, ids: Ids | None = None) -> None:
        """Have the store keep some items, or all. Links are there from the start."""
        await self._read_into_store('request', Ids.span(0, self._store.facts.list_size) if ids is None else ids)

    async def read_hosts(self, ids: Ids) -> None:
        await self._read_into_store('host', ids)

    async def _read_into_store(self, column: str, ids: Ids) -> None:
        wanted = Ids() if self._items.is_empty else self._store.find(f'{column} IS NULL', among=ids)
        for start, stop in _covering(wanted):
            all_ids = itertools.count(start)
            async for page in self._chunk_pages(start, stop):
                self._store.cache(
                    (row if column == 'request' else None, self._host_in(row), self._shuffle.index(id_), id_)
                    for row, id_ in zip(page, all_ids, strict=False)
                    if id_ in wanted
                )

    def _host_in(self, request: bytes) -> str:
        return '' if self._items.text_field else host_in(request)

    async def _chunk_pages(self, start: int, stop: int) -> AsyncIterator[list[bytes]]:
        while start < min(stop, self._shuffle.size):
            chunk = self._shuffle.chunk(start)
            async for page in self._shuffled_pages(start, min(stop, chunk[1]), chunk):
                start += len(page)
                yield page
        async for page in datasets.pages(self._api, self._items.dataset_id, start, stop):
            yield page

    async def _shuffled_pages(self, start: int, stop: int, chunk: Span) -> AsyncIterator[list[bytes]]:
        api, items = self._api, self._items
        if chunk not in self._spools and stop <= self._ready:
            async for page in datasets.pages(api, items.shuffled_dataset_id or items.dataset_id, start, stop):
                yield page
        elif chunk not in self._spools and stop - start <= SINGLE_READS_MAX:
            for index in map(self._shuffle.index, range(start, stop)):
                async for page in datasets.pages(api, items.dataset_id, index, index + 1):
                    yield page
        else:
            spool, page, size = await self._spool(chunk), [], 0
            for id_ in range(start, stop):
                page.append(spool[self._shuffle.index(id_) - chunk[0]])
                size += len(page[-1])
                if size > PAGE_BYTES / 4 or id_ + 1 == stop:
                    yield page
                    page, size = [], 0
                    await asyncio.sleep(0)

    async def _spool(self, chunk: Span) -> Spool:
        if chunk in self._spools:
            return self._spools[chunk]
        async with self._spooling:
            if chunk not in self._spools:
                spool = Spool()
                async for page in datasets.pages(self._api, self._items.dataset_id, *chunk):
                    spool.extend(page)
                self._spools = dict([*self._spools.items(), (chunk, spool)][-SPOOLS_KEPT:])
            return self._spools[chunk]

    # Making items readable for a worker

    async def make_readable(self, ids: Ids, is_cancelled: Callable[[], bool]) -> tuple[str, int]:
        """Return a dataset and the offset from which it has these items, once a worker can read them there."""
        items, (start, stop) = self._items, ids.bounds[:2]
        if ids.is_contiguous and self._shuffle.size <= start < stop <= self._store.facts.list_size:
            return items.dataset_id, start
        if not ids.is_contiguous or stop > self._shuffle.size:
            return await self._append_copies(ids)
        while self._ready < stop and not is_cancelled():
            self._want(stop)
            await asyncio.sleep(0.02 if stop <= self._shuffle.stops[0] else 0.5)
        self._want(stop)
        return items.shuffled_dataset_id or items.dataset_id, start

    async def _append_copies(self, ids: Ids) -> tuple[str, int]:
        """Copy items to a dataset of this process's own, so that no push of an earlier one can shift the offsets."""
        async with self._copying:
            writer = self._copies or datasets.Writer(self._api, await self._api.create_dataset())
            self._copies = None  # If a push fails, the dataset's length is unknown.
            offset = writer.length
            async for page in self.pages(ids):
                await writer.add(page)
            await writer.flush()
            self._copies = writer
        await datasets.wait_until_readable(self._api, writer.dataset_id, offset + len(ids))
        return writer.dataset_id, offset

    def _want(self, stop: int) -> None:
        if stop > self._wanted:
            self._wanted = stop
            self._wanted_more.set()

    async def copy(self, *, ahead: bool) -> None:
        """Make the shuffled copy, a chunk at a time as runs come to need it. With `ahead`, stay one chunk ahead."""
        shuffle, dataset_id = self._shuffle, self._items.shuffled_dataset_id
        if not dataset_id or self._ready >= shuffle.size:
            return
        writer = await self._writer(dataset_id)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._record_readable(dataset_id, writer.length))
            while writer.length < shuffle.size:
                first, stop = shuffle.chunk(writer.length)
                needed_from = shuffle.chunk(first - 1)[0] if ahead and first else first
                while self._wanted <= needed_from:
                    await clock.wait_for(self._wanted_more, 3600)
                await self._spool((first, stop))
                async for page in self._shuffled_pages(writer.length, stop, (first, stop)):
                    await writer.add(page)
                    await writer.flush()
                    group.create_task(self._record_readable(dataset_id, writer.length))

    async def _record_readable(self, dataset_id: str, length: int) -> None:
        await datasets.wait_until_readable(self._api, dataset_id, length)
        self._ready = max(self._ready, length)

    async def _writer(self, dataset_id: str) -> datasets.Writer:
        """Open a dataset of the job's own, to which an earlier process may have written more than it recorded."""
        if self._counts_settle_at is None:
            return datasets.Writer(self._api, dataset_id)
        await clock.sleep_until(self._counts_settle_at)
        return datasets.Writer(self._api, dataset_id, await datasets.count(self._api, dataset_id))


def _covering(ids: Ids) -> list[Span]:
    """Return few spans that hold all of these ids."""
    spans: list[Span] = []
    for start, stop in ids.spans():
        spans.append((spans.pop()[0] if spans and start - spans[-1][1] < GAP_ITEMS_MAX else start, stop))
    return spans
