"""Works out how a run ended from its log, rows and totals, since its status alone does not tell."""

from collections.abc import Callable
from dataclasses import replace

from ... import clock
from ...apify_api.client import Api
from ...setting_names import setting
from ...words import count_of
from ..core.events import Ending
from ..core.outcomes import CrawlerTotals, Mark, is_whole, limit_met
from ..core.reasons import NO_ROWS
from ..delivery.matcher import Matcher
from ..delivery.receipt_monitor import ReceiptMonitor
from ..delivery.receipt_reader import ReceiptReader
from ..dispatcher import Dispatcher
from . import logs
from .cost_caps import CostCaps, cap_settings
from .failed_runs import FailureExaminer, may_wait_for_rows
from .live_run import LiveRun
from .run_store import StoredRecords


class Examiner:
    """Turns an ended run into an `Ending`, and fills in its record."""

    def __init__(  # noqa: PLR0913, PLR0917
        self,
        api: Api,
        core: Dispatcher,
        matcher: Matcher,
        receipts: ReceiptMonitor,
        max_rows: int | None,
        rows_per_item: Callable[[], float],
    ) -> None:
        self._api, self._core, self._matcher, self._receipts = api, core, matcher, receipts
        self._max_rows, self._rows_per_item = max_rows, rows_per_item
        self._caps = CostCaps(api, core)
        self._failures = FailureExaminer(api, core, matcher, rows_per_item)

    async def examine(self, live: LiveRun, stored: StoredRecords) -> Ending:
        """Return the ending. Its description says how the run ended, to follow the run's name."""
        record, settles_at = live.record, clock.now() + self._api.settle_secs
        await self._receipts.look_at_end(live, settles_at, may_wait=may_wait_for_rows(live, self._core))
        if reader := await self._receipts.drain(live, settles_at):
            record.rows = live.attempt.rows_copied
        if live.run.status != 'SUCCEEDED':
            return await self._failures.examine(live, reader, settles_at)
        said = logs.crawlee_count([live.run.message])
        final = said if said and said.is_final else stored.totals
        is_few = final is not None and final.pages < live.item_count
        lines = await self._api.log_tail(live.run.id) if live.attempt.dataset_id or is_few else []
        final = final or logs.final_count(lines)
        last = final or said or live.trace.count
        record.pages, record.failed_requests = int(final.pages) if final else None, last.failed if last else None
        known = logs.known_pages(lines) or (live.trace.count and live.trace.count.total) or None
        totals = CrawlerTotals(record.pages, final.failed or 0 if final else 0, known)
        if live.range.is_probe:
            return replace(await self._probe(live, reader, totals, lines, settles_at), has_receipts=bool(reader))
        if reader:
            ending = await self._success_with_receipts(live, reader, totals, lines, settles_at)
        else:
            ending = await self._success(live, totals, lines, settles_at)
        live.trace.count, record.met_limit = last, ending.totals.limit is not None
        live.trace.close(live.secs, len(live.attempt.settled) or record.pages or live.range.size)
        return ending

    async def _probe(
        self, live: LiveRun, reader: ReceiptReader | None, totals: CrawlerTotals, lines: list[str], settles_at: float
    ) -> Ending:
        """Return a probe's ending, which has a description if something went wrong with its item."""
        ending = Ending('SUCCEEDED', live.secs, cost_usd=live.run.cost_usd)
        if reader and reader.scanner.items:
            why = next((each.reason for each in reader.scanner.pending if each.reason not in ('', NO_ROWS)), '')
            return replace(ending, description=why and f'gave no row ({self._api.redact(why)})')
        if not (count := await self._matcher.scan(live.range, live.attempt, settles_at)):
            return ending
        if not count.rows_taken and self._caps.applies_to(live) and await self._caps.was_reached(live, 0, clock.now()):
            how = f'gave no row within its cost limit of ${live.record.cap_usd:g} (raise {cap_settings()})'
            return replace(ending, description=how, totals=CrawlerTotals(limit='cost'))
        self._matcher.read_log(count, lines, has_succeeded=True)
        stats = count.stats()
        if stats.marks[0] in (Mark.GAVE_UP, Mark.GONE):
            return replace(ending, description=f'gave no row ({self._api.redact(stats.lines[0])})')
        has_failed = totals.pages_failed and not (stats.items or stats.strays)
        return replace(ending, description='gave no row (its request failed)') if has_failed else ending

    async def _success(self, live: LiveRun, totals: CrawlerTotals, lines: list[str], settles_at: float) -> Ending:
        """Return the ending of a run that succeeded without receipts, with any limit at which it stopped."""
        size, cap_usd, count, rows = live.item_count, live.record.cap_usd, None, None
        is_paid_cap = self._caps.applies_to(live)
        is_few = totals.pages is not None and totals.pages < size
        if is_paid_cap or self._max_rows or (is_few and not self._matcher.field):
            count = await self._matcher.scan(live.range, live.attempt, settles_at)
            rows = count.rows_taken if count else None
        has_met_cap = is_paid_cap and await self._caps.was_reached(live, rows, settles_at - self._api.settle_secs)
        ending = Ending('SUCCEEDED', live.secs, cost_usd=live.record.cost_usd, cap_usd=cap_usd)
        stats = count.stats() if count and count.field else None
        per_item = max(self._rows_per_item(), 2 if stats and stats.has_many_rows else 0)
        limit = limit_met(
            totals,
            # A crawler merges repeated items, and a worker with a row for each item has left none out.
            items=count.index.count_names() if count and not count.field and (rows or 0) < size else 0,
            says_so=logs.mentions_limit(lines),
            has_all_rows_allowed=rows is not None and rows == self._max_rows and (rows != size or per_item > 1),
            has_met_cost_cap=has_met_cap,
        )
        totals = replace(totals, limit=limit)
        if is_whole(totals, size, rows_name_items=bool(self._matcher.field)):
            return replace(ending, totals=totals, is_whole=True)
        items_done = totals.pages if limit == 'pages' else rows and int(rows / per_item)
        how = _describe_limit(totals, cap_usd, rows, size)
        items_done = items_done if (items_done or 0) <= size else None
        return replace(ending, description=how, totals=totals, items_done=items_done, stats=stats, has_settled=True)

    async def _success_with_receipts(
        self, live: LiveRun, reader: ReceiptReader, totals: CrawlerTotals, lines: list[str], settles_at: float
    ) -> Ending:
        """Return the ending of a run that succeeded with receipts, with any limit that stopped it."""
        rows, cap_usd, limit = reader.scanner.rows_scanned, live.record.cap_usd, None
        is_short = Mark.SILENT in reader.marks()
        if is_short:
            lines = await self._api.log_tail(live.run.id, logs.LOG_BYTES_MAX)
        stats = await reader.stats(lines, has_succeeded=True)
        if is_short:
            ended_at = settles_at - self._api.settle_secs
            limit = limit_met(
                totals,
                items=0,
                says_so=logs.mentions_limit(lines),
                has_all_rows_allowed=rows == self._max_rows,
                has_met_cost_cap=self._caps.applies_to(live) and await self._caps.was_reached(live, rows, ended_at),
            )
        totals = replace(totals, limit=limit)
        is_cut = limit in ('rows', 'cost')
        return Ending(
            'SUCCEEDED',
            live.secs,
            description=_describe_limit(totals, cap_usd, rows, live.item_count) if is_cut else '',
            cost_usd=live.record.cost_usd,
            items_done=stats.items,
            totals=totals,
            is_whole=not is_cut,
            stats=stats,
            cap_usd=cap_usd,
            has_receipts=True,
        )


def _describe_limit(totals: CrawlerTotals, cap_usd: float | None, rows: int | None, size: int) -> str:
    where, what = {
        'cost': (f'at its cost limit of ${cap_usd or 0:g}', cap_settings()),
        'rows': (f'after {count_of(rows or 0, "row")}', 'workerOptions.maxItems'),
        'pages': (f'after {totals.pages or 0:,} of {count_of(size, "request")}', 'its limit'),
    }[totals.limit or 'pages']
    return f'stopped {where} (raise {what}, or set {setting("batchSize")})'
