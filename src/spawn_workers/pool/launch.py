"""Starts worker processes. This module imports little, so the first worker can start while the job still loads."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import JobError
from ..runner.errors import Error, crash_error
from ..runner.process import WorkerProcess
from ..runner.schema import RUN_ID_VARIABLE, SETUP_FAILED, Task

TRACEBACK_LINES = 40


class Started(NamedTuple):
    """A worker process that has been started."""

    name: str
    process: WorkerProcess
    log: int
    """The pipe with the worker's standard output and error."""
    storage: str
    """A private folder for Crawlee, so that workers share no queue and purge nothing of the user's."""

    def close(self, files: Path | None = None) -> None:
        """Close an ended worker's log pipe, and move what Crawlee has stored into `files`."""
        os.close(self.log)
        with suppress(FileNotFoundError):
            if files and os.listdir(self.storage):  # noqa: PTH208
                files.mkdir(exist_ok=True)
                shutil.move(self.storage, files / self.name)
            shutil.rmtree(self.storage)


class Launch:
    """How the workers of one job are started."""

    def __init__(self, python: str, task: Task, cwd: Path) -> None:
        self.python, self.task, self.cwd = python, task, cwd
        self._early: Started | None = None

    def starts_as(self, other: 'Launch') -> bool:
        return (self.python, self.task, self.cwd) == (other.python, other.task, other.cwd)

    def start_early(self) -> None:
        """Start the first worker before there is a pool to take it."""
        self._early = self._early or self._start()

    def take(self) -> Started:
        started, self._early = self._early or self._start(), None
        return started

    def close(self) -> None:
        """End a worker that no pool has taken."""
        if self._early:
            self._early.process.reap()
            self._early.close()
            self._early = None

    def _start(self) -> Started:
        name, (log, output) = os.urandom(8).hex(), os.pipe()
        # Python holds its output back in blocks when that goes to a pipe, and a kill would lose them.
        variables = os.environ | {'PYTHONUNBUFFERED': '1', 'PYTHONIOENCODING': 'utf-8', RUN_ID_VARIABLE: name}
        storage = tempfile.mkdtemp(prefix='spawn-workers-')  # The job may have no folder yet.
        variables |= dict.fromkeys(('CRAWLEE_STORAGE_DIR', 'APIFY_LOCAL_STORAGE_DIR'), storage)
        try:
            process = WorkerProcess(
                self.python,
                self.task,
                cwd=self.cwd,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        except OSError as error:
            os.close(log)
            shutil.rmtree(storage)
            raise broken_python(self.python, error) from None
        finally:
            os.close(output)
        os.set_blocking(log, False)
        return Started(name, process, log, storage)


def broken_python(python: str, error: OSError) -> JobError:
    return JobError(f'{python} does not run: {error.strerror}. Repair that virtual environment.')


def load_error_message(worker_name: str, python: str, printed: str, error: Error) -> str:
    """Say that the user's code cannot be loaded. Unless a traceback explains it, add how the process ended."""
    lines = printed.splitlines()[-TRACEBACK_LINES:]
    if not lines or error != crash_error(1):
        lines.append(f'{error.message[0].upper()}{error.message[1:]}.')
    if SETUP_FAILED in printed:
        return '\n'.join([f'{SETUP_FAILED[:-1]} for {worker_name}:', *(line for line in lines if line != SETUP_FAILED)])
    return '\n'.join([f'{worker_name} cannot be loaded by {python}:', *lines])
