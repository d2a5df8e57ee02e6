"""Appends rows to the output, exactly once."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from ... import clock
from ...apify_api import datasets
from ...environment import UserFiles
from ...errors import JobError
from ...results.earlier_result import earlier_rows
from ...rows.fields import record_rows
from ...rows.names import has_fields
from ..header import Push
from ..job import Job
from .link_follower import LinkFollower
from .output_index import address_of
from .row_filter import Batch, RowFilter

READS_AT_ONCE = 8
"""How many runs are read together for one push."""


class OutputWriter:
    """Writes all rows to the output. Each push is recorded first, so that a later process can see if it landed."""

    def __init__(self, job: Job, follower: LinkFollower, files: UserFiles, *, skips_done: bool) -> None:
        self._job, self._api, self._output = job, job.api, job.header.output
        self._follower, self._files, self._skips_done = follower, files, skips_done
        self.filter = RowFilter(self._output, job.store)
        self._began_at = clock.now()
        self._lock, self._is_length_known = asyncio.Lock(), True

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """Keep other pushes out during the block.

        Once one has failed, the output's length is unknown, so none may follow.
        """
        async with self._lock:
            if not self._is_length_known:
                raise JobError('The output could not be written.')
            self._is_length_known = False
            yield
            self._is_length_known = True

    # After a restart

    async def recover(self, pick_again: Callable[[str, Push], Awaitable[Batch | None]]) -> None:
        """Index what the output holds, and finish the push that an earlier process may have left.

        This must begin before any other push is asked for. `pick_again` returns a run's part of that push, or None
        if the run's dataset has been deleted.
        """
        async with self.exclusive():
            await self._index_output()
            if parts := {run_id: await pick_again(run_id, push) for run_id, push in self._output.pushing.items()}:
                await self._finish_push(parts)

    async def _index_output(self) -> None:
        api, output, field = self._api, self._output, self._job.state.capabilities.match_field
        sorter, policy = self._job.store.sorter, self._job.store.policy
        if output.settles_at:
            await clock.sleep_until(output.settles_at)
            output.rows_before = output.length = await datasets.count(api, output.dataset_id)
            output.settles_at = None
        sorter.forget_unique_rows()  # Those of an unconfirmed push may not be in the output.
        has_written = output.rows or output.pushing
        if (has_written and (field or policy.unique_by)) or (self._skips_done and policy.unique_by):
            await clock.sleep_until(self._began_at + api.settle_secs if has_written else 0)
            first = 0 if self._skips_done else output.rows_before
            file_rows = self._files.done_rows() if self._skips_done else iter(())
            async for rows, offset in earlier_rows(api, file_rows, output.dataset_id, first):
                results = [row for row in rows if has_fields(row, policy.required_fields or ())]
                self.filter.index.add_earlier((hash(address_of(row, field)) for row in results if field), offset)
                for row in results if policy.unique_by else ():
                    sorter.is_first(row, None)
        if self._skips_done and self._job.store.facts.done_field:
            async for rows, offset in earlier_rows(api, iter(()), output.dataset_id, stop=output.rows_before):
                self.filter.add_earlier_job(rows, offset)

    async def _finish_push(self, parts: dict[str, Batch | None]) -> None:
        api, output, has_lost_part = self._api, self._output, None in parts.values()
        length, rows = output.length, output.rows
        batches = {run_id: part for run_id, part in parts.items() if part}
        if has_lost_part:  # Only the datasets themselves can show what landed, once they have settled.
            await clock.sleep_until(self._began_at + api.settle_secs)
        await self._follow_links(batches)
        await self._append(batches, may_be_stored=True)
        if has_lost_part:
            await asyncio.sleep(api.settle_secs)
            output.length = await datasets.count(api, output.dataset_id)
            output.rows = rows + output.length - length

    # Writing

    async def _follow_links(self, batches: dict[str, Batch]) -> None:
        await self._follower.follow([links for batch in batches.values() for links in batch.links])

    async def push(self, batches: dict[str, Batch]) -> None:
        """Record and send the next rows of some runs. They must be picked and pushed within one `exclusive` block."""
        output, bodies = self._output, [body for batch in batches.values() for body in batch.results]
        output.repeated_rows += sum(batch.repeats for batch in batches.values())
        has_rejected = any(batch.rejected for batch in batches.values())
        if has_rejected and not output.rejected_dataset_id:
            output.rejected_dataset_id = await self._api.create_dataset()
        await self._follow_links(batches)
        record_rows(output.fields, bodies)
        if bodies and self._files.keep_rows:
            self._files.keep_rows(output.rows, bodies)
        output.pushing = {
            run_id: Push(
                read=batch.read, copied=len(batch.results), duplicates=batch.duplicates, rejected=len(batch.rejected)
            )
            for run_id, batch in batches.items()
        }
        if bodies or has_rejected:
            await self._job.saver.save()
        await self._append(batches, may_be_stored=False)

    async def _append(self, batches: dict[str, Batch], *, may_be_stored: bool) -> None:
        output, bodies = self._output, [body for batch in batches.values() for body in batch.results]
        if output.rejected_dataset_id and (rejected := [body for batch in batches.values() for body in batch.rejected]):
            await datasets.append(
                self._api, output.rejected_dataset_id, output.rejected_rows, rejected, may_be_stored=may_be_stored
            )
        output.length = await datasets.append(
            self._api, output.dataset_id, output.length, bodies, may_be_stored=may_be_stored
        )
        for run_id, push in output.pushing.items():
            output.rows += push.copied
            output.duplicate_rows += push.duplicates
            output.rejected_rows += push.rejected
            if delivery := self._job.state.deliveries.get(run_id):
                delivery.rows_read += push.read
                delivery.rows_copied += push.copied
            elif receipts := run_id in batches and batches[run_id].receipts:
                self._job.store.facts.repeated_pages += batches[run_id].repeated_pages
                self._job.core.take_receipts(receipts, clock.now(), read=push.read, copied=push.copied)
        output.pushing = {}
