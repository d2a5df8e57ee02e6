"""Works out why a run failed, timed out or was aborted, and how far it had come."""

from dataclasses import replace

from ...apify_api.runs import MACHINE_FULL
from ...wording.setting_names import setting
from ...wording.words import duration
from ..core.evidence import CrawlerTotals, Ending
from ..delivery.matcher import Matcher
from ..delivery.receipt_reader import ReceiptReader
from ..delivery.row_count import RowCount
from ..job import Job
from . import logs
from .costs import has_met_cap
from .live_run import LiveRun

NEAR_LIMIT_SHARE = 0.85
KILLED_EXIT_CODE = 137


def may_wait_for_rows(job: Job, live: LiveRun) -> bool:
    """Return whether an ended run's rows that are still on their way are worth a wait.

    No wait is needed if the job stopped the run, or if a whole round of runs has died with no row that names its item.
    """
    state = job.state
    is_rowless = not state.capabilities.match_field and state.health.failure_streak >= job.rules.worker_count
    return live.run.status == 'SUCCEEDED' or not (live.was_aborted_on_purpose or state.stop or is_rowless)


def cap_settings() -> str:
    """Return the settings that give a run its cost limit."""
    return f'{setting("workerOptions.maxTotalChargeUsd")} or {setting("maxCostUsd")}'


async def examine_failure(job: Job, matcher: Matcher, live: LiveRun, reader: ReceiptReader | None) -> Ending:
    run, attempt, record, state = live.run, live.attempt, live.record, job.state
    was_aborted_with_job = run.status == 'ABORTED' and live.ended_unseen and not attempt.abort
    was_surplus = run.message == MACHINE_FULL and job.rules.may_rerun
    interrupted = was_aborted_with_job or was_surplus or (run.status == 'TIMED-OUT' and attempt.ends_with_job)
    is_log_wanted = not live.was_aborted_on_purpose or (matcher.may_match and not state.stop)
    lines = await job.api.log_tail(run.id, logs.LOG_BYTES_MAX) if is_log_wanted else []
    record.log, record.cause = logs.last_lines(lines), None if attempt.abort else logs.explain(lines)
    near_limit = (live.trace.peak_mb or 0) >= NEAR_LIMIT_SHARE * attempt.memory_mbytes
    was_killed_for_memory = near_limit and run.exit_code in (KILLED_EXIT_CODE, None)
    record.out_of_memory = run.status == 'FAILED' and (was_killed_for_memory or logs.mentions_full_heap(lines))
    count, stats, has_settled = None, None, False
    if reader:
        stats = await reader.stats(lines, has_succeeded=False)
    elif not live.range.is_probe and (matcher.may_match or record.out_of_memory):
        # Rows that are still on their way would point at the wrong items.
        has_settled = may_wait_for_rows(job, live) or (record.out_of_memory and not state.stop)
        count = await matcher.scan(live, waits=has_settled)
    if count and count.field:
        matcher.read_log(count, lines, has_succeeded=False)
        stats = count.stats()
    ending = Ending(
        run.status,
        live.secs,
        description=_describe(live, job.rules.memory_ceiling_mbytes),
        cost_usd=run.cost_usd,
        items_done=len(attempt.settled) if reader else _items_done(live, lines, count, job.rows_per_item()),
        out_of_memory=record.out_of_memory,
        memory_trend=live.trace.trend(live.secs, attempt.memory_mbytes) if record.out_of_memory else None,
        interrupted=interrupted,
        stats=stats,
        has_settled=has_settled,
        has_receipts=bool(reader),
    )
    if record.cap_usd and run.status == 'ABORTED' and not (attempt.abort or interrupted):
        is_capped = await has_met_cap(job, live, None)  # Otherwise a person has aborted it.
        ending = replace(ending, cost_usd=record.cost_usd, cap_usd=record.cap_usd)
        if is_capped:
            fix = f'raise {cap_settings()}, or set {setting("batchSize")}'
            how = f'was aborted at its cost limit of ${record.cap_usd:g} ({fix})'
            return replace(ending, description=how, totals=CrawlerTotals(limit='cost'))
    return ending


def _items_done(live: LiveRun, lines: list[str], count: RowCount | None, rows_per_item: float) -> int | None:
    """Return how far a dead run came, by whichever of its signals shows the most."""
    counts, stats = [logs.crawlee_count(lines), logs.crawlee_count([live.run.message])], count and count.stats()
    if count and stats and count.field and not stats.has_many_rows:
        counts.append(logs.Count(stats.items))
    elif count and live.record.out_of_memory and not any(each and each.pages for each in counts):
        counts.append(logs.Count(count.rows_taken / rows_per_item))
    if best := max(filter(None, [*counts, live.trace.count]), key=lambda each: each.pages, default=None):
        live.add_count(best)
        return max(best.items(live.range.size), stats.items if stats else 0)
    return stats.items if stats and stats.items else None


def _describe(live: LiveRun, max_mbytes: int) -> str:
    run, attempt = live.run, live.attempt
    if live.record.out_of_memory:
        fix = f'raise {setting("workerOptions.memoryMbytes")} or {setting("maxWorkerMemoryMbytes")}'
        if attempt.memory_mbytes >= max_mbytes:
            fix = f'the most that it can be given: set {setting("batchSize")}, or make it use less'
        return f'ran out of its {attempt.memory_mbytes} MB of memory ({fix})'
    if attempt.abort == 'stalled' and run.status != 'FAILED':
        still_secs = attempt.seen_secs - attempt.active_secs
        return f'stood still for {duration(still_secs)}, and was stopped ({setting("stallSecs")})'
    if run.status == 'TIMED-OUT':
        return f'ended TIMED-OUT (raise {setting("workerOptions.timeoutSecs")}, or set {setting("batchSize")})'
    return f'ended {run.status}' + (f' with exit code {run.exit_code}' if run.exit_code else '')
