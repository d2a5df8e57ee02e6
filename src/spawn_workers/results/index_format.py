"""The tables and keys of a result's index, and how its file is opened and replaced."""

import hashlib
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ..errors import JobError
from ..wording.text import short_path

FORMAT_VERSION = 3
SUFFIX = '.spawn-workers'
WHOLE, SHORT, PARTIAL = range(3)
"""The stored `state`: an item has all its rows, has lost some to an edit, or never had them all."""
_DIGEST = hashlib.blake2b(digest_size=8)


def item_key(name: str) -> int:
    """Return a digest of an item's URL or text, which is all that the index keeps of an entry of the list."""
    (digest := _DIGEST.copy()).update(name.strip().encode('utf-8', 'surrogatepass'))
    return int.from_bytes(digest.digest(), signed=True)


NO_LABEL = item_key('')

_TABLES = """
CREATE TABLE IF NOT EXISTS writes (
    id INTEGER PRIMARY KEY, job TEXT, at REAL, digest TEXT, match_field TEXT, unexplained_rows INT
);
CREATE TABLE IF NOT EXISTS finished (item INTEGER PRIMARY KEY, write INTEGER);
CREATE TABLE IF NOT EXISTS open_links (item INTEGER PRIMARY KEY, depth INTEGER, request BLOB, write INTEGER);
ALTER TABLE writes ADD job_rows INT;  -- How many rows its job had.
ALTER TABLE writes ADD rows_gone INT;  -- NULL if `rows` does not cover the file.
CREATE TABLE rows (label INT, count INT, item INT, name INT, state INT, depth INT, request BLOB, write INT);
CREATE TABLE past_rows AS SELECT *, 0 AS until FROM rows;  -- What a write has removed, which a backup still has.
CREATE TABLE past_open_links AS SELECT *, 0 AS until FROM open_links LIMIT 0;
"""
"""Makes a new index, or migrates one of format 1 or 2."""
COLUMNS = {
    'rows': 'label, count, item, name, state, depth, request, write',
    'open_links': 'item, depth, request, write',
}
_KEEP_PAST = """
CREATE TEMP TRIGGER keep_{table} BEFORE DELETE ON {table} WHEN old.write < (SELECT max(id) FROM writes) BEGIN
    INSERT INTO past_{table} SELECT *, (SELECT max(id) FROM writes) FROM {table} WHERE rowid = old.rowid;
END;
"""
_TEMPORARY_TABLES = """
CREATE TEMP TABLE lost (name INTEGER PRIMARY KEY);
CREATE TEMP TABLE found (label INT, is_good INT, text BLOB);  -- The file's rows, in order.
-- The labels of which the file has another number of rows than the index, or none that counts.
CREATE TEMP TABLE changed (label INTEGER PRIMARY KEY, known INT, total INT, is_good INT, first INT);
"""

LinkEntry = tuple[int, int, bool, bytes | None]
"""A found link's key and depth, whether it was run, and its request if it stays in the frontier."""


class RowsEntry(NamedTuple):
    """A record of the table `rows`: consecutive rows of one item with one label."""

    label: int
    size: int
    item: int | None
    """The key that tells the item from all others, if the rows' item is known."""
    name: int | None
    """The key of the item's URL or text, if all the item's rows have this label."""
    state: int
    depth: int
    request: bytes | int | None
    """The request of a found page, which no list could give again. 0 stands for None, and binds much faster."""


def open_copy(path: Path, copy: Path, *, keeps_old: bool) -> sqlite3.Connection:
    """Open a private copy of an index in the present format, or else an empty one."""
    if path.exists():
        _check_version(path)
        if keeps_old:
            shutil.copyfile(path, copy)
    db = sqlite3.connect(copy, check_same_thread=False)  # It is opened in a thread.
    db.executescript('PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -8000')
    if db.execute('PRAGMA user_version').fetchone()[0] < FORMAT_VERSION:
        db.executescript(f'{_TABLES} PRAGMA user_version = {FORMAT_VERSION}')
    db.executescript(_TEMPORARY_TABLES + ''.join(_KEEP_PAST.format(table=table) for table in COLUMNS))
    return db


def _check_version(path: Path) -> None:
    """Refuse a newer or damaged index. Opening it also rolls back the write of an earlier release that was killed."""
    problem = 'is from a newer spawn-workers. Use that version, or delete the file'
    try:
        with closing(sqlite3.connect(path)) as db:
            if db.execute('PRAGMA user_version').fetchone()[0] <= FORMAT_VERSION:
                return
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:
        problem = 'is damaged. Delete it, and the rows alone will tell which items are done'
    raise JobError(f'{short_path(path)} {problem}.')


def publish(path: Path, copy: Path, temp_path: Path, result_stat: os.stat_result) -> None:
    """Replace the index with its working copy. An index holds URLs, so it is never more readable than its result."""
    try:
        temp_path.unlink(missing_ok=True)
        with (
            open(temp_path, 'xb', opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
            copy.open('rb') as source,
        ):
            shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())
        temp_path.chmod(result_stat.st_mode & 0o666 | 0o600)
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)
