"""A job on ranges, step by step. The steps are the same on Apify, on the command line and in Python."""

import asyncio
from contextlib import closing

from .apify_api.account import read_account
from .environment import JobEnvironment
from .ranges import checkpoint as checkpoints
from .ranges.checkpoint import Checkpoint
from .ranges.coordinator import Coordinator, WriteResult
from .ranges.job import Job
from .ranges.planning.plan import begin, count_items, split_items, validate_input
from .ranges.planning.worker import settings_for
from .ranges.reporting.dry_run import show_plan
from .reports.records import Summary
from .settings import Settings
from .store.files import STORE
from .store.policy import Policy
from .waiting import unless_stopped


async def run_job(env: JobEnvironment, settings: Settings, write_result: WriteResult | None = None) -> Summary:
    """Run a job, or resume one that was saved. Raises `JobError` only if the job cannot begin."""
    checkpoint, account = await asyncio.gather(_load(env, settings), read_account(env.api, tries=4))
    is_resumed = checkpoint is not None
    if checkpoint:
        settings = settings_for(checkpoint.header.worker, settings)
    else:
        async with unless_stopped(env.stop_requested):
            checked = await validate_input(env, settings, account)
            settings = settings_for(checked.details.worker, settings)
            listing = await count_items(env, settings, checked)
            plan = await split_items(env, settings, checked, listing)
        if settings.dry_run:
            return await show_plan(env, settings, plan)
        checkpoint = await begin(env, settings, plan)

    with closing(checkpoint.store):
        coordinator = Coordinator(Job(env, settings, checkpoint, is_resumed=is_resumed), env, settings)
        async with coordinator.launch_workers(account):
            await coordinator.wait_for_workers()
        return await coordinator.write_summary_and_memory_reports(write_result)


async def _load(env: JobEnvironment, settings: Settings) -> Checkpoint | None:
    policy = Policy.of(settings, env.api.redact)
    if env.folder and (env.folder / STORE).exists():
        return checkpoints.open_in_folder(env.folder, policy)
    if settings.dry_run or not (record := await checkpoints.read_record(env.records)):
        return None
    if record['format_version'] == checkpoints.FORMAT_VERSION:
        return await checkpoints.rebuild(env.records, record, policy)
    from .upgrade.range_job import import_range_job  # noqa: PLC0415 - few jobs need it

    return (await import_range_job(env.records, env.api, env.folder, policy)).publish()
