"""`SUMMARY`: the job as it stands, in figures and in a sentence."""

from collections import Counter

from .. import clock
from ..checkpoint.journal import AttemptRecord
from ..core.piles import Pile
from ..core.words import count_of, duration
from .failures import RANGES_MAX, causes
from .memory import job_findings
from .progress import progress, projected_usd
from .records import Cost, ItemCounts, RunCounts, Status, Summary, Times, WorkerName
from .snapshot import Snapshot
from .warnings import warnings


def summary(snapshot: Snapshot, *, is_final: bool) -> Summary:
    header, state, runs = snapshot.checkpoint.header, snapshot.state, snapshot.runs
    output, done = header.output, snapshot.items_done
    status, message = _verdict(snapshot) if is_final else ('RUNNING', progress(snapshot).message)
    first_tries = [run for run in runs if run.outcome == 'kept' and not Pile.at(run.position).retries]
    failed_requests = [run.failed_requests for run in first_tries if run.failed_requests is not None]
    kept = [failed.record.dataset_id for failed in snapshot.missing.failed]
    kept += [delivery.dataset_id for delivery in state.deliveries.values() if is_final]
    return Summary(
        status=status,
        message=snapshot.host.display.spell(message),
        stopped_by=state.stop.reason if state.stop and status in ('FAILED', 'ABORTED') else None,
        items=_items(snapshot, is_final=is_final),
        items_finished=0 if header.items.is_empty else done if is_final else snapshot.items_finished,
        match_field=state.accounts.match_field,
        items_without_rows=state.empty.size if snapshot.is_matched else None,
        items_skipped=header.items.items_skipped,
        rows=output.rows,
        rows_per_item=round(output.rows / done, 3) if done and not header.items.is_empty else None,
        duplicate_rows=output.duplicate_rows,
        failed_requests=sum(failed_requests) if failed_requests else None,
        duplicates=header.items.duplicates,
        skipped_rows=snapshot.history.skipped_count,
        input_dataset_id=header.items.dataset_id,
        output_dataset_id=output.dataset_id,
        failed_items_dataset_id=header.failed_items_dataset_id,
        items_without_rows_dataset_id=header.empty_items_dataset_id,
        kept_dataset_ids=list(filter(None, kept))[:RANGES_MAX],
        worker=WorkerName(name=header.worker.name, build=header.worker.build),
        runs=_run_counts(runs),
        time=Times(
            started_at=clock.iso(header.began_at + snapshot.slept_secs),
            finished_at=clock.iso(snapshot.now + snapshot.slept_secs) if is_final else None,
            secs=round(snapshot.now - header.began_at, 1),
        ),
        cost=_cost(snapshot, runs),
        memory=job_findings(runs, snapshot.finding, snapshot.settings, snapshot.host.display.spell),
        warnings=list(warnings(snapshot, is_final=is_final).values()),
    )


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
    running = total - done - failed - state.items_queued - state.parked.size
    if is_final and snapshot.rules.waits_for_runs:
        running = 0
    return ItemCounts(total=total, done=done, failed=failed, running=running, waiting=total - done - failed - running)


def _verdict(snapshot: Snapshot) -> tuple[Status, str]:
    state, header, rules = snapshot.state, snapshot.checkpoint.header, snapshot.rules
    tally, failed = _tally(snapshot), snapshot.items_failed
    came_too_late = state.stop and state.stop.reason == 'user' and snapshot.items_done == snapshot.items_total
    if state.stop and not came_too_late:
        is_failure = state.stop.reason in ('failure', 'error', 'outage', 'failedRuns')
        return 'FAILED' if is_failure else 'ABORTED', _with_tally(state.stop.message, tally)
    if not rules.waits_for_runs:
        return 'STARTED', f'Started {count_of(len(snapshot.runs), "worker")}, without waiting for them.'
    if error := _error_of_every_request(snapshot):
        return 'FAILED', f'No item gave a row, because the requests failed: {error}'
    if state.failed and not snapshot.items_done:
        return 'FAILED', f'The worker failed on everything. {state.health.last_failure}'
    result = f'{count_of(header.output.rows, "row")} in {duration(snapshot.now - header.began_at)}'
    skipped = header.items.items_skipped
    earlier = f' {count_of(skipped, "item")} had rows already.' if skipped else ''
    if not failed:
        return 'SUCCEEDED', f'{tally}: {result} from {count_of(len(snapshot.runs), "run")}.{earlier}'
    tolerated = rules.tolerated_failed_items
    relation = 'within' if failed <= tolerated else 'more than'
    message = f'{tally}, and {failed:,} failed, {relation} toleratedFailedItems ({tolerated:,}): {result}.{earlier}'
    return 'PARTIAL' if failed <= tolerated else 'FAILED', message


def _with_tally(message: str, tally: str) -> str:
    """Put the tally after a message, unless that ends in a link."""
    return f'{message} {tally}.' if message.endswith('.') else f'{tally}. {message}'


def _tally(snapshot: Snapshot) -> str:
    state, total = snapshot.state, count_of(snapshot.items_total, 'worker' if snapshot.rules.empty_dataset else 'item')
    if snapshot.rules.empty_dataset:
        return f'{snapshot.items_done:,} of {total} finished'
    if not snapshot.is_matched or state.stop:
        empty = f' ({state.empty.size:,} without a row)' if state.empty and not snapshot.rules.require_rows else ''
        return f'{snapshot.items_done:,} of {total} done{empty}'
    empty = f', {state.empty.size:,} gave none' if state.empty and not snapshot.rules.require_rows else ''
    return f'{state.items_done:,} of {total} gave rows{empty}'


def _error_of_every_request(snapshot: Snapshot) -> str | None:
    """Return the worker's own error, if the output stayed empty although runs succeeded."""
    header, state = snapshot.checkpoint.header, snapshot.state
    if header.output.rows or header.output.duplicate_rows or header.items.items_skipped:
        return None
    errors = sum(stop - start for start, stop in state.empty if Pile.at(start).cause == 'error')
    if 2 * errors > state.empty.size:
        [(reason, _)] = snapshot.missing.empty_reasons.most_common(1) or [('', 0)]
        return f'{reason.rstrip(".")} ({"; ".join(cause.sentence for cause in causes(snapshot)[:3])}).'
    kept = [run for run in snapshot.runs if run.outcome == 'kept']
    if kept and all(run.failed_requests and run.failed_requests >= (run.pages or 0) for run in kept):
        return next((run.reason for run in kept if run.reason), kept[0].message) or 'see the log of any run.'
    return None
