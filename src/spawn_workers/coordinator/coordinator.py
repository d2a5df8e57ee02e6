"""Asks the scheduler what to do, does it, and tells it what came of that."""

import asyncio
import logging
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from .. import clock
from ..api.runs import Json, Run
from ..core.failures import Ending, Outcome
from ..core.scheduler import Abort
from ..core.state import Attempt, Range
from ..errors import JobError
from .context import Job
from .debrief import Debriefer
from .delivery import Courier
from .launcher import Launcher
from .lookout import Lookout
from .trace import Trace
from .watcher import Watched, Watcher

logger = logging.getLogger(__name__)

DOUBLES = (
    'A run ended early with shared output. The rows that it wrote stay there, and are doubled if its range is run '
    'again. Set outputMode to exactlyOnce to avoid that.'
)
_NEXT = {'retried': ' (will be retried)', 'split': ' (will be split)', 'resized': ' (will be resized to fit)'}


@contextmanager
def _harmless() -> Iterator[None]:
    """A report is not worth stopping a job for."""
    try:
        yield
    except Exception as error:
        logger.warning(f'A report could not be written: {error}', exc_info=not isinstance(error, JobError))


class Coordinator:
    """Each attempt has a task of its own, which takes it from the start to its memory report."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._launcher, self._courier = Launcher(job), Courier(job)
        self.watcher, self.debriefer = Watcher(job), Debriefer(job)
        self._lookout = Lookout(job)
        self._group = asyncio.TaskGroup()
        self._attending: set[asyncio.Task[None]] = set()

    async def run(self, reporting: Coroutine[Any, Any, None]) -> None:
        """Return when every item is done or failed, or when the job has stopped and its workers with it."""
        job, scheduler = self._job, self._job.scheduler
        async with self._group:
            courier = self._spawn(self._courier.run())
            endless = [courier, *map(self._spawn, [*self._lookout.duties(), self._empty_trash()])]
            endless.append(self._spawn(reporting, is_report=True))
            self._attend(self._lookout.count_again())
            self._reattach()
            while True:
                with self._guard():
                    self._carry_out()
                working = bool(self._attending) if job.state.stop else scheduler.has_work
                if not working and (courier.done() or not job.state.deliveries):
                    break
                await clock.wait_for(job.changed, scheduler.wake_at(clock.now()) - clock.now())
            for task in [*endless, *(self._attending if job.settings.fire_and_forget else ())]:
                task.cancel()

    def _carry_out(self) -> None:
        job = self._job
        for command in job.scheduler.decide(clock.now()):
            if isinstance(command, Abort):
                self._spawn(self._abort(command.run_id))
            else:
                self._attend(self._see_through(command.range, command.attempt, is_new=True))
        while job.state.discarded:
            loser = job.state.discarded.pop()
            job.discard_dataset(loser.dataset_id)
            if loser.run_id:
                job.history.note({'runId': loser.run_id, 'outcome': 'outraced'})
        self._courier.wake.set()

    def _reattach(self) -> None:
        job = self._job
        for range_, attempt in job.state.running():
            self._attend(self._see_through(range_, attempt, is_new=False))
        for run_id, attempt_entry in job.history.attempts.items():
            if not attempt_entry.get('debriefed'):
                attempt_entry['mayHaveReport'] = True
                self._spawn(self.debriefer.debrief(run_id, None, Trace()), is_report=True)

    def _attend(self, work: Coroutine[Any, Any, None]) -> None:
        """Do work that even a job that is stopping must wait for."""
        task = self._spawn(work)
        self._attending.add(task)
        task.add_done_callback(self._attending.discard)
        task.add_done_callback(lambda _: self._job.changed.set())

    def _spawn(self, work: Coroutine[Any, Any, None], *, is_report: bool = False) -> asyncio.Task[None]:
        async def guarded() -> None:
            with _harmless() if is_report else self._guard():
                await work
            self._job.changed.set()

        task = self._group.create_task(guarded())
        task.add_done_callback(lambda _: work.close())
        return task

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Whatever goes wrong, the job stops in good order: workers that nobody watches cost money."""
        try:
            yield
        except* JobError as errors:
            self._job.scheduler.stop('error', str(errors.exceptions[0]))
        except* Exception as errors:
            logger.exception('A fault in spawn-workers.')
            self._job.scheduler.stop('error', f'A fault in spawn-workers stopped the job: {errors.exceptions[0]!r}')

    async def _see_through(self, range_: Range, attempt: Attempt, *, is_new: bool) -> None:
        job = self._job
        run: Run | Ending | None
        if is_new:
            run = await self._launcher.launch(range_, attempt)
        elif attempt.run_id:
            run = await job.api.run(attempt.run_id) or Run.parse({'id': attempt.run_id})
        else:
            run = await self._launcher.recover(range_, attempt)
        if isinstance(run, Ending):
            self._conclude(range_, attempt, run, None)
        elif run:
            self._launcher.finder.note_own(run)
            if not attempt.run_id:
                job.scheduler.started(range_, attempt, run.id, run.limit_mbytes)
                job.changed.set()
            if job.settings.items_field:
                attempt.dataset_id = attempt.dataset_id or run.dataset_id
            watched = Watched(range_, attempt, run, ended_unseen=run.ended and not is_new)
            job.history.see(watched.entry() | {'mayHaveReport': not is_new or range_.runs > 1})
            if job.settings.fire_and_forget:  # Nobody waits for its end, so this is the entry that lasts.
                job.history.note(watched.entry() | {'debriefed': True})
            try:
                ending = await self.watcher.watch(watched)
            except Exception:
                self._spawn(self._abort(run.id))
                raise
            self._conclude(range_, attempt, ending, watched)
            self._spawn(self.debriefer.debrief(run.id, watched.run.store_id, watched.trace), is_report=True)

    def _conclude(self, range_: Range, attempt: Attempt, ending: Ending, watched: Watched | None) -> None:
        """The state and the history change in one step, so that a checkpoint has both or neither."""
        job = self._job
        outcome = job.scheduler.ended(range_, attempt, ending, clock.now())
        entry: Json = watched.entry() if watched else {'runId': f'unstarted-{attempt.key}', 'debriefed': True}
        entry |= {'workerId': range_.id, 'offset': range_.start, 'limit': range_.size, 'outcome': outcome}
        if ending.status != 'SUCCEEDED' and outcome not in ('stopped', 'outraced'):
            entry |= {'reason': ending.description, 'outOfMemory': ending.out_of_memory}
            entry['log'] = watched.log if watched else []
            self._log_failure(ending, outcome, entry['log'])
        if outcome == 'failed':
            entry['datasetId'] = attempt.dataset_id
        elif outcome != 'kept':
            job.discard_dataset(attempt.dataset_id)
        if watched and outcome != 'kept' and not job.settings.exactly_once:
            job.warn('doubles', DOUBLES)
        if watched or outcome == 'failed':
            job.history.note(entry)

    def _log_failure(self, ending: Ending, outcome: Outcome, log: list[str]) -> None:
        if outcome in _NEXT and self._job.state.failure_streak + self._job.state.has_succeeded > 1:
            log = []  # The first failure and the final ones show their logs.
        lines = [ending.description + _NEXT.get(outcome, ''), *(f'    {line}' for line in log)]
        logger.log(logging.ERROR if outcome == 'failed' else logging.INFO, '\n'.join(lines))

    async def _abort(self, run_id: str) -> None:
        """The reason is stored first if it can be, so that a successor does not start the range again."""
        await asyncio.wait([self._spawn(self._job.saver.save())], timeout=2)
        await self._job.api.abort(run_id)

    async def _empty_trash(self) -> None:
        """The checkpoint is stored before each start and push. This keeps it current between them."""
        job, stored = self._job, None
        while True:
            await asyncio.sleep(5)
            if job.checkpoint.trash or stored != (job.checkpoint.journal_pages, len(job.history.unsaved)):
                await job.empty_trash()
                stored = job.checkpoint.journal_pages, len(job.history.unsaved)
