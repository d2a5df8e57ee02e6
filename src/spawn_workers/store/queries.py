"""Reads a store as its last commit left it, for reports, for `item` and for the result's index file."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..apify_api.bodies import parse_object, to_json
from ..memory.curves import Point
from ..rows.names import name_at
from ..runner.errors import Error
from ..sources.rows import ERROR_FIELD, SkippedRow
from ..wording.words import without_details
from .errors import RUN_KINDS, SILENT_KINDS, UNCHECKED_KINDS
from .files import RESULTS, STORE
from .on_ranges.attempts import AttemptRecord, Attempts
from .on_ranges.ids import Ids
from .records import Facts, Run
from .schema import ERROR_COLUMNS, STATES, LeftOut, State, connect

_IS_NOT_DONE = "i.state IN ('waiting', 'running', 'failed', 'no_row')"
_IS_PARTIAL = f'i.row_count > 0 AND i.is_partial AND {_IS_NOT_DONE}'
"""Such an item is reported as unchecked."""
_WITH_ERRORS = f"""
    items i INDEXED BY items_with_errors CROSS JOIN errors e ON e.id = i.error_id AND i.error_id NOT NULL
    AND {_IS_NOT_DONE} AND NOT i.is_partial
"""
"""The items that are missing, or will be unless a retry helps."""
_IS_FINAL = "i.state IN ('failed', 'no_row')"
_IS_OF_RUN = f'e.kind IN {RUN_KINDS}'
_ITEMS = 'items i LEFT JOIN errors e ON e.id = i.error_id'
_ENTRY = f"""
    SELECT i.id, i.request, i.state, i.line, i.depth, i.parent_id, i.run_id, i.rows_at, i.rows_bytes, i.has_data,
        ifnull(i.number, i.id + :unlisted) AS list_index, {_IS_PARTIAL}, e.cause, {ERROR_COLUMNS}
"""
_ALL_ENTRIES = f'{_ENTRY} FROM {_ITEMS}'


class Entry(NamedTuple):
    """An entry of the list or a link, and what has become of it."""

    id: int
    request: bytes
    """Empty if the entry has not been read from its dataset."""
    state: State | LeftOut
    line: int
    depth: int
    parent_id: int | None
    run_id: int | None
    rows_at: int | None
    rows_bytes: int | None
    has_data: bool
    number: int
    """The entry's index in the user's list, from 0. Links continue the numbering."""
    is_partial: bool
    """The item is not done, but the output has some of its rows."""
    cause: str | None
    error: Error | None
    """The item's last error, unless it is done."""

    @property
    def is_without_rows(self) -> bool:
        """Whether the item was run to an end, in a run that did not fail, and gave no row."""
        has_ended = self.state in ('failed', 'no_row') and not self.is_partial
        return has_ended and not (self.error and self.error.kind in RUN_KINDS)

    def is_failed_or_unfinished(self, *, requires_rows: bool) -> bool:
        states = ('waiting', 'running', 'failed', 'no_row' if requires_rows else '')
        return self.state in states and not self.is_partial

    def with_reason(self) -> bytes:
        """Return the item as it came in, with the reason of its last error."""
        return to_json(parse_object(self.request) | {ERROR_FIELD: self.error.reason}) if self.error else self.request


class Outcome(NamedTuple):
    """What a result's index file needs to know of an item."""

    state: State | LeftOut
    depth: int
    was_run: bool
    has_data: bool
    http_status: int | None
    is_partial: bool

    @classmethod
    def parse(cls, text: str | None) -> 'Outcome':
        """Read a text from `StoreReader.outcomes`. None stands for the usual outcome, which is much quicker to read."""
        return cls._make(json.loads(text) if text else ('done', 0, True, True, None, False))


class CauseCount(NamedTuple):
    """The items whose last errors are alike."""

    cause: str
    label: str
    """The cause, with the message if the errors have the same one."""
    size: int
    failed: int
    """How many of the items will not be tried again."""
    error: Error


class HostTally(NamedTuple):
    """The items of one host."""

    host: str
    items: int
    missing: int
    errors: int
    """On the pool: the attempts that have failed, whether or not a retry has helped."""
    is_slowed: bool


