"""Splits a process's output into lines, and writes them to the run's log file."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...apify_api.redaction import ESCAPES
from ..protocol import MEBIBYTE, ApiError, timestamp
from ..storages.disk import DiskGuard

LOG_BYTES_MAX = 10 * MEBIBYTE
LINE_BYTES_MAX = MEBIBYTE


class LineSplitter:
    """Collects a stream's chunks into whole lines. An unfinished line is cut off one byte past `bytes_max`."""

    def __init__(self, bytes_max: int) -> None:
        self._bytes_max = bytes_max
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        first, *others = chunk.split(b'\n')
        self._partial += first[: self._bytes_max + 1 - len(self._partial)]
        if not others:
            return []
        lines, self._partial = [bytes(self._partial), *others[:-1]], bytearray(others[-1])
        return lines

    def rest(self) -> list[bytes]:
        """Return the last line, if the stream ended without a line break."""
        return [bytes(self._partial)] if self._partial else []


class RunLog:
    """Writes a log in Apify's format, without secrets or terminal codes. When it is too long, old lines are dropped."""

    def __init__(self, path: Path, disk: DiskGuard, secrets: Iterable[str]) -> None:
        self.dropped_bytes = 0
        """How far the remaining lines have moved towards the start of the file because old ones were dropped."""

        self._path = path
        self._disk = disk
        self._secrets = list(secrets)

    def create(self) -> None:
        """Make the file, so that a link to it leads somewhere even if the run prints nothing."""
        self._path.touch()

    def write_message(self, message: str) -> None:
        """Write a message from the emulator, as opposed to the Actor's output."""
        self.write([f'ACTOR: {message}'.encode(errors='replace')])

    def write(self, lines: list[bytes]) -> None:
        if not lines or self._disk.failure:
            return
        text = b'\n'.join(line[:LINE_BYTES_MAX].rstrip(b'\r') for line in lines).decode(errors='replace')
        text = ESCAPES.sub('', text.replace('\r', '\n'))
        for secret in self._secrets:
            text = text.replace(secret, '*********')
        now = f'{timestamp()} '
        # A full disk is reported through the API, and a log that was deleted must not stop a run.
        with suppress(ApiError, OSError), self._disk.writing():
            self._append((now + text.replace('\n', f'\n{now}') + '\n').encode())

    def _append(self, data: bytes) -> None:
        with self._path.open('a+b') as file:
            if (size := file.tell() + len(data)) > LOG_BYTES_MAX:
                file.seek(min(size - LOG_BYTES_MAX // 2, file.tell()))
                kept = (file.read() + data)[-LOG_BYTES_MAX // 2 :].partition(b'\n')[2]
                data = f'{timestamp()} ACTOR: The log grew too long, and its start was dropped.\n'.encode() + kept
                self.dropped_bytes += size - len(data)
                file.truncate(0)
            file.write(data)
