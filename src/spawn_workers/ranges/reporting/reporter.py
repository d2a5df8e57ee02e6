"""Keeps the status message and the records current while a job runs, and writes them a last time."""

import asyncio
import itertools
import json
import logging
import re
import time
from collections.abc import Callable, Iterator

from ... import clock
from ...apify_api.bodies import JSON, to_json
from ...apify_api.records import StoreRecords
from ...environment import JobEnvironment
from ...reports.failures import failures
from ...reports.masking import mask_text
from ...reports.memory import Sizing
from ...reports.progress import Speedometer, progress
from ...reports.publishing import HTML, WORK_SHARE, best_effort
from ...reports.records import Failures, Summary, WorkerName
from ...reports.summary import summary
from ...reports.view import View
from ...reports.warnings import WarningLog, warnings
from ...settings import Settings
from ...wording.setting_names import setting
from ...wording.words import duration
from ..job import Job, Work
from ..runs.account_monitor import AccountMonitor
from . import closing
from .log_monitor import LogMonitor
from .memory_monitor import MemoryMonitor
from .missing_items import MissingItems
from .view import RangeView

SUMMARY_PAUSES = (10, 0.1, 300)
PAGE_PAUSES = (30, 0.25, 900)
"""A write costs money, so the pause is a share of the job's age, between a minimum and a maximum in seconds."""
SLOW_STATUS_SECS = 0.3
"""A status that takes longer to work out, as with very many different errors, is held to `WORK_SHARE` too."""
STATUS_TICK_SECS = 0.2
SLOWED_DOWN = 'Workers are waiting for a host that is throttling or failing.'
_STATUS_MESSAGE = re.compile(rb'(?<="statusMessage":)"(?:[^"\\]|\\.)*"')

logger = logging.getLogger(__name__)


