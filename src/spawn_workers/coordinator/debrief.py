"""Gathers what an ended run left in its key-value store, and writes its range's memory report."""

import asyncio
import json

from .. import clock
from ..api.client import JSON, to_json
from ..api.runs import Json, number, section
from ..memory.leaks import Point, assess, thin
from ..reports import memory
from .context import Job
from .trace import Trace

PROBE_KEY = 'MEMORY-PROBE'
STORES_LISTED = 3
POOLED_POINTS = 48


class Debriefer:
    """Runs of one worker leave the same records, so only the first few stores are searched for them."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._keys: set[str] = set()
        self._stores_listed = 0
        self._listing = asyncio.Lock()
        self._writes = clock.Throttle(120)
        self._writing: dict[int, asyncio.Lock] = {}

    async def debrief(self, run_id: str, store_id: str | None, trace: Trace) -> None:
        job, attempt = self._job, self._job.history.attempts[run_id]
        records = await self._records(store_id, succeeded=attempt['status'] == 'SUCCEEDED') if store_id else {}
        probe = records.pop(PROBE_KEY, {})
        curves = [_probe_curve(probe)] if len(_probe_curve(probe)) > 1 else trace.curves()
        entry: Json = {'runId': run_id, 'debriefed': True}
        failed = [number(statistics.get('requestsFailed')) for statistics in records.values()]
        entry['failedRequests'] = int(sum(filter(None, failed))) if failed else trace.count and trace.count.failed
        if curves:
            entry['curve'] = thin(max(curves, key=lambda curve: curve[-1].items), POOLED_POINTS)
        if allocations := probe.get('allocations'):
            entry['allocations'] = [section(each) for each in allocations[:5]] if isinstance(allocations, list) else []
        entry['verdict'] = assess(curves, job.settings.leak_threshold_mb_per_1k).verdict
        await self.write_report(attempt | entry, curves, trace)
        job.history.note(entry)

    async def write_report(self, attempt: Json, curves: list[list[Point]], trace: Trace) -> None:
        """Add or replace this attempt in its range's report, which keeps the earlier ones."""
        job, worker_id = self._job, attempt['workerId']
        key = f'MEMORY-REPORT-{worker_id}'
        async with self._writing.setdefault(worker_id % 256, asyncio.Lock()):
            await self._writes.wait()
            stored = await job.host.records.get(key) if attempt.get('mayHaveReport') else None
            job.history.attempts[attempt['runId']]['mayHaveReport'] = True
            earlier = section(json.loads(stored or '{}')).get('attempts') or []
            report = memory.range_report(attempt, curves, trace.samples, earlier, job.settings.leak_threshold_mb_per_1k)
            await job.host.records.put(key, to_json(report), JSON)

    async def _records(self, store_id: str, *, succeeded: bool) -> dict[str, Json]:
        api = self._job.api
        async with self._listing:
            if self._stores_listed < STORES_LISTED:
                self._stores_listed += succeeded
                items = section(await api.peek(f'key-value-stores/{store_id}/keys', tries=2)).get('items') or []
                keys = [str(section(item).get('key')) for item in items]
                self._keys |= {key for key in keys if key == PROBE_KEY or key.endswith('CRAWLER_STATISTICS_0')}
        records = {key: await api.peek_record(store_id, key) for key in sorted(self._keys)}
        return {key: record for key, record in records.items() if record}


def _probe_curve(probe: Json) -> list[Point]:
    samples = probe.get('samples')
    if not isinstance(samples, list):
        return []
    whole = [each for each in samples if isinstance(each, list) and len(each) == 3 and None not in map(number, each)]
    return [Point(*each) for each in whole] if any(each[1] for each in whole) else []
