"""The index beside a result file: which items are finished, how many rows each has, and a crawl's frontier.

A row's *label* is a digest of its value in the field that names items. Counting labels shows which rows an edit has
removed, so the user may sort the file, edit other cells or add rows. An item that has lost rows is run again. The index
is worked on as a private copy, which replaces the file atomically.
"""

import bisect
import functools
import itertools
import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ..apify_api.bodies import item_to_json, parse_object
from ..apify_api.runs import Json
from ..errors import JobError
from ..job_folder import file_digest
from ..rows.names import has_fields, is_error_row
from ..scratch import execute_for
from ..wording.setting_names import setting
from ..wording.text import short_path
from .done_links import link_key, row_key
from .formats import export
from .formats.tables import text_at
from .index_format import COLUMNS, NO_LABEL, PARTIAL, SUFFIX, WHOLE, LinkEntry, RowsEntry, item_key, open_copy, publish

SORTED_KEYS_MAX = 100_000
"""How many keys are sorted at a time. SQLite inserts keys fastest in their order."""
_CHANGED = """
INSERT INTO changed SELECT label, sum(count) AS known, count(at) AS total, max(is_good), min(at) FROM (
    SELECT label, count, NULL AS is_good, NULL AS at FROM rows UNION ALL SELECT label, NULL, is_good, rowid FROM found
) GROUP BY label HAVING known IS NOT total OR NOT max(is_good)
"""
_DEFICITS = f"""
CREATE TEMP TABLE deficits AS
SELECT label, sum(count) - total AS rows, label = {NO_LABEL} OR min(name) IS NOT max(name)
    OR count(name) < count(*) AS is_shared
FROM rows CROSS JOIN changed USING (label) GROUP BY label HAVING rows > 0 OR NOT is_good
"""  # noqa: S608
"""The labels of which the file has too few rows, or none that counts. A shared one is no single item's."""


