"""Shows a job on the pool while it runs, and writes its records."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from ... import clock
from ...apify_api.bodies import JSON, to_json
from ...environment import Display, Progress, usable_cores
from ...pool.pool import Pool
from ...reports.failures import failures
from ...reports.memory import Sizing
from ...reports.pool.runs import memory_report, output
from ...reports.pool.view import PoolView, RowSample
from ...reports.progress import Speedometer, progress
from ...reports.publishing import HTML, WORK_SHARE, best_effort
from ...reports.records import Summary
from ...reports.summary import summary
from ...reports.warnings import WarningLog, warnings
from ...store.files import RESULTS
from ...store.queries import StoreReader
from ...wording.text import short_path
from ..views.job_view import JobView

FIRST_SECS = 0.5
"""The wait before the first report, so that a shorter job writes its records only once."""
LIVE_MEMORY_REPORT_SECS = 300

logger = logging.getLogger(__name__)

T = TypeVar('T')
Record = tuple[str, bytes, str]


class PoolReporter:
    """Reports from a thread, on its own connection to the store, so that the pool never waits for a report."""

    def __init__(self, store: StoreReader, pool: Pool, view: JobView, display: Display, **constants: Any) -> None:
        """`constants` are the fields of `View` that do not change."""
        assert view.folder
        self._store, self._pool, self._folder, self._job_view = store, pool, view.folder, view
        self.display, self._constants = display, constants
        self._rows = RowSample(view.folder.path / RESULTS)
        self._warnings = WarningLog(logger)
        self._speedometer = Speedometer()
        self._reported_secs: dict[str, float] = {}
        self._shown: Progress | None = None
        self._has_written = False

    async def watch(self, job: asyncio.Future[None], report_secs: float) -> None:
        """Report until the job has ended."""
        records_at, progress_at = 0.0, 0.0
        await asyncio.wait([job], timeout=FIRST_SECS)
        while not job.done():
            now, work_began_at = clock.now(), time.perf_counter()
            if self._pool.has_loaded and now >= progress_at:
                with best_effort('The status'):
                    current = await asyncio.to_thread(self._from_snapshot, progress)
                    if current != self._shown:
                        self._shown = current
                        await self._job_view.show_progress(current)
                work_secs = time.perf_counter() - work_began_at
                progress_at = now + max(self._job_view.progress_secs, work_secs / WORK_SHARE)
            if self._pool.has_loaded and now >= records_at:
                with best_effort('The records'):
                    await self.publish(is_final=False)
                work_secs = time.perf_counter() - work_began_at if records_at else 0  # The first page loads templates.
                records_at = now + max(report_secs, work_secs / WORK_SHARE)
            await asyncio.wait([job], timeout=max(min(progress_at, records_at) - clock.now(), 0.05))

    async def publish(self, *, is_final: bool, amended: Summary | None = None) -> Summary:
        """Write the records. The summary goes last, so that whoever sees a final one finds the rest final too."""
        if not (is_final or self._has_written):
            logger.info(f'The report is kept current in {short_path(self._folder.file("REPORT"))}')
        self._has_written = True
        make_records = partial(self._records, amended)
        current, records = await asyncio.to_thread(self._from_snapshot, make_records, is_final=is_final)
        for key, body, content_type in records:
            await self._job_view.put_record(key, body, content_type)
        return current

    def _from_snapshot(self, report: Callable[[PoolView], T], *, is_final: bool = False) -> T:
        with self._store.snapshot():
            now, facts = clock.now(), self._store.facts
            self._rows.read_up_to(facts.rows_bytes)
            is_held_up = self._pool.is_in_outage
            speed = self._speedometer.read(now, facts.count('done', 'failed'), is_held_up=is_held_up)
            view = PoolView(
                store=self._store,
                display=self.display,
                cores=usable_cores(),
                sizing=Sizing(is_pool=True),
                output=facts,
                fields=self._rows.fields,
                first_rows=self._rows.first_rows,
                now=now,
                slept_secs=clock.wall() - now,
                is_final=is_final,
                stop=self._pool.stop,
                wait=self._pool.wait_message,
                items_per_sec=speed,
                secs_left=facts.count('waiting', 'running') / speed if speed and not is_held_up else None,
                **self._constants,
            )
            return report(view)

    def _records(self, amended: Summary | None, view: PoolView) -> tuple[Summary, list[Record]]:
        from ...reports.page import job_page  # noqa: PLC0415 - its templates are slow to load

        self._warnings.update(warnings(view), is_final=view.is_final)
        current, missing = amended or summary(view), failures(view)
        records = [*self._memory_reports(view), ('OUTPUT', to_json(output(view)), JSON)]
        records.append(('FAILURES', to_json(missing.as_json()), JSON))
        with best_effort('REPORT'):
            records.append(('REPORT', job_page(view, current, missing).encode(errors='replace'), HTML))
        return current, [*records, ('SUMMARY', to_json(current.as_json()), JSON)]

    def _memory_reports(self, view: PoolView) -> Iterator[Record]:
        """Yield the report of each run that has ended since the last call, or has grown much older."""
        for run in view.runs:
            reported_secs = self._reported_secs.get(run.run_id, 0)
            is_due = run.outcome or run.secs > max(LIVE_MEMORY_REPORT_SECS, 1.5 * reported_secs)
            if is_due and reported_secs < math.inf:
                self._reported_secs[run.run_id] = math.inf if run.outcome else run.secs
                yield f'MEMORY-REPORT-{run.worker_id}', to_json(memory_report(view, run)), JSON