class Reporter:
    """Writes the status and the records. A record that cannot be written holds up neither the job nor the others."""

    def __init__(self, job: Job, env: JobEnvironment, settings: Settings) -> None:
        self._job, self._env, self._settings = job, env, settings
        self._sizing = Sizing(env.worker.is_local, job.rules.batch_size, job.rules.memory_ceiling_mbytes)
        self.memory = MemoryMonitor(job, env.records, self._sizing, settings.leak_threshold_mb_per_1k)
        self._logs, self._missing = LogMonitor(job, is_local=env.worker.is_local), MissingItems(job)
        self._warnings, self._first_rows = WarningLog(logger), list[bytes]()
        self._speedometer = Speedometer()
        self._summary_lock, self._summary_numbers, self._last_written = asyncio.Lock(), itertools.count(), -1

    def background_tasks(self) -> Iterator[Work]:
        yield from (self.memory.watch(), self._logs.watch(), self._keep_status(), self._keep_records())
        if self._job.input_mode.reads_datasets:
            yield self._check_first_success()

    async def close(self, account: AccountMonitor) -> None:
        """Do what is left once no worker runs: list the missing items, count the rows, and get the final costs."""
        job, rules, settles_at = self._job, self._job.rules, clock.now() + self._job.api.settle_secs
        await self._missing.copy(requires_rows=self._settings.require_rows)
        if show_missing := self._env.own_run.show_missing:
            await show_missing(self._missing.table_rows())
        if self._env.folder:
            await job.items.fill()
        if not rules.exactly_once:
            await closing.count_shared_rows(job, settles_at)
        if job.input_mode.reads_datasets:
            await closing.check_default_dataset(job)
        await closing.explain_empty_output(job)
        if rules.pricing.per_result and not job.is_cut_short:
            await account.settle_costs(until_none=True)
        await closing.read_final_costs(job)

    async def publish(self, *, is_final: bool, with_page: bool = True, amended: Summary | None = None) -> Summary:
        """Write the records. The summary goes last, so that whoever sees a final one finds the rest final too."""
        job = self._job
        if with_page:
            with best_effort('The list of missing items'):
                await self._refresh(is_final=is_final)
        if is_final:
            self.memory.assess()
        view = self._view(is_final=is_final or job.is_cut_short)
        current, number = amended or summary(view), next(self._summary_numbers)
        if is_final:
            self._warnings.update(warnings(view), is_final=True)
        records = {
            'OUTPUT': (lambda: _with_masked_messages(job.store.attempts.output_record()), JSON),
            'FAILURES': (lambda: to_json(failures(view).as_json()), JSON),
            'REPORT': (lambda: _page(view, current, failures(view)), HTML),
        }
        puts = [self._put(key, *record) for key, record in records.items() if with_page]
        if job.saver.has_unsaved_changes:  # So that no summary after a restart has fewer items done.
            puts.append(self._try_to_save() if is_final else job.saver.save())
        await asyncio.gather(*puts)
        await self._put_summary(lambda: current, number)
        return current

    async def _try_to_save(self) -> None:
        with best_effort('The last checkpoint'):
            await self._job.saver.save()

    async def _keep_records(self) -> None:
        """Rewrite the records for as long as the job runs: often where that is free, and else ever more rarely."""
        began_at = page_at = clock.now()
        while True:
            with_page, work_secs = clock.now() >= page_at, time.process_time()
            with best_effort('The records'):
                await self.publish(is_final=False, with_page=with_page)
            now, work_secs = clock.now(), time.process_time() - work_secs
            if self._env.display.report_secs:
                await asyncio.sleep(max(self._env.display.report_secs, work_secs / WORK_SHARE))
                continue
            if with_page:
                was_first = page_at == began_at  # The first page shows no run yet, so the next summary brings another.
                page_at = now + (0.001 if was_first else _pause(PAGE_PAUSES, now - began_at))
            await asyncio.sleep(_pause(SUMMARY_PAUSES, now - began_at))

    async def _keep_status(self) -> None:
        """Show the progress. If the process is about to be killed, write a last summary while there is time."""
        job, shown = self._job, None
        while not job.is_cut_short:
            pause_secs = self._env.display.progress_secs
            with best_effort('The status'):
                began_at, view = time.process_time(), self._view(is_final=False)
                self._warnings.update(warnings(view), is_final=False)
                current = progress(view)
                if (work_secs := time.process_time() - began_at) > SLOW_STATUS_SECS:
                    pause_secs = max(pause_secs, work_secs / WORK_SHARE)
                if current != shown:
                    if job.saver.is_free:  # So that a kill cannot undo progress that was shown.
                        await job.saver.save()
                    await self._env.display.show_progress(shown := current)
            for _ in range(max(1, round(pause_secs / STATUS_TICK_SECS)) if shown else 1):
                await asyncio.sleep(STATUS_TICK_SECS)
                if job.is_cut_short:
                    break
        await self._put_summary(lambda: summary(self._view(is_final=True)), next(self._summary_numbers))

    async def _put_summary(self, make: Callable[[], Summary], number: int) -> None:
        """Write a summary, unless a later one has overtaken it."""
        async with self._summary_lock:
            if number > self._last_written:
                await self._put('SUMMARY', lambda: to_json(make().as_json()), JSON)
                self._last_written = number

    async def _check_first_success(self) -> None:
        while self._job.state.health.stage == 'unproven':  # noqa: ASYNC110
            await asyncio.sleep(5)
        await asyncio.sleep(self._job.api.settle_secs)
        await closing.check_default_dataset(self._job)

    async def _put(self, key: str, make: Callable[[], bytes], content_type: str) -> None:
        with best_effort(key):
            await self._env.records.put(key, make(), content_type)

    async def _refresh(self, *, is_final: bool) -> None:
        """Read from the API what the page shows."""
        job = self._job
        if not job.rules.exactly_once and job.core.has_work and job.store.attempts.records:
            await closing.count_shared_rows(job)
        await self._missing.read_names(self._view(is_final=is_final))
        await self._missing.count_hosts(self._view(is_final=is_final))
        if not job.is_cut_short:
            self._first_rows = await closing.read_first_rows(job, self._first_rows)

    def _view(self, *, is_final: bool) -> RangeView:
        job, env, header, now = self._job, self._env, self._job.header, clock.now()
        is_on_apify = not env.worker.is_local
        view = RangeView(
            store=job.store.reader,
            settings=self._settings,
            display=env.display,
            redact=job.api.redact,
            worker=WorkerName(name=header.worker.name, build=header.worker.build),
            cores=None if is_on_apify else env.worker.cores,
            sizing=self._sizing,
            output=header.output,
            fields=header.output.fields,
            first_rows=self._first_rows,
            now=now,
            slept_secs=clock.wall() - now,
            is_final=is_final,
            stop=job.state.stop,
            wait=_wait(job, now),
            items_per_sec=self._speedometer.read(now, header.items_finished),
            secs_left=job.core.secs_left(now),
            has_list=not job.rules.empty_dataset,
            waits_for_runs=job.rules.waits_for_runs,
            has_receipts=job.state.capabilities.gives_receipts,
            match_field=job.state.capabilities.match_field,
            partial=job.store.reader.count_partial(),
            logged_errors=self._logs.errors(),
            last_failure=job.state.health.last_failure,
            store_id=env.records.store_id if is_on_apify and isinstance(env.records, StoreRecords) else None,
            job=job,
            memory=self.memory,
            host_table=self._missing.hosts,
            rows_target=env.worker.rows_target or job.input_mode.rows_target,
        )
        header.items_finished, header.items_done = view.items_tried, view.items_done_max
        return view


def _wait(job: Job, now: float) -> str:
    """Return sentences on what the job waits for."""
    state, rules, limit = job.state, job.rules, f'{setting("maxOutageSecs")} limits the wait.'
    if state.health.stage == 'paused':
        left_secs = max(0, state.health.since + rules.max_outage_secs - now)
        return (
            f'Waiting up to {duration(left_secs)} for the worker, which fails even on items that worked before, '
            f'as in an outage or a block. {limit}'
        )
    if wait := next((live.wait for live in job.live.values() if live.wait and live.attempt.is_throttled), None):
        return f'{wait}. {limit}'
    if job.core.starts.obstacle:
        return f'Others wait: {job.core.starts.obstacle}.'
    has_rate = rules.max_requests_per_minute or rules.max_requests_per_minute_per_host
    return SLOWED_DOWN if not has_rate and any(attempt.is_throttled for _, attempt in state.running()) else ''


def _with_masked_messages(runs: bytes) -> bytes:
    """Mask the status messages in runs as JSON. A worker's message may quote a URL with its login."""
    return _STATUS_MESSAGE.sub(lambda found: to_json(mask_text(json.loads(found[0]))), runs)


def _pause(pauses: tuple[float, float, float], age_secs: float) -> float:
    min_secs, share, max_secs = pauses
    return min(max(min_secs, share * age_secs), max_secs)


def _page(view: View, current: Summary, missing: Failures) -> bytes:
    from ...reports.page import job_page  # noqa: PLC0415 - its templates are slow to load, and the first starts come first

    return job_page(view, current, missing).encode(errors='replace')
