"""Reads and extends the job's items by position: the list, its dealt copy, and the piles of leftovers."""

import asyncio
from array import array
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from .. import clock
from ..api import datasets
from ..api.client import PAGE_BYTES, Api
from ..checkpoint.format import ItemList
from ..checkpoint.history import History
from ..checkpoint.journal import PACKED_MAX, LeftoversEntry, pack
from ..core.deal import Deal
from ..core.piles import PILE_SIZE, Pile
from ..core.spans import Span
from .spool import Spool

SPOOLS_KEPT = 2
SINGLE_READS_MAX = 10
"""So few dealt items are read one by one, rather than with their whole stretch."""
REASONS_MAX = 100
"""Different reasons in one entry of the journal."""


def deal_of(items: ItemList) -> Deal:
    return Deal(items.hands, items.stretch_stops, items.seed)


class JobList:
    """Knows which dataset has the item at each position, and what its number is."""

    def __init__(self, api: Api, items: ItemList, history: History, *, is_resumed: bool) -> None:
        self._api, self._items, self._history, self._deal = api, items, history, deal_of(items)
        self._counts_settle_at = clock.now() + api.settle_secs if is_resumed else None
        self._spools: dict[Span, Spool] = {}
        self._spooling, self._piling = asyncio.Lock(), asyncio.Lock()
        self._pile_writers: dict[int, datasets.Writer] = {}
        is_uploaded = items.dealt_dataset_id == items.dataset_id
        self._ready = self._deal.size if is_uploaded else 0
        """How much of the dealt dataset can be read."""
        self._wanted = 0
        self._wanted_more = asyncio.Event()

    # Numbers

    def index(self, position: int) -> int:
        """Return an item's place in the job's list, before dealing."""
        return self._history.leftover(position)[0] if position >= PILE_SIZE else self._deal.index(position)

    def origin(self, position: int) -> tuple[int, int | None]:
        """Return an item's number in the user's list, and its line if that is a file."""
        return self._history.origin(self.index(position))

    def is_scattered(self, start: int, stop: int) -> bool:
        """Return whether these positions may hold other items than a stretch of the user's list."""
        if start < self._deal.size or start >= PILE_SIZE:
            return stop - start > 1
        return self.origin(stop - 1)[0] - self.origin(start)[0] != stop - 1 - start

    # Reading

    async def pages(self, start: int, stop: int) -> AsyncIterator[list[bytes]]:
        while start < min(stop, self._deal.size):
            stretch = self._deal.stretch(start)
            async for page in self._dealt_pages(start, min(stop, stretch[1]), stretch):
                start += len(page)
                yield page
        if start < stop:
            dataset_id, offset = self.place(start)
            async for page in datasets.pages(self._api, dataset_id, offset, offset + stop - start):
                yield page

    def place(self, position: int) -> tuple[str, int]:
        """Return the dataset and the offset at which a worker finds a position."""
        items = self._items
        if position >= PILE_SIZE:
            return items.piles[Pile.at(position).start], position % PILE_SIZE
        return (position < self._deal.size and items.dealt_dataset_id) or items.dataset_id, position

    async def _dealt_pages(self, start: int, stop: int, stretch: Span) -> AsyncIterator[list[bytes]]:
        api, items = self._api, self._items
        if stretch not in self._spools and stop <= self._ready:
            async for page in datasets.pages(api, self.place(start)[0], start, stop):
                yield page
        elif stretch not in self._spools and stop - start <= SINGLE_READS_MAX:
            for index in map(self._deal.index, range(start, stop)):
                async for page in datasets.pages(api, items.dataset_id, index, index + 1):
                    yield page
        else:
            spool, page, size = await self._spool(stretch), [], 0
            for position in range(start, stop):
                page.append(spool[self._deal.index(position) - stretch[0]])
                size += len(page[-1])
                if size > PAGE_BYTES / 4 or position + 1 == stop:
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

    # The dealt copy

    async def wait_until_placed(self, stop: int, gives_up: Callable[[], bool]) -> None:
        """Wait until a worker can read the positions before `stop` at their place."""
        while self._ready < stop <= self._deal.size and not gives_up():
            self._want(stop)
            await asyncio.sleep(0.02 if stop <= self._deal.stops[0] else 0.5)
        if stop <= self._deal.size:
            self._want(stop)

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

    # Piles

    async def pile_up(
        self, pile: Pile, positions: Sequence[int], run_id: str, reasons: Mapping[int, str], usual_reason: str
    ) -> Span:
        """Copy items to a pile, in the given order, and return their new positions."""
        spool, low = Spool(), min(positions)
        wanted = array('i', [-1]) * (max(positions) + 1 - low)
        for position in positions:
            wanted[position - low] = 0
        place = 0
        async for page in self.pages(low, low + len(wanted)):
            for row in page:
                if wanted[place] == 0:
                    wanted[place] = len(spool)
                    spool.extend([row])
                place += 1
        async with self._piling:
            writer = await self._pile_writer(pile)
            first = pile.start + writer.length
            await writer.add(spool[wanted[position - low]] for position in positions)
            await writer.flush()
            length = writer.length
        for done in range(0, len(positions), PACKED_MAX):
            part = positions[done : done + PACKED_MAX]
            self._note_leftovers(first + done, part, run_id, [reasons.get(each, usual_reason) for each in part])
        await datasets.wait_until_readable(self._api, writer.dataset_id, length)
        return first, first + len(positions)

    async def _pile_writer(self, pile: Pile) -> datasets.Writer:
        piles, writers = self._items.piles, self._pile_writers
        if pile.start not in piles:
            piles[pile.start] = await self._api.create_dataset()
            writers[pile.start] = datasets.Writer(self._api, piles[pile.start])
        elif pile.start not in writers:
            writers[pile.start] = await self._writer(piles[pile.start])
        return writers[pile.start]

    def _note_leftovers(self, first: int, positions: Sequence[int], run_id: str, reasons: list[str]) -> None:
        indexes = {position: self.index(position) for position in sorted(positions)}
        ids = {reason: id_ for id_, reason in enumerate(list(dict.fromkeys(reasons))[:REASONS_MAX])}
        entry = LeftoversEntry(
            first=first,
            run_id=run_id,
            indexes=pack([indexes[position] for position in positions]),
            reasons=[*ids, "another error, which the run's log gives"],
            reason_ids=pack([ids.get(reason, len(ids)) for reason in reasons]),
        )
        self._history.note(entry)
