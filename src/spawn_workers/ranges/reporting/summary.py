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
from ..core.growth import is_cut_by_total
from ..core.ledger import UNFINISHED, ItemState
from .causes import causes, count_causes, worker_error
from .completeness import doubts, is_complete, lead
from .failures import RANGES_MAX
from .progress import progress, projected_usd
from .snapshot import Snapshot, sizing_of
from .warnings import warnings


def summary(snapshot: Snapshot, *, is_final: bool) -> Summary:
    header, state, runs = snapshot.checkpoint.header, snapshot.state, snapshot.runs
    output, done = header.output, snapshot.items_done
    status, message = _verdict(snapshot) if is_final else ('RUNNING', progress(snapshot).message)
    first_tries = [run for run in runs if run.outcome == 'kept' and not run.is_retry]
    failed_requests = [run.failed_requests for run in first_tries if run.failed_requests is not None]
    kept = [failed.record.dataset_id for failed in snapshot.missing.failed]
    kept += [delivery.dataset_id for delivery in state.deliveries.values() if is_final]
    return Summary(
        status=status,
        message=message,
        is_complete=is_complete(snapshot) if is_final else None,
        stopped_by=_stopped_by(snapshot, status),
        items=_items(snapshot, is_final=is_final),
        items_finished=0 if header.items.is_empty else done if is_final else snapshot.items_finished,
        match_field=state.traits.match_field,
        items_without_rows=state.ledger.count_standing('empty') if snapshot.is_matched else None,
        items_unchecked=snapshot.items_unchecked,
        items_from_partial_runs=state.ledger.count(ItemState.INFERRED),
        items_skipped=header.items.items_skipped,
        items_found=snapshot.items_found,
        links_not_followed=state.ledger.count(ItemState.LEFT_OUT),
        rows=output.rows,
        rows_per_item=round(output.rows / done, 3) if done and not header.items.is_empty else None,
        duplicate_rows=output.duplicate_rows,
        held_rows=snapshot.held_rows,
        held_rows_dataset_ids=[each.dataset_id for each in state.deliveries.values() if each.rows_left][:RANGES_MAX],
        rejected_rows=output.rejected_rows,
        rejected_rows_dataset_id=output.rejected_dataset_id,
        fields=snapshot.field_shares,
        failed_requests=sum(failed_requests) if failed_requests else None,
        duplicates=header.items.duplicates,
        skipped_rows=snapshot.history.skipped_count,
        input_dataset_id=header.items.dataset_id,
        output_dataset_id=output.dataset_id,
        failed_items_dataset_id=header.failed_items_dataset_id,
        items_without_rows_dataset_id=header.empty_items_dataset_id,
        kept_dataset_ids=list(dict.fromkeys(filter(None, kept)))[:RANGES_MAX],
        worker=WorkerName(name=header.worker.name, build=header.worker.build),
        runs=_run_counts(runs),
        time=Times(
            started_at=clock.iso(header.began_at + snapshot.slept_secs),
            finished_at=clock.iso(snapshot.now + snapshot.slept_secs) if is_final else None,
            secs=round(snapshot.now - header.began_at, 1),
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
    return 'totalItems' if status != 'RUNNING' and is_cut_by_total(snapshot.state, snapshot.rules) else None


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
    state, total, done, failed = snapshot.state, snapshot.items_total, snapshot.items_done, snapshot.items_failed
    running = max(0, total - done - failed - state.items_queued - state.ledger.count(ItemState.PARKED, ItemState.FOUND))
    if is_final and snapshot.rules.waits_for_runs:
        running = 0
    return ItemCounts(total=total, done=done, failed=failed, running=running, waiting=total - done - failed - running)


def _verdict(snapshot: Snapshot) -> tuple[Status, str]:
    """Return the job's status, and a message that begins with whether its result is complete."""
    if not (snapshot.rules.waits_for_runs or snapshot.state.stop):
        return 'STARTED', f'Started {count_of(len(snapshot.runs), "worker")}, without waiting for them.'
    status, how = _ending(snapshot)
    skipped = snapshot.checkpoint.header.items.items_skipped
    earlier = f' {count_of(skipped, "item")} had rows already.' if skipped else ''
    result = f'{lead(snapshot)}: {_tally(snapshot)}.{earlier}{_links(snapshot)}{_left_running(snapshot)}'
    if how.endswith('.'):
        return status, f'{result} {how}{doubts(snapshot)}'
    return status, f'{result}{doubts(snapshot)} {how}'  # `how` ends in a link, which must stay at the end.


def _links(snapshot: Snapshot) -> str:
    """Return sentences on what links have added to the list and what they have not, each after a space."""
    skipped = snapshot.history.skipped.values()
    from_list = sum(row.line > 0 for row in skipped)
    return about_links(
        found=snapshot.items_found,
        unusable=snapshot.history.skipped_count - from_list if from_list < len(skipped) else 0,
        left_out=snapshot.state.ledger.count(ItemState.LEFT_OUT),
        is_full=is_cut_by_total(snapshot.state, snapshot.rules),
    )


def load_of(snapshot: Snapshot) -> Load:
    state, runs, rules = snapshot.state, snapshot.runs, snapshot.rules
    return Load(
        secs=snapshot.now - snapshot.checkpoint.header.began_at,
        is_working=snapshot.has_result and state.health.stage == 'healthy',
        items_total=snapshot.items_total,
        items_finished=snapshot.items_finished,
        items_missing=count_causes(snapshot)[0].total() + snapshot.unchecked_failed_requests,
        is_done=not state.ledger.count_standing('open'),
        is_slowed=bool(snapshot.slowed_hosts),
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
    came_too_late = state.stop and state.stop.reason == 'user' and not state.ledger.count(*UNFINISHED)
    if state.stop and not came_too_late:
        return 'FAILED' if state.has_failed else 'ABORTED', state.stop.message
    if error := _error_of_every_request(snapshot):
        what = 'each' if snapshot.is_matched else 'the requests'
        return 'FAILED', f'No item gave a row, because {what} failed: {error}'
    if state.ledger.count_standing('failed') and not snapshot.items_done:
        return 'FAILED', f'The worker failed on everything. {state.health.last_failure}'.strip()
    rows, runs = count_of(header.output.rows, 'row'), count_of(len(snapshot.runs), 'run')
    result = f'{rows} in {duration(snapshot.now - header.began_at)} from {runs}.'
    tolerance, total = snapshot.rules.tolerance, snapshot.items_total
    return by_tolerance(tolerance, failed, total, result)


def _tally(snapshot: Snapshot) -> str:
    """Return what became of the items. An item is said to have given rows only if a row names it."""
    done, total, failed = snapshot.items_done, snapshot.items_total, snapshot.items_failed
    if snapshot.rules.empty_dataset:
        return f'{done:,} of {count_of(total, "worker")} finished'
    ledger = snapshot.state.ledger
    if not total and snapshot.checkpoint.header.items.items_skipped:
        return 'nothing was left to run'
    empty, named = snapshot.items_empty, ledger.count_standing('done', 'partial')
    has_failed_with_rows = any(entry.rows for entry in ledger.entries(ledger.find(ItemState.ISOLATED)))
    # An item with a receipt is done even if it has no row.
    is_unsure = has_failed_with_rows or ledger.count(ItemState.CUT) or snapshot.state.traits.gives_receipts
    if named + empty == done and snapshot.is_matched and not is_unsure:
        parts = [f'{named:,} of {count_of(total, "item")} gave rows']
        parts += [f'{empty:,} gave none'] if empty else []
    else:
        parts = [f'{done - empty:,} of {count_of(total, "item")} done']
        parts += [f'{empty:,} gave no row'] if empty else []
    parts += [f'{failed:,} failed'] if failed else []
    return ', '.join(parts)


def _error_of_every_request(snapshot: Snapshot) -> str | None:
    """Return the worker's own error, if the output stayed empty although runs succeeded."""
    ledger = snapshot.state.ledger
    if snapshot.has_result:
        return None
    empty = ledger.entries(ledger.find_standing('empty'))
    if 2 * sum(count for entry, count in empty.items() if entry.is_error) > empty.total():
        reasons = Counter[str]()
        for entry, count in empty.items():
            reasons[entry.reason] += count
        reason = snapshot.env.api.redact(max(reasons, key=reasons.__getitem__))
        return f'{reason.rstrip(".")} ({"; ".join(cause.sentence for cause in causes(snapshot)[:3])}).'
    kept = [run for run in snapshot.runs if run.outcome == 'kept']
    if kept and all(run.failed_requests and run.failed_requests >= (run.pages or 0) for run in kept):
        return next((run.reason for run in kept if run.reason), kept[0].message) or 'see the log of any run.'
    return None
