"""Reads a store as its last commit left it, for reports, for `item` and for the result's index file."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..apify_api.bodies import parse_object
from ..memory.curves import Point
from ..rows.names import name_at
from ..runner.errors import Error
from ..sources.rows import SkippedRow
from .files import RESULTS, STORE
from .records import Facts, Run
from .schema import ERROR_COLUMNS, LeftOut, State, connect

_WITH_ERRORS = 'items i INDEXED BY items_with_errors CROSS JOIN errors e ON e.id = i.error_id AND i.error_id NOT NULL'
_ENTRY = f"""
    SELECT i.id, i.request, i.state, i.line, i.depth, i.parent_id, i.run_id, i.rows_at, i.rows_bytes, i.has_data,
        e.cause, {ERROR_COLUMNS}
"""
_ALL_ENTRIES = f'{_ENTRY} FROM items i LEFT JOIN errors e ON e.id = i.error_id'


class Entry(NamedTuple):
    """An entry of the list or a link, and what has become of it."""

    id: int
    request: bytes
    state: State | LeftOut
    line: int
    depth: int
    parent_id: int | None
    run_id: int | None
    rows_at: int | None
    rows_bytes: int | None
    has_data: bool
    cause: str | None
    error: Error | None
    """Its last error, unless it is done."""


class CauseCount(NamedTuple):
    """The items whose last errors are alike."""

    cause: str
    size: int
    failed: int
    """How many of them have failed for good."""
    error: Error


class HostTally(NamedTuple):
    """The items of one host."""

    host: str
    items: int
    missing: int
    is_slowed: bool


class StoreReader:
    """A connection of its own, which holds up no executor."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._db = folder, connect(folder / STORE)
        self.facts = self._read_facts()

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Have `facts` and every query in the block see the same commit."""
        self._db.execute('BEGIN')
        try:
            self.facts = self._read_facts()
            yield
        finally:
            self._db.execute('ROLLBACK')

    def _read_facts(self) -> Facts:
        return Facts.parse(self._db.execute('SELECT facts FROM job').fetchone()[0])

    # Items

    def name_in(self, request: bytes) -> str:
        return name_at(parse_object(request), self.facts.name_field) or ''

    def entry(self, id_: int) -> Entry:
        return next(self._entries(f'{_ALL_ENTRIES} WHERE i.id = ?', id_))

    def entries(self, *states: State | LeftOut) -> Iterator[Entry]:
        """Yield the entries that have these states, in the list's order."""
        return self._entries(f'{_ALL_ENTRIES} WHERE i.state IN ({", ".join("?" * len(states))}) ORDER BY i.id', *states)

    def entries_with_errors(self, limit: int, cause: str | None = None) -> Iterator[Entry]:
        """Yield the first items that have failed for good or, of one cause, also those that wait for a retry."""
        condition = "i.state = 'failed' AND ?1 IS NULL" if cause is None else 'e.cause = ?1'
        return self._entries(f'{_ENTRY} FROM {_WITH_ERRORS} WHERE {condition} ORDER BY i.id LIMIT ?2', cause, limit)

    def requests(self) -> sqlite3.Cursor:
        """Return the id and the request of every entry."""
        return self._db.execute('SELECT id, request FROM items')

    def outcomes(self) -> sqlite3.Cursor:
        """Return, for each item and left-out link: request, state, depth, was it run, `has_data`, HTTP status."""
        return self._db.execute("""
            SELECT i.request, i.state, i.depth, i.run_id NOT NULL, i.has_data, e.http_status
            FROM items i LEFT JOIN errors e ON e.id = i.error_id WHERE i.state NOT IN ('duplicate', 'done_earlier')
        """)

    def least_left_out_depth(self) -> int | None:
        if not self.facts.count('limit'):
            return None
        return int(self._db.execute("SELECT min(depth) FROM items WHERE state = 'limit'").fetchone()[0])

    def rows_of(self, entry: Entry) -> list[bytes]:
        if not (entry.rows_bytes and (path := self._folder / RESULTS).exists()):
            return []
        with path.open('rb') as file:
            file.seek(entry.rows_at or 0)
            return file.read(entry.rows_bytes).split(b'\n')[:-1]

    def skipped_rows(self) -> list[SkippedRow]:
        return [SkippedRow(*row) for row in self._db.execute('SELECT * FROM skipped_rows')]

    def _entries(self, query: str, *values: object) -> Iterator[Entry]:
        for row in self._db.execute(query, values):
            yield Entry._make((*row[:11], Error._make(row[11:]) if row[11] else None))

    # Errors

    def causes(self) -> list[CauseCount]:
        """Return the causes of the items that have failed or wait for a retry, the commonest first."""
        query = f"""
            SELECT e.cause, count(*) AS size, sum(i.state = 'failed'), {ERROR_COLUMNS} FROM {_WITH_ERRORS}
            GROUP BY e.cause ORDER BY size DESC, e.cause
        """  # noqa: S608
        return [CauseCount(*row[:3], Error._make(row[3:])) for row in self._db.execute(query)]  # type: ignore[call-arg]

    def causes_by_host(self) -> sqlite3.Cursor:
        """Return a cause, a host and the count of their items, the greatest counts first."""
        query = f'SELECT e.cause, i.host, count(*) AS size FROM {_WITH_ERRORS} GROUP BY 1, 2 ORDER BY size DESC, 2'  # noqa: S608
        return self._db.execute(query)

    def errors_of(self, id_: int) -> list[tuple[int | None, Error]]:
        """Return the run and the error of each failed attempt of an item, oldest first."""
        query = f'SELECT e.run_id, {ERROR_COLUMNS} FROM errors e WHERE e.item_id = ? ORDER BY e.id'  # noqa: S608
        return [(row[0], Error._make(row[1:])) for row in self._db.execute(query, [id_])]

    def traceback_of(self, error: Error) -> str:
        """Return the traceback of the first error with the same signature that came with one."""
        query = "SELECT traceback FROM errors WHERE (kind, type, file, line) = (?, ?, ?, ?) AND traceback != '' LIMIT 1"
        return str(found[0]) if (found := self._db.execute(query, error.signature).fetchone()) else ''

    # Hosts

    def hosts(self, limit: int, *, counts_waiting: bool) -> list[HostTally]:
        """Return the hosts with the most missing items."""
        query = """
            SELECT host, count(*) AS size, sum(error_id IS NOT NULL OR (? AND state = 'waiting')) AS missing,
                host IN slowed_hosts AS is_slowed
            FROM items WHERE host != '' AND state NOT IN ('duplicate', 'done_earlier', 'limit')
            GROUP BY host ORDER BY missing DESC, is_slowed DESC, size DESC, min(id) LIMIT ?
        """
        return list(map(HostTally._make, self._db.execute(query, [counts_waiting, limit])))

    def count_hosts(self) -> tuple[int, int]:
        """Return how many hosts there are, and how many items the largest has."""
        query = """
            SELECT count(*), ifnull(max(size), 0) FROM (
                SELECT count(*) AS size FROM items
                WHERE host != '' AND state NOT IN ('duplicate', 'done_earlier', 'limit') GROUP BY host
            )
        """
        return self._db.execute(query).fetchone()  # type: ignore[no-any-return]

    def has_slowed_hosts(self) -> bool:
        return bool(self._db.execute('SELECT 1 FROM slowed_hosts').fetchone())

    # Runs

    def runs(self) -> list[Run]:
        return [Run.parse(text) for (text,) in self._db.execute('SELECT facts FROM runs ORDER BY id')]

    def curves(self) -> dict[int, list[Point]]:
        """Return each run's memory samples."""
        curves = defaultdict[int, list[Point]](list)
        for run_id, *point in self._db.execute('SELECT * FROM samples'):
            curves[run_id].append(Point(*point))
        return dict(curves)
