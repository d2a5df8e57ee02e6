"""Calls a plain function for one item at a time, or for several at once in threads."""

from __future__ import annotations

import gc
import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from types import FrameType
from typing import Any, Optional

from ..loading import Interrupted, user_line
from ..messages import INTERRUPT
from .calls import WATCH_SECS, Calls, Pipes
from .resources import Resource

STOP_THREADS_SECS = 1
"""A thread that is still in its item this long after an interrupt has its resource closed by the main thread."""
STUCK = 'a thread was stuck in its item, and its resource cannot be closed from another. What it had started was killed'


def run_in_threads(calls: Calls, pipes: Pipes) -> None:
    """Run the items until their pipe is closed.

    With a concurrency of 1, the items run in the main thread, as in a script: SQLite and `signal` need that.
    """
    threads = _Threads(calls, pipes)
    signal.signal(INTERRUPT, threads.interrupt)
    if calls.is_serial:
        watcher = _start(lambda: threads.watch(threads.retire))
        threads.work(lambda error: calls.report_ready(1) if error is None else threads.fail_setup(error))
        watcher.join()
        return
    try:
        pipes.on_grow = threads.grow
        threads.grow(calls.concurrency)
        threads.watch(threads.replace)
    finally:
        threads.close_resources()


class _WorkerThread(threading.Thread):
    """A daemon, since it may hang for ever. The threads that it starts are not daemons, so they finish as usual."""

    _is_running = False

    def run(self) -> None:
        self._is_running = True
        super().run()

    @property
    def daemon(self) -> bool:  # type: ignore[override]
        """The flag that a new thread inherits. By then Python has decided not to wait for this thread."""
        return not (self._is_running and threading.current_thread() is self)


