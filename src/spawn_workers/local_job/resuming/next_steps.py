"""The commands that resume a job or redo its missing items. Each names only the folder, so none holds a secret."""

import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from ...wording.text import short_path

_HIDDEN_INPUT_FLAG = ' --secret-worker-input "$SECRET_WORKER_INPUT"'


@dataclass(frozen=True)
class NextSteps:
    """Makes shell commands. With `is_absolute` they work in any folder, as a reader of the report needs."""

    folder: Path
    needs_secret_input: bool = False
    redo_flags: str = ''
    is_absolute: bool = False

    @property
    def resume(self) -> str:
        return self._command('resume') + _HIDDEN_INPUT_FLAG * self.needs_secret_input

    @property
    def redo(self) -> str:
        return f'{self._command("redo")}{_HIDDEN_INPUT_FLAG * self.needs_secret_input} {self.redo_flags}'.rstrip()

    @property
    def item(self) -> str:
        return f'{self._command("item")} URL'

    def _command(self, action: str) -> str:
        return shlex.join([_program(), action, str(self.folder) if self.is_absolute else short_path(self.folder)])


def _program() -> str:
    """Return `spawn-workers` if the shell finds this installation by that name, and otherwise its full path."""
    own, found = Path(sys.executable).with_name('spawn-workers'), shutil.which('spawn-workers')
    if not own.exists() or (found and own.samefile(found)):
        return 'spawn-workers'
    return str(own)
