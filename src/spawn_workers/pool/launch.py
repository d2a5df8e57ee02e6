"""Starts worker processes. It imports little, so that the first can load the user's code while the job loads itself."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from ..errors import JobError
from ..runner.process import WorkerProcess
from ..runner.schema import RUN_ID_VARIABLE, Task


class Started(NamedTuple):
    """A worker process that has been started."""

    name: str
    process: WorkerProcess
    log: int
    """The pipe with its standard output and error."""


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
            os.close(self._early.log)
            self._early = None

    def _start(self) -> Started:
        name, (log, output) = os.urandom(8).hex(), os.pipe()
        # Python holds its output back in blocks when that goes to a pipe, and a kill would lose them.
        variables = os.environ | {'PYTHONUNBUFFERED': '1', 'PYTHONIOENCODING': 'utf-8', RUN_ID_VARIABLE: name}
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
            raise JobError(f'{self.python} does not run: {error.strerror}. Mend that virtual environment.') from None
        finally:
            os.close(output)
        os.set_blocking(log, False)
        return Started(name, process, log)
