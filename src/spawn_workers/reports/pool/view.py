"""A job on the pool, as one commit of its store has it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ...memory.curves import Point
from ...memory.leaks import Finding
from ...rows.fields import Fields, record_rows
from ...store.on_ranges.attempts import AttemptRecord
from ...store.records import Run
from ...wording.words import count_of
from ..missing import SHORT_LIST_ITEMS
from ..records import Cost, HostTable, Redo, Summary, WorkerError
from ..view import BUGS, FIRST_ROWS, FIRST_ROWS_BYTES, View, Warnings
from .concurrency import concurrency_of
from .leaks import deciding_run, finding_of
from .repeated_addresses import repeat_warnings

NO_ROW_AT_ALL = "No item gave a row. A function's rows are what it returns or yields, and not what it prints."
SAMPLE_EVERY_BYTES = 2_000_000


@dataclass
class RowSample:
    """The first rows, and a sample of the fields of all rows. Each read continues where the last one stopped."""

    path: Path
    first_rows: list[bytes] = field(default_factory=list)
    fields: Fields = field(default_factory=Fields)
    _read_bytes: int = 0

    def read_up_to(self, size_bytes: int) -> None:
        if size_bytes <= self._read_bytes:
            return
        with self.path.open('rb') as file:
            file.seek(self._read_bytes)
            while (left := size_bytes - file.tell()) > 0:
                if not (rows := file.readlines(min(left - 1, SAMPLE_EVERY_BYTES))):
                    break
                record_rows(self.fields, rows)
                wanted = FIRST_ROWS - len(self.first_rows)
                self.first_rows += [row for row in rows[:wanted] if len(row) < FIRST_ROWS_BYTES]
            self._read_bytes = file.tell()


class PoolRun(AttemptRecord):
    """A worker process, in the form in which the page and the memory reports expect a run."""

    @property
    def name(self) -> str:
        return f'Process {self.worker_id}'

    @property
    def label(self) -> str:
        return count_of(self.limit, 'item')

    @property
    def is_discarded(self) -> bool:
        return False


class PoolView(View):
    """The view of a job on the pool, in which each worker process counts as a run."""

    @cached_property
    def _processes(self) -> list[Run]:
        return self.store.runs()

    @cached_property
    def runs(self) -> list[AttemptRecord]:
        return [self._record_of(run) for run in self._processes]

    def _record_of(self, run: Run) -> AttemptRecord:
        outcomes = {
            'SUCCEEDED': 'replaced' if run.was_replaced else 'kept',
            'FAILED': 'continued',
            'ABORTED': 'stopped',
        }
        return PoolRun(
            key=run.id,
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
        curves = self.store.curves()
        return {run.name: curves[run.id] for run in self._processes if run.id in curves}

    @cached_property
    def finding(self) -> Finding:
        return self._finding_of(deciding_run(self._processes, self.settings.leak_threshold_mb_per_1k))

    def finding_of(self, run_id: str) -> Finding:
        return self._finding_of(next(run for run in self._processes if run.name == run_id))

    def _finding_of(self, run: Run | None) -> Finding:
        curve, noun = self.curves.get(run.name, []) if run else [], 'item' if self.facts.text_field else 'page'
        return finding_of(run, curve, self._processes, self.settings.leak_threshold_mb_per_1k, noun)

    @cached_property
    def hosts(self) -> HostTable:
        has_errors = self.missing.counts or any(run.errors for run in self._processes)
        is_worth_reading = self.facts.total <= SHORT_LIST_ITEMS or has_errors
        return self.missing.hosts(is_stopped=bool(self.stop)) if is_worth_reading else HostTable()

    @cached_property
    def worker_error(self) -> WorkerError | None:
        errors = [each.error for each in self.missing.counts]
        if self.has_result or not (own := [error for error in errors if not error.may_be_outage]):
            return None
        is_broken = all(error.type in BUGS for error in errors) or (self.stop and self.stop.reason == 'failure')
        return WorkerError(own[0].reason, traceback=self.store.traceback_of(own[0])) if is_broken else None

    @property
    def items_until_replaced(self) -> int | None:
        counts = [run.items for run in self._processes if run.was_replaced and not run.is_out_of_memory]
        return min(counts) if len(counts) > 1 else None  # One large item can fill one worker.

    def failures_by_run(self) -> dict[int, int]:
        return {run.id: run.errors for run in self._processes}

    def executor_warnings(self) -> Warnings:
        facts = self.facts
        if self.is_final and facts.is_crawl and facts.rows:
            yield from repeat_warnings(self.store.results_path)
        has_rows = facts.rows or facts.duplicate_rows or facts.count('done_earlier')
        if self.is_final and facts.count('done') and not has_rows:
            yield 'rows', NO_ROW_AT_ALL

    def executor_fields(self) -> dict[str, Any]:
        free = Cost(usd=0, runs_of_unknown_cost=0, discarded_usd=0, projected_usd=None, max_usd=None, compute_units=0)
        return {'cost': free, 'concurrency': concurrency_of(self)}

    def redos(self, summary: Summary) -> list[Redo]:
        missing = summary.items.failed + summary.items.waiting
        return [Redo(missing, 'are missing')] if missing and self.is_final else []
