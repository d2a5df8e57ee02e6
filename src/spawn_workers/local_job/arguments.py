"""The arguments with which the command line or the Python API starts a job."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ..apify_api.runs import Json
from ..errors import JobError
from ..pool.launch import Launch
from ..settings import Settings
from ..wording.setting_names import setting, settings_list

STANDARD_OUTPUT = Path('-')
LIST_INPUTS = {'inputUrls', 'inputItems', 'inputFile', 'inputUrlsDatasetId'}
_WORKER_INPUTS = {'workerActorId', 'workerTaskId'}


@dataclass(frozen=True)
class JobArguments:
    """The flags of the command line, or the keywords of the Python API."""

    inputs: Json = field(default_factory=dict)
    """Input fields, by their camelCase names. They override the file `input_path`."""
    input_path: Path | None = None
    lists: tuple[str, ...] = ()
    """Files and links, read one after the other."""
    command: str | None = None
    out: Path | None = None
    storage: Path = Path('storage')
    cwd: Path = field(default_factory=Path.cwd)
    """Where a command runs, and where relative paths begin, even if the process moves on to another folder."""
    each: str | None = None
    function: Callable[..., Any] | None = None
    setup: Callable[..., Any] | None = None
    """A setup that is given as an object, in place of the input's name of one."""
    limit: int | None = None
    """How many items to take from the start of the list."""
    is_verbose: bool = False
    is_fresh: bool = False
    """Start a new job, even if a stopped one could be resumed."""
    must_resume: Path | None = None
    """The folder of the job that `resume` names. No other job may start."""
    is_on_apify: bool = False
    """Make an Actor of the function, and run the job on Apify."""
    env_names: tuple[str, ...] = ()
    """The environment variables that the function gets on Apify."""
    includes: tuple[Path, ...] = ()
    """The data files and folders that the function gets on Apify."""
    head_start: Launch | None = None
    """A worker that the command line started before it parsed its flags."""

    @property
    def out_file(self) -> Path | None:
        """The result file, or None if there is none or the rows go to standard output."""
        return None if self.out == STANDARD_OUTPUT else self.out

    def settings(self) -> Settings:
        """Return the Actor's input for this job. `inputFile` and `workerActorId` stand in for lists and a command."""
        own = self._own_inputs()
        if self.limit is not None and (type(self.limit) is not int or self.limit < 1):
            raise JobError(f'{setting("limit")} must be a whole number from 1 up.')
        base = _without_overridden(read_object(self.input_path, '--input'), own) if self.input_path else {}
        named_workers = 1 if any(map(self.inputs.get, _WORKER_INPUTS)) else 0
        if self._count_commands_and_functions() + named_workers > 1:
            raise JobError(
                f'A job has one worker: keep one of {settings_list(["workerCommand", "workerEach", "workerActorId"])} '
                f'and {setting("workerTaskId")}.'
            )
        if not self.input_path and not any(map(own.get, _WORKER_INPUTS)):
            raise JobError(
                f'No worker was given: set {settings_list(["workerActorId", "workerCommand", "workerEach"])} '
                f'or {setting("workerTaskId")}.'
            )
        settings = Settings.parse(base | own)
        # An input file means what it would on Apify, where it may be written for `pocesar/spawn-workers`.
        return settings if self.input_path else settings.with_recommended()

    def with_defaults_from(self, base: 'JobArguments') -> Self:
        """Return these arguments, with the worker, the list and the inputs of `base` where they have none."""
        own = self._own_inputs()
        return replace(
            self,
            inputs=_without_overridden(base.inputs, own) | self.inputs,
            lists=base.lists if LIST_INPUTS.isdisjoint(own) else self.lists,
            command=base.command if _WORKER_INPUTS.isdisjoint(own) else self.command,
            each=base.each if _WORKER_INPUTS.isdisjoint(own) else self.each,
        )

    def with_params(self, params: Json) -> Self:
        """Return these arguments with some keys of `workerInput` set, and its others kept."""
        if not params:
            return self
        base = self.inputs
        if self.input_path and 'workerInput' not in base:
            base = read_object(self.input_path, '--input')
        if not isinstance(others := base.get('workerInput') or {}, dict):
            raise JobError(f'{setting("workerInput")} must be a JSON object.')
        return replace(self, inputs=self.inputs | {'workerInput': others | params})

    def worker_name(self) -> str | None:
        """Return a function's or a command's name for the report. A command's other words may be secrets."""
        if self.function:
            return getattr(self.function, '__name__', 'a function')
        if words := (self.command or self.each or '').split():
            program = next((word for word in words if '=' not in word), 'a command')
            files = [word for word in words[1:] if word != program and os.path.isfile(self.cwd / word)]  # noqa: PTH113 - a word may be too long for a path
            return ' '.join(Path(word).name for word in [program, *files])
        return None

    def list_name(self) -> str | None:
        """Return the names of the lists for the report."""
        names = [name if '://' in name else Path(name).name for name in self.lists]
        return ', '.join('standard input' if name == '-' else name for name in names) or None

    def _own_inputs(self) -> Json:
        own = dict(self.inputs)
        if self.lists:
            own['inputFile'] = self.lists[0]
        if self._count_commands_and_functions():
            own['workerActorId'] = 'command'
        return own

    def _count_commands_and_functions(self) -> int:
        """Return how many of `command`, `each` and `function` are given."""
        return sum(worker is not None for worker in (self.command, self.each, self.function))


def parse_input(text: str | bytes) -> Json:
    """Parse a JSON object, or raise a `ValueError` that says what is wrong."""
    try:
        value: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f'not valid JSON: {error}') from None
    if not isinstance(value, dict):
        raise ValueError('a JSON object is needed, such as {"key": 1}')  # noqa: TRY004
    return value


def read_object(path: Path, flag: str) -> Json:
    try:
        return parse_input(path.read_bytes())
    except (ValueError, OSError) as error:
        raise JobError(f'{flag} {path}: {error}') from None


def _without_overridden(base: Json, own: Json) -> Json:
    """Return `base` without its list if `own` has a list, and without its worker if `own` has a worker."""
    overridden = {key for group in (LIST_INPUTS, _WORKER_INPUTS) if not group.isdisjoint(own) for key in group}
    return {key: value for key, value in base.items() if key not in overridden}
