"""Finds the user's Python, and checks that a shell command can start."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from ..errors import JobError
from ..runner.shell import shell

VENV_PYTHON = Path('.venv/Scripts/python.exe' if sys.platform == 'win32' else '.venv/bin/python')
FUNCTION_REFERENCE = re.compile(r'(.+\.py|[^\W\d][\w.]*):[^\W\d][\w.]*')
"""Matches `file.py:name` and `package.module:name`."""

_ASSIGNMENT = re.compile(r'\w+=.*', re.DOTALL)
_PLAIN_WORD = re.compile(r'[\w./+@ -]+')


def users_python(cwd: Path) -> str:
    """Return the Python of the active virtual environment, else of the one in `.venv`, else this one."""
    active = []
    if venv := os.environ.get('VIRTUAL_ENV'):
        active.append(Path(venv, *VENV_PYTHON.parts[1:]))
    if (conda := os.environ.get('CONDA_PREFIX')) and os.environ.get('CONDA_DEFAULT_ENV') != 'base':
        active.append(Path(conda, 'bin/python'))
    return str(next((path for path in (*active, cwd / VENV_PYTHON) if path.exists()), sys.executable))


def check_command(command: str, cwd: Path) -> None:
    """Raise `JobError` if a shell command plainly could not start."""
    if not command.strip() or '\0' in command:
        raise JobError("The command is empty, or not text. Give one such as 'python scrape.py'.")
    if not cwd.is_dir():
        raise JobError(f'{cwd} is not a folder, so the command cannot run in it.')
    if (parsed := _shell(cwd, '-n', '-c', '--', command)).returncode:
        raise JobError(f'The shell cannot read the command: {parsed.stderr.strip()}. Check its quotes.')
    if program := _first_program(command):
        _check_program(program, cwd)


def _first_program(command: str) -> str | None:
    """Return the command's first program, unless only running the command would tell which it is."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return None
    while words and _ASSIGNMENT.fullmatch(words[0]):
        assignment = words.pop(0)
        if assignment.startswith('PATH=') or re.search('[$`]', assignment):
            return None
    if not words or not _PLAIN_WORD.fullmatch(words[0]):
        return None
    defines_function = len(words) > 1 and words[1].startswith('(')
    return None if defines_function else words[0]


def _check_program(program: str, cwd: Path) -> None:
    path = cwd / program
    if '/' in program:
        if not path.is_file():
            raise JobError(f'The command starts "{program}", and there is no such file in {cwd}.')
        if not os.access(path, os.X_OK):
            raise JobError(
                f'The command starts "{program}", which is not executable. Put its interpreter first, as in '
                f'"python {program}", or run: chmod +x {shlex.quote(program)}'
            )
    elif _shell(cwd, '-c', 'command -v -- "$0"', program).returncode:
        fix = (
            f'Put its interpreter first, as in "python {program}".'
            if path.is_file()
            else 'Install it, or give its path.'
        )
        raise JobError(f'The command starts "{program}", which was not found on PATH. {fix}')


def _shell(cwd: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(  # noqa: S603
            [*shell(), *arguments],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors='replace',
            check=False,
        )
    except OSError as error:
        raise JobError(f'A command needs {shell()[0]}, which did not start: {error.strerror}.') from None
