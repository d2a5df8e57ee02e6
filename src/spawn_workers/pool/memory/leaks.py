"""Samples each worker's memory by its items, and traces a worker for a few items when that looks like a leak."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ...machine.usage import Usage
from ...runner.schema import Allocations
from ...store.records import Run
from ...store.work_queue import WorkQueue
from ..worker import Machine, Worker
from .growth import SAMPLES_MIN, growth_of

SAMPLE_SPACING = 1.05
"""A worker is sampled whenever it has finished so many times the items of its last sample."""
SAMPLE_SECS_MIN = 0.05
WINDOW_SAMPLES = 15
"""So many of the latest samples are judged. They span half of the worker's items."""
LEAK_SHARE = 0.75
"""Growth of this share of the threshold counts, so that a leak right at it is found although measurements vary."""
VERDICT_ITEMS, STEEP_MB = 350, 32
"""Growth is taken seriously after so many items, or once it has added so much."""
TRACES_MAX, TRACE_SPACING = 3, 4
"""If the growth lasts, a worker is traced again at so many times the items."""
STEP_ITEMS_MIN, STEP_ITEMS_MAX, STEP_MB = 2, 40, 8
"""The heap is looked at in steps of as many items as keep this much."""
STEPS_MIN, STEPS_MAX = 2, 15
TURNOVER_TIMES = 1.5
"""While the heap seems to grow so much faster than the process, a full cache is swapping untraced entries for new."""
DRAIN_SECS = 2
"""A look waits this long for the items in progress, whose memory would count as kept."""
NODE_WARM_UP_MB = 300
"""A healthy Node.js process, such as Playwright's driver, lets its heap grow for hundreds of pages."""
OWN = ''
"""Stands for the worker's own process among the names of its children."""


def looks_like_leak(run: Run, mb_per_1k_min: float) -> bool:
    rate = sum(run.growth.values())
    return rate >= mb_per_1k_min and (run.judged_items >= VERDICT_ITEMS or rate * run.judged_items >= 1000 * STEEP_MB)


@dataclass
class _Trace:
    worker: Worker
    rate: float
    """The growth that it is to explain, in MB for 1,000 items."""
    due_items: int = 0
    drained_at: float = math.inf
    is_asked: bool = False
    looks: list[tuple[int, dict[tuple[str, int], int]]] = field(default_factory=list)
    """The worker's items at each look, and the bytes of each line."""


