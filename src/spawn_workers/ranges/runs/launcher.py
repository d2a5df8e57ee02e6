"""Starts runs.

The API cannot make a start idempotent. So the intent is recorded first, the request is sent once, and if its reply is
lost the job looks for the run before it sends another.
"""

import asyncio
import base64
from contextlib import nullcontext

from ... import clock
from ...apify_api.bodies import to_json
from ...apify_api.client import ApiError
from ...apify_api.runs import Json, Run
from ...settings import WorkerOptions
from ..core.evidence import Ending
from ..core.work import Attempt, Range
from ..input_mode import RunInput
from ..job import Job
from .idempotency_keys import idempotency_key_of
from .lost_runs import LARGE_INPUTS_AT_ONCE, LostRunFinder

NO_MEMORY = 'actor-memory-limit-exceeded'
NO_CAPACITY = {NO_MEMORY, 'concurrent-runs-limit-exceeded'}
LARGE_INPUT_ITEMS = 300
STARTS_PER_SEC_MAX = 300
NEW_DATASETS_PER_SEC_MAX = 50


class Launcher:
    """Turns an attempt into a run, or tells the core that none came of it."""

    def __init__(self, job: Job, options: WorkerOptions, timeout_at: float | None) -> None:
        self._job, self._api, self._core, self._input_mode = job, job.api, job.core, job.input_mode
        self._options, self._timeout_at, self._lost_runs = options, timeout_at, LostRunFinder(job)
        per_minute = job.rules.max_starts_per_minute
        self._starts = clock.Throttle(1, 60 / per_minute) if per_minute else clock.Throttle(STARTS_PER_SEC_MAX)
        self._new_datasets = clock.Throttle(NEW_DATASETS_PER_SEC_MAX)
        self._large_inputs = asyncio.Semaphore(LARGE_INPUTS_AT_ONCE)

    async def launch(self, range_: Range, attempt: Attempt) -> Run | Ending | None:
        """Return the attempt's run, or how it failed without one. None if the start was cancelled or put off."""
        try:
            # Only a few inputs of megabytes are held in memory at once.
            is_large = not self._input_mode.reads_datasets and range_.size > LARGE_INPUT_ITEMS
            async with self._large_inputs if is_large else nullcontext():
                return await self._send(range_, attempt)
        except ApiError as error:
            if attempt.stage == 'sent' and error.may_have_succeeded:
                return await self.recover(range_, attempt)
            if attempt.stage == 'sent' and self._input_mode.is_about_items(error):
                return Ending('FAILED', 0, f'The worker refused its items: {error}')
            if error.status == 429 or error.kind in NO_CAPACITY:
                self._core.refuse(range_, clock.now(), lacks_memory=error.kind == NO_MEMORY)
            else:
                self._core.stop('error', f'A worker could not be started: {error}')
                self._core.cancel(range_, clock.now())
            return None

    async def recover(self, range_: Range, attempt: Attempt) -> Run | None:
        """Return the run of an attempt that an earlier process made, or whose start got no answer."""
        if attempt.run_id:
            return await self._api.run(attempt.run_id) or Run.parse({'id': attempt.run_id})

        async def expected_input() -> bytes:
            return (await self._input(range_, attempt, attempt.dataset_id)).body

        key, is_sent = self._idempotency_key(attempt), attempt.stage == 'sent'
        if is_sent and (run := await self._lost_runs.find(key, attempt.began_at, expected_input)):
            return await self._adopt(attempt, run)
        self._core.cancel(range_, clock.now())
        return None

    def cap_usd(self, attempt: Attempt) -> float | None:
        """Return the lowest of the cost limits on a run."""
        user_cap_usd = self._options.max_total_charge_usd or self._job.header.worker.task_cap_usd
        return min(filter(None, (user_cap_usd, attempt.cost_cap_usd)), default=None)

    async def _send(self, range_: Range, attempt: Attempt) -> Run | Ending | None:
        job, dataset_id = self._job, None
        if self._input_mode.reads_datasets and (job.rules.exactly_once or range_.is_probe):
            await self._new_datasets.wait()
            dataset_id = await self._api.create_dataset()
        given = await self._input(range_, attempt, dataset_id)
        if (size := max(1, given.size)) < range_.size:  # No more items fit in a worker's input.
            job.state.put_back(range_.ids.part(size))
            range_.ids = range_.ids.part(0, size)
        if not given.size:
            return Ending('FAILED', 0, "The item is too large for a worker's input.")
        attempt.stage, attempt.began_at = 'sent', clock.now()
        attempt.dataset_id, attempt.source, attempt.blank = dataset_id, given.source, given.blank
        attempt.ends_with_job = self._timeout_secs() not in (None, job.rules.worker_timeout_secs)
        if given.body and not attempt.abort:
            await job.saver.save()
            await self._starts.wait()
        if attempt.abort or not given.body:
            job.core.cancel(range_, clock.now(), is_blank=not given.body)
            return None
        sent_at, key = clock.now(), self._idempotency_key(attempt)
        run = await self._api.start(job.header.worker.path, given.body, self._run_options(attempt), key)
        attempt.began_at = sent_at
        return await self._adopt(attempt, run)

    async def _adopt(self, attempt: Attempt, run: Run) -> Run:
        self._lost_runs.add_own(run)
        attempt.dataset_id = attempt.dataset_id if self._input_mode.reads_datasets else run.dataset_id
        self._core.start(attempt, run.id, run.limit_mbytes)
        if self._job.saver.is_free:
            await self._job.saver.save()
        return run

    def _idempotency_key(self, attempt: Attempt) -> str:
        return idempotency_key_of(self._job.header.job_id, attempt.key)

    async def _input(self, range_: Range, attempt: Attempt, dataset_id: str | None) -> RunInput:
        return await self._input_mode.run_input(
            self._job.items,
            range_,
            attempt,
            output_id=dataset_id or self._job.header.output.dataset_id,
            idempotency_key=self._idempotency_key(attempt),
            skip=self._job.store.skip,
        )

    def _timeout_secs(self) -> int | None:
        """Return a run's timeout. A job that times out cannot abort its workers, so none may outlive it."""
        rules = self._job.rules
        if self._options.timeout_secs is not None or not rules.waits_for_runs or not self._timeout_at:
            return self._options.timeout_secs
        left_secs = max(1, int(self._timeout_at - clock.now()))
        return min(rules.worker_timeout_secs or left_secs, left_secs)

    def _run_options(self, attempt: Attempt) -> Json:
        options, rules = self._options, self._job.rules
        cap_usd = self.cap_usd(attempt) if attempt.cost_cap_usd else options.max_total_charge_usd
        return {
            'build': self._job.header.worker.build,
            'memory': attempt.raised_mbytes or (options.memory_mbytes and rules.memory_mbytes),
            'timeout': self._timeout_secs(),
            'maxItems': options.max_items,
            'maxTotalChargeUsd': f'{max(cap_usd, 1e-6):.6f}' if cap_usd else None,
            'webhooks': base64.b64encode(to_json(options.webhooks)).decode() if options.webhooks else None,
            'restartOnError': False if rules.exactly_once else None,  # A restart would keep the rows so far.
        }
