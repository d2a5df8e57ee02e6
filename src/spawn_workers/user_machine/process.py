"""What a job may do to the process that runs it: signals and limits."""

import asyncio
import signal
import sys
from contextlib import suppress

OPEN_FILES_WANTED = 10_240
PACKAGE = __name__.rsplit('.', 2)[0]
"""The name under which spawn-workers was imported, and of its logger. `apify run` puts `src.` before it."""


def stop_on_signals(stop_requested: asyncio.Event) -> None:
    """Make Ctrl-C, SIGTERM and SIGHUP stop the job in good order. A second Ctrl-C or SIGTERM ends the process."""
    loop = asyncio.get_running_loop()

    def ask(number: int, _: object) -> None:
        if number in (signal.SIGINT, signal.SIGTERM):  # A closing terminal sends SIGHUP more than once.
            signal.signal(number, signal.SIG_DFL)
        with suppress(RuntimeError):  # The job has ended.
            loop.call_soon_threadsafe(stop_requested.set)

    signal.signal(signal.SIGINT, ask)
    signal.signal(signal.SIGTERM, ask)
    if sys.platform != 'win32' and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup asks to go on.
        signal.signal(signal.SIGHUP, ask)


def allow_connections() -> None:
    """Raise the limit on open files. Each run needs connections of its own, and a shell may allow only 256."""
    if sys.platform != 'win32':
        import resource  # noqa: PLC0415

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES_WANTED if hard == resource.RLIM_INFINITY else min(OPEN_FILES_WANTED, hard)
        with suppress(ValueError):  # It is more than the system allows.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