class LeakFinder:
    """Writes what it finds to the runs. A worker that does not grow is only sampled, from outside."""

    def __init__(self, store: WorkQueue, machine: Machine, threshold_mb_per_1k: float) -> None:
        self._store, self._machine, self._rate_min = store, machine, LEAK_SHARE * threshold_mb_per_1k
        self._sampled_at = -math.inf
        self._suspect: Worker | None = None
        self._trace: _Trace | None = None
        self._traces_left, self._next_trace_items = TRACES_MAX, 0

    def is_tracing(self, worker: Worker) -> bool:
        return bool(self._trace and self._trace.worker is worker)

    def step(self, workers: Sequence[Worker], now: float) -> None:
        """Sample the oldest worker that no trace has slowed. The others are measured often enough for their limits."""
        working = (each for each in workers if each.takes_items)
        oldest = min(working, key=lambda each: bool(each.traced_until_items), default=None)
        if oldest and _is_due(oldest) and now >= self._sampled_at + SAMPLE_SECS_MIN:
            self._sampled_at = now
            for usage in self._machine.measure([oldest.run.name]).values():
                self.note(oldest, usage, now)
        if self._suspect and not self._trace:
            self._begin_trace(self._suspect, workers)
        if self._trace:
            self._continue_trace(self._trace, now)

    def note(self, worker: Worker, usage: Usage, now: float) -> None:
        """Take a measurement of a worker as a sample, if one is due, and judge its latest samples."""
        if not _is_due(worker):
            return
        run, samples = worker.run, worker.samples
        mb = round(usage.memory_bytes / 2**20, 1)
        run.secs, run.peak_mb = now - run.began_at, max(run.peak_mb, mb)
        self._store.add_sample(run, mb)
        sizes = {OWN: usage.memory_bytes - sum(usage.children_bytes.values()), **usage.children_bytes}
        samples[:] = [*samples[1 - WINDOW_SAMPLES :], (run.items, sizes)]
        if len(samples) < SAMPLES_MIN:
            return
        items, growths = [count for count, _ in samples], {}
        for name in sizes:
            is_distorted = name == OWN and items[0] <= worker.traced_until_items
            known = (worker.rate_before_trace, worker.trace_overhead_mb) if is_distorted else ()
            growths[name] = growth_of(items, [each.get(name, 0) / 2**20 for _, each in samples], *known)
        run.growth = {name: round(each.rate, 2) for name, each in growths.items() if _counts(name, each.rate, run)}
        run.growth_noise, run.judged_items = round(max(each.noise for each in growths.values()), 2), run.items
        self._store.save_run(run)
        is_own = run.growth.get(OWN, 0) >= self._rate_min / 2
        if is_own and looks_like_leak(run, self._rate_min) and run.items >= self._next_trace_items:
            self._suspect = self._suspect or worker

    # Tracing

    def _begin_trace(self, suspect: Worker, workers: Sequence[Worker]) -> None:
        """Trace the suspect. If its memory has filled too soon for that, wait for a young worker."""
        young = (each for each in workers if 0 < each.run.items < suspect.run.items / 2 and each.takes_items)
        if not (self._traces_left and (rate := suspect.run.growth.get(OWN))):
            self._suspect = None
        elif worker := suspect if suspect.takes_items else next(young, None):
            self._trace, self._traces_left = _Trace(worker, rate), self._traces_left - 1
            worker.rate_before_trace, worker.traced_until_items = rate, math.inf

    def _continue_trace(self, trace: _Trace, now: float) -> None:
        worker = trace.worker
        if worker.is_leaving or worker.has_timed_out:
            self._end_trace(trace)
        elif worker.run.items + len(worker.items) >= trace.due_items and not trace.is_asked:
            worker.is_paused, trace.drained_at = True, min(trace.drained_at, now + DRAIN_SECS)
            has_moved = not trace.looks or worker.run.items > trace.looks[-1][0]
            if not has_moved and now >= trace.drained_at:
                worker.is_paused = False
            elif has_moved and (not worker.items or now >= trace.drained_at):
                trace.is_asked = True
                worker.process.trace()

    def finish_trace(self) -> None:
        """Take a second look if the list has run out before it was due, since faster workers took the items."""
        if not (trace := self._trace) or len(trace.looks) != 1 or trace.is_asked:
            return
        if trace.worker.takes_items and trace.worker.run.items >= trace.looks[0][0] + STEP_ITEMS_MIN:
            trace.is_asked = True
            trace.worker.process.trace()

    def receive(self, worker: Worker, allocations: Allocations) -> None:
        """Take a look at the heap. A line leaks if it has kept more in each of the last steps."""
        if not (trace := self._trace) or trace.worker is not worker:
            return
        run = worker.run
        worker.is_paused, trace.is_asked, trace.drained_at = False, False, math.inf
        worker.trace_overhead_mb = max(worker.trace_overhead_mb, allocations.overhead_bytes / 2**20)
        trace.due_items = run.items + int(min(max(1000 * STEP_MB / trace.rate, STEP_ITEMS_MIN), STEP_ITEMS_MAX))
        trace.looks.append((run.items, {(file, line): size for file, line, size in allocations.lines}))
        if not (steps := list(pairwise(trace.looks))[-STEPS_MIN:]):
            return
        sizes = {
            site: min((new.get(site, 0) - old.get(site, 0)) / (end - start) for (start, old), (end, new) in steps)
            for site in trace.looks[-1][1]
        }
        run.kept_bytes = [(*site, round(size)) for site, size in sizes.items() if size >= 1]
        self._store.save_run(run)
        is_explained = 1000 * sum(size for *_, size in run.kept_bytes) / 2**20 <= TURNOVER_TIMES * trace.rate
        if len(trace.looks) > (STEPS_MIN if is_explained else STEPS_MAX):
            self._end_trace(trace)

    def _end_trace(self, trace: _Trace) -> None:
        worker, self._trace = trace.worker, None
        worker.is_paused, worker.traced_until_items = False, worker.run.items
        worker.process.stop_tracing()
        if len(trace.looks) > STEPS_MIN or worker.has_timed_out:
            self._suspect, self._next_trace_items = None, TRACE_SPACING * worker.run.items


def _counts(process_name: str, rate: float, run: Run) -> bool:
    is_node = process_name.startswith(('node', 'MainThread'))  # Node.js 24 gives its process the name of that thread.
    return rate * run.items > 1000 * NODE_WARM_UP_MB * is_node


def _is_due(worker: Worker) -> bool:
    return worker.run.items > SAMPLE_SPACING * (worker.samples[-1][0] if worker.samples else 0)
