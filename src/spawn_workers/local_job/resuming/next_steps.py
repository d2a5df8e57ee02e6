"""The commands that resume a job or redo its missing items. Each names only the folder, so none holds a secret."""

import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from ...wording.text import short_path

_INPUT_FLAG = ' --secret-worker-input "$SECRET_WORKER_INPUT"'


@dataclass(frozen=True)
class NextSteps:
    """Makes shell commands. With `is_absolute` they work in any folder, as a reader of the report needs."""

    folder: Path
    needs_secret_input: bool = False
    redo_flags: str = ''
    is_absolute: bool = False

    @property
    def resume(self) -> str:
        return self._command('resume') + _INPUT_FLAG * self.needs_secret_input

    @property
    def redo(self) -> str:
        return f'{self._command("redo")}{_INPUT_FLAG * self.needs_secret_input} {self.redo_flags}'.rstrip()

    @property
    def item(self) -> str:
        return f'{self._command("item")} URL'

    def _command(self, action: str) -> str:
        spell = str if self.is_absolute else short_path
        program = _program_path()
        return shlex.join([_runnable(spell(program)) if program else 'spawn-workers', action, spell(self.folder)])


def _program_path() -> Path | None:
    """Return the path of `spawn-workers`, unless the shell finds this installation by that name."""
    own, found = Path(sys.executable).with_name('spawn-workers'), shutil.which('spawn-workers')
    return own if own.exists() and not (found and own.samefile(found)) else None


def _runnable(path: str) -> str:
    """Return a path that the shell does not look for on the PATH."""
    return path if '/' in path else f'./{path}'
