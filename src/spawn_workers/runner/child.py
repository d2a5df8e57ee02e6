"""The worker process, which runs the user's code and exits as a script does: files are flushed, and threads finish."""

from __future__ import annotations

import atexit
import gc
import io
import json
import os
import signal
import threading
from contextlib import suppress

from .calling.calls import Calls, Pipes
from .calling.thread_pool import run_in_threads
from .loading import Function, Interrupted, load, raise_interrupted
from .messages import INTERRUPT
from .schema import Options, Task

COMMAND_GRACE_SECS = 5


def main(task: Task, incoming: str, outgoing: str) -> None:
    for descriptor in (incoming, outgoing):
        os.set_inheritable(int(descriptor), False)  # noqa: FBT003
    pipes = Pipes(int(incoming), int(outgoing))
    signal.signal(INTERRUPT, raise_interrupted)
    atexit.register(_flush_if_stuck)  # Registered first, so it runs after the user's own handlers.
    function = None if 'each' in task else load(task)
    while pipes.waiting.empty():
        pipes.read()
        if pipes.is_closed:
            return
    options = Options(*json.loads(pipes.waiting.get() or b''))
    calls = Calls(function or _command(task['each'], options.timeout_secs), pipes, options)
    try:
        if function and function.is_async:
            from .calling.async_pool import run_in_tasks  # noqa: PLC0415 - asyncio is slow to import

            run_in_tasks(calls, pipes)
        else:
            run_in_threads(calls, pipes)
    finally:
        signal.signal(INTERRUPT, lambda *_: _flush_files_and_exit())  # A thread of the user's may never end.
    if calls.has_failed_setup:
        _flush_files()
        os._exit(1)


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
