"""A worker that runs on this machine: an Actor's folder, or a command."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import JobError
from ..inputs import Settings
from ..planning.worker import is_path
from .folder import file_digest

_CODE = re.compile(r'.*\.(?:py|[cm]?[jt]s|sh|rb|php|pl|go|R)|package\.json|requirements\.txt|pyproject\.toml')
_RANGE_INPUT = re.compile(rb'inputDatasetId|input_dataset_id|spawn_workers\.worker')
_NOT_OWN_CODE = re.compile(r'\..*|node_modules|__pycache__|site-packages|storage')


@dataclass(frozen=True)
class LocalWorker:
    """The Actor in `folder`, or the `command` that is run there."""

    folder: Path
    command: str | None = None

    def code_digest(self) -> str:
        """Return a digest that changes with the Actor's source files, or with the scripts that the command names."""
        return hashlib.sha256(''.join(map(file_digest, self._readable_code())).encode()).hexdigest()

    def reads_ranges(self) -> bool | None:
        """Tell whether the Actor's own source mentions the input that names a worker's range."""
        if self.command is not None:
            return None
        return any(_RANGE_INPUT.search(path.read_bytes()) for path in self._readable_code())

    def _readable_code(self) -> list[Path]:
        return sorted(path for path in self._code() if os.access(path, os.R_OK) and path.is_file())

    def _code(self) -> Iterator[Path]:
        if self.command is not None:
            words = re.findall(r'[^\s\'"]+', self.command)
            yield from (self.folder / word for word in words if word == words[0] or _CODE.fullmatch(word))
            return
        for place, folders, names in os.walk(self.folder):
            folders[:] = [name for name in folders if not _NOT_OWN_CODE.fullmatch(name)]
            yield from (Path(place, name) for name in names if _CODE.fullmatch(name))


def find_local_worker(settings: Settings, command: str | None, cwd: Path) -> LocalWorker | None:
    """Return the worker, unless it is an Actor or task on Apify."""
    name = settings.worker_actor_id or ''
    path = cwd / os.path.expanduser(name)  # noqa: PTH111 - this one leaves Apify's `~name` alone
    if command is None and (settings.worker_task_id or not (is_path(name) or path.is_dir())):
        return None
    if settings.fire_and_forget:
        raise JobError('A local worker ends when the job does, so fireAndForget cannot work: turn it off.')
    return LocalWorker(path.resolve()) if command is None else LocalWorker(cwd, command)
