"""Reads the dataset of one run by its receipts."""

import asyncio
import itertools
from collections import defaultdict
from dataclasses import replace

from ... import clock
from ...apify_api import datasets
from ...apify_api.bodies import PAGE_BYTES
from ...apify_api.client import if_found
from ...rows.index import ItemIndex
from ...runner.errors import Error
from ...store.on_ranges.ids import Ids
from ...store.rows import NO_ROWS
from ..core.evidence import Evidence, MatchStats, Receipts
from ..core.work import Range
from ..job import Job
from .matcher import Matcher
from .receipts import MIXED, Receipt, ReceiptScanner
from .row_count import RowCount

PENDING_MAX = 20_000
"""With so many receipts waiting for a push, a run is read no further."""

ItemRows = list[tuple[Receipt, list[bytes]]]
"""Receipts, each with those of its rows that one push takes."""


class ReceiptReader:
    """Scans a run's rows for receipts. Rows are not kept in memory, but read again when they are pushed."""

    def __init__(self, job: Job, matcher: Matcher, range_: Range) -> None:
        assert range_.attempt
        assert range_.attempt.dataset_id
        self.range, self.attempt, self._dataset_id = range_, range_.attempt, range_.attempt.dataset_id
        self._api, self._store, self._matcher = job.api, job.store, matcher
        self.is_batched = job.header.worker.batches_receipts
        self.scanner = ReceiptScanner(range_.size, self.attempt.settled, self.attempt.rows_read, job.store.policy)
        if delivered := job.store.row_counts(range_.ids):
            self.scanner.rows_delivered = lambda position: delivered[range_.ids[position]]
        self.without_own_rows = set(job.store.find('rows_bytes = 0', among=range_.ids))
        """The ids of the redirected items that give no rows, or whose rows another item gives."""
        self.is_closed = False
        """Nothing more is read: the run's dataset is gone, or its attempt is about to end."""
        self._index: ItemIndex | None = None
        self._page_rows = datasets.page_limit([])
        self._scanning = asyncio.Lock()

    @property
    def is_full(self) -> bool:
        return len(self.scanner.pending) >= PENDING_MAX

    @property
    def rows_due(self) -> int:
        """How many rows wait for a push."""
        return 0 if self.is_closed else self.scanner.rows_ready - self.attempt.rows_read

    async def index(self) -> ItemIndex:
        """Return the index of the run's items, loading it on first use. Batched receipts need none."""
        if not self._index:
            self._index, _ = await self._matcher.open(self.range.ids, self.attempt.padding)
        return self._index

    def evidence(self) -> bytes:
        """Return the evidence for each item, in which a settled item counts as having a row."""
        evidence = bytearray(self.range.size)
        for start, stop in self.attempt.settled.spans():
            evidence[start:stop] = bytes([Evidence.HAS_ROW]) * (stop - start)
        for id_ in self.attempt.blank:
            position = self.range.ids.index_of(id_)
            evidence[position] = evidence[position] or Evidence.BLANK
        return bytes(evidence)

    async def stats(self, log: list[str], *, has_succeeded: bool) -> MatchStats:
        """Return which items an ended run's receipts have settled, and what its log says of the others."""
        evidence, unmatched_rows = self.evidence(), self.attempt.unmatched_receipts
        if Evidence.SILENT not in evidence or not log:
            return MatchStats(evidence, unmatched_rows)
        count = RowCount(await self.index(), evidence, None)
        self._matcher.read_log(count, log, has_succeeded=has_succeeded and not unmatched_rows)
        return replace(count.stats(), unmatched_rows=unmatched_rows)

    async def scan(self) -> None:
        """Look for receipts in the rows that can be read now, until enough wait for a push."""
        async with self._scanning:
            while not self.is_full:
                limit = self._page_rows
                page = await self._read(self.scanner.rows_scanned, limit)
                await self._take(page)
                if len(page) < limit and sum(map(len, page)) < PAGE_BYTES / 2:
                    return

    async def read_again(self, count: int) -> list[bytes]:
        """Return the next rows, which an earlier process has begun to push, once their receipts have been scanned."""
        first, rows = self.attempt.rows_read, list[bytes]()
        async with self._scanning:
            while self.scanner.rows_ready < first + count and not self.is_closed:
                await self._take(await self._wait_and_read(self.scanner.rows_scanned, self._page_rows))
        while len(rows) < count and not self.is_closed:
            rows += await self._wait_and_read(first + len(rows), count - len(rows))
        return rows

    async def read_due(self, bytes_max: int) -> list[bytes]:
        """Return the next of the rows that wait for a push."""
        limit = min(self.rows_due, self._page_rows)
        return await self._wait_and_read(self.attempt.rows_read, limit, bytes_max)

    def split_by_receipts(self, page: list[bytes]) -> tuple[ItemRows, Receipts]:
        """Return the next rows by their items, and what to tell the core once they are in the output."""
        start, pending = self.attempt.rows_read, self.scanner.pending
        end = start + len(page)
        begun = itertools.takewhile(lambda each: each.first < end or each.end <= end, pending)
        rows = [(each, page[max(0, each.first - start) : each.stop - start]) for each in begun if each.stop > start]
        finished = []
        while pending and pending[0].end <= end:
            finished.append(pending.popleft())
        return rows, _summarize(self.range.id, finished)

    def record_own_rows(self, id_: int, *, gives_none: bool) -> None:
        """Keep `without_own_rows` and the store in step. As on the pool, such an item's rows take 0 bytes."""
        if gives_none != (id_ in self.without_own_rows):
            self.without_own_rows ^= {id_}
            self._store.update(Ids.of([id_]), 'rows_bytes = :size', size=0 if gives_none else None)

    async def _take(self, page: list[bytes]) -> None:
        if self.is_batched:
            self.scanner.take_batches(page)
            self._store.mark_slowed(self.scanner.status.pop('slowedHosts', ()))
        elif page:
            index = await self.index()
            if self._matcher.may_match and not (self.attempt.rows_read or self.range.is_probe):
                await self._matcher.search(index, self._dataset_id, page, None)  # A later `skipDone` needs the field.
            self.scanner.take(page, index)

    async def _wait_and_read(self, offset: int, limit: int, bytes_max: int = PAGE_BYTES) -> list[bytes]:
        """Read rows that are known to exist."""
        since = clock.now()
        while not (page := await self._read(offset, limit, bytes_max)) and not self.is_closed:
            await datasets.wait_for_rows(self._dataset_id, since)
        return page

    async def _read(self, offset: int, limit: int, bytes_max: int = PAGE_BYTES) -> list[bytes]:
        page = None if self.is_closed else await if_found(self._api.read(self._dataset_id, offset, limit, bytes_max))
        self.is_closed |= page is None
        if self.is_closed or not page:
            return []
        self._page_rows = datasets.page_limit(page)
        return page


def _summarize(range_id: int, receipts: list[Receipt]) -> Receipts:
    by_error, without_rows, last_errors, unmatched_rows = defaultdict[Error | None, list[int]](list), [], 0, 0
    for item, _, _, _, error, has_rows in receipts:
        if isinstance(item, str):
            unmatched_rows += 1
            continue
        by_error[error].append(item)
        if not (has_rows or error):
            without_rows.append(item)
        if error and error not in (NO_ROWS, MIXED):
            last_errors += error.kind != 'final'
        else:
            last_errors = 0
    finished, mixed = (Ids.of(sorted(by_error.pop(error, ()))) for error in (None, MIXED))
    given_up = {error: Ids.of(sorted(positions)) for error, positions in by_error.items() if error}
    return Receipts(range_id, finished, Ids.of(sorted(without_rows)), mixed, given_up, last_errors, unmatched_rows)
