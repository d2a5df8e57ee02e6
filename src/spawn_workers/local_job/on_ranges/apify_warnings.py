"""Warns of what has happened on Apify while a job was stopped."""

import asyncio
import logging
from contextlib import closing, suppress
from pathlib import Path

from ...apify_api.client import Api
from ...apify_api.runs import section
from ...environment import console_link
from ...errors import JobError
from ...job_folder import JobFolder
from ...ranges.checkpoint import Head
from ...store.queries import StoreReader
from ...store.schema import reporting_damage
from ...upgrade.head import read_head
from ...wording.text import short_path
from ...wording.words import count_of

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
                f'Resume that job, as its report says, or abort its runs: {console_link(live[0])}'
            )


async def warn_of_new_build(api: Api, folder: JobFolder) -> None:
    """Warn if the Actor has been built again since this job began."""
    if not (head := await _head_in(folder)):
        return
    worker = head.header.worker
    builds = section(await api.try_get(worker.path), 'taggedBuilds')
    if builds and worker.build not in (section(build).get('buildNumber') for build in builds.values()):
        logger.warning(f"The worker's code has changed. This job keeps the build it began with, {worker.build}.")


async def _run_ids(folder: JobFolder) -> list[str]:
    with suppress(JobError, OSError), folder.lock():  # A job that is running, or is damaged, must not stop this one.
        if head := await _head_in(folder):
            return [attempt.run_id for _, attempt in head.state.running() if attempt.run_id]
    return []


async def _head_in(folder: JobFolder) -> Head | None:
    if not folder.has_store:
        return await read_head(folder)
    with reporting_damage(), closing(StoreReader(folder.path)) as store:
        return Head.model_validate_json(head) if (head := store.executor()) else None
