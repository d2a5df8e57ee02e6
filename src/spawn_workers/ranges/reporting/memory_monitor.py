"""Assesses the runs' memory, tells the core of a leak, and writes each range's memory report."""

import asyncio
from dataclasses import replace

from ... import clock
from ...apify_api.bodies import JSON, parse_object, to_json
from ...apify_api.records import Records
from ...apify_api.runs import Json, number, section
from ...memory.leaks import Finding, Point, assess_job, thin
from ...reports.memory import Sizing, range_report
from ...reports.publishing import best_effort
from ...store.on_ranges.attempts import AttemptRecord
from ..job import Job
from ..runs.trace import Trace

CURVE_POINTS_MAX = 48
LIVE_CURVES_MAX = 40
ALLOCATIONS_MAX = 5
WRITES_PER_SEC_MAX = 120
REPORT_LOCKS = 256
REVIEW_SECS_MIN = 5
REVIEW_SECS_MAX = 60
LIVE_REPORT_SECS = 300
"""A run gets a report at this age, and again whenever its age has grown by half."""


class MemoryMonitor:
    """Assesses the memory curves of all the job's runs together."""

    def __init__(self, job: Job, records: Records, sizing: Sizing, threshold: float) -> None:
        self._job, self._attempts, self._live = job, job.store.attempts, job.live
        self._records, self._sizing, self._threshold = records, sizing, threshold
        self._writes = clock.Throttle(WRITES_PER_SEC_MAX)
        self._writing: dict[int, asyncio.Lock] = {}
        self._reported = {record.worker_id for record in self._attempts.records.values()} | set(job.state.ranges)
        self._reported_secs: dict[str, float] = {}
        self.finding: Finding = assess_job([], [], self._threshold)

    def curves(self) -> dict[str, list[Point]]:
        return self._attempts.curves | self._live_curves()

    def assess(self) -> None:
        ended, live = list(self._attempts.curves.values()), list(self._live_curves().values())
        self.finding = assess_job(ended, live, self._threshold)

    async def catch_up(self) -> None:
        """Write the reports of the ended runs that an earlier process did not write."""
        records = self._attempts.records.values()
        due = [record for record in records if record.status and record.outcome and not record.has_memory_report]
        await asyncio.gather(*(self.report_ended(record, Trace(), {}) for record in due))

    async def watch(self) -> None:
        """Look for a leak for as long as the job runs, and report on the runs that last long."""
        began_at = clock.now()
        while True:
            await asyncio.sleep(min(max(REVIEW_SECS_MIN, (clock.now() - began_at) / 20), REVIEW_SECS_MAX))
            self.assess()
            limit_mbytes = max((each.memory_mbytes for each in self._attempts.records.values()), default=0)
            if self.finding.verdict == 'leak' and (items := self.finding.items_until(limit_mbytes)):
                self._job.core.policies.memory.on_leak(items)
            self._reported_secs = {run_id: self._reported_secs.get(run_id, 0) for run_id in self._live}
            for run_id, live in list(self._live.items()):
                if live.age_secs > max(LIVE_REPORT_SECS, 1.5 * self._reported_secs[run_id]):
                    self._reported_secs[run_id] = live.age_secs
                    await self._write_report(live.record, live.trace.curves(), live.trace)

    def _live_curves(self) -> dict[str, list[Point]]:
        """Return the live runs' curves. Rows are no measure of progress until it is known how many an item gives."""
        trust_rows = self._job.state.store.facts.count('done', 'unchecked') > 0
        live = [each for each in self._live.values() if trust_rows or each.trace.source != 'rows']
        curves = {each.run.id: each.trace.curves() for each in live[:LIVE_CURVES_MAX]}
        return {run_id: thin(each[-1], CURVE_POINTS_MAX) for run_id, each in curves.items() if each}

    async def report_ended(self, record: AttemptRecord, trace: Trace, probe: Json) -> None:
        """Keep an ended run's curve for the job's verdict, and write the run's report."""
        curves = [curve] if len(curve := _probe_curve(probe)) > 1 else trace.curves()
        longest = max(curves, key=lambda each: each[-1].items, default=[])
        listed = probe.get('allocations')
        allocations = [section(each) for each in listed[:ALLOCATIONS_MAX]] if isinstance(listed, list) else []
        record.peak_mb = max([record.peak_mb or 0, *(point.mb for each in curves for point in each)]) or None
        await self._write_report(replace(record, allocations=allocations), curves, trace)
        self._attempts.add_curve(record, thin(longest, CURVE_POINTS_MAX))
        self._attempts.update(record.run_id, has_memory_report=True, allocations=allocations)

    async def _write_report(self, record: AttemptRecord, curves: list[list[Point]], trace: Trace) -> None:
        """Add or replace this attempt in its range's report, which keeps the earlier ones."""
        key = f'MEMORY-REPORT-{record.worker_id}'
        with best_effort('A memory report'):
            async with self._writing.setdefault(record.worker_id % REPORT_LOCKS, asyncio.Lock()):
                await self._writes.wait()
                stored = await self._records.get(key) if record.worker_id in self._reported else None
                self._reported.add(record.worker_id)
                earlier = parse_object(stored or b'').get('attempts') or []
                report = range_report(record, curves, trace.samples, earlier, self._sizing, self._threshold)
                await self._records.put(key, to_json(report), JSON)


def _probe_curve(probe: Json) -> list[Point]:
    samples = probe.get('samples')
    if not isinstance(samples, list):
        return []
    valid = [each for each in samples if isinstance(each, list) and len(each) == 3 and None not in map(number, each)]
    return [Point(*each) for each in valid] if any(each[1] for each in valid) else []
