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
"""A worker is sampled whenever its count of finished items has grown by this factor."""
SAMPLE_SECS_MIN = 0.05
WINDOW_SAMPLES = 15
"""Growth is measured over this many of the latest samples, which span half of the worker's items."""
LEAK_SHARE = 0.75
"""Growth of this share of the threshold counts, so that a leak right at it is found although measurements vary."""
VERDICT_ITEMS, STEEP_MB = 350, 32
"""Growth counts as a leak only after this many items, or once it has added this much."""
TRACES_MAX, TRACE_SPACING = 3, 4
"""If the growth lasts, a worker is traced again when its count of items has grown by `TRACE_SPACING` times."""
STEP_ITEMS_MIN, STEP_ITEMS_MAX, STEP_MB = 2, 40, 8
"""Between two heap snapshots, a worker runs as many items as are expected to keep `STEP_MB`."""
STEPS_MIN, STEPS_MAX = 2, 15
TURNOVER_TIMES = 1.5
"""While the heap seems to grow so much faster than the process, a full cache is swapping untraced entries for new."""
DRAIN_SECS = 2
"""A snapshot waits this long for the items in progress, whose memory would count as kept."""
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
    """The growth that the trace is to explain, in MB for 1,000 items."""
    due_items: int = 0
    drain_deadline: float = math.inf
    is_requested: bool = False
    snapshots: list[tuple[int, dict[tuple[str, int], int]]] = field(default_factory=list)
    """For each heap snapshot: the worker's finished items, and the bytes of each source line."""


class LeakFinder:
    """Records each worker's growth in its run. Tracing slows items, so only a worker that grows is traced."""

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
                self.sample(oldest, usage, now)
        if self._suspect and not self._trace:
            self._begin_trace(self._suspect, workers)
        if self._trace:
            self._continue_trace(self._trace, now)

    def sample(self, worker: Worker, usage: Usage, now: float) -> None:
        """Keep a worker's measurement as a sample, if one is due, and estimate the growth from its latest samples."""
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
        run.growth = {
            name: round(each.rate, 2) for name, each in growths.items() if _exceeds_warm_up(name, each.rate, run)
        }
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
        elif worker.run.items + len(worker.items) >= trace.due_items and not trace.is_requested:
            worker.is_paused, trace.drain_deadline = True, min(trace.drain_deadline, now + DRAIN_SECS)
            has_moved = not trace.snapshots or worker.run.items > trace.snapshots[-1][0]
            if not has_moved and now >= trace.drain_deadline:
                worker.is_paused = False
            elif has_moved and (not worker.items or now >= trace.drain_deadline):
                trace.is_requested = True
                worker.process.trace()

    def finish_trace(self) -> None:
        """Take a second snapshot if the list has run out before it was due, since faster workers took the items."""
        if not (trace := self._trace) or len(trace.snapshots) != 1 or trace.is_requested:
            return
        if trace.worker.takes_items and trace.worker.run.items >= trace.snapshots[0][0] + STEP_ITEMS_MIN:
            trace.is_requested = True
            trace.worker.process.trace()

    def receive(self, worker: Worker, allocations: Allocations) -> None:
        """Record a heap snapshot. A line leaks if it has kept more in each of the last steps."""
        if not (trace := self._trace) or trace.worker is not worker:
            return
        run = worker.run
        worker.is_paused, trace.is_requested, trace.drain_deadline = False, False, math.inf
        worker.trace_overhead_mb = max(worker.trace_overhead_mb, allocations.overhead_bytes / 2**20)
        trace.due_items = run.items + int(min(max(1000 * STEP_MB / trace.rate, STEP_ITEMS_MIN), STEP_ITEMS_MAX))
        trace.snapshots.append((run.items, {(file, line): size for file, line, size in allocations.lines}))
        if not (steps := list(pairwise(trace.snapshots))[-STEPS_MIN:]):
            return
        sizes = {
            site: min((new.get(site, 0) - old.get(site, 0)) / (end - start) for (start, old), (end, new) in steps)
            for site in trace.snapshots[-1][1]
        }
        run.kept_bytes = [(*site, round(size)) for site, size in sizes.items() if size >= 1]
        self._store.save_run(run)
        is_explained = 1000 * sum(size for *_, size in run.kept_bytes) / 2**20 <= TURNOVER_TIMES * trace.rate
        if len(trace.snapshots) > (STEPS_MIN if is_explained else STEPS_MAX):
            self._end_trace(trace)

    def _end_trace(self, trace: _Trace) -> None:
        worker, self._trace = trace.worker, None
        worker.is_paused, worker.traced_until_items = False, worker.run.items
        worker.process.stop_tracing()
        if len(trace.snapshots) > STEPS_MIN or worker.has_timed_out:
            self._suspect, self._next_trace_items = None, TRACE_SPACING * worker.run.items


def _exceeds_warm_up(process_name: str, rate: float, run: Run) -> bool:
    is_node = process_name.startswith(('node', 'MainThread'))  # Node.js 24 gives its process the name of that thread.
    warm_up_mb = NODE_WARM_UP_MB if is_node else 0
    return rate * run.items > 1000 * warm_up_mb


def _is_due(worker: Worker) -> bool:
    return worker.run.items > SAMPLE_SPACING * (worker.samples[-1][0] if worker.samples else 0)
