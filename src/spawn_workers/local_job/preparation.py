"""Checks a job's worker, list and result file on this machine, and opens its folder."""

import asyncio
import logging
import shutil
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ..apify_api.runs import Json
from ..environment import Resumed, UserFiles
from ..errors import JobError
from ..job_folder import JobFolder, Origin
from ..pool.launch import Launch
from ..results.index_file import IndexFile
from ..results.out_file import OutFile
from ..settings import Settings
from ..store.policy import FOUND_ITEMS_MAX
from ..upgrade.first_folders import add_origin
from ..waiting import unless_stopped
from ..wording.setting_names import setting
from ..wording.text import short_path
from .arguments import JobArguments
from .lists import (
    STANDARD_INPUT,
    LocalList,
    Reader,
    find_list,
    first_items,
    list_reader,
    spool_standard_input,
    with_spool,
)
from .resuming.history import (
    has_lost_skipped_items,
    has_other_list,
    is_behind_link,
    record_resumption,
    save_list_digest,
    with_digest,
)
from .resuming.identity import check_is_same_job, drop_unfinished, open_job_folder, origin_of
from .resuming.next_steps import NextSteps
from .tokens import link_headers
from .views.job_view import JobView
from .workers.local_worker import LocalWorker, find_local_worker
from .workers.runner_worker import RunnerWorker

if TYPE_CHECKING:
    from .on_apify.function_actor import FunctionActor

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PreparedJob:
    """A job that is ready to run."""

    arguments: JobArguments
    settings: Settings
    worker: LocalWorker | None
    local_list: LocalList | None
    out: OutFile | None
    index: IndexFile | None
    is_redo: bool
    folder: JobFolder
    launch: Launch | None
    """How the pool starts its workers, if the worker is a function or an `--each` command."""
    resumed: Resumed
    function_actor: 'FunctionActor | None'
    """What is uploaded, if the worker is a function that runs on Apify."""

    def next_steps(self) -> NextSteps:
        return NextSteps(self.folder.path, needs_secret_input=bool(self.arguments.inputs.get('secretWorkerInput')))

    def user_files(self, view: JobView) -> UserFiles:
        out, settings, read = self.out, self.settings, _reader(self.local_list, self.settings, self.arguments)
        if read and is_behind_link(self.local_list, settings.input_file, settings.input_urls):
            read = with_digest(read, partial(save_list_digest, self.folder))
        done_rows = self.index.rows if self.index else view.done_rows
        return UserFiles(
            local_list=read,
            link_headers=link_headers(settings.other_token),
            done_rows=done_rows if settings.skip_done and done_rows else UserFiles.done_rows,
            index=self.index if out and out.adds else None,
            is_redo=self.is_redo,
        )


async def prepare(arguments: JobArguments, settings: Settings, view: JobView, stack: AsyncExitStack) -> PreparedJob:
    """Return the job, whose folder and result file stay locked until `stack` closes."""
    stop, storage = view.stop_requested, arguments.cwd / arguments.storage
    scratch = Path(stack.enter_context(TemporaryDirectory()))
    actor = await _function_actor(arguments, settings, scratch, stop)
    settings = actor.as_worker_of(settings) if actor else settings
    worker = None if actor else find_local_worker(settings, arguments, scratch)
    launch = None
    if worker and worker.runner:
        launch = stack.enter_context(closing(_launch(worker.runner, arguments, is_dry_run=settings.dry_run)))
    settings = settings.with_receipts().with_recommended() if launch or actor else settings
    _check_output(arguments, settings, view, is_new=bool(worker or (actor and not settings.output_dataset_id)))

    names = arguments.lists or tuple(filter(None, [settings.input_file]))
    spool = scratch / 'standard input' if STANDARD_INPUT in names else None
    if spool:
        async with unless_stopped(stop):
            await asyncio.to_thread(spool_standard_input, spool)
    local_list = find_list(with_spool(names, spool), settings, arguments, link_headers(settings.other_token))
    if worker and (name := settings.input_urls_dataset_id) and not local_list:
        datasets = arguments.storage / 'datasets'
        raise JobError(f'{setting("inputUrlsDatasetId")} "{name}" was not found in {datasets}. Name a folder there.')

    out = index = None
    redone = local_list.summary_of_redone_job(storage) if local_list and names else None
    settings = _for_redo(settings, redone or {}, has_out_file=bool(arguments.out_file))
    if arguments.out_file:
        adds = settings.skip_done or redone is not None
        unique_by, required = settings.unique_by or (), settings.required_fields or ()
        out = OutFile(arguments.cwd / arguments.out_file, adds, settings.attach_item_as, unique_by, required)
        list_files = local_list.files if local_list else []
        out.check(filter(None, [*list_files, arguments.input_path, spool and Path('/dev/stdin')]))

    async with unless_stopped(stop):
        origin = await asyncio.to_thread(origin_of, settings, worker, local_list, arguments)
        digests = local_list.digests if local_list else list
        await asyncio.to_thread(add_origin, storage, origin, settings, worker.folder if worker else None, digests)
        await asyncio.to_thread(_drop_stale_jobs, storage, origin, arguments, settings, local_list)
    folder = _open_folder(storage, origin, settings.max_total_items, stack)
    if out:
        if not settings.dry_run:
            await stack.enter_async_context(out.lock(stop))
        index = stack.enter_context(closing(await _open_index(out, folder, settings.named_match_field, stop)))
        if out.adds and (
            change := await asyncio.to_thread(_change_while_stopped, folder, index, settings.output_dataset_id)
        ):
            logger.warning(
                f'{short_path(out.path)} {change} since this job stopped. A new job does what is still missing.'
            )
            folder.finish()
            folder = stack.enter_context(open_job_folder(storage, origin))
    if spool:  # `resume` needs the list again.
        kept = Path(shutil.move(spool, folder.state / spool.name))
        arguments = replace(arguments, lists=with_spool(names, short_path(kept, arguments.cwd)))
        local_list = find_list(arguments.lists, settings, arguments, link_headers(settings.other_token))
    return PreparedJob(
        arguments,
        settings,
        worker,
        local_list,
        out,
        index,
        bool(out) and redone is not None,
        folder,
        launch,
        record_resumption(folder),
        actor,
    )