class StoreReader:
    """The queries of reports. Without an executor's connection, a reader opens its own, which blocks no executor."""

    def __init__(self, folder: Path, db: sqlite3.Connection | None = None, facts: Facts | None = None) -> None:
        self._db = db or connect(folder / STORE, sqlite3.Connection)
        self.results_path = folder / RESULTS
        self.facts = facts or Facts.read(self._db)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Make `facts` and every query in the block see the same commit."""
        self._db.execute('BEGIN')
        try:
            self.facts = Facts.read(self._db)
            yield
        finally:
            self._db.execute('ROLLBACK')

    def executor(self) -> str | None:
        """Return what ranges have in flight, as JSON, or None in a job on the pool."""
        return self._db.execute('SELECT executor FROM job').fetchone()[0]  # type: ignore[no-any-return]

    # Items

    def name_in(self, request: bytes) -> str:
        return name_at(parse_object(request), self.facts.name_field) or ''

    def entry(self, id_: int) -> Entry:
        return next(self._entries(f'{_ALL_ENTRIES} WHERE i.id = :id', id=id_))

    def entries(self, *states: State | LeftOut) -> Iterator[Entry]:
        """Yield the entries that have these states, in the list's order."""
        return self._entries(f'{_ALL_ENTRIES} WHERE i.state IN ({", ".join(map(repr, states))}) ORDER BY list_index')

    def left_out_entries(self, state: LeftOut, limit: int = -1) -> Iterator[Entry]:
        query = f'{_ALL_ENTRIES} WHERE i.id >= 0 AND i.state = :state ORDER BY i.id LIMIT :limit'
        return self._entries(query, state=state, limit=limit) if self.facts.count(state) else iter(())

    def missing_entries(self) -> Iterator[Entry]:
        """Yield the items that are neither done nor unchecked, in the list's order."""
        states: list[State] = ['waiting', 'running', 'failed', 'no_row']
        return self.entries(*states) if self.facts.count(*states) else iter(())

    def entries_with_errors(self, limit: int, cause: str | None = None) -> Iterator[Entry]:
        """Yield the first items that were run to an end without a row or, of one cause, any that have it."""
        condition = f'{_IS_FINAL} AND NOT {_IS_OF_RUN}' if cause is None else 'e.cause = :cause'
        query = f'{_ENTRY} FROM {_WITH_ERRORS} WHERE {condition} ORDER BY i.id LIMIT :limit'
        return self._entries(query, cause=cause, limit=limit)

    def count_partial(self) -> Counter[str]:
        """Return how many items that are not done have some of their rows in the output, by their state."""
        query = f'SELECT i.state, count(*) FROM items i WHERE {_IS_PARTIAL} GROUP BY 1'  # noqa: S608
        return Counter(dict(self._db.execute(query).fetchall()))

    def partial_with_error(self, cause: str, limit: int) -> Iterator[Entry]:
        """Yield the first items that have some of their rows, and whose last error has this cause."""
        query = f'{_ALL_ENTRIES} WHERE {_IS_PARTIAL} AND e.cause = :cause LIMIT :limit'
        return self._entries(query, cause=cause, limit=limit)

    def count_by_kind(self) -> Counter[str]:
        """Return how many items are missing and will not be retried, by the kind of their error."""
        query = f'SELECT e.kind, count(*) FROM {_WITH_ERRORS} WHERE {_IS_FINAL} GROUP BY 1'  # noqa: S608
        return Counter(dict(self._db.execute(query).fetchall()))

    def rows_of_failed_items(self) -> dict[int, int]:
        """Return how many rows the output has of each item that failed halfway."""
        query = "SELECT id, row_count FROM items WHERE row_count > 0 AND state = 'failed' AND NOT is_partial"
        return dict(self._db.execute(query))

    def unchecked_causes(self) -> list[tuple[str | None, str, int]]:
        """Return the kind and the cause of the error of the unchecked and the partial items, with their count."""
        query = f"""
            SELECT e.kind, ifnull(e.cause, ''), sum(items) AS size FROM (
                SELECT error_id, count(*) AS items FROM items WHERE state = 'unchecked' AND error_id NOT NULL GROUP BY 1
                UNION ALL SELECT i.error_id, count(*) FROM items i WHERE {_IS_PARTIAL} GROUP BY 1
            ) LEFT JOIN errors e ON e.id = error_id GROUP BY 1, 2 ORDER BY size DESC
        """  # noqa: S608
        return self._db.execute(query).fetchall()

    def of_failed_runs(self) -> dict[int, Ids]:
        """Return the items that have failed with their run, by that run."""
        query = f"SELECT i.id, i.run_id FROM {_WITH_ERRORS} WHERE i.state = 'failed' AND {_IS_OF_RUN} ORDER BY i.id"  # noqa: S608
        return Ids.group(self._db.execute(query))

    def requests(self) -> sqlite3.Cursor:
        """Return the id and the request of every entry."""
        return self._db.execute('SELECT id, request FROM items WHERE request NOT NULL')

    def count_unread(self) -> int:
        return int(self._db.execute('SELECT count(*) FROM items WHERE ifnull(length(request), 0) = 0').fetchone()[0])

    def outcomes(self) -> sqlite3.Cursor:
        """Return, for each item and left-out link, its id, its request, where its rows lie, and a text for `Outcome`.

        The address to which a page was redirected has the outcome of that page.
        """
        query = f"""
            SELECT i.id, i.request, i.rows_at, i.rows_bytes, iif(
                i.state = 'done' AND i.depth = 0 AND i.has_data AND i.error_id IS NULL AND i.run_id NOT NULL,
                NULL,
                json_array(
                    ifnull(page.state, i.state), i.depth, i.run_id NOT NULL, ifnull(page.has_data, i.has_data),
                    e.http_status, ({_IS_PARTIAL}) OR e.kind IS 'cut_off'
                )
            )
            FROM {_ITEMS} LEFT JOIN items page ON i.state = 'redirect' AND page.id = i.parent_id
            WHERE i.state NOT IN ('duplicate', 'done_earlier', 'blank', 'twin', 'trap') AND i.request NOT NULL
                AND (i.state != 'redirect' OR (page.state = 'done' AND :is_crawl))
            ORDER BY {'i.id' if self.executor() is None else 'ifnull(i.number, i.id + :unlisted)'}
        """  # noqa: S608
        return self._db.execute(query, {'unlisted': self.facts.unlisted, 'is_crawl': self.facts.is_crawl})

    def has_row_offsets(self) -> bool:
        """Return whether each item's offset in the file of rows is known: on the pool, unless the job was imported."""
        query = "SELECT 1 FROM items WHERE state = 'done' AND run_id IS NULL"
        return not (self.executor() or self._db.execute(query).fetchone())

    def items_with_possible_rows(self) -> sqlite3.Cursor:
        """Return the id and the request of every item."""
        return self._db.execute(f'SELECT id, request FROM items WHERE request NOT NULL AND state IN {STATES}')  # noqa: S608

    def is_cut_by_total(self, max_depth: int | None) -> bool:
        """Return whether `maxTotalItems` has left out a link that `maxDepth` allows."""
        query = "SELECT 1 FROM items WHERE id >= ? AND state = 'limit' AND depth <= ifnull(?, depth)"
        return bool(self.facts.count('limit') and self._db.execute(query, [self.facts.list_size, max_depth]).fetchone())

    def rows_of(self, entry: Entry) -> list[bytes]:
        if not (entry.rows_bytes and (path := self.results_path).exists()):
            return []
        with path.open('rb') as file:
            file.seek(entry.rows_at or 0)
            return file.read(entry.rows_bytes).split(b'\n')[:-1]

    def skipped_rows(self) -> list[SkippedRow]:
        return [SkippedRow(*row) for row in self._db.execute('SELECT * FROM skipped_rows')]

    def _entries(self, query: str, **values: object) -> Iterator[Entry]:
        for id_, request, *row in self._db.execute(query, values | {'unlisted': self.facts.unlisted}):
            yield Entry._make((id_, request or b'', *row[:11], Error._make(row[11:]) if row[11] else None))

    # Errors

    def causes(self) -> list[CauseCount]:
        """Return the causes of the items that have failed or wait for a retry, the commonest first."""
        query = f"""
            SELECT e.cause, min(e.message), max(e.message), count(*) AS size, sum({_IS_FINAL}), {ERROR_COLUMNS}
            FROM {_WITH_ERRORS} GROUP BY e.cause ORDER BY size DESC, e.cause
        """  # noqa: S608
        counts = []
        for cause, first, last, size, failed, *row in self._db.execute(query):
            error = Error._make(row)
            is_alike = not error.http_status and without_details(first) == without_details(last)
            counts.append(CauseCount(cause, without_details(error.reason) if is_alike else cause, size, failed, error))
        return counts

    def count_errors_by_run(self) -> Counter[int]:
        """Return, for each run on ranges, how many of its items the worker has given up."""
        of_worker = f'kind NOT IN {(*SILENT_KINDS, *UNCHECKED_KINDS, *RUN_KINDS)}'
        query = f"SELECT run_id, count(*) FROM errors WHERE {of_worker} AND typeof(item_id) = 'integer' GROUP BY 1"  # noqa: S608
        counts = Counter(dict(self._db.execute(query).fetchall()))
        query = f"SELECT run_id, item_id FROM errors WHERE {of_worker} AND typeof(item_id) = 'text'"  # noqa: S608
        for run_id, ids in self._db.execute(query):
            counts[run_id] += len(Ids.unpack(ids))
        return counts

    def errors_by_host(self) -> sqlite3.Cursor:
        """Return a cause and a host for the failed attempts on the pool, the commonest first."""
        query = 'SELECT e.cause, i.host FROM errors e CROSS JOIN items i ON i.id = e.item_id GROUP BY 1, 2'
        return self._db.execute(f'{query} ORDER BY count(*) DESC')

    def causes_by_host(self) -> sqlite3.Cursor:
        """Return a cause, a host and the count of their items, the greatest counts first."""
        query = f'SELECT e.cause, i.host, count(*) AS size FROM {_WITH_ERRORS} GROUP BY 1, 2 ORDER BY size DESC, 2'  # noqa: S608
        return self._db.execute(query)

    def errors_of(self, id_: int) -> list[tuple[int | None, Error]]:
        """Return the run and the error of each failed attempt of an item, oldest first."""
        among = "e.item_id = ? OR typeof(e.item_id) = 'text'"
        query = f'SELECT e.item_id, e.run_id, {ERROR_COLUMNS} FROM errors e WHERE {among} ORDER BY e.id'  # noqa: S608
        rows = self._db.execute(query, [id_])
        return [(run_id, Error._make(row)) for ids, run_id, *row in rows if ids == id_ or id_ in Ids.unpack(ids)]

    def traceback_of(self, error: Error) -> str:
        """Return the traceback of the first error with the same signature that came with one."""
        query = "SELECT traceback FROM errors WHERE (kind, type, file, line) = (?, ?, ?, ?) AND traceback != '' LIMIT 1"
        return str(found[0]) if (found := self._db.execute(query, error.signature).fetchone()) else ''

    # Hosts

    def hosts(self, limit: int, *, counts_waiting: bool) -> list[HostTally]:
        """Return the hosts with the most missing items."""
        query = f"""
            SELECT host, count(*) AS size,
                sum(state NOT IN ('done', 'unchecked') AND NOT is_partial AND (error_id NOT NULL OR ?)) AS missing,
                sum(errors) AS failures, host IN slowed_hosts AS is_slowed
            FROM items WHERE host != '' AND state IN {STATES}
            GROUP BY host ORDER BY missing DESC, failures DESC, is_slowed DESC, size DESC, min(id) LIMIT ?
        """  # noqa: S608
        return list(map(HostTally._make, self._db.execute(query, [counts_waiting, limit])))

    def count_hosts(self) -> tuple[int, int]:
        """Return how many hosts there are, and how many items the largest has."""
        query = f"""
            SELECT count(*), ifnull(max(size), 0) FROM (
                SELECT count(*) AS size FROM items
                WHERE host != '' AND state IN {STATES} GROUP BY host
            )
        """  # noqa: S608
        return self._db.execute(query).fetchone()  # type: ignore[no-any-return]

    def has_slowed_hosts(self) -> bool:
        return bool(self._db.execute('SELECT 1 FROM slowed_hosts').fetchone())

    # Runs

    def runs(self) -> list[Run]:
        return [Run.parse(text) for (text,) in self._db.execute('SELECT facts FROM runs ORDER BY id')]

    def attempts(self) -> dict[str, AttemptRecord]:
        """Return the runs of a job on ranges."""
        return Attempts(self._db).records

    def curves(self) -> dict[int, list[Point]]:
        """Return each run's memory samples."""
        curves = defaultdict[int, list[Point]](list)
        for run_id, *point in self._db.execute('SELECT * FROM samples'):
            curves[run_id].append(Point(*point))
        return dict(curves)
