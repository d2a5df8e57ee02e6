"""Holds rows on disk while they are put in another order."""

import tempfile
import weakref
from array import array
from collections.abc import Iterable

BLOCK_BYTES = 4096


class Spool:
    """Rows by their number, in a temporary file that goes when this object does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._ends = array('Q', [0])
        self._block_start, self._block = 0, b''
        """The block that was read last, which often has the next row too."""
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, number: int) -> bytes:
        start, stop = self._ends[number], self._ends[number + 1]
        if not self._block_start <= start < stop <= self._block_start + len(self._block):
            self._file.seek(start)
            self._block_start, self._block = start, self._file.read(max(stop - start, BLOCK_BYTES))
        return self._block[start - self._block_start : stop - self._block_start]

    @property
    def size_bytes(self) -> int:
        return self._ends[-1]

    def extend(self, rows: Iterable[bytes]) -> None:
        self._file.seek(self.size_bytes)
        body = bytearray()
        for row in rows:
            body += row
            self._ends.append(self._ends[-1] + len(row))
        while body:
            del body[: self._file.write(body)]
