"""A function or a one-item command as the worker on this machine."""

import asyncio
import functools
import hashlib
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from ...errors import JobError
from ...machine.programs import FUNCTION_REFERENCE, check_command, users_python
from ...pool.launch import broken_python, load_error_message
from ...runner.errors import crash_error
from ...runner.schema import Task, command
from ...wording.setting_names import setting
from .command_checks import check_placeholders
from .function_identity import code_digest, plain_values


@dataclass(frozen=True)
class RunnerWorker:
    """What the pool's workers are started with."""

    task: Task
    python: str
    name: str
    """What reports call the worker. Never a command's text, which may hold a secret."""
    identity: str
    """What must be equal for a stopped job to be resumed with this worker."""
    code: str = ''
    """A digest of the code of a function object."""

    async def load(self, cwd: Path, variables: dict[str, str] | None = None) -> bool:
        """Check that the function can be loaded, and return whether it takes a context."""
        with NamedTemporaryFile() as report:
            await self.run_module('loading', cwd, report.name, variables=variables)
            return report.read() == b'true'

    async def run_module(
        self, module: str, cwd: Path, *arguments: str, variables: dict[str, str] | None = None
    ) -> None:
        """Run a module of the runner that loads the function. Raises `JobError` if that fails."""
        try:
            process = await asyncio.create_subprocess_exec(
                *command(self.python, module, self.task),
                *arguments,
                cwd=cwd,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise broken_python(self.python, error) from None
        try:
            _, errors = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode:
            printed, ending = errors.decode(errors='replace'), crash_error(process.returncode)
            raise JobError(load_error_message(self.name, self.python, printed, ending))


def names_function(name: str) -> bool:
    """Return whether a worker's name is that of a function, or of a Python file with the function left out."""
    return bool(FUNCTION_REFERENCE.fullmatch(name)) or name.endswith('.py') or '.py:' in name


def named_function(reference: str, cwd: Path) -> RunnerWorker:
    """Return the worker for `file.py:name` or `package.module:name`."""
    source, _, name = reference.rpartition(':')
    if not FUNCTION_REFERENCE.fullmatch(reference):
        source, name = reference.partition('.py:')[0].removesuffix('.py') + '.py', ''
    path = cwd / os.path.expanduser(source)  # noqa: PTH111 - this one takes an unknown `~name` for a name
    if source.endswith('.py') and not path.is_file():
        raise JobError(f'The worker\'s file "{source}" does not exist in {cwd}.')
    if not name:
        names = re.findall(r'^(?:async )?def ([^\W_]\w*)', path.read_text(errors='replace'), re.MULTILINE)
        choices = ' or '.join(f'"{source}:{each}"' for each in names[:5] or ['scrape'])
        raise JobError(
            f'Name the function that takes an item, as in {choices}. '
            f'For a script that reads its items from standard input, set {setting("workerCommand")} to '
            f'"python {source}".'
        )
    identity = f'{path.resolve()}:{name}' if source.endswith('.py') else reference
    return RunnerWorker(Task(function=reference), users_python(cwd), f'{Path(source).name}:{name}', identity)


def one_item_command(text: str, cwd: Path) -> RunnerWorker:
    check_command(text, cwd)
    check_placeholders(text)
    return RunnerWorker(Task(each=text), sys.executable, 'command', f'each {text}')


def with_setup(worker: RunnerWorker, reference: str | None, cwd: Path) -> RunnerWorker:
    """Return a function's worker with the setup that is named as `file.py:name` or `package.module:name`."""
    if not reference:
        return worker
    source = reference.rpartition(':')[0]
    if not FUNCTION_REFERENCE.fullmatch(reference):
        raise JobError(f'{setting("setup")} is "{reference}". Name a file and its function, as in shop.py:browser.')
    if source.endswith('.py') and not (cwd / os.path.expanduser(source)).is_file():  # noqa: PTH111
        raise JobError(f'{setting("setup")} names the file "{source}", which does not exist in {cwd}.')
    return replace(worker, task=worker.task | Task(setup=reference))


def with_setup_object(worker: RunnerWorker, setup: Callable[..., Any] | None, scratch: Path) -> RunnerWorker:
    """Return a named function's worker with a setup of this process. Only this Python is sure to unpickle that."""
    if not setup:
        return worker
    return replace(worker, task=worker.task | Task(pickle=_pickle({'setup': setup}, scratch)), python=sys.executable)


def _pickle(objects: dict[str, Any], scratch: Path) -> str:
    """Pickle functions together, so that they keep sharing their globals, and return the file's path."""
    from .pickling import dumps  # noqa: PLC0415 - few jobs need it

    path = scratch / 'function.pickle'
    try:
        path.write_bytes(pickle.dumps(sys.path) + dumps(objects))
    except Exception as error:  # noqa: BLE001 - an object may raise anything when it is pickled
        names = ' or '.join(f'"{_name_of(each)}"' for each in objects.values() if each)
        raise JobError(
            f"The function {names} cannot be sent to the workers' processes: {error}. It uses a value from outside, "
            'such as a connection, a lock or an open file. Make that in a setup, or put both in a module.'
        ) from None
    return str(path)


def _name_of(function: Callable[..., Any]) -> str:
    inner = _without_partial(function)
    return getattr(inner, '__name__', type(inner).__name__)


def _without_partial(function: Callable[..., Any]) -> Callable[..., Any]:
    return function.func if isinstance(function, functools.partial) else function


def function_object(function: Callable[..., Any], setup: Callable[..., Any] | None, scratch: Path) -> RunnerWorker:
    """Return the worker for a function of this process, which is pickled to a file in `scratch`."""
    inner, name = _without_partial(function), _name_of(function)
    path = _pickle({'function': function, 'setup': setup}, scratch)
    code = code_digest(getattr(inner, '__code__', None))
    # Two functions of one name are different workers if they use different values. Lambdas also differ by code.
    values = hashlib.sha256(ascii([*plain_values([function, setup], {})]).encode()).hexdigest()
    identity = [getattr(inner, '__module__', ''), name, values, code if name == '<lambda>' else '']
    return RunnerWorker(Task(pickle=path), sys.executable, name, repr(identity), code)
