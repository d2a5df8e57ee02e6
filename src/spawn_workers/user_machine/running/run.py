"""Runs one job from this machine, and brings its results here."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...api.client import Api
from ...checkpoint import checkpoint as checkpoints
from ...checkpoint.format import Output
from ...environment import Display, JobEnvironment, UserFiles, WorkerFacts
from ...inputs import Settings
from ...main import run_job
from ...reports.records import Summary
from ...setting_names import setting
from ..arguments import JobArguments
from ..job_folder.folder import HELD_ROWS, REJECTED_ROWS
from ..job_folder.job_rows import JobRowsFile, fetch_missing_items, fetch_other_rows
from ..job_folder.result import Result
from ..local_list.lists import list_reader
from ..result_file.out_file import JobRows, WriteOutcome
from ..row_formats import export
from ..text import short_path
from .apify_warnings import warn_of_left_runs, warn_of_new_build
from .connection import Connection, connect, link_headers
from .job_view import JobView, mask_secrets_in_log
from .job_writer import JobWriter, explain_disk_errors
from .name_saver import fetching_names, read_and_save_names
from .next_steps import NextSteps, prepare_next_steps, with_cd
from .preparation import PreparedJob, prepare

logger = logging.getLogger(__name__)

REPORT_SECS = 2


@dataclass(frozen=True)
class EndedJob:
    """A job's result, with what else its user is told at the end."""

    result: Result
    is_local: bool
    next_steps: NextSteps
    stored_in: list[Path]
    written: WriteOutcome | None
    """None if no result file was asked for, or it was left as it was."""

    @property
    def is_whole(self) -> bool:
        """Whether no item is known to be missing."""
        return self.result.summary.succeeded and self.result.summary.is_complete is not False

    def replacement_notice(self) -> str | None:
        if not (self.written and self.written.replaced):
            return None
        kept = f'What the file held before is kept in {short_path(self.written.replaced)}'
        if not self.result.summary.rows:
            return f'The new result is empty. {kept}'
        return kept if self.is_whole else f'The new result is partial. {kept}'


@asynccontextmanager
async def run_from_this_machine(arguments: JobArguments, settings: Settings, view: JobView) -> AsyncIterator[EndedJob]:
    """Run a job. It counts as finished once the block has put its results where they belong."""
    async with AsyncExitStack() as stack:
        stack.enter_context(explain_disk_errors(view))
        job = await prepare(arguments, settings, view, stack)
        view.folder = job.folder
        connection = await stack.enter_async_context(connect(settings, job.worker, job.folder))
        mask_secrets_in_log()  # The embedded platform has been imported by now.
        ended = await _run(job, connection, view)
        yield ended
        if not ended.result.summary.can_resume:
            job.folder.finish()
            connection.drop_copies(ended.result.summary)


async def _run(job: PreparedJob, connection: Connection, view: JobView) -> EndedJob:
    api, folder = connection.api, job.folder
    settings = job.settings.model_copy(update={'worker_actor_id': connection.worker_actor_id})
    if job.local_list and settings.input_file:  # The list's name may change when the job is resumed.
        settings = settings.model_copy(update={'input_file': folder.digest})
    if not settings.dry_run:
        logger.info(f'The report is kept current in {short_path(folder.file("REPORT"))}')
    if not job.worker:
        storage = job.arguments.cwd / job.arguments.storage
        await asyncio.gather(warn_of_left_runs(api, storage, folder), warn_of_new_build(api, folder))

    steps, writer = prepare_next_steps(job.arguments, settings, folder), JobWriter(folder, view)
    env = _environment(job, connection, view, writer, steps)
    async with nullcontext() if settings.fire_and_forget else fetching_names(api, folder, view.stop_requested):
        summary = await writer.wait_for_job(asyncio.create_task(run_job(env, settings)))

    if job.arguments.command and '{}' in job.arguments.command.split() and not (summary.succeeded and summary.rows):
        logger.warning(
            f'{setting("workerCommand")} reads its items from standard input. '
            f'To put each in the place of {{}}, use {setting("workerEach")}.'
        )
    await fetch_missing_items(api, folder, summary, requires_rows=job.settings.require_rows)
    await fetch_other_rows(api, folder, summary)
    rows = written = None
    if summary.status != 'STARTED' and (checkpoint := await checkpoints.load(folder, with_journal=False)):
        rows = await _own_rows(job, api, writer.results, checkpoint.output, summary)
        view.feed.close(rows)
        if job.out and job.notes and (summary.succeeded or summary.rows):
            has_result = summary.rows or summary.duplicate_rows or checkpoint.state.traits.gives_receipts
            finished = writer.finished_items.keys if has_result else ()
            job_rows = JobRows(rows, summary.rows, summary.match_field, finished, writer.finished_items.links())
            written = job.out.write(folder, job_rows, job.notes)
    return EndedJob(Result(summary, folder.path, rows), bool(job.worker), steps, connection.stored_in(), written)


def _environment(
    job: PreparedJob, connection: Connection, view: JobView, writer: JobWriter, steps: NextSteps
) -> JobEnvironment:
    out = job.out
    done_rows = (lambda: export.read_rows(out.path)) if out else view.done_rows
    display = Display(
        show_progress=view.show_progress,
        progress_secs=view.progress_secs,
        report_secs=REPORT_SECS,
        worker_name=job.arguments.worker_name(),
        list_name=job.arguments.list_name(),
        run_link=connection.run_link,
        rows_place=view.rows_place or (str(out.path) if out else writer.results.path.name),
        held_rows_place=short_path(job.folder.path / HELD_ROWS),
        rejected_rows_place=short_path(job.folder.path / REJECTED_ROWS),
        resume_command=with_cd(steps.resume, job.arguments.cwd) if view.shows_commands else None,
        redo_command=with_cd(steps.redo, job.arguments.cwd) if view.shows_commands else None,
    )
    read_list = list_reader(job.local_list, job.settings, link_headers(job.settings))
    if read_list and not job.settings.dry_run:
        read_list = partial(read_and_save_names, read_list, job.folder, 'text' if job.settings.plain_items else 'url')
    files = UserFiles(
        local_list=read_list,
        link_headers=link_headers(job.settings),
        done_rows=done_rows if job.settings.skip_done and done_rows else UserFiles.done_rows,
        notes=job.notes if out and out.adds else None,
        is_redo=job.is_redo,
        keep_rows=writer.keep_rows,
        note_items=writer.finished_items.read if out else None,
    )
    worker = WorkerFacts(
        is_local=bool(job.worker),
        reads_ranges=job.worker.reads_ranges() if job.worker else None,
        rows_target='standard output, as JSON Lines' if job.worker and job.worker.command else None,
    )
    return JobEnvironment(
        connection.api, writer, display, files=files, worker=worker, stop_requested=view.stop_requested
    )


async def _own_rows(job: PreparedJob, api: Api, results: JobRowsFile, output: Output, summary: Summary) -> Path:
    """Return the file of the job's rows."""
    if job.settings.output_dataset_id and not job.settings.exactly_once and not job.worker:
        logger.warning(
            'With shared output, rows that anything else wrote to the dataset during the job cannot be told from '
            f"the job's own, and are in its result. Set {setting('outputMode')} to exactlyOnce to keep them out."
        )
    return await results.complete(api, output.dataset_id, output.rows_before, summary.rows)
