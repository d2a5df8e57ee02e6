"""The file that `--out` names. Its rows are added to or kept, and never destroyed."""

import asyncio
import itertools
import logging
import shutil
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import AsyncFileLock, Timeout

from ..errors import JobError
from ..job_folder import JobFolder, StateFile, file_digest
from ..rows.names import name_at
from ..setting_names import setting
from ..text import short_path
from ..waiting import unless_stopped
from ..words import count_of
from .formats import export, json_rows
from .formats.json_rows import RowsToWrite
from .out_notes import LinkNote, OutNotes, item_key
from .repeats import Known, find_lost, find_repeats

logger = logging.getLogger(__name__)


class _Export(StateFile):
    """What a job has written to one file, however often it was resumed."""

    rows: int = 0
    """How many of the job's rows are in the file."""
    digest: str = ''
    """The file's digest, as the job left it."""
    rows_if_unwritten: int | None = None
    """Set just before the draft replaces the file. It stands for `rows` if the process died before that happened."""
    kept_as: str | None = None
    """The name, in the job's folder, of the copy of what the file held before."""


class _Exports(StateFile):
    files: dict[str, _Export] = {}  # noqa: RUF012


@dataclass(frozen=True)
class JobRows:
    """A job's rows, and what is known of its items."""

    path: Path
    count: int
    match_field: str | None = None
    finished: Collection[int] = ()
    """The `item_key` of each item that the job has finished."""
    links: Iterable[LinkNote] = ()
    shared_names: Collection[int] = ()


@dataclass(frozen=True)
class WriteOutcome:
    """What a job has done to a result file."""

    path: Path
    added: int | None
    """How many rows the file has gained, or None if it was written anew."""
    repeats: int
    """How many rows were not added, since the file had them."""
    escaped_cells: int
    replaced: Path | None
    """A copy of what the file held before."""

    def remarks(self) -> Iterator[tuple[str, str]]:
        """Yield what the user must know of how the file differs from the job's rows, each with a label."""
        repeats, cells = count_of(self.repeats, 'row'), count_of(self.escaped_cells, 'cell')
        if self.repeats:
            yield 'Left out', f"{repeats} whose item, address or unique fields the file had. The job's folder has all."
        if self.escaped_cells:
            yield 'Guarded', f"{cells} got a ' in front, so as not to run as a formula. An .xlsx result needs none."


@dataclass(frozen=True)
class OutFile:
    """Where the user wants the rows."""

    path: Path
    adds: bool = False
    item_field: str | None = None
    unique_by: Sequence[str] = ()
    required: Sequence[str] = ()

    def check(self, inputs: Iterable[Path]) -> None:
        """Refuse a file that cannot be written, or that the job reads."""
        export.check_destination(self.path)
        for other in inputs:
            if self.path.exists() and other.exists() and self.path.samefile(other):
                raise JobError(
                    f'The rows would overwrite {other}, which the job reads: choose another {setting("outFile")}.'
                )

    @asynccontextmanager
    async def lock(self, stop_requested: asyncio.Event) -> AsyncIterator[None]:
        """Wait until no other job has the file, and keep them out until the block ends or this process dies."""
        target = self.path.resolve()
        lock = AsyncFileLock(path := target.with_name(f'.{target.name}.lock'), run_in_executor=False)
        try:
            await lock.acquire(blocking=False)
        except Timeout:
            logger.warning(f'Another job is writing {short_path(self.path)}. This one waits until it has ended.')
            async with unless_stopped(stop_requested):
                await lock.acquire()
        try:
            yield
        finally:
            path.unlink(missing_ok=True)  # The library sees that, and a job that waits makes a new one.
            await lock.release()

    def open_notes(self) -> OutNotes:
        """Return the file's notes, or refuse a file that rows cannot be added to."""
        notes = OutNotes(self.path.resolve())
        if self.adds and notes.unexplained_rows is None:
            self._count_rows()
        return notes

    def draft(self, folder: JobFolder) -> Path:
        """Return the temporary file, whose name is fixed so that the job, once resumed, can remove it."""
        return self.path.resolve().with_name(f'.spawn-workers-{folder.digest}.tmp')

    def write(self, folder: JobFolder, rows: JobRows, notes: OutNotes) -> WriteOutcome:
        """Put the job's rows in the file, in one step."""
        target, draft = self.path.resolve(), self.draft(folder)
        exports = folder.read_state_file('exports', _Exports) or _Exports()
        last, has_old = exports.files.get(str(target), _Export()), export.has_content(target)
        is_ours = has_old and file_digest(target) == last.digest
        first = last.rows
        if last.rows_if_unwritten is not None and not is_ours:  # The last write never took place.
            first = last.rows_if_unwritten
        new = RowsToWrite(rows.path, first if self.adds and has_old else 0, self.item_field, required=self.required)
        notes.refresh()  # The user may have changed the file while the job ran.
        if not self.adds:
            notes.forget()
        field = notes.match_field = notes.match_field or rows.match_field
        may_lack_rows = new.first > 0 and not notes.has_write_of(folder.path.name)
        if may_lack_rows and field:
            new = replace(new, again=find_lost(self.path, new, field))
        if self.adds:
            new = replace(
                new,
                left_out=find_repeats(
                    self.path, new, field, self.unique_by, Known(notes.has_finished, rows.shared_names)
                ),
            )
        added = rows.count - new.first + len(new.again) - len(new.left_out)
        kept_as = last.kept_as
        try:
            escaped = export.write_draft(draft, self.path, new, add=self.adds)
            if has_old and not self.adds and not is_ours:
                kept_as = _back_up(target, folder)
            written = _Export(rows=rows.count, digest=file_digest(draft), rows_if_unwritten=new.first, kept_as=kept_as)
            if may_lack_rows:  # Then only the rows themselves can tell what is done.
                notes.add_write('', written.digest, (self._count_rows() if self.adds else 0) + added, (), rows.links)
            else:
                unexplained = self._count_rows() if notes.unexplained_rows is None else notes.unexplained_rows
                finished = _confirmed(rows, rows.finished, field)
                notes.add_write(folder.path.name, written.digest, unexplained, finished, rows.links)
            exports.files[str(target)] = written
            folder.write_state_file('exports', exports)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        written.rows_if_unwritten = None
        folder.write_state_file('exports', exports)
        replaced = folder.path / kept_as if kept_as else None
        return WriteOutcome(self.path, added if self.adds else None, len(new.left_out), escaped, replaced)

    def _count_rows(self) -> int:
        return sum(1 for _ in export.read_rows(self.path))


def _confirmed(rows: JobRows, finished: Collection[int], field: str | None) -> Collection[int]:
    """Return the finished items, without those that have no row by the file's matching field.

    A job of a few items may not find the field by itself, and then takes an item without a row for finished.
    """
    if rows.match_field or not field:
        return finished
    named = {item_key(name_at(json_rows.parse_row(row), field) or '') for row in json_rows.lines(rows.path)}
    return named if named <= set(finished) else finished


def _back_up(path: Path, folder: JobFolder) -> str:
    """Copy a file that is about to be replaced to the job's folder, and return the copy's name."""
    stems = itertools.chain(['replaced'], (f'replaced-{number}' for number in itertools.count(2)))
    names = (stem + path.suffix for stem in stems)
    name = next(name for name in names if not (folder.path / name).exists())
    draft = folder.path / f'.{name}.part'
    shutil.copyfile(path, draft)
    draft.replace(folder.path / name)
    return name
