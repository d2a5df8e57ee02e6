"""Finds out whether the worker gives receipts, and has the finished items of its runs delivered as they come."""

import asyncio
from collections.abc import Mapping

from ... import clock
from ...api import datasets
from ...api.client import Api, if_found
from ...core.events import ReceiptsSeen
from ...core.ledger import FINISHED
from ...items.match_field import SAMPLE_ROWS
from ...items.receipts import has_receipt
from ..dispatcher import Dispatcher
from ..runs.live_run import LiveRun
from .output_writer import OutputWriter
from .receipt_reader import ReceiptReader

PUSH_SECS = 30
"""Each push costs a checkpoint."""
LOCAL_PUSH_SECS = 0.4
SCANS_PER_SEC_MAX = 100
LAGGING_ROWS_MAX = 20
"""With so many rows and no receipt, a run's slot is not held for rows that may still be on their way."""


class ReceiptMonitor:
    """A worker is taken to give receipts only once one has been seen, so a worker that gives none loses no row."""

    def __init__(self, api: Api, core: Dispatcher, writer: OutputWriter, *, is_local: bool, is_declared: bool) -> None:
        self._is_declared = is_declared
        """The worker's input schema has `wantsReceipts`."""
        self._api, self._core, self._writer = api, core, writer
        self._push_secs = LOCAL_PUSH_SECS if is_local else PUSH_SECS
        self._scans = clock.Throttle(SCANS_PER_SEC_MAX // 10, 0.1)
        self._wake = asyncio.Event()
        self._rows_looked_at = 0

    @property
    def is_undecided(self) -> bool:
        """Whether no receipt has been seen, nor has a run finished items without."""
        state, rules = self._core.state, self._core.rules
        is_decided = state.traits.gives_receipts or state.ledger.count(*FINISHED)
        return rules.exactly_once and not (is_decided or rules.empty_dataset)

    def reader(self, live: LiveRun) -> ReceiptReader | None:
        """Return the reader of a run, if the worker is known to give receipts."""
        return self._writer.reader(live.range) if self._core.state.traits.gives_receipts else None

    # A live run

    async def sample_live_run(self, live: LiveRun, rows: int) -> None:
        """Look for a receipt in a live run that has about so many rows. The job does that only a few times."""
        if self.is_undecided and 4 * self._rows_looked_at < rows and self._rows_looked_at < SAMPLE_ROWS:
            self._rows_looked_at = rows
            await self._look(live, 0)

    async def scan(self, reader: ReceiptReader) -> None:
        await self._scans.wait()
        await reader.scan()
        if reader.is_full:
            self._wake.set()

    async def keep_pushing(self, live: Mapping[str, LiveRun]) -> None:
        """Deliver what the live runs have finished, for as long as the job runs."""
        while True:
            await clock.wait_for(self._wake, self._push_secs)
            readers = [reader for each in live.values() if not each.range.is_probe and (reader := self.reader(each))]
            await asyncio.gather(*map(self.scan, readers))
            await self._writer.push_receipts(readers)

    # A run that has ended

    async def look_at_end(self, live: LiveRun, settles_at: float, *, may_wait: bool) -> None:
        """Look for a receipt among an ended run's first rows, and then its last ones."""
        dataset_id, since, rows, final_rows = live.attempt.dataset_id or '', clock.now(), 0, None
        while self.is_undecided:
            if final_rows is None and clock.now() >= settles_at:
                final_rows = await if_found(self._api.count(dataset_id)) or 0
            rows += (more := await self._look(live, rows))
            if rows >= SAMPLE_ROWS:
                if final_rows and final_rows > rows:
                    await self._look(live, final_rows - 1)
                return
            if more:
                continue
            has_all = final_rows is not None and rows >= final_rows
            if has_all or rows >= LAGGING_ROWS_MAX or not (may_wait or self._is_declared):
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
                await self._writer.push_receipts([reader])
            has_all = scanner.items + len(live.attempt.blank) >= live.range.size
            if has_all or reader.is_closed or (rows is not None and scanner.rows_scanned >= rows):
                self._writer.close_reader(reader)
                return reader
            if scanner.rows_scanned > scanned:
                since = clock.now()
            else:
                await datasets.wait_for_rows(dataset_id, since)

    async def _look(self, live: LiveRun, offset: int) -> int:
        """Look for a receipt in a page of a run's rows, and return how many rows that had."""
        page = await if_found(self._api.read(live.attempt.dataset_id or '', offset, SAMPLE_ROWS)) or []
        if has_receipt(page):
            self._core.tell(ReceiptsSeen())
        return len(page)
