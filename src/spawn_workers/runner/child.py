"""The worker process, which runs the user's code. It ends as a script does: files are flushed, and threads finish."""

from __future__ import annotations

import atexit
import gc
import io
import json
import os
import signal
import threading
from contextlib import suppress

from .calls import Calls, Pipes
from .loading import Function, Interrupted, load
from .messages import INTERRUPT, LOADED
from .schema import Task
from .thread_pool import run_in_threads

COMMAND_GRACE_SECS = 5


def main(task: Task, incoming: str, outgoing: str) -> None:
    for descriptor in (incoming, outgoing):
        os.set_inheritable(int(descriptor), False)  # noqa: FBT003
    pipes, calls = Pipes(int(incoming), int(outgoing)), None

    def interrupt(*_: object) -> None:
        if calls:
            calls.in_progress.clear()  # Whatever they return or raise now is no outcome.
        raise Interrupted

    signal.signal(INTERRUPT, interrupt)
    atexit.register(_flush_if_stuck)  # It is the first, so it runs after the user's own.
    function = None if 'each' in task else load(task)
    pipes.report_imports()
    pipes.write(b'%s\t%d' % (LOADED, bool(function and function.is_async)))
    while pipes.waiting.empty():
        pipes.read()
        if pipes.is_closed:
            return
    concurrency, timeout_secs, field = json.loads(pipes.waiting.get() or b'')
    function = function or _command(task['each'], timeout_secs)
    calls = Calls(function, pipes, field, timeout_secs)
    try:
        if function.is_async:
            from .async_pool import run_in_tasks  # noqa: PLC0415 - asyncio is slow to import

            run_in_tasks(calls, pipes, concurrency)
        else:
            run_in_threads(calls, pipes, concurrency)
    finally:
        signal.signal(INTERRUPT, lambda *_: _flush_files_and_exit())  # A thread of the user's may never end.
        calls = None


def _command(text: str, timeout_secs: float) -> Function:
    from .commands import Command  # noqa: PLC0415 - a function needs none of its imports

    return Function(Command(text, timeout_secs).run, grace_secs=COMMAND_GRACE_SECS)


def _flush_if_stuck() -> None:
    if any(thread.daemon for thread in threading.enumerate()):  # Python closes no file that those can reach.
        _flush_files()


def _flush_files() -> None:
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(Exception):
                if each.writable():
                    each.flush()


def _flush_files_and_exit() -> None:
    _flush_files()
    raise Interrupted
