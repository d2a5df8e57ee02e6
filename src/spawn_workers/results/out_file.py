"""The file that `--out` names. Its rows are added to or kept, and never destroyed."""

import asyncio
import itertools
import logging
import shlex
import shutil
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import AsyncFileLock, Timeout

from ..errors import JobError
from ..job_folder import JobFolder, StateFile, file_digest
from ..reports.records import Summary
from ..waiting import unless_stopped
from ..wording.setting_names import setting
from ..wording.text import short_path
from ..wording.words import count_of
from .formats import export
from .formats.json_rows import RowsToWrite
from .formats.tables import Changes
from .index_file import IndexFile
from .job_result import JobResult
from .merging import Merge, merge

CELLS_NAMED = 10

logger = logging.getLogger(__name__)


class _Export(StateFile):
    """What a job has written to one file, however often it was resumed."""

    digest: str = ''
    """The file's digest, as the job left it."""
    kept_as: str | None = None
    """The name, in the job's folder, of the copy of what the file held before."""
    rows: int = 0
    """How many of the job's rows are in the file, as an earlier release recorded it."""
    rows_if_unwritten: int | None = None
    """What earlier releases recorded just before a write, to stand for `rows` if they died before the file changed."""


class _Exports(StateFile):
    files: dict[str, _Export] = {}  # noqa: RUF012


@dataclass(frozen=True)
class WriteOutcome:
    """What a job has done to a result file."""

    path: Path
    added: int | None
    """How many rows the file has gained, or None if it was written anew."""
    duplicates: int
    """How many rows were not added, since the file had them."""
    changes: Changes
    still_short: int
    has_replaced_rows: bool
    """Whether the rows of items that were run again have replaced their old ones."""
    replaced: Path | None
    """A copy of what the file held before."""

    def amend(self, summary: Summary) -> Summary:
        """Take back a job's claim to be complete, if the file still lacks rows of URLs that the job has run again."""
        if not (self.still_short and summary.is_complete):
            return summary
        message = f'Not fully checked: {summary.message.partition(": ")[2]} The result file still lacks rows.'
        return summary.model_copy(update={'is_complete': None, 'message': message})

    def remarks(self) -> Iterator[tuple[str, str]]:
        """Yield what the user must know of how the file differs from the job's rows, each with a label."""
        rows, cells = count_of(self.duplicates, 'row'), count_of(self.changes.escaped_cells, 'cell')
        if self.duplicates:
            yield 'Left out', f"{rows} whose item, address or unique fields the file had. The job's folder has all."
        if self.changes.escaped_cells:
            yield 'Escaped', f"{cells} got a ' in front, so as not to run as a formula. An .xlsx result needs none."
        if cut := self.changes.cut_cells:
            more = f' and {len(cut) - CELLS_NAMED:,} more' if len(cut) > CELLS_NAMED else ''
            count, which = count_of(len(cut), 'cell'), ', '.join(cut[:CELLS_NAMED]) + more
            yield 'Cut', f"{count} too long for a sheet: {which}. The job's folder has all the text."
        if self.still_short:
            urls, when = count_of(self.still_short, 'URL'), 'once one job has run all lines and pages of a URL'
            yield 'Lacking', f'The file still lacks rows of {urls}. {setting("skipDone")} replaces them {when}.'
        if self.has_replaced_rows:
            yield 'Renewed', 'The file lacked rows of some items. Those were run again, and have their new rows only.'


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

    def open_index(self, match_field: str | None = None) -> IndexFile:
        """Return the file's index, or refuse a file that rows cannot be added to."""
        index = IndexFile(self.path.resolve(), self.item_field, self.required, adds=self.adds)
        with ExitStack() as on_error:
            on_error.callback(index.close)
            if self.adds:
                index.compare(match_field)
            on_error.pop_all()
        return index

    def temp_path(self, folder: JobFolder) -> Path:
        """Return the temporary file, whose name is fixed so that the job, once resumed, can remove it."""
        return self.path.resolve().with_name(f'.spawn-workers-{folder.digest}.tmp')

    def write(self, folder: JobFolder, result: JobResult, index: IndexFile) -> WriteOutcome:
        """Put the job's rows in the file, atomically."""
        temp_path = self.temp_path(folder)
        try:
            with TemporaryDirectory(prefix='.', suffix='.rows', dir=folder.state) as scratch:
                return self._write(folder, result, index, temp_path, Path(scratch, 'rows.jsonl'))
        except JobError as error:
            command = shlex.join(['spawn-workers', 'export', short_path(folder.path)])
            raise JobError(
                f'{error} The rows are in {short_path(result.path)}. To write them elsewhere: {command} FILE'
            ) from None
        finally:
            temp_path.unlink(missing_ok=True)

    def _write(
        self, folder: JobFolder, result: JobResult, index: IndexFile, temp_path: Path, rows: Path
    ) -> WriteOutcome:
        target, job = self.path.resolve(), folder.path.name
        exports = folder.read_state_file('exports', _Exports) or _Exports()
        last, has_old = exports.files.get(str(target), _Export()), export.has_content(target)
        field = index.match_field or result.done_field or result.naming_field or result.usual_field()
        if self.adds:  # The user may have changed the file while the job ran.
            index.compare(field)
        index.match_field = index.match_field or field
        is_ours = has_old and file_digest(target) == last.digest
        rows_before = last.rows if is_ours or last.rows_if_unwritten is None else last.rows_if_unwritten
        already_written = index.rows_written_by(job, rows_before)
        write = index.begin_write(job, result.count)
        with rows.open('wb', buffering=1 << 18) as file:
            index.add_rows(result.write_in_order(file, index, already_written), write)
        merged = Merge(result.count, 0, None)
        if self.adds and has_old and result.count:
            merged = merge(index, write, self.path, rows, self.unique_by)
        changes = export.write_temporary(
            temp_path, self.path, RowsToWrite(rows, self.item_field, merged.drops), add=self.adds
        )
        kept_as = last.kept_as
        if has_old and (merged.drops or not self.adds) and not is_ours:
            kept_as = _back_up(target, folder)
        try:
            digest = index.end_write(write, temp_path, result.finished.keys(), result.finished.links())
        except OSError as error:
            raise JobError(f'Cannot write the index of {short_path(self.path)}: {error.strerror}.') from None
        exports.files[str(target)] = _Export(digest=digest, kept_as=kept_as, rows=rows_before)
        folder.write_state_file('exports', exports)
        temp_path.replace(target)
        left_out = max(0, merged.left_out - already_written)  # The job's own earlier rows are no duplicates.
        added = merged.added if self.adds else None
        replaced = folder.path / kept_as if kept_as else None
        return WriteOutcome(self.path, added, left_out, changes, merged.still_short, bool(merged.drops), replaced)


def _back_up(path: Path, folder: JobFolder) -> str:
    """Copy a file that is about to be replaced to the job's folder, and return the copy's name."""
    stems = itertools.chain(['replaced'], (f'replaced-{number}' for number in itertools.count(2)))
    names = (stem + export.suffix_of(path) for stem in stems)
    name = next(name for name in names if not (folder.path / name).exists())
    temp_path = folder.path / f'.{name}.part'
    shutil.copyfile(path, temp_path)
    temp_path.replace(folder.path / name)
    return name
