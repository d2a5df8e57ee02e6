"""One commit of a job's store, with the figures that several reports need."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ...environment import Display
from ...memory.curves import Point, thin
from ...memory.leaks import Finding, assess_job
from ...pool.limits import Stop
from ...rows.fields import Fields, note_rows
from ...settings import Settings
from ...store.attempts import AttemptRecord
from ...store.queries import CauseCount, StoreReader
from ...store.records import Facts, Run
from ...words import count_of
from ..missing import Missing
from ..records import HostTable
from ..sentences import FIRST_ROWS, FIRST_ROWS_BYTES, SHORT_LIST_ITEMS

CURVE_POINTS_MAX = 48
SAMPLE_EVERY_BYTES = 2_000_000


@dataclass
class RowSample:
    """The first rows, and a sample of the fields of all. It reads on from where it has got to."""

    path: Path
    first_rows: list[bytes] = field(default_factory=list)
    fields: Fields = field(default_factory=Fields)
    _read_bytes: int = 0

    def read_up_to(self, size_bytes: int) -> None:
        if size_bytes <= self._read_bytes:
            return
        with self.path.open('rb') as file:
            file.seek(self._read_bytes)
            while (left := size_bytes - file.tell()) > 0 and (
                rows := file.readlines(min(left - 1, SAMPLE_EVERY_BYTES))
            ):
                note_rows(self.fields, rows)
                self.first_rows += [
                    row for row in rows[: FIRST_ROWS - len(self.first_rows)] if len(row) < FIRST_ROWS_BYTES
                ]
            self._read_bytes = file.tell()


class PoolRun(AttemptRecord):
    """A worker process, as the page and the memory reports take a run."""

    @property
    def label(self) -> str:
        return count_of(self.limit, 'item')


@dataclass(frozen=True, kw_only=True)
class View:
    """What the reports read."""

    store: StoreReader
    settings: Settings
    display: Display
    redact: Callable[[str], str]
    worker_name: str
    rows: RowSample
    now: float
    slept_secs: float
    is_final: bool
    stop: Stop | None
    delay: str = ''
    """A sentence on what holds the job up."""
    secs_left: float | None = None

    @property
    def facts(self) -> Facts:
        return self.store.facts

    @property
    def has_result(self) -> bool:
        return self.facts.count('done', 'done_earlier') > 0

    @property
    def is_growing(self) -> bool:
        return self.facts.is_crawl and not (self.is_final or self.stop or self.facts.count('limit'))

    @cached_property
    def is_full(self) -> bool:
        """Whether `maxTotalItems` has left out a link that `maxDepth` allows."""
        return self.store.is_cut_by_total(self.settings.max_depth)

    @cached_property
    def missing(self) -> Missing:
        return Missing(self.store, self.redact)

    @property
    def causes(self) -> list[CauseCount]:
        return self.missing.counts

    @property
    def field_shares(self) -> dict[str, float]:
        return {self.redact(name): share for name, share in self.rows.fields.shares().items()}

    @cached_property
    def runs(self) -> list[Run]:
        return self.store.runs()

    @cached_property
    def run_records(self) -> list[AttemptRecord]:
        return [self._record_of(run) for run in self.runs]

    def _record_of(self, run: Run) -> AttemptRecord:
        outcomes = {
            'SUCCEEDED': 'replaced' if run.was_replaced else 'kept',
            'FAILED': 'continued',
            'ABORTED': 'stopped',
        }
        return PoolRun(
            run_id=run.name,
            worker_id=run.id,
            position=0,
            offset=0,
            limit=run.items,
            status=run.status,
            exit_code=run.exit_code,
            began_at=run.began_at,
            secs=self.now - run.began_at if run.status == 'RUNNING' else run.secs,
            memory_mbytes=run.memory_mbytes,
            peak_mb=run.peak_mb or None,
            cpu_percent=100 * run.cpu_secs / run.secs if run.secs else None,
            cost_usd=0,
            outcome=outcomes.get(run.status),
            cause=run.reason or (f'{count_of(run.errors, "attempt")} failed' if run.errors else None),
            out_of_memory=run.is_out_of_memory,
            rows=run.rows,
        )

    @cached_property
    def curves(self) -> dict[str, list[Point]]:
        """By the name of the run."""
        curves = self.store.curves()
        return {run.name: curves[run.id] for run in self.runs if run.id in curves}

    @cached_property
    def finding(self) -> Finding:
        live = {run.name for run in self.runs if run.status == 'RUNNING'}
        curves = {name: thin(curve, CURVE_POINTS_MAX) for name, curve in self.curves.items()}
        ended = [curve for name, curve in curves.items() if name not in live]
        return assess_job(
            ended, [curves[name] for name in live & curves.keys()], self.settings.leak_threshold_mb_per_1k
        )

    @cached_property
    def hosts(self) -> HostTable:
        is_worth_reading = self.facts.total <= SHORT_LIST_ITEMS or self.causes or self.store.has_slowed_hosts()
        return self.missing.hosts(is_stopped=bool(self.stop)) if is_worth_reading else HostTable()
