"""The job, step by step. It is the same on Apify, under `apify run`, on the command line and in Python."""

import asyncio

from .api.account import read_account
from .checkpoint.checkpoint import load
from .checkpoint.history import History
from .coordinator.coordinator import Coordinator
from .host import Host
from .inputs import Settings
from .job import resume, show_plan
from .planning.plan import begin, count_items, split_items, validate_input
from .planning.waiting import unless_stopped
from .reports.records import Summary


async def run_job(host: Host, settings: Settings) -> Summary:
    """Run a job, or go on with one that has a checkpoint. Raises `JobError` only if the job cannot begin."""
    checkpoint, account = await asyncio.gather(load(host.records), read_account(host.api, tries=4))
    if checkpoint and not settings.dry_run:
        coordinator = resume(host, settings.for_worker(is_runner=checkpoint.header.worker.is_runner), checkpoint)
    else:
        history = History()
        async with unless_stopped(host.stop_requested):
            checked = await validate_input(host, settings, account)
            settings = settings.for_worker(is_runner=checked.candidate.worker.is_runner)
            listing = await count_items(host, settings, checked, history)
            plan = await split_items(host, settings, checked, listing)
        if settings.dry_run:
            return await show_plan(host, settings, plan, history)
        coordinator = Coordinator(host, settings, await begin(host, settings, plan, history), is_resumed=False)

    async with coordinator.launch_workers(account):
        await coordinator.wait_for_workers()
    return await coordinator.write_summary_and_memory_reports()
