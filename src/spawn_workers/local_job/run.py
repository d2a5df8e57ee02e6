"""Runs one job from this machine, on the pool or on ranges."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext

from ..job_folder import LOGS
from ..settings import Settings
from ..wording.setting_names import setting
from .arguments import JobArguments
from .disk_errors import explain_disk_errors
from .ended_job import EndedJob
from .preparation import prepare
from .resuming.saved_flags import save_flags
from .views.job_view import JobView
from .views.worker_output import showing_output

logger = logging.getLogger(__name__)


@asynccontextmanager
async def run_from_this_machine(arguments: JobArguments, settings: Settings, view: JobView) -> AsyncIterator[EndedJob]:
    """Run a job. It counts as finished once the block has put its results where they belong."""
    async with AsyncExitStack() as stack:
        stack.enter_context(explain_disk_errors(view))
        job = await prepare(arguments, settings, view, stack)
        view.folder = job.folder
        if view.shows_commands:
            save_flags(job.arguments, job.folder)
        # Each executor is imported only by its own jobs: that of ranges takes longer than a small job on the pool.
        if job.launch:
            from .on_pool.job import run_on_pool as run  # noqa: PLC0415
        else:
            from .on_ranges.job import run_on_ranges as run  # noqa: PLC0415
        if arguments.is_verbose and not job.worker:
            logger.warning(f'{setting("verbose")} shows only workers on this machine. The report links to the logs.')
        async with showing_output(job.folder.path / LOGS, view.show_output) if arguments.is_verbose else nullcontext():
            ended = await stack.enter_async_context(run(job, view))
        yield ended
