"""Records the changes to a store, so that one whose disk is lost can be built again.

A change is the JSON `[statement, [parameters, ...]]`. The first makes the tables, so a log needs nothing else.
"""

import functools
import itertools
import json
import re
import sqlite3
from collections.abc import Iterable
from typing import Any

from ...errors import DamagedCheckpointError

ROWS_PER_CHANGE = 2000
_BYTES = '#bytes'
_CHANGE = re.compile(r'\s*(?:UPDATE|[A-Z ]+ INTO) (?:items|errors|runs|samples|skipped_rows|slowed_hosts|links)\b')
"""Matches the statements that are logged. The other tables can be rebuilt from these."""


class LoggingConnection(sqlite3.Connection):
    """Logs what goes through `execute` and `executemany`. What is only a cache goes through a `cursor`."""

    changes: list[bytes] | None = None
    """The changes that have not been stored yet, or None if the database's own file is durable."""

    def create(self, script: str) -> None:
        self.executescript(script)
        self._log(script, None)

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        if not _is_change(sql):
            return super().execute(sql, parameters)
        self._check_transaction()
        if (cursor := super().execute(sql, parameters)).rowcount:
            self._log(sql, [parameters])
        return cursor

    def executemany(self, sql: str, parameters: Iterable[Any], /) -> sqlite3.Cursor:
        if not _is_change(sql):
            return super().executemany(sql, parameters)
        self._check_transaction()
        cursor, rows = self.cursor(), iter(parameters)
        while batch := list(itertools.islice(rows, ROWS_PER_CHANGE)):
            cursor.executemany(sql, batch)
            self._log(sql, batch)
        return cursor

    def replay(self, changes: Iterable[tuple[str, list[Any] | None]]) -> None:
        """Apply changes that `parse` has read."""
        self.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # A log reaches no other file.
        for sql, rows in changes:
            try:
                self.executescript(f'{sql}; BEGIN') if rows is None else self.cursor().executemany(sql, rows)
            except sqlite3.DatabaseError as error:
                if getattr(error, 'sqlite_errorcode', 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                    raise
                raise DamagedCheckpointError(f"The job's log of changes is damaged: {error}.") from None

    def _check_transaction(self) -> None:
        if not self.in_transaction:  # A full disk has rolled it back, and this change alone must not last.
            raise sqlite3.OperationalError('an earlier write has failed')

    def _log(self, sql: str, rows: list[Any] | None) -> None:
        if self.changes is not None:
            self.changes.append(encode(sql, rows))


def encode(sql: str, rows: list[Any] | None) -> bytes:
    return _ENCODER.encode([sql, rows]).encode()


def parse(text: bytes) -> Any:
    """Read JSON that has changes in it."""
    return json.loads(text, object_hook=lambda each: each[_BYTES].encode('latin-1') if _BYTES in each else each)


@functools.lru_cache(maxsize=200)
def _is_change(sql: str) -> bool:
    return bool(_CHANGE.match(sql))


_ENCODER = json.JSONEncoder(separators=(',', ':'), default=lambda value: {_BYTES: value.decode('latin-1')})
