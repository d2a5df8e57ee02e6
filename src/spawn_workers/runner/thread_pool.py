"""Calls a plain function for one item at a time, or for several at once in threads."""

from __future__ import annotations

import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from .calls import WATCH_SECS, Calls, Pipes
from .loading import Interrupted, user_line
from .messages import INTERRUPT, RETIRING


def run_in_threads(calls: Calls, pipes: Pipes, concurrency: int) -> None:
    """Run the items until their pipe is closed.

    One at a time, they run in the main thread, as in a script: SQLite and `signal` need that.
    """
    threads = _Threads(calls, pipes)
    if concurrency == 1:
        watcher = _start(lambda: threads.watch(threads.retire))
        threads.work()
        watcher.join()
    else:
        for _ in range(concurrency):
            threads.start_worker()
        threads.watch(threads.replace)


class _WorkerThread(threading.Thread):
    """A daemon, since it may hang for ever. The threads that it starts are none, so they finish as in a script."""

    _is_running = False

    def run(self) -> None:
        self._is_running = True
        super().run()

    @property
    def daemon(self) -> bool:  # type: ignore[override]
        """What a new thread inherits from this one. Python has decided by then not to wait for this one."""
        return not (self._is_running and threading.current_thread() is self)


class _Threads:
    def __init__(self, calls: Calls, pipes: Pipes) -> None:
        self._calls, self._pipes = calls, pipes
        self._workers: dict[int | None, threading.Thread] = {}
        self._has_ended = threading.Event()

    def start_worker(self) -> None:
        thread = _start(self.work)
        self._workers[thread.ident] = thread

    def work(self) -> None:
        """Run one item after another, until there is none or one has timed out."""
        calls, waiting, thread_id = self._calls, self._pipes.waiting, threading.get_ident()
        while line := waiting.get():
            id_, name, data = calls.begin(line, thread_id)
            try:
                is_in_time = calls.finish(id_, name, _wait_for(calls.call(name, data)))
            except Interrupted:
                raise
            except BaseException as error:  # noqa: BLE001 - whatever it is, it is the item's error
                is_in_time = calls.fail(id_, error)
            if not is_in_time:
                return
        waiting.put(None)  # For the next thread.
        if threading.current_thread() is threading.main_thread():
            self._has_ended.set()

    def watch(self, on_timeout: Callable[[int], None]) -> None:
        """Read the pipe and time items out, until the last one has ended."""
        poll, checked_at = select.poll(), time.monotonic()
        poll.register(self._pipes.incoming, select.POLLIN)
        while not self._has_ended.is_set():
            if self._pipes.is_closed:
                self._wait_for_workers()
            elif poll.poll(1000 * WATCH_SECS):
                self._pipes.read()
                if self._pipes.is_closed:
                    self._pipes.waiting.put(None)
            if time.monotonic() - checked_at >= WATCH_SECS:
                checked_at = time.monotonic()
                for thread_id in self._calls.time_out(_line_of):
                    on_timeout(thread_id)

    def replace(self, thread_id: int) -> None:
        """Start a thread in place of one that timed out, which ends as soon as it runs Python code again."""
        import ctypes  # noqa: PLC0415 - rarely needed

        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), ctypes.py_object(SystemExit))
        del self._workers[thread_id]
        self.start_worker()

    def retire(self, thread_id: int) -> None:
        """End the process, since its main thread cannot be replaced."""
        self._pipes.give_back()
        self._pipes.write(RETIRING)
        self._has_ended.set()
        signal.pthread_kill(thread_id, INTERRUPT)

    def _wait_for_workers(self) -> None:
        if not self._workers:  # The main thread does the work.
            self._has_ended.wait(WATCH_SECS)
        elif thread := next(filter(threading.Thread.is_alive, self._workers.values()), None):
            thread.join(WATCH_SECS)
        else:
            self._has_ended.set()


def _start(target: Callable[[], None]) -> threading.Thread:
    thread = _WorkerThread(target=target, daemon=True)
    thread.start()
    return thread


def _wait_for(result: Any) -> Any:
    """Return a result, awaiting it first if it came from a plain function that wraps an async one."""
    if isinstance(result, dict) or not isinstance(result, (Awaitable, AsyncIterator)):
        return result
    from .async_pool import wait_in_thread  # noqa: PLC0415 - asyncio is slow to import

    return wait_in_thread(result)


def _line_of(thread_id: int) -> tuple[str, int]:
    frame = sys._current_frames().get(thread_id)  # noqa: SLF001
    return user_line(reversed(list(traceback.walk_stack(frame)))) if frame else ('', 0)
