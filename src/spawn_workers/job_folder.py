"""A job's folder: its records, its results, its store, and any state of the emulator."""

import hashlib
import re
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self, TypeVar

from pydantic import BaseModel, ConfigDict

from .apify_api.bodies import parse_object
from .apify_api.runs import Json
from .errors import JobError
from .store.files import CHECKPOINT, RESULTS, STORE

RESULTS_WITH_OTHERS = 'results-with-others.jsonl'
FAILED_ITEMS = 'failed-items.jsonl'
ITEMS_WITHOUT_ROWS = 'items-without-rows.jsonl'
MISSING_ITEMS = 'missing-items.jsonl'
LEFT_OUT_ITEMS = 'left-out.jsonl'
HELD_ROWS = 'held-rows.jsonl'
MISSING_ITEM_FILES = (FAILED_ITEMS, ITEMS_WITHOUT_ROWS, MISSING_ITEMS)
STATE_FILE_VERSION = 1
FILES = 'files'
LOGS = 'platform/logs'
LOCK_WAIT_SECS = 0.05
"""Longer than `is_locked` holds the lock."""

_LOG_LINK = re.compile(r'(?<![\w/\\])platform/logs/\w+\.log')


class StateFile(BaseModel):
    """A small JSON file in a job's `state/`."""

    model_config = ConfigDict(defer_build=True)

    format_version: int = STATE_FILE_VERSION


class Origin(StateFile):
    """What a folder's job was started with, as digests."""

    parts: dict[str, str]
    """The digests of the list, of the worker, and of each setting that decides the rows."""
    code: str | None
    """The digest of a local worker's code. If it changes, the job is still the same, and warns of it."""
    item_field: str | None = None
    """`attachItemAs`, which `export` needs."""


class History(StateFile):
    """What tells whether a job may be resumed, and how long it has been paused."""

    list_digest: str | None = None
    """The digest of a list behind a link, as the job read it."""
    paused_secs: float = 0


T = TypeVar('T', bound=StateFile)


