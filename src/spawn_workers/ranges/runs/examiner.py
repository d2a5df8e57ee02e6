"""Works out how a run ended from its log, rows and totals, since its status alone does not tell."""

from dataclasses import replace

from ... import clock
from ...store.rows import NO_ROWS
from ...wording.setting_names import setting
from ...wording.words import count_of
from ..core.evidence import CrawlerTotals, Ending, Evidence, Limit, MatchStats
from ..delivery.deliverer import Deliverer
from ..delivery.receipt_reader import ReceiptReader
from ..job import Job
from . import logs
from .costs import has_met_cap
from .failed_runs import cap_settings, examine_failure, may_wait_for_rows
from .live_run import LiveRun


class Examiner:
    """Turns an ended run into an `Ending`, and fills in its record."""

    def __init__(self, job: Job, deliverer: Deliverer, max_rows: int | None) -> None:
        self._job, self._api, self._matcher, self._receipts = job, job.api, deliverer.matcher, deliverer.receipts
        self._max_rows = max_rows

    async def examine(self, live: LiveRun) -> Ending:
        """Return the ending. Its description says how the run ended, to follow the run's name."""
        record, live.ended_at = live.record, clock.now()
        settles_at = live.ended_at + self._api.settle_secs
        await self._receipts.look_at_end(live, settles_at, may_wait=may_wait_for_rows(self._job, live))
        if reader := await self._receipts.drain(live, settles_at):
            record.rows = live.attempt.rows_copied
        if live.run.status != 'SUCCEEDED':
            return await examine_failure(self._job, self._matcher, live, reader)
        in_status = logs.crawlee_count([live.run.message])
        final = in_status if in_status and in_status.is_final else live.stored.totals
        has_too_few_pages = final is not None and final.pages < live.item_count
        has_stale_count = not final and (logs.PROBLEMS_MESSAGE in live.run.message or (in_status and in_status.failed))
        needs_log = live.attempt.dataset_id or has_too_few_pages or has_stale_count
        lines = await self._api.log_tail(live.run.id) if needs_log else []
        final = final or logs.final_count(lines)
        last = final or in_status or live.trace.count
        record.pages, record.failed_requests = int(final.pages) if final else None, last.failed if last else None
        if reader and reader.scanner.items_given_up:  # The last count may be older than the last receipts.
            record.failed_requests = max(record.failed_requests or 0, reader.scanner.items_given_up)
        known = logs.known_pages(lines) or (live.trace.count and live.trace.count.total) or None
        totals = CrawlerTotals(record.pages, final.failed or 0 if final else 0, known)
        ending = Ending('SUCCEEDED', live.secs, cap_usd=record.cap_usd, has_receipts=bool(reader))
        if live.range.is_probe:
            how = await self._probe_error(live, reader, totals, lines)
            totals = CrawlerTotals(limit='cost' if record.met_limit else None)
            return replace(ending, description=how, totals=totals, cost_usd=record.cost_usd)
        if reader:
            ending = await self._with_receipts(live, replace(ending, totals=totals), lines, reader)
        else:
            ending = await self._without_receipts(live, replace(ending, totals=totals), lines)
        live.trace.count, record.met_limit = last, ending.totals.limit is not None
        live.trace.close(live.secs, len(live.attempt.settled) or record.pages or live.range.size)
        return replace(ending, cost_usd=record.cost_usd)

    async def _probe_error(
        self, live: LiveRun, reader: ReceiptReader | None, totals: CrawlerTotals, lines: list[str]
    ) -> str:
        """Return what went wrong with a probe's item, or ''."""
        if reader and reader.scanner.items:
            errors = (each.error for each in reader.scanner.pending if each.error and each.error != NO_ROWS)
            why = next((error.reason for error in errors), '')
            return why and f'failed ({self._api.redact(why)})'
        if not (count := await self._matcher.scan(live, waits=True)):
            return ''
        if not count.rows_taken and await has_met_cap(self._job, live, 0):
            live.record.met_limit = True
            return f'gave no row within its cost limit of ${live.record.cap_usd:g} (raise {cap_settings()})'
        self._matcher.read_log(count, lines, has_succeeded=True)
        stats = count.stats()
        if stats.evidence[0] in (Evidence.GAVE_UP, Evidence.GONE):
            return f'failed ({self._api.redact(stats.lines[0])})'
        has_rows = stats.items or stats.unmatched_rows
        return 'gave no row (its request failed)' if totals.pages_failed and not has_rows else ''

    async def _without_receipts(self, live: LiveRun, ending: Ending, lines: list[str]) -> Ending:
        """Complete the ending of a run without receipts.

        A limit of rows or cost can cut an item in two. A page limit leaves out whole items, if the rows show which.
        """
        size, pages, count, rows = live.item_count, ending.totals.pages, None, None
        has_too_few_pages = pages is not None and pages < size
        has_row_limit = live.may_stop_at_cap(self._job.rules.pricing) or self._max_rows
        if has_row_limit or (has_too_few_pages and not self._matcher.field):
            count = await self._matcher.scan(live, waits=True)
            rows = count.rows_taken if count else None
        stats = count.stats() if count and count.field else None
        per_item = max(self._job.rows_per_item(), 2 if stats and stats.has_many_rows else 0)
        # A crawler merges repeated items, and a worker with a row for each item has left none out.
        items = count.index.count_names() if count and not count.field and (rows or 0) < size else 0
        may_meet_max_rows = rows != size or per_item > 1
        limit = await self._limit(live, ending.totals, lines, rows, items, may_meet_max_rows=may_meet_max_rows)
        ending = replace(ending, totals=replace(ending.totals, limit=limit))
        if not limit or (limit == 'pages' and (self._matcher.field or not has_too_few_pages)):
            return replace(ending, is_whole=True, stats=await self._stats_if_all_failed(live), has_settled=True)
        done = pages if limit == 'pages' else rows and int(rows / per_item)
        how, done = _describe_limit(ending, rows, size), done if (done or 0) <= size else None
        return replace(ending, description=how, items_done=done, stats=stats, has_settled=True)

    async def _stats_if_all_failed(self, live: LiveRun) -> MatchStats | None:
        """Return the stats of a run that has only error rows, to hold those: its worker had no `#done` to write."""
        count = await self._matcher.scan(live, waits=True) if live.has_late_error_row else None
        return stats if count and (stats := count.stats()).has_only_rows_of_failed_items else None

    async def _with_receipts(self, live: LiveRun, ending: Ending, lines: list[str], reader: ReceiptReader) -> Ending:
        rows = reader.scanner.rows_scanned
        if Evidence.SILENT in reader.evidence():
            lines = await self._api.log_tail(live.run.id, logs.LOG_BYTES_MAX)
            limit = await self._limit(live, ending.totals, lines, rows, 0, may_meet_max_rows=True)
            ending = replace(ending, totals=replace(ending.totals, limit=limit))
        stats, is_cut = await reader.stats(lines, has_succeeded=True), ending.totals.limit in ('rows', 'cost')
        how = _describe_limit(ending, rows, live.item_count) if is_cut else ''
        return replace(ending, description=how, items_done=stats.items, is_whole=not is_cut, stats=stats)

    async def _limit(  # noqa: PLR0913
        self,
        live: LiveRun,
        totals: CrawlerTotals,
        lines: list[str],
        rows: int | None,
        items: int,
        *,
        may_meet_max_rows: bool,
    ) -> Limit | None:
        """Return the limit at which a run that succeeded has stopped. The run needed at least `items` pages."""
        if await has_met_cap(self._job, live, rows):
            return 'cost'
        if may_meet_max_rows and rows is not None and rows == self._max_rows:
            return 'rows'
        is_short = totals.pages is not None and totals.pages < max(items, totals.pages_known or 0)
        return 'pages' if is_short or logs.mentions_limit(lines) else None


def _describe_limit(ending: Ending, rows: int | None, size: int) -> str:
    where, what = {
        'cost': (f'at its cost limit of ${ending.cap_usd or 0:g}', cap_settings()),
        'rows': (f'after {count_of(rows or 0, "row")}', setting('workerOptions.maxItems')),
        'pages': (f'after {ending.totals.pages or 0:,} of {count_of(size, "request")}', 'its limit'),
    }[ending.totals.limit or 'pages']
    return f'stopped {where} (raise {what}, or set {setting("batchSize")})'
