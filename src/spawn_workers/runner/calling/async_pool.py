"""Calls an async function for several items at once, in asyncio tasks."""

from __future__ import annotations

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Iterator
from types import FrameType
from typing import Any

from ..loading import Interrupted, raise_interrupted, user_line
from ..messages import INTERRUPT
from .calls import WATCH_SECS, Calls, Pipes
from .resources import awaited

CANCEL_SECS = 1
"""After an interrupt, the items get this long to clean up before the teardown."""

_thread = threading.local()


def run_in_tasks(calls: Calls, pipes: Pipes) -> None:
    """Run the items until their pipe is closed."""
    asyncio.run(_run(calls, pipes))


def wait_in_thread(result: Any) -> Any:
    """Await a result on this thread's own event loop, which is kept so that the user's clients stay usable."""
    _thread.loop = getattr(_thread, 'loop', None) or asyncio.new_event_loop()
    return _thread.loop.run_until_complete(_result_of(result))


async def _run(calls: Calls, pipes: Pipes) -> None:
    try:
        resource = calls.make_resource()
        value = resource and await awaited(resource.open())
    except (Interrupted, asyncio.CancelledError):
        raise
    except BaseException as error:  # noqa: BLE001 - whatever it is, it is the setup's error
        calls.fail_setup(error)
        return
    await _Tasks(calls, pipes, value).run()
    try:
        await awaited(resource and resource.close())
    except Exception as error:  # noqa: BLE001 - the user's teardown
        calls.fail_teardown(error)
    signal.signal(INTERRUPT, raise_interrupted)  # A task of the user's may never end.


class _Tasks:
    def __init__(self, calls: Calls, pipes: Pipes, resource: Any) -> None:
        self._calls, self._pipes, self._resource = calls, pipes, resource
        self._loop, self._has_ended = asyncio.get_running_loop(), asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        signal.signal(INTERRUPT, self._interrupt)
        self._calls.report_ready(self._calls.concurrency)
        self._pipes.on_grow = self._calls.report_ready
        self._loop.add_reader(self._pipes.incoming, self._read)
        self._watch()
        await self._has_ended.wait()
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=CANCEL_SECS)

    def _interrupt(self, *_: object) -> None:
        """End the items, and leave the loop running for the teardown."""
        self._calls.interrupt()
        self._loop.call_soon_threadsafe(self._has_ended.set)
        if not self._calls.has_setup or asyncio.current_task(self._loop) in self._tasks:  # An item may block the loop.
            raise Interrupted

    def _begin_items(self) -> None:
        calls, pipes, tasks = self._calls, self._pipes, self._tasks
        while len(tasks) < calls.concurrency and not (pipes.waiting.empty() or calls.is_interrupted):
            tasks.add(self._loop.create_task(self._work(pipes.waiting.get() or b'')))
        if pipes.is_closed and not tasks:
            self._has_ended.set()

    async def _work(self, line: bytes) -> None:
        if (calls := self._calls).is_interrupted:
            return
        call = calls.begin(line, task := asyncio.current_task(), self._resource)
        try:
            calls.finish(call, await _result_of(calls.call(call)))
        except BaseException as error:  # noqa: BLE001 - whatever it is, it is the item's error
            calls.fail(call, error)
        self._tasks.discard(task)
        self._begin_items()

    def _read(self) -> None:
        self._pipes.read()
        if self._pipes.is_closed:
            self._loop.remove_reader(self._pipes.incoming)
        self._begin_items()

    def _watch(self) -> None:
        self._loop.call_later(WATCH_SECS, self._watch)
        for task in self._calls.time_out(lambda task: user_line(_frames(task.get_coro()))):
            task.cancel()
            self._tasks.discard(task)  # The user's code may swallow the cancellation.
        self._begin_items()


async def _result_of(result: Any) -> Any:
    if not isinstance(result, AsyncIterator):
        result = await result
    return [row async for row in result] if isinstance(result, AsyncIterator) else result


def _frames(coroutine: Any) -> Iterator[tuple[FrameType, int]]:
    """Yield where a task waits, from the outside in."""
    while frame := getattr(coroutine, 'cr_frame', None):
        yield frame, frame.f_lineno
        coroutine = coroutine.cr_await
