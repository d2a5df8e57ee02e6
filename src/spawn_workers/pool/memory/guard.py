"""Samples the workers' memory, and decides whether another fits, and which to replace, to stop or to kill."""

import logging
import math
from collections.abc import Iterator, Sequence

from ...machine.usage import FULL_SHARE, HEADROOM, WORKER_MEMORY_MBYTES, Usage
from ...store.work_queue import WorkQueue
from ...wording.setting_names import setting
from ..limits import Limits
from ..worker import Machine, Worker
from .leaks import LeakFinder

SAMPLE_SECS_MIN, SAMPLE_SECS_FIRST, SAMPLE_SECS_MAX = 0.05, 0.25, 1
SAMPLES_TO_LIMIT = 8
"""Memory that grows is sampled this often on its way to a worker's limit, or to the machine's."""
REPLACE_SHARE = 0.75
"""A worker that grows is replaced at this share of its limit, while it can still finish its items."""
OUT_OF_MEMORY = 'out of memory'
"""The `type` of the error of an item whose worker went over its limit."""

logger = logging.getLogger(__name__)


class MemoryGuard:
    """Keeps each worker within its limit, and the workers' claims within the machine.

    A worker claims its limit if the user has set that, and otherwise what it is expected to need.
    """

    def __init__(self, store: WorkQueue, limits: Limits, machine: Machine, now: float) -> None:
        self._store, self._limits, self._machine = store, limits, machine
        self.limit_mbytes = limits.memory_mbytes or WORKER_MEMORY_MBYTES
        """The memory limit of a new worker."""
        self.due_at, self._sampled_at = now + SAMPLE_SECS_FIRST, now
        self.leaks = LeakFinder(store, machine, limits.leak_threshold_mb_per_1k)
        self._peak_mb = 0.0
        self._has_warned = False

    def has_capacity(self, workers: Sequence[Worker]) -> bool:
        """Return whether another worker fits. Any of them may come to use as much as the largest has."""
        claims_mb = [self._claim_mb(each, self._peak_mb) for each in workers]
        if not workers or sum(claims_mb) + max(self.limit_mbytes, *claims_mb) <= self._machine.memory_mbytes:
            return True
        if all(each.takes_items and each.last_mb for each in workers) and not self._has_warned:
            self._has_warned = True
            need = (
                f'has {self.limit_mbytes:,} MB reserved'
                if self._limits.memory_mbytes
                else f'uses up to {self._peak_mb:,.0f} MB'
            )
            logger.warning(
                f'Fewer workers run than {setting("workerCount")} asks for: {len(workers):,} at once. Each {need}, '
                f'and this machine has {self._machine.memory_mbytes:,} MB for them.'
            )
        return False

    def _claim_mb(self, worker: Worker, peak_mb: float) -> float:
        if self._limits.memory_mbytes or not (worker.concurrency and worker.last_mb):
            return worker.run.memory_mbytes
        return max(min(worker.run.memory_mbytes, HEADROOM * peak_mb), worker.last_mb / FULL_SHARE)

    def raise_limit(self, worker: Worker) -> bool:
        """Give new workers a higher limit than one that ran out of memory. Return False if that is not allowed."""
        mbytes_max = min(self._limits.max_worker_memory_mbytes or 0, self._machine.memory_mbytes)
        self.limit_mbytes = max(self.limit_mbytes, min(2 * worker.run.memory_mbytes, mbytes_max))
        return self.limit_mbytes > worker.run.memory_mbytes

    def sample(self, workers: Sequence[Worker], now: float) -> Iterator[Worker]:
        """Measure the workers. Stop those that near their limit or do not fit, and yield those that are over it."""
        usages, before = self._machine.measure([each.run.name for each in workers]), [each.last_mb for each in workers]
        for worker in workers:
            if usage := usages.get(worker.run.name):
                self._record(worker, usage, now)
                if worker.last_mb > worker.run.memory_mbytes:
                    yield worker
        self._shed(workers, now)
        trends = [(mb, each.last_mb, each.run.memory_mbytes) for mb, each in zip(before, workers, strict=True)]
        trends.append((sum(before), sum(each.last_mb for each in workers), self._machine.memory_mbytes))
        samples_left = min(((limit - mb) / (mb - old) for old, mb, limit in trends if mb > old), default=math.inf)
        secs = max(now - self._sampled_at, SAMPLE_SECS_MIN) * samples_left / SAMPLES_TO_LIMIT
        self.due_at = now + min(max(secs, SAMPLE_SECS_MIN), SAMPLE_SECS_MAX, self._limits.memory_sample_secs)
        self._sampled_at = now

    def _record(self, worker: Worker, usage: Usage, now: float) -> None:
        run, mb = worker.run, usage.memory_bytes / 2**20
        worker.last_mb, self._peak_mb = mb, max(self._peak_mb, mb)
        run.secs, run.cpu_secs = now - run.began_at, max(run.cpu_secs, usage.cpu_secs)
        run.peak_mb = round(max(run.peak_mb, mb), 1)
        mbytes_max = int(min(self._limits.memory_mbytes_max, self._machine.memory_mbytes))
        while run.memory_mbytes < min(mb, mbytes_max) and len(worker.in_progress()) <= 1:
            run.memory_mbytes = min(2 * run.memory_mbytes, mbytes_max)  # One item needs it, so fewer would not help.
        if not worker.takes_items:
            return
        self.leaks.sample(worker, usage, now)
        self._store.save_run(run)
        if worker.base_mb is None:
            worker.base_mb = mb if run.items else None
        elif mb >= max(REPLACE_SHARE * run.memory_mbytes, (worker.base_mb + run.memory_mbytes) / 2):
            # The second bound spares a worker that is large from its first item on, which a new one would be too.
            run.was_replaced = True
            worker.leave()

    def _shed(self, workers: Sequence[Worker], now: float) -> None:
        """Stop the newest workers until the others' claims fit. One whose item was given more memory stays."""
        workers, machine_mb = sorted(workers, key=lambda each: -each.run.memory_mbytes), self._machine.memory_mbytes
        claimed_mb = 0.0
        for worker in filter(lambda each: each.concurrency and not each.is_surplus, workers):
            is_first = not claimed_mb
            claimed_mb += self._claim_mb(worker, worker.run.peak_mb)
            if claimed_mb > machine_mb and not is_first:
                worker.is_surplus = True
                worker.leave()
        used_mb = sum(each.last_mb for each in workers if each.interrupt_at > now)
        for worker in reversed(workers):
            if worker.is_surplus and worker.interrupt_at > now and used_mb > FULL_SHARE * machine_mb:
                worker.interrupt_at = now
                used_mb -= worker.last_mb
