"""Holds rows on disk while they are put in another order."""

import tempfile
import weakref
from array import array
from collections.abc import Iterable


class Spool:
    """Rows by their number, in a temporary file that goes when this object does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._ends = array('Q', [0])
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, number: int) -> bytes:
        self._file.seek(self._ends[number])
        return self._file.read(self._ends[number + 1] - self._ends[number])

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
