"""The SQLite file that holds the runs and the storages."""

import sqlite3
from contextlib import ExitStack
from pathlib import Path

from ..errors import JobError

FORMAT_VERSION = 1

_TABLES = """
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


def open_database(state_dir: Path) -> sqlite3.Connection:
    """Open or create the state. The connection keeps every other one out until it closes or its process dies."""
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as on_failure:
            db = sqlite3.connect(state_dir / 'platform.sqlite3', timeout=0)
            on_failure.callback(db.close)
            _prepare(db, state_dir)
            on_failure.pop_all()
    except (OSError, sqlite3.Error) as error:
        if getattr(error, 'sqlite_errorcode', None) == sqlite3.SQLITE_BUSY:
            raise JobError(f'Another job is using {state_dir}. Wait for it to end, or use another folder.') from None
        raise JobError(f'Cannot keep state in {state_dir}: {error}. Use another folder.') from None
    return db


def _prepare(db: sqlite3.Connection, state_dir: Path) -> None:
    db.row_factory = sqlite3.Row
    db.executescript('PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;')
    (version,) = db.execute('PRAGMA user_version').fetchone()
    if version > FORMAT_VERSION:
        raise JobError(
            f'The state in {state_dir} has format {version}, and this spawn-workers reads up to {FORMAT_VERSION}. '
            'Upgrade spawn-workers, or use another folder.'
        )
    # With these, a commit survives the death of the process without waiting for the disk.
    db.executescript('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;')
    if version == 0:
        db.executescript(f'BEGIN; {_TABLES} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;')
