"""Drives a pool of real processes by the clock."""

import select
import threading
import time
from collections.abc import Callable, Collection, Iterable
from typing import Protocol

from .. import clock
from ..errors import Stop
from ..runner.process import WorkerProcess
from ..store.work_queue import COMMIT_SECS, WorkQueue
from .pool import Pool
from .worker import Machine


class RealMachine(Machine, Protocol):
    """A machine whose workers are processes."""

    def wait(self, secs: float) -> None:
        """Sleep until a worker has written or can take more, and for `secs` at most."""

    def close(self) -> None:
        """End the workers that are left."""


def run_pool(
    pool: Pool, store: WorkQueue, machine: RealMachine, stop_requested: threading.Event, on_commit: Callable[[], None]
) -> None:
    """Run the job to its end, or until a stop is requested. This call blocks."""
    try:
        while True:
            now = clock.now()
            if stop_requested.is_set():
                pool.halt(Stop('user', 'The job was stopped.'), now)
            wake_at = pool.step(now)
            if pool.has_ended or store.is_commit_due(now):
                pool.commit(now)
                on_commit()
            if pool.has_ended:
                return
            if secs := min(pool.gather_secs(), wake_at - clock.now()):
                time.sleep(max(0, secs))
            machine.wait(min(wake_at, store.facts.saved_at + COMMIT_SECS) - clock.now())
    finally:
        machine.close()


def wait_for_pipes(processes: Iterable[WorkerProcess], logs: Collection[int], secs: float) -> list[int]:
    """Sleep until a worker has written or can take more, or a log has data. Return the logs that have data."""
    poll = select.poll()
    for descriptor in logs:
        poll.register(descriptor, select.POLLIN)
    for process in processes:
        poll.register(process.output, select.POLLIN)
        if process.has_unsent:
            poll.register(process.input, select.POLLOUT)
    events = poll.poll(max(0, secs) * 1000)
    if events and all(event == select.POLLHUP for _, event in events):
        time.sleep(0.001)  # A process has closed a pipe, and has not ended yet.
    return [descriptor for descriptor, event in events if descriptor in logs and event & select.POLLIN]
