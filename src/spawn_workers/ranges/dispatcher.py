"""Passes the coordinator's events to the core. No other code does."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .. import clock
from ..store.ids import Ids
from .core.events import AttemptEvent, Command, DeliveryEvent, DropDataset, Event, RunSeen, StartRun, Tick
from .core.rules import Rules
from .core.scheduler import Scheduler
from .core.state import State

LOG_ENTRIES_MAX = 2000


class LogEntry(NamedTuple):
    """An event or a start, with the items that it was about."""

    at: float
    ids: Ids | None
    text: str


class Dispatcher:
    """Passes events to the scheduler, wakes the coordinator's loop, and keeps a log of the latest."""

    def __init__(self, scheduler: Scheduler, drop_dataset: Callable[[str], None]) -> None:
        self.scheduler, self._drop_dataset = scheduler, drop_dataset
        self.changed = asyncio.Event()
        self._log = deque[LogEntry](maxlen=LOG_ENTRIES_MAX)

    @property
    def state(self) -> State:
        """The core's state, which the caller must not change."""
        return self.scheduler.state

    @property
    def rules(self) -> Rules:
        return self.scheduler.rules

    def tell(self, event: Event) -> list[Command]:
        """Pass an event to the core, and return its commands. A dataset to drop is queued for deletion at once."""
        now, ids = clock.now(), self._ids(event)
        commands = self.scheduler.handle(event, now)
        for command in commands:
            if isinstance(command, DropDataset):
                self._drop_dataset(command.dataset_id)
            elif isinstance(command, StartRun):
                self._log.append(LogEntry(now, command.ids, str(command)))
        if not isinstance(event, Tick):
            self.changed.set()
        if not isinstance(event, Tick | RunSeen):
            self._log.append(LogEntry(now, ids, f'{event} -> {commands}'))
        return commands

    def story(self, id_: int) -> Iterator[str]:
        """Yield what the log says about the job as a whole, and about one item."""
        return (f'{clock.iso(at)} {text}' for at, ids, text in self._log if ids is None or id_ in ids)

    def _ids(self, event: Event) -> Ids | None:
        if isinstance(event, AttemptEvent):
            return self.state.ranges[event.worker_id].ids
        return self.state.deliveries[event.run_id].ids if isinstance(event, DeliveryEvent) else None
