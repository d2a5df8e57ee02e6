"""Waits for a run to end, and samples its memory and progress meanwhile."""

import asyncio
from dataclasses import dataclass, field, replace

from ... import clock
from ...apify_api.runs import section
from ..core.evidence import Sample
from ..delivery.deliverer import Deliverer
from ..delivery.receipt_reader import ReceiptReader
from ..job import Job
from .live_run import MESSAGE_CHARS_MAX, LiveRun
from .logs import PROBLEMS_MESSAGE, Count, crawlee_count, last_progress_line
from .run_store import read_saved_count

SAMPLES_PER_SEC_MAX = 30
"""The most samples a second in the whole job, however many runs it has."""
LONG_POLL_SECS = 60
LOG_PAUSE_SHARE = 0.2
LOG_PAUSE_SECS_MAX = 150
"""A log is read whole, so it is read ever more rarely: after this share of the run's age, up to this many seconds."""
LOG_FROM_SECS = 2
OTHER_SIGNALS_AFTER_SECS = 15
"""A run's other signals of progress are read once its usual signal has not changed for this long."""


@dataclass
class _Signals:
    """The last value of each source of a run's progress: its status message, its rows and its log."""

    values: dict[str, object] = field(default_factory=dict)
    has_moved: bool | None = None
    results: float = 0
    """The most rows, or pages that succeeded, that the run has shown."""
    log_due_secs: float = LOG_FROM_SECS

    def record(self, source: str, value: object) -> None:
        self.has_moved = self.has_moved or (bool(value) and value != self.values.get(source))
        self.values[source] = value


