"""Keeps the workers alive and busy. The pool has no clock and never blocks, so that seeded tests can drive it."""

import logging
import math
from collections.abc import Callable
from functools import partial
from pathlib import PurePath

from ..errors import LoadError, Stop
from ..runner.errors import Error, timeout_error
from ..runner.messages import unseen_request
from ..runner.process import silence_secs_max
from ..runner.schema import Options
from ..store.records import Attempt, Facts, Run
from ..store.work_queue import OnAttempt, WorkQueue
from ..wording.setting_names import setting
from ..wording.words import count_of, duration
from .limits import Limits
from .memory.guard import OUT_OF_MEMORY, MemoryGuard
from .scaling import Scaling
from .scheduling.robots import Robots, RobotsFiles
from .scheduling.scheduler import Offer, Scheduler
from .suspects import Suspects
from .throughput import Throughput
from .worker import AHEAD_SECS, Machine, Worker

WORKERS_MAX = 1000
LOAD_NOTICE_SECS = 10
LOAD_SECS_MIN = 60
"""An import and a setup may take as long as an item's timeout, and at least this long."""
STOP_SECS = 2
"""When the job stops, the items in progress get this long to finish."""
EXIT_SECS, HURRIED_EXIT_SECS = 30, 3
"""How long a worker may take to exit: by itself, and after an interrupt if it has no teardown to run."""
GATHER_SECS_MAX = 0.01

logger = logging.getLogger(__name__)


