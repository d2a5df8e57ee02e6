"""Starts the pool's worker inside an Actor."""

import itertools
import json
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import JobError
from ..machine.usage import WORKER_MEMORY_MBYTES, Usage
from ..pool.loop import wait_for_pipes
from ..runner.context import PROXIES_VARIABLE
from ..runner.errors import Error
from ..runner.process import Inbox, WorkerProcess
from ..runner.schema import Task
from .run_input import RunInput

LAST_LINES_SECS = 5
"""How long to wait for the log of a worker that has ended. A process that it has started may keep the pipe open."""


class _ProxiedProcess(WorkerProcess):
    """A worker that must not take items unless it can see the proxy."""

    def receive(self) -> Inbox:
        inbox = super().receive()
        if self.loaded and not self.loaded.takes_context:
            raise JobError(
                'The function cannot see proxyConfiguration, so its requests would not use the proxy. '
                'Give it a parameter named context and use context.proxy_url, or choose no proxy.'
            )
        return inbox


class ActorMachine:
    """Implements `RealMachine`. Workers print to the run's log, and the platform measures and limits their memory."""

    memory_mbytes = WORKER_MEMORY_MBYTES

    def __init__(self, task: Task, folder: Path, given: RunInput) -> None:
        self._task, self._folder, self._given = task, folder, given
        self._names = map(str, itertools.count(1))
        self._live: dict[str, WorkerProcess] = {}
        self._log_copiers: dict[str, threading.Thread] = {}

    def start(self) -> tuple[str, WorkerProcess]:
        name, (log, their_log), proxies = next(self._names), os.pipe(), self._given.proxies
        variables = {**os.environ, 'PYTHONUNBUFFERED': '1', PROXIES_VARIABLE: json.dumps(proxies)}
        self._live[name] = (_ProxiedProcess if proxies else WorkerProcess)(
            sys.executable, self._task, cwd=self._folder, env=variables, stdout=their_log, stderr=their_log
        )
        os.close(their_log)
        self._log_copiers[name] = threading.Thread(target=self._copy_log, args=[log], daemon=True)
        self._log_copiers[name].start()
        return name, self._live[name]

    def _copy_log(self, descriptor: int) -> None:
        with open(descriptor, encoding='utf-8', errors='replace') as log:
            for line in log:
                sys.stderr.write(self._given.mask.text(line))

    def measure(self, names: Sequence[str]) -> Mapping[str, Usage]:  # noqa: ARG002
        return {}

    def end(self, name: str) -> None:
        self._live.pop(name).reap()
        self._log_copiers.pop(name).join(LAST_LINES_SECS)

    def load_error(self, name: str, error: Error) -> str:  # noqa: ARG002
        names = ' with '.join(filter(None, (self._task['function'], self._task.get('setup'))))
        return f'{names} cannot be loaded: {error.message}.'

    def wait(self, secs: float) -> None:
        wait_for_pipes(self._live.values(), (), secs)

    def close(self) -> None:
        for name in list(self._live):
            self.end(name)
