"""The supervisor's side of a child process."""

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
from .messages import READY, RETIRING, ROW_SEPARATOR, timeout_reason
from .schema import ITEM_TIMEOUT_SECS, Task, command
from .storage import Result

READ_BYTES = 1 << 20
GATHER_SECS = 0.01
GATHER_FROM_ITEMS = 3
"""With so many items ahead of it, a child's results are left to gather, so that each does not wake this process."""
FREEZE_SHARE = 0.1
FREEZE_SECS_LEAST = 2
FREEZE_GRACE_SECS = 1
EXIT_SECS = 5

Refusal = tuple[Item, float, str]
"""An item that its host has refused, the seconds of pause that it has asked for, and the error."""


class Child:
    """A process that runs items. It begins them in the order in which it gets them, `concurrency` at a time."""

    def __init__(self, task: Task, given: dict[str, Any]) -> None:
        self.unfinished: dict[int, bytes] = {}
        self.concurrency = 0
        """0 until it has loaded the user's code."""
        self.death: str | None = None
        """Why it has died: '' if no item is to blame."""
        self._timeout_secs = given.get('itemTimeoutSecs') or ITEM_TIMEOUT_SECS
        self._unsent, self._unread, self._is_retiring = bytearray(), bytearray(), False
        (items, self._items), (self._results, results) = os.pipe(), os.pipe()
        options = [items, results, given.get('concurrency'), self._timeout_secs, given.get('itemField', 'url')]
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
        """Return what has come of items since the last call, waiting a little if nothing has."""
        has_died = self._process.poll() is not None
        chunk = os.read(self._results, READ_BYTES) if self._selector.select(0 if has_died else wait_secs) else None
        if chunk:
            self._heard_at = time.monotonic()
            if len(chunk) < 4096 and len(self.unfinished) > self.concurrency + GATHER_FROM_ITEMS:
                time.sleep(GATHER_SECS)
            return self._take(chunk)
        if has_died:
            self._end(_exit_reason(self._process.returncode))
        elif self.concurrency and time.monotonic() - self._heard_at > self._patience_secs():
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

    def _patience_secs(self) -> float:
        """Return for how long the child may be silent. Only an item that runs alone gets its whole time for that."""
        is_alone = min(self.concurrency, len(self.unfinished)) == 1
        shared_secs = min(max(FREEZE_SHARE * self._timeout_secs, FREEZE_SECS_LEAST), self._timeout_secs)
        return (self._timeout_secs if is_alone else shared_secs) + FREEZE_GRACE_SECS

    def _take(self, chunk: bytes) -> tuple[list[Result], list[Refusal]]:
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
            elif kind == RETIRING:
                self._is_retiring = True
        return results, refusals

    def _end(self, reason: str) -> None:
        self._kill()
        os.close(self._items)
        if not self.concurrency:
            sys.exit(self._process.returncode if self._process.returncode > 0 else 1)  # Its log has the traceback.
        self.death = '' if self._is_retiring else reason

    def _kill(self) -> None:
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._results)


def _exit_reason(code: int) -> str:
    how = f'exit code {code}' if code >= 0 else f'signal {-code}, {signal.strsignal(-code)}'
    return f'it ended its process ({how})'
