"""Copies the rows of successful attempts to the output, exactly once."""

import asyncio
from dataclasses import dataclass

from .. import clock
from ..api import datasets
from ..api.client import PAGE_BYTES, ApiError
from ..core.state import Delivery
from .context import Job

READS_AT_ONCE = 8


@dataclass
class _Cursor:
    """What need not outlive this process about a delivery."""

    due_at: float = 0
    row_bytes: int = 0
    final_count: int | None = None


class Courier:
    """The output's only writer. Each push is recorded before it is sent, so that a successor can see if it landed."""

    def __init__(self, job: Job) -> None:
        self._job, self._output = job, job.checkpoint.output
        self._cursors: dict[int, _Cursor] = {}
        self.wake = asyncio.Event()

    async def run(self) -> None:
        job, output = self._job, self._output
        if output.settles_at:
            await clock.sleep_until(output.settles_at)
            output.rows_before = output.length = await datasets.count(job.api, output.dataset_id)
            output.settles_at = None
        if output.pushing:
            await self._finish_push()
        while True:
            now = clock.now()
            cursors = [(self._cursors.setdefault(each.start, _Cursor()), each) for each in job.state.deliveries]
            cursors.sort(key=lambda pair: pair[0].due_at)
            if due := [pair for pair in cursors[:READS_AT_ONCE] if pair[0].due_at <= now]:
                pages = await asyncio.gather(*(self._read(*pair, PAGE_BYTES // len(due)) for pair in due))
                await self._push([(delivery, page) for (_, delivery), page in zip(due, pages, strict=True) if page])
            else:
                await clock.wait_for(self.wake, cursors[0][0].due_at - now if cursors else 3600)

    async def _read(self, cursor: _Cursor, delivery: Delivery, most_bytes: int) -> list[bytes]:
        """The next rows. The delivery is closed once its dataset has settled and they have all been copied."""
        job, api = self._job, self._job.api
        if not delivery.dataset_id:
            self._close(delivery)
            return []
        settles_at = delivery.ended_at + api.settle_secs
        limit = min(max(1, most_bytes // cursor.row_bytes), datasets.PAGE_ROWS_MAX) if cursor.row_bytes else 1000
        try:
            if cursor.final_count is None and clock.now() >= settles_at:
                cursor.final_count = await api.count(delivery.dataset_id)
            rows = await api.read(delivery.dataset_id, delivery.rows_copied, limit, most_bytes)
        except ApiError as error:
            if error.status != 404:
                raise
            reason = f'The dataset of run {delivery.run_id} was deleted after {delivery.rows_copied} rows were copied.'
            job.history.note({'runId': delivery.run_id, 'outcome': 'failed', 'reason': reason})
            job.scheduler.rows_lost(delivery)
            self._forget(delivery)
            return []
        if rows:
            cursor.row_bytes = sum(map(len, rows)) // len(rows)
        elif cursor.final_count is None:
            looks_whole = delivery.rows_copied >= (delivery.stop - delivery.start) * (job.rows_per_item() or 1)
            pause_secs = datasets.read_pause_secs(delivery.dataset_id, delivery.ended_at)
            cursor.due_at = settles_at if looks_whole else min(settles_at, clock.now() + pause_secs)
        elif delivery.rows_copied < cursor.final_count:
            since = max(delivery.ended_at, job.began_at)
            cursor.due_at = clock.now() + datasets.read_pause_secs(delivery.dataset_id, since)
        else:
            self._close(delivery)
        return rows

    def _close(self, delivery: Delivery) -> None:
        job = self._job
        if delivery.run_id:
            job.history.note({'runId': delivery.run_id, 'rows': delivery.rows_copied})
        job.discard_dataset(delivery.dataset_id)
        job.scheduler.delivered(delivery)
        self._forget(delivery)

    def _forget(self, delivery: Delivery) -> None:
        del self._cursors[delivery.start]
        self._job.changed.set()

    async def _push(self, pages: list[tuple[Delivery, list[bytes]]]) -> None:
        """Push as many of the pages as fit together. The others are read again."""
        while len(pages) > 1 and sum(len(row) + 1 for _, page in pages for row in page) > PAGE_BYTES:
            pages.pop()
        if pages:
            self._output.pushing = {delivery.run_id: len(page) for delivery, page in pages}
            await self._job.saver.save()
            await self._append([row for _, page in pages for row in page], in_doubt=False)

    async def _finish_push(self) -> None:
        rows: list[bytes] = []
        for delivery, count in self._being_pushed():
            first = delivery.rows_copied
            async for page in datasets.pages(self._job.api, delivery.dataset_id or '', first, first + count):
                rows += page
        await self._append(rows, in_doubt=True)

    async def _append(self, rows: list[bytes], *, in_doubt: bool) -> None:
        output = self._output
        output.length = await datasets.append(self._job.api, output.dataset_id, output.length, rows, in_doubt=in_doubt)
        output.rows += len(rows)
        for delivery, count in self._being_pushed():
            delivery.rows_copied += count
        output.pushing = {}

    def _being_pushed(self) -> list[tuple[Delivery, int]]:
        deliveries = {delivery.run_id: delivery for delivery in self._job.state.deliveries}
        return [(deliveries[run_id], count) for run_id, count in self._output.pushing.items()]
