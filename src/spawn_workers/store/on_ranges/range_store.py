"""A store as ranges use it. Items are leased and finished as sets of ids, and rows stay in their datasets."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...apify_api.bodies import parse_object
from ...runner.errors import Error, Kind
from ...runner.host_names import host_of
from ...sources.rows import SkippedRow
from ..errors import RUN_KINDS, SILENT_KINDS, UNCHECKED_KINDS, insert_error
from ..files import STORE
from ..items import ItemTable
from ..links import Frontier
from ..policy import Policy
from ..queries import StoreReader
from ..records import HOSTS_NAMED_MAX, Facts
from ..rows import RowSorter
from ..schema import (
    RANGE_INDEXES,
    TABLES,
    LeftOut,
    State,
    connect,
    connect_staged,
    connect_temporary,
    publish_store,
)
from .attempts import Attempts
from .change_log import LoggingConnection
from .ids import Ids

SPAN_ITEMS_MIN = 32
"""Shorter spans of ids are listed together in one statement."""
LISTED_IDS_MAX = 20_000
_FIRST_ROW = 'INSERT INTO job (facts) VALUES (0)'
_WAITS_FOR_RETRY = "state = 'waiting' AND error_id NOT NULL AND queue = 'retry'"


class Listed(NamedTuple):
    """An entry of the user's list."""

    number: int
    line: int
    request: bytes | None
    host: str | None


class History(NamedTuple):
    """What has happened to any of some items."""

    was_run: bool
    was_retried: bool
    has_rows: bool
    """The output has rows of one of the items, which another run could duplicate."""
    seemed_unreached: bool


