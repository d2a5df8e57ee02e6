"""A job at one moment. Every report is a function of this, and changes nothing."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...environment import JobEnvironment
from ...memory.leaks import Curve, Finding
from ...reports.memory import Sizing
from ...reports.missing import Missing
from ...reports.records import HostTable
from ...settings import Settings
from ...store.attempts import AttemptRecord
from ...store.errors import RUN_KINDS
from ...store.records import Facts
from ..checkpoint import Checkpoint
from ..core.rules import Rules
from ..core.state import State


def sizing_of(rules: Rules, env: JobEnvironment) -> Sizing:
    return Sizing(env.worker.is_local, rules.batch_size, rules.memory_ceiling_mbytes)


class LoggedError(NamedTuple):
    """Errors of one kind in the log of a run that has not ended."""

    reason: str
    size: int
    urls: list[str]
    """The first few."""


@dataclass(frozen=True)
class Snapshot:
    """What the reports read."""

    now: float
    slept_secs: float
    """What to add to a time of the job to get the time of day."""
    env: JobEnvironment
    settings: Settings
    rules: Rules
    checkpoint: Checkpoint
    rows_target: str
    """Where a worker must push its rows."""
    secs_left: float | None
    obstacle: str
    """Why no further run is started, or ''."""
    still_runs: dict[int, float]
    """For each worker that shows no progress but is left running, the seconds since it last did."""
    is_cut_short: bool
    """The process is about to be killed."""
    finding: Finding
    curves: Callable[[], Mapping[str, Curve]]
    logged_errors: list[LoggedError]
    hosts: HostTable
    first_rows: list[bytes]

    @property
    def state(self) -> State:
        return self.checkpoint.state

    @property
    def facts(self) -> Facts:
        return self.state.store.facts

    @cached_property
    def missing(self) -> Missing:
        return Missing(self.state.store.reader, self.env.api.redact)

    @cached_property
    def runs(self) -> list[AttemptRecord]:
        """The attempts that made a run."""
        return [record for record in self.checkpoint.attempts.records.values() if record.status]

    @cached_property
    def _partial(self) -> Counter[str]:
        return self.missing.store.count_partial()

    @cached_property
    def by_kind(self) -> Counter[str]:
        """The items that are missing for good, by the kind of their error."""
        return self.missing.store.count_by_kind()

    @cached_property
    def doubts(self) -> list[tuple[str | None, str, int]]:
        """The unchecked items, by the kind and the cause of their error."""
        return self.missing.store.doubts() if self.items_unchecked else []

    def _count(self, *states: str) -> int:
        """Count the items in some states, but for those that are unchecked because they have some of their rows."""
        return self.facts.count(*states) - sum(self._partial[state] for state in states)

    @property
    def items_total(self) -> int:
        return self.facts.total

    @property
    def items_open(self) -> int:
        return self._count('waiting', 'running')

    @property
    def items_failed(self) -> int:
        return self._count('failed', 'no_row') - self.items_empty

    @property
    def items_empty(self) -> int:
        """The items that gave neither a row nor an error. Unless `requireRows` fails them, they are in `items.done`."""
        return 0 if self.rules.require_rows else self._count('no_row')

    @property
    def items_without_rows(self) -> int:
        """The items that were run to an end, in runs that did not fail, and gave no row."""
        return sum(count for kind, count in self.by_kind.items() if kind not in RUN_KINDS)

    @property
    def items_unchecked(self) -> int:
        return 0 if self.rules.empty_dataset else self.facts.count('unchecked') + self._partial.total()

    @property
    def items_done(self) -> int:
        """The items that have given their result, as far as can be told."""
        return self.facts.count('done', 'unchecked') + self._partial.total()

    @property
    def items_tried(self) -> int:
        """The items that are done, and those that runs seem to have finished. It never goes down."""
        state = self.state
        delivering = sum(
            len(each.wanted)
            or min(len(each.ids) - len(each.blank), (each.totals.pages or len(each.ids)) - each.totals.pages_failed)
            for each in state.deliveries.values()
            if each.holds_items
        )
        working = (attempt for range_, attempt in state.running() if not range_.is_probe)
        running = sum(max(0, each.items_done - each.items_failed - each.receipts_done) for each in working)
        tried = min(self.facts.count('done', 'unchecked') + max(0, delivering) + running, self.items_total)
        return max(tried, self.items_done, self.checkpoint.header.items_finished)

    @property
    def is_growing(self) -> bool:
        """Whether links may still add items."""
        return self.facts.is_crawl and not (self.facts.count('limit') or self.state.stop)

    @cached_property
    def is_full(self) -> bool:
        return self.missing.store.is_cut_by_total(self.rules.max_depth)

    @property
    def is_matched(self) -> bool:
        """Whether anything is known of which items gave rows."""
        traits = self.state.traits
        return bool(traits.match_field or traits.gives_receipts or self.facts.retries or self.items_without_rows)

    @property
    def has_result(self) -> bool:
        """Whether the job has rows, found its items done already, or has a receipt for an item that needs no row."""
        output, has_receipt = self.checkpoint.output, self.state.traits.gives_receipts and self.facts.count('done')
        return bool(output.rows or output.duplicate_rows or self.facts.count('done_earlier') or has_receipt)

    @property
    def field_shares(self) -> dict[str, float]:
        """For each field of the rows, the share in which it is filled."""
        return {self.env.api.redact(name): share for name, share in self.checkpoint.output.fields.shares().items()}

    @property
    def held_rows(self) -> int:
        """The rows of runs that ended early which name no item, and which no later run has replaced."""
        return sum(each.rows_left for each in self.state.deliveries.values() if each.stage == 'left')

    @property
    def unchecked_failed_requests(self) -> int:
        """The requests that workers gave up on, and that the job cannot tie to an item."""
        if self.is_matched or not self.items_done:
            return self.state.links_failed
        return sum(run.failed_requests or 0 for run in self.runs if run.outcome == 'kept')
