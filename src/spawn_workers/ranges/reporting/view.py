"""A job on ranges, as the reports see it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...memory.leaks import Curve, Finding
from ...reports.records import Cost, FailedRange, HostTable, Redo, Summary, WorkerError
from ...reports.view import BUGS, ErrorGroup, View, Warnings
from ...store.on_ranges.attempts import AttemptRecord
from ..core.reasons import cause_of
from ..job import Job
from .failed_ranges import RANGES_MAX, FailedAttempt, failed_attempts, failed_ranges
from .memory_monitor import MemoryMonitor
from .redo import redos
from .unchecked_items import has_known_missing_rows, unchecked_remarks
from .warnings import range_warnings

CRASHES_MIN = 5
"""Unless the job has ended by itself, this many runs must have crashed before the worker is called broken."""
_BUG = re.compile(rf'\b(?:{"|".join(BUGS)})\b')


@dataclass(frozen=True, kw_only=True)
class RangeView(View):
    """A view that reads the store through the job's own connection, so it must be used before the job continues."""

    job: Job
    memory: MemoryMonitor
    host_table: HostTable
    rows_target: str
    """Where a worker must push its rows."""
    store_id: str | None
    """The key-value store that has the records, on Apify."""

    @cached_property
    def runs(self) -> list[AttemptRecord]:
        return [record for record in self.job.store.attempts.records.values() if record.status]

    @property
    def curves(self) -> Mapping[str, Curve]:
        return self.memory.curves()

    @property
    def finding(self) -> Finding:
        return self.memory.finding

    @property
    def hosts(self) -> HostTable:
        return self.host_table

    @cached_property
    def worker_error(self) -> WorkerError | None:
        """The worker's error, if all its runs crash or a bug fails every item."""
        if self.has_result or self.job.state.health.proven:
            return None
        if any(run.status == 'SUCCEEDED' for run in self.runs):
            errors = {each.error.reason for each in self.missing.counts if each.error.kind in ('gave_up', 'final')}
            return WorkerError(min(errors)) if errors and all(map(_BUG.search, errors)) else None
        crashes = [run for run in self.runs if run.status == 'FAILED' and run.reason and not run.out_of_memory]
        has_given_up = self.stop.reason == 'failure' if self.stop else not self.items_open
        if len(crashes) < (1 if has_given_up else CRASHES_MIN):
            return None
        last = next((run for run in reversed(crashes) if run.cause), crashes[-1])
        text = last.cause or f'exit code {last.exit_code}'
        return WorkerError(text, last, f'crashed: {cause_of(text)}')

    @property
    def items_until_replaced(self) -> int | None:
        return self.job.state.limits.items_per_life if self.has_receipts else None

    @property
    def workers(self) -> tuple[int, str]:
        run_ids = [attempt.run_id for _, attempt in self.job.state.running()]
        return len(run_ids), 'starting' if run_ids and not any(run_ids) else 'running'

    @property
    def items_running(self) -> int:
        state = self.job.state
        return max(0, self.items_open - self.facts.count('waiting') - (state.items_queued - state.items_waiting))

    @property
    def items_tried(self) -> int:
        state = self.job.state
        delivering = sum(
            len(each.wanted)
            or min(len(each.ids) - len(each.blank), (each.totals.pages or len(each.ids)) - each.totals.pages_failed)
            for each in state.deliveries.values()
            if each.holds_items
        )
        working = (attempt for range_, attempt in state.running() if not range_.is_probe)
        running = sum(max(0, each.items_done - each.items_failed - each.receipts_done) for each in working)
        tried = min(self.facts.count('done', 'unchecked') + max(0, delivering) + running, self.facts.total)
        return max(tried, self.items_done, self.job.header.items_finished)

    @property
    def items_done_max(self) -> int:
        return max(self.items_done, self.job.header.items_done)

    @property
    def is_complete(self) -> bool | None:
        if not self.waits_for_runs:
            return None
        if super().is_complete is False or self.held_rows or self.unmatched_failures or has_known_missing_rows(self):
            return False
        is_uncertain = self.items_unchecked or self.job.state.items_from_partial_runs or not self.has_list
        return None if is_uncertain else super().is_complete

    @property
    def is_healthy(self) -> bool:
        return self.job.state.health.stage == 'healthy'

    @property
    def list_name(self) -> str:
        dataset = self.settings.input_urls_dataset_id
        source = self.settings.input_file or (dataset and f'dataset {dataset}')
        return self.display.list_name or source or super().list_name

    @property
    def held_rows(self) -> int:
        """The rows of runs that ended early which name no item, and which no later run has replaced."""
        return sum(each.rows_left for each in self.job.state.deliveries.values() if each.stage == 'left')

    @property
    def unmatched_failures(self) -> int:
        if self.is_matched or not self.items_done:
            return self.job.state.links_failed
        return sum(run.failed_requests or 0 for run in self.kept_runs)

    @property
    def projected_usd(self) -> float | None:
        """What all the items would cost at the price of those whose runs have ended, and at least what is spent."""
        state, spending, pricing = self.job.state, self.job.state.spending, self.job.rules.pricing
        ended = self.items_done + self.items_without_rows + self.facts.retries
        ended += sum(len(each.wanted or each.ids) for each in state.deliveries.values() if each.holds_items)
        spent_usd = spending.spent_usd + sum(
            max(pending.cost_usd, pricing.charge_usd(pending.items if pending.succeeded else 0))
            for pending in spending.pending_costs.values()
        )
        if not (ended and spent_usd) or spending.hidden:
            return None
        return round(max(spent_usd * self.facts.total / ended, sum(run.cost_usd or 0 for run in self.runs)), 6)

    @property
    def is_projection_upper_bound(self) -> bool:
        return self.job.rules.pricing.is_upper_bound

    @cached_property
    def failed_attempts(self) -> list[FailedAttempt]:
        return failed_attempts(self.job)

    def failed_ranges(self) -> tuple[list[FailedRange], int]:
        return failed_ranges(self.failed_attempts, self.missing, self.display.run_link)

    def unfinished(self) -> Iterator[ErrorGroup]:
        for failed in self.failed_attempts if self.stop else ():
            if failed.is_unfinished:
                names = [self.missing.name(self.store.entry(id_)) for id_ in failed.named]
                yield ErrorGroup(failed.record.failure or 'failed', failed.size, names)

    def record_link(self, key: str) -> str:
        on_apify = self.store_id and f'https://console.apify.com/storage/key-value-stores/{self.store_id}'
        return on_apify or super().record_link(key)

    def failures_by_run(self) -> Mapping[int, int]:
        return self.store.count_errors_by_run()

    def remarks(self) -> Iterator[str]:
        return unchecked_remarks(self, self.job)

    def executor_warnings(self) -> Warnings:
        return range_warnings(self, self.job, rows_target=self.rows_target, held_rows=self.held_rows)

    def redos(self, summary: Summary) -> list[Redo]:
        return redos(self, summary, self.job.header.items.text_field)

    def executor_fields(self) -> dict[str, Any]:
        header, deliveries = self.job.header, self.job.state.deliveries.values()
        first_attempts = [run for run in self.kept_runs if not run.is_retry]
        failed_requests = [run.failed_requests for run in first_attempts if run.failed_requests is not None]
        kept = [failed.record.dataset_id for failed in self.failed_attempts]
        kept += [delivery.dataset_id for delivery in deliveries if self.is_final]
        return {
            'items_from_partial_runs': self.job.state.items_from_partial_runs,
            'held_rows': self.held_rows,
            'held_rows_dataset_ids': [each.dataset_id for each in deliveries if each.rows_left][:RANGES_MAX],
            'rejected_rows_dataset_id': header.output.rejected_dataset_id,
            'failed_requests': sum(failed_requests) if failed_requests else None,
            'input_dataset_id': header.items.dataset_id,
            'output_dataset_id': header.output.dataset_id,
            'failed_items_dataset_id': header.failed_items_dataset_id,
            'items_without_rows_dataset_id': header.empty_items_dataset_id,
            'kept_dataset_ids': list(dict.fromkeys(filter(None, kept)))[:RANGES_MAX],
            'cost': self._cost(),
        }

    def _cost(self) -> Cost:
        runs = self.runs
        costs = [run.cost_usd for run in runs if run.cost_usd is not None]
        is_known = bool(costs) or not runs
        return Cost(
            usd=round(sum(costs), 6) if is_known else None,
            runs_of_unknown_cost=len(runs) - len(costs),
            discarded_usd=round(sum(run.cost_usd or 0 for run in runs if run.is_discarded), 6) if is_known else None,
            projected_usd=self.projected_usd,
            is_projection_upper_bound=self.is_projection_upper_bound,
            max_usd=self.job.rules.max_cost_usd,
            compute_units=round(sum(run.secs * run.memory_mbytes for run in runs) / 1024 / 3600, 6),
        )
