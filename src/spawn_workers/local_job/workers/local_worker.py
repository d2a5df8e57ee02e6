"""A worker that runs on this machine: an Actor's folder, a command, or a function."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import JobError
from ...job_folder import file_digest
from ...runner.schema import Task
from ...settings import Settings, is_path
from ...wording.setting_names import setting
from ..arguments import JobArguments
from . import runner_worker
from .runner_worker import RunnerWorker

_CODE = re.compile(r'.*\.(?:py|[cm]?[jt]s|sh|rb|php|pl|go|R)|package\.json|requirements\.txt|pyproject\.toml')
_RANGE_INPUT = re.compile(rb'inputDatasetId|input_dataset_id|spawn_workers\.worker')
_NOT_OWN_CODE = re.compile(r'\..*|node_modules|__pycache__|site-packages|storage')


@dataclass(frozen=True)
class LocalWorker:
    """A worker on this machine: the Actor in `folder`, or else a `command` or the `runner`, started in `folder`."""

    folder: Path
    command: str | None = None
    runner: RunnerWorker | None = None

    @property
    def identity(self) -> list[str | None]:
        return [str(self.folder), self.command, *([self.runner.identity] if self.runner else [])]

    def code_digest(self) -> str:
        """Return a digest that changes with the Actor's source files, or with the scripts that the command names."""
        digests = [*map(file_digest, self._readable_code()), self.runner.code if self.runner else '']
        return hashlib.sha256(''.join(digests).encode()).hexdigest()

    def reads_ranges(self) -> bool | None:
        """Tell whether the Actor's own source mentions the input that names a range. None if it is no Actor."""
        if self.command is not None or self.runner:
            return None
        return any(_RANGE_INPUT.search(path.read_bytes()) for path in self._readable_code())

    def _readable_code(self) -> list[Path]:
        return sorted(path for path in self._code() if os.access(path, os.R_OK) and path.is_file())

    def _code(self) -> Iterator[Path]:
        task = self.runner.task if self.runner else Task()
        if source := task.get('function', '').rpartition(':')[0]:
            yield self.folder / (source if source.endswith('.py') else f'{source.replace(".", "/")}.py')
        elif self.command is not None or self.runner:
            words = re.findall(r'[^\s\'"]+', self.command or task.get('each', ''))
            yield from (self.folder / word for word in words if word == words[0] or _CODE.fullmatch(word))
        else:
            for parent, folders, names in os.walk(self.folder):
                folders[:] = [name for name in folders if not _NOT_OWN_CODE.fullmatch(name)]
                yield from (Path(parent, name) for name in names if _CODE.fullmatch(name))


def find_local_worker(settings: Settings, arguments: JobArguments, scratch: Path) -> LocalWorker | None:
    """Return the worker, unless it is an Actor or task on Apify. The folder `scratch` must outlast the job."""
    name, cwd = settings.worker_actor_id or '', arguments.cwd
    path = cwd / os.path.expanduser(name)  # noqa: PTH111 - this one leaves Apify's `~name` alone
    worker: LocalWorker | None
    if arguments.command is not None:
        worker = LocalWorker(cwd, arguments.command)
    elif arguments.each is not None:
        worker = LocalWorker(cwd, runner=runner_worker.one_item_command(arguments.each, cwd))
    elif arguments.function:
        worker = LocalWorker(cwd, runner=runner_worker.function_object(arguments.function, arguments.setup, scratch))
    elif settings.worker_task_id:
        worker = None
    elif runner_worker.names_function(name) and not path.is_dir():
        runner = runner_worker.named_function(name, cwd)
        worker = LocalWorker(cwd, runner=runner_worker.with_setup_object(runner, arguments.setup, scratch))
    elif is_path(name) or path.is_dir():
        worker = LocalWorker(path.resolve())
    else:
        worker = None
    if settings.setup or arguments.setup:
        if not (worker and worker.runner) or arguments.each is not None:
            raise JobError(f'{setting("setup")} works only for a function: drop it.')
        worker = replace(worker, runner=runner_worker.with_setup(worker.runner, settings.setup, cwd))
    if worker and settings.fire_and_forget:
        raise JobError(
            f'A local worker ends when the job does, so {setting("fireAndForget")} cannot work: turn it off.'
        )
    return worker
