"""Runs the job's loop: asks the core for commands, carries them out, and tells the core the results."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from .. import clock
from ..apify_api.account import AccountLimits
from ..apify_api.client import ApiError, if_found
from ..environment import JobEnvironment
from ..errors import JobError
from ..reports.publishing import best_effort
from ..reports.records import Summary
from ..settings import Settings
from .checkpoint import Checkpoint, Saver
from .core.events import AbortRun, FieldFound, ReceiptsSeen, StartRun, StopAsked, Tick, WakeAt
from .core.scheduler import Scheduler
from .delivery.link_follower import LinkFollower
from .delivery.matcher import Matcher
from .delivery.output_writer import OutputWriter
from .delivery.receipt_monitor import ReceiptMonitor
from .delivery.row_filter import Batch
from .delivery.run_copier import RunCopier
from .delivery.trash import Trash
from .dispatcher import Dispatcher
from .handover import handover_for
from .header import Push
from .job_list import JobList
from .list_count import settle_count
from .planning.plan import make_rules
from .reporting import closing
from .reporting.log_monitor import LogMonitor
from .reporting.memory_monitor import MemoryMonitor
from .reporting.missing_items import MissingItems
from .reporting.publisher import Publisher
from .reporting.snapshot import Snapshot
from .runs.account_monitor import AccountMonitor
from .runs.attempts import Attempts
from .runs.examiner import Examiner
from .runs.launcher import Launcher
from .runs.live_run import LiveRun
from .runs.poller import Poller
from .runs.run_store import RunStore
from .runs.trace import Trace

SAVE_BEFORE_ABORT_SECS = 2

_CANNOT_ABORT = (
    'This run may not abort its workers, so those that it wanted to stop run on, and are paid for. '
    'Abort them in the Console, and give spawn-workers full permissions.'
)

Work = Coroutine[Any, Any, None]
logger = logging.getLogger(__name__)


class Coordinator:
    """Runs a job for as long as this process lives. Each attempt has a task of its own."""

    def __init__(self, env: JobEnvironment, settings: Settings, checkpoint: Checkpoint, *, is_resumed: bool) -> None:
        api, header = env.api, checkpoint.header
        self._env, self._settings, self._checkpoint = env, settings, checkpoint
        self._rules = rules = make_rules(env, settings, header.worker, header.items)
        self._saver = saver = Saver(env.records, checkpoint)
        self._handover = handover = handover_for(settings, header.worker, header.items)
        self._trash = Trash(api, checkpoint, saver, owns_datasets=handover.reads_datasets)
        self.core = core = Dispatcher(Scheduler(checkpoint.state, rules, clock.now()), self._trash.add)
        self.job_list = job_list = JobList(api, header.items, checkpoint.store, is_resumed=is_resumed)
        max_rows = settings.worker_options.max_items or header.worker.task_max_items
        matcher = Matcher(api, core, job_list, handover, settings)
        self._is_resumed = is_resumed
        self._follower = follower = LinkFollower(env, settings, checkpoint, core, job_list)
        self._writer = writer = OutputWriter(env, settings, checkpoint, saver, core, matcher, follower)
        self._copier = RunCopier(api, checkpoint, core, matcher, writer)
        self._receipts = receipts = ReceiptMonitor(env, header, core, matcher, writer)
        self._poller = poller = Poller(
            api, core, matcher, receipts, settings.memory_sample_secs, checkpoint.rows_per_item
        )
        launcher = Launcher(env, settings, checkpoint, saver, core, job_list, handover)
        examiner = Examiner(api, core, matcher, receipts, max_rows, checkpoint.rows_per_item)
        self._missing = MissingItems(api, checkpoint, job_list)
        store, link = RunStore(api), env.display.run_link
        self._attempts = Attempts(core, job_list, launcher, poller, store, examiner, link)
        self._account = AccountMonitor(api, core, env.own_run.memory_mbytes)
        self._memory = MemoryMonitor(env, settings.leak_threshold_mb_per_1k, core, poller.live)
        self._logs = LogMonitor(env, checkpoint, poller.live)
        self._first_rows: list[bytes] = []
        self._publisher = Publisher(env, saver, self._snapshot, self._refresh)
        self._group = asyncio.TaskGroup()
        self._awaited: set[asyncio.Task[None]] = set()
        self._writing: asyncio.Task[None]
        self._may_abort = True

    @asynccontextmanager
    async def launch_workers(self, account: AccountLimits | None) -> AsyncIterator[None]:
        """Start the first workers, or reattach to those of an earlier process, and follow them during the block."""
        if self._env.before_first_start and (warning := await self._env.before_first_start()):
            self._checkpoint.header.warnings['host'] = warning
        if account:
            self._account.tell(account)
        if (field := self._settings.named_match_field) and not self._rules.empty_dataset:
            self.core.tell(FieldFound(field))
        if (
            self._checkpoint.header.worker.batches_receipts
            and self._rules.exactly_once
            and not self._rules.empty_dataset
        ):
            self.core.tell(ReceiptsSeen())
        if not self._is_resumed:
            await self._follower.take_up_open_links()
        try:
            async with self._group:
                self._writing = self._spawn(self._deliver_rows())
                background = [self._writing, *map(self._spawn, self._background_work())]
                self._await(settle_count(self._env.api, self._checkpoint.header.items, self.core))
                self._reattach()
                self._run_commands()
                yield
                for task in [*background, *self._awaited]:
                    task.cancel()
        except ExceptionGroup as errors:
            raise _first(errors) from None

    async def wait_for_workers(self) -> None:
        """Keep workers going until every item is accounted for, or the job has stopped and its workers with it."""
        core, state = self.core, self.core.state
        while True:
            wake_at = self._run_commands()
            if not (self._is_winding_down() if state.stop else core.scheduler.has_work):
                return
            await clock.wait_for(core.changed, wake_at - clock.now())

    async def write_summary_and_memory_reports(self) -> Summary:
        """Write the final records. Each run's own memory report was written when it ended."""
        await self._close()
        self._memory.assess()
        summary = await self._publisher.publish(is_final=True)
        with best_effort('The last checkpoint'):
            await self._trash.empty()
            self._checkpoint.header.has_ended = True
            await self._saver.save()
        return summary

    # The loop

    def _is_winding_down(self) -> bool:
        """Return whether a job that has stopped still waits for its runs to end, or for their rows to be delivered."""
        waits_for_runs = self._awaited and (self._may_abort or not self._is_cut_short())
        return bool(waits_for_runs or (self.core.state.due_deliveries() and not self._writing.done()))

    def _background_work(self) -> Iterator[Work]:
        """Yield the background tasks that last as long as the job."""
        yield self._await_stop_request()
        yield self.job_list.copy(ahead=not self._rules.max_cost_usd)
        if self._env.folder and self._rules.waits_for_runs:  # There, `item` needs no API.
            yield self.job_list.fill()
        yield self._account.follow_room()
        if self._rules.max_cost_usd or self._rules.pricing.per_result:
            yield self._account.settle_costs()
        if self._rules.exactly_once:
            yield self._receipts.keep_pushing(self._poller.live)
        yield self._trash.keep_empty()
        yield self._memory.watch(self._report_live_run)
        yield self._logs.watch()
        yield self._publisher.keep_status(self._is_cut_short)
        yield self._publisher.keep_records()
        if self._handover.reads_datasets:
            yield self._check_first_success()

    def _run_commands(self) -> float:
        """Carry out what the core decides now, and return when to ask it again."""
        wake_at = clock.now() + 1
        with self._guard():
            for command in self.core.tell(Tick()):
                match command:
                    case StartRun():
                        self._await(self._run_attempt(command.worker_id, is_new=True))
                    case AbortRun():
                        self._spawn(self._abort(command.run_id))
                    case WakeAt():
                        wake_at = command.at
        if self.core.state.deliveries:
            self._copier.wake.set()
        return wake_at

    def _reattach(self) -> None:
        for range_, _ in self.core.state.running():
            self._await(self._run_attempt(range_.id, is_new=False))
        for record in self._checkpoint.attempts.records.values():
            if record.status and record.outcome and not record.has_memory_report:
                self._report(self._memory.report_ended(record, Trace(), {}))

    # Tasks

    def _spawn(self, work: Work) -> asyncio.Task[None]:
        async def guarded() -> None:
            with self._guard():
                await work
            self.core.changed.set()

        task = self._group.create_task(guarded())
        task.add_done_callback(lambda _: work.close())
        return task

    def _await(self, work: Work) -> None:
        """Start a task that the job waits for even while it is stopping."""
        task = self._spawn(work)
        self._awaited.add(task)
        task.add_done_callback(self._awaited.discard)
        task.add_done_callback(lambda _: self.core.changed.set())

    def _report(self, work: Work) -> None:
        async def write() -> None:
            with best_effort('A memory report'):
                await work

        self._spawn(write()).add_done_callback(lambda _: work.close())

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Turn any error into an orderly stop, since workers that nobody watches cost money."""
        try:
            yield
        except* (JobError, OSError) as errors:
            self.core.tell(StopAsked('error', str(_first(errors))))
        except* sqlite3.Error:  # The job's state may have been rolled back, so it ends as if killed.
            raise
        except* Exception as errors:
            logger.exception('A fault in spawn-workers.')
            self.core.tell(StopAsked('error', f'A fault in spawn-workers stopped the job: {_first(errors)!r}'))

    # What the tasks do

    async def _run_attempt(self, worker_id: int, *, is_new: bool) -> None:
        attempt = self.core.state.ranges[worker_id].attempt
        try:
            ended = await self._attempts.run_attempt(worker_id, is_new=is_new)
        except Exception:
            if attempt and attempt.run_id:
                self._spawn(self._abort(attempt.run_id))
            raise
        if ended:
            live, stored = ended
            self._report(self._memory.report_ended(live.record, live.trace, stored.probe))

    async def _deliver_rows(self) -> None:
        if self._rules.exactly_once:
            await self._writer.recover(self._pick_again)
            await self._copier.run()

    async def _pick_again(self, run_id: str, push: Push) -> Batch | None:
        if delivery := self.core.state.deliveries.get(run_id):
            return await if_found(self._copier.pick_again(delivery, push))
        return await self._receipts.pick_again(run_id, push)

    def _report_live_run(self, live: LiveRun) -> None:
        self._report(self._memory.write_report(live.record, live.trace.curves(), live.trace))

    async def _abort(self, run_id: str) -> None:
        """Abort a run. Unless time is short, the reason is stored first, so that a successor knows it."""
        stop = self.core.state.stop
        if not (stop and stop.reason in ('user', 'timeout', 'error')):
            await asyncio.wait([self._spawn(self._saver.save())], timeout=SAVE_BEFORE_ABORT_SECS)
        try:
            await self._env.api.abort(run_id)
        except ApiError as error:
            if not error.is_forbidden:
                raise
            self._may_abort, self._checkpoint.header.warnings['abort'] = False, _CANNOT_ABORT

    async def _await_stop_request(self) -> None:
        await self._env.stop_requested.wait()
        self.core.tell(StopAsked('user', 'The job was aborted.'))

    async def _check_first_success(self) -> None:
        while self.core.state.health.stage == 'unproven':  # noqa: ASYNC110
            await asyncio.sleep(5)
        await asyncio.sleep(self._env.api.settle_secs)
        await closing.check_default_dataset(self._env.api, self._checkpoint)

    async def _close(self) -> None:
        api, checkpoint, rules, stop = self._env.api, self._checkpoint, self._rules, self.core.state.stop
        if not (rules.waits_for_runs or stop):
            return
        settles_at = clock.now() + api.settle_secs
        try:
            await self._missing.copy(requires_rows=rules.require_rows)
            if self._env.folder:
                await self.job_list.fill()
            if not rules.exactly_once:
                await closing.count_shared_rows(api, checkpoint, settles_at)
            if self._handover.reads_datasets:
                await closing.check_default_dataset(api, checkpoint)
            await closing.explain_empty_output(api, checkpoint)
            if rules.pricing.per_result and not self._is_cut_short():
                await self._account.settle_costs(until_none=True)
            await closing.read_final_costs(api, checkpoint)
        except* (JobError, OSError) as errors:
            warning = f'The failed items, the row count or the costs may be incomplete: {_first(errors)}'
            if not (stop and stop.message == str(_first(errors))):
                checkpoint.header.warnings['closing'] = warning

    # Reports

    def _is_cut_short(self) -> bool:
        """Return whether the process is about to be killed, perhaps before it can write its last summary."""
        stop = self.core.state.stop
        return bool(stop and stop.reason in ('user', 'timeout') and not (self._poller.live and self._may_abort))

    async def _refresh(self, *, is_final: bool) -> None:
        if not self._rules.exactly_once and self.core.scheduler.has_work and self._checkpoint.attempts.records:
            await closing.count_shared_rows(self._env.api, self._checkpoint)
        await self._missing.read_names(self._snapshot())
        await self._missing.count_hosts(self._snapshot(), is_final=is_final)
        if not self._is_cut_short():
            self._first_rows = await closing.read_first_rows(self._env.api, self._checkpoint, self._first_rows)

    def _snapshot(self) -> Snapshot:
        scheduler, header, now = self.core.scheduler, self._checkpoint.header, clock.now()
        snapshot = Snapshot(
            now=now,
            slept_secs=clock.wall() - now,
            env=self._env,
            settings=self._settings,
            rules=self._rules,
            checkpoint=self._checkpoint,
            rows_target=self._env.worker.rows_target or self._handover.rows_target,
            secs_left=scheduler.secs_left(now),
            obstacle=scheduler.obstacle,
            still_runs=scheduler.still_runs(),
            is_cut_short=self._is_cut_short(),
            finding=self._memory.finding,
            curves=self._memory.curves,
            logged_errors=self._logs.errors(),
            hosts=self._missing.hosts,
            first_rows=self._first_rows,
        )
        header.items_finished, header.items_done = snapshot.items_tried, max(header.items_done, snapshot.items_done)
        return snapshot


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
