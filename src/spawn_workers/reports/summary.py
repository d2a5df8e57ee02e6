"""`SUMMARY` and `FAILURES`: the job as it stands, in figures and in a sentence."""

from collections import Counter

from .. import clock
from ..api.runs import Json
from ..checkpoint.history import History
from ..coordinator.context import Job
from ..core.words import count_of, duration, usd
from ..memory.leaks import Finding
from ..planning.host import Progress
from . import memory

FORMAT_VERSION = 1
FAILURES_MAX = 2000
"""With ten log lines each at most for half of them, the record stays under the API's size limit."""

SUCCESSES = ('SUCCEEDED', 'PARTIAL', 'STARTED', 'PLANNED')


def summary(job: Job, finding: Finding, *, final: bool) -> Json:
    checkpoint, state, now = job.checkpoint, job.state, clock.now()
    runs = [attempt for attempt in job.history.attempts.values() if 'status' in attempt]
    statuses = Counter(run['status'] for run in runs)
    status, message = _verdict(job, len(runs)) if final else ('RUNNING', progress(job).message)
    rows, done = checkpoint.output.rows, state.done.size
    costs = [run['costUsd'] for run in runs if run['costUsd'] is not None]
    discarded = [run for run in runs if run.get('outcome') not in (None, 'kept')]
    failed_requests = [
        run['failedRequests'] for run in runs if run.get('outcome') == 'kept' and 'failedRequests' in run
    ]
    return {
        'formatVersion': FORMAT_VERSION,
        'status': status,
        'message': message,
        'stoppedBy': state.stop.reason if state.stop and status in ('FAILED', 'ABORTED') else None,
        'items': _items(job, final=final),
        'rows': rows,
        'rowsPerItem': round(rows / done, 3) if done and not checkpoint.empty_dataset else None,
        'failedRequests': sum(filter(None, failed_requests)) if set(failed_requests) - {None} else None,
        'duplicates': checkpoint.duplicates,
        'skippedRows': job.history.skipped_count,
        'inputDatasetId': checkpoint.input_dataset_id,
        'outputDatasetId': checkpoint.output.dataset_id,
        'failedItemsDatasetId': checkpoint.failed_items_dataset_id,
        'keptDatasetIds': _kept_datasets(job, final=final)[:FAILURES_MAX],
        'worker': {'name': checkpoint.worker.name, 'build': checkpoint.worker.build},
        'runs': {
            'started': len(runs),
            'succeeded': statuses['SUCCEEDED'],
            'failed': statuses['FAILED'] + statuses['TIMED-OUT'] + statuses['VANISHED'],
            'aborted': statuses['ABORTED'],
            'running': sum('outcome' not in run for run in runs),
            'discarded': len(discarded),
        },
        'time': {
            'startedAt': clock.iso(checkpoint.began_at),
            'finishedAt': clock.iso(now) if final else None,
            'secs': round(now - checkpoint.began_at, 1),
        },
        'cost': {
            'usd': round(sum(costs), 6) if costs or not runs else None,
            'runsOfUnknownCost': len(runs) - len(costs),
            'discardedUsd': round(sum(run['costUsd'] or 0 for run in discarded), 6) if costs or not runs else None,
            'projectedUsd': projected_usd(job),
            'maxUsd': job.settings.max_cost_usd,
            'computeUnits': round(sum(run['secs'] * run['memoryMbytes'] for run in runs) / 1024 / 3600, 6),
        },
        'memory': memory.job_findings(runs, finding),
        'warnings': list(checkpoint.warnings.values()),
    }


def summary_without_runs(status: str, message: str, warnings: list[str], **more: object) -> Json:
    """For a dry run, and for a job that was refused."""
    return {
        'formatVersion': FORMAT_VERSION,
        'status': status,
        'message': message,
        'items': dict.fromkeys(('total', 'done', 'failed', 'running', 'waiting'), 0),
        'rows': 0,
        'runs': dict.fromkeys(('started', 'succeeded', 'failed', 'aborted', 'running', 'discarded'), 0),
        'outputDatasetId': None,
        'failedItemsDatasetId': None,
        'warnings': warnings,
        **more,
    }


def failures(job: Job) -> Json:
    ranges = [
        {key: attempt.get(key) for key in ('workerId', 'offset', 'limit', 'status', 'exitCode', 'reason', 'log')}
        | ({'runId': run_id, 'link': job.host.run_link(run_id)} if 'status' in attempt else {'runId': None})
        | {'urls': attempt.get('urls', []), 'datasetId': attempt.get('datasetId')}
        for run_id, attempt in failed_attempts(job).items()
    ]
    left_out = max(0, len(ranges) - FAILURES_MAX)
    return skipped_rows(job.history) | {'ranges': ranges[:FAILURES_MAX], 'rangesLeftOut': left_out}


