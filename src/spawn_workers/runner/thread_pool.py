"""Calls a plain function for one item at a time, or for several at once in threads."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, BinaryIO

from .calls import WATCH_SECS, CallTracker
from .loading import user_line
from .messages import RESTARTING


def run_in_threads(calls: CallTracker, lines: BinaryIO, concurrency: int) -> None:
    """Run the items until their pipe is closed.

    One at a time, they run in the main thread, as in a script: SQLite and `signal` need that.
    """
    threads = _Threads(calls, lines)
    if concurrency == 1:
        _start(lambda: threads.watch(threads.exit_process))
        threads.work()
        threads.has_ended.wait()  # After a timeout, the watcher is about to end the process.
    else:
        for _ in range(concurrency):
            _start(threads.work)
        threads.watch(threads.replace)


class _Threads:
    def __init__(self, calls: CallTracker, lines: BinaryIO) -> None:
        self._calls, self._lines, self._reading = calls, lines, threading.Lock()
        self.has_ended = threading.Event()

    def work(self) -> None:
        """Run one item after another, until there is none or one has timed out."""
        calls, is_in_time, thread_id = self._calls, True, threading.get_ident()
        while is_in_time:
            with self._reading:
                if not (line := self._lines.readline()):
                    self.has_ended.set()
                    return
            place, name, call = calls.begin(line, thread_id)
            try:
                is_in_time = calls.finish(place, name, _wait_for(call()))
            except BaseException as error:  # noqa: BLE001 - whatever it is, it is the item's reason
                is_in_time = calls.fail(place, error)

    def watch(self, on_timeout: Callable[[int], None]) -> None:
        while not self.has_ended.wait(WATCH_SECS):
            for thread_id in self._calls.time_out(_line_of):
                on_timeout(thread_id)

    def replace(self, thread_id: int) -> None:
        """Start a thread in place of one that timed out, which ends as soon as it runs Python code again."""
        import ctypes  # noqa: PLC0415 - rarely needed

        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), ctypes.py_object(SystemExit))
        _start(self.work)

    def exit_process(self, _thread_id: int) -> None:
        """Exit so that the supervisor starts a new child, since the main thread cannot be replaced."""
        self._calls.write(RESTARTING)
        os._exit(0)


def _start(target: Callable[[], None]) -> None:
    threading.Thread(target=target, daemon=True).start()


def _wait_for(result: Any) -> Any:
    """Return a result, awaiting it first if it came from a plain function that wraps an async one."""
    if isinstance(result, dict) or not isinstance(result, (Awaitable, AsyncIterator)):
        return result
    from .async_pool import wait_in_thread  # noqa: PLC0415 - asyncio is slow to import

    return wait_in_thread(result)


def _line_of(thread_id: int) -> str:
    frame = sys._current_frames().get(thread_id)  # noqa: SLF001
    return user_line(reversed(list(traceback.walk_stack(frame)))) if frame else ''
