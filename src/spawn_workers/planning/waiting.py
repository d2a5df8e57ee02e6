"""Waits for the slow steps that come before a job, such as a download, so that the user can still stop it."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from ..errors import AbortedError

P = ParamSpec('P')
T = TypeVar('T')


async def unless_stopped(stop_requested: asyncio.Event, step: Awaitable[T]) -> T:
    """Return the step's result, or give the step up when the user asks to stop."""
    task, stop = asyncio.ensure_future(step), asyncio.create_task(stop_requested.wait())
    try:
        await asyncio.wait([task, stop], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stop.cancel()
        was_running = task.cancel()
    if was_running:
        raise AbortedError('The job was aborted before any worker had started.')
    return task.result()


class DaemonThreads(ThreadPoolExecutor):
    """Runs each call in a thread that nothing waits for, so that a stalled download cannot hold up the job's end."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def call() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:  # noqa: BLE001 - the caller gets it
                future.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        return future
