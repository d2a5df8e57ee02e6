"""The job, step by step. It is the same on Apify, under `apify run`, on the command line and in Python."""

import asyncio

from .apify_api.account import read_account
from .environment import JobEnvironment
from .ranges.checkpoint.checkpoint import load
from .ranges.checkpoint.history import History
from .ranges.coordinator import Coordinator
from .ranges.job import resume, show_plan
from .ranges.planning.plan import begin, count_items, split_items, validate_input
from .ranges.planning.worker import settings_for
from .reports.records import Summary
from .settings import Settings
from .waiting import unless_stopped


async def run_job(env: JobEnvironment, settings: Settings) -> Summary:
    """Run a job, or go on with one that has a checkpoint. Raises `JobError` only if the job cannot begin."""
    checkpoint, account = await asyncio.gather(load(env.records), read_account(env.api, tries=4))
    if checkpoint and not settings.dry_run:
        coordinator = resume(env, settings_for(checkpoint.header.worker, settings), checkpoint)
    else:
        history = History()
        async with unless_stopped(env.stop_requested):
            checked = await validate_input(env, settings, account)
            settings = settings_for(checked.candidate.worker, settings)
            listing = await count_items(env, settings, checked, history)
            plan = await split_items(env, settings, checked, listing)
        if settings.dry_run:
            return await show_plan(env, settings, plan, history)
        coordinator = Coordinator(env, settings, await begin(env, settings, plan, history), is_resumed=False)

    async with coordinator.launch_workers(account):
        await coordinator.wait_for_workers()
    return await coordinator.write_summary_and_memory_reports()
