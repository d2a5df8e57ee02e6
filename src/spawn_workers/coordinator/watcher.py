"""Waits for a run to end, and samples its memory and progress meanwhile."""

import asyncio
import re
from dataclasses import dataclass, field

from .. import clock
from ..api.runs import Json, Run, section
from ..core.failures import Ending
from ..core.state import Attempt, Range
from .context import Job
from .trace import Count, Trace, crawlee_count

SAMPLES_PER_SEC_MAX = 30
"""For the whole job, however many runs it has."""
LOG_LINES = 10
NEAR_LIMIT_SHARE = 0.85
_ROUTINE = re.compile(r'Crawled \d+\S* pages|current_concurrency =|request statistics:|[│┌└]')
"""Crawlee's progress lines and tables, which would push the cause out of a log's last lines."""
_OUT_OF_HEAP = ('JavaScript heap out of memory', 'MemoryError')


@dataclass
class Watched:
    """A run, as last seen, with the attempt that it belongs to."""

    range: Range
    attempt: Attempt
    run: Run
    ended_unseen: bool = False
    """It had ended before this process first looked."""
    trace: Trace = field(default_factory=Trace)
    log: list[str] = field(default_factory=list)

    @property
    def age_secs(self) -> float:
        return clock.now() - self.attempt.began_at

    def note_count(self, count: Count) -> None:
        """A log line can be many seconds old when it is read, and says so."""
        began_at = self.run.began_at
        self.trace.add_count(count.at - began_at if count.at and began_at else self.run.secs or self.age_secs, count)

    def entry(self) -> Json:
        """Its line in the history."""
        run = self.run
        return {
            'runId': run.id,
            'workerId': self.range.id,
            'offset': self.range.start,
            'limit': self.range.size,
            'status': run.status,
            'exitCode': run.exit_code,
            'message': run.message[:300],
            'beganAt': self.attempt.began_at,
            'secs': run.secs or self.age_secs,
            'memoryMbytes': self.attempt.memory_mbytes,
            'peakMb': self.trace.peak_mb,
            'cpuPercent': run.cpu_percent,
            'costUsd': run.cost_usd,
            'defaultDatasetId': run.dataset_id,
            'run': run.raw,
        }


