"""Waits for a condition instead of for a time."""

import asyncio
import inspect
import time

import psutil

_PATIENCE_SECS = 60


async def eventually(probe):
    """Call `probe`, which may be async, until it returns something true, and return that."""
    async with asyncio.timeout(_PATIENCE_SECS):
        while True:
            result = probe()
            if inspect.isawaitable(result):
                result = await result
            if result:
                return result
            await asyncio.sleep(0.05)


def wait_until(condition):
    """Do what `eventually` does, outside an event loop."""
    deadline = time.monotonic() + 2 * _PATIENCE_SECS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def alive(pids: list[int]) -> list[int]:
    """Those of the processes that still run. A zombie does not."""
    return [
        process.pid
        for process in psutil.process_iter(['status'])
        if process.pid in pids and process.info['status'] != psutil.STATUS_ZOMBIE
    ]
