"""Starts runs.

A start has no idempotency key. So the intent is recorded first, the request is sent once, and if its reply is lost the
job looks for the run before it sends another.
"""

import asyncio
import base64
from contextlib import nullcontext

from ... import clock
from ...apify_api.bodies import to_json
from ...apify_api.client import ApiError
from ...apify_api.runs import Json, Run
from ...environment import JobEnvironment
from ...settings import Settings
from ..checkpoint import Checkpoint, Saver
from ..core.events import Ending, NotStarted, RangeBlank, RangeShortened, RunStarted, StartPrepared, StopAsked
from ..core.state import Attempt, Range
from ..dispatcher import Dispatcher
from ..handover import Handover, RunInput
from ..job_list import JobList
from .lost_runs import LARGE_INPUTS_AT_ONCE, LostRunFinder
from .markers import marker_of

NO_MEMORY = 'actor-memory-limit-exceeded'
NO_ROOM = {NO_MEMORY, 'concurrent-runs-limit-exceeded'}
LARGE_INPUT_ITEMS = 300
STARTS_PER_SEC_MAX = 300
NEW_DATASETS_PER_SEC_MAX = 50


class Launcher:
    """Turns an attempt into a run, or tells the core that none came of it."""

    def __init__(  # noqa: PLR0913, PLR0917
        self,
        env: JobEnvironment,
        settings: Settings,
        checkpoint: Checkpoint,
        saver: Saver,
        core: Dispatcher,
        job_list: JobList,
        handover: Handover,
    ) -> None:
        self._api, self._timeout_at, self._options = env.api, env.own_run.timeout_at, settings.worker_options
        self._checkpoint, self._saver, self._core = checkpoint, saver, core
        self._job_list, self._handover = job_list, handover
        self._lost_runs = LostRunFinder(env.api, checkpoint, handover)
        per_minute = core.rules.max_starts_per_minute
        self._starts = clock.Throttle(1, 60 / per_minute) if per_minute else clock.Throttle(STARTS_PER_SEC_MAX)
        self._new_datasets = clock.Throttle(NEW_DATASETS_PER_SEC_MAX)
        self._large_inputs = asyncio.Semaphore(LARGE_INPUTS_AT_ONCE)

    async def launch(self, range_: Range, attempt: Attempt) -> Run | Ending | None:
        """Return the attempt's run, or how it failed without one. None means that the core has been told the rest."""
        try:
            # Only a few inputs of megabytes are held in memory at once.
            is_large = not self._handover.reads_datasets and range_.size > LARGE_INPUT_ITEMS
            async with self._large_inputs if is_large else nullcontext():
                return await self._send(range_, attempt)
        except ApiError as error:
            if attempt.stage == 'sent' and error.in_doubt:
                return await self.recover(range_, attempt)
            if attempt.stage == 'sent' and self._handover.is_about_items(error):
                return Ending('FAILED', 0, f'The worker refused its items: {error}')
            refused = error.status == 429 or error.kind in NO_ROOM
            if not refused:
                self._core.tell(StopAsked('error', f'A worker could not be started: {error}'))
            self._core.tell(NotStarted(range_.id, refused=refused, lacks_memory=error.kind == NO_MEMORY))
            return None

    async def recover(self, range_: Range, attempt: Attempt) -> Run | None:
        """Return the run of an attempt that an earlier process made, or whose start got no answer."""
        if attempt.run_id:
            return await self._api.run(attempt.run_id) or Run.parse({'id': attempt.run_id})

        async def expected_input() -> bytes:
            return (await self._input(range_, attempt, attempt.dataset_id)).body

        is_sent = attempt.stage == 'sent'
        if is_sent and (run := await self._lost_runs.find(self._marker(attempt), attempt.began_at, expected_input)):
            return self._adopt(range_, run, None)
        self._core.tell(NotStarted(range_.id))
        return None

    def cap_usd(self, attempt: Attempt) -> float | None:
        """Return the lowest of the cost limits on a run."""
        users_usd = self._options.max_total_charge_usd or self._checkpoint.header.worker.task_cap_usd
        return min(filter(None, (users_usd, attempt.cost_cap_usd)), default=None)

    async def _send(self, range_: Range, attempt: Attempt) -> Run | Ending | None:
        core, dataset_id = self._core, None
        if self._handover.reads_datasets and (core.rules.exactly_once or range_.is_probe):
            await self._new_datasets.wait()
            dataset_id = await self._api.create_dataset()
        given = await self._input(range_, attempt, dataset_id)
        if max(1, given.size) < range_.size:
            core.tell(RangeShortened(range_.id, max(1, given.size)))
        if not given.size:
            return Ending('FAILED', 0, "The item is too large for a worker's input.")
        ends_with_job = self._timeout_secs() not in (None, core.rules.worker_timeout_secs)
        core.tell(StartPrepared(range_.id, dataset_id, given.source, given.blank, ends_with_job))
        if not given.body:
            core.tell(RangeBlank(range_.id))
            return None
        if not attempt.abort:
            await self._saver.save()
            await self._starts.wait()
        if attempt.abort:
            core.tell(NotStarted(range_.id))
            return None
        path, sent_at = self._checkpoint.header.worker.path, clock.now()
        run = await self._api.start(path, given.body, self._run_options(attempt), self._marker(attempt))
        self._adopt(range_, run, sent_at)
        if self._saver.is_free:
            await self._saver.save()
        return run

    def _adopt(self, range_: Range, run: Run, sent_at: float | None) -> Run:
        self._lost_runs.note_own(run)
        own_dataset_id = None if self._handover.reads_datasets else run.dataset_id
        self._core.tell(RunStarted(range_.id, run.id, sent_at, run.limit_mbytes, own_dataset_id))
        return run

    def _marker(self, attempt: Attempt) -> str:
        return marker_of(self._checkpoint.header.job_id, attempt.key)

    async def _input(self, range_: Range, attempt: Attempt, dataset_id: str | None) -> RunInput:
        return await self._handover.run_input(
            self._job_list,
            range_,
            attempt,
            output_id=dataset_id or self._checkpoint.output.dataset_id,
            marker=self._marker(attempt),
            skip=self._checkpoint.store.skip,
        )

    def _timeout_secs(self) -> int | None:
        """Return a run's timeout. A job that times out cannot abort its workers, so none may outlive it."""
        rules = self._core.rules
        if self._options.timeout_secs is not None or not rules.waits_for_runs or not self._timeout_at:
            return self._options.timeout_secs
        left_secs = max(1, int(self._timeout_at - clock.now()))
        return min(rules.worker_timeout_secs or left_secs, left_secs)

    def _run_options(self, attempt: Attempt) -> Json:
        options, rules = self._options, self._core.rules
        cap_usd = self.cap_usd(attempt) if attempt.cost_cap_usd else options.max_total_charge_usd
        return {
            'build': self._checkpoint.header.worker.build,
            'memory': attempt.raised_mbytes or (options.memory_mbytes and rules.memory_mbytes),
            'timeout': self._timeout_secs(),
            'maxItems': options.max_items,
            'maxTotalChargeUsd': f'{max(cap_usd, 1e-6):.6f}' if cap_usd else None,
            'webhooks': base64.b64encode(to_json(options.webhooks)).decode() if options.webhooks else None,
            'restartOnError': False if rules.exactly_once else None,  # A restart would keep the rows so far.
        }
