"""The commands that go on with a job, or redo what it left missing. They hold nothing that could be a secret."""

import json
import os
import shlex
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..apify_api.runs import Json
from ..job_folder import MISSING_ITEMS, JobFolder, replace_file
from ..text import short_path
from .arguments import LIST_INPUTS, JobArguments
from .flags import FLAGS
from .lists import is_link


@dataclass(frozen=True)
class NextSteps:
    """Shell commands, to be run in the folder in which the job was started."""

    resume: str
    redo: str


def prepare_next_steps(
    arguments: JobArguments, folder: JobFolder, *, max_depth: int | None, skip_done: bool
) -> NextSteps:
    """Make the commands. Flags that may hold a secret are saved in the job's folder, and known secrets nowhere."""
    # Without the variable, the command is refused, and does not go on without the secrets.
    secrets = ' --secret-worker-input "$SECRET_WORKER_INPUT"' if arguments.inputs.get('secretWorkerInput') else ''
    arguments = replace(arguments, inputs=_without_secrets(arguments.inputs))
    missing = ['--urls', short_path(folder.path / MISSING_ITEMS, arguments.cwd)]
    if _may_be_secret(arguments):
        replace_file(saved := folder.state / 'flags.json', arguments.as_saved())
        worker, lists = ['--saved-flags', short_path(saved, arguments.cwd)], []
    else:
        others = {alias: value for alias, value in arguments.inputs.items() if alias not in LIST_INPUTS}
        commands = {'--command': arguments.command, '--each': arguments.each}
        worker = [*(word for flag, text in commands.items() if text for word in _flag(flag, text)), *_flags(others)]
        lists = _flags({alias: value for alias, value in arguments.inputs.items() if alias in LIST_INPUTS})
        lists += [word for name in arguments.lists for word in _flag('--urls', name)]
    lists += ['--limit', str(arguments.limit)] if arguments.limit else []
    places = {'--input': arguments.input_path, '--out': arguments.out, '--storage': arguments.storage}
    rest = [
        word
        for flag, path in places.items()
        if path not in (None, JobArguments.storage)
        for word in _flag(flag, str(path))
    ]
    if arguments.is_on_apify:
        rest += ['--on-apify', *_flag('--env', [*arguments.env_names]), *_flag('--include', [*arguments.includes])]
    resume, redo = (shlex.join([_program(), 'run', *worker, *each, *rest]) + secrets for each in (lists, missing))
    if max_depth is not None and arguments.out_file:
        # As a list, missing pages would be at depth 0. The index of the result file knows their real depths.
        redo = resume if skip_done else f'{resume} --skip-done'
    return NextSteps(resume, redo)


def with_cd(command: str, cwd: Path) -> str:
    """Return the command for a reader of the report, whose shell may be in any folder."""
    return f'cd {shlex.quote(str(cwd))} && {command}'


def _without_secrets(inputs: Json) -> Json:
    inputs = {
        alias: value
        for alias, value in inputs.items()
        if alias not in ('token', 'secretWorkerInput') and value is not None
    }
    if options := inputs.get('workerOptions'):
        inputs['workerOptions'] = {name: value for name, value in options.items() if name != 'token'}
    return inputs


def _may_be_secret(arguments: JobArguments) -> bool:
    """Tell whether the arguments have free text: a link, a worker's input, or a command with more than file names."""
    program, *words = (arguments.command or arguments.each or '').split() or ['']
    return bool(
        arguments.inputs.get('workerInput')
        or arguments.inputs.get('inputUrls')
        or arguments.inputs.get('inputItems')
        or arguments.inputs.get('workerOptions', {}).get('webhooks')
        or any(map(is_link, arguments.lists))
        or '=' in program
        or not all(os.path.isfile(arguments.cwd / word) for word in words if word != '{}')  # noqa: PTH113 - a word may be too long for a path
    )


def _flags(inputs: Json) -> list[str]:
    ordered = sorted(inputs, key=list(FLAGS).index)
    return [word for alias in ordered for word in _flag(FLAGS[alias][0], inputs[alias])]


def _flag(flag: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag if value else flag.replace('--', '--no-', 1)]
    if isinstance(value, list):
        return [word for each in value for word in _flag(flag, each)]
    text = json.dumps(value) if isinstance(value, dict) else str(value)
    return [f'{flag}={text}'] if text.startswith('-') and text != '-' else [flag, text]


def _program() -> str:
    """Return `spawn-workers` if the shell finds this installation by that name, and otherwise its full path."""
    own, found = Path(sys.executable).with_name('spawn-workers'), shutil.which('spawn-workers')
    if not own.exists() or (found and own.samefile(found)):
        return 'spawn-workers'
    return str(own)
