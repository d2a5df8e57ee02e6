"""Waits for the slow steps that come before a job, such as a download, so that the user can still stop it."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import ParamSpec, TypeVar

from .errors import AbortedError

P = ParamSpec('P')
T = TypeVar('T')


@asynccontextmanager
async def unless_stopped(stop_requested: asyncio.Event) -> AsyncIterator[None]:
    """Give up the block when the user asks to stop."""
    deadline = asyncio.timeout(None)

    async def expire() -> None:
        await stop_requested.wait()
        deadline.reschedule(0)

    try:
        async with deadline:
            watcher = asyncio.create_task(expire())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if deadline.expired():
            raise AbortedError('The job was aborted before any worker had started.') from None
        raise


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

        threading.Thread(target=contextvars.copy_context().run, args=[call], daemon=True).start()
        return future
