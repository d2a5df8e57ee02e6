"""The parent process of one run: `python -P keeper.py COMMAND...`.

It runs the command, copies its output to stdout as log lines, and exits with its exit code once every process that
the command started is gone. The end of stdin tells it to kill them all. The platform holds the other end of stdin, so
an abort and the platform's death look the same from here.

There is one for each run, so it imports little, and nothing from its package.
"""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime
from typing import IO

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_KILL_ROUNDS_MAX = 50
_LINE_BYTES_MAX = 1024 * 1024
_SECRET_VARIABLES = ('APIFY_TOKEN', 'APIFY_PROXY_PASSWORD')
_TERMINAL_CODE = re.compile(r'\x1b\[[0-9;?]*[A-Za-z]')


def log_line(text: str) -> bytes:
    """A line in the form of Apify's logs, which the clients split at the time."""
    now = datetime.now(UTC).isoformat(timespec='milliseconds').replace('+00:00', 'Z')
    return f'{now} {text}\n'.encode(errors='replace')


def shell_exit_code(code: int) -> int:
    """Death by a signal as a shell or a container reports it: 137 for SIGKILL."""
    return code if code >= 0 else 128 - code


def main(command: list[str]) -> int:
    if sys.platform == 'linux':
        # A process that detaches, as a browser does, becomes our child when its parent dies instead of init's.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        worker = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)  # noqa: S603
    except OSError as error:
        os.write(1, log_line(f'ACTOR: Cannot start {command[0]}: {error.strerror}.'))
        return 127

    told_to_stop = threading.Event()
    copier = threading.Thread(target=_copy_log, args=[worker.stdout], daemon=True)
    copier.start()
    threading.Thread(target=_kill_at_end_of_stdin, args=[told_to_stop], daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: _kill_descendants())

    code = _wait(worker)
    for _ in range(_KILL_ROUNDS_MAX):  # A process can start another while it is being killed.
        if not (killed := _kill_descendants()):
            break
        psutil.wait_procs(killed, timeout=0.1)
    copier.join(timeout=5)
    if told_to_stop.is_set() and sys.platform != 'win32':
        os.killpg(os.getpid(), signal.SIGKILL)  # Where orphans are not adopted, the group still holds most of them.
    return shell_exit_code(code)


def _wait(worker: subprocess.Popen[bytes]) -> int:
    if sys.platform == 'linux':
        while (ended := os.wait())[0] != worker.pid:
            pass  # An adopted process, which would otherwise stay a zombie.
        worker.returncode = os.waitstatus_to_exitcode(ended[1])
    return worker.wait()


def _copy_log(output: IO[bytes]) -> None:
    secrets = [secret for name in _SECRET_VARIABLES if (secret := os.environ.get(name))]
    while line := output.readline(_LINE_BYTES_MAX):
        text = _TERMINAL_CODE.sub('', line.decode(errors='replace')).rstrip('\r\n')
        for secret in secrets:
            text = text.replace(secret, '*********')
        with contextlib.suppress(OSError):  # Even with a full disk the pipe must drain, or the worker would hang.
            os.write(1, log_line(text))


def _kill_at_end_of_stdin(told_to_stop: threading.Event) -> None:
    os.read(0, 1)
    told_to_stop.set()
    _kill_descendants()


def _kill_descendants() -> list[psutil.Process]:
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with contextlib.suppress(psutil.Error):
            process.kill()
    return descendants


if __name__ == '__main__':
    sys.exit(main(sys.argv[1:]))
