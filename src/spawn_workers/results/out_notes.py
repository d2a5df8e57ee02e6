"""The notes beside a result file, which say what the jobs that wrote it have finished."""

import hashlib
import itertools
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..apify_api.bodies import parse_object
from ..apify_api.runs import Json
from ..errors import JobError
from ..job_folder import file_digest
from ..text import short_path
from .formats.export import has_content

FORMAT_VERSION = 2
SORTED_KEYS_MAX = 100_000
"""Keys go in fastest in their order, and so many are sorted at a time."""
SUFFIX = '.spawn-workers'

_TABLES = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS writes (
    id INTEGER PRIMARY KEY, job TEXT, at REAL, digest TEXT, match_field TEXT, unexplained_rows INT
);
CREATE TABLE IF NOT EXISTS finished (item INTEGER PRIMARY KEY, write INTEGER);
CREATE TABLE IF NOT EXISTS open_links (item INTEGER PRIMARY KEY, depth INTEGER, request BLOB, write INTEGER);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
"""Makes new notes, or migrates those of format 1, which had no open links."""
_LAST_WRITE = """
SELECT id, match_field, CASE digest WHEN :digest THEN unexplained_rows END FROM writes
ORDER BY digest = :digest DESC, id DESC LIMIT 1
"""


LinkNote = tuple[int, int, bool, bytes | None]
"""A found link's key and depth, whether it was run, and its request if it is still open."""


def item_key(name: str) -> int:
    """Return a digest of an item's URL or text, which is all that the notes keep of a finished item."""
    digest = hashlib.blake2b(name.strip().encode(errors='surrogatepass'), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


class OutNotes:
    """The notes of one result, in an SQLite file. It implements `ResultNotes`.

    Each write of the result is noted with the digest that the result then has, before the result changes. So after a
    kill, or when a backup is put back, the digest tells which writes it has. If none fits, the notes are stale.
    """

    def __init__(self, result: Path) -> None:
        self._result, self._path = result, result.with_name(result.name + SUFFIX)
        self.match_field: str | None = None
        self.unexplained_rows: int | None = None
        self._last_write = 0
        self._db = self._open() if self._path.exists() else _with_tables(_connect(':memory:'))
        self.refresh()

    def close(self) -> None:
        self._db.close()

    def refresh(self) -> None:
        """Work out from the result's digest which of the noted writes it has now."""
        self._last_write, field, self.unexplained_rows = 0, None, 0
        if has_content(self._result):
            last = self._db.execute(_LAST_WRITE, {'digest': file_digest(self._result)}).fetchone()
            self._last_write, field, self.unexplained_rows = last or (0, None, None)
        self.match_field = self.match_field or field

    def has_finished(self, name: str) -> bool:
        return self._has('finished WHERE item = ? AND write <= ?', item_key(name))

    def is_open(self, name: str) -> bool:
        return self._has('open_links WHERE item = ? AND write <= ?', item_key(name))

    def open_links(self) -> Iterator[tuple[Json, int]]:
        query = 'SELECT request, depth FROM open_links WHERE write <= ? ORDER BY write, depth'
        return ((parse_object(request), depth) for request, depth in self._db.execute(query, [self._last_write]))

    def has_write_of(self, job: str) -> bool:
        return self.unexplained_rows is not None and self._has('writes WHERE job = ? AND id <= ?', job)

    def has_write_after(self, job: str, at: float) -> bool:
        """Tell whether another job than this has written the result since that time."""
        return self._has('writes WHERE job != ? AND at > ? AND id <= ?', job, at)

    def forget(self) -> None:
        """Disregard the earlier writes, because the result is being replaced."""
        self._last_write, self.match_field, self.unexplained_rows = 0, None, 0

    def add_write(
        self, job: str, digest: str, unexplained_rows: int, finished: Iterable[int], links: Iterable[LinkNote]
    ) -> None:
        """Note a write that is about to be made, and drop those that the result does not have."""
        kept = 0 if self.unexplained_rows is None else self._last_write
        self._db.close()
        self._db = self._open()
        with self._db as db:
            db.execute('DELETE FROM writes WHERE id > ?', [kept])
            db.execute('DELETE FROM finished WHERE write > ?', [kept])
            db.execute('DELETE FROM open_links WHERE write > ?', [kept])
            for key, depth, was_run, request in links:
                if was_run or not request:  # One that has failed goes to the back, so that it holds up no other.
                    db.execute('DELETE FROM open_links WHERE item = ?', [key])
                if request:
                    db.execute('INSERT OR IGNORE INTO open_links VALUES (?, ?, ?, ?)', [key, depth, request, kept + 1])
            write = kept + 1, job, time.time(), digest, self.match_field, unexplained_rows
            db.execute('INSERT INTO writes VALUES (?, ?, ?, ?, ?, ?)', write)
            keys = iter(finished)
            while part := sorted(itertools.islice(keys, SORTED_KEYS_MAX)):
                db.execute(
                    'INSERT OR IGNORE INTO finished SELECT value, ? FROM json_each(?)', [kept + 1, json.dumps(part)]
                )

    def _has(self, rows: str, *values: object) -> bool:
        return bool(self._db.execute(f'SELECT 1 FROM {rows} LIMIT 1', [*values, self._last_write]).fetchall())  # noqa: S608

    def _open(self) -> sqlite3.Connection:
        db, problem = _connect(self._path), 'is from a newer spawn-workers. Use that version, or delete the file'
        try:
            if (version := db.execute('PRAGMA user_version').fetchone()[0]) <= FORMAT_VERSION:
                return db if version == FORMAT_VERSION else _with_tables(db)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            problem = 'is damaged. Delete it, and the rows alone will tell which items are done'
        db.close()
        raise JobError(f'{short_path(self._path)} {problem}.')


def _connect(path: Path | str) -> sqlite3.Connection:
    # It is opened in a thread, as a large result is slow to read.
    return sqlite3.connect(path, check_same_thread=False)


def _with_tables(db: sqlite3.Connection) -> sqlite3.Connection:
    db.executescript(_TABLES)
    return db
