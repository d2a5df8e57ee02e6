"""The process that runs the user's code."""

from __future__ import annotations

import json
import os

from .calls import CallTracker
from .loading import load
from .messages import READY
from .schema import ASYNC_CONCURRENCY, Task
from .thread_pool import run_in_threads


def main(task: Task, options: str) -> None:
    items, results, concurrency, timeout_secs, field = json.loads(options)
    for descriptor in (items, results):
        os.set_inheritable(descriptor, False)  # noqa: FBT003
    function = load(task, timeout_secs)
    concurrency = concurrency or (ASYNC_CONCURRENCY if function.is_async else 1)
    calls = CallTracker(function, results, field, timeout_secs)
    calls.write(b'%s\t%d' % (READY, concurrency))
    lines = open(items, 'rb')  # noqa: PTH123, SIM115 - threads read it until the process ends
    if function.is_async:
        from .async_pool import run_in_tasks  # noqa: PLC0415 - asyncio is slow to import

        run_in_tasks(calls, lines, concurrency)
    else:
        run_in_threads(calls, lines, concurrency)
