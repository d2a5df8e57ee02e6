"""Finds out whether the worker gives receipts, and has the finished items of its runs delivered as they come."""

import asyncio

from ... import clock
from ...apify_api import datasets
from ...apify_api.bodies import PAGE_BYTES, parse_object
from ...apify_api.client import if_found
from ...rows.match_field import SAMPLE_ROWS
from ...rows.names import is_error_row
from ..core.work import Range
from ..header import Push
from ..job import Job
from ..runs.live_run import LiveRun
from .link_follower import LinkFollower
from .matcher import Matcher
from .output_writer import READS_AT_ONCE, OutputWriter
from .receipt_reader import ReceiptReader
from .receipts import has_receipt
from .row_filter import Batch

PUSH_SECS = 30
"""The time between pushes on Apify, where each costs a checkpoint."""
LOCAL_PUSH_SECS = 0.4
SCANS_PER_SEC_MAX = 100
LAGGING_ROWS_MAX = 20
"""Once an ended run has so many rows and no receipt, the job does not wait for more of its rows."""
_SECOND_RECEIPT = (
    'A run gave an item a second receipt, and the rows in between were left out as repeats. That is right if it sent '
    "them twice. Otherwise write an item's receipt only once, after all its rows."
)


class ReceiptMonitor:
    """Reads and delivers the runs of a worker that gives receipts.

    The job relies on receipts only once it has seen a `#done`, since other crawlers write error rows too.
    """

    def __init__(
        self, job: Job, matcher: Matcher, links: LinkFollower, writer: OutputWriter, *, is_local: bool
    ) -> None:
        self._job, self._api, self._header, self._matcher, self._writer = job, job.api, job.header, matcher, writer
        self._links = links
        self._push_secs = LOCAL_PUSH_SECS if is_local else PUSH_SECS
        self._readers: dict[int, ReceiptReader] = {}
        self._scans = clock.Throttle(SCANS_PER_SEC_MAX // 10, 0.1)
        self._wake = asyncio.Event()
        self._rows_looked_at = 0

    @property
    def is_undecided(self) -> bool:
        """Whether it is still unknown if the worker gives receipts."""
        rules = self._job.rules
        return rules.exactly_once and not (self._job.state.is_worker_known or rules.empty_dataset)

    def reader(self, live: LiveRun) -> ReceiptReader | None:
        """Return the reader of a run, if the worker is known to give receipts."""
        return self._reader_of(live.range) if self._job.state.capabilities.gives_receipts else None

    def _reader_of(self, range_: Range) -> ReceiptReader:
        if range_.id not in self._readers:
            self._readers[range_.id] = ReceiptReader(self._job, self._matcher, range_)
        return self._readers[range_.id]

    def _close(self, reader: ReceiptReader) -> None:
        reader.is_closed = True
        del self._readers[reader.range.id]
        if reader.scanner.has_repeats and not reader.is_batched:
            self._header.warnings['receipts'] = _SECOND_RECEIPT

    # A live run

    async def sample_live_run(self, live: LiveRun, rows: int) -> None:
        """Look for a receipt in a live run that has about so many rows. The job does that only a few times."""
        if self.is_undecided and 4 * self._rows_looked_at < rows and self._rows_looked_at < SAMPLE_ROWS:
            self._rows_looked_at = rows
            await self._look_for_receipt(live, 0)

    async def scan(self, reader: ReceiptReader) -> None:
        await self._scans.wait()
        await reader.scan()
        if reader.is_full:
            self._wake.set()

    async def keep_pushing(self) -> None:
        """Deliver what the live runs have finished, for as long as the job runs."""
        while True:
            await clock.wait_for(self._wake, self._push_secs)
            live = self._job.live.values()
            readers = [reader for each in live if not each.range.is_probe and (reader := self.reader(each))]
            await asyncio.gather(*map(self.scan, readers))
            await self._push(readers)

    # A run that has ended

    async def look_at_end(self, live: LiveRun, settles_at: float, *, may_wait: bool) -> None:
        """Look for a receipt among an ended run's first rows, and then its last ones."""
        dataset_id, since, rows, final_rows = live.attempt.dataset_id or '', clock.now(), 0, None
        while self.is_undecided:
            if final_rows is None and clock.now() >= settles_at:
                final_rows = await if_found(self._api.count(dataset_id)) or 0
            rows += (more := await self._look_for_receipt(live, rows))
            if rows >= SAMPLE_ROWS:
                if final_rows and final_rows > rows:
                    await self._look_for_receipt(live, final_rows - 1)
                return
            if more:
                continue
            has_all = final_rows is not None and rows >= final_rows
            is_worth_waiting = may_wait or 'wantsReceipts' in self._header.worker.job_fields
            if has_all or rows >= LAGGING_ROWS_MAX or not is_worth_waiting:
                return
            await datasets.wait_for_rows(dataset_id, since)

    async def drain(self, live: LiveRun, settles_at: float) -> ReceiptReader | None:
        """Deliver all that an ended run has finished. Return its reader, or None if the worker gives no receipts."""
        if not (reader := self.reader(live)):
            return None
        dataset_id, scanner, since, rows = live.attempt.dataset_id or '', reader.scanner, clock.now(), None
        while True:
            if rows is None and clock.now() >= settles_at:
                rows = await if_found(self._api.count(dataset_id)) or 0
            scanned = scanner.rows_scanned
            await reader.scan()
            if not live.range.is_probe:
                await self._push([reader])
            has_all = scanner.items + len(live.attempt.blank) >= live.range.size
            if has_all or reader.is_closed or (rows is not None and scanner.rows_scanned >= rows):
                self._close(reader)
                await self._wait_out_pause(scanner.status.get('pausedUntil', 0))
                return reader
            if scanner.rows_scanned > scanned:
                since = clock.now()
            else:
                await datasets.wait_for_rows(dataset_id, since)

    async def _wait_out_pause(self, until: float) -> None:
        """Keep an ended run's slot until its hosts' pause is over. Only receipts of version 1 name such a time."""
        while clock.wall() < until and not self._job.state.stop:  # noqa: ASYNC110
            await asyncio.sleep(0.5)

    async def _look_for_receipt(self, live: LiveRun, offset: int) -> int:
        """Look for a receipt in a page of a run's rows, and return how many rows that had."""
        page = await if_found(self._api.read(live.attempt.dataset_id or '', offset, SAMPLE_ROWS)) or []
        if has_receipt(page):
            self._job.core.on_receipts()
        if page:
            live.has_late_error_row = any(is_error_row(parse_object(body)) for body in page[-LAGGING_ROWS_MAX:])
        return len(page)

    # Pushing

    async def _push(self, readers: list[ReceiptReader]) -> None:
        """Deliver the rows whose receipts have been scanned. Runs share a push, since each costs a checkpoint."""
        async with self._writer.exclusive():
            goals = {reader: reader.scanner.rows_ready for reader in readers}
            while due := [each for each in readers if each.rows_due and each.attempt.rows_read < goals[each]]:
                batches, size = dict[str, Batch](), 0
                while due and size < PAGE_BYTES:
                    some, due = due[:READS_AT_ONCE], due[READS_AT_ONCE:]
                    pages = await asyncio.gather(*(reader.read_due(PAGE_BYTES // len(some)) for reader in some))
                    for reader, page in zip(some, pages, strict=True):
                        batches[reader.attempt.record_id] = await self._pick(reader, page)
                        size += sum(map(len, page))
                await self._writer.push(batches)

    async def _pick(self, reader: ReceiptReader, page: list[bytes], *, is_replay: bool = False) -> Batch:
        row_filter = self._writer.filter
        items = await reader.index() if row_filter.needs_items else None
        rows, receipts = reader.split_by_receipts(page)
        await self._links.follow_receipts(reader, rows, is_replay=is_replay)
        batch = row_filter.pick_by_receipts(rows, reader, items)
        batch.read, batch.receipts = len(page), receipts
        return batch

    async def pick_again(self, run_id: str, push: Push) -> Batch | None:
        """Return a run's part of the push that an earlier process had begun, or None if its dataset is gone."""
        [range_] = [range_ for range_, attempt in self._job.state.running() if attempt.run_id == run_id]
        reader = self._reader_of(range_)
        page = await reader.read_again(push.read)
        return None if reader.is_closed else await self._pick(reader, page, is_replay=True)