class _Threads:
    def __init__(self, calls: Calls, pipes: Pipes) -> None:
        self._calls, self._pipes = calls, pipes
        self._workers: dict[int, threading.Thread] = {}
        self._has_ended = threading.Event()
        self._resources: dict[int, Resource] = {}
        """The open resources, by their thread's id. Whoever takes one out closes it."""
        self._closing: set[int] = set()
        self._ready_count = 0

    def grow(self, count: int) -> None:
        """Start threads until there are `count`. Only a failure among the first threads fails the worker's setup."""
        ready_before, errors, lock = self._ready_count, list[Optional[BaseException]](), threading.Lock()

        def on_ready(error: BaseException | None) -> None:
            if error is not None and not ready_before:
                self.fail_setup(error)
                return
            if error is not None:
                self._calls.fail_growth(error)
            with lock:
                errors.append(error)
                if ready_before + len(errors) == count:
                    self._ready_count = ready_before + errors.count(None)
                    self._calls.report_ready(self._ready_count)

        for _ in range(count - ready_before):
            self._start_worker(on_ready)

    def fail_setup(self, error: BaseException) -> None:
        self._calls.fail_setup(error)
        self._has_ended.set()

    def _start_worker(self, on_ready: Callable[[BaseException | None], None]) -> None:
        try:
            thread = _start(lambda: self.work(on_ready))
        except RuntimeError as error:  # The system allows no more threads.
            on_ready(error)
        else:
            self._workers[thread.ident or 0] = thread

    def work(self, on_ready: Callable[[BaseException | None], None]) -> None:
        """Set up, run items until there is none or one has timed out, and tear down."""
        thread_id, value = threading.get_ident(), None
        try:
            try:
                if resource := self._calls.make_resource():
                    value, self._resources[thread_id] = _wait_for(resource.open()), resource
            except Interrupted:
                raise
            except BaseException as error:  # noqa: BLE001 - whatever it is, it is the setup's error
                on_ready(error)
                return
            on_ready(None)
            self._run_items(thread_id, value)
        finally:
            self._close(thread_id)
            if threading.current_thread() is threading.main_thread():
                self._has_ended.set()

    def _run_items(self, thread_id: int, resource: Any) -> None:
        calls, waiting = self._calls, self._pipes.waiting
        while (line := waiting.get()) and not calls.is_interrupted:
            call = calls.begin(line, thread_id, resource)
            try:
                is_in_time = calls.finish(call, _wait_for(calls.call(call)))
            except Interrupted:
                raise
            except BaseException as error:  # noqa: BLE001 - whatever it is, it is the item's error
                is_in_time = calls.fail(call, error)
            if not is_in_time:
                return
        waiting.put(None)  # For the next thread.

    def _close(self, thread_id: int) -> None:
        self._closing.add(closer := threading.get_ident())
        try:
            if resource := self._resources.pop(thread_id, None):
                _wait_for(resource.close())
        except Exception as error:  # noqa: BLE001 - the user's teardown
            self._calls.fail_teardown(error, '' if closer == thread_id else STUCK)
        finally:
            self._closing.discard(closer)

    def interrupt(self, *_: object) -> None:
        """Drop the items in progress. A teardown is left to finish."""
        self._calls.interrupt()
        if not (self._calls.has_setup and threading.get_ident() in self._closing):
            raise Interrupted

    def close_resources(self) -> None:
        """Make sure that every thread's teardown has run: in that thread, unless it is stuck."""
        if not self._calls.has_setup:
            return
        signal.signal(INTERRUPT, lambda *_: None)
        self._calls.interrupt()
        self._pipes.waiting.put(None)
        busy = {id_: each for id_, each in self._workers.items() if each.is_alive() and id_ not in self._closing}
        for thread_id in busy:
            _end_thread(thread_id)
        deadline = time.monotonic() + STOP_THREADS_SECS
        while (self._resources or any(map(threading.Thread.is_alive, busy.values()))) and time.monotonic() < deadline:
            time.sleep(0.01)
        for thread_id in list(self._resources):
            self._close(thread_id)
        while self._closing:
            time.sleep(0.01)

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
        """Replace a thread that has timed out. If it has a resource, a new process does, once the others are done."""
        _end_thread(thread_id)
        del self._workers[thread_id]
        if self._calls.has_setup:
            self._pipes.retire()
        else:
            self._start_worker(lambda error: None if error is None else self._pipes.retire())

    def retire(self, thread_id: int) -> None:
        """End the process, since its main thread cannot be replaced."""
        self._pipes.retire()
        self._has_ended.set()
        signal.pthread_kill(thread_id, INTERRUPT)

    def _wait_for_workers(self) -> None:
        if self._calls.is_serial:  # The main thread does the work.
            self._has_ended.wait(WATCH_SECS)
        elif thread := next(filter(threading.Thread.is_alive, self._workers.values()), None):
            thread.join(WATCH_SECS)
        else:
            self._has_ended.set()


def _start(target: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        with suppress(Interrupted):
            target()

    thread = _WorkerThread(target=run, daemon=True)
    thread.start()
    return thread


def _end_thread(thread_id: int) -> None:
    """Make a thread leave its item as soon as it runs Python code again."""
    import ctypes  # noqa: PLC0415 - rarely needed

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), ctypes.py_object(Interrupted))


def _wait_for(result: Any) -> Any:
    """Return a result, awaiting it first if it came from a plain function that wraps an async one."""
    if isinstance(result, dict) or not isinstance(result, (Awaitable, AsyncIterator)):
        return result
    from .async_pool import wait_in_thread  # noqa: PLC0415 - asyncio is slow to import

    return wait_in_thread(result)


def _line_of(thread_id: int) -> tuple[str, int]:
    """Return where a thread waits. Playwright waits in a greenlet of its own, whose stack lacks the user's code."""
    for innermost in _innermost_frames(thread_id):
        stack = list(traceback.walk_stack(innermost))
        loops = (frame for frame, _ in stack if frame.f_code is _Threads._run_items.__code__)  # noqa: SLF001
        if any(frame.f_locals['thread_id'] == thread_id for frame in loops):
            return user_line(reversed(stack))
    return '', 0


def _innermost_frames(thread_id: int) -> Iterator[FrameType]:
    yield from filter(None, [sys._current_frames().get(thread_id)])  # noqa: SLF001
    if module := sys.modules.get('greenlet'):
        yield from filter(None, (each.gr_frame for each in gc.get_objects() if type(each) is module.greenlet))
