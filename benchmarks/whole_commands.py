"""Times whole commands, each in a folder of its own."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from multiprocessing import Process
from pathlib import Path
from statistics import median
from typing import NamedTuple

from aiohttp import web

ROUNDS = 3
PROGRAM = str(Path(sys.executable).with_name('spawn-workers'))
_TIMER = """
import resource, subprocess, sys, time
began = time.monotonic()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""
"""A new process inherits its parent's peak memory, so a small one in between does the measuring."""


class Figures(NamedTuple):
    """What a command took, over all its processes."""

    secs: float
    cpu_secs: float
    peak_mb: float
    """The peak of the command's largest process."""


@contextmanager
def serving(answer: Callable[[web.BaseRequest], Awaitable[web.Response]]) -> Iterator[str]:
    """Serve a site on loopback from a process of its own, and yield its address."""

    async def serve() -> None:
        await (runner := web.ServerRunner(web.Server(answer, access_log=None))).setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        await asyncio.Event().wait()

    with socket.create_server(('127.0.0.1', 0)) as listener:
        (server := Process(target=lambda: asyncio.run(serve()), daemon=True)).start()
        try:
            yield f'http://127.0.0.1:{listener.getsockname()[1]}'
        finally:
            server.kill()


def job(*flags: str) -> list[str]:
    return [PROGRAM, 'run', *flags, '--urls', 'urls.txt', '--out', 'out.jsonl']


def measure(command: list[str], files: Mapping[str, str], check: Callable[[Path], bool]) -> Figures:
    """Run a command beside some files. `check` says whether its `out.jsonl` is right."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        # An installed package has its bytecode, and no virtual environment but this one is to be used.
        variables = os.environ | {'PYTHONDONTWRITEBYTECODE': '', 'VIRTUAL_ENV': sys.prefix}
        output = subprocess.check_output([sys.executable, '-Sc', _TIMER, *command], cwd=folder, env=variables)
        assert check(Path(folder, 'out.jsonl')), command
    return Figures(*map(float, output.split()))


def compare(commands: list[list[str]], files: Mapping[str, str], check: Callable[[Path], bool]) -> list[Figures]:
    """Return each command's medians. The commands alternate, so that other load on the machine hits them all."""
    rounds = [[measure(command, files, check) for command in commands] for _ in range(ROUNDS)]
    return [Figures(*map(median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]