def skipped_rows(history: History) -> Json:
    """`FAILURES` before any run has failed."""
    return {
        'formatVersion': FORMAT_VERSION,
        'ranges': [],
        'rangesLeftOut': 0,
        'skippedRows': list(history.skipped.values()),
        'skippedRowsLeftOut': history.skipped_count - len(history.skipped),
    }


def failed_attempts(job: Job) -> dict[str, Json]:
    """The last attempt of each range that failed for good, or that had only failed when the job stopped."""
    state, last = job.state, {}
    unfinished = {range_.id for range_ in state.owners() if state.stop and range_.failures}
    for run_id, attempt in job.history.attempts.items():
        failed_for_good = attempt.get('outcome') == 'failed' and attempt['offset'] in state.failed
        if failed_for_good or (attempt.get('reason') and attempt['workerId'] in unfinished):
            last[attempt['offset']] = run_id
    return {last[offset]: job.history.attempts[last[offset]] for offset in sorted(last)}


def progress(job: Job) -> Progress:
    state, scheduler = job.state, job.scheduler
    running = state.running()
    done = _items_finished(job) + sum(each.items_done for range_, each in running if range_.role == 'owner')
    parts = [] if job.checkpoint.empty_dataset else [f'{done:,} of {count_of(state.total, "item")} done']
    parts += [f'{state.failed.size:,} failed'] if state.failed else []
    parts.append(f'{count_of(len(running), "worker")} {"stopping" if state.stop else "running"}')
    if running and not state.stop and (secs := scheduler.secs_left(clock.now())):
        parts.append(f'about {duration(secs)} left')
    if projected := projected_usd(job):
        parts.append(f'{usd(projected)} projected in all')
    waiting = f' Others wait: {scheduler.obstacle}.' if scheduler.obstacle and not state.stop else ''
    return Progress(done + state.failed.size, state.total, f'{", ".join(parts)}.{waiting}')


def projected_usd(job: Job) -> float | None:
    """What all the items would cost at the price of those finished."""
    money, finished = job.state.money, _items_finished(job)
    spent_usd = money.spent_usd + sum(bill.cost_usd for bill in money.bills.values())
    return round(spent_usd * job.state.total / finished, 6) if finished and spent_usd and not money.hidden else None


def _items_finished(job: Job) -> int:
    return job.state.done.size + sum(delivery.stop - delivery.start for delivery in job.state.deliveries)


def _items(job: Job, *, final: bool) -> Json:
    state = job.state
    running = state.total - state.done.size - state.failed.size - state.items_queued()
    if final and not job.settings.fire_and_forget:
        running = 0
    counts = {'total': state.total, 'done': state.done.size, 'failed': state.failed.size, 'running': running}
    counts['waiting'] = state.total - state.done.size - state.failed.size - running
    return dict.fromkeys(counts, 0) if job.checkpoint.empty_dataset else counts


def _kept_datasets(job: Job, *, final: bool) -> list[str]:
    failed = [attempt.get('datasetId') for attempt in failed_attempts(job).values()]
    return list(filter(None, [*failed, *(each.dataset_id for each in job.state.deliveries if final)]))


def _verdict(job: Job, runs: int) -> tuple[str, str]:
    state, checkpoint = job.state, job.checkpoint
    noun = 'worker' if checkpoint.empty_dataset else 'item'
    tally = f'{state.done.size:,} of {count_of(state.total, noun)} done'
    came_too_late = state.stop and state.stop.reason == 'user' and state.done.size == state.total
    if state.stop and not came_too_late:
        return 'FAILED' if state.stop.reason in (
            'failure',
            'error',
        ) else 'ABORTED', f'With {tally}: {state.stop.message}'
    if job.settings.fire_and_forget:
        return 'STARTED', f'Started {count_of(runs, "worker")}, without waiting for them.'
    result = f'{count_of(checkpoint.output.rows, "row")} in {duration(clock.now() - checkpoint.began_at)}'
    if not state.failed:
        return 'SUCCEEDED', f'{tally}: {result} from {count_of(runs, "run")}.'
    if not state.done:
        return 'FAILED', f'The worker failed on everything. {state.last_failure}'
    tolerated = job.settings.tolerated_failed_items
    status, relation = ('PARTIAL', 'within') if state.failed.size <= tolerated else ('FAILED', 'more than')
    return (
        status,
        f'{tally} ({result}) and {state.failed.size:,} failed, {relation} toleratedFailedItems ({tolerated:,}).',
    )
