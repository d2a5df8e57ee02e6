"""Calls an async function for several items at once, in asyncio tasks."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from types import FrameType
from typing import Any

from .calls import WATCH_SECS, Calls, Pipes
from .loading import Interrupted, user_line

_thread = threading.local()


def run_in_tasks(calls: Calls, pipes: Pipes, concurrency: int) -> None:
    """Run the items until their pipe is closed."""
    asyncio.run(_run(calls, pipes, concurrency))


def wait_in_thread(result: Any) -> Any:
    """Await a result on this thread's own event loop, which is kept so that the user's clients stay usable."""
    _thread.loop = getattr(_thread, 'loop', None) or asyncio.new_event_loop()
    return _thread.loop.run_until_complete(_awaited(result))


async def _run(calls: Calls, pipes: Pipes, concurrency: int) -> None:  # noqa: C901 - callbacks of one loop
    loop, has_ended = asyncio.get_running_loop(), asyncio.Event()
    tasks: set[asyncio.Task[None]] = set()

    def begin_items() -> None:
        while len(tasks) < concurrency and not (pipes.waiting.empty() or has_ended.is_set()):
            tasks.add(loop.create_task(work(pipes.waiting.get() or b'')))
        if pipes.is_closed and not tasks:
            has_ended.set()

    async def work(line: bytes) -> None:
        id_, name, data = calls.begin(line, task := asyncio.current_task())
        try:
            calls.finish(id_, name, await _awaited(calls.call(name, data)))
        except Interrupted:
            raise
        except BaseException as error:  # noqa: BLE001 - whatever it is, it is the item's error
            calls.fail(id_, error)
        tasks.discard(task)
        begin_items()

    def read() -> None:
        pipes.read()
        if pipes.is_closed:
            loop.remove_reader(pipes.incoming)
        begin_items()

    def watch() -> None:
        loop.call_later(WATCH_SECS, watch)
        for task in calls.time_out(lambda task: user_line(_frames(task.get_coro()))):
            task.cancel()
            tasks.discard(task)  # The user's code may swallow the cancellation.
        begin_items()

    loop.add_reader(pipes.incoming, read)
    watch()
    try:
        await has_ended.wait()
    finally:
        has_ended.set()  # After an interrupt, no further item may begin.


async def _awaited(result: Any) -> Any:
    if not isinstance(result, AsyncIterator):
        result = await result
    return [row async for row in result] if isinstance(result, AsyncIterator) else result


def _frames(coroutine: Any) -> Iterator[tuple[FrameType, int]]:
    """Yield where a task waits, from the outside in."""
    while frame := getattr(coroutine, 'cr_frame', None):
        yield frame, frame.f_lineno
        coroutine = coroutine.cr_await
