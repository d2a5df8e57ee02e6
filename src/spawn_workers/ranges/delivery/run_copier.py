"""Delivers the rows of runs that have ended without receipts, matching them to their items on the way."""

import asyncio
import math
from dataclasses import dataclass

from ... import clock
from ...apify_api import datasets
from ...apify_api.bodies import PAGE_BYTES
from ...apify_api.client import ApiError
from ...rows.index import ItemIndex
from ...rows.match_field import SAMPLE_ROWS
from ..core.work import Delivery
from ..header import Push
from ..job import Job
from ..runs import logs
from .matcher import Matcher
from .output_writer import READS_AT_ONCE, OutputWriter
from .receipts import has_receipt
from .reruns import RerunFilter
from .row_count import RowCount
from .row_filter import Batch, Selection

CLOSINGS_AT_ONCE = 4
SEARCH_ROWS_MIN = 100
"""Fewer rows than this do not show that a run's rows are nameless, unless they are all that it has."""


@dataclass
class _Cursor:
    """How far this process has come with a delivery. None of it needs to be stored."""

    delivery: Delivery
    due_at: float = 0
    row_bytes: int = 0
    final_count: int | None = None
    items: tuple[ItemIndex, bytes] | None = None
    selection: Selection | None = None


class RunCopier:
    """Reads the dataset of each due delivery, passes its rows to the writer, and tells the core what it found."""

    def __init__(self, job: Job, matcher: Matcher, writer: OutputWriter) -> None:
        self._job, self._api, self._matcher, self._writer = job, job.api, matcher, writer
        self._output, self._attempts = job.header.output, job.store.attempts
        self._reruns = RerunFilter(job, writer.filter.index)
        self._cursors: dict[str, _Cursor] = {}
        self._closings = asyncio.Semaphore(CLOSINGS_AT_ONCE)
        self._began_at = clock.now()
        self.wake = asyncio.Event()

    async def run(self) -> None:
        """Deliver the rows of the runs that have ended, for as long as the job runs."""
        async with asyncio.TaskGroup() as self._group:
            while True:
                now = clock.now()
                cursors = sorted(map(self._cursor, self._job.state.due_deliveries()), key=lambda each: each.due_at)
                if due := [cursor for cursor in cursors[:READS_AT_ONCE] if cursor.due_at <= now]:
                    pages = await asyncio.gather(*(self._read(cursor, PAGE_BYTES // len(due)) for cursor in due))
                    found = [(cursor, page) for cursor, page in zip(due, pages, strict=True) if page]
                    async with self._writer.exclusive():
                        await self._writer.push(
                            {cursor.delivery.run_id: self._pick(cursor, page) for cursor, page in found}
                        )
                else:
                    await clock.wait_for(self.wake, min([3600, *(each.due_at - now for each in cursors[:1])]))

    def _cursor(self, delivery: Delivery) -> _Cursor:
        return self._cursors.setdefault(delivery.run_id, _Cursor(delivery))

    async def pick_again(self, delivery: Delivery, push: Push) -> Batch:
        """Return a delivery's part of the push that an earlier process had begun."""
        cursor, batch = self._cursor(delivery), Batch()
        await clock.sleep_until(delivery.ended_at + self._api.settle_secs)
        cursor.final_count = await self._api.count(delivery.dataset_id)
        first = delivery.rows_read
        async for page in datasets.pages(self._api, delivery.dataset_id, first, first + push.read):
            await self._select(cursor, page, is_enough=True)
            part = self._writer.filter.pick(page, self._attempts.records[delivery.run_id], cursor.selection)
            batch.results += part.results
            batch.links += part.links
            batch.rejected += part.rejected
        return batch

    # Reading

    async def _read(self, cursor: _Cursor, bytes_max: int) -> list[bytes]:
        """Return the next rows. The delivery is closed once its dataset has settled and they have all been read."""
        api, delivery = self._api, cursor.delivery
        settles_at = delivery.ended_at + api.settle_secs
        limit = min(max(1, bytes_max // cursor.row_bytes), datasets.PAGE_ROWS_MAX) if cursor.row_bytes else SAMPLE_ROWS
        is_only_counted = delivery.stage == 'flushing' and not self._matcher.may_match
        try:
            if cursor.final_count is None and clock.now() >= settles_at:
                cursor.final_count = await api.count(delivery.dataset_id)
                if is_only_counted:
                    delivery.rows_read = cursor.final_count
            rows = [] if is_only_counted else await api.read(delivery.dataset_id, delivery.rows_read, limit, bytes_max)
            is_all = cursor.final_count is not None and delivery.rows_read + len(rows) >= cursor.final_count
            is_full = len(rows) >= min(SEARCH_ROWS_MIN, len(delivery.ids)) or sum(map(len, rows)) > bytes_max / 2
            needs_matching = (rows or is_all) and not is_only_counted
            if needs_matching and not await self._select(cursor, rows, is_enough=is_all or is_full):
                rows, is_all = [], False
        except ApiError as error:
            if error.status != 404:
                raise
            cursor.due_at = math.inf
            self._group.create_task(self._report_vanished(cursor))
            return []
        if rows:
            cursor.row_bytes = sum(map(len, rows)) // len(rows)
        elif is_all:
            cursor.due_at = math.inf
            self._group.create_task(self._close(cursor))
        elif cursor.final_count is None and delivery.rows_read >= len(delivery.ids) * self._job.rows_per_item():
            cursor.due_at = settles_at
        else:
            pause_secs = datasets.read_pause_secs(delivery.dataset_id, max(delivery.ended_at, self._began_at))
            cursor.due_at = min(clock.now() + pause_secs, settles_at if cursor.final_count is None else math.inf)
        return rows

    async def _select(self, cursor: _Cursor, rows: list[bytes], *, is_enough: bool) -> bool:
        """Set up the matching of a run's rows, given its first ones. Return False if more rows are needed to do so."""
        matcher, delivery, final_count = self._matcher, cursor.delivery, cursor.final_count
        if cursor.selection or not (matcher.is_on and delivery.ids):
            return True
        cursor.items = cursor.items or await matcher.open(delivery.ids, delivery.padding)
        index = cursor.items[0]
        found = await matcher.search(index, delivery.dataset_id, rows, final_count)
        if not matcher.field and (not is_enough or (found.has_candidates and final_count is None)):
            return False
        totals, repeats = None, set[int]()
        shares_rows = self._job.store.policy.attach_item_as and index.has_duplicate_names()
        if matcher.field and (shares_rows or self._reruns.applies_to(delivery)):
            if final_count is None:
                return False
            whole = matcher.new_count(*cursor.items)
            repeats, totals = await self._reruns.find_repeats(delivery, whole, final_count), whole.stats().rows
        count = await self._count(cursor, delivery.rows_read)
        cursor.selection = Selection(delivery, count, self._job.store, totals or (), repeats)
        return True

    async def _count(self, cursor: _Cursor, rows: int) -> RowCount:
        """Count a run's first rows from the start."""
        assert cursor.items
        count = self._matcher.new_count(*cursor.items)
        return await self._matcher.count(count, cursor.delivery.dataset_id, 0, rows)

    # Closing

    async def _close(self, cursor: _Cursor) -> None:
        """Tell the core what a run's rows and its log say of its items."""
        delivery, count = cursor.delivery, cursor.selection and cursor.selection.count
        async with self._closings:
            if count and count.field != self._matcher.field:  # Another run has shown the field since.
                count = await self._count(cursor, delivery.rows_read) if delivery.stage == 'whole' else None
            if count and delivery.stage == 'whole' and count.index.has_names:
                lines = await self._api.log_tail(delivery.run_id, logs.LOG_BYTES_MAX)
                self._matcher.read_log(count, lines, has_succeeded=True)
        self._attempts.update(delivery.run_id, rows=delivery.rows_copied)
        self._forget(delivery)
        self._job.core.deliver(delivery, count.stats() if count and count.index.has_names else None, clock.now())

    async def _report_vanished(self, cursor: _Cursor) -> None:
        """Tell the core of a dataset that has vanished, and of those of its rows that are in the output."""
        delivery, output, count = cursor.delivery, self._output, None
        if self._matcher.field and (first := output.first_rows.get(delivery.run_id)) is not None:
            count = self._matcher.new_count(*await self._matcher.open(delivery.ids, ()))
            await self._matcher.count(count, output.dataset_id, first, output.length)
        if delivery.stage == 'whole':
            reason = f'The dataset of run {delivery.run_id} was deleted after {delivery.rows_copied} rows were copied.'
            self._attempts.update(delivery.run_id, outcome='failed', reason=reason)
        self._forget(delivery)
        self._job.core.lose(delivery, count.stats() if count else None)

    def _forget(self, delivery: Delivery) -> None:
        del self._cursors[delivery.run_id]
        self._output.first_rows.pop(delivery.run_id, None)

    # Picking

    def _pick(self, cursor: _Cursor, page: list[bytes]) -> Batch:
        if has_receipt(page):  # It came too late to be seen when the run ended.
            self._job.core.on_receipts()
        self._output.first_rows.setdefault(cursor.delivery.run_id, self._output.length)
        return self._writer.filter.pick(page, self._attempts.records[cursor.delivery.run_id], cursor.selection)
