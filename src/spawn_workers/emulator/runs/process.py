"""Starts a run's reaper process, reads its output, and makes sure that nothing of it is left."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from ...machine.processes import kill_leftovers
from ..actors.registry import Actor
from . import reaper

_DRAIN_SECS = 5


class RunProcess(asyncio.SubprocessProtocol):
    """A run's reaper process, with all of its descendants."""

    _transport: asyncio.SubprocessTransport

    def __init__(self, on_output: Callable[[int, bytes], None]) -> None:
        self._on_output = on_output
        self._exited, self._drained = asyncio.Event(), asyncio.Event()
        self._is_killed = False

    @classmethod
    async def start(
        cls, actor: Actor, environment: dict[str, str], stdin: Path | None, on_output: Callable[[int, bytes], None]
    ) -> Self:
        """Start the Actor. `on_output` gets a file descriptor and bytes. Only a command's stderr is separate."""
        process = cls(on_output)
        process._transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: process,
            *(sys.executable, '-P', reaper.__file__, str(stdin or os.devnull), *actor.command),
            cwd=actor.cwd,
            env=environment,
            stderr=subprocess.PIPE if actor.kind == 'command' else subprocess.STDOUT,
            start_new_session=True,  # Out of reach of the terminal's Ctrl-C, on which a crawler exits with 0.
        )
        return process

    @property
    def pid(self) -> int:
        return self._transport.get_pid()

    def kill(self) -> None:
        self._is_killed = True
        if stdin := self._transport.get_pipe_transport(0):
            stdin.close()

    async def wait(self, run_id: str) -> int:
        """Wait until the processes are gone and their output is read, and return the exit code."""
        await self._exited.wait()
        code = self._transport.get_returncode()
        assert code is not None
        if code < 0 and not self._is_killed:  # Something killed the reaper itself.
            if sys.platform != 'win32':
                with suppress(OSError):
                    os.killpg(self.pid, signal.SIGKILL)
            await asyncio.to_thread(kill_leftovers, [run_id])
        self.kill()
        with suppress(TimeoutError):  # A process that escaped may hold the pipes open.
            await asyncio.wait_for(self._drained.wait(), _DRAIN_SECS)
        self._transport.close()
        return reaper.shell_exit_code(code)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._on_output(fd, data)

    def process_exited(self) -> None:
        self._exited.set()

    def connection_lost(self, _exc: Exception | None) -> None:
        self._drained.set()
