"""Starts a child process for the supervisor, sends it items, reads its results, and notices if it dies or freezes."""

from __future__ import annotations

import json
import os
import selectors
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from .backlog import Item
from .messages import READY, RESTARTING, ROW_SEPARATOR, timeout_reason
from .schema import ITEM_TIMEOUT_SECS, Task, command
from .storage import Result

READ_BYTES = 1 << 20
GATHER_SECS = 0.01
GATHER_FROM_ITEMS = 3
"""While a child has more items than this queued, its results are read in batches, to wake this process less often."""
FREEZE_SHARE = 0.1
FREEZE_SECS_MIN = 2
FREEZE_GRACE_SECS = 1
EXIT_SECS = 5

Refusal = tuple[Item, float, str]
"""An item that its host has refused, the seconds of pause that it has asked for, and the error."""


class Child:
    """A process that runs items. It begins them in the order in which it gets them, `concurrency` at a time."""

    def __init__(self, task: Task, run_input: dict[str, Any]) -> None:
        self.unfinished: dict[int, bytes] = {}
        self.concurrency = 0
        """0 until it has loaded the user's code."""
        self.exit_reason: str | None = None
        """Why it has died, or None while it lives. It is '' if no item is to blame."""
        self._timeout_secs = run_input.get('itemTimeoutSecs') or ITEM_TIMEOUT_SECS
        self._unsent, self._unread, self._is_restarting = bytearray(), bytearray(), False
        (items, self._items), (self._results, results) = os.pipe(), os.pipe()
        options = [items, results, run_input.get('concurrency'), self._timeout_secs, run_input.get('itemField', 'url')]
        self._process = subprocess.Popen(  # noqa: S603
            [*command(sys.executable, 'child', task), json.dumps(options)],
            pass_fds=(items, results),
            start_new_session=True,  # So that what it starts can be killed with it.
        )
        os.close(items)
        os.close(results)
        os.set_blocking(self._items, False)
        self._selector, self._heard_at = selectors.PollSelector(), time.monotonic()
        self._selector.register(self._results, selectors.EVENT_READ)

    def feed(self, items: list[Item]) -> None:
        """Add items, and write as much as the pipe takes."""
        self.unfinished.update(items)
        self._unsent += b''.join(b'%d\t%s\n' % item for item in items)
        if self._unsent:
            with suppress(BlockingIOError, BrokenPipeError):
                del self._unsent[: os.write(self._items, self._unsent)]

    def read(self, wait_secs: float) -> tuple[list[Result], list[Refusal]]:
        """Return the results and refusals since the last call, waiting up to `wait_secs` if there are none."""
        has_died = self._process.poll() is not None
        chunk = os.read(self._results, READ_BYTES) if self._selector.select(0 if has_died else wait_secs) else None
        if chunk:
            self._heard_at = time.monotonic()
            if len(chunk) < 4096 and len(self.unfinished) > self.concurrency + GATHER_FROM_ITEMS:
                time.sleep(GATHER_SECS)
            return self._parse(chunk)
        if has_died:
            self._end(_describe_exit(self._process.returncode))
        elif self.concurrency and time.monotonic() - self._heard_at > self._silence_secs_max():
            self._end(f'{timeout_reason(self._timeout_secs)}, holding up its whole process')
        elif chunk is not None:  # It has closed the pipe, and is about to end.
            time.sleep(GATHER_SECS)
        return [], []

    def close(self) -> None:
        """Let the child end by itself, so that the user's files are flushed and exit handlers run."""
        os.close(self._items)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_SECS)
        self._kill()

    def _silence_secs_max(self) -> float:
        """Return how long a silence means that the child is frozen. Only an item that runs alone gets its timeout."""
        is_alone = min(self.concurrency, len(self.unfinished)) == 1
        shared_secs = min(max(FREEZE_SHARE * self._timeout_secs, FREEZE_SECS_MIN), self._timeout_secs)
        return (self._timeout_secs if is_alone else shared_secs) + FREEZE_GRACE_SECS

    def _parse(self, chunk: bytes) -> tuple[list[Result], list[Refusal]]:
        self._unread += chunk
        if b'\n' not in chunk:
            return [], []
        *lines, self._unread[:] = bytes(self._unread).split(b'\n')
        results, refusals = [], []
        for line in lines:
            kind, _, rest = line.partition(b'\t')
            if kind.isdigit():
                receipt, _, rows = rest.partition(b'\t')
                item = self.unfinished.pop(place := int(kind))
                if receipt.startswith(b'['):
                    asked_secs, reason = json.loads(receipt)
                    refusals.append(((place, item), asked_secs, reason))
                else:
                    results.append(Result(place, receipt, rows.split(ROW_SEPARATOR) if rows else []))
            elif kind == READY:
                self.concurrency = int(rest)
            elif kind == RESTARTING:
                self._is_restarting = True
        return results, refusals

    def _end(self, reason: str) -> None:
        self._kill()
        os.close(self._items)
        if not self.concurrency:
            sys.exit(self._process.returncode if self._process.returncode > 0 else 1)  # Its log has the traceback.
        self.exit_reason = '' if self._is_restarting else reason

    def _kill(self) -> None:
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._results)


def _describe_exit(code: int) -> str:
    how = f'exit code {code}' if code >= 0 else f'signal {-code}, {signal.strsignal(-code)}'
    return f'it ended its process ({how})'
