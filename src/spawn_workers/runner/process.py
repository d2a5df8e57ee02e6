"""A worker process as its parent sees it. No call but `reap` blocks."""

from __future__ import annotations

import fcntl
import json
import os
import signal
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Optional

from .errors import Error
from .lifeline import Lifeline
from .messages import (
    GROW,
    IMPORTED,
    INTERRUPT,
    LOADED,
    RECALL,
    RETIRING,
    RETURNED,
    ROW_SEPARATOR,
    SETTING_UP,
    STOP_TRACING,
    TEARDOWN_FAILED,
    TRACE,
)
from .schema import Allocations, Loaded, Options, Task, command

PIPE_BYTES = 1 << 18
FREEZE_SHARE = 0.1
FREEZE_SECS_MIN = 2
FREEZE_GRACE_SECS = 1

Outcome = tuple[int, list[bytes], Optional[Error]]
"""An item's id, its rows, and its error if it failed."""


class Inbox(NamedTuple):
    """What a worker has sent since the last `receive`."""

    outcomes: list[Outcome]
    returned: list[int] | None = None
    """The ids of the items that the worker has returned, if it has answered a recall."""
    is_responsive: bool = True
    exit_code: int | None = None
    """Set once the worker has exited and all its output has been read."""
    allocations: Allocations | None = None


def silence_secs_max(timeout_secs: float, items_in_progress: int) -> float:
    """Return how long a silence means that a worker is frozen. Only an item that runs alone gets its whole timeout."""
    shared_secs = min(max(FREEZE_SHARE * timeout_secs, FREEZE_SECS_MIN), timeout_secs)
    return (timeout_secs if items_in_progress <= 1 else shared_secs) + FREEZE_GRACE_SECS


class WorkerProcess:
    """A process that imports the user's code once, and runs the items that it is sent."""

    def __init__(self, python: str, task: Task, **popen_options: Any) -> None:
        self.loaded: Loaded | None = None
        self.is_retiring = self.is_growing = self.has_setup = False
        self.teardown_error = ''
        self.new_files: dict[str, int] = {}
        """A checksum of each of the user's own modules, by its path, until the parent clears it."""
        self._unsent, self._unread = bytearray(), bytearray()
        self._is_closing = False
        self._lifeline = Lifeline()
        (child_input, self.input), (self.output, child_output) = os.pipe(), os.pipe()
        """The pipes to and from the worker. Each is -1 once it is closed."""
        try:
            self._process = subprocess.Popen(  # noqa: S603
                [*command(python, 'child', task), str(child_input), str(child_output)],
                pass_fds=(child_input, child_output, self._lifeline.descriptor),
                start_new_session=True,  # Out of reach of Ctrl-C, and what it starts can be killed with it.
                **popen_options,
            )
        except OSError:
            self._close_pipes()
            raise
        finally:
            os.close(child_input)
            os.close(child_output)
        self.pid = self._process.pid
        self._lifeline.attach(self.pid)
        for descriptor in (self.input, self.output):
            os.set_blocking(descriptor, False)
            with suppress(AttributeError, OSError):  # Only Linux can, and only up to a limit for each user.
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def configure(self, options: Options) -> None:
        self._send(json.dumps(options).encode() + b'\n')

    def send(self, items: Iterable[tuple[int, int, bytes]]) -> None:
        """Send items, each as its id, the number of the attempt, and its request."""
        self._send(b''.join([b'%d\t%d\t%s\n' % item for item in items]))

    def recall(self) -> None:
        """Ask for the items that have not begun."""
        self._send(RECALL + b'\n')

    def grow(self, concurrency: int) -> None:
        """Ask the worker to run more items at a time. `loaded` says how many it can, once `is_growing` is False."""
        self.is_growing = True
        self._send(b'%s\t%d\n' % (GROW, concurrency))

    def trace(self) -> None:
        """Ask what the worker's heap has kept since the first such call."""
        self._send(TRACE + b'\n')

    def stop_tracing(self) -> None:
        self._send(STOP_TRACING + b'\n')

    def close(self) -> None:
        """Let the worker finish its items and end by itself."""
        self._is_closing = True
        self._send(b'')

    def interrupt(self) -> None:
        self._process.send_signal(INTERRUPT)

    def kill(self) -> None:
        """Kill the worker and its process group. What it has written can still be received."""
        if self.output >= 0:
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def reap(self) -> int:
        """Kill what is left of the worker's process group, and return the exit code."""
        if self.output >= 0:
            self.kill()
            self._close_pipes()
        return self._process.wait()

    def receive(self) -> Inbox:
        if self._unsent:
            self._send(b'')
        try:
            chunk = os.read(self.output, PIPE_BYTES)
        except BlockingIOError:
            chunk = b''
        if not chunk and self._process.poll() is not None:
            with suppress(BlockingIOError):  # It may have written a moment ago.
                chunk = os.read(self.output, PIPE_BYTES)
            if not chunk:
                return Inbox([], exit_code=self.reap())
        self._unread += chunk
        if b'\n' not in chunk:
            return Inbox([], is_responsive=bool(chunk))
        *lines, self._unread[:] = bytes(self._unread).split(b'\n')
        return self._parse(lines)

    def _parse(self, lines: list[bytes]) -> Inbox:
        outcomes: list[Outcome] = []
        returned: list[int] | None = None
        allocations = None
        for line in lines:
            kind, _, rest = line.partition(b'\t')
            if kind.isdigit():
                result, _, rows = rest.partition(b'\t')
                error = None if result.isdigit() else Error(*json.loads(result))
                outcomes.append((int(kind), rows.split(ROW_SEPARATOR) if rows else [], error))
            elif kind == RETURNED:
                returned = (returned or []) + json.loads(rest)
            elif kind == TRACE:
                allocations = Allocations(*json.loads(rest))
            elif kind == LOADED:
                self.loaded, self.is_growing = Loaded(*json.loads(rest)), False
            elif kind == IMPORTED:
                self.new_files.update(json.loads(rest))
            elif kind == RETIRING:
                self.is_retiring = True
            elif kind == SETTING_UP:
                self.has_setup = True
            elif kind == TEARDOWN_FAILED:
                self.teardown_error = json.loads(rest)
        return Inbox(outcomes, returned, allocations=allocations)

    def _send(self, data: bytes) -> None:
        if self.input < 0:
            return
        self._unsent += data
        try:
            del self._unsent[: os.write(self.input, self._unsent)]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent.clear()
        if self._is_closing and not self._unsent:
            os.close(self.input)
            self.input = -1

    def _close_pipes(self) -> None:
        self._lifeline.close()
        for descriptor in {self.input, self.output} - {-1}:
            os.close(descriptor)
        self.input = self.output = -1
