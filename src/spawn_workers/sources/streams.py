"""Unpacks a list's bytes, and holds them to the size limits."""

import gzip
import io
import zlib
from typing import Any

from ..errors import JobError
from .limits import PACKING_RATIO_MAX, check_bytes, unpacked_bytes_max

_HEAD_BYTES = 1024
_GZIP_LAYERS_MAX = 2  # A server may compress a .gz file once more.


def unpack(stream: io.BufferedIOBase, source: str) -> tuple[bytes, io.BufferedIOBase]:
    """Return the first bytes of the content, and a stream of all of it."""
    packed = content = _Measured(stream, source)
    for _ in range(_GZIP_LAYERS_MAX):
        if content.head.startswith(b'\x1f\x8b'):
            content = _Measured(gzip.GzipFile(fileobj=content), source, packed)
    return content.head, io.BufferedReader(content)


class _Measured(io.RawIOBase):
    """A stream that shows its first bytes beforehand, and ends with an error at a limit."""

    def __init__(self, stream: io.BufferedIOBase, source: str, packed: '_Measured | None' = None) -> None:
        self._stream = stream
        self._source = source
        self._packed = packed
        self.size_bytes = 0
        head = bytearray(_HEAD_BYTES)
        self.head = bytes(head[: self._fill(head)])
        self._unread = io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._unread.readinto(buffer) or self._fill(buffer)

    def _fill(self, buffer: Any) -> int:
        try:
            count = self._stream.readinto(buffer)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise JobError(f'{self._source} is a gzip file that is damaged or cut short. Get it again.') from None
        self.size_bytes += count
        check_bytes(self.size_bytes, self._source)
        if self._packed and self.size_bytes > unpacked_bytes_max(self._packed.size_bytes):
            raise JobError(
                f'{self._source} unpacks to more than {PACKING_RATIO_MAX} times its size. '
                'If it is a real list, unpack it first.'
            )
        return count
