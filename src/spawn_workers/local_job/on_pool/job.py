"""Runs a function or an `--each` command on the pool."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, closing, nullcontext
from dataclasses import fields, replace

from ... import clock
from ...environment import usable_cores
from ...errors import LoadError
from ...job_folder import FILES, LOGS
from ...pool.limits import Limits
from ...pool.loop import run_pool
from ...pool.machine import ThisMachine
from ...pool.memory.guard import OUT_OF_MEMORY
from ...pool.pool import Pool, check_without_context, code_warning
from ...pool.scheduling.robots import RobotsFiles
from ...reports.pool.dry_run import dry_run_summary
from ...reports.records import WorkerName
from ...reports.without_runs import write_plan
from ...results.from_store import is_worth_writing, job_result, write_missing_items
from ...results.result import Result
from ...settings import MEMORY_SIZES, Settings
from ...store.files import RESULTS, STORE
from ...store.queries import StoreReader
from ...store.records import Facts
from ...store.schema import reporting_damage
from ...waiting import unless_stopped
from ...wording.words import count_of
from ..display import REPORT_SECS, display_of
from ..ended_job import EndedJob
from ..flags import as_flag
from ..preparation import PreparedJob
from ..resuming.next_steps import NextSteps
from ..tokens import secrets_of
from ..views.job_view import JobView, mask_secrets_in_log
from .opening import open_store
from .reporter import PoolReporter

_LOG_LINK = f'{LOGS}/{{}}.log'.format

logger = logging.getLogger(__name__)


@asynccontextmanager
async def run_on_pool(job: PreparedJob, view: JobView) -> AsyncIterator[EndedJob]:
    mask_secrets_in_log()
    steps, is_new = job.next_steps(), not job.folder.has_begun
    try:
        with reporting_damage():
            ended = await (_plan if job.settings.dry_run else _run)(job, view, steps)
    except LoadError:
        if is_new:  # The job has not begun after all.
            (job.folder.path / STORE).unlink(missing_ok=True)
        raise
    yield ended
    if not ended.result.summary.can_resume:
        job.folder.finish()


async def _plan(job: PreparedJob, view: JobView, steps: NextSteps) -> EndedJob:
    assert job.worker
    assert job.worker.runner
    async with unless_stopped(view.stop_requested):
        takes_context = job.arguments.each is None and await job.worker.runner.load(job.arguments.cwd)
        (await open_store(job, view)).close()
    with closing(StoreReader(job.folder.path)) as reader:
        if not takes_context:
            has_params = bool(job.settings.whole_worker_input and not job.settings.setup)
            check_without_context(reader.facts, has_params=has_params)
        summary, failures = dry_run_summary(reader, job.worker.runner.name, _limits(job.settings))
    (job.folder.path / STORE).unlink()
    await write_plan(job.folder, summary, failures)
    return EndedJob(Result(summary, job.folder.path, None), True, steps, [], None)  # noqa: FBT003


async def _run(job: PreparedJob, view: JobView, steps: NextSteps) -> EndedJob:
    assert job.launch
    assert job.worker
    assert job.worker.runner
    folder, name, results = job.folder, job.worker.runner.name, job.folder.path / RESULTS
    async with unless_stopped(view.stop_requested):
        store = await open_store(job, view)
    files = _robots_files(job.settings.robots_user_agent) if job.settings.respect_robots_txt else nullcontext()
    with closing(store), closing(StoreReader(folder.path)) as reader, files as robots:
        _log_start(store.facts, name)
        results.touch()
        machine = ThisMachine(job.launch, name, folder.path / LOGS, folder.path / FILES, secrets_of(job.settings))
        pool = Pool(store, _limits(job.settings), machine, clock.now(), robots)
        pool.on_drained = store.frontier.admit_slash_variants
        display = display_of(job, view, steps, _LOG_LINK)
        fixed = {'worker': WorkerName(name=name, build=''), 'match_field': job.settings.named_match_field}
        reporter = PoolReporter(reader, pool, view, display, settings=job.settings, redact=store.policy.redact, **fixed)
        stop_requested, code = threading.Event(), job.worker.code_digest()

        def run() -> None:
            run_pool(pool, store, machine, stop_requested, lambda: view.feed.offer(results, store.facts.rows))

        await _in_thread(run, reporter, view.stop_requested, stop_requested)
        if job.arguments.each and code != job.worker.code_digest():
            store.facts.warnings['code'] = code_warning("The command's script")
            store.commit(clock.now())
        view.feed.close(results)
        with reader.snapshot():
            write_missing_items(reader, folder, requires_rows=job.settings.require_rows)
            steps = _with_more_memory(steps, reader, job.settings, machine.memory_mbytes)
        reporter.display = display_of(job, view, steps, _LOG_LINK)
        summary, written = await reporter.publish(is_final=True), None
        if job.out and job.index and is_worth_writing(summary, adds=job.out.adds):
            written = job.out.write(folder, job_result(reader, results, summary), job.index)
            if (amended := written.amend(summary)) is not summary:
                summary = await reporter.publish(is_final=True, amended=amended)
    stored_in = list(folder.path.glob(FILES))
    return EndedJob(Result(summary, folder.path, results), True, steps, stored_in, written)  # noqa: FBT003


async def _in_thread(
    run: Callable[[], None], reporter: PoolReporter, asked_to_stop: asyncio.Event, stop: threading.Event
) -> None:
    """Run the pool in a thread of its own, report meanwhile, and never leave before it has ended."""
    running, waiting = asyncio.ensure_future(asyncio.to_thread(run)), asyncio.ensure_future(asked_to_stop.wait())
    waiting.add_done_callback(lambda _: stop.set())
    try:
        await reporter.watch(running, REPORT_SECS)
    finally:
        waiting.cancel()
        await running


def _with_more_memory(steps: NextSteps, store: StoreReader, settings: Settings, machine_mbytes: int) -> NextSteps:
    """Let the redo use the machine's memory, if items ran out of memory under the user's lower limit."""
    mbytes_max = min(machine_mbytes, MEMORY_SIZES[-1])
    is_limited = _limits(settings).memory_mbytes_max < mbytes_max
    if is_limited and any(each.error.type == OUT_OF_MEMORY for each in store.causes()):
        return replace(steps, redo_flags=f'{as_flag("maxWorkerMemoryMbytes")} {mbytes_max}')
    return steps


def _robots_files(user_agent: str | None) -> AbstractContextManager[RobotsFiles | None]:
    from .robots_files import HttpRobotsFiles  # noqa: PLC0415 - the HTTP client is slow to import

    return closing(HttpRobotsFiles(user_agent))


def _log_start(facts: Facts, worker_name: str) -> None:
    items = count_of(facts.total, 'item')
    if facts.saved_at:
        logger.info(f'Resuming the job: {facts.count("done"):,} of {items} are done.')
    else:
        logger.info(f'Giving {items} to {worker_name}.')


def _limits(settings: Settings) -> Limits:
    given = settings.model_dump(include={each.name for each in fields(Limits)}, exclude_none=True)
    given['worker_input'] = settings.whole_worker_input
    return Limits(**given, memory_mbytes=settings.worker_options.memory_mbytes, cores=usable_cores())
