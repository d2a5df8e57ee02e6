"""Works out how a run really ended: its status alone does not tell."""

from dataclasses import replace

from ... import clock
from ...api.client import Api
from ...core.budget import CAP_REACHED_SHARE
from ...core.events import Ending, ManyRowsSeen
from ...core.words import count_of, duration
from ...items.handover import Handover
from ...items.job_list import JobList
from ...items.matching import loose
from ..delivery.matcher import Matcher
from ..dispatcher import Dispatcher
from . import logs
from .costs import final_cost
from .live_run import LiveRun
from .poller import Poller
from .run_store import Stored

NEAR_LIMIT_SHARE = 0.85
KILLED_EXIT_CODE = 137


class Examiner:
    """Turns an ended run into an `Ending`, and fills in its record."""

    def __init__(  # noqa: PLR0913, PLR0917
        self,
        api: Api,
        core: Dispatcher,
        matcher: Matcher,
        poller: Poller,
        job_list: JobList,
        handover: Handover,
        max_rows: int | None,
    ) -> None:
        self._api, self._core, self._matcher, self._poller = api, core, matcher, poller
        self._job_list, self._handover, self._max_rows = job_list, handover, max_rows

    async def examine(self, live: LiveRun, stored: Stored) -> Ending:
        """Return the ending. Its description says how the run ended, to follow the run's name."""
        if live.run.status != 'SUCCEEDED':
            return await self._death(live)
        run, record, settles_at = live.run, live.record, clock.now() + self._api.settle_secs
        said = logs.crawlee_count([run.message])
        totals = said if said and said.is_final else stored.totals
        last = totals or said or live.trace.count
        record.pages = int(totals.pages) if totals else None
        record.failed_requests = last.failed if last else None
        ending = Ending('SUCCEEDED', live.secs, cost_usd=run.cost_usd, pages=record.pages)
        ending = replace(ending, pages_failed=record.failed_requests or 0 if totals else 0)
        if live.range.is_probe:
            scanned = await self._matcher.scan(live.range, live.attempt, settles_at)
            return replace(ending, tally=scanned[0].tally(scanned[1]) if scanned else None)
        ending = await self._check_limits(live, ending, settles_at)
        live.trace.count, record.met_limit = last, ending.met_limit
        live.trace.close(live.secs, record.pages or live.range.size)
        return ending

    # A run that succeeded

    async def _check_limits(self, live: LiveRun, ending: Ending, settles_at: float) -> Ending:
        """Notice a run that stopped at a limit, where its rows will not show which items it missed."""
        accounts, rules, cap_usd = self._core.state.accounts, self._core.rules, live.record.cap_usd
        size = live.range.size - live.attempt.blank
        has_few_pages = ending.pages is not None and ending.pages < size and not rules.empty_dataset
        is_paid_cap = bool(cap_usd and rules.pricing.per_result)
        may_be_short = has_few_pages or is_paid_cap or (self._max_rows and live.attempt.dataset_id)
        if may_be_short and not accounts.match_field:
            scanned = await self._matcher.scan(live.range, live.attempt, settles_at)
            if scanned and scanned[0].tally(scanned[1]).has_many_rows:
                self._core.tell(ManyRowsSeen())
        if accounts.match_field and not (is_paid_cap and accounts.has_many_rows):
            return ending
        rows = None
        if may_be_short and live.attempt.dataset_id:
            await clock.sleep_until(settles_at)
            rows = await self._api.count(live.attempt.dataset_id)
        if is_paid_cap and cap_usd:
            expected_usd = min(
                rules.pricing.charge_usd(size if rows is None else rows), cap_usd - rules.pricing.row_usd
            )
            ending = replace(ending, cost_usd=await self._final_cost(live, expected_usd))
        items_done = rows and int(rows / self._poller.rows_per_item())
        if self._has_met_cap(live, ending):
            how = f'stopped at its cost limit of ${cap_usd:g} (raise it, or set batchSize)'
            return replace(ending, description=how, met_limit=True, met_cost_cap=True, items_done=items_done)
        if rows and rows == self._max_rows and (items_done or 0) < size:
            how = f'stopped after {count_of(rows, "row")} (raise workerOptions.maxItems, or set batchSize)'
            return replace(ending, description=how, met_limit=True, items_done=items_done)
        if has_few_pages and await self._has_stopped_short(live, ending.pages or 0, rows):
            how = f'stopped after {ending.pages:,} of {count_of(size, "request")} (raise its limit, or set batchSize)'
            return replace(ending, description=how, met_limit=True, items_done=ending.pages)
        return ending

    async def _has_stopped_short(self, live: LiveRun, pages: int, rows: int | None) -> bool:
        """Return whether a run that handled fewer pages than it had items left some out, and did not merge them."""
        lines, size = await self._api.log_tail(live.run.id), live.range.size
        known = logs.known_pages(lines) or (live.trace.count and live.trace.count.total)
        if logs.tells_of_limit(lines) or (known and known > pages):
            return True
        limit = self._core.state.limits.items_per_run
        if known or rows is None or rows >= size or (limit and size <= limit):
            return False
        names = set[int]()
        async for page in self._job_list.pages(live.range.start, live.range.stop):
            names |= {hash(loose(name).lower().partition('#')[0]) for name in map(self._handover.name, page) if name}
            if len(names) > pages:
                return True
        return False

    async def _final_cost(self, live: LiveRun, expected_usd: float) -> float | None:
        if self._core.state.stop and live.run.status != 'SUCCEEDED':
            return live.run.cost_usd
        live.record.cost_usd = await final_cost(self._api, live.run.id, clock.now(), live.run.cost_usd, expected_usd)
        return live.record.cost_usd

    def _has_met_cap(self, live: LiveRun, ending: Ending) -> bool:
        cap_usd, pricing = live.record.cap_usd, self._core.rules.pricing
        if not cap_usd or ending.cost_usd is None:
            return bool(cap_usd) and ending.status == 'ABORTED'
        if pricing.row_usd:
            return ending.cost_usd + pricing.row_usd > cap_usd + 1e-9
        return ending.cost_usd >= (CAP_REACHED_SHARE if ending.status == 'ABORTED' else 1) * cap_usd

    # A run that did not

    async def _death(self, live: LiveRun) -> Ending:
        run, attempt, record, size = live.run, live.attempt, live.record, live.range.size
        interrupted = (run.status == 'ABORTED' and live.ended_unseen and not attempt.abort) or (
            run.status == 'TIMED-OUT' and attempt.ends_with_job
        )
        is_planned = run.status == 'ABORTED' and attempt.abort not in (None, 'stalled')
        # Rows that are still on their way would point at the wrong items. They are left where nothing is suspected,
        # and where a whole round of runs has died without a row that names its item.
        state = self._core.state
        is_rowless = not state.accounts.match_field and state.health.failure_streak >= self._core.rules.worker_count
        settles_at = 0 if is_planned or is_rowless or state.stop else clock.now() + self._api.settle_secs
        lines = [] if is_planned else await self._api.log_tail(run.id)
        record.log, record.cause = logs.last_lines(lines), None if attempt.abort else logs.explain(lines)
        near_limit = (live.trace.peak_mb or 0) >= NEAR_LIMIT_SHARE * attempt.memory_mbytes
        record.out_of_memory = run.status == 'FAILED' and (
            (near_limit and run.exit_code in (KILLED_EXIT_CODE, None)) or logs.tells_of_full_heap(lines)
        )
        scanned = None if live.range.is_probe else await self._matcher.scan(live.range, attempt, settles_at)
        tally = scanned[0].tally(scanned[1]) if scanned else None
        counts = [logs.crawlee_count(lines), logs.crawlee_count([run.message])]
        if tally and not tally.has_many_rows:
            counts.append(logs.Count(tally.items))
        elif record.out_of_memory and attempt.dataset_id and not any(each and each.pages for each in counts):
            await clock.sleep_until(settles_at)
            counts.append(await self._poller.count_rows(live) or logs.Count(0))
        if count := max(filter(None, [*counts, live.trace.count]), key=lambda each: each.pages, default=None):
            live.note_count(count)
        ending = Ending(
            run.status,
            live.secs,
            description=self._describe(live),
            cost_usd=run.cost_usd,
            items_done=max(count.items(size) if count else 0, tally.items if tally else 0) if count or tally else None,
            out_of_memory=record.out_of_memory,
            memory_trend=live.trace.trend(live.secs, attempt.memory_mbytes) if record.out_of_memory else None,
            interrupted=interrupted,
            tally=tally,
            named=self._matcher.named_last(scanned[0], lines) if scanned else (),
        )
        if record.cap_usd and run.status == 'ABORTED' and not (attempt.abort or interrupted):
            if not self._has_met_cap(
                live, ending
            ):  # The cap or a person may have aborted it, and its cost tells which.
                ending = replace(ending, cost_usd=await self._final_cost(live, 0))
            if self._has_met_cap(live, ending):
                how = f'was aborted at its cost limit of ${record.cap_usd:g} (raise it, or set batchSize)'
                return replace(ending, description=how, met_limit=True, met_cost_cap=True)
        return ending

    def _describe(self, live: LiveRun) -> str:
        run, attempt = live.run, live.attempt
        if live.record.out_of_memory:
            fix = 'raise workerOptions.memoryMbytes or maxWorkerMemoryMbytes'
            return f'ran out of its {attempt.memory_mbytes} MB of memory ({fix})'
        if attempt.abort == 'stalled' and run.status != 'FAILED':
            return f'stood still for {duration(attempt.seen_secs - attempt.active_secs)}, and was stopped (stallSecs)'
        if run.status == 'TIMED-OUT':
            return 'ended TIMED-OUT (raise workerOptions.timeoutSecs, or set batchSize)'
        return f'ended {run.status}' + (f' with exit code {run.exit_code}' if run.exit_code else '')
