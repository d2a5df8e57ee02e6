"""Reads the job's items by their ids, and puts them where a worker can read them."""

import asyncio
import itertools
import json
from collections.abc import AsyncIterator, Callable, Iterator

from .. import clock
from ..apify_api import datasets
from ..apify_api.bodies import PAGE_BYTES
from ..apify_api.client import Api
from ..scratch import ScratchDatabase
from ..store.ids import Ids, Span
from .checkpoint.format import ItemList
from .checkpoint.history import History
from .core.deal import Deal
from .spool import Spool

SPOOLS_KEPT = 2
SINGLE_READS_MAX = 10
"""Up to so many dealt items are read one by one, instead of with their whole stretch."""
GAP_ITEMS_MAX = 500
"""Scattered items that lie nearer than this are read in one go, with those between them."""
SCATTERED_PAGE_ITEMS = 5000


def deal_of(items: ItemList) -> Deal:
    return Deal(items.hands, items.stretch_stops, items.seed)


class JobList:
    """Reads items from whichever dataset has them, and converts their ids to the numbers that users see."""

    def __init__(self, api: Api, items: ItemList, history: History, *, is_resumed: bool) -> None:
        self._api, self._items, self._history, self._deal = api, items, history, deal_of(items)
        self._counts_settle_at = clock.now() + api.settle_secs if is_resumed else None
        self._spools: dict[Span, Spool] = {}
        self._spooling, self._copying = asyncio.Lock(), asyncio.Lock()
        self._copies: datasets.Writer | None = None
        self._scattered = ScratchDatabase('CREATE TABLE items (id INTEGER PRIMARY KEY, body BLOB)')
        """A cache of the items that were read one by one, which are slow to read again."""
        is_uploaded = items.dealt_dataset_id == items.dataset_id
        self._ready = self._deal.size if is_uploaded else 0
        """How much of the dealt dataset can be read."""
        self._wanted = 0
        self._wanted_more = asyncio.Event()

    # Numbers

    def index(self, id_: int) -> int:
        """Return an item's place in the job's list, before dealing."""
        return self._deal.index(id_)

    def origin(self, id_: int) -> tuple[int, int | None]:
        """Return an item's number in the user's list, and its line if that is a file. Found items are numbered on."""
        if (found := self._items.found) and id_ >= found.first_id:
            return found.first_number + id_ - found.first_id, None
        return self._history.origin(self.index(id_))

    def rank(self, id_: int) -> int:
        """Return a number by which items sort in the order of the user's list."""
        return self.origin(id_)[0] if self._items.lane_stops else self.index(id_)

    def is_scattered(self, ids: Ids) -> bool:
        """Return whether these items may be anything but a stretch of the user's list."""
        if ids[0] < self._deal.size or self._items.lane_stops or not ids.is_stretch:
            return len(ids) > 1
        return self.origin(ids[len(ids) - 1])[0] - self.origin(ids[0])[0] != len(ids) - 1

    # Reading

    async def pages(self, ids: Ids) -> AsyncIterator[list[bytes]]:
        """Yield these items as they came in, in pages of bounded size."""
        if ids.is_stretch:
            async for page in self._stretch_pages(*ids.bounds):
                yield page
            return
        for first in range(0, len(ids), SCATTERED_PAGE_ITEMS):
            part = list(ids.part(first, first + SCATTERED_PAGE_ITEMS))
            await self._keep_scattered(part)
            page, size = [], 0
            for id_ in part:
                page += self._scattered.execute('SELECT body FROM items WHERE id = ?', [id_]).fetchone()
                if (size := size + len(page[-1])) > PAGE_BYTES / 4 or id_ == part[-1]:
                    yield page
                    page, size = [], 0

    async def rows(self, ids: Ids) -> AsyncIterator[tuple[int, bytes]]:
        """Yield each of these items with its id."""
        remaining = iter(ids)
        async for page in self.pages(ids):
            for row, id_ in zip(page, remaining, strict=False):
                yield id_, row

    async def _keep_scattered(self, ids: list[int]) -> None:
        query = 'SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM items)'
        wanted = {id_ for (id_,) in self._scattered.execute(query, [json.dumps(ids)])}
        for start, stop in _covering(sorted(wanted)):
            numbers = itertools.count(start)
            async for page in self._stretch_pages(start, stop):
                found = [(id_, row) for row, id_ in zip(page, numbers, strict=False) if id_ in wanted]
                self._scattered.executemany('INSERT OR IGNORE INTO items VALUES (?, ?)', found)

    async def _stretch_pages(self, start: int, stop: int) -> AsyncIterator[list[bytes]]:
        while start < min(stop, self._deal.size):
            stretch = self._deal.stretch(start)
            async for page in self._dealt_pages(start, min(stop, stretch[1]), stretch):
                start += len(page)
                yield page
        while start < stop:
            dataset_id, first, last = self._undealt_part(start, stop)
            async for page in datasets.pages(self._api, dataset_id, first, last):
                yield page
            start += last - first

    def _undealt_part(self, start: int, stop: int) -> tuple[str, int, int]:
        """Return the dataset that has the first of some ids, and the offsets of all of them that it has."""
        if not ((found := self._items.found) and found.dataset_id):
            return self._items.dataset_id, start, stop
        if start < found.first_id:
            return self._items.dataset_id, start, min(stop, found.first_id)
        return found.dataset_id, start - found.first_id, stop - found.first_id

    async def _dealt_pages(self, start: int, stop: int, stretch: Span) -> AsyncIterator[list[bytes]]:
        api, items = self._api, self._items
        if stretch not in self._spools and stop <= self._ready:
            async for page in datasets.pages(api, items.dealt_dataset_id or items.dataset_id, start, stop):
                yield page
        elif stretch not in self._spools and stop - start <= SINGLE_READS_MAX:
            for index in map(self._deal.index, range(start, stop)):
                async for page in datasets.pages(api, items.dataset_id, index, index + 1):
                    yield page
        else:
            spool, page, size = await self._spool(stretch), [], 0
            for id_ in range(start, stop):
                page.append(spool[self._deal.index(id_) - stretch[0]])
                size += len(page[-1])
                if size > PAGE_BYTES / 4 or id_ + 1 == stop:
                    yield page
                    page, size = [], 0
                    await asyncio.sleep(0)

    async def _spool(self, stretch: Span) -> Spool:
        if stretch in self._spools:
            return self._spools[stretch]
        async with self._spooling:
            if stretch not in self._spools:
                spool = Spool()
                async for page in datasets.pages(self._api, self._items.dataset_id, *stretch):
                    spool.extend(page)
                self._spools = dict([*self._spools.items(), (stretch, spool)][-SPOOLS_KEPT:])
            return self._spools[stretch]

    # Placing items for a worker

    async def place(self, ids: Ids, gives_up: Callable[[], bool]) -> tuple[str, int]:
        """Return a dataset and the offset from which it has these items, once a worker can read them there."""
        items, (start, stop) = self._items, ids.bounds[:2]
        if ids.is_stretch and start >= self._deal.size:
            dataset_id, first, last = self._undealt_part(start, stop)
            if last - first == len(ids):
                if dataset_id != items.dataset_id:  # Found items may have been stored a moment ago.
                    await datasets.wait_until_readable(self._api, dataset_id, last)
                return dataset_id, first
        if not ids.is_stretch or stop > self._deal.size:
            return await self._append_copies(ids)
        while self._ready < stop and not gives_up():
            self._want(stop)
            await asyncio.sleep(0.02 if stop <= self._deal.stops[0] else 0.5)
        self._want(stop)
        return items.dealt_dataset_id or items.dataset_id, start

    async def _append_copies(self, ids: Ids) -> tuple[str, int]:
        items = self._items
        async with self._copying:
            if not items.copies_dataset_id:
                items.copies_dataset_id = await self._api.create_dataset()
                self._copies = datasets.Writer(self._api, items.copies_dataset_id)
            writer = self._copies = self._copies or await self._writer(items.copies_dataset_id)
            offset = writer.length
            async for page in self.pages(ids):
                await writer.add(page)
            await writer.flush()
        await datasets.wait_until_readable(self._api, writer.dataset_id, offset + len(ids))
        return writer.dataset_id, offset

    def _want(self, stop: int) -> None:
        if stop > self._wanted:
            self._wanted = stop
            self._wanted_more.set()

    async def copy(self, *, ahead: bool) -> None:
        """Make the dealt copy, a stretch at a time as runs come to need it. With `ahead`, stay one stretch ahead."""
        deal, dataset_id = self._deal, self._items.dealt_dataset_id
        if not dataset_id or self._ready >= deal.size:
            return
        writer = await self._writer(dataset_id)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._note_readable(dataset_id, writer.length))
            while writer.length < deal.size:
                first, stop = deal.stretch(writer.length)
                needed_from = deal.stretch(first - 1)[0] if ahead and first else first
                while self._wanted <= needed_from:
                    await clock.wait_for(self._wanted_more, 3600)
                await self._spool((first, stop))
                async for page in self._dealt_pages(writer.length, stop, (first, stop)):
                    await writer.add(page)
                    await writer.flush()
                    group.create_task(self._note_readable(dataset_id, writer.length))

    async def _note_readable(self, dataset_id: str, length: int) -> None:
        await datasets.wait_until_readable(self._api, dataset_id, length)
        self._ready = max(self._ready, length)

    async def _writer(self, dataset_id: str) -> datasets.Writer:
        """Open a dataset of the job's own, to which an earlier process may have written more than it recorded."""
        if self._counts_settle_at is None:
            return datasets.Writer(self._api, dataset_id)
        await clock.sleep_until(self._counts_settle_at)
        return datasets.Writer(self._api, dataset_id, await datasets.count(self._api, dataset_id))


def _covering(ids: list[int]) -> Iterator[Span]:
    """Yield few stretches that hold all of these ids."""
    first = 0
    for place, id_ in enumerate(ids):
        if place + 1 == len(ids) or ids[place + 1] - id_ > GAP_ITEMS_MAX:
            yield ids[first], id_ + 1
            first = place + 1
