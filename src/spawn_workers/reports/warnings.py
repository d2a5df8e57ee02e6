"""Notices what is going wrong in a job that has not failed."""

from .. import clock
from ..api.runs import Json
from ..checkpoint.history import History
from ..coordinator.context import Job
from ..core.words import count_of, duration
from ..memory.leaks import Finding

SHORT_SHARE = 0.5


def check_deadline(job: Job) -> None:
    stop_at, now = job.scheduler.rules.stop_at, clock.now()
    secs_left = job.scheduler.secs_left(now) if stop_at and not job.state.stop else None
    if stop_at and secs_left and now + secs_left > stop_at:
        job.warn(
            'timeout',
            f'The job needs about {duration(secs_left)} more, but has {duration(max(0, stop_at - now))} until its '
            "timeout. Raise this run's timeout (in Run options, or `timeout` in a call), or workerCount.",
        )


def check_memory(job: Job, finding: Finding, findings: Json) -> None:
    if finding.verdict == 'leak':
        job.warn('leak', f'Memory leak: {findings["advice"] or findings["reason"]}')
    else:
        job.checkpoint.warnings.pop('leak', None)


def check_results(job: Job, *, final: bool) -> None:
    """Crawlers succeed even after giving up on requests, or at a limit."""
    state, history = job.state, job.history
    kept = [run for run in history.attempts.values() if run.get('outcome') == 'kept']
    if skipped := skipped_warning(history):
        job.warn('skipped', skipped)
    if failing := [run for run in kept if run.get('failedRequests')]:
        requests = count_of(sum(run['failedRequests'] for run in failing), 'request')
        job.warn('requests', f'Workers that succeeded gave up on {requests}, which have no rows.{_quote(failing[0])}')
    if state.money.hidden:
        job.warn('cost', 'The API hides what some runs cost, so each counts as the whole limit that it was given.')
    if final and not state.stop:
        job.checkpoint.warnings.pop('timeout', None)
    if not final or not kept or job.settings.fire_and_forget:
        return
    rows = job.checkpoint.output.rows
    if not rows:
        place = 'its default dataset' if job.settings.items_field else 'the dataset in its input field outputDatasetId'
        job.warn('rows', f'The output did not grow. The worker must push its rows to {place}.{_quote(kept[0])}')
    elif not job.checkpoint.empty_dataset:
        _check_shortfall(job, kept, rows)


def skipped_warning(history: History) -> str | None:
    if not (first := next(iter(history.skipped.values()), None)):
        return None
    return (
        f'Skipped {count_of(history.skipped_count, "row")} without a URL, the first at line {first["line"]} of '
        f'{first["source"]}: {first["reason"]}. FAILURES lists them.'
    )


def _check_shortfall(job: Job, kept: list[Json], rows: int) -> None:
    done = job.state.done.size
    worst = min(kept, key=lambda run: (run.get('rows', 0) - run['limit'] * min(1, rows / done), not run['message']))
    if rows < SHORT_SHARE * done:
        job.warn('rows', f'Only {count_of(rows, "row")} came of {count_of(done, "item")}.{_quote(worst)}')
    elif worst['limit'] >= 20 and worst.get('rows', rows) < SHORT_SHARE * worst['limit'] * min(1, rows / done):
        short = f'{count_of(worst["rows"], "row")} for {count_of(worst["limit"], "item")}'
        job.warn('rows', f'Worker {worst["workerId"]} gave only {short}, far fewer than the others.{_quote(worst)}')


async def check_default_dataset(job: Job) -> None:
    """The commonest mistake in a worker: `Actor.push_data` in place of the dataset that it was given."""
    run = next((run for run in job.history.attempts.values() if run.get('outcome') == 'kept'), None)
    if run and not job.settings.items_field:
        dataset = await job.api.peek(f'datasets/{run["defaultDatasetId"]}', tries=3)
        if dataset and dataset.get('itemCount'):
            job.warn(
                'default-dataset',
                f'Worker {run["workerId"]} wrote rows to its own default dataset, which is not gathered. Make it '
                'open the dataset in its input field outputDatasetId and push there, or set itemsField.',
            )


def _quote(run: Json) -> str:
    return f' Worker {run["workerId"]} said: "{run["message"]}"' if run['message'] else ''
