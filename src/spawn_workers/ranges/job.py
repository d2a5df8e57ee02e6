"""The steps for a job that does not simply start: one that is resumed, one that is only planned, or a refused one."""

import logging
from collections.abc import Callable

from .. import clock
from ..apify_api.bodies import JSON, parse_object, to_json
from ..apify_api.records import Records
from ..environment import JobEnvironment
from ..errors import AbortedError, JobError
from ..reports.missing import Missing
from ..reports.publishing import best_effort
from ..reports.records import Failures, HostTable, Status, Summary
from ..reports.without_runs import write_plan, write_without_runs
from ..settings import Settings
from ..store.files import CHECKPOINT
from ..words import count_of
from .checkpoint import Checkpoint
from .coordinator import Coordinator
from .core.events import Resumed
from .planning.plan import Plan, fingerprint
from .reporting.dry_run import dry_run_summary
from .reporting.progress import counts_in

logger = logging.getLogger(__name__)


async def refuse(records: Records, error: JobError, redact: Callable[[str], str]) -> Summary:
    """Record that a job could not begin. If it has run before, what it reported then is kept."""
    status: Status = 'ABORTED' if isinstance(error, AbortedError) else 'FAILED'
    summary = Summary(status=status, message=redact(str(error)))
    with best_effort('SUMMARY'):
        if await records.get(CHECKPOINT):
            earlier = parse_object(await records.get('SUMMARY') or b'')
            summary = Summary.model_validate(earlier | {'status': status, 'message': summary.message})
            await records.put('SUMMARY', to_json(summary.as_json()), JSON)
        else:
            await write_without_runs(records, summary, Failures())
    return summary


async def show_plan(env: JobEnvironment, settings: Settings, plan: Plan) -> Summary:
    """Log and record what a dry run would do."""
    missing = Missing(plan.listing.store.reader, env.api.redact)
    summary = dry_run_summary(env, settings, plan, missing, clock.now())
    await write_plan(env.records, summary, missing.record([], HostTable(), {}, 0))
    return summary


def resume(env: JobEnvironment, settings: Settings, checkpoint: Checkpoint) -> Coordinator:
    """Return a coordinator that goes on from a checkpoint."""
    header, state = checkpoint.header, checkpoint.state
    if header.fingerprint != fingerprint(settings):
        raise JobError('This run began with another list, worker or output. Restore its input, or start a new run.')
    coordinator = Coordinator(env, settings, checkpoint, is_resumed=True)
    memory_mbytes = coordinator.core.rules.memory_mbytes
    coordinator.core.tell(Resumed(header.has_ended, has_other_memory=memory_mbytes != header.worker.memory_mbytes))
    tried, done = counts_in('' if header.has_ended else env.own_run.last_status)
    header.items_finished, header.items_done = max(header.items_finished, tried), max(header.items_done, done)
    header.worker.memory_mbytes, header.has_ended = memory_mbytes, False
    header.failed_items_dataset_id = header.empty_items_dataset_id = None
    for topic in ('closing', 'host'):
        header.warnings.pop(topic, None)
    done = max(header.items_done, state.store.facts.count('done', 'unchecked'))
    live = f', without those of {count_of(len(state.running()), "open run")}' if state.running() else ''
    logger.info(f'Going on with the job: {done:,} of {count_of(state.total, "item")} are done{live}.')
    return coordinator
