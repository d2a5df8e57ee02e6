"""What the pool knows of one worker, and what it needs of the machine on which workers run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ..machine.usage import Usage
from ..runner.errors import Error, crash_error
from ..runner.process import Inbox
from ..runner.schema import Loaded, Options
from ..store.records import Item, Run

AHEAD_SECS = 0.04
"""A worker is sent in advance as many items as it finishes in this time."""
AHEAD_MAX = 2000


class Process(Protocol):
    """The part of `WorkerProcess` that the pool uses. The simulation has one too."""

    loaded: Loaded | None
    is_retiring: bool
    is_growing: bool
    has_setup: bool
    new_files: dict[str, int]
    teardown_error: str

    def configure(self, options: Options) -> None: ...
    def send(self, items: Iterable[tuple[int, int, bytes]]) -> None: ...
    def receive(self) -> Inbox: ...
    def recall(self) -> None: ...
    def grow(self, concurrency: int) -> None: ...
    def trace(self) -> None: ...
    def stop_tracing(self) -> None: ...
    def close(self) -> None: ...
    def interrupt(self) -> None: ...
    def kill(self) -> None: ...


class Machine(Protocol):
    """Starts and measures worker processes, each of which is known by the name of its run."""

    @property
    def memory_mbytes(self) -> int:
        """How much all workers together may take."""

    def start(self) -> tuple[str, Process]: ...

    def measure(self, names: Sequence[str]) -> Mapping[str, Usage]: ...

    def end(self, name: str) -> None:
        """Clean up after a process that has ended."""

    def load_error(self, name: str, error: Error) -> str:
        """Return the message for a process that has ended without loading the user's code."""


@dataclass(eq=False)
class Worker:
    """A process, and the items that it has been sent and has not answered."""

    process: Process
    run: Run
    heard_at: float
    items: dict[int, Item] = field(default_factory=dict)
    """The unanswered items, in the order in which the worker begins them."""
    concurrency: int = 0
    """How many items the worker may have begun. 0 until it has loaded the user's code and run its setup."""
    slots: int = 0
    """How many items the pool wants in progress. While this is below `concurrency`, none is sent ahead."""
    ahead: int = 0
    """How many items to queue in the worker beyond its slots."""
    cold_ids: set[int] = field(default_factory=set)
    """The items that were sent before the worker had finished any."""
    is_recalled: bool = False
    is_leaving: bool = False
    """The worker gets no more items, and will exit."""
    is_surplus: bool = False
    """The worker exits because the machine is short of memory."""
    interrupt_at: float = math.inf
    kill_at: float = math.inf
    is_killed: bool = False
    killed_for: Error | None = None
    """If the pool has killed the worker: the error of which its items in progress are suspected."""
    has_timed_out: bool = False
    """An item has timed out, so one of the worker's threads or tasks may never end."""
    base_mb: float | None = None
    """The worker's memory after its first items."""
    last_mb: float = 0
    samples: list[tuple[int, dict[str, int]]] = field(default_factory=list)
    """The latest memory samples: the finished items, and the bytes of each process by its name."""
    is_paused: bool = False
    """The worker gets no items until a snapshot of its heap has been taken."""
    traced_until_items: float = 0
    rate_before_trace: float = 0
    trace_overhead_mb: float = 0
    _window: tuple[float, int] = (0, 0)

    @property
    def free(self) -> int:
        """How many items the worker could begin now. Negative if it has a queue."""
        return self.slots - len(self.items)

    @property
    def takes_items(self) -> bool:
        return bool(self.concurrency) and not self.is_leaving

    @property
    def counts_as_worker(self) -> bool:
        """Whether the worker counts towards `workerCount`. One that only has to exit does not, if it ever loaded."""
        return bool(self.items or not self.is_leaving or not self.concurrency)

    @property
    def is_slow(self) -> bool:
        """Whether the worker's queue is much longer than its present speed calls for."""
        return -self.free > 2 * self.ahead

    def in_progress(self) -> list[Item]:
        return list(self.items.values())[: self.concurrency]

    def set_slots(self, count: int) -> bool:
        """Use `count` slots as soon as the worker has them. Return False if it failed to make those last requested."""
        assert self.process.loaded
        ready = self.process.loaded.concurrency
        self.slots = min(count, ready)
        if count > self.concurrency == ready:
            self.concurrency = count
            self.samples.clear()  # More items at a time take more memory, which is no leak.
            self.process.grow(count)
        return ready == self.concurrency or self.process.is_growing

    def recall(self) -> None:
        if len(self.items) > self.concurrency and not self.is_recalled:
            self.is_recalled = True
            self.process.recall()

    def leave(self) -> None:
        """Let the worker finish the items that it has begun, and exit."""
        if not self.is_leaving:
            self.is_leaving = True
            self.recall()
            self.process.close()

    def kill(self, error: Error | None) -> None:
        if not self.is_killed:
            self.is_killed, self.is_leaving, self.killed_for = True, True, error
            self.process.kill()

    def cause_of_exit(self, exit_code: int) -> Error | None:
        """Return what has ended the process, or None if the exit was planned."""
        if self.is_killed:
            return self.killed_for
        is_planned = self.process.is_retiring or self.kill_at < math.inf or (self.is_leaving and not self.items)
        return None if is_planned else crash_error(exit_code)

    def update_ahead(self, now: float) -> None:
        """Estimate how many items to send ahead, so that the worker never waits for the pool. Only successes count."""
        since, done_before = self._window
        if (secs := now - since) >= AHEAD_SECS:
            done = self.run.items - self.run.errors
            self.ahead = min(int((done - done_before) * AHEAD_SECS / secs), AHEAD_MAX)
            self._window = now, done
