"""`SUMMARY`: the job as it stands, in figures and in a sentence."""

from collections import Counter
from typing import Literal

from ... import clock
from ...errors import StopReason
from ...reports.memory import job_findings
from ...reports.records import Cost, ItemCounts, RunCounts, Status, Summary, Times, WorkerName
from ...reports.sentences import about_links, by_tolerance
from ...reports.worker_count import Load, worker_count_advice
from ...store.attempts import AttemptRecord
from ...words import count_of, duration
from .completeness import doubts, is_complete, lead
from .failures import RANGES_MAX, causes, failed_attempts, worker_error
from .progress import progress, projected_usd
from .snapshot import Snapshot, sizing_of
from .warnings import warnings


def summary(snapshot: Snapshot, *, is_final: bool) -> Summary:
    header, state, runs = snapshot.checkpoint.header, snapshot.state, snapshot.runs
    output, facts, done = header.output, snapshot.facts, snapshot.items_done + snapshot.items_empty
    status, message = _verdict(snapshot) if is_final else ('RUNNING', progress(snapshot).message)
    first_tries = [run for run in runs if run.outcome == 'kept' and not run.is_retry]
    failed_requests = [run.failed_requests for run in first_tries if run.failed_requests is not None]
    kept = [failed.record.dataset_id for failed in failed_attempts(snapshot)]
    kept += [delivery.dataset_id for delivery in state.deliveries.values() if is_final]
    return Summary(
        status=status,
        message=message,
        is_complete=is_complete(snapshot) if is_final else None,
        stopped_by=_stopped_by(snapshot, status),
        items=_items(snapshot, is_final=is_final),
        items_finished=0 if header.items.is_empty else done if is_final else snapshot.items_tried,
        match_field=state.traits.match_field,
        items_without_rows=snapshot.items_without_rows if snapshot.is_matched else None,
        items_unchecked=snapshot.items_unchecked,
        items_from_partial_runs=state.items_from_partial_runs,
        items_skipped=facts.count('done_earlier'),
        items_found=facts.total - facts.listed_items,
        links_not_followed=facts.count('limit'),
        rows=output.rows,
        rows_per_item=round(output.rows / done, 3) if done and not header.items.is_empty else None,
        duplicate_rows=output.duplicate_rows,
        held_rows=snapshot.held_rows,
        held_rows_dataset_ids=[each.dataset_id for each in state.deliveries.values() if each.rows_left][:RANGES_MAX],
        rejected_rows=output.rejected_rows,
        rejected_rows_dataset_id=output.rejected_dataset_id,
        fields=snapshot.field_shares,
        failed_requests=sum(failed_requests) if failed_requests else None,
        duplicates=facts.count('duplicate'),
        skipped_rows=facts.skipped_rows,
        input_dataset_id=header.items.dataset_id,
        output_dataset_id=output.dataset_id,
        failed_items_dataset_id=header.failed_items_dataset_id,
        items_without_rows_dataset_id=header.empty_items_dataset_id,
        kept_dataset_ids=list(dict.fromkeys(filter(None, kept)))[:RANGES_MAX],
        worker=WorkerName(name=header.worker.name, build=header.worker.build),
        runs=_run_counts(runs),
        time=Times(
            started_at=clock.iso(snapshot.facts.began_at + snapshot.slept_secs),
            finished_at=clock.iso(snapshot.now + snapshot.slept_secs) if is_final else None,
            secs=round(snapshot.now - snapshot.facts.began_at, 1),
        ),
        cost=_cost(snapshot, runs),
        memory=job_findings(runs, snapshot.finding, sizing_of(snapshot.rules, snapshot.env)),
        worker_error=error.text if (error := worker_error(snapshot)) else None,
        worker_count_advice=worker_count_advice(load_of(snapshot)),
        warnings=list(warnings(snapshot, is_final=is_final).values()),
    )


