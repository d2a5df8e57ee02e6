"""Keeps the status message and the records current while a job runs, and writes them a last time."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping

from .. import clock
from ..api.client import JSON, ApiError, to_json
from ..api.records import Records
from ..api.runs import Json, number, section
from ..coordinator.context import Job
from ..coordinator.debrief import Debriefer
from ..coordinator.watcher import Watched, Watcher
from ..memory.leaks import Curve, Finding, Point, assess_job, thin
from ..planning.host import console_link
from . import summary, warnings
from .page import render_page

SUMMARY_SECS = 5
SUMMARY_SECS_MOST = 30
PAGE_SECS = 30
LIVE_REPORT_SECS = 300
LIVE_CURVES_MAX = 40

logger = logging.getLogger(__name__)


async def write_reports(  # noqa: PLR0913, PLR0917
    records: Records,
    current: Json,
    failures: Json,
    attempts: Iterable[Json] = (),
    curves: Mapping[str, Curve] | None = None,
    run_link: Callable[[str], str] = console_link,
) -> None:
    """The summary goes last, so that whoever sees a final one finds the rest final too."""
    page = render_page(current, failures, attempts, curves or {}, run_link)
    await asyncio.gather(
        records.put('FAILURES', to_json(failures), JSON),
        records.put('REPORT', page.encode(errors='replace'), 'text/html; charset=utf-8'),
    )
    await records.put('SUMMARY', to_json(current), JSON)


class Publisher:
    """Reporting never holds up or fails the job."""

    def __init__(self, job: Job, watcher: Watcher, debriefer: Debriefer) -> None:
        self._job, self._watcher, self._debriefer = job, watcher, debriefer
        self._reported_secs: dict[str, float] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._show_progress())
            group.create_task(self._check_first_success())
            page_at = clock.now()
            while True:
                try:
                    await self._count_shared_rows()
                    await self.publish(final=False, whole=clock.now() >= page_at)
                    await self._report_long_runs()
                except ApiError as error:
                    logger.warning(f'The reports could not be brought up to date: {error}')
                page_at = page_at if page_at > clock.now() else clock.now() + PAGE_SECS - 1
                age_secs = clock.now() - self._job.began_at
                await asyncio.sleep(min(max(SUMMARY_SECS, age_secs / 20), SUMMARY_SECS_MOST, page_at + 1 - clock.now()))

    async def publish(self, *, final: bool, whole: bool = True) -> Json:
        job = self._job
        live = self._live_curves()
        curves = job.history.curves | live
        finding = assess_job(
            list(job.history.curves.values()), list(live.values()), job.settings.leak_threshold_mb_per_1k
        )
        warnings.check_results(job, final=final)
        current = summary.summary(job, finding, final=final or self._is_cut_short())
        self._act_on(finding, current['memory'])
        current['warnings'] = list(job.checkpoint.warnings.values())
        if whole:
            await job.host.records.put('OUTPUT', job.history.output_record(), JSON)
            await write_reports(
                job.host.records,
                current,
                summary.failures(job),
                job.history.attempts.values(),
                curves,
                job.host.run_link,
            )
        else:
            await job.host.records.put('SUMMARY', to_json(current), JSON)
        return current

    def _is_cut_short(self) -> bool:
        """Whether the process is about to be killed, perhaps before it can write its last summary."""
        state = self._job.state
        return bool(state.stop and state.stop.reason in ('user', 'timeout') and not state.running())

    async def _count_shared_rows(self) -> None:
        job, output = self._job, self._job.checkpoint.output
        if not job.settings.exactly_once and job.history.attempts:
            count = number(section(await job.api.peek(f'datasets/{output.dataset_id}')).get('itemCount'))
            output.rows = max(output.rows, int(count or 0) - output.rows_before)

    def _act_on(self, finding: Finding, findings: Json) -> None:
        warnings.check_memory(self._job, finding, findings)
        if finding.verdict == 'leak' and findings['itemsUntilLimit']:
            self._job.scheduler.leak_found(findings['itemsUntilLimit'])

    def _live_curves(self) -> dict[str, list[Point]]:
        """Rows are left out as a measure of progress until it is known how many an item gives."""
        trust_rows = self._job.rows_per_item() is not None
        live = [each for each in self._watcher.live.values() if trust_rows or each.trace.source != 'rows']
        curves = {each.run.id: each.trace.curves() for each in live[:LIVE_CURVES_MAX]}
        return {run_id: thin(lives[-1], 48) for run_id, lives in curves.items() if lives}

    async def _report_long_runs(self) -> None:
        """So that a long run's samples can be seen, and outlive a migration."""
        live: list[Watched] = list(self._watcher.live.values())
        self._reported_secs = {each.run.id: self._reported_secs.get(each.run.id, 0) for each in live}
        for watched in live:
            due_secs = max(LIVE_REPORT_SECS, 1.5 * self._reported_secs[watched.run.id])
            if watched.age_secs > due_secs and not watched.run.ended:
                self._reported_secs[watched.run.id] = watched.age_secs
                attempt = self._job.history.attempts[watched.run.id]
                await self._debriefer.write_report(attempt, watched.trace.curves(), watched.trace)

    async def _show_progress(self) -> None:
        job, shown = self._job, None
        while not self._is_cut_short():
            await asyncio.sleep(0.2 if shown is None or job.state.stop else job.host.progress_secs)
            warnings.check_deadline(job)
            if (progress := summary.progress(job)) != shown:
                await job.host.show_progress(shown := progress)
        await self.publish(final=False)

    async def _check_first_success(self) -> None:
        while not self._job.state.has_succeeded:  # noqa: ASYNC110
            await asyncio.sleep(SUMMARY_SECS)
        await asyncio.sleep(self._job.api.settle_secs)
        await warnings.check_default_dataset(self._job)
