"""A job's folder: its records, its checkpoint and, for a local worker, the embedded platform's state."""

import shutil
import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ..checkpoint.checkpoint import KEY as CHECKPOINT
from ..errors import JobError

Mirror = Callable[[str, bytes, str], Awaitable[None]]

_FINISHED = 'finished'


@dataclass(frozen=True)
class JobFolder:
    """Serves as the job's key-value store. A mirror gets every record but the checkpoint too."""

    path: Path
    mirror: Mirror | None = None

    def file(self, key: str) -> Path:
        if key == 'REPORT':
            return self.path / 'REPORT.html'
        group = 'state' if key.startswith(CHECKPOINT) else 'memory' if key.startswith('MEMORY-REPORT') else ''
        return self.path / group / f'{key}.json'

    async def get(self, key: str) -> bytes | None:
        return self.file(key).read_bytes() if self.file(key).exists() else None

    async def put(self, key: str, body: bytes, content_type: str) -> None:
        replace_file(self.file(key), body)
        if self.mirror and not key.startswith(CHECKPOINT):
            await self.mirror(key, body, content_type)

    def finish(self) -> None:
        """From now on, the same command is a new job."""
        (self.path / 'state' / _FINISHED).touch()


def replace_file(path: Path, body: bytes) -> None:
    """A kill leaves the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f'.{path.name}.part')
    draft.write_bytes(body)
    draft.replace(path)


@contextmanager
def open_job_folder(storage: Path, digest: str, mirror: Mirror | None) -> Iterator[JobFolder]:
    """The folder of the unfinished job with this digest, or a new one. `apify run` purges neither."""
    jobs = storage.absolute() / 'spawn-workers'
    unfinished = (path for path in sorted(jobs.glob(f'*-{digest}')) if not (path / 'state' / _FINISHED).exists())
    path = next(unfinished, jobs / f'{datetime.now().astimezone():%Y%m%d-%H%M%S}-{digest}')
    if (path / 'state' / _FINISHED).exists():  # The same job ended within this very second.
        path = path.with_name(f'{datetime.now().astimezone():%Y%m%d-%H%M%S.%f}-{digest}')
    (path / 'state').mkdir(parents=True, exist_ok=True)
    folder = JobFolder(path, mirror)
    with closing(sqlite3.connect(path / 'state' / 'lock', timeout=0)) as lock:
        try:
            lock.execute('BEGIN EXCLUSIVE')
        except sqlite3.OperationalError:
            raise JobError(f'This very job is running already, in {path}. Wait for it, or stop it.') from None
        try:
            yield folder
        except JobError:
            if not folder.file(CHECKPOINT).exists():
                shutil.rmtree(path)
            raise
