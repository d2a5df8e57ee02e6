"""Finds the command that runs an Actor folder, and checks that what it needs is installed."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

from ...errors import JobError
from ...machine.programs import VENV_PYTHON, users_python
from ..protocol import Json
from .json_files import read_object

_NODE_SCRIPTS = [f'{folder}{name}' for folder in ('', 'src/', 'dist/') for name in ('main.js', 'index.js')]
_PYTHON_SCRIPTS = ['main.py', '__main__.py', 'src/main.py']

_PLAIN_NODE_COMMAND = re.compile(r'node( +[\w./=@:-]+)+')
# A name, perhaps with extras and versions. Options, paths, links and lines with a condition do not match.
_PLAIN_REQUIREMENT = re.compile(r'([A-Za-z0-9][\w.-]*)(?<!\.whl)(?<!\.gz)\s*(?:[\[<>=!~][^;]*)?')
_PRINT_MISSING_PACKAGES = """
import sys
from importlib import metadata
print(*(name for name in sys.argv[1:] if not any(True for _ in metadata.distributions(name=name))))
"""


def find_command(folder: Path) -> list[str]:
    """Return the command to run in `folder`. Raises `JobError` if there is none, or if it cannot start."""
    if (folder / 'package.json').is_file():
        return _node_command(folder, read_object(folder / 'package.json'))
    if entry := _python_entry(folder):
        return [_interpreter(folder), *entry]
    if _first_file(folder, _NODE_SCRIPTS):
        return _node_command(folder, {})
    raise JobError(
        f'{folder} is not an Actor: it has no src/__main__.py, single package in src/, main.py, package.json or '
        'main.js. Give the folder in which `apify run` works.'
    )


def _first_file(folder: Path, candidates: list[str]) -> str | None:
    return next((name for name in candidates if (folder / name).is_file()), None)


def _in_folder(folder: Path, command: str) -> str:
    return f'cd {shlex.quote(str(folder))} && {command}'


def _node_command(folder: Path, package: Json) -> list[str]:
    scripts = package.get('scripts') or {}
    if start := scripts.get('start'):
        # npm would stay in memory beside each worker, so it runs only the scripts that need it.
        is_plain = _PLAIN_NODE_COMMAND.fullmatch(start) and not {'prestart', 'poststart'} & scripts.keys()
        program, *arguments = start.split() if is_plain else ['npm', 'start']
    elif script := _first_file(folder, [package.get('main') or 'main.js', *_NODE_SCRIPTS]):
        program, arguments = 'node', [script]
    else:
        raise JobError(f'{folder} has nothing to run. Add a "start" script to its package.json, or a main.js.')

    executable = shutil.which(program)
    if not executable:
        raise JobError(
            f'{folder} is a JavaScript Actor, and `{program}` is not on PATH. Install Node.js from https://nodejs.org, '
            f'then run: {_in_folder(folder, "npm install")}'
        )
    missing = [
        name
        for name in package.get('dependencies') or {}
        if not any((root / 'node_modules' / name).exists() for root in (folder, *folder.parents))
    ]
    if missing:
        raise JobError(f'{folder} needs {", ".join(missing)}. Run: {_in_folder(folder, "npm install")}')
    return [executable, *arguments]


def _python_entry(folder: Path) -> list[str] | None:
    for pattern in ('src/__main__.py', 'src/*/__main__.py', '[!.]*/__main__.py'):
        found = list(folder.glob(pattern))
        if len(found) == 1:
            return ['-m', '.'.join(found[0].parent.relative_to(folder).parts)]
    script = _first_file(folder, _PYTHON_SCRIPTS)
    return [script] if script else None


def _interpreter(folder: Path) -> str:
    """Return a Python with the folder's requirements: that of its `.venv`, else the running one or the user's."""
    if (folder / VENV_PYTHON).exists():
        return _checked_python(str(folder / VENV_PYTHON), folder, has_venv=True)
    try:
        return _checked_python(sys.executable, folder, has_venv=False)
    except JobError:
        with suppress(JobError):
            return _checked_python(users_python(Path.cwd()), folder, has_venv=False)
        raise


def _checked_python(python: str, folder: Path, *, has_venv: bool) -> str:
    """Return `python` if it has the folder's requirements, or raise `JobError` with the command that installs them."""
    requirements, pip_arguments = _requirements(folder)
    wanted = [match[1] for line in requirements if (match := _PLAIN_REQUIREMENT.fullmatch(line))]
    if not wanted:
        return python

    install = f'{VENV_PYTHON} -m pip install {pip_arguments}'
    create = f'{shlex.quote(sys.executable)} -m venv .venv && {install}'
    try:
        check = [python, '-c', _PRINT_MISSING_PACKAGES, *wanted]
        missing = subprocess.run(check, capture_output=True, text=True, check=True).stdout.split()  # noqa: S603
    except (OSError, subprocess.CalledProcessError):
        raise JobError(f'{python} does not run. Delete that .venv, then run: {_in_folder(folder, create)}') from None
    if missing:
        fix = _in_folder(folder, install if has_venv else create)
        raise JobError(f'{folder} needs {", ".join(missing)}. Run: {fix}')
    return python


def _requirements(folder: Path) -> tuple[list[str], str]:
    """Return the folder's requirements, and the arguments with which pip installs them."""
    if (path := folder / 'requirements.txt').is_file():
        lines = path.read_text(encoding='utf-8-sig', errors='replace').splitlines()
        return [line.partition('#')[0].strip() for line in lines], '-r requirements.txt'
    if (path := folder / 'pyproject.toml').is_file():
        try:
            return tomllib.loads(path.read_text(encoding='utf-8')).get('project', {}).get('dependencies', []), '.'
        except ValueError as error:
            raise JobError(f'{path} is not valid TOML: {error}') from None
    return [], ''