class Pool:
    """`step` reads what the workers have sent, assigns the items that may begin, and says when to call it again."""

    def __init__(
        self, store: WorkQueue, limits: Limits, machine: Machine, now: float, robots: RobotsFiles | None = None
    ) -> None:
        self._robots = Robots(store, robots) if robots else None
        self._store, self._limits, self._machine = store, limits, machine
        self._scheduler, self._memory = Scheduler(store, limits, self._robots), MemoryGuard(store, limits, machine, now)
        self.health, self._leaks = self._scheduler.health, self._memory.leaks
        self._workers_wanted = min(limits.worker_count, WORKERS_MAX)
        self._next_run_id, self._failed_runs = store.next_run_id(), 0
        self._suspects = Suspects()
        self._scaling: Scaling | None = None
        self._options = Options(
            limits.concurrency,
            limits.item_timeout_secs,
            store.facts.name_field,
            limits.worker_input,
            limits.max_concurrency,
        )
        self._load_notice_at = now + LOAD_NOTICE_SECS
        self.workers: list[Worker] = []
        self.has_loaded = False
        """A worker has imported the user's code."""
        self.stop: Stop | None = None
        self.wait_message, self.is_in_outage = '', False
        """Sentences on what the job waits for, and whether that is a host that fails, as of the last commit."""
        self._throughput = Throughput(store.facts, now)
        self.on_drained: Callable[[], None] | None = None
        """Called when no item is waiting or running, before the workers exit. The callback may add items."""

    @property
    def has_work(self) -> bool:
        return not self.stop and self._store.facts.count('waiting', 'running') > 0

    @property
    def has_ended(self) -> bool:
        return not (self.has_work or self.workers)

    @property
    def waits_for_hosts(self) -> bool:
        """Whether the last step left a worker's slot empty because no item may begin yet."""
        return self._scheduler.wake_at < math.inf

    def halt(self, stop: Stop, now: float) -> None:
        """Stop gracefully, unless the job has ended by itself."""
        self.stop = stop if self.has_work else self.stop
        for worker in self.workers:
            worker.interrupt_at = min(worker.interrupt_at, now + STOP_SECS)

    def step(self, now: float) -> float:
        """Advance the pool, and return the latest time for the next step. Output from a worker calls for one too."""
        for worker in self.workers[:]:
            self._receive(worker, now)
        if self.has_work and (stop := self.health.expire_outages(now)):
            self.halt(stop, now)
        if now >= self._memory.due_at:
            for worker in self._memory.sample(self.workers, now):
                worker.run.is_out_of_memory = True
                worker.kill(Error('crash', f'it ran out of memory ({worker.run.memory_mbytes:,} MB)', OUT_OF_MEMORY))
        self._scheduler.wake_at = math.inf
        if self.has_work:
            self._leaks.step(self.workers, now)
            self._start_workers(now)
            self._feed(now)
            while self._scaling and self._scaling.step(now, waits_for_hosts=self.waits_for_hosts):
                self._feed(now)
        if self.on_drained and not (self.has_work or self.stop):
            self.on_drained()
        if not (self.has_work or self.stop):
            self._leaks.finish_trace()
        for worker in self.workers:
            self._watch(worker, now)
        return min(self._scheduler.wake_at, self._memory.due_at)

    def commit(self, now: float) -> None:
        self._throughput.record(now, is_last=self.has_ended)
        self._store.commit(now)
        outage = self.health.describe_waits(now) if self.has_work else ''
        is_idle = self.has_work and not self._store.facts.count('running')
        self.wait_message = outage or (self._scheduler.describe_wait(now) if is_idle else '')
        self.is_in_outage = bool(outage)

    def gather_secs(self) -> float:
        """Return how long outcomes may pile up before any worker's queue runs low. That saves many small steps."""
        queue_secs = (-each.free * AHEAD_SECS / each.ahead if each.ahead else 0 for each in self.workers)
        shortest_secs = max(0, min(queue_secs, default=0))
        return min(shortest_secs / 2, GATHER_SECS_MAX)

    # Starting and feeding

    def _start_workers(self, now: float) -> None:
        wanted = min(self._workers_wanted, self._store.facts.count('waiting', 'running'))
        while len(workers := [each for each in self.workers if each.counts_as_worker]) < wanted:
            if not self._memory.has_capacity(self.workers if workers else []):
                return
            name, process = self._machine.start()
            process.configure(self._options)
            run = Run(id=0, name=name, began_at=now, memory_mbytes=self._memory.limit_mbytes)
            self.workers.append(Worker(process, run, now))

    def _on_loaded(self, worker: Worker) -> None:
        assert worker.process.loaded
        if not worker.process.loaded.takes_context:
            check_without_context(
                self._store.facts, has_params=bool(self._limits.worker_input and not worker.process.has_setup)
            )
        facts, worker.concurrency = self._store.facts, worker.process.loaded.concurrency
        if not self.has_loaded:
            facts.concurrency, facts.concurrency_held_by = worker.concurrency, ''
            if self._limits.max_concurrency:
                self._scaling = Scaling(facts, self._limits, self._machine, self.workers, worker.concurrency)
        worker.slots, self.has_loaded = worker.concurrency, True
        worker.run.id, self._next_run_id = self._next_run_id, self._next_run_id + 1
        self._store.save_run(worker.run)

    def _check_code(self, files: dict[str, int]) -> None:
        facts = self._store.facts
        while files:
            path, checksum = files.popitem()
            if facts.code_files.setdefault(path, checksum) != checksum:
                facts.warnings['code'] = code_warning(path)

    def _feed(self, now: float) -> None:
        """Fill the free slots of all workers first, and only then their queues."""
        health, workers = self.health, [each for each in self.workers if each.takes_items and not each.is_paused]
        should_recall, health.should_recall = health.should_recall, False
        workers.sort(key=lambda each: len(each.items))
        for index, worker in enumerate(workers):
            worker.update_ahead(now)
            if worker.free > 0:  # An even share, so that a few slow items do not all go to one process.
                share = math.ceil(self._store.facts.count('waiting') / (len(workers) - index))
                self._send(worker, min(worker.free, share), 0, now)
        for worker in workers:
            must_drain = worker.is_recalled or should_recall or worker.slots < worker.concurrency
            ahead = 0 if must_drain else worker.ahead
            if worker.free > 0 or (ahead and -worker.free <= ahead // 2):  # A queue is topped up in large batches.
                self._send(worker, max(0, worker.free), ahead + min(0, worker.free), now)
        has_idle = any(each.free > 0 for each in workers)
        for worker in workers:
            if should_recall or (has_idle and worker.is_slow):
                worker.recall()

    def _send(self, worker: Worker, free: int, ahead: int, now: float) -> None:
        offer = Offer(worker.run.id, free, max(0, ahead))
        if offer.capacity <= 0 or not self._store.facts.count('waiting'):
            return
        if self._suspects:
            self._suspects.restrict(offer, worker)
        items = self._scheduler.fill(offer, now)
        if self._robots and (errors := self._robots.errors):
            failed = [Attempt(item, [], errors[item.id]) for item in items if item.id in errors]
            items = [item for item in items if item.id not in errors]
            errors.clear()
            self._finish(worker, failed, now)
            self._scheduler.wake_at = now if failed else self._scheduler.wake_at
        if items:
            worker.items.update({item.id: item for item in items})
            worker.cold_ids.update(() if worker.run.items else worker.items)
            worker.process.send([(item.id, item.errors + 1, item.request) for item in items])

    # Receiving

    def _receive(self, worker: Worker, now: float) -> None:
        inbox = worker.process.receive()
        if inbox.is_responsive:
            worker.heard_at = now
        if worker.process.loaded and not (worker.concurrency or worker.is_leaving):
            self._on_loaded(worker)
        if worker.concurrency:
            self._check_code(worker.process.new_files)
        if inbox.outcomes:
            take = worker.items.pop
            attempts = [Attempt(take(id_), rows, error) for id_, rows, error in inbox.outcomes]
            self._finish(worker, attempts, now)
            if self._suspects:
                self._suspects.clear(attempts)
        if inbox.returned is not None:
            worker.is_recalled = False
            self._scheduler.release([worker.items.pop(id_) for id_ in inbox.returned], worker.run.id)
        if inbox.allocations:
            self._leaks.receive(worker, inbox.allocations)
        if worker.process.is_retiring:
            worker.leave()
        if inbox.exit_code is not None:
            self._on_exit(worker, inbox.exit_code, worker.cause_of_exit(inbox.exit_code), now)

    def _finish(self, worker: Worker, attempts: list[Attempt], now: float) -> None:
        errors_before = worker.run.errors
        for item, *_ in attempts if worker.cold_ids else ():
            if item.id in worker.cold_ids:
                worker.cold_ids.remove(item.id)
                self.health.on_cold_start(item, now)
        on_attempt: OnAttempt = partial(self.health.on_attempt, worker.run.id, now)
        if self._leaks.is_tracing(worker) or (self._scaling and self._scaling.has_grown(worker)):
            on_attempt = _lenient(on_attempt)
        self._store.finish(attempts, worker.run, now, on_attempt)
        self._throughput.errors += worker.run.errors - errors_before
        if self._scaling:
            self._scaling.count(attempts)
        if worker.run.errors > errors_before:
            worker.has_timed_out |= any(each.error and each.error.kind == 'timeout' for each in attempts)

    def _watch(self, worker: Worker, now: float) -> None:
        """Stop a worker that has no more work, or that takes too long to load, to answer or to exit."""
        timeout_secs, silence_secs = self._limits.item_timeout_secs, now - worker.heard_at
        if not self.has_work:
            worker.leave()
        if not worker.concurrency:
            self._watch_loading(worker, now)
        elif worker.is_leaving and not worker.items:
            is_hurried = worker.has_timed_out or worker.process.is_retiring
            worker.interrupt_at = min(worker.interrupt_at, now + (HURRIED_EXIT_SECS if is_hurried else EXIT_SECS))
        elif worker.kill_at == math.inf and silence_secs > silence_secs_max(
            timeout_secs, min(worker.concurrency, len(worker.items))
        ):
            worker.kill(timeout_error(timeout_secs, ', holding up its whole process'))
        if now >= worker.kill_at:
            worker.kill(None)
        elif now >= worker.interrupt_at and worker.kill_at == math.inf:
            is_expected = self.stop or worker.is_surplus or worker.has_timed_out or worker.process.has_setup
            if worker.concurrency and not is_expected:
                logger.warning(
                    f'A worker had not ended {EXIT_SECS} s after its last item, so its threads were cut off.'
                )
            worker.kill_at = now + (EXIT_SECS if worker.process.has_setup else HURRIED_EXIT_SECS)
            worker.process.interrupt()

    def _watch_loading(self, worker: Worker, now: float) -> None:
        secs_max = max(self._limits.item_timeout_secs, LOAD_SECS_MIN)
        if worker.is_leaving or now >= worker.run.began_at + secs_max:
            may_finish = worker.is_leaving and worker.process.has_setup  # Or else it could not tear down.
            worker.interrupt_at = min(worker.interrupt_at, now + EXIT_SECS * may_finish)
            worker.leave()
        if not self.has_loaded and now >= self._load_notice_at:
            self._load_notice_at = math.inf
            logger.warning(f'The worker is still being imported or set up. It is given up after {duration(secs_max)}.')

    # Ending

    def _on_exit(self, worker: Worker, exit_code: int, error: Error | None, now: float) -> None:
        """Take back the items of a worker that has ended. With an `error`, those in progress may be its cause."""
        run = worker.run
        self.workers.remove(worker)
        worker.is_leaving = True
        self._machine.end(run.name)
        if worker.process.teardown_error:
            self._store.facts.warnings['teardown'] = f'The teardown failed: {worker.process.teardown_error}.'
        if not worker.concurrency:
            self._on_failed_load(worker, error, now)
            return
        if self._scaling:
            self._scaling.on_end(worker)
        suspects = worker.in_progress() if error else []
        may_have_leaked = run.items and run.memory_mbytes <= self._memory.limit_mbytes
        if run.is_out_of_memory and (may_have_leaked if len(suspects) == 1 else self._memory.raise_limit(worker)):
            suspects = []  # More memory, or a new worker without the leaks of this one, may be all that they need.
        self._suspects.suspect(suspects)
        if error and len(suspects) == 1:
            self._finish(worker, [Attempt(worker.items.pop(suspects[0].id), [], error)], now)
        self._scheduler.release(list(worker.items.values()), run.id)
        run.status = 'FAILED' if error else 'ABORTED' if self.stop or worker.is_surplus else 'SUCCEEDED'
        run.secs, run.exit_code, run.reason = now - run.began_at, exit_code, error.message if error else ''
        self._store.save_run(run)
        self._failed_runs += bool(error)
        if error and self._failed_runs >= (self._limits.max_failed_runs or math.inf):
            failed = f'{count_of(self._failed_runs, "run")} failed, which is the limit of {setting("maxFailedRuns")}.'
            self.halt(Stop('failedRuns', failed), now)

    def _on_failed_load(self, worker: Worker, error: Error | None, now: float) -> None:
        """Continue with one worker less. The last one to fail stops the job."""
        if not self.has_work:
            return
        took = f'its import and setup took over {duration(worker.interrupt_at - worker.run.began_at)}'
        message = self._machine.load_error(worker.run.name, error or Error('timeout', took))
        if any(not each.is_leaving for each in self.workers):
            self._workers_wanted = sum(not each.is_leaving for each in self.workers)
            self._store.facts.warnings['load'] = f'Fewer workers ran than asked for, since one failed. {message}'
        elif not self.has_loaded:
            raise LoadError(message)
        else:
            self.halt(Stop('error', message), now)


def _lenient(on_attempt: OnAttempt) -> OnAttempt:
    """Wrap `on_attempt` for items that a trace or a concurrency trial may have failed: a first error uses no retry."""
    return lambda item, error: on_attempt(item, error) and bool(item.errors or not (error and error.may_be_outage))


def check_without_context(facts: Facts, *, has_params: bool) -> None:
    """Refuse a list, and warn of parameters, that only a function with a context could see."""
    if facts.needs_context:
        raise LoadError(unseen_request(facts.needs_context))
    if has_params:
        name = setting('workerInput')
        facts.warnings['params'] = f'{name} reaches only a function with a parameter named context, or its setup.'


def code_warning(path: str) -> str:
    return f'{PurePath(path).name} has changed since the job began. The earlier rows came from the old code, and stay.'
