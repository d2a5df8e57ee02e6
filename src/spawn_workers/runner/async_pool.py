"""Calls an async function for several items at once, in asyncio tasks."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from types import FrameType
from typing import Any, BinaryIO

from .calls import WATCH_SECS, CallTracker
from .loading import user_line

LINE_BYTES_MAX = 1 << 24

_thread = threading.local()


def run_in_tasks(calls: CallTracker, lines: BinaryIO, concurrency: int) -> None:
    """Run the items until their pipe is closed."""
    asyncio.run(_run(calls, lines, concurrency))


def wait_in_thread(result: Any) -> Any:
    """Await a result on this thread's own event loop, which is kept so that the user's clients stay usable."""
    _thread.loop = getattr(_thread, 'loop', None) or asyncio.new_event_loop()
    return _thread.loop.run_until_complete(_awaited(result))


async def _run(calls: CallTracker, lines: BinaryIO, concurrency: int) -> None:
    reader, slots, tasks = asyncio.StreamReader(LINE_BYTES_MAX), asyncio.Semaphore(concurrency), set()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), lines)

    async def work(line: bytes) -> None:
        place, name, call = calls.begin(line, asyncio.current_task())
        try:
            has_slot = calls.finish(place, name, await _awaited(call()))
        except BaseException as error:  # noqa: BLE001 - whatever it is, it is the item's reason
            has_slot = calls.fail(place, error)
        if has_slot:
            slots.release()

    async def watch() -> None:
        while True:
            await asyncio.sleep(WATCH_SECS)
            for task in calls.time_out(lambda task: user_line(_frames(task.get_coro()))):
                task.cancel()
                slots.release()  # The user's code may swallow the cancellation.

    tasks.add(asyncio.create_task(watch()))
    while await slots.acquire() and (line := await reader.readline()):
        tasks.add(task := asyncio.create_task(work(line)))
        task.add_done_callback(tasks.discard)


async def _awaited(result: Any) -> Any:
    if not isinstance(result, AsyncIterator):
        result = await result
    return [row async for row in result] if isinstance(result, AsyncIterator) else result


def _frames(coroutine: Any) -> Iterator[tuple[FrameType, int]]:
    """Yield where a task waits, from the outside in."""
    while frame := getattr(coroutine, 'cr_frame', None):
        yield frame, frame.f_lineno
        coroutine = coroutine.cr_await