class RangeStore:
    """The store of a job on ranges. An item's id is its offset in the dataset that workers read, and links follow."""

    def __init__(self, db: LoggingConnection, facts: Facts, policy: Policy, folder: Path | None) -> None:
        self.db, self.facts, self.policy, self.folder = db, facts, policy, folder
        self.items = ItemTable(db, facts)
        self.frontier, self.sorter = Frontier(db, facts, self.items, policy), RowSorter(db, policy)
        self.reader, self.attempts = StoreReader(folder or Path(), db, facts), Attempts(db)
        self._skipped = set(self.reader.skipped_rows())
        if not db.in_transaction:
            db.execute('BEGIN')

    # Creating and resuming

    @classmethod
    def create_staged(cls, folder: Path | None, facts: Facts, policy: Policy) -> Self:
        """Create a store in a temporary file: in a job's folder until `publish`, or else with a log of its changes."""
        db = connect_staged(folder, LoggingConnection) if folder else connect_temporary(LoggingConnection)
        db.changes = None if folder else []
        db.create(TABLES + RANGE_INDEXES + _FIRST_ROW)
        return cls(db, facts, policy, folder)

    def publish(self, executor: str) -> 'RangeStore':
        """Rename the temporary file to the job's store, and open that. A store without a folder stays as it is."""
        if not self.folder:
            return self
        self.commit(executor)
        publish_store(self.db, self.folder)
        return self.open(self.folder, self.policy)

    @classmethod
    def open(cls, folder: Path, policy: Policy) -> Self:
        db = connect(folder / STORE, LoggingConnection)
        return cls(db, Facts.read(db), policy, folder)

    def commit(self, executor: str) -> None:
        """Commit the changes, if the store is in a job's folder. `executor` is what else is needed to resume."""
        self.attempts.write()
        if self.folder and self.db.in_transaction:
            self.db.execute('UPDATE job SET facts = ?, executor = ?', [self.facts.as_text(), executor])
        if self.folder:
            self.db.execute('COMMIT')
            self.db.execute('BEGIN')

    def close(self) -> None:
        """Close the store's file, and drop what has not been committed. A temporary one goes with this object."""
        if self.folder:
            self.db.close()

    # Adding

    def add_unread(self, count: int) -> Ids:
        """Append items that lie in a dataset, without reading them."""
        first, stop = self.facts.next_id, self.facts.next_id + max(0, count)
        self.db.execute(
            'INSERT INTO items (id, state) WITH RECURSIVE ids (id) AS (SELECT ?1 WHERE ?1 < ?2 UNION ALL '
            "SELECT id + 1 FROM ids WHERE id + 1 < ?2) SELECT id, 'waiting' FROM ids",
            [first, stop],
        )
        self._count_listed(stop - first, 'waiting')
        return Ids.span(first, stop)

    def add(self, entries: Sequence[Listed], state: State | LeftOut = 'waiting') -> None:
        """Append entries of the list. Those that are left out are not in the dataset, and get negative ids."""
        first = self.facts.next_id if state == 'waiting' else -self.facts.unlisted - len(entries)
        if self.db.changes is None:
            query = 'INSERT INTO items (id, state, number, line, request, host) VALUES (?, ?, ?, ?, ?, ?)'
            self.db.executemany(query, [(id_, state, *each) for id_, each in enumerate(entries, first)])
        elif state == 'waiting':
            query = "INSERT INTO items (id, state, number, line) VALUES (?, 'waiting', ?, ?)"
            self.db.executemany(query, [(id_, *each[:2]) for id_, each in enumerate(entries, first)])
        for entry in entries if state == 'done_earlier' and len(self.facts.hosts) < HOSTS_NAMED_MAX else ():
            self.facts.add_host(host_of(str(parse_object(entry.request or b'{}').get('url'))))
        self._count_listed(len(entries), state)

    def _count_listed(self, count: int, state: State | LeftOut) -> None:
        facts = self.facts
        facts.counts[state] = facts.count(state) + count
        if state == 'waiting':
            facts.list_size = facts.next_id = facts.next_id + count
            facts.listed_items += count
        else:
            facts.unlisted += count

    def skip(self, row: SkippedRow) -> None:
        """Record a row of the list that is not an item, once, however many runs meet it."""
        row = SkippedRow(self.policy.redact(row.source), row.line, *map(self.policy.redact, (row.text, row.reason)))
        if row not in self._skipped:
            self._skipped.update([row] if self.frontier.skip(row) else ())

    def cache(self, entries: Iterable[tuple[bytes | None, str, int, int]]) -> None:
        """Keep what has been read from the dataset. Each entry has an item's request or None, host, number and id."""
        query = 'UPDATE items SET request = ifnull(request, ?), host = ?, number = ifnull(number, ?) WHERE id = ?'
        self.db.cursor().executemany(query, entries)

    # Running

    def lease(self, ids: Ids) -> None:
        self.move(ids, 'waiting', 'running')

    def release(self, ids: Ids, run_key: int | None = None) -> None:
        """Take back items that were not run to an end."""
        self.move(ids, 'running', 'waiting', **({'run_id': run_key} if run_key else {}))

    def finish(
        self, ids: Ids, run_key: int, error: Error | None = None, *, uses_retry: bool = False, has_data: bool = True
    ) -> None:
        """Record the outcome of some items. If another try may cure their error, they wait in the queue of retries.

        They do so even with no retry left, since their errors may yet turn out to have been an outage.
        """
        if not ids:
            return
        if not error:
            self.move(ids, 'running', 'done', run_id=run_key, error_id=None, has_data=has_data)
            return
        error_id = insert_error(self.db, self.policy, error, ids.packed, run_key, 0)
        values = {'run_id': run_key, 'error_id': error_id, 'has_data': has_data}
        if error.kind in UNCHECKED_KINDS:
            self.move(ids, 'running', 'unchecked', **values)
        elif error.kind in ('final', *RUN_KINDS):
            self.move(ids, 'running', 'failed', **values)
        else:
            self.update(ids if uses_retry else Ids(), 'failed_attempts = failed_attempts + 1')
            self.move(ids, 'running', 'waiting', queue='retry', **values)
            self.facts.retries += len(ids)

    def drop_blanks(self, ids: Ids) -> None:
        """Leave out the ids at which the dataset has an empty row."""
        self.move(ids, 'running', 'blank')
        self.facts.listed_items -= len(ids)

    def retry(self, ids: Ids, *, restores_retries: bool = False) -> None:
        """Take items out of the queue of retries. With `restores_retries`, they get their retries back."""
        self.update(ids, 'queue = NULL, failed_attempts = 0' if restores_retries else 'queue = NULL')
        self.facts.retries -= len(ids)

    def give_up(self, ids: Ids) -> None:
        """Make the last errors of some items in the queue of retries final."""
        self.retry(ids)
        silent = self.find(_has_kind(*SILENT_KINDS), among=ids)
        self.move(silent, 'waiting', 'no_row')
        self.move(ids - silent, 'waiting', 'failed')

    def record_rows(self, counts: Iterable[tuple[int, int]]) -> None:
        """Record how many rows of each item the output has at least, so that no other run's rows double them.

        From then on an item counts as done, whatever its later runs do, unless it has failed by itself already.
        """
        is_partial = f'iif(row_count, is_partial, NOT ifnull({_has_kind("broke_off", "isolated")}, 0))'
        by_count = defaultdict[int, list[int]](list)
        for id_, count in counts:
            by_count[count].append(id_)
        for count, ids in by_count.items():
            self.update(Ids.of(ids), f'row_count = max(row_count, :count), is_partial = {is_partial}', count=count)

    def move(self, ids: Ids, old: State, new: State | LeftOut, **values: object) -> None:
        columns = ''.join(f', {name} = :{name}' for name in values)
        moved = self.update(ids, f"state = '{new}'{columns}", f"+state = '{old}'", **values)
        self.items.count(old, new, len(ids), moved)

    def update(self, ids: Ids, change: str, condition: str = '1', /, **values: object) -> int:
        """Change some items, and return how many there were."""
        return sum(
            self.db.execute(f'UPDATE items SET {change} WHERE {condition} AND {among}', values | bounds).rowcount  # noqa: S608
            for among, bounds in _conditions(ids)
        )

    def mark_slowed(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            self.db.execute('INSERT OR IGNORE INTO slowed_hosts VALUES (?)', [host])

    # Queries

    def select(self, columns: str, condition: str = '1', *, among: Ids | None = None) -> Iterator[Any]:
        """Yield some columns of the items that meet a condition, in the order of their ids."""
        order = '+id' if among is None else 'id'  # With the plus, an index may find the items.
        for ids, bounds in _conditions(among) if among is not None else [('1', {})]:
            query = f'SELECT {columns} FROM items WHERE {condition} AND {ids} ORDER BY {order}'  # noqa: S608
            yield from self.db.execute(query, bounds)

    def find(self, condition: str, *, among: Ids | None = None) -> Ids:
        return Ids.of(id_ for (id_,) in self.select('id', condition, among=among))

    def in_states(self, *states: State | LeftOut, among: Ids | None = None) -> Ids:
        return self.find(f'state IN ({", ".join(map(repr, states))})', among=among)

    def ready(self, first: int = 0) -> Ids:
        """Return the items from an id on that wait for a run, and are not awaiting a retry."""
        return self.find("state = 'waiting' AND queue IS NULL", among=Ids.span(first, self.facts.next_id))

    def failed_by(self, *kinds: Kind) -> Ids:
        return self.find(f"state = 'failed' AND error_id NOT NULL AND {_has_kind(*kinds)}")

    def retries(self) -> dict[str | None, Ids]:
        """Return the queue of retries by cause. Items that have no retry left are under None."""
        rows = self.select('id, failed_attempts, (SELECT cause FROM errors WHERE id = error_id)', _WAITS_FOR_RETRY)
        return Ids.group((id_, cause if self.policy.allows_retry(count) else None) for id_, count, cause in rows)

    def on_last_try(self, ids: Ids) -> Ids:
        rows = self.select('id, failed_attempts', among=ids)
        return Ids.of(id_ for id_, count in rows if not self.policy.allows_retry(count + 1))

    def has_known_error(self, ids: Ids) -> bool:
        return any(self.select('1', f'NOT {_has_kind(*SILENT_KINDS)}', among=ids))

    def history(self, ids: Ids) -> History:
        columns = f'max(run_id NOT NULL), max(failed_attempts), max(row_count), max({_has_kind("unreached")})'
        parts = list(self.select(columns, '(run_id NOT NULL OR row_count)', among=ids))
        return History(*(any(part[column] for part in parts) for column in range(4)))

    def row_counts(self, ids: Ids) -> Counter[int]:
        """Return how many rows the output has of those of some items whose rows another run could double."""
        return Counter(dict(self.select('id, row_count', 'row_count > 0', among=ids)))

    def value(self, column: str, id_: int) -> Any:
        return self.db.execute(f'SELECT {column} FROM items WHERE id = ?', [id_]).fetchone()[0]  # noqa: S608


def _has_kind(*kinds: Kind) -> str:
    return f'error_id IN (SELECT id FROM errors WHERE kind IN ({", ".join(map(repr, kinds))}))'  # noqa: S608


def _conditions(ids: Ids) -> Iterator[tuple[str, dict[str, object]]]:
    """Yield conditions, with their parameters, that cover some ids in rising order."""
    listed: list[int] = []
    for start, stop in (*ids.spans(), (0, 0)):
        is_short = 0 < stop - start < SPAN_ITEMS_MIN
        if listed and (not is_short or len(listed) >= LISTED_IDS_MAX):
            yield 'id IN (SELECT value FROM json_each(:ids))', {'ids': json.dumps(listed, separators=(',', ':'))}
            listed = []
        if is_short:
            listed += range(start, stop)
        elif stop:
            yield 'id >= :start AND id < :stop', {'start': start, 'stop': stop}