def _stopped_by(snapshot: Snapshot, status: Status) -> StopReason | Literal['totalItems'] | None:
    if snapshot.state.stop and status in ('FAILED', 'ABORTED'):
        return snapshot.state.stop.reason
    return 'totalItems' if status != 'RUNNING' and snapshot.is_full else None


def _is_discarded(run: AttemptRecord) -> bool:
    return run.outcome not in (None, 'kept') and not run.rows


def _run_counts(runs: list[AttemptRecord]) -> RunCounts:
    statuses = Counter(run.status for run in runs)
    return RunCounts(
        started=len(runs),
        succeeded=statuses['SUCCEEDED'],
        failed=statuses['FAILED'] + statuses['TIMED-OUT'] + statuses['VANISHED'],
        aborted=statuses['ABORTED'],
        running=statuses.total()
        - sum(statuses[each] for each in ('SUCCEEDED', 'FAILED', 'TIMED-OUT', 'VANISHED', 'ABORTED')),
        discarded=sum(map(_is_discarded, runs)),
    )


def _cost(snapshot: Snapshot, runs: list[AttemptRecord]) -> Cost:
    costs = [run.cost_usd for run in runs if run.cost_usd is not None]
    is_known = bool(costs) or not runs
    return Cost(
        usd=round(sum(costs), 6) if is_known else None,
        runs_of_unknown_cost=len(runs) - len(costs),
        discarded_usd=round(sum(run.cost_usd or 0 for run in runs if _is_discarded(run)), 6) if is_known else None,
        projected_usd=projected_usd(snapshot),
        max_usd=snapshot.rules.max_cost_usd,
        compute_units=round(sum(run.secs * run.memory_mbytes for run in runs) / 1024 / 3600, 6),
    )


def _items(snapshot: Snapshot, *, is_final: bool) -> ItemCounts:
    if snapshot.rules.empty_dataset:
        return ItemCounts()
    state, total, failed = snapshot.state, snapshot.items_total, snapshot.items_failed
    done, queued = snapshot.items_done + snapshot.items_empty, state.items_queued - state.items_waiting
    running = max(0, snapshot.items_open - snapshot.facts.count('waiting') - queued)
    if is_final and snapshot.rules.waits_for_runs:
        running = 0
    return ItemCounts(total=total, done=done, failed=failed, running=running, waiting=total - done - failed - running)


def _verdict(snapshot: Snapshot) -> tuple[Status, str]:
    """Return the job's status, and a message that begins with whether its result is complete."""
    if not (snapshot.rules.waits_for_runs or snapshot.state.stop):
        return 'STARTED', f'Started {count_of(len(snapshot.runs), "worker")}, without waiting for them.'
    status, how = _ending(snapshot)
    skipped = snapshot.facts.count('done_earlier')
    earlier = f' {count_of(skipped, "item")} had rows already.' if skipped else ''
    result = f'{lead(snapshot)}: {_tally(snapshot)}.{earlier}{_links(snapshot)}{_left_running(snapshot)}'
    if how.endswith('.'):
        return status, f'{result} {how}{doubts(snapshot)}'
    return status, f'{result}{doubts(snapshot)} {how}'  # `how` ends in a link, which must stay at the end.


def _links(snapshot: Snapshot) -> str:
    """Return sentences on what links have added to the list and what they have not, each after a space."""
    facts = snapshot.facts
    found, left_out = facts.total - facts.listed_items, facts.count('limit')
    return about_links(found=found, unusable=facts.skipped_links, left_out=left_out, is_full=snapshot.is_full)


def load_of(snapshot: Snapshot) -> Load:
    state, runs, rules = snapshot.state, snapshot.runs, snapshot.rules
    return Load(
        secs=snapshot.now - snapshot.facts.began_at,
        is_working=snapshot.has_result and state.health.stage == 'healthy',
        items_total=snapshot.items_total,
        items_finished=snapshot.items_tried + snapshot.items_empty + snapshot.items_failed,
        items_missing=sum(each.size for each in snapshot.missing.counts)
        + sum(each.size for each in snapshot.logged_errors)
        + snapshot.unchecked_failed_requests,
        is_done=not snapshot.items_open,
        is_slowed=state.store.reader.has_slowed_hosts(),
        hosts=snapshot.hosts,
        run_secs=[run.secs for run in runs],
        cpu_secs=sum((run.cpu_percent or 0) / 100 * run.secs for run in runs),
        cores=snapshot.env.worker.cores if snapshot.env.worker.is_local else None,
        worker_count=rules.worker_count,
        rate=rules.max_requests_per_minute,
        rate_per_host=rules.max_requests_per_minute_per_host,
        has_other_limit=bool(rules.max_workers_per_host or rules.max_starts_per_minute),
    )


