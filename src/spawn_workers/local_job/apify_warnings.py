"""Warns of what has happened on Apify while a job was stopped."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from ..apify_api.client import Api
from ..apify_api.runs import section
from ..environment import console_link
from ..errors import JobError
from ..job_folder import JobFolder
from ..ranges.checkpoint import checkpoint as checkpoints
from ..text import short_path
from ..words import count_of

logger = logging.getLogger(__name__)


async def warn_of_left_runs(api: Api, storage: Path, own: JobFolder) -> None:
    """Warn of each unfinished job that has live runs and no process to watch them."""
    for folder in JobFolder.all_in(storage):
        if folder == own or folder.is_finished or (folder.path / 'platform').exists():
            continue
        runs = await asyncio.gather(*map(api.try_get_run, await _run_ids(folder)))
        if live := [run.id for run in runs if run and not run.ended]:
            logger.warning(
                f'The unfinished job in {short_path(folder.path)} still has {count_of(len(live), "run")} on Apify. '
                f'Go on with that job, as its report says, or abort its runs: {console_link(live[0])}'
            )


async def warn_of_new_build(api: Api, folder: JobFolder) -> None:
    """Warn if the Actor has been built again since this job began."""
    if not (checkpoint := await checkpoints.load(folder, with_journal=False)):
        return
    worker = checkpoint.header.worker
    builds = section(await api.try_get(worker.path), 'taggedBuilds')
    if builds and worker.build not in (section(build).get('buildNumber') for build in builds.values()):
        logger.warning(f"The worker's code has changed. This job goes on with the build it began with, {worker.build}.")


async def _run_ids(folder: JobFolder) -> list[str]:
    with suppress(JobError, OSError), folder.lock():  # A job that is running, or is damaged, must not stop this one.
        if checkpoint := await checkpoints.load(folder, with_journal=False):
            return [attempt.run_id for _, attempt in checkpoint.state.running() if attempt.run_id]
    return []
