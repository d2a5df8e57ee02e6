"""Tells the tuner how the workers and the machine are doing, and gives the workers the concurrency that it picks."""

import math
from collections.abc import Sequence

from ..machine.usage import HEADROOM
from ..store.records import Attempt, Facts
from .limits import Limits
from .memory.guard import REPLACE_SHARE
from .tuner import Activity, Pressure, Tuner
from .worker import Machine, Worker

CPU_FULL_SHARE = 0.85
CPU_SECS_MIN = 0.2
"""CPU time is counted in ticks, so its share is taken over at least this long."""


class Scaling:
    """Runs the tuner under `maxConcurrency`, from when the first worker has reported its concurrency."""

    def __init__(self, facts: Facts, limits: Limits, machine: Machine, workers: Sequence[Worker], start: int) -> None:
        self._facts, self._limits, self._machine, self._workers = facts, limits, machine, workers
        self._tuner = Tuner(start, limits.concurrency or 1, limits.max_concurrency or start, self._pressure)
        self._start, self._done, self._errors, self._now = start, 0, 0, 0.0
        self._baseline_mb, self._is_cpu_full = math.inf, False
        self._cpu_secs: tuple[float, dict[str, float]] = (-math.inf, {})

    def has_grown(self, worker: Worker) -> bool:
        return worker.concurrency > self._start

    def count(self, attempts: Sequence[Attempt]) -> None:
        errors = sum(1 for each in attempts if each.error and not each.error.is_final)
        self._done, self._errors = self._done + len(attempts) - errors, self._errors + errors

    def on_end(self, worker: Worker) -> None:
        """Back off if a worker has ended for lack of memory, unless a leak explains that."""
        if worker.run.is_out_of_memory or ((worker.run.was_replaced or worker.is_surplus) and not worker.run.growth):
            self._tuner.back_off('memory', worker.slots)

    def step(self, now: float, *, waits_for_hosts: bool) -> bool:
        """Run the tuner after the workers are fed. Return whether their slots changed, so they need feeding again."""
        if not (self._facts.is_crawl or self._facts.count('waiting')):  # The last items say nothing about the rate.
            return False
        self._now, tuner, workers = now, self._tuner, [each for each in self._workers if each.takes_items]
        slots, busy = sum(each.slots for each in workers), sum(min(len(each.items), each.slots) for each in workers)
        is_changing = any(each.process.is_growing or each.is_paused for each in workers)
        tuner.step(now, Activity(0 if is_changing else slots, busy, self._done, self._errors, waits_for_hosts))
        self._facts.concurrency, self._facts.concurrency_held_by = tuner.settled, tuner.held_by
        for worker in workers:
            if not worker.set_slots(tuner.level):
                self._facts.warnings['threads'] = (
                    'A worker could not start or set up all the threads that the job asked for. Its log says why.'
                )
        return sum(each.slots for each in workers) != slots

    def _pressure(self) -> Pressure:
        """Measure the workers. Memory above the smallest footprint seen so far is attributed to their items."""
        workers = {each.run.name: each for each in self._workers if each.takes_items}
        if not (usages := self._machine.measure(list(workers))):
            return Pressure(math.inf, is_cpu_full=False)
        mbs = {name: each.memory_bytes / 2**20 for name, each in usages.items()}
        self._baseline_mb = min(self._baseline_mb, *mbs.values())
        share_mb = math.inf if self._limits.memory_mbytes else self._machine.memory_mbytes / len(workers) / HEADROOM
        memory_factor = max(  # A worker that leaks is soon replaced, so the one with the most free memory counts.
            (min(REPLACE_SHARE * workers[name].run.memory_mbytes, share_mb) - self._baseline_mb)
            / max(mb - self._baseline_mb, 1)
            for name, mb in mbs.items()
        )
        since, before = self._cpu_secs
        if self._now - since >= CPU_SECS_MIN:
            cpu_secs = sum(each.cpu_secs - before.get(name, each.cpu_secs) for name, each in usages.items())
            has_children = any(each.children_bytes for each in usages.values())
            cores = self._limits.cores if has_children else min(self._limits.cores, len(workers))  # The GIL.
            self._is_cpu_full = cpu_secs >= CPU_FULL_SHARE * cores * (self._now - since)
            self._cpu_secs = self._now, {name: each.cpu_secs for name, each in usages.items()}
        return Pressure(memory_factor, self._is_cpu_full)
