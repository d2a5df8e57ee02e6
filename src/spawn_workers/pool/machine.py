"""Starts, measures and ends a pool's workers on the user's machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..machine.processes import ProcessTable, kill_leftovers, machine_memory_mbytes
from ..machine.usage import Usage
from ..runner.errors import Error
from .launch import Launch, Started, load_error_message
from .loop import wait_for_pipes
from .worker import Process
from .worker_log import WorkerLog


class ThisMachine:
    """The `RealMachine` of a job that runs on the user's machine."""

    def __init__(self, launch: Launch, worker_name: str, logs: Path, files: Path, secrets: Sequence[str]) -> None:
        """`logs` and `files` are the folders for what the workers print, and for what Crawlee stores in them."""
        self._files, self._secrets = files, secrets
        self._launch, self._worker_name, self._logs = launch, worker_name, logs
        self._live: dict[str, Started] = {}
        self._logs_by_pipe: dict[int, WorkerLog] = {}
        self._ended_names: list[str] = []
        self._processes, self._held_bytes = ProcessTable(), dict[str, int]()
        logs.mkdir(parents=True, exist_ok=True)
        self.memory_mbytes = self._initial_mbytes = machine_memory_mbytes()

    def start(self) -> tuple[str, Process]:
        started = self._launch.take()
        self._live[started.name] = started
        self._logs_by_pipe[started.log] = WorkerLog(started.log, self._log_path(started.name), self._secrets)
        return started.name, started.process

    def measure(self, names: Sequence[str]) -> Mapping[str, Usage]:
        by_pid = self._processes.measure([self._live[name].process.pid for name in names], counts_roots=True)
        usages = {name: by_pid[pid] for name in names if (pid := self._live[name].process.pid) in by_pid}
        self._held_bytes |= {name: each.memory_bytes for name, each in usages.items()}
        now_mbytes = machine_memory_mbytes(sum(self._held_bytes.values()))  # Other programs may have grown.
        self.memory_mbytes = min(self._initial_mbytes, now_mbytes)
        return usages

    def end(self, name: str) -> None:
        started = self._live.pop(name)
        self._held_bytes.pop(name, None)
        if started.process.reap():  # A failed worker may leave children in other sessions, such as a browser.
            kill_leftovers([name])
        else:
            self._ended_names.append(name)
        if log := self._logs_by_pipe.pop(started.log, None):
            log.finish()
        started.close(self._files)

    def load_error(self, name: str, error: Error) -> str:
        printed = self._log_path(name).read_text(errors='replace')
        return load_error_message(self._worker_name, self._launch.python, printed, error)

    def close(self) -> None:
        for name in list(self._live):
            self.end(name)
        kill_leftovers(self._ended_names)

    def wait(self, secs: float) -> None:
        """Sleep until a worker has written or can take more, and copy what the workers have printed to their logs."""
        for pipe in wait_for_pipes((each.process for each in self._live.values()), self._logs_by_pipe, secs):
            self._logs_by_pipe[pipe].copy()

    def _log_path(self, name: str) -> Path:
        return self._logs / f'{name}.log'
