"""Runs an Actor, a task or a `--command` from this machine, and brings its results here."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path

from ...environment import JobEnvironment, WorkerFacts
from ...main import run_job
from ...ranges.checkpoint import Head
from ...ranges.coordinator import WriteResult
from ...ranges.planning.worker import settings_for
from ...reports.records import Summary
from ...results.from_store import is_worth_writing, job_result, write_missing_items
from ...results.job_rows import fetch_other_rows
from ...results.out_file import WriteOutcome
from ...results.result import Result
from ...settings import Settings
from ...store.queries import StoreReader
from ...store.schema import reporting_damage
from ...wording.setting_names import setting
from ...wording.text import short_path
from ..display import display_of
from ..ended_job import EndedJob
from ..preparation import PreparedJob
from ..resuming.next_steps import NextSteps
from ..views.job_view import JobView, mask_secrets_in_log
from .apify_warnings import warn_of_left_runs, warn_of_new_build
from .connection import Connection, connect
from .job_writer import JobWriter

_OTHERS_ROWS = (
    "With shared output, rows that anything else wrote to the dataset during the job cannot be told from the job's "
    'own, and are in its result.'
)

logger = logging.getLogger(__name__)


@asynccontextmanager
async def run_on_ranges(job: PreparedJob, view: JobView) -> AsyncIterator[EndedJob]:
    secrets = job.function_actor.masked_texts if job.function_actor else ()
    async with connect(job.settings, job.worker, job.folder, secrets) as connection:
        mask_secrets_in_log()  # The emulator has been imported by now.
        ended, settings = await _run(job, connection, view)
        yield ended
        if not ended.result.summary.can_resume:
            job.folder.finish()
            connection.drop_copies(ended.result.summary, settings)


async def _run(job: PreparedJob, connection: Connection, view: JobView) -> tuple[EndedJob, Settings]:
    """Return the job, and its settings as they turned out for its worker."""
    api, folder = connection.api, job.folder
    settings = job.settings.model_copy(update={'worker_actor_id': connection.worker_actor_id})
    if job.local_list and settings.input_file:  # The list's name may change when the job is resumed.
        settings = settings.model_copy(update={'input_file': folder.digest})
    if not settings.dry_run:
        logger.info(f'The report is kept current in {short_path(folder.file("REPORT"))}')
    if not job.worker:
        storage = job.arguments.cwd / job.arguments.storage
        await asyncio.gather(warn_of_left_runs(api, storage, folder), warn_of_new_build(api, folder))

    steps, writer = job.next_steps(), JobWriter(folder, view)
    env = _environment(job, connection, view, writer, steps)
    rows: Path | None = None
    written: WriteOutcome | None = None

    async def write_result(summary: Summary) -> Summary:
        nonlocal rows, written, settings
        await fetch_other_rows(api, folder, summary)
        if summary.status == 'STARTED':
            return summary
        with closing(StoreReader(folder.path)) as store:
            write_missing_items(store, folder, requires_rows=job.settings.require_rows)
            header = Head.model_validate_json(store.executor() or '').header
            settings, output = settings_for(header.worker, settings), header.output
            if settings.output_dataset_id and not settings.exactly_once and not job.worker:
                logger.warning(f'{_OTHERS_ROWS} Set {setting("outputMode")} to exactlyOnce to keep them out.')
            rows = await writer.results.complete(api, output.dataset_id, output.rows_before, summary.rows)
            view.feed.close(rows)
            if job.out and job.index and is_worth_writing(summary, adds=job.out.adds):
                result = job_result(store, rows, summary)
                if job.function_actor:  # Its rows name their items, so they can be put in the list's order.
                    result = replace(result, match_field=result.match_field or 'input')
                written = job.out.write(folder, result, job.index)
        return written.amend(summary) if written else summary

    with reporting_damage():
        summary = await writer.wait_for_job(asyncio.create_task(_run_job(job, env, settings, write_result)))
    if folder.has_store:
        folder.remove_checkpoint()

    _warn_of_placeholder(job.arguments.command, summary)
    result = Result(summary, folder.path, rows)
    return EndedJob(result, bool(job.worker), steps, connection.stored_in(), written), settings


async def _run_job(job: PreparedJob, env: JobEnvironment, settings: Settings, write_result: WriteResult) -> Summary:
    if not job.function_actor:
        return await run_job(env, settings, write_result)
    from ..on_apify.job import run_function_job  # noqa: PLC0415 - its scanner for keys is slow to import

    return await run_function_job(job.function_actor, env, settings, write_result)


def _warn_of_placeholder(command: str | None, summary: Summary) -> None:
    if command and '{}' in command.split() and not (summary.succeeded and summary.rows):
        logger.warning(
            f'{setting("workerCommand")} reads its items from standard input. '
            f'To put each in the place of {{}}, use {setting("workerEach")}.'
        )


def _environment(
    job: PreparedJob, connection: Connection, view: JobView, writer: JobWriter, steps: NextSteps
) -> JobEnvironment:
    files = replace(job.user_files(view), keep_rows=writer.keep_rows)
    display = display_of(job, view, steps, connection.run_link)
    worker = WorkerFacts(
        is_local=bool(job.worker),
        reads_ranges=job.worker.reads_ranges() if job.worker else None,
        rows_target='standard output, as JSON Lines' if job.worker and job.worker.command else None,
    )
    return JobEnvironment(
        connection.api,
        writer,
        display,
        folder=job.folder.path,
        files=files,
        worker=worker,
        stop_requested=view.stop_requested,
    )
