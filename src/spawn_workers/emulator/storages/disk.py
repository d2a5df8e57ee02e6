"""Detects a full disk, and from then on fails every write with the same error."""

import errno
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..protocol import ApiError

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite reports a quota or a limit on file size as an I/O error.
_SQLITE_NO_SPACE = ('SQLITE_FULL', 'SQLITE_IOERR')


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in _NO_SPACE
    return getattr(error, 'sqlite_errorname', '').startswith(_SQLITE_NO_SPACE)


def disk_full_message(path: Path) -> str:
    return f'The disk is full: nothing more can be written in {path}. Free some space, then run the same command again.'


class DiskGuard:
    """Remembers that the disk has been full, since a worker that lost a write must not continue and succeed."""

    def __init__(self, path: Path, on_full: Callable[[], None]) -> None:
        self.failure: str | None = None
        self._path = path
        self._on_full = on_full

    def check(self) -> None:
        """Raise `ApiError` if the disk has been full, with an HTTP status that no client retries."""
        if self.failure:
            raise ApiError(424, 'disk-full', self.failure) from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Turn an error in the block that means a full disk into `ApiError`."""
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if not is_disk_full(error):
                raise
            if not self.failure:
                self.failure = disk_full_message(self._path)
                self._on_full()
            self.check()
