"""What a store keeps of a run on ranges. The reports take the runs of the pool in this form too."""

import json
import sqlite3
from dataclasses import MISSING, dataclass, field, fields
from typing import Any

from ...apify_api.bodies import to_json
from ...apify_api.runs import Json
from ...memory.curves import Point

RECORD_BYTES_MAX = 8_000_000
_ENTRY_BYTES = 10
"""What the brackets and the number around a run add to the record OUTPUT."""
LOGS_MAX = 1000
CURVES_MAX = 100
_RUN_FIELDS_BY_BREVITY = (
    None,
    {'id', 'actId', 'status', 'startedAt', 'finishedAt', 'defaultDatasetId', 'defaultKeyValueStoreId'},
    {'id', 'status'},
)


@dataclass(slots=True, kw_only=True)
class AttemptRecord:
    """What is remembered of an attempt."""

    key: int = 0
    """The record's id in the store."""
    run_id: str
    worker_id: int
    position: int
    """The id of the run's first item."""
    offset: int
    """The index of that item in the user's list."""
    limit: int
    ids: str = ''
    """The packed ids of all the run's items. Empty in some runs that were imported."""
    is_scattered: bool = False
    """The run's items are not contiguous in the user's list."""
    is_retry: bool = False
    """An earlier run that succeeded gave these items no row."""
    status: str | None = None
    """The run's status, or None if the attempt started no run."""
    exit_code: int | None = None
    message: str = ''
    began_at: float = 0
    secs: float = 0
    memory_mbytes: int = 0
    peak_mb: float | None = None
    cpu_percent: float | None = None
    cost_usd: float | None = None
    cap_usd: float | None = None
    default_dataset_id: str | None = None
    outcome: str | None = None
    reason: str | None = None
    """A sentence on how the run failed."""
    cause: str | None = None
    """The line of the run's log that explains the failure best."""
    failure: str | None = None
    """The failure in words that other runs may share."""
    log: list[str] = field(default_factory=list)
    out_of_memory: bool = False
    dataset_id: str | None = None
    """The dataset of the run's rows, kept because its items have failed."""
    rows: int | None = None
    pages: int | None = None
    failed_requests: int | None = None
    met_limit: bool = False
    has_memory_report: bool = False
    allocations: list[dict[str, Any]] = field(default_factory=list)

    @property
    def is_discarded(self) -> bool:
        """Whether the run has ended, and delivered nothing."""
        return self.outcome not in (None, 'kept') and not self.rows

    @property
    def name(self) -> str:
        return f'Range {self.worker_id}'

    @property
    def label(self) -> str:
        if self.limit == 1:
            return f'item {self.offset:,}'
        if self.is_scattered:
            return f'{self.limit:,} items from all over the list'
        return f'items {self.offset:,} to {self.offset + self.limit - 1:,}'


_DEFAULTS = {each.name: each.default for each in fields(AttemptRecord) if each.default is not MISSING}


class Attempts:
    """The table of runs. Their records take a few hundred bytes each, and are all in memory too."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.records: dict[str, AttemptRecord] = {}
        """The records, by their run's id."""
        self.curves: dict[str, list[Point]] = {}
        """The memory curves that reach furthest."""
        self.kept_dataset_ids: set[str | None] = set()
        """The datasets of the attempts whose items have failed."""
        self.changes = 0
        self._unwritten: dict[str, bytes | None] = {}
        self._last_runs: dict[int, bytes] = {}
        self._last_runs_bytes = self._brevity = self._logs = 0
        for facts, api_run in db.execute('SELECT facts, api_run FROM runs ORDER BY id'):
            self._remember(record := AttemptRecord(**json.loads(facts)), api_run and json.loads(api_run))
            samples = db.execute('SELECT secs, items, mb FROM samples WHERE run_id = ?', [record.key])
            self._remember_curve(record, list(map(Point._make, samples)))

    def add(self, record: AttemptRecord, api_run: Json | None = None, *, is_final: bool = True) -> None:
        """Add or replace a record, with the run as the API gave it. That is stored only if it is final."""
        self._remember(record, api_run)
        self.changes += is_final
        self._unwritten[record.run_id] = to_json(api_run) if api_run and is_final else None

    def update(self, run_id: str, **values: Any) -> None:
        """Change some fields of a record, if there is one. None leaves a field as it is."""
        if record := self.records.get(run_id):
            for name, value in values.items():
                setattr(record, name, getattr(record, name) if value is None else value)
            self.changes += 1
            self._unwritten.setdefault(run_id, None)

    def add_curve(self, record: AttemptRecord, curve: list[Point]) -> None:
        self._db.executemany('REPLACE INTO samples VALUES (?, ?, ?, ?)', [(record.key, *point) for point in curve])
        self._remember_curve(record, curve)

    def write(self) -> None:
        """Write the records that have changed to the table."""
        query = """
            INSERT INTO runs VALUES (?1, ?2, ?3)
            ON CONFLICT (id) DO UPDATE SET facts = ?2, api_run = ifnull(?3, api_run)
        """
        changed = [(self.records[run_id], api_run) for run_id, api_run in self._unwritten.items()]
        self._db.executemany(query, [(record.key, _as_text(record), api_run) for record, api_run in changed])
        self._unwritten = {}

    def _remember(self, record: AttemptRecord, api_run: Json | None) -> None:
        self.records[record.run_id] = record
        self.kept_dataset_ids.add(record.dataset_id)
        if api_run:
            self._keep_run(record.worker_id, api_run)
        self._logs += bool(record.log)
        if self._logs > LOGS_MAX:
            record.log = record.log[-1:]

    def _remember_curve(self, record: AttemptRecord, curve: list[Point]) -> None:
        if curve:
            self.curves[record.run_id] = curve
        if len(self.curves) > CURVES_MAX:
            del self.curves[min(self.curves, key=lambda run_id: self.curves[run_id][-1].items)]

    # The record OUTPUT

    def output_record(self) -> bytes:
        """Return `[[workerId - 1, run], ...]`, with each range's last run."""
        return b'[%s]' % b','.join(b'[%d,%s]' % (id_ - 1, run) for id_, run in sorted(self._last_runs.items()))

    def _keep_run(self, worker_id: int, run: Json) -> None:
        body = self._brief(run)
        earlier = self._last_runs.get(worker_id)
        self._last_runs_bytes += len(body) - len(earlier) if earlier else len(body) + _ENTRY_BYTES
        self._last_runs[worker_id] = body
        if self._last_runs_bytes > RECORD_BYTES_MAX and self._brevity + 1 < len(_RUN_FIELDS_BY_BREVITY):
            self._brevity += 1
            self._last_runs = {id_: self._brief(json.loads(each)) for id_, each in self._last_runs.items()}
            self._last_runs_bytes = sum(len(each) + _ENTRY_BYTES for each in self._last_runs.values())

    def _brief(self, run: Json) -> bytes:
        kept = _RUN_FIELDS_BY_BREVITY[self._brevity]
        return to_json({key: value for key, value in run.items() if kept is None or key in kept})


def _as_text(record: AttemptRecord) -> str:
    values = {each.name: getattr(record, each.name) for each in fields(record)}
    return json.dumps({name: value for name, value in values.items() if value != _DEFAULTS.get(name, [])})
