"""The runner's main process. It feeds the items to a child, which runs the user's code, and outlives that child."""

from __future__ import annotations

import itertools
import json
import os
import selectors
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .messages import READY, RETIRING, ROW_SEPARATOR, log_error, timeout_reason
from .schema import ITEM_TIMEOUT_SECS, Task, command
from .storage import Api, ApiError, Output, Result

SUSPECT_GROUPS = 8
"""The items that a child had in hand when it died are tried again in so many groups, one group at a time."""
FEED_ITEMS = 500
READ_BYTES = 1 << 20
GATHER_SECS = 0.002
"""A pause after a small read, so that quick items do not wake this process one by one."""
POLL_SECS = 0.02
FREEZE_SHARE = 0.1
FREEZE_SECS_LEAST = 2
FREEZE_GRACE_SECS = 1
EXIT_SECS = 5

Item = tuple[int, bytes]
"""A place in the range, and the item as the dataset has it."""


def main(task: Task) -> None:
    try:
        api = Api()
        given = api.run_input()
        wants_receipts, dataset_id = bool(given.get('wantsReceipts')), given['outputDatasetId']
        settled = api.settled_places(dataset_id) if wants_receipts else set()
        rows = () if given.get('emptyDataset') else api.items(given['inputDatasetId'], given['offset'], given['limit'])
        output = Output(api, dataset_id, wants_receipts=wants_receipts)
        try:
            supervise(
                task, given, (item for item in enumerate(rows) if item[1] != b'{}' and item[0] not in settled), output
            )
        finally:
            output.close()
    except ApiError as error:
        sys.exit(f'ERROR {error}')


def supervise(task: Task, given: dict[str, Any], items: Iterator[Item], output: Output) -> None:
    """Run all items. One that kills or freezes a child is found by running those that were in hand apart."""
    suspects: deque[list[Item]] = deque()
    unbegun: deque[Item] = deque()
    child = None
    while True:
        child = child or Child(task, given, output)
        is_rest = not suspects
        waiting = unbegun if is_rest else deque(suspects.popleft())
        reason = child.run(itertools.chain(_take_all(waiting), items if is_rest else ()))
        if reason is None and is_rest:
            child.close()
            return
        if reason is not None:
            sent, count = list(child.unfinished.items()), child.concurrency if reason else 0
            in_hand, child = sent[:count], None
            unbegun.extendleft(reversed([*sent[count:], *_take_all(waiting)]))
            if len(in_hand) == 1:
                log_error(in_hand[0][1].decode(errors='replace'), reason)
                output.add([Result(in_hand[0][0], json.dumps(reason).encode(), [])])
            elif in_hand:
                size = -(-len(in_hand) // SUSPECT_GROUPS)
                suspects.extend(in_hand[first : first + size] for first in range(0, len(in_hand), size))


def _take_all(items: deque[Item]) -> Iterator[Item]:
    while items:
        yield items.popleft()


class Child:
    """A process that runs items. It begins them in the order in which it gets them, `concurrency` at a time."""

    def __init__(self, task: Task, given: dict[str, Any], output: Output) -> None:
        self.unfinished: dict[int, bytes] = {}
        self.concurrency = 0
        """0 until it has loaded the user's code."""
        self._output, self._timeout_secs = output, given.get('itemTimeoutSecs') or ITEM_TIMEOUT_SECS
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

    def run(self, items: Iterator[Item]) -> str | None:
        """Run items. Return None once all are finished, or else why the child has died: '' if no item is to blame."""
        heard_at = time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(self._results, selectors.EVENT_READ)
            while True:
                self._feed(items)
                if not self.unfinished:
                    return None
                has_died = self._process.poll() is not None
                if selector.select(0 if has_died else POLL_SECS) and self._read():
                    heard_at = time.monotonic()
                elif has_died:
                    return self._end(_exit_reason(self._process.returncode))
                elif self.concurrency and time.monotonic() - heard_at > self._patience_secs():
                    return self._end(f'{timeout_reason(self._timeout_secs)}, holding up its whole process')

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

    def _feed(self, items: Iterator[Item]) -> None:
        """Write items until the pipe is full."""
        with suppress(BlockingIOError, BrokenPipeError):
            while self._unsent or (page := list(itertools.islice(items, FEED_ITEMS))):
                if not self._unsent:
                    self.unfinished.update(page)
                    self._unsent += b''.join(b'%d\t%s\n' % item for item in page)
                del self._unsent[: os.write(self._items, self._unsent)]

    def _read(self) -> bool:
        """Take what the child has written, and return whether there was any."""
        chunk = os.read(self._results, READ_BYTES)
        self._unread += chunk
        if b'\n' in chunk:
            *lines, rest = bytes(self._unread).split(b'\n')
            self._unread[:] = rest
            self._output.add([result for line in lines if (result := self._take(line))])
        if len(chunk) < 4096:
            time.sleep(GATHER_SECS)
        return bool(chunk)

    def _take(self, line: bytes) -> Result | None:
        kind, _, rest = line.partition(b'\t')
        if kind.isdigit():
            receipt, _, rows = rest.partition(b'\t')
            del self.unfinished[int(kind)]
            return Result(int(kind), receipt, rows.split(ROW_SEPARATOR) if rows else [])
        if kind == READY:
            self.concurrency = int(rest)
        self._is_retiring |= kind == RETIRING
        return None

    def _end(self, reason: str) -> str:
        self._kill()
        os.close(self._items)
        if not self.concurrency:
            sys.exit(self._process.returncode if self._process.returncode > 0 else 1)  # Its log has the traceback.
        return '' if self._is_retiring else reason

    def _kill(self) -> None:
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._results)


def _exit_reason(code: int) -> str:
    how = f'exit code {code}' if code >= 0 else f'signal {-code}, {signal.strsignal(-code)}'
    return f'it ended its process ({how})'