@dataclass(frozen=True)
class JobFolder:
    """The files of one job, which also serve as its key-value store."""

    path: Path

    @classmethod
    def create(cls, storage: Path, digest: str) -> Self:
        """Make a new folder, named for the time and the job, that only this user can enter."""
        now = datetime.now().astimezone()
        path = jobs_path(storage) / f'{now:%Y%m%d-%H%M%S}-{digest}'
        if cls(path).is_finished:  # The same job ended within this very second.
            path = path.with_name(f'{now:%Y%m%d-%H%M%S.%f}-{digest}')
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        (path / 'state').mkdir(exist_ok=True)
        return cls(path)

    @classmethod
    def all_in(cls, storage: Path) -> list[Self]:
        """Return the jobs' folders, oldest first."""
        return [cls(state.parent) for state in sorted(jobs_path(storage).glob('*-*/state'))]

    @property
    def digest(self) -> str:
        return self.path.name.rpartition('-')[2]

    @property
    def state(self) -> Path:
        return self.path / 'state'

    @property
    def rows_file(self) -> Path:
        """The job's rows, together with any that something else wrote to a shared output dataset."""
        with_others = self.path / RESULTS_WITH_OTHERS
        return with_others if with_others.exists() else self.path / RESULTS

    @property
    def has_store(self) -> bool:
        return (self.path / STORE).exists()

    @property
    def has_begun(self) -> bool:
        return self.has_store or self.file(CHECKPOINT).exists()

    @property
    def saved_at(self) -> float:
        """When the job last recorded its progress."""
        return max(path.stat().st_mtime for path in self.saved_files())

    def saved_files(self) -> list[Path]:
        """Return the files that change as the job records its progress. A mere reader makes an empty `-wal` too."""
        files = (*self.path.glob(STORE), *self.path.glob(f'{STORE}-wal'), *self.state.glob(f'{CHECKPOINT}.*'))
        return [path for path in files if path.stat().st_size or not path.name.endswith('-wal')]

    @property
    def is_finished(self) -> bool:
        return (self.state / 'finished').exists()

    def finish(self) -> None:
        """Mark the job as finished, so that the same command starts a new one."""
        (self.state / 'finished').touch()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other processes out, until the block ends or this process dies."""
        with closing(sqlite3.connect(self.state / 'lock', timeout=LOCK_WAIT_SECS)) as lock:
            try:
                lock.executescript('PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE')
            except sqlite3.OperationalError:
                message = f'This very job is running already, in {self.path}. Wait for it, or stop it.'
                raise JobError(message) from None
            yield

    def is_locked(self) -> bool:
        """Return whether a process is running this job, without writing anything."""
        if not (path := self.state / 'lock').exists():
            return False
        with closing(sqlite3.connect(f'{path.absolute().as_uri()}?mode=ro', uri=True, timeout=0)) as lock:
            try:
                lock.execute('PRAGMA user_version')
            except sqlite3.OperationalError:
                return True
        return False

    def remove_temporary_files(self) -> None:
        """Delete the temporary files that a killed process has left."""
        for folder in (self.path, self.state, self.path / 'memory'):
            for path in folder.glob('.*.part'):
                path.unlink()
        for scratch in self.state.glob('.*.rows'):
            shutil.rmtree(scratch)

    def remove_checkpoint(self) -> None:
        """Delete the state of an earlier release, which a store has replaced."""
        shutil.rmtree(self.state / 'items', ignore_errors=True)
        for path in self.state.glob(f'{CHECKPOINT}*'):
            path.unlink()

    def file(self, key: str) -> Path:
        """Return the file of a record."""
        if key == 'REPORT':
            return self.path / 'REPORT.html'
        if key.startswith(CHECKPOINT):
            return self.state / f'{key}.json'
        if key.startswith('MEMORY-REPORT'):
            return self.path / 'memory' / f'{key}.json'
        return self.path / f'{key}.json'

    async def get(self, key: str) -> bytes | None:
        return self.file(key).read_bytes() if self.file(key).exists() else None

    async def put(self, key: str, body: bytes, content_type: str) -> None:  # noqa: ARG002
        replace_file(self.file(key), body)

    def summary(self) -> Json:
        """Return the job's last summary, or nothing if it has none that can be read."""
        with suppress(OSError):
            return parse_object(self.file('SUMMARY').read_bytes())
        return {}

    def has_state_file(self, name: str) -> bool:
        return (self.state / f'{name}.json').exists()

    def read_state_file(self, name: str, kind: type[T]) -> T | None:
        if not (path := self.state / f'{name}.json').exists():
            return None
        try:
            content = kind.model_validate_json(path.read_bytes())
        except ValueError:
            raise JobError(f'{path} is damaged. To start the job afresh, delete {self.path}') from None
        if content.format_version > STATE_FILE_VERSION:
            raise JobError(f'{self.path} is from a newer spawn-workers: resume it with that version.')
        return content

    def write_state_file(self, name: str, content: StateFile) -> None:
        replace_file(self.state / f'{name}.json', content.model_dump_json().encode())

    def locate_logs(self, text: str, show: Callable[[Path], str]) -> str:
        """Rewrite the links to runs' logs, which are relative to this folder, for a reader who is elsewhere."""
        return _LOG_LINK.sub(lambda link: show(self.path / link[0]), text)


def jobs_path(storage: Path) -> Path:
    """Return where the jobs' folders are: a folder of `storage` that `apify run` does not purge."""
    return storage.absolute() / 'spawn-workers'


def replace_file(path: Path, body: bytes) -> None:
    """Write a file so that a kill leaves the old one or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_file = path.with_name(f'.{path.name}.part')
    try:
        temporary_file.write_bytes(body)
        temporary_file.replace(path)
    finally:
        temporary_file.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    with path.open('rb') as file:
        return hashlib.file_digest(file, 'sha256').hexdigest()
