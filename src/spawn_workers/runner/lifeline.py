"""Ties the life of other processes to that of this one."""

import fcntl
import os
import signal
import sys


class Lifeline:
    """Has Linux kill a process group when this process dies, however stuck the group is.

    A pipe signals the group when its last writer closes. The group's leader must inherit `descriptor`.
    """

    def __init__(self) -> None:
        reader, self._writer = os.pipe()
        self.descriptor = fcntl.fcntl(reader, fcntl.F_DUPFD_CLOEXEC, 20)  # Shell scripts reuse the low numbers.
        os.close(reader)

    def attach(self, group_id: int) -> None:
        if sys.platform == 'linux':
            fcntl.fcntl(self.descriptor, fcntl.F_SETOWN, -group_id)
            fcntl.fcntl(self.descriptor, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_ASYNC)

    def close(self) -> None:
        """Detach from the group, without killing it."""
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, 0)
        os.close(self.descriptor)
        os.close(self._writer)
