"""Starts runs. A start has no idempotency key, so: record the intent, send once, and after any doubt, look."""

import asyncio
import base64
import json
from contextlib import nullcontext

from .. import clock
from ..api import datasets
from ..api.client import ApiError, to_json
from ..api.runs import Json, Run
from ..core.failures import Ending
from ..core.state import Attempt, Range
from ..planning import run_input
from ..sources import SkippedRow
from .context import Job
from .finder import MARKER_PREFIX, Finder

NO_ROOM = {'actor-memory-limit-exceeded', 'concurrent-runs-limit-exceeded'}
LARGE_INPUT_ITEMS = 300


class _TooLargeError(Exception):
    """One item does not fit in an input by itself."""


class Launcher:
    """Turns an attempt into a run, or tells the scheduler that none came of it."""

    def __init__(self, job: Job) -> None:
        self._job, self._worker = job, job.checkpoint.worker
        self.finder = Finder(job)
        per_minute = job.settings.max_starts_per_minute
        self._starts = clock.Throttle(1, 60 / per_minute) if per_minute else clock.Throttle(300)
        self._new_datasets = clock.Throttle(50)
        self._large_inputs = asyncio.Semaphore(2)

    async def launch(self, range_: Range, attempt: Attempt) -> Run | Ending | None:
        """The attempt's run; or how it ended without one; or None if it is to be tried again."""
        scheduler = self._job.scheduler
        refused = False
        try:
            # Only a few inputs of megabytes are held in memory at once.
            is_large = self._job.settings.items_field and range_.size > LARGE_INPUT_ITEMS
            async with self._large_inputs if is_large else nullcontext():
                result = await self._send(range_, attempt)
        except _TooLargeError:
            return Ending('FAILED', 0, f"Item {range_.start} is too large for a worker's input.")
        except ApiError as error:
            if attempt.sent and error.in_doubt:
                return await self.recover(range_, attempt)
            if error.status == 400 and attempt.sent and self._job.settings.items_field:
                return Ending('FAILED', 0, f'The worker refused {range_.label}: {error}')
            result, refused = None, error.status == 429 or error.kind in NO_ROOM
            if not refused:
                scheduler.stop('error', f'A worker could not be started: {error}')
        return result or self._give_back(range_, attempt, refused=refused)

    async def recover(self, range_: Range, attempt: Attempt) -> Run | None:
        """Find the run of a start that may have been sent, by this process or an earlier one."""
        run = None
        if attempt.sent:
            run = await self.finder.find(self._marker(attempt), attempt.began_at, lambda: self._input(range_, attempt))
        return run or self._give_back(range_, attempt, refused=False)

    def _give_back(self, range_: Range, attempt: Attempt, *, refused: bool) -> Run | None:
        self._job.discard_dataset(attempt.dataset_id)
        self._job.scheduler.not_started(range_, clock.now(), refused=refused)
        return None

    async def _send(self, range_: Range, attempt: Attempt) -> Run | Ending | None:
        job = self._job
        if job.settings.exactly_once and not job.settings.items_field:
            await self._new_datasets.wait()
            attempt.dataset_id = await job.api.create_dataset()
        if not (body := await self._input(range_, attempt)):
            return Ending('SUCCEEDED', 0)
        attempt.sent = True
        attempt.ends_with_job = self._timeout_secs() not in (None, self._worker.timeout_secs)
        await job.saver.save()
        await self._starts.wait()
        if attempt.unwanted:
            return None
        attempt.began_at = clock.now()
        return await job.api.start(self._worker.path, body, self._options(attempt), self._marker(attempt))

    def _marker(self, attempt: Attempt) -> str:
        return f'{MARKER_PREFIX}{self._job.checkpoint.job_id}-{attempt.key}'

    async def _input(self, range_: Range, attempt: Attempt) -> bytes:
        """Empty if the range has nothing to give to the worker."""
        settings, checkpoint = self._job.settings, self._job.checkpoint
        given = dict(settings.worker_input)
        if attempt.requests_per_minute:
            given['maxRequestsPerMinute'] = attempt.requests_per_minute
        if settings.items_field:
            items = await self._read_items(range_, run_input.INPUT_BYTES_MAX - len(to_json(given)))
            return run_input.with_items(given, settings.items_field, items) if items else b''
        given |= run_input.contract_fields(
            settings,
            self._worker,
            worker_id=range_.id,
            span=(range_.start, range_.stop),
            source=checkpoint.input_dataset_id,
            output=attempt.dataset_id or checkpoint.output.dataset_id,
            empty=checkpoint.empty_dataset,
        )
        if run_input.takes_marker(settings, self._worker):
            given[run_input.MARKER_KEY] = self._marker(attempt)
        return to_json(given)

    async def _read_items(self, range_: Range, bytes_left: int) -> list[bytes]:
        """The range's items, or as many as fit, in which case the range is cut to those."""
        job, size = self._job, 0
        items: list[bytes] = []
        async for page in datasets.pages(job.api, job.checkpoint.input_dataset_id, range_.start, range_.stop):
            for row in page:
                item = run_input.as_item(json.loads(row), range_.start + size + 1, self._worker)
                if isinstance(item, SkippedRow):
                    job.history.skip(item)
                elif item and (bytes_left := bytes_left - len(body := to_json(item)) - 1) >= 0:
                    items.append(body)
                elif item:
                    if range_.size > 1:
                        job.scheduler.shortened(range_, max(1, size))
                        job.changed.set()
                    if not size:
                        raise _TooLargeError
                    return items
                size += 1
        return items

    def _timeout_secs(self) -> int | None:
        """A job that times out or is killed cannot abort its workers, so none may be allowed to outlive it."""
        settings, timeout_at = self._job.settings, self._job.host.timeout_at
        if settings.worker_options.timeout_secs is not None or settings.fire_and_forget or not timeout_at:
            return settings.worker_options.timeout_secs
        left_secs = max(1, int(timeout_at - clock.now()))
        return min(self._worker.timeout_secs or left_secs, left_secs)

    def _options(self, attempt: Attempt) -> Json:
        settings = self._job.settings
        options = settings.worker_options
        is_default_memory = not options.memory_mbytes and attempt.memory_mbytes == self._worker.memory_mbytes
        caps = [usd for usd in (options.max_total_charge_usd, attempt.cost_cap_usd) if usd]
        return {
            'build': self._worker.build,
            'memory': None if is_default_memory else attempt.memory_mbytes,
            'timeout': self._timeout_secs(),
            'maxItems': options.max_items,
            'maxTotalChargeUsd': f'{max(min(caps), 1e-6):.6f}' if caps else None,
            'webhooks': base64.b64encode(to_json(options.webhooks)).decode() if options.webhooks else None,
            'restartOnError': False if settings.exactly_once else None,  # A restart would keep the rows so far.
        }
