"""Copies what a worker prints to a file, with the job's secrets masked."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

LOG_BYTES_MAX = 10_000_000
LOG_READ_BYTES = 1 << 16


class WorkerLog:
    """One worker's log file. Beyond `LOG_BYTES_MAX`, the start is dropped."""

    def __init__(self, pipe: int, path: Path, secrets: Sequence[str]) -> None:
        self._pipe, self._path, self._secrets = pipe, path, [os.fsencode(each) for each in secrets]
        self._held = b''
        """The end of the last read, if it may be the start of a secret."""
        path.touch()

    def copy(self) -> bool:
        """Append what has come through the pipe, and return whether there was any."""
        try:
            chunk = os.read(self._pipe, LOG_READ_BYTES)
        except BlockingIOError:
            return False
        text = self._held + chunk
        for secret in self._secrets:
            text = text.replace(secret, b'***')
        prefix_sizes = (size for each in self._secrets for size in range(len(each)) if text.endswith(each[:size]))
        cut = len(text) - max(prefix_sizes, default=0)
        self._append(text[:cut])
        self._held = text[cut:]
        return bool(chunk)

    def finish(self) -> None:
        """Copy the rest, once the worker has ended."""
        for _ in range(LOG_BYTES_MAX // LOG_READ_BYTES):
            if not self.copy():
                break
        self._append(self._held)

    def _append(self, text: bytes) -> None:
        # The store reports a full disk, and a log that was deleted must not stop the job.
        with suppress(OSError), self._path.open('a+b') as file:
            if file.tell() > LOG_BYTES_MAX:
                file.seek(-LOG_BYTES_MAX // 2, os.SEEK_END)
                text = b'The log grew too long, and its start was dropped.\n' + file.read().partition(b'\n')[2] + text
                file.truncate(0)
            file.write(text)
