"""Makes this machine's checks of a job, and opens its folder."""

import asyncio
import shutil
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import JobError
from ..inputs import Settings
from ..planning.waiting import unless_stopped
from .connection import link_headers
from .folder import JobFolder
from .frontend import Frontend
from .identity import Identity, open_job_folder
from .local_list import STANDARD_INPUT, LocalList, find_list, spool_standard_input
from .local_worker import LocalWorker, find_local_worker
from .order import Order
from .out_file import OutFile
from .text import short_path


@dataclass(frozen=True)
class Prepared:
    """A job that is ready to run."""

    order: Order
    settings: Settings
    worker: LocalWorker | None
    local_list: LocalList | None
    out: OutFile | None
    folder: JobFolder


async def prepare(order: Order, settings: Settings, frontend: Frontend, stack: AsyncExitStack) -> Prepared:
    """Return the job, whose folder stays locked until `stack` closes."""
    worker = find_local_worker(settings, order.command)
    if worker and settings.skip_done and not (order.out or frontend.done_rows):
        raise JobError('skipDone needs the rows of an earlier job: set outFile to the file that has them.')
    if order.out and settings.fire_and_forget:
        raise JobError('outFile needs the job to wait for its rows: drop it, or fireAndForget.')

    names = order.lists or tuple(filter(None, [settings.input_file]))
    spool = Path(stack.enter_context(TemporaryDirectory()), 'standard input') if STANDARD_INPUT in names else None
    if spool:
        await unless_stopped(frontend.stop_requested, asyncio.to_thread(spool_standard_input, spool))
    local_list = find_list(_with_spool(names, spool), settings, order.storage, link_headers(settings))
    if worker and (name := settings.input_urls_dataset_id) and not local_list:
        place = order.storage / 'datasets'
        raise JobError(f'inputUrlsDatasetId "{name}" was not found in {place}. Name a folder there.')

    out = None
    if order.out:
        redone = local_list.redone_job(order.storage) if local_list and names else None
        if redone and redone.get('matchField') and settings.exactly_once and settings.matches_rows:
            # A redo that is run twice then adds nothing twice.
            settings = settings.model_copy(update={'skip_done': True, 'match_field': redone['matchField']})
        out = OutFile(order.out, settings.skip_done or redone is not None, settings.attach_item_as)
        read = [*(local_list.files if local_list else ()), order.input_path, spool and Path('/dev/stdin')]
        await unless_stopped(frontend.stop_requested, asyncio.to_thread(out.check, filter(None, read)))

    identity = await unless_stopped(
        frontend.stop_requested, asyncio.to_thread(Identity.of, settings, worker, local_list)
    )
    folder = stack.enter_context(open_job_folder(order.storage, identity))
    if out:
        out.draft(folder).unlink(missing_ok=True)
    if spool:  # The command that goes on with the job needs the list again.
        kept = Path(shutil.move(spool, folder.state / spool.name))
        order = replace(order, lists=_with_spool(names, short_path(kept)))
        local_list = find_list(order.lists, settings, order.storage, link_headers(settings))
    return Prepared(order, settings, worker, local_list, out, folder)


def _with_spool(names: tuple[str, ...], spool: Path | str | None) -> tuple[str, ...]:
    return tuple(str(spool) if name == STANDARD_INPUT else name for name in names)
