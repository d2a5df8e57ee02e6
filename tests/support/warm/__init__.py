"""Runs the command line in a fork of a process that has imported it already. The imports are most of a small job.

The fork has the streams, the folder and the environment of a small client, which ends as the fork has ended. The fork
is not the client's child and gets none of its signals, but it is killed if the client dies.
"""

import json
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class WarmProcess:
    folder: Path
    """It has a `spawn-workers` that runs in a fork, and so can go on PATH."""

    def command(self, constants: dict) -> list[str]:
        """What takes the place of `spawn-workers`. The fork first sets `constants`, by their dotted names."""
        client = sys.executable, '-I', '-S', _HERE / 'client.py'
        return [*map(str, client), str(self.folder / 'socket'), json.dumps(constants)]


@contextmanager
def warm_up():
    # pytest's own folders can be too long for the name of a socket.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        warm = WarmProcess(Path(folder))
        (program := warm.folder / 'spawn-workers').write_text(f'#!/bin/sh\nexec {shlex.join(warm.command({}))} "$@"\n')
        program.chmod(0o755)
        listener.bind(str(warm.folder / 'socket'))
        listener.listen()
        command = [sys.executable, '-P', _HERE / 'server.py', str(listener.fileno())]
        pipes = dict.fromkeys(('stdin', 'stdout', 'stderr'), subprocess.PIPE)
        with subprocess.Popen(command, pass_fds=[listener.fileno()], text=True, **pipes) as server:
            listener.close()  # If the server dies, clients fail instead of waiting.
            yield warm
            _, errors = server.communicate()
            assert not errors, errors