class Poller:
    """Follows runs. One long poll reports the end at once, and samples are separate calls that share a rate limit."""

    def __init__(self, job: Job, deliverer: Deliverer, sample_secs: float) -> None:
        self._job, self._api, self._matcher, self._receipts = job, job.api, deliverer.matcher, deliverer.receipts
        self._sample_secs = min(sample_secs, (job.rules.stall_secs or sample_secs * 4) / 4)
        self._samples = clock.Throttle(SAMPLES_PER_SEC_MAX)

    async def wait(self, live: LiveRun) -> None:
        """Return when the run has ended."""
        self._job.live[live.run.id] = live
        try:
            async with asyncio.TaskGroup() as group:
                sampler = group.create_task(self._sample(live))
                await self._poll(live)
                sampler.cancel()
        finally:
            del self._job.live[live.run.id]

    async def _poll(self, live: LiveRun) -> None:
        missing_since = None
        while not live.run.ended:
            asked_at = clock.now()
            if run := await self._api.run(live.run.id, wait_secs=LONG_POLL_SECS):
                missing_since = None
                live.update(run)
            elif asked_at - (missing_since := missing_since or asked_at) >= self._api.run_lag_secs:
                live.update(live.run.vanished())
            if not live.run.ended:
                await clock.sleep_until(asked_at + 1)

    async def _sample(self, live: LiveRun) -> None:
        """Sample a run until it ends, more often while it is young: short runs need a memory curve and a speed too."""
        job, attempt, signals = self._job, live.attempt, _Signals()
        while True:
            pause_secs = max(0.25, live.age_secs / 10) if job.rules.balanced else max(1, live.age_secs / 2)
            await asyncio.sleep(min(pause_secs, self._sample_secs))
            await self._samples.wait()
            run = None if attempt.abort else await self._api.try_get_run(live.run.id)
            if not run or run.ended or live.run.ended:
                continue
            live.update(run)
            signals.has_moved = True if run.status == 'READY' else None  # It waits for a machine.
            results, source = signals.results, live.trace.source
            if count := await self._count(live, signals):
                live.add_count(count)
                signals.results = max(results, count.pages - (count.failed or 0))
            sample = Sample(
                items_done=count.items(live.range.size) if count else None,
                items_failed=int(count.failed or 0) if count else 0,
                has_moved=signals.has_moved,
                cost_usd=run.cost_usd,
                has_new_rows=0 < results < signals.results,
                has_new_signal=source not in (None, live.trace.source),
                is_filling_memory=live.trace.is_filling(live.age_secs, attempt.memory_mbytes),
            )
            job.core.sample(live.range, attempt, sample, clock.now())
            if count:
                await self._receipts.sample_live_run(live, round(count.pages))
            if job.rules.balanced and job.rules.keep_partial_runs and not job.state.capabilities.gives_receipts:
                await self._matcher.sample_live_run(live.range, attempt)

    async def _count(self, live: LiveRun, signals: _Signals) -> Count | None:
        """Read a run's progress from the source that first gave one. A count in its status message takes precedence."""
        trace, rules = live.trace, self._job.rules
        if reader := self._receipts.reader(live):
            return await self._count_receipts(live, reader, signals)
        count = crawlee_count([live.run.message])
        if count or trace.source == 'message':
            trace.source = 'message'
            signals.record('message', count.pages if count else live.run.message)
        elif live.run.message != signals.values.get('message', '') and not trace.count:
            signals.record('message', live.run.message)
        idle_secs = live.age_secs - live.attempt.active_secs
        is_idle = idle_secs > min(OTHER_SIGNALS_AFTER_SECS, (rules.stall_secs or idle_secs * 4) / 3)
        for source in ('rows', 'log') if rules.balanced else ('log', 'rows'):
            if trace.source in (None, source) or (is_idle and not signals.has_moved):
                read_count = self._count_rows if source == 'rows' else self._count_in_log
                found = await read_count(live, signals)
                if found and trace.source in (None, source):
                    count, trace.source = found, 'rows' if source == 'rows' else 'log'
        if not count and PROBLEMS_MESSAGE in live.run.message:
            return await self._count_without_status(live, signals)
        return count

    async def _count_receipts(self, live: LiveRun, reader: ReceiptReader, signals: _Signals) -> Count | None:
        if live.trace.source != 'receipts':  # What was counted before may have been rows.
            live.trace.source, live.trace.page_counts, live.trace.count, signals.results = 'receipts', [], None, 0
        await self._receipts.scan(reader)
        signals.record('rows', reader.scanner.rows_scanned)
        live.attempt.is_throttled = bool(reader.scanner.status.get('isWaiting'))
        live.wait = str(reader.scanner.status.get('waitsFor', '')).partition('. ')[0][:MESSAGE_CHARS_MAX]
        return Count(reader.scanner.items, failed=reader.scanner.items_given_up) if reader.scanner.items else None

    async def _count_without_status(self, live: LiveRun, signals: _Signals) -> Count | None:
        """Estimate a run's progress from its rows or its saved statistics, while its status message has no count."""
        last = live.trace.count or Count(0)
        rows = None if self._job.rows_per_item() > 1 else await self._count_rows(live, signals)
        found = replace(last, pages=rows.pages + (last.failed or 0)) if rows else None
        found = found or await read_saved_count(self._api, live.run)
        if not found or found.pages <= last.pages:
            return None
        signals.record('saved', found.pages)
        return Count(found.pages, last.total, found.failed)

    async def _count_rows(self, live: LiveRun, signals: _Signals) -> Count | None:
        if not live.attempt.dataset_id:
            return None
        rows = section(await self._api.try_get(f'datasets/{live.attempt.dataset_id}')).get('itemCount')
        if not isinstance(rows, int):
            return None
        signals.record('rows', rows)
        return Count(rows / self._job.rows_per_item()) if rows else None

    async def _count_in_log(self, live: LiveRun, signals: _Signals) -> Count | None:
        if live.age_secs < signals.log_due_secs:
            return None
        max_secs = min(LOG_PAUSE_SECS_MAX, (self._job.rules.stall_secs or LOG_PAUSE_SECS_MAX * 3) / 3)
        signals.log_due_secs = live.age_secs + min(LOG_PAUSE_SHARE * live.age_secs, max_secs)
        await self._samples.wait()
        lines = await self._api.log_tail(live.run.id)
        count = crawlee_count(lines)
        if count or not live.trace.count:  # A new line counts as progress only until the run has given a count.
            latest = count.pages if count else last_progress_line(lines)
            signals.values.setdefault('log', latest)
            signals.record('log', latest)
            has_grown = signals.values.setdefault('tail', lines[-1:]) != lines[-1:] or len(set(lines)) < len(lines)
            live.attempt.is_looping = has_grown and not (signals.has_moved or count)
        return count
