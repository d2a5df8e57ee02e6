"""Runs the job's loop: asks the core what to do, and has each run and each background duty carried out by a task."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from .. import clock
from ..apify_api.account import AccountLimits
from ..apify_api.client import ApiError
from ..environment import JobEnvironment
from ..errors import JobError
from ..reports.publishing import best_effort
from ..reports.records import Summary
from ..settings import Settings
from .core.work import Range
from .delivery.deliverer import Deliverer
from .job import Job, Work
from .reporting.reporter import Reporter
from .runs.account_monitor import AccountMonitor
from .runs.attempts import Attempts

SAVE_BEFORE_ABORT_SECS = 2

WriteResult = Callable[[Summary], Awaitable[Summary]]
"""Gets the last summary once the job has been saved, and returns it, or one that claims less."""

_CANNOT_ABORT = (
    'This run may not abort its workers, so those that it wanted to stop run on, and are paid for. '
    'Abort them in the Console, and give spawn-workers full permissions.'
)

logger = logging.getLogger(__name__)


class Coordinator:
    """Runs a job for as long as this process lives."""

    def __init__(self, job: Job, env: JobEnvironment, settings: Settings) -> None:
        self.job, self._env = job, env
        self._account = AccountMonitor(job, env.own_run.memory_mbytes)
        self._deliverer = Deliverer(job, env, matches_rows=settings.matches_rows, skips_done=settings.skip_done)
        self._attempts = Attempts(job, self._deliverer, env, settings.worker_options, settings.memory_sample_secs)
        self._reporter = Reporter(job, env, settings)
        self._group = asyncio.TaskGroup()
        self._awaited: set[asyncio.Task[None]] = set()
        self._delivering: asyncio.Task[None]

    @asynccontextmanager
    async def launch_workers(self, account: AccountLimits | None) -> AsyncIterator[None]:
        """Start the first workers, or reattach to those of an earlier process, and follow them during the block."""
        job = self.job
        if self._env.before_first_start and (warning := await self._env.before_first_start()):
            job.header.warnings['host'] = warning
        if account:
            self._account.update_core(account)
        await self._deliverer.links.add_frontier_links()
        try:
            async with self._group:
                self._delivering = self._spawn(self._deliverer.run())
                background_tasks = [self._delivering, *map(self._spawn, self._background_tasks())]
                self._spawn(self._reporter.memory.catch_up())
                self._spawn_awaited(job.settle_count())
                for range_, _ in job.state.running():
                    self._spawn_awaited(self._run_attempt(range_, is_new=False))
                self._carry_out_commands()
                yield
                for task in [*background_tasks, *self._awaited]:
                    task.cancel()
        except ExceptionGroup as errors:
            raise _first_error(errors) from None

    async def wait_for_workers(self) -> None:
        """Keep workers going until every item is accounted for, or the job has stopped and its workers with it."""
        while True:
            wake_at = self._carry_out_commands()
            if not (self._is_winding_down() if self.job.state.stop else self.job.core.has_work):
                return
            await clock.wait_for(self.job.changed, wake_at - clock.now())

    async def write_summary_and_memory_reports(self, write_result: WriteResult | None) -> Summary:
        """Write the final records. Each run's own memory report was written when it ended."""
        job, stop = self.job, self.job.state.stop
        try:
            if job.rules.waits_for_runs or stop:
                await self._reporter.close(self._account)
        except* (JobError, OSError) as errors:
            warning = f'The failed items, the row count or the costs may be incomplete: {_first_error(errors)}'
            if not (stop and stop.message == str(_first_error(errors))):
                job.header.warnings['closing'] = warning
        summary = await self._reporter.publish(is_final=True)
        with best_effort('The last checkpoint'):
            await self._deliverer.empty_trash()
            job.header.has_ended = True
            await job.saver.save()
        if write_result and (amended := await write_result(summary)) is not summary:
            return await self._reporter.publish(is_final=True, amended=amended)
        return summary

    def _is_winding_down(self) -> bool:
        """Return whether a job that has stopped still waits for its runs to end, or for their rows to be delivered."""
        waits_for_runs = self._awaited and (self.job.may_abort or not self.job.is_cut_short)
        return bool(waits_for_runs or (self.job.state.due_deliveries() and not self._delivering.done()))

    def _background_tasks(self) -> Iterator[Work]:
        """Yield the work that lasts as long as the job."""
        job = self.job
        yield self._await_stop_request()
        yield job.items.copy(ahead=not job.rules.max_cost_usd)
        if self._env.folder and job.rules.waits_for_runs:  # There, `item` needs no API.
            yield job.items.fill()
        for part in (self._account, self._deliverer, self._reporter):
            yield from part.background_tasks()

    def _carry_out_commands(self) -> float:
        """Carry out what the core decides now, and return when to ask it again."""
        wake_at = clock.now() + 1
        with self._guard():
            starts, aborts, wake_at = self.job.core.decide(clock.now())
            for range_ in starts:
                self._spawn_awaited(self._run_attempt(range_, is_new=True))
            for run_id in aborts:
                self._spawn(self._abort(run_id))
        if self.job.state.deliveries:
            self._deliverer.wake.set()
        return wake_at

    # Tasks

    def _spawn(self, work: Work) -> asyncio.Task[None]:
        async def guarded() -> None:
            with self._guard():
                await work
            self.job.changed.set()

        task = self._group.create_task(guarded())
        task.add_done_callback(lambda _: work.close())
        return task

    def _spawn_awaited(self, work: Work) -> None:
        """Start a task that the job waits for even while it is stopping."""
        task = self._spawn(work)
        self._awaited.add(task)
        task.add_done_callback(self._awaited.discard)
        task.add_done_callback(lambda _: self.job.changed.set())

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Turn any error into an orderly stop, since workers that nobody watches cost money."""
        try:
            yield
        except* (JobError, OSError) as errors:
            self.job.core.stop('error', str(_first_error(errors)))
        except* sqlite3.Error:  # The job's state may have been rolled back, so it ends as if killed.
            raise
        except* Exception as errors:
            logger.exception('A fault in spawn-workers.')
            self.job.core.stop('error', f'A fault in spawn-workers stopped the job: {_first_error(errors)!r}')

    async def _run_attempt(self, range_: Range, *, is_new: bool) -> None:
        attempt = range_.attempt
        try:
            live = await self._attempts.run(range_, is_new=is_new)
        except Exception:
            if attempt and attempt.run_id:
                self._spawn(self._abort(attempt.run_id))
            raise
        if live:
            self._spawn(self._reporter.memory.report_ended(live.record, live.trace, live.stored.probe))

    async def _abort(self, run_id: str) -> None:
        """Abort a run. Unless time is short, the reason is stored first, so that a successor knows it."""
        job, stop = self.job, self.job.state.stop
        if not (stop and stop.reason in ('user', 'timeout', 'error')):
            await asyncio.wait([self._spawn(job.saver.save())], timeout=SAVE_BEFORE_ABORT_SECS)
        try:
            await job.api.abort(run_id)
        except ApiError as error:
            if not error.is_forbidden:
                raise
            job.may_abort, job.header.warnings['abort'] = False, _CANNOT_ABORT

    async def _await_stop_request(self) -> None:
        await self._env.stop_requested.wait()
        self.job.core.stop('user', 'The job was aborted.')


def _first_error(error: BaseException) -> BaseException:
    return _first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
