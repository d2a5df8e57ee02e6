"""The store's tables, the states of an item, and how a store is opened."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from ..errors import DamagedCheckpointError, JobError

FORMAT_VERSION = 1
CACHE_KIB = 8000

State = Literal['waiting', 'running', 'done', 'failed', 'no_row', 'unchecked']
"""`failed` has an error. `no_row` and `unchecked` are for workers that give no receipts."""

LeftOut = Literal['duplicate', 'done_earlier', 'limit']
"""Why an entry of the list, or a link, has no state: it is not one of the job's items."""

MOVES: dict[State | LeftOut, set[State]] = {
    'limit': {'waiting'},  # A limit was raised, or a shorter path was found.
    'waiting': {'running', 'failed'},  # It fails untried when its host is given up.
    'running': {'waiting', 'done', 'failed', 'no_row', 'unchecked'},
    'done': {'waiting'},  # Only if its rows have vanished from their file.
    'failed': {'waiting'},  # Its errors turn out to have been an outage.
    'no_row': set(),
    'unchecked': {'waiting'},  # It was cut off, and its job is resumed.
}
"""The legal changes of an item's state."""

TABLES = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE job (facts TEXT NOT NULL);  -- One row, with the JSON of `Facts`.
CREATE TABLE items (
    id INTEGER PRIMARY KEY,  -- Its place in the user's list, from 0. Links are numbered on.
    request BLOB NOT NULL,
    host TEXT NOT NULL,
    line INTEGER NOT NULL,  -- 0 if the list is no file.
    state TEXT NOT NULL,  -- A `State` or a `LeftOut`.
    depth INTEGER NOT NULL DEFAULT 0,
    parent_id INTEGER,  -- The page on which it was found.
    queue TEXT,  -- NULL, or the name of the queue in which an executor has set it aside.
    due_at REAL NOT NULL DEFAULT 0,
    failed_attempts INTEGER NOT NULL DEFAULT 0,  -- Those that have used up a retry.
    error_id INTEGER,  -- Its last error, until it is done.
    run_id INTEGER,  -- The run that has it, or had it last.
    rows_at INTEGER,  -- Where its rows begin in their file, and how many bytes they take.
    rows_bytes INTEGER,
    has_data INTEGER  -- It gave a row, even if that was left out as a repeat.
);
CREATE TABLE errors (  -- The attempts that failed. The one that succeeded is in `items`.
    id INTEGER PRIMARY KEY, item_id INTEGER, run_id INTEGER, at REAL, cause TEXT,
    kind TEXT, message TEXT, type TEXT, http_status INTEGER, retry_after REAL, file TEXT, line INTEGER, traceback TEXT
);
CREATE TABLE runs (id INTEGER PRIMARY KEY, facts TEXT NOT NULL);  -- The JSON of `Run`.
CREATE TABLE samples (run_id INTEGER, secs REAL, items INTEGER, mb REAL, PRIMARY KEY (run_id, secs)) WITHOUT ROWID;
CREATE TABLE skipped_rows (source TEXT, line INTEGER, text TEXT, reason TEXT);
CREATE TABLE slowed_hosts (host TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE seen_links (digest BLOB PRIMARY KEY, item_id INTEGER) WITHOUT ROWID;  -- Filled at the first link.
-- Kept only where depth is limited, to correct depths when a shorter path is found.
CREATE TABLE links (parent_id INTEGER, item_id INTEGER, PRIMARY KEY (parent_id, item_id)) WITHOUT ROWID;
CREATE TABLE unique_rows (digest BLOB PRIMARY KEY, item_id INTEGER) WITHOUT ROWID;
"""
INDEXES = (
    "CREATE INDEX waiting_items ON items (queue, due_at) WHERE state = 'waiting'",
    'CREATE INDEX items_by_host ON items (host)',
    'CREATE INDEX items_with_errors ON items (state) WHERE error_id IS NOT NULL',
)
"""They are made once the list is in, which is quicker."""
ERROR_COLUMNS = 'e.kind, e.message, e.type, e.http_status, e.retry_after, e.file, e.line, e.traceback'
"""The fields of `Error`, in a query that calls their table `e`."""


def connect(path: Path, *, is_new: bool = False) -> sqlite3.Connection:
    """Open a store. Its connection may pass from thread to thread, and begins no transaction by itself."""
    mode = 'rwc' if is_new else 'rw'
    db = sqlite3.connect(f'{path.absolute().as_uri()}?mode={mode}', uri=True, check_same_thread=False)
    db.isolation_level = None
    with ExitStack() as on_error, reporting_damage():
        on_error.callback(db.close)
        version = db.execute('PRAGMA user_version').fetchone()[0]
        if version > FORMAT_VERSION:
            raise JobError(f'{path} has format {version}, from a newer spawn-workers: use that version.')
        if not (version or is_new):
            raise DamagedCheckpointError(f'{path} is empty.')
        db.execute(f'PRAGMA cache_size = -{CACHE_KIB}')
        on_error.pop_all()
    return db


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Turn SQLite's finding that a file is damaged, and nothing else, into the error that says so."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, 'sqlite_errorcode', 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedCheckpointError(f"The job's store is damaged: {error}.") from None
        raise
