"""Runs a pool on this machine: real processes, their logs, and the loop that waits for them."""

import os
import select
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from .. import clock
from ..processes import Usage, kill_leftovers, machine_memory_mbytes, measure
from ..runner.errors import Error, crash_error
from ..store.store import COMMIT_SECS, Store
from .launch import Launch, Started
from .limits import Stop
from .pool import Pool
from .worker import Process

LOG_BYTES_MAX = 10_000_000
LOG_READ_BYTES = 1 << 16
TRACEBACK_LINES = 40


class ThisMachine:
    """It implements `Machine`."""

    def __init__(self, launch: Launch, worker_name: str, logs: Path, files: Path, secrets: Sequence[str]) -> None:
        """`logs` and `files` are the folders for what the workers print, and for what Crawlee stores in them."""
        self._files, self._secrets = files, [os.fsencode(each) for each in secrets]
        self._launch, self._worker_name, self._logs = launch, worker_name, logs
        self._live: dict[str, Started] = {}
        self._names: list[str] = []
        logs.mkdir(parents=True, exist_ok=True)

    @cached_property
    def memory_mbytes(self) -> int:
        return machine_memory_mbytes()

    def start(self) -> tuple[str, Process]:
        started = self._launch.take()
        self._live[started.name] = started
        self._log_path(started.name).touch()
        return started.name, started.process

    def measure(self, names: Sequence[str]) -> Mapping[str, Usage]:
        usages = measure([self._live[name].process.pid for name in names], counts_roots=True)
        return {name: usages[pid] for name in names if (pid := self._live[name].process.pid) in usages}

    def end(self, name: str) -> None:
        started = self._live.pop(name)
        if started.process.reap():  # What it has started in sessions of their own, such as a browser, is still there.
            kill_leftovers([name])
        else:
            self._names.append(name)
        for _ in range(LOG_BYTES_MAX // LOG_READ_BYTES):
            if not self._copy_log(started):
                break
        started.close(self._files)

    def load_error(self, name: str, error: Error) -> str:
        lines = self._log_path(name).read_text(errors='replace').splitlines()[-TRACEBACK_LINES:]
        said = (
            lines if lines and error == crash_error(1) else [*lines, f'{error.message[0].upper()}{error.message[1:]}.']
        )
        return '\n'.join([f'{self._worker_name} cannot be loaded by {self._launch.python}:', *said])

    def close(self) -> None:
        for name in list(self._live):
            self.end(name)
        kill_leftovers(self._names)

    def wait(self, secs: float) -> None:
        """Sleep until a worker has written or can take more, and copy what the workers have printed to their logs."""
        poll, logs = select.poll(), {}
        for started in self._live.values():
            process, logs[started.log] = started.process, started
            poll.register(process.output, select.POLLIN)
            poll.register(started.log, select.POLLIN)
            if process.has_unsent:
                poll.register(process.input, select.POLLOUT)
        events = poll.poll(max(0, secs) * 1000)
        for descriptor, event in events:
            if descriptor in logs and event & select.POLLIN:
                self._copy_log(logs[descriptor])
        if events and all(event == select.POLLHUP for _, event in events):
            time.sleep(0.001)  # A process has closed a pipe, and has not ended yet.

    def _log_path(self, name: str) -> Path:
        return self._logs / f'{name}.log'

    def _copy_log(self, started: Started) -> bool:
        """Append what a worker has printed to its log, and return whether there was any. A long log loses its start."""
        try:
            text = os.read(started.log, LOG_READ_BYTES)
        except BlockingIOError:
            return False
        for secret in self._secrets:
            text = text.replace(secret, b'***')
        try:
            with self._log_path(started.name).open('a+b') as file:
                if file.tell() > LOG_BYTES_MAX:
                    file.seek(-LOG_BYTES_MAX // 2, os.SEEK_END)
                    text = (
                        b'The log grew too long, and its start was dropped.\n' + file.read().partition(b'\n')[2] + text
                    )
                    file.truncate(0)
                file.write(text)
        except OSError:  # The store reports a full disk, and a log that was deleted must not stop the job.
            pass
        return bool(text)


def run_pool(
    pool: Pool, store: Store, machine: ThisMachine, stop_requested: threading.Event, on_commit: Callable[[], None]
) -> None:
    """Run the job to its end, or until it is asked to stop. It blocks."""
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
