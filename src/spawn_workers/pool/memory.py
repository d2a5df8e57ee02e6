"""Samples the workers' memory, and decides which to replace, which to kill, and whether another fits."""

import logging
import math
from collections.abc import Iterator, Sequence

from ..setting_names import setting
from ..store.work_queue import WorkQueue
from .limits import Limits
from .worker import Machine, Worker

SAMPLE_SECS_MIN, SAMPLE_SECS_FIRST, SAMPLE_SECS_MAX = 0.05, 0.25, 1
SAMPLES_TO_LIMIT = 8
"""A worker that grows is sampled this often on its way to its limit."""
SAMPLE_SPACING = 1.02
"""A sample is stored once the run is so many times as old as at the last, which keeps a long run's curve short."""
REPLACE_SHARE = 0.75
HEADROOM = 1.5
"""A worker is expected to need this many times the most that any has used."""

logger = logging.getLogger(__name__)


class MemoryGuard:
    """Keeps each worker within its limit, and all of them within the machine."""

    def __init__(self, store: WorkQueue, limits: Limits, machine: Machine, now: float) -> None:
        self._store, self._limits, self._machine = store, limits, machine
        self.limit_mbytes = limits.memory_mbytes
        """What a new worker gets."""
        self.due_at, self._sampled_at = now + SAMPLE_SECS_FIRST, now
        self._peak_mb = 0.0
        self._has_warned = False

    def has_room(self, workers: Sequence[Worker]) -> bool:
        """Return whether another worker fits. One that has not been measured at work counts with its whole limit."""
        expected_mb = min(self.limit_mbytes, HEADROOM * self._peak_mb)
        reserved_mb = sum(expected_mb if each.concurrency and each.last_mb else self.limit_mbytes for each in workers)
        if not workers or reserved_mb + self.limit_mbytes <= self._machine.memory_mbytes:
            return True
        if all(each.concurrency and each.last_mb for each in workers) and not self._has_warned:
            self._has_warned = True
            logger.warning(
                f'Fewer workers run than {setting("workerCount")} asks for: {len(workers):,} at once. Each uses up to '
                f'{self._peak_mb:,.0f} MB, and this machine has {self._machine.memory_mbytes:,} MB for them.'
            )
        return False

    def raise_limit(self, worker: Worker) -> bool:
        """Give new workers more than one that has run out of memory, if that is allowed. Return whether it is."""
        most_mbytes = min(self._limits.max_worker_memory_mbytes or 0, self._machine.memory_mbytes)
        self.limit_mbytes = max(self.limit_mbytes, min(2 * worker.run.memory_mbytes, most_mbytes))
        return self.limit_mbytes > worker.run.memory_mbytes

    def sample(self, workers: Sequence[Worker], now: float) -> Iterator[Worker]:
        """Measure the workers. Tell those that near their limit to leave, and yield those that are over it."""
        usages, secs_to_limit = self._machine.measure([each.run.name for each in workers]), math.inf
        for worker in workers:
            if not (usage := usages.get(worker.run.name)):
                continue
            run, mb, growth_mb = worker.run, usage.memory_bytes / 2**20, usage.memory_bytes / 2**20 - worker.last_mb
            if growth_mb > 0:
                secs_to_limit = min(secs_to_limit, (now - self._sampled_at) * (run.memory_mbytes - mb) / growth_mb)
            worker.last_mb, self._peak_mb = mb, max(self._peak_mb, mb)
            run.secs, run.cpu_secs = now - run.began_at, max(run.cpu_secs, usage.cpu_secs)
            run.peak_mb = round(max(run.peak_mb, mb), 1)
            if worker.concurrency and not worker.is_leaving:
                self._record(worker, mb)
            if mb > run.memory_mbytes:
                yield worker
        most_secs = min(SAMPLE_SECS_MAX, self._limits.memory_sample_secs)
        self.due_at = now + min(max(secs_to_limit / SAMPLES_TO_LIMIT, SAMPLE_SECS_MIN), most_secs)
        self._sampled_at = now

    def _record(self, worker: Worker, mb: float) -> None:
        run = worker.run
        if run.secs >= SAMPLE_SPACING * worker.last_sample_secs:
            worker.last_sample_secs = run.secs
            self._store.add_sample(run, round(mb, 1))
        self._store.save_run(run)
        if worker.base_mb is None:
            worker.base_mb = mb if run.items else None
        elif mb >= max(REPLACE_SHARE * run.memory_mbytes, (worker.base_mb + run.memory_mbytes) / 2):
            # The second bound spares a worker that is large from its first item on, which a new one would be too.
            run.was_replaced = True
            worker.leave()
