"""The one signal handler of a job, on Apify and on the command line. The Python API leaves signals to its caller."""

import asyncio
import signal
import sys
from contextlib import suppress


def stop_on_signals(stop_requested: asyncio.Event) -> None:
    """Make Ctrl-C, SIGTERM and SIGHUP stop the job gracefully. A second Ctrl-C or SIGTERM ends the process."""
    loop = asyncio.get_running_loop()

    def request_stop(number: int, _: object) -> None:
        if number in (signal.SIGINT, signal.SIGTERM):  # A closing terminal sends SIGHUP more than once.
            signal.signal(number, signal.SIG_DFL)
        with suppress(RuntimeError):  # The job has ended.
            loop.call_soon_threadsafe(stop_requested.set)

    signal.signal(signal.SIGINT, request_stop)
    signal.signal(signal.SIGTERM, request_stop)
    if sys.platform != 'win32' and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Not under nohup.
        signal.signal(signal.SIGHUP, request_stop)


def exit_on_sigterm() -> None:
    """Let SIGTERM end the process at once, so that the job's workers keep running."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
