"""Gathers the evidence of how a run ended: its status alone does not tell."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ... import clock
from ...api.client import Api
from ...core.events import Ending, HostPause
from ...core.outcomes import CrawlerTotals, Mark, MatchStats, is_whole, limit_met
from ...core.reasons import NO_ROWS
from ...core.words import count_of, duration
from ...items.row_count import RowCount
from ..delivery.matcher import Matcher
from ..delivery.receipt_monitor import ReceiptMonitor
from ..delivery.receipt_reader import ReceiptReader
from ..dispatcher import Dispatcher
from . import logs
from .costs import Charges, final_charges
from .live_run import LiveRun
from .run_store import StoredRecords

NEAR_LIMIT_SHARE = 0.85
KILLED_EXIT_CODE = 137
CAP_FIX = 'workerOptions.maxTotalChargeUsd or maxCostUsd'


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

    async def examine(self, live: LiveRun, stored: StoredRecords) -> Ending:
        """Return the ending. Its description says how the run ended, to follow the run's name."""
        record, settles_at = live.record, clock.now() + self._api.settle_secs
        await self._receipts.look_at_end(live, settles_at, may_wait=self._may_wait_for_rows(live))
        if reader := await self._receipts.drain(live, settles_at):
            record.rows = live.attempt.rows_copied
        if live.run.status != 'SUCCEEDED':
            return await self._failure(live, reader, settles_at)
        said = logs.crawlee_count([live.run.message])
        final = said if said and said.is_final else stored.totals
        is_few = final is not None and final.pages < self._size(live)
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

    def _may_wait_for_rows(self, live: LiveRun) -> bool:
        """Return whether rows that are still on their way are worth a wait.

        They are not where the job ended the run, or where a whole round of runs has died without a row that names its
        item.
        """
        state = self._core.state
        is_rowless = not self._matcher.field and state.health.failure_streak >= self._core.rules.worker_count
        return live.run.status == 'SUCCEEDED' or not (_is_planned(live) or state.stop or is_rowless)

    async def _count_receipts(self, live: LiveRun, reader: ReceiptReader, lines: list[str]) -> MatchStats:
        """Return which items a run's receipts have settled, and what its log says of the others."""
        marks, strays = reader.marks(), live.attempt.stray_receipts
        if Mark.SILENT not in marks or not lines:
            return MatchStats(marks, strays)
        count, has_succeeded = RowCount(await reader.index(), marks, None), live.run.status == 'SUCCEEDED'
        self._matcher.read_log(count, lines, has_succeeded=has_succeeded and not strays)
        return replace(count.stats(() if has_succeeded else self._matcher.crash_suspects(count, lines)), strays=strays)

    def _size(self, live: LiveRun) -> int:
        return 0 if self._core.rules.empty_dataset else live.range.size - len(live.attempt.blank)

    # A run that succeeded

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
        if not count.rows_taken and self._has_paid_cap(live) and await self._has_met_cap(live, 0, clock.now()):
            how = f'gave no row within its cost limit of ${live.record.cap_usd:g} (raise {CAP_FIX})'
            return replace(ending, description=how, totals=CrawlerTotals(limit='cost'))
        self._matcher.read_log(count, lines, has_succeeded=True)
        stats = count.stats()
        if stats.marks[0] in (Mark.GAVE_UP, Mark.GONE):
            return replace(ending, description=f'gave no row ({self._api.redact(stats.lines[0])})')
        has_failed = totals.pages_failed and not (stats.items or stats.strays)
        return replace(ending, description='gave no row (its request failed)') if has_failed else ending

    def _has_paid_cap(self, live: LiveRun) -> bool:
        is_paid = self._core.rules.pricing.per_result or live.run.raw.get('chargedEventCounts')
        return bool(live.record.cap_usd and is_paid)

    async def _success(self, live: LiveRun, totals: CrawlerTotals, lines: list[str], settles_at: float) -> Ending:
        """Look for a limit that the run has met."""
        size, cap_usd, count, rows = self._size(live), live.record.cap_usd, None, None
        is_paid_cap = self._has_paid_cap(live)
        is_few = totals.pages is not None and totals.pages < size
        if is_paid_cap or self._max_rows or (is_few and not self._matcher.field):
            count = await self._matcher.scan(live.range, live.attempt, settles_at)
            rows = count.rows_taken if count else None
        has_met_cap = is_paid_cap and await self._has_met_cap(live, rows, settles_at - self._api.settle_secs)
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
        """Look for a limit that the run has met, if it left items without a receipt."""
        rows, cap_usd, limit = reader.scanner.rows_scanned, live.record.cap_usd, None
        notes, is_short = reader.scanner.notes, Mark.SILENT in reader.marks()
        if is_short and 'pausedUntil' in notes:
            pause = HostPause(notes['pausedUntil'] - clock.wall() + clock.now(), notes['refusedSince'])
            ending = Ending('SUCCEEDED', live.secs, cost_usd=live.record.cost_usd, is_whole=True, has_receipts=True)
            return replace(ending, stats=MatchStats(reader.marks()), host_pause=pause)
        if is_short:
            lines = await self._api.log_tail(live.run.id, logs.LOG_BYTES_MAX)
        stats = await self._count_receipts(live, reader, lines)
        if is_short:
            ended_at = settles_at - self._api.settle_secs
            limit = limit_met(
                totals,
                items=0,
                says_so=logs.mentions_limit(lines),
                has_all_rows_allowed=rows == self._max_rows,
                has_met_cost_cap=self._has_paid_cap(live) and await self._has_met_cap(live, rows, ended_at),
            )
        totals = replace(totals, limit=limit)
        is_cut = limit in ('rows', 'cost')
        return Ending(
            'SUCCEEDED',
            live.secs,
            description=_describe_limit(totals, cap_usd, rows, self._size(live)) if is_cut else '',
            cost_usd=live.record.cost_usd,
            items_done=stats.items,
            totals=totals,
            is_whole=not is_cut,
            stats=stats,
            cap_usd=cap_usd,
            has_receipts=True,
        )

    async def _has_met_cap(self, live: LiveRun, rows: int | None, ended_at: float) -> bool:
        """Return whether a run was charged all that its own cost limit allows. This waits for late charges."""
        run, cap_usd, listed = live.run, live.record.cap_usd or math.inf, self._core.rules.pricing
        has_succeeded = run.status == 'SUCCEEDED'
        read = partial(Charges.of, rows=self._size(live) * has_succeeded if rows is None else rows, listed=listed)
        charges = read(run)
        if has_succeeded or not (charges.reach_cap(cap_usd) or self._core.state.stop):
            is_enough = partial(Charges.are_conclusive, cap_usd=cap_usd)
            waiting = final_charges(
                self._api, run.id, read, ended_at=ended_at, seen_usd=charges.usd, is_enough=is_enough
            )
            charges = await waiting or charges
        live.record.cost_usd = charges.usd
        if charges.usd is None:  # The API hides it, which leaves the run's status and the price list.
            return not has_succeeded or listed.charge_usd((rows or 0) + 1) > cap_usd + 1e-9
        return charges.reach_cap(cap_usd)

    # A run that did not

    async def _failure(self, live: LiveRun, reader: ReceiptReader | None, settles_at: float) -> Ending:
        run, attempt, record, state = live.run, live.attempt, live.record, self._core.state
        interrupted = (run.status == 'ABORTED' and live.ended_unseen and not attempt.abort) or (
            run.status == 'TIMED-OUT' and attempt.ends_with_job
        )
        is_log_wanted = not _is_planned(live) or (self._matcher.may_match and not state.stop)
        lines = await self._api.log_tail(run.id, logs.LOG_BYTES_MAX) if is_log_wanted else []
        record.log, record.cause = logs.last_lines(lines), None if attempt.abort else logs.explain(lines)
        near_limit = (live.trace.peak_mb or 0) >= NEAR_LIMIT_SHARE * attempt.memory_mbytes
        record.out_of_memory = run.status == 'FAILED' and (
            (near_limit and run.exit_code in (KILLED_EXIT_CODE, None)) or logs.mentions_full_heap(lines)
        )
        count, stats, has_settled = None, None, False
        if reader:
            stats = await self._count_receipts(live, reader, lines)
        elif not live.range.is_probe and (self._matcher.may_match or record.out_of_memory):
            # Rows that are still on their way would point at the wrong items.
            has_settled = self._may_wait_for_rows(live) or (record.out_of_memory and not state.stop)
            count = await self._matcher.scan(live.range, attempt, settles_at if has_settled else None)
        if count and count.field:
            self._matcher.read_log(count, lines, has_succeeded=False)
            stats = count.stats(self._matcher.crash_suspects(count, lines))
        ending = Ending(
            run.status,
            live.secs,
            description=self._describe(live),
            cost_usd=run.cost_usd,
            items_done=len(attempt.settled) if reader else self._items_done(live, lines, count),
            out_of_memory=record.out_of_memory,
            memory_trend=live.trace.trend(live.secs, attempt.memory_mbytes) if record.out_of_memory else None,
            interrupted=interrupted,
            stats=stats,
            has_settled=has_settled,
            has_receipts=bool(reader),
        )
        if record.cap_usd and run.status == 'ABORTED' and not (attempt.abort or interrupted):
            has_met_cap = await self._has_met_cap(live, None, clock.now())  # Or else a person has aborted it.
            ending = replace(ending, cost_usd=record.cost_usd, cap_usd=record.cap_usd)
            if has_met_cap:
                how = f'was aborted at its cost limit of ${record.cap_usd:g} (raise {CAP_FIX}, or set batchSize)'
                return replace(ending, description=how, totals=CrawlerTotals(limit='cost'))
        return ending

    def _items_done(self, live: LiveRun, lines: list[str], count: RowCount | None) -> int | None:
        """Return how far a dead run came, by whichever of its signals shows the most."""
        counts, stats = [logs.crawlee_count(lines), logs.crawlee_count([live.run.message])], count and count.stats()
        if count and stats and count.field and not stats.has_many_rows:
            counts.append(logs.Count(stats.items))
        elif count and live.record.out_of_memory and not any(each and each.pages for each in counts):
            counts.append(logs.Count(count.rows_taken / self._rows_per_item()))
        if best := max(filter(None, [*counts, live.trace.count]), key=lambda each: each.pages, default=None):
            live.note_count(best)
            return max(best.items(live.range.size), stats.items if stats else 0)
        return stats.items if stats and stats.items else None

    def _describe(self, live: LiveRun) -> str:
        run, attempt = live.run, live.attempt
        if live.record.out_of_memory:
            fix = 'raise workerOptions.memoryMbytes or maxWorkerMemoryMbytes'
            if attempt.memory_mbytes >= self._core.rules.memory_ceiling_mbytes:
                fix = 'the most that it can be given: set batchSize, or make it use less'
            return f'ran out of its {attempt.memory_mbytes} MB of memory ({fix})'
        if attempt.abort == 'stalled' and run.status != 'FAILED':
            return f'stood still for {duration(attempt.seen_secs - attempt.active_secs)}, and was stopped (stallSecs)'
        if run.status == 'TIMED-OUT':
            return 'ended TIMED-OUT (raise workerOptions.timeoutSecs, or set batchSize)'
        return f'ended {run.status}' + (f' with exit code {run.exit_code}' if run.exit_code else '')


def _is_planned(live: LiveRun) -> bool:
    """Return whether the job has ended a run for no fault of the run's."""
    return live.run.status == 'ABORTED' and live.attempt.abort not in (None, 'stalled')


def _describe_limit(totals: CrawlerTotals, cap_usd: float | None, rows: int | None, size: int) -> str:
    where, what = {
        'cost': (f'at its cost limit of ${cap_usd or 0:g}', CAP_FIX),
        'rows': (f'after {count_of(rows or 0, "row")}', 'workerOptions.maxItems'),
        'pages': (f'after {totals.pages or 0:,} of {count_of(size, "request")}', 'its limit'),
    }[totals.limit or 'pages']
    return f'stopped {where} (raise {what}, or set batchSize)'
