"""One job, from its input to its summary, wherever it runs."""

import asyncio
import json
import logging
from collections.abc import Coroutine
from typing import Any

from . import clock
from .api.account import Account, read_account
from .api.records import Records
from .checkpoint import checkpoint as checkpoints
from .checkpoint.checkpoint import Checkpoint, Saver
from .checkpoint.history import History
from .coordinator.closing import close
from .coordinator.context import Job
from .coordinator.coordinator import Coordinator
from .core.scheduler import Scheduler
from .core.words import count_of
from .errors import JobError
from .inputs import Settings
from .planning.host import Host
from .planning.plan import Plan, begin, fingerprint, make_plan, make_rules
from .reports.dry_run import dry_run_summary
from .reports.publisher import Publisher, write_reports
from .reports.records import Summary
from .reports.summary import skipped_rows, summary_without_runs
from .reports.warnings import skipped_warning

logger = logging.getLogger(__name__)


class AbortedError(JobError):
    """The user stopped the job while it was being prepared."""


async def run_job(host: Host, settings: Settings) -> Summary:
    """Validate, count, plan, run and report. Returns the summary, or raises `JobError` if the job cannot begin."""
    history = History(host.api.redact)
    stored, account = await asyncio.gather(checkpoints.load(host.records, history), read_account(host.api, tries=4))
    if stored and not settings.dry_run:
        return await _run(_resume(host, settings, stored, history), account)

    plan = await _unless_stopped(host, make_plan(host, settings, account, history))
    if settings.dry_run:
        plan.warnings.extend(filter(None, [skipped_warning(history)]))
        summary = dry_run_summary(host, settings, plan, account, history.skipped_count)
        for warning in plan.warnings:
            logger.warning(warning)
        logger.info(f'The plan: {json.dumps(summary["plan"], indent=2, ensure_ascii=False)}')
        await write_reports(host.records, summary, skipped_rows(history))
        return Summary.model_validate(summary)

    job = _open(host, settings, await begin(host, settings, plan), history)
    for warning in plan.warnings:
        job.warn(warning, warning)
    logger.info(f'Giving {count_of(plan.listing.total, "item")} to {plan.candidate.worker.name}.')
    return await _run(job, account)


async def refuse(records: Records, error: JobError) -> Summary:
    """Record that a job could not begin."""
    summary = summary_without_runs('ABORTED' if isinstance(error, AbortedError) else 'FAILED', str(error), [])
    await write_reports(records, summary, skipped_rows(History()))
    return Summary.model_validate(summary)


async def _unless_stopped(host: Host, planning: Coroutine[Any, Any, Plan]) -> Plan:
    """Reading and uploading a long list can take minutes."""
    plan, stop = asyncio.create_task(planning), asyncio.create_task(host.stop_requested.wait())
    await asyncio.wait([plan, stop], return_when=asyncio.FIRST_COMPLETED)
    stop.cancel()
    if plan.cancel():
        raise AbortedError('The job was aborted before any worker had started.')
    return plan.result()


def _open(host: Host, settings: Settings, checkpoint: Checkpoint, history: History) -> Job:
    rules = make_rules(host, settings, checkpoint.worker, empty_dataset=checkpoint.empty_dataset)
    scheduler = Scheduler(checkpoint.state, rules, clock.now())
    return Job(host, settings, checkpoint, history, scheduler, Saver(host.records, checkpoint, history))


def _resume(host: Host, settings: Settings, checkpoint: Checkpoint, history: History) -> Job:
    if checkpoint.fingerprint != fingerprint(settings):
        raise JobError('This run began with another list, worker or output. Restore its input, or start a new run.')
    job = _open(host, settings, checkpoint, history)
    job.scheduler.resumed(after_ending=checkpoint.has_ended)
    checkpoint.has_ended, checkpoint.failed_items_dataset_id = False, None
    checkpoint.warnings.pop('timeout', None)
    logger.info(f'Going on with the job: {job.state.done.size:,} of {count_of(job.state.total, "item")} are done.')
    return job


async def _run(job: Job, account: Account | None) -> Summary:
    if account:
        ours = [attempt.memory_mbytes for _, attempt in job.state.running() if attempt.sent]
        room = account.room(job.host.own_memory_mbytes, sum(ours), len(ours))
        job.scheduler.account_seen(room, account.usage_left_usd, clock.now())
    coordinator = Coordinator(job)
    publisher = Publisher(job, coordinator.watcher, coordinator.debriefer)
    await coordinator.run(publisher.run())
    try:
        await close(job)
    except JobError as error:
        job.warn('closing', f'The failed items, the row count or the costs may be incomplete: {error}')
    summary = await publisher.publish(final=True)
    await job.empty_trash()
    job.checkpoint.has_ended = True
    await job.saver.save()
    return Summary.model_validate(summary)
