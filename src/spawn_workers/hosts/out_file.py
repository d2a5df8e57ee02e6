"""The file that `--out` names. Its rows are added to or kept, and never destroyed."""

import itertools
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..errors import JobError
from . import export
from .folder import JobFolder, Note, file_digest


class _Export(Note):
    """What a job has written to one file, over all its lives."""

    rows: int = 0
    """How many of the job's rows are in the file."""
    digest: str = ''
    """Of the file, as the job left it."""
    rows_if_unwritten: int | None = None
    """Set while the draft is about to take the file's place: `rows`, if it never did."""
    kept_as: str | None = None


class _Exports(Note):
    files: dict[str, _Export] = {}  # noqa: RUF012


@dataclass(frozen=True)
class OutFile:
    """Where the user wants the rows."""

    path: Path
    adds: bool = False
    item_field: str | None = None

    def check(self, inputs: Iterable[Path]) -> None:
        """Refuse a file that cannot be written or added to, or that the job reads."""
        export.check_destination(self.path)
        for other in inputs:
            if self.path.exists() and other.exists() and self.path.samefile(other):
                raise JobError(f'The rows would overwrite {other}, which the job reads: choose another outFile.')
        if self.adds:
            for _ in export.read_rows(self.path):
                pass

    def draft(self, folder: JobFolder) -> Path:
        """Return the temporary file, whose name is fixed so that the job's next life can remove it."""
        return self.path.resolve().with_name(f'.spawn-workers-{folder.digest}.tmp')

    def write(self, folder: JobFolder, rows: Path, count: int) -> Path | None:
        """Put the job's rows in the file, in one step. Return where the job keeps the file that it replaced."""
        target, draft = self.path.resolve(), self.draft(folder)
        exports = folder.read_note('exports', _Exports) or _Exports()
        last = exports.files.get(str(target), _Export())
        is_ours = target.exists() and file_digest(target) == last.digest
        first = last.rows if is_ours or last.rows_if_unwritten is None else last.rows_if_unwritten
        if not (self.adds and target.exists()):
            first = 0
        kept_as = last.kept_as
        try:
            export.write_draft(draft, self.path, export.NewRows(rows, first, self.item_field), add=self.adds)
            if not self.adds and not is_ours and target.exists() and target.stat().st_size:
                kept_as = _keep(target, folder)
            written = _Export(rows=count, digest=file_digest(draft), rows_if_unwritten=first, kept_as=kept_as)
            exports.files[str(target)] = written
            folder.write_note('exports', exports)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        written.rows_if_unwritten = None
        folder.write_note('exports', exports)
        return folder.path / kept_as if kept_as else None


def _keep(path: Path, folder: JobFolder) -> str:
    names = (f'replaced{f"-{number}" * (number > 1)}{path.suffix}' for number in itertools.count(1))
    name = next(name for name in names if not (folder.path / name).exists())
    draft = folder.path / f'.{name}.part'
    shutil.copyfile(path, draft)
    draft.replace(folder.path / name)
    return name
