"""The store's tables, the states of an item, and how a store is opened."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, TypeVar, get_args

from ..errors import DamagedCheckpointError, JobError
from .files import STORE

FORMAT_VERSION = 1
CACHE_KIB = 8000

C = TypeVar('C', bound=sqlite3.Connection)

State = Literal['waiting', 'running', 'done', 'failed', 'no_row', 'unchecked']
"""`failed` has an error. `no_row` and `unchecked` are for workers that give no receipts."""

STATES: tuple[State, ...] = get_args(State)

LeftOut = Literal['duplicate', 'done_earlier', 'blank', 'limit', 'other_host', 'trap', 'disallowed', 'twin', 'redirect']
"""Why an entry of the list, or a link, has no state: it is not one of the job's items.

A `twin` differs from an item only by a last slash, and a `redirect` is the address at which its parent was found.
"""
LEFT_OUT_LINKS: tuple[LeftOut, ...] = ('limit', 'other_host', 'trap')

MOVES: dict[State | LeftOut, set[State | LeftOut]] = {
    'limit': {'waiting', 'redirect'},  # A limit was raised, or a shorter path was found.
    'other_host': {'limit'},
    'twin': {'waiting', 'done_earlier', *LEFT_OUT_LINKS},
    'waiting': {'running', 'failed', 'no_row', 'disallowed'},  # Its host may be given up, or no retry would help.
    'running': {'waiting', 'done', 'failed', 'no_row', 'unchecked', 'blank'},
    'done': {'waiting'},  # Only if its rows have vanished from their file.
    'failed': {'waiting'},  # Its errors turn out to have been an outage, or its failed job is resumed.
    'no_row': set(),
    'unchecked': set(),
}
"""The legal changes of an item's state."""

TABLES = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE job (facts TEXT NOT NULL, executor TEXT);  -- One row: the JSON of `Facts`, and of ranges' `Head`.
CREATE TABLE items (
    id INTEGER PRIMARY KEY,  -- Its index in the user's list, from 0. Links continue the numbering.
    number INTEGER,  -- That index, on ranges, where the id is its offset in the dataset that workers read.
    request BLOB,  -- On ranges, this and the host are NULL until they have been read from the dataset.
    host TEXT,
    line INTEGER NOT NULL DEFAULT 0,  -- 0 if the list is not a file.
    state TEXT NOT NULL,  -- A `State` or a `LeftOut`.
    depth INTEGER NOT NULL DEFAULT 0,
    parent_id INTEGER,  -- The page on which it was found.
    queue TEXT,  -- NULL, or the name of the queue in which an executor has set it aside.
    due_at REAL NOT NULL DEFAULT 0,
    failed_attempts INTEGER NOT NULL DEFAULT 0,  -- Those that have used up a retry.
    errors INTEGER NOT NULL DEFAULT 0,  -- On the pool: all its attempts that have failed.
    error_id INTEGER,  -- Its last error, until it is done.
    run_id INTEGER,  -- The run that has it, or had it last.
    rows_at INTEGER,  -- Where its rows begin in their file, and how many bytes they take.
    rows_bytes INTEGER,
    row_count INTEGER NOT NULL DEFAULT 0,  -- How many of its rows are in the output, if another run could double them.
    is_partial INTEGER NOT NULL DEFAULT 0,  -- It had no error of its own when those came, so it stays unchecked.
    host_partition INTEGER,  -- Of a link, if the workers on a host are limited.
    has_data INTEGER  -- It gave a row, even if that was left out as a repeat.
);
CREATE TABLE errors (  -- The attempts that failed. The one that succeeded is in `items`.
    id INTEGER PRIMARY KEY,
    item_id,  -- An item's id, or the packed `Ids` of several.
    run_id INTEGER, at REAL, cause TEXT,
    kind TEXT, message TEXT, type TEXT, http_status INTEGER, retry_after REAL, file TEXT, line INTEGER, traceback TEXT
);
CREATE TABLE runs (id INTEGER PRIMARY KEY, facts TEXT NOT NULL, api_run BLOB);  -- A `Run` or an `AttemptRecord`.
CREATE TABLE samples (run_id INTEGER, secs REAL, items INTEGER, mb REAL, PRIMARY KEY (run_id, secs)) WITHOUT ROWID;
CREATE TABLE skipped_rows (source TEXT, line INTEGER, text TEXT, reason TEXT);
CREATE TABLE robots (origin TEXT PRIMARY KEY, at REAL, text TEXT);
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
"""The pool's indexes. They are created after the list is inserted, which is quicker."""
RANGE_INDEXES = """
CREATE INDEX items_with_errors ON items (state, error_id) WHERE error_id IS NOT NULL;
CREATE INDEX items_with_rows ON items (state) WHERE row_count > 0;
"""
ERROR_COLUMNS = 'e.kind, e.message, e.type, e.http_status, e.retry_after, e.file, e.line, e.traceback'
"""The fields of `Error`, in a query that calls their table `e`."""


def connect(path: Path, factory: type[C], *, is_new: bool = False) -> C:
    """Open a store. Its connection may pass from thread to thread, and begins no transaction by itself."""
    uri = f'{path.absolute().as_uri()}?mode={"rwc" if is_new else "rw"}'
    db = sqlite3.connect(uri, uri=True, check_same_thread=False, isolation_level=None, factory=factory)
    with ExitStack() as on_error, reporting_damage():
        on_error.callback(db.close)
        version = db.execute('PRAGMA user_version').fetchone()[0]
        if version > FORMAT_VERSION:
            raise JobError(f'{path} has format {version}, from a newer spawn-workers: use that version.')
        if not (version or is_new):
            raise DamagedCheckpointError(f'{path} is empty.')
        db.execute(f'PRAGMA cache_size = -{CACHE_KIB}')
        db.execute('PRAGMA synchronous = NORMAL')  # A power cut may undo the last commits, but leaves the rest whole.
        on_error.pop_all()
    return db


def connect_temporary(factory: type[C]) -> C:
    """Open a database that spills to a file without a name, which goes when it is closed."""
    db = sqlite3.connect('', isolation_level=None, factory=factory)
    db.executescript(f'PRAGMA journal_mode = OFF; PRAGMA cache_size = -{CACHE_KIB}')
    return db


def connect_staged(folder: Path, factory: type[C]) -> C:
    """Open a new store in a temporary file, which `publish_store` renames, so that a kill leaves no partial list."""
    (path := _temporary_path(folder)).unlink(missing_ok=True)
    db = connect(path, factory, is_new=True)
    db.executescript('PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF')
    return db


def publish_store(db: sqlite3.Connection, folder: Path) -> None:
    db.executescript('PRAGMA journal_mode = WAL')
    db.close()
    _temporary_path(folder).replace(folder / STORE)


def _temporary_path(folder: Path) -> Path:
    return (folder / STORE).with_name('.job.sqlite.part')


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Turn SQLite's finding that a file is damaged, and nothing else, into the error that says so."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, 'sqlite_errorcode', 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedCheckpointError(f"The job's store is damaged: {error}.") from None
        raise
