"""The SQLite files that hold the runs and the storages."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...errors import JobError
from ..protocol import timestamp
from .disk import disk_full_message, is_disk_full

_FILE_NAME = 'platform.sqlite3'
_SHARED_WAIT_SECS = 5

_FORMAT_1 = """
CREATE TABLE storages (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT COLLATE NOCASE,
    created_at TEXT NOT NULL,
    modified_at TEXT NOT NULL,
    total_count INTEGER NOT NULL DEFAULT 0,
    clean_count INTEGER NOT NULL DEFAULT 0,
    handled_count INTEGER NOT NULL DEFAULT 0,
    UNIQUE (kind, name)
);
CREATE TABLE items (
    storage_id TEXT NOT NULL REFERENCES storages ON DELETE CASCADE,
    position INTEGER NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (storage_id, position)
);
CREATE TABLE records (
    storage_id TEXT NOT NULL REFERENCES storages ON DELETE CASCADE,
    key TEXT NOT NULL,
    content_type TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (storage_id, key)
);
CREATE TABLE requests (
    storage_id TEXT NOT NULL REFERENCES storages ON DELETE CASCADE,
    id TEXT NOT NULL,
    position INTEGER NOT NULL,
    handled INTEGER NOT NULL,
    locked_until TEXT NOT NULL DEFAULT '',
    lock_client TEXT,
    lock_run_id TEXT,
    json TEXT NOT NULL,
    PRIMARY KEY (storage_id, id)
);
CREATE INDEX requests_in_order ON requests (storage_id, handled, position);
CREATE INDEX requests_locked ON requests (lock_run_id) WHERE lock_run_id IS NOT NULL;
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    actor_id TEXT NOT NULL,
    status TEXT NOT NULL,
    started_at TEXT NOT NULL,
    json TEXT NOT NULL
);
"""
_FORMAT_2 = """
ALTER TABLE storages ADD run_id TEXT;
ALTER TABLE storages ADD client_key TEXT;
ALTER TABLE storages ADD had_multiple_clients INTEGER NOT NULL DEFAULT 0;
"""
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)
FORMAT_VERSION = len(_MIGRATIONS)


@dataclass(frozen=True)
class Storage:
    """A row of the table `storages`, with the database that it is in."""

    db: sqlite3.Connection
    is_shared: bool
    id: str
    kind: str
    name: str | None
    created_at: str
    modified_at: str
    total_count: int
    clean_count: int
    handled_count: int
    run_id: str | None
    """The run that has this storage as a default one."""

    client_key: str | None
    """For a request queue, the key of its first client."""

    had_multiple_clients: int

    def touch(self, *, total: int = 0, clean: int = 0, handled: int = 0) -> None:
        """Update `modified_at`, and add to the counts."""
        self.db.execute(
            'UPDATE storages SET modified_at = ?, total_count = total_count + ?, clean_count = clean_count + ?, '
            'handled_count = handled_count + ? WHERE id = ?',
            (timestamp(), total, clean, handled, self.id),
        )

    def move(self, target: sqlite3.Connection, contents_table: str) -> None:
        for table, column in (('storages', 'id'), (contents_table, 'storage_id')):
            rows = self.db.execute(f'SELECT * FROM {table} WHERE {column} = ?', (self.id,))  # noqa: S608
            target.executemany(f'INSERT INTO {table} VALUES ({",".join("?" * len(rows.description))})', rows)  # noqa: S608
        self.delete()

    def delete(self) -> None:
        self.db.execute('DELETE FROM storages WHERE id = ?', (self.id,))


class Databases:
    """The job's own database, and the one that jobs share, which is created when it is first needed."""

    def __init__(self, state_dir: Path, shared_dir: Path) -> None:
        self._shared_dir = shared_dir
        self._shared: sqlite3.Connection | None = None
        with ExitStack() as cleanup:
            with _as_job_error(state_dir):
                self.own = _open(state_dir, is_shared=False)
            cleanup.callback(self.close)
            with _as_job_error(shared_dir):
                list(self.existing())  # If the shared one cannot be used, say so before any run.
            cleanup.pop_all()

    def shared(self) -> sqlite3.Connection:
        self._shared = self._shared or _open(self._shared_dir, is_shared=True)
        return self._shared

    def existing(self) -> Iterator[sqlite3.Connection]:
        yield self.own
        if self._shared or (self._shared_dir / _FILE_NAME).exists():
            yield self.shared()

    def close(self) -> None:
        for db in filter(None, (self.own, self._shared)):
            db.close()


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Run the block in a write transaction, or as a part of the transaction that is already open."""
    if db.in_transaction:
        yield
        return
    with db:
        db.execute('BEGIN IMMEDIATE')
        yield


def is_busy(error: BaseException) -> bool:
    return getattr(error, 'sqlite_errorname', '').startswith('SQLITE_BUSY')


@contextmanager
def _as_job_error(folder: Path) -> Iterator[None]:
    """Raise `JobError` for a busy database or a full disk, the two errors that `_open` leaves to its caller."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        busy = f'Another job is using {folder}. Wait for it to end, or use another folder.'
        raise JobError(busy if is_busy(error) else disk_full_message(folder)) from None


def _open(folder: Path, *, is_shared: bool) -> sqlite3.Connection:
    """Open or create a database. Unless it is shared, it stays locked until it is closed or this process ends."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # Private, since it holds the runs' inputs in clear.
        with ExitStack() as cleanup:
            db = sqlite3.connect(folder / _FILE_NAME, timeout=_SHARED_WAIT_SECS if is_shared else 0)
            cleanup.callback(db.close)
            if not is_shared:
                db.executescript('PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;')
            _migrate(db, folder)
            # With these, a commit survives the death of the process without waiting for the disk.
            db.executescript('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;')
            db.execute('PRAGMA secure_delete = FAST')  # Debian's build would write every deleted page again.
            db.row_factory = sqlite3.Row
            cleanup.pop_all()
    except (OSError, sqlite3.Error) as error:
        if is_disk_full(error) or is_busy(error):
            raise
        raise JobError(f'Cannot keep state in {folder}: {error}. Use another folder.') from None
    return db


def _migrate(db: sqlite3.Connection, folder: Path) -> None:
    with transaction(db):
        (version,) = db.execute('PRAGMA user_version').fetchone()
        if version > FORMAT_VERSION:
            raise JobError(
                f'The state in {folder} has format {version}, and this spawn-workers reads up to {FORMAT_VERSION}. '
                'Upgrade spawn-workers, or use another folder.'
            )
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            for statement in (*script.split(';'), f'PRAGMA user_version = {number}'):
                db.execute(statement)
