"""Starts the pool's worker inside an Actor."""

import itertools
import sys
from collections.abc import Mapping, Sequence

from ..pool.loop import wait_for_pipes
from ..runner.errors import Error
from ..runner.process import WorkerProcess
from ..runner.schema import Task
from ..usage import WORKER_MEMORY_MBYTES, Usage


class ActorMachine:
    """Implements `RealMachine`. Workers print to the run's log, and the platform measures and limits their memory."""

    memory_mbytes = WORKER_MEMORY_MBYTES

    def __init__(self, task: Task) -> None:
        self._task, self._names = task, map(str, itertools.count(1))
        self._live: dict[str, WorkerProcess] = {}

    def start(self) -> tuple[str, WorkerProcess]:
        name = next(self._names)
        self._live[name] = WorkerProcess(sys.executable, self._task)
        return name, self._live[name]

    def measure(self, names: Sequence[str]) -> Mapping[str, Usage]:  # noqa: ARG002
        return {}

    def end(self, name: str) -> None:
        self._live.pop(name).reap()

    def load_error(self, name: str, error: Error) -> str:  # noqa: ARG002
        return f'{self._task["function"]} cannot be loaded: {error.message}.'

    def wait(self, secs: float) -> None:
        wait_for_pipes(self._live.values(), (), secs)

    def close(self) -> None:
        for name in list(self._live):
            self.end(name)
