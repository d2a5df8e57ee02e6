"""Unpacks a list's bytes, and holds them to the size limits."""

import gzip
import io
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import JobError
from .limits import CHUNK_BYTES, PACKING_RATIO_MAX, check_bytes, unpacked_bytes_max

Read = Callable[[], bytes]
"""Returns the next chunk, which is empty at the end."""

_HEAD_BYTES = 1024


def unpack(read: Read, source: str) -> tuple[bytes, io.BufferedIOBase]:
    """Return the first bytes of the content, and a stream of all of it."""
    packed = content = _Measured(read, source)
    for _ in range(2):  # A .gz file may have been compressed once more.
        if content.head.startswith(b'\x1f\x8b'):
            content = _Measured(
                partial(gzip.GzipFile(fileobj=io.BufferedReader(content)).read, CHUNK_BYTES), source, packed
            )
    return content.head, io.BufferedReader(content)


class _Measured(io.RawIOBase):
    """A stream that shows its first bytes beforehand, and ends with an error at a limit."""

    def __init__(self, read: Read, source: str, packed: '_Measured | None' = None) -> None:
        self._read, self._source, self._packed = read, source, packed
        self.size_bytes = 0
        start = b''
        while len(start) < _HEAD_BYTES and (chunk := self._next_chunk()):
            start += chunk
        self.head, self._unread = start[:_HEAD_BYTES], io.BytesIO(start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._unread.readinto(buffer):
            return count
        self._unread = io.BytesIO(self._next_chunk())
        return self._unread.readinto(buffer)

    def _next_chunk(self) -> bytes:
        try:
            chunk = self._read()
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise JobError(f'{self._source} is a gzip file that is damaged or cut short. Get it again.') from None
        self.size_bytes += len(chunk)
        check_bytes(self.size_bytes, self._source)
        if self._packed and self.size_bytes > unpacked_bytes_max(self._packed.size_bytes):
            raise JobError(f'{self._source} unpacks to more than {PACKING_RATIO_MAX} times its size. Unpack it first.')
        return chunk