def _left_running(snapshot: Snapshot) -> str:
    count = len(snapshot.state.running())
    if not (count and 'abort' in snapshot.checkpoint.header.warnings):
        return ''
    return f' {count_of(count, "worker")} could not be aborted: abort them yourself, or resurrect the job for the rows.'


def _ending(snapshot: Snapshot) -> tuple[Status, str]:
    """Return the job's status, and a sentence on how it ended."""
    state, header, failed = snapshot.state, snapshot.checkpoint.header, snapshot.items_failed
    of_ranges = snapshot.by_kind['run_failed'] + snapshot.by_kind['no_memory']
    came_too_late = (
        state.stop and state.stop.reason == 'user' and not (snapshot.facts.count('waiting', 'running') or of_ranges)
    )
    if state.stop and not came_too_late:
        return 'FAILED' if state.has_failed else 'ABORTED', state.stop.message
    if error := _error_of_every_request(snapshot):
        what = 'each' if snapshot.is_matched else 'the requests'
        return 'FAILED', f'No item gave a row, because {what} failed: {error}'
    if (of_ranges or snapshot.by_kind['isolated']) and not (snapshot.items_done or snapshot.items_empty):
        return 'FAILED', f'The worker failed on everything. {state.health.last_failure}'.strip()
    rows, runs = count_of(header.output.rows, 'row'), count_of(len(snapshot.runs), 'run')
    result = f'{rows} in {duration(snapshot.now - snapshot.facts.began_at)} from {runs}.'
    tolerance = snapshot.rules.tolerance.or_default(is_strict=snapshot.rules.require_rows or of_ranges > 0)
    return by_tolerance(tolerance, failed, snapshot.items_total + snapshot.facts.count('done_earlier'), result)


def _tally(snapshot: Snapshot) -> str:
    """Return what became of the items. An item is said to have given rows only if a row names it."""
    done, total, failed = snapshot.items_done, snapshot.items_total, snapshot.items_failed
    if snapshot.rules.empty_dataset:
        return f'{done:,} of {count_of(total, "worker")} finished'
    if not total and snapshot.facts.count('done_earlier'):
        return 'nothing was left to run'
    # An item with a receipt is done even if it has no row.
    gave_rows = snapshot.is_matched and not (snapshot.facts.count('unchecked') or snapshot.state.traits.gives_receipts)
    parts = [f'{done:,} of {count_of(total, "item")} {"gave rows" if gave_rows else "done"}']
    parts += [f'{snapshot.items_empty:,} gave {"none" if gave_rows else "no row"}'] if snapshot.items_empty else []
    parts += [f'{failed:,} failed'] if failed else []
    return ', '.join(parts)


def _error_of_every_request(snapshot: Snapshot) -> str | None:
    """Return the worker's own error, if the output stayed empty although runs succeeded."""
    if snapshot.has_result:
        return None
    if 2 * snapshot.by_kind['gave_up'] > snapshot.items_without_rows:
        commonest = '; '.join(cause.sentence for cause in causes(snapshot)[:3])
        return f'{snapshot.missing.counts[0].error.reason.rstrip(".")} ({commonest}).'
    kept = [run for run in snapshot.runs if run.outcome == 'kept']
    if kept and all(run.failed_requests and run.failed_requests >= (run.pages or 0) for run in kept):
        return next((run.reason for run in kept if run.reason), kept[0].message) or 'see the log of any run.'
    return None