class Watcher:
    """One long poll tells of the end at once. Samples are separate calls, which share a rate limit."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._samples = clock.Throttle(SAMPLES_PER_SEC_MAX)
        self.live: dict[str, Watched] = {}

    async def watch(self, watched: Watched) -> Ending:
        self.live[watched.run.id] = watched
        self._note(watched, watched.run)
        try:
            async with asyncio.TaskGroup() as group:
                sampler = group.create_task(self._sample(watched))
                await self._wait(watched)
                sampler.cancel()
            return await self._ending(watched)
        finally:
            del self.live[watched.run.id]

    async def _wait(self, watched: Watched) -> None:
        api, missing_since = self._job.api, None
        while not watched.run.ended:
            asked_at = clock.now()
            if run := await api.run(watched.run.id, wait_secs=60):
                missing_since = None
                self._note(watched, run)
            elif asked_at - (missing_since := missing_since or asked_at) >= api.run_lag_secs:
                self._note(watched, watched.run.vanished())
            if not watched.run.ended:
                await clock.sleep_until(asked_at + 1)

    def _note(self, watched: Watched, run: Run) -> None:
        if not watched.run.ended or run is watched.run:
            watched.run = run
            watched.trace.add_sample(watched.age_secs, run)
            self._job.history.see(watched.entry())

    async def _sample(self, watched: Watched) -> None:
        """Young runs are looked at more often: short ones need a curve too, and balancing needs fresh progress."""
        job = self._job
        while True:
            age_secs = watched.age_secs
            pause_secs = max(0.25, age_secs / 10) if job.scheduler.rules.balanced else max(1, age_secs / 2)
            await asyncio.sleep(min(pause_secs, job.settings.memory_sample_secs))
            await self._samples.wait()
            if (run := await job.api.sample(watched.run.id)) and not run.ended:
                self._note(watched, run)
                if count := await self._count(watched):
                    watched.note_count(count)
                items = watched.trace.count.items(watched.range.size) if watched.trace.count else None
                if count or not watched.trace.source:
                    job.scheduler.progressed(watched.range, watched.attempt, items, clock.now())
                job.scheduler.cost_seen(watched.attempt, run.cost_usd, clock.now())

    async def _count(self, watched: Watched) -> Count | None:
        """A run keeps to the first signal that it gives, since they differ in scale and in delay."""
        trace = watched.trace
        if count := crawlee_count([watched.run.message]):
            trace.source = 'message'
            return count
        # Rows are cheap to count often. The log is exact, but is read whole, so it is read ever more rarely.
        readers = {'rows': self._count_rows, 'log': self._count_in_log}
        for source in ('rows', 'log') if self._job.scheduler.rules.balanced else ('log', 'rows'):
            if trace.source in (None, source) and (count := await readers[source](watched)):
                trace.source = 'rows' if source == 'rows' else 'log'
                return count
        return None

    async def _count_rows(self, watched: Watched) -> Count | None:
        if not watched.attempt.dataset_id:
            return None
        rows = section(await self._job.api.peek(f'datasets/{watched.attempt.dataset_id}')).get('itemCount')
        return Count(rows / (self._job.rows_per_item() or 1)) if isinstance(rows, int) and rows else None

    async def _count_in_log(self, watched: Watched) -> Count | None:
        if watched.age_secs < max(2, 1.2 * watched.trace.log_read_secs):
            return None
        watched.trace.log_read_secs = watched.age_secs
        await self._samples.wait()
        return crawlee_count(await self._job.api.log_tail(watched.run.id, 1000))

    async def _ending(self, watched: Watched) -> Ending:
        job, run, trace, attempt, size = self._job, watched.run, watched.trace, watched.attempt, watched.range.size
        secs = run.secs or watched.age_secs
        if run.status == 'SUCCEEDED':
            trace.count = crawlee_count([run.message]) or trace.count
            trace.close(secs, size)
            return Ending(run.status, secs, cost_usd=run.cost_usd)
        lines = [] if attempt.unwanted and run.status == 'ABORTED' else await job.api.log_tail(run.id, 1000)
        watched.log = [line for line in lines if not _ROUTINE.search(line)][-LOG_LINES:] or lines[-1:]
        near_limit = (trace.peak_mb or 0) >= NEAR_LIMIT_SHARE * attempt.memory_mbytes
        out_of_memory = run.status == 'FAILED' and (
            (near_limit and run.exit_code in (137, None)) or any(sign in ' '.join(lines[-40:]) for sign in _OUT_OF_HEAP)
        )
        counts = [crawlee_count(lines), crawlee_count([run.message]), trace.count]
        if out_of_memory and attempt.dataset_id and not any(counts[:2]):
            await asyncio.sleep(job.api.settle_secs)
            counts.append(await self._count_rows(watched) or Count(0))
        count = max(filter(None, counts), key=lambda each: each.pages, default=None)
        if count:
            watched.note_count(count)
        return Ending(
            run.status,
            secs,
            description=self._describe(watched, out_of_memory=out_of_memory),
            cost_usd=run.cost_usd,
            items_done=count.items(size) if count else None,
            out_of_memory=out_of_memory,
            memory_levelled=trace.has_levelled(),
            interrupted=(run.status == 'ABORTED' and watched.ended_unseen)
            or (run.status == 'TIMED-OUT' and attempt.ends_with_job),
        )

    def _describe(self, watched: Watched, *, out_of_memory: bool) -> str:
        run, range_ = watched.run, watched.range
        if out_of_memory:
            how = (
                f'ran out of its {watched.attempt.memory_mbytes} MB of memory (raise workerOptions.memoryMbytes '
                'or maxWorkerMemoryMbytes)'
            )
        elif run.status == 'TIMED-OUT':
            how = 'ended TIMED-OUT (raise workerOptions.timeoutSecs, or set batchSize)'
        else:
            how = f'ended {run.status}' + (f' with exit code {run.exit_code}' if run.exit_code else '')
        return f'Worker {range_.id} ({range_.label}) {how}: {self._job.host.run_link(run.id)}'