def _check_output(arguments: JobArguments, settings: Settings, view: JobView, *, is_new: bool) -> None:
    """Refuse settings that the output cannot serve. An output dataset that `is_new` has no rows of earlier jobs."""
    out = setting('outFile')
    if is_new and settings.skip_done and not (arguments.out_file or view.done_rows):
        raise JobError(f'{setting("skipDone")} needs the rows of an earlier job: set {out} to the file that has them.')
    if arguments.out and settings.fire_and_forget:
        raise JobError(f'{out} needs the job to wait for its rows: drop it, or {setting("fireAndForget")}.')


async def _function_actor(
    arguments: JobArguments, settings: Settings, scratch: Path, stop: asyncio.Event
) -> 'FunctionActor | None':
    if not arguments.is_on_apify:
        if arguments.env_names or arguments.includes:
            name = setting('env' if arguments.env_names else 'include')
            raise JobError(f'{name} works only with {setting("onApify")}: add that, or drop it.')
        return None
    if arguments.head_start:
        arguments.head_start.close()
    from .on_apify.function_actor import make_function_actor  # noqa: PLC0415 - a local job needs none of it

    async with unless_stopped(stop):
        return await make_function_actor(arguments, settings, scratch)


def _reader(local_list: LocalList | None, settings: Settings, arguments: JobArguments) -> Reader | None:
    return first_items(list_reader(local_list, settings, link_headers(settings.other_token)), arguments.limit)


def _drop_stale_jobs(
    storage: Path, origin: Origin, arguments: JobArguments, settings: Settings, local_list: LocalList | None
) -> None:
    if arguments.must_resume:
        check_is_same_job(JobFolder(arguments.must_resume), origin)
    if arguments.is_fresh:
        drop_unfinished(storage, origin, lambda _: True)
    elif is_behind_link(local_list, settings.input_file, settings.input_urls) and (
        read := _reader(local_list, settings, arguments)
    ):
        drop_unfinished(storage, origin, partial(has_other_list, read=read))


def _for_redo(settings: Settings, summary: Json, *, has_out_file: bool) -> Settings:
    """Inherit the allowed hosts and the match field from the `summary` of the job whose missing items are redone."""
    changes: Json = {'allowed_hosts': [*(settings.allowed_hosts or ()), *summary.get('linkHosts', ())] or None}
    can_match = settings.with_recommended().exactly_once and settings.matches_rows
    if has_out_file and can_match and summary.get('matchField'):
        changes |= {'skip_done': True, 'match_field': summary['matchField']}
    return settings.model_copy(update=changes)


def _launch(worker: RunnerWorker, arguments: JobArguments, *, is_dry_run: bool) -> Launch:
    """Start the first worker, which imports the user's code while the list is read."""
    launch = Launch(worker.python, worker.task, arguments.cwd)
    if (early := arguments.head_start) and early.starts_as(launch):
        return early
    if not is_dry_run:
        launch.start_early()
    return launch


async def _open_index(out: OutFile, folder: JobFolder, match_field: str | None, stop: asyncio.Event) -> IndexFile:
    out.temp_path(folder).unlink(missing_ok=True)
    async with unless_stopped(stop):
        return await asyncio.to_thread(out.open_index, match_field)


def _open_folder(storage: Path, origin: Origin, max_total_items: int | None, stack: AsyncExitStack) -> JobFolder:
    """Open the job's folder. A job that met `maxTotalItems` is resumed only if the limit has been raised."""
    folder = stack.enter_context(open_job_folder(storage, origin))
    if (summary := folder.summary()).get('stoppedBy') == 'totalItems':
        total = summary['items']['total']
        default_limit = total - summary['itemsFound'] + FOUND_ITEMS_MAX
        if (max_total_items or default_limit) <= total:
            folder.finish()
            return stack.enter_context(open_job_folder(storage, origin))
    return folder


def _change_while_stopped(folder: JobFolder, index: IndexFile, output_dataset_id: str | None) -> str:
    """Describe a change to the result file that keeps a stopped job from being resumed, or return ''."""
    if not folder.has_begun:
        return ''
    if not folder.summary().get('matchField') and index.has_write_after(folder.path.name, folder.saved_at):
        return 'was written by another job'  # The rows name no item to check.
    return 'has lost rows' if not output_dataset_id and has_lost_skipped_items(folder, index) else ''