class IndexFile:
    """The index of one result, which implements `ResultIndex`.

    Each write is recorded with the digest that the result then has, before the result changes. So after a kill, or when
    a backup is put back, the digest tells which writes the file has. If none fits, its rows are counted.
    """

    def __init__(self, result: Path, item_field: str | None, required: Sequence[str], *, adds: bool) -> None:
        self._result, self._path = result, result.with_name(result.name + SUFFIX)
        self.item_field, self.required = item_field, required
        self._folder = TemporaryDirectory()
        self._copy = Path(self._folder.name, 'index')
        self.match_field: str | None = None
        self.rows_gone = 0
        self._digest, self._has_counts, self._has_lost = '', True, False
        self._finished: array[int] | None = None
        """The keys in the table `finished`, in order. A query for each would take several times as long."""
        try:
            self.db = open_copy(self._path, self._copy, keeps_old=adds and export.has_content(result))
        except BaseException:
            self._folder.cleanup()
            raise

    def close(self) -> None:
        self.db.close()
        self._folder.cleanup()

    # Lookups

    @property
    def needs_field(self) -> bool:
        return bool(self._digest) and not self._has_counts

    def has_finished(self, name: str, *other_keys: str) -> bool:
        key = item_key(name)
        # `~key` finishes every item with this name.
        is_known = (self._has_key(~key) or any(map(self.has_key, other_keys))) if other_keys else self._has_key(key)
        return is_known and not self._is_lost(key)

    def has_lost(self, name: str) -> bool:
        return self._is_lost(item_key(name))

    def is_shared(self, name: str) -> bool:
        return bool(self._shared_names) and item_key(name) in self._shared_names

    @functools.cached_property
    def _shared_names(self) -> set[int]:
        return {
            name for (name,) in self.db.execute('SELECT name FROM rows GROUP BY name HAVING min(item) != max(item)')
        }

    def is_in_frontier(self, key: str) -> bool:
        return self._has('open_links WHERE item = ?', item_key(key))

    def has_key(self, key: str) -> bool:
        return self._has_key(item_key(key))

    def frontier_links(self) -> Iterator[tuple[Json, int]]:
        lost = f'SELECT request, depth FROM rows WHERE state != {WHOLE} AND request NOT NULL'  # noqa: S608
        links = map(self.db.execute, (lost, 'SELECT request, depth FROM open_links ORDER BY write, depth'))
        return ((parse_object(request), depth) for request, depth in itertools.chain.from_iterable(links))

    def rows(self) -> Iterator[Json]:
        """Yield the file's rows, except those of the items that are to be run again."""
        labels = {label for (label,) in self.db.execute(f'SELECT label FROM rows WHERE state != {WHOLE}')}  # noqa: S608
        return (row for row in export.read_rows(self._result) if not labels or self.label_of(row) not in labels)

    def label_of(self, row: Json) -> int:
        return item_key(self.name_in(row))

    def name_in(self, row: Json) -> str:
        return text_at(row, self.match_field, self.item_field) if self.match_field else ''

    def rows_written_by(self, job: str, before_format_3: int) -> int:
        """Return how many rows a job had at its last write to the file. An index before format 3 lacks the count."""
        found = self.db.execute('SELECT job_rows FROM writes WHERE job = ? ORDER BY id DESC', [job]).fetchone()
        if not found:
            return 0
        return before_format_3 if found[0] is None else int(found[0])

    def has_write_after(self, job: str, at: float) -> bool:
        """Tell whether another job than this has written the result since that time."""
        return self._has("writes WHERE job NOT IN (?, '') AND at > ?", job, at)

    def _has(self, rows: str, *values: object) -> bool:
        return bool(self.db.execute(f'SELECT 1 FROM {rows} LIMIT 1', values).fetchall())  # noqa: S608

    def _is_lost(self, key: int) -> bool:
        return self._has_lost and self._has('lost WHERE name = ?', key)

    def _has_key(self, key: int) -> bool:
        if (keys := self._finished) is None:
            rows = self.db.execute('SELECT item FROM finished ORDER BY item')
            keys = self._finished = array('q', itertools.chain.from_iterable(rows))
        return (at := bisect.bisect(keys, key)) > 0 and keys[at - 1] == key

    # Comparing the index with the file

    def compare(self, field: str | None = None) -> None:
        """Bring the index in line with the file as it is now. `field` names the rows' items from now on."""
        digest = file_digest(self._result) if export.has_content(self._result) else ''
        if digest == self._digest and field in (None, self.match_field) and (self._has_counts or not field):
            return
        query = 'SELECT id, match_field, unexplained_rows, rows_gone, digest FROM writes'
        write = self.db.execute(f'{query} ORDER BY digest = ? DESC, id DESC', [digest]).fetchone() if digest else None
        id_, known_field, unexplained, rows_gone, known_digest = write or (0, None, 0, None, '')
        is_latest = not self._undo_writes_after(id_) and known_digest == digest
        self._digest, self.match_field, self.rows_gone = digest, field or known_field, rows_gone or 0
        self._has_counts = not digest or (rows_gone is not None and self.match_field == known_field)
        if not self._has_counts:
            self._adopt_file(unexplained if known_digest == digest else None, is_indexed=bool(write))
        elif digest and (self.required or not is_latest):
            self._count_rows()
            self._adopt_rows(finished_before=None)
            self._flag_short_items()
        self._record_lost()

    def _undo_writes_after(self, write: int) -> bool:
        """Undo the later writes, and return whether there were any."""
        if not self._has('writes WHERE id > ?', write):
            return False
        self._finished = None
        for table in ('finished', *COLUMNS):
            self.db.execute(f'DELETE FROM {table} WHERE write > ?', [write])  # noqa: S608
        for table, columns in COLUMNS.items():
            query = f'REPLACE INTO {table} SELECT {columns} FROM past_{table} WHERE write <= ?1 AND until > ?1'  # noqa: S608
            self.db.execute(query, [write])
            self.db.execute(f'DELETE FROM past_{table} WHERE until > ?', [write])  # noqa: S608
        self.db.execute('DELETE FROM writes WHERE id > ?', [write])
        return True

    def _adopt_file(self, unexplained_rows: int | None, *, is_indexed: bool) -> None:
        """Count the rows of a file that has no counts by this field. If it has changed, only its rows count."""
        if not self.match_field and is_indexed and any('input' in row for row in itertools.islice(self.rows(), 1)):
            self.match_field = 'input'
        if not (self.match_field or unexplained_rows == 0):
            self._count_rows()  # That refuses a file which cannot be added to.
            return
        self.db.execute('DELETE FROM rows')
        self._count_rows()
        self._adopt_rows(unexplained_rows)
        self._flag_short_items()
        self._has_counts = True

    def _count_rows(self) -> None:
        def found(row: Json) -> tuple[int, int, bytearray]:
            is_good = not is_error_row(row) and has_fields(row, self.required)
            return item_key(name := self.name_in(row)), 1 if is_good else 0, bytearray(name, 'utf-8', 'replace')

        self.db.executescript('DELETE FROM found; DELETE FROM changed')
        execute_for(self.db, 'INSERT INTO found VALUES {}', map(found, export.read_rows(self._result)))
        self.db.execute(_CHANGED)

    def _adopt_rows(self, finished_before: int | None) -> None:
        """Index the file's unknown rows. Each finishes the item that it names exactly.

        With `finished_before`, only the rows before that one do: the index already has the items of the others.
        """
        write, keys = self._record_write('', self._digest, 0), array('q')
        self.add_rows(self._new_entries(finished_before, keys, was_indexed=write > 1), write)
        if not self._has_counts and finished_before is None:
            self.db.execute('DELETE FROM finished')
        self._add_finished(keys, write)

    def _new_entries(
        self, finished_before: int | None, keys: 'array[int]', *, was_indexed: bool
    ) -> Iterator[RowsEntry]:
        """Yield an entry for each label that has none, and add the keys of the items that they finish."""
        query = 'SELECT c.label, total, first - 1, text FROM changed c JOIN found f ON f.rowid = first AND known ISNULL'
        for label, total, first, text in self.db.execute(query):
            request = {'url': text.decode()}
            if label == NO_LABEL:
                yield from () if self._has_counts else [RowsEntry(label, total, None, None, WHOLE, 0, None)]
                continue
            if finished_before is None or first < finished_before:
                keys.extend((label, ~label))  # `~label` stands for all lines of a URL.
            elif not self._has_key(label):
                name = None if self.match_field == 'input' else label  # A function's item is never there in part.
                yield RowsEntry(label, total, name, name, PARTIAL if name else WHOLE, 0, None)
                continue
            keys.append(item_key(row_key(request)))
            is_page = was_indexed and not self._has_counts and self.has_key(link_key(request, has_rows=True))
            yield RowsEntry(label, total, label, label, WHOLE, is_page, item_to_json(request) if is_page else None)

    def _flag_short_items(self) -> None:
        db = self.db
        db.executescript(f'DROP TABLE IF EXISTS deficits; {_DEFICITS}')
        has_names = self._has(f'found WHERE label != {NO_LABEL}')
        if not has_names and self._has('found') and self._has(f'deficits WHERE label != {NO_LABEL}'):
            raise JobError(
                f'No row of {short_path(self._result)} has the field "{self.match_field}" any more, so none can be '
                f'tied to its item. Put it back, set {setting("matchField")} to its new name, or choose another file.'
            )
        is_short = 'label IN (SELECT label FROM deficits WHERE NOT is_shared)'
        db.execute(f'UPDATE rows SET state = ({is_short}) WHERE state != {PARTIAL} AND state != ({is_short})')  # noqa: S608
        self.rows_gone = int(db.execute('SELECT total(max(rows, 0)) FROM deficits WHERE is_shared').fetchone()[0])
        db.execute('UPDATE writes SET rows_gone = ? WHERE id = (SELECT max(id) FROM writes)', [self.rows_gone])

    def _record_lost(self) -> None:
        self.db.execute('DELETE FROM lost')
        query = f'INSERT OR IGNORE INTO lost SELECT name FROM rows WHERE state != {WHOLE} AND name NOT NULL'  # noqa: S608
        self._has_lost = self.db.execute(query).rowcount > 0

    # Writing

    def begin_write(self, job: str, job_rows: int) -> int:
        write = self._record_write(job, '', job_rows)
        if self.needs_field:  # The next job must look at the file's rows so far again.
            query = 'UPDATE writes SET rows_gone = NULL, unexplained_rows = (SELECT count(*) FROM found) WHERE id = ?'
            self.db.execute(query, [write])
        return write

    def _record_write(self, job: str, digest: str, job_rows: int) -> int:
        values = job, time.time(), digest, self.match_field, job_rows, self.rows_gone
        return self.db.execute('INSERT INTO writes VALUES (NULL, ?, ?, ?, ?, 0, ?, ?)', values).lastrowid or 0

    def add_rows(self, entries: Iterable[tuple[object, ...]], write: int) -> None:
        columns = f'column1, column2, column3, column4, column5, column6, nullif(column7, 0), {write}'
        execute_for(self.db, f'INSERT INTO rows SELECT {columns} FROM (VALUES {{}})', entries)  # noqa: S608

    def _add_finished(self, keys: Iterable[int], write: int) -> None:
        keys, self._finished = iter(keys), None
        while part := sorted(itertools.islice(keys, SORTED_KEYS_MAX)):
            execute_for(self.db, 'INSERT OR IGNORE INTO finished VALUES {}', zip(part, itertools.repeat(write)))

    def end_write(self, write: int, temp_path: Path, finished: Iterable[int], links: Iterable[LinkEntry]) -> str:
        """Publish the index for `temp_path`, which is about to replace the result, and return that file's digest."""
        db, digest = self.db, file_digest(temp_path)
        for key, depth, was_run, request in links:
            if was_run or not request:  # A failed link goes to the back, so that it holds up no other.
                db.execute('DELETE FROM open_links WHERE item = ?', [key])
            if request:
                db.execute('INSERT OR IGNORE INTO open_links VALUES (?, ?, ?, ?)', [key, depth, request, write])
        self._add_finished(finished, write)
        db.execute('UPDATE writes SET digest = ?, at = ? WHERE id = ?', [digest, time.time(), write])
        db.commit()
        publish(self._path, self._copy, temp_path.with_suffix('.index'), temp_path.stat())
        return digest
