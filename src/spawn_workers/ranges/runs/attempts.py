"""Takes an attempt from its start to its record."""

import logging
import re
from dataclasses import replace

from ... import clock
from ...apify_api.runs import Run
from ...environment import JobEnvironment
from ...reports.masking import mask_text
from ...reports.missing import Missing
from ...settings import WorkerOptions
from ...store.on_ranges.attempts import AttemptRecord
from ...store.on_ranges.ids import Ids
from ..core.evidence import Ending
from ..core.reasons import cause_of
from ..core.work import Attempt, Range
from ..delivery.deliverer import Deliverer
from ..job import Job
from .examiner import Examiner
from .launcher import Launcher
from .live_run import LiveRun
from .poller import Poller
from .run_store import RunStore

LOG_LINES_SHOWN = 3

_NEXT_STEPS = {
    'retried': ' (will be retried)',
    'split': ' (will be split)',
    'resized': ' (will be resized to fit)',
    'probe': ' (only a health check of the worker)',
    'continued': ' (another run takes the rest)',
}

logger = logging.getLogger(__name__)


class Attempts:
    """Launches an attempt's run, waits for it, examines how it ended, and records that."""

    def __init__(
        self, job: Job, deliverer: Deliverer, env: JobEnvironment, options: WorkerOptions, sample_secs: float
    ) -> None:
        self._job, self._items, self._records, self._run_link = job, job.store, job.store.attempts, env.display.run_link
        self._launcher = Launcher(job, options, env.own_run.timeout_at)
        self._poller = Poller(job, deliverer, sample_secs)
        self._examiner = Examiner(job, deliverer, options.max_items or job.header.worker.task_max_items)
        self._store = RunStore(job.api)

    async def run(self, range_: Range, *, is_new: bool) -> LiveRun | None:
        """Return once a range's attempt has ended, with its run if it had one."""
        attempt = range_.attempt
        assert attempt
        run = await (self._launcher.launch if is_new else self._launcher.recover)(range_, attempt)
        if isinstance(run, Ending):
            record = self._record(range_, attempt)
            description = f'{record.label.capitalize()}: {run.description}'
            self._finish(record, attempt, replace(run, description=description, cause=cause_of(run.description)), None)
        if not isinstance(run, Run):
            return None
        item_count = 0 if self._job.rules.empty_dataset else range_.size - len(attempt.blank)
        live = LiveRun(range_, attempt, self._record(range_, attempt), run, item_count, run.ended and not is_new)
        live.update(run)
        self._records.add(live.record, run.raw, is_final=not self._job.rules.waits_for_runs)
        await self._poller.wait(live)
        if attempt.abort != 'unwanted' or live.run.status == 'SUCCEEDED':
            live.stored = await self._store.read(live.run)
        ending = await self._examiner.examine(live)
        if ending.description:
            name = f'{live.record.name} ({await self._label(live.record)})'
            description = f'{name} {ending.description}: {self._run_link(run.id)}'
            ending = replace(ending, description=description, cause=failure_of(live.record, ending.description))
        self._finish(live.record, attempt, ending, live.run)
        return live

    async def _label(self, record: AttemptRecord) -> str:
        """Return what to call an attempt's items: a single one by its URL or text, and its line."""
        if record.limit > 1:
            return record.label
        await self._job.items.fill(Ids.of([record.position]))
        entry = self._items.reader.entry(record.position)
        if not (name := Missing(self._items.reader, self._items.policy.redact).name(entry)):
            return record.label
        return f'"{name}", line {entry.line:,}' if entry.line else f'"{name}", {record.label}'

    def _record(self, range_: Range, attempt: Attempt) -> AttemptRecord:
        return AttemptRecord(
            key=attempt.key,
            run_id=attempt.record_id,
            worker_id=range_.id,
            position=range_.ids[0],
            offset=self._job.items.number(range_.ids[0]),
            limit=range_.size,
            ids=range_.ids.packed,
            is_scattered=self._job.items.is_scattered(range_.ids),
            is_retry=self._items.history(range_.ids).was_retried,
            began_at=attempt.began_at,
            memory_mbytes=attempt.memory_mbytes,
            cap_usd=self._launcher.cap_usd(attempt),
        )

    def _finish(self, record: AttemptRecord, attempt: Attempt, ending: Ending, run: Run | None) -> None:
        """Give an ending to the core and the store in one step, so that a checkpoint has both or neither."""
        record.outcome = outcome = self._job.core.end(self._job.state.ranges[record.worker_id], ending, clock.now())
        is_planned = attempt.abort in ('long', 'unwanted') and ending.status != 'FAILED'
        if outcome in ('kept', 'stopped', 'outraced') or is_planned or not ending.description:
            record.log, record.cause = [], None
        else:
            record.reason, record.failure = ending.description, ending.cause
            self._log_failure(record)
        record.dataset_id = attempt.dataset_id if outcome == 'failed' else None
        if run or outcome == 'failed':
            self._records.add(record, run.raw if run else None)

    def _log_failure(self, record: AttemptRecord) -> None:
        """Log a failure with its cause, or with the end of its log if no line stands out."""
        details = [record.cause] if record.cause else record.log[-LOG_LINES_SHOWN:]
        lines = [f'{record.reason}{_NEXT_STEPS.get(record.outcome or "", "")}', *(f'    {line}' for line in details)]
        level = logging.ERROR if record.outcome == 'failed' else logging.INFO
        logger.log(level, mask_text('\n'.join(lines)), extra={'is_in_final_output': True})


def failure_of(record: AttemptRecord, how: str) -> str:
    """Return why a run failed, without the advice and the figures in which runs differ."""
    if record.out_of_memory or not record.cause or record.status != 'FAILED':
        return cause_of(re.sub(r' \(.*\)$|(?<=stood still) for \d[^,]*', '', how))
    return f'{"crashed" if record.limit == 1 else "in a run that crashed"}: {cause_of(record.cause)}'
