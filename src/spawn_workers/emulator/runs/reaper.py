"""The parent process of one run: `python -P reaper.py STDIN_FILE COMMAND...`.

The reaper runs the command, and exits with its exit code once every process that the command started is gone. When
its own stdin is closed, it kills them all. The emulator holds the other end of that pipe, so this happens both on an
abort and when the emulator dies.

Each run has its own reaper, so this module imports little, and nothing from its package.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_KILL_ROUNDS_MAX = 50


def shell_exit_code(code: int) -> int:
    """Return an exit code as a shell or a container reports it, such as 137 for a process killed by SIGKILL."""
    return code if code >= 0 else 128 - code


def main(stdin_file: str, command: list[str]) -> int:
    inherited = []
    if sys.platform == 'linux':
        # A process that detaches, as a browser does, becomes our child when its parent dies instead of init's.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        inherited.append(_kill_group_on_death())
    try:
        with open(stdin_file, 'rb') as stdin:  # noqa: PTH123
            worker = subprocess.Popen(command, stdin=stdin, pass_fds=inherited)  # noqa: S603
    except OSError as error:
        sys.stderr.write(f'ACTOR: Cannot start {command[0]}: {error.strerror}.\n')
        return 127

    stop_requested = threading.Event()
    threading.Thread(target=_kill_at_end_of_stdin, args=[stop_requested], daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: _kill_descendants())

    code = _wait(worker)
    for _ in range(_KILL_ROUNDS_MAX):  # A process can start another while it is being killed.
        if not (killed := _kill_descendants()):
            break
        psutil.wait_procs(killed, timeout=0.1)
    if stop_requested.is_set() and sys.platform != 'win32':
        os.killpg(os.getpid(), signal.SIGKILL)  # Where orphans are not adopted, the group still holds most of them.
    return shell_exit_code(code)


def _kill_group_on_death() -> int:
    """Have the kernel kill our process group when this process dies, and return the descriptor that does it.

    The descriptor is the reading end of a pipe that signals its owner when the last writer closes, and only this
    process can write. The worker must inherit it, since it works only while some process has it open.
    """
    import fcntl  # noqa: PLC0415 - Windows has none

    reader, _writer = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    return fcntl.fcntl(reader, fcntl.F_DUPFD, 100)  # Clear of the low numbers, which shell scripts reuse.


def _wait(worker: subprocess.Popen[bytes]) -> int:
    if sys.platform == 'linux':
        while (ended := os.wait())[0] != worker.pid:
            pass  # An adopted process, which would otherwise stay a zombie.
        worker.returncode = os.waitstatus_to_exitcode(ended[1])
    return worker.wait()


def _kill_at_end_of_stdin(stop_requested: threading.Event) -> None:
    os.read(0, 1)
    stop_requested.set()
    _kill_descendants()


def _kill_descendants() -> list[psutil.Process]:
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with contextlib.suppress(psutil.Error):
            process.kill()
    return descendants


if __name__ == '__main__':
    sys.exit(main(sys.argv[1], sys.argv[2:]))
