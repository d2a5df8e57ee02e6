"""Brings the rows of the runs to the output, and then deletes their datasets."""

import asyncio
from collections.abc import Iterator

from ... import clock
from ...apify_api.client import if_found
from ...environment import JobEnvironment
from ..header import Push
from ..job import Job, Work
from .link_follower import LinkFollower
from .matcher import Matcher
from .output_writer import OutputWriter
from .receipt_monitor import ReceiptMonitor
from .row_filter import Batch
from .run_copier import RunCopier

DELETES_AT_ONCE = 20
PAUSE_SECS_MIN = 5
PAUSE_SECS_MAX = 60
PAUSE_SHARE = 0.05


class Deliverer:
    """Rows with receipts are delivered while their run is live, and others once it has ended."""

    def __init__(self, job: Job, env: JobEnvironment, *, matches_rows: bool, skips_done: bool) -> None:
        self._job = job
        self.matcher = Matcher(job, is_wanted=matches_rows)
        self.links = LinkFollower(job, env.files, skips_done=skips_done)
        self._writer = OutputWriter(job, self.links, env.files, skips_done=skips_done)
        self._copier = RunCopier(job, self.matcher, self._writer)
        self.receipts = ReceiptMonitor(job, self.matcher, self.links, self._writer, is_local=env.worker.is_local)
        self.wake = self._copier.wake

    async def run(self) -> None:
        if self._job.rules.exactly_once:
            await self._writer.recover(self._pick_again)
            await self._copier.run()

    def background_tasks(self) -> Iterator[Work]:
        if self._job.rules.exactly_once:
            yield self.receipts.keep_pushing()
        yield self._keep_trash_empty()

    async def empty_trash(self) -> None:
        """Save the job, and delete the datasets that it no longer needs. With `itemsField` they are the runs' own."""
        job, trash = self._job, self._job.state.trash
        count = len(trash)
        await job.saver.save()
        while batch := trash[: min(count, DELETES_AT_ONCE)]:
            wanted = job.store.attempts.kept_dataset_ids if job.input_mode.reads_datasets else batch
            await asyncio.gather(*(job.api.delete_dataset(each) for each in batch if each not in wanted))
            del trash[: len(batch)]
            count -= len(batch)

    async def _keep_trash_empty(self) -> None:
        """Empty the trash now and then, which also keeps the checkpoint current between starts and pushes."""
        began_at = clock.now()
        while True:
            await asyncio.sleep(min(max(PAUSE_SECS_MIN, PAUSE_SHARE * (clock.now() - began_at)), PAUSE_SECS_MAX))
            if self._job.state.trash or self._job.saver.has_unsaved_changes:
                await self.empty_trash()

    async def _pick_again(self, run_id: str, push: Push) -> Batch | None:
        if delivery := self._job.state.deliveries.get(run_id):
            return await if_found(self._copier.pick_again(delivery, push))
        return await self.receipts.pick_again(run_id, push)
