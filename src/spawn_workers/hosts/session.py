"""Runs one job from this machine, and brings its results here."""

import asyncio
import json
import logging
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..checkpoint.checkpoint import KEY as CHECKPOINT
from ..errors import JobError
from ..inputs import Settings
from ..job import run_job
from ..planning.host import Host
from . import export
from .connection import Connection, connect, link_headers
from .folder import JobFolder
from .frontend import Frontend, unless_stopped
from .identity import Identity, open_job_folder
from .local_list import STANDARD_INPUT, LocalList, find_list, spool_standard_input
from .local_worker import LocalWorker, find_local_worker
from .next_step import NextSteps, prepare_next_steps
from .order import Order
from .out_file import OutFile
from .result import Result
from .results_file import fetch_leftovers
from .store import Store, explain_disk_errors
from .text import short_path

logger = logging.getLogger(__name__)

_STOPPED_EARLY = 'The job was aborted before any worker had started.'


@dataclass(frozen=True)
class Ending:
    """A job's result, and what its user is told besides."""

    result: Result
    is_local: bool
    next_steps: NextSteps
    stored_in: list[Path]
    out: OutFile | None = None
    """None if no file was asked for, or it was left as it was."""
    replaced: Path | None = None
    """A copy of what `out` held before."""


@dataclass(frozen=True)
class _Job:
    """A job that is ready to run."""

    order: Order
    settings: Settings
    worker: LocalWorker | None
    local_list: LocalList | None
    out: OutFile | None
    folder: JobFolder


@asynccontextmanager
async def run_here(order: Order, settings: Settings, frontend: Frontend) -> AsyncIterator[Ending]:
    """Run a job. It counts as finished once the block has put its results where they belong."""
    async with AsyncExitStack() as stack:
        stack.enter_context(explain_disk_errors(frontend))
        job = await _prepare(order, settings, frontend, stack)
        frontend.folder = job.folder
        connection = await stack.enter_async_context(connect(settings, job.worker, job.folder))
        ending = await _run(job, connection, frontend)
        yield ending
        if not ending.result.summary.can_resume:
            job.folder.finish()


async def _prepare(order: Order, settings: Settings, frontend: Frontend, stack: AsyncExitStack) -> _Job:
    """Make this machine's checks, and open the job's folder."""
    worker, root = find_local_worker(settings, order.command), order.storage
    given = order.lists or tuple(filter(None, [settings.input_file]))
    spool = Path(stack.enter_context(TemporaryDirectory()), 'standard input') if STANDARD_INPUT in given else None
    if spool:
        await unless_stopped(frontend, asyncio.to_thread(spool_standard_input, spool), _STOPPED_EARLY)

    def find(spool: Path | None) -> tuple[tuple[str, ...], LocalList | None]:
        names = tuple(str(spool) if name == STANDARD_INPUT else name for name in given)
        return names, find_list(names, settings, root, link_headers(settings))

    def inspect() -> tuple[OutFile | None, Identity]:
        out = _out_file(order, settings, local_list, reads_stdin=bool(spool))
        return out, Identity.of(settings, worker, local_list)

    _, local_list = find(spool)
    if worker and settings.input_urls_dataset_id and not local_list:
        name = settings.input_urls_dataset_id
        raise JobError(f'inputUrlsDatasetId "{name}" was not found in {root / "datasets"}. Name a folder there.')
    if worker and settings.skip_done and not (order.out or frontend.done_rows):
        raise JobError('skipDone needs the rows of an earlier job: give the file that has them as the out file.')
    out, identity = await unless_stopped(frontend, asyncio.to_thread(inspect), _STOPPED_EARLY)

    folder = stack.enter_context(open_job_folder(root, identity))
    if out:
        out.draft(folder).unlink(missing_ok=True)
    if spool:  # The command that goes on with the job needs the list again.
        names, local_list = find(Path(short_path(Path(shutil.move(spool, folder.state / spool.name)))))
        order = replace(order, lists=names)
    return _Job(order, settings, worker, local_list, out, folder)


def _out_file(order: Order, settings: Settings, local_list: LocalList | None, *, reads_stdin: bool) -> OutFile | None:
    if not order.out:
        return None
    if settings.fire_and_forget:
        raise JobError('An out file needs the job to wait for its rows: drop it, or fireAndForget.')
    adds = settings.skip_done or bool(local_list and local_list.is_redo(order.storage))
    out = OutFile(order.out, adds, settings.attach_item_as)
    files = local_list.files if local_list else []
    out.check(filter(None, [*files, order.input_path, Path('/dev/stdin') if reads_stdin else None]))
    return out


async def _run(job: _Job, connection: Connection, frontend: Frontend) -> Ending:
    folder, out = job.folder, job.out
    steps = prepare_next_steps(job.order, folder)
    store = Store(folder, frontend)
    host = Host(
        api=connection.api,
        records=store,
        show_progress=frontend.show_progress,
        progress_secs=frontend.progress_secs,
        stop_requested=frontend.stop_requested,
        local_list=job.local_list.read if job.local_list else None,
        done_rows=(lambda: export.read_rows(out.path)) if out and job.settings.skip_done else frontend.done_rows,
        keep_rows=store.keep_rows,
        spell=frontend.spell,
        link_headers=link_headers(job.settings),
        enforces_permissions=not job.worker,
        run_link=connection.run_link,
    )
    settings = job.settings.model_copy(update={'worker_actor_id': connection.worker_actor_id})
    if job.local_list and settings.input_file:  # The list's name may change from one life to the next.
        settings = settings.model_copy(update={'input_file': folder.digest})
    if not settings.dry_run:
        logger.info(f'The report is kept current in {short_path(folder.file("REPORT"))}')
    summary = await store.until_a_write_fails(asyncio.create_task(run_job(host, settings)))

    rows = None
    if summary.output_dataset_id and summary.status not in ('PLANNED', 'STARTED'):
        first = json.loads(await folder.get(CHECKPOINT) or b'')['output']['rows_before']
        rows = await store.results.complete(host.api, summary.output_dataset_id, first, summary.rows)
        if settings.output_dataset_id and not settings.exactly_once and not job.worker:
            logger.warning(
                'With shared output, rows that anything else wrote to the dataset during the job cannot be told from '
                "the job's own, and are in its result. Set outputMode to exactlyOnce to keep them out."
            )
    await fetch_leftovers(host.api, folder, summary)
    ending = Ending(Result(summary, folder.path, rows), bool(job.worker), steps, connection.stored_in())
    if out and rows and (summary.succeeded or summary.rows):
        return replace(ending, out=out, replaced=out.write(folder, rows, summary.rows))
    return ending
