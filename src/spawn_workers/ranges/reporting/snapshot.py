"""A job at one moment. Every report is a function of this, and changes nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...environment import JobEnvironment
from ...memory.leaks import Curve, Finding
from ...reports.memory import Sizing
from ...reports.records import HostTable
from ...settings import Settings
from ...store.attempts import AttemptRecord
from ...store.ids import Ids
from ..checkpoint.checkpoint import Checkpoint
from ..checkpoint.history import History
from ..core.ledger import WITH_RESULT, ItemState, Standing
from ..core.rules import Rules
from ..core.state import State


def sizing_of(rules: Rules, env: JobEnvironment) -> Sizing:
    return Sizing(env.worker.is_local, rules.batch_size, rules.memory_ceiling_mbytes)


class NamedItem(NamedTuple):
    """An item as its user knows it."""

    number: int
    name: str
    line: int | None
    found_on: str | None = None
    """The page whose link made it an item."""


class EmptyItem(NamedTuple):
    """An item that gave no row."""

    item: NamedItem
    reason: str
    run_id: str


class FailedAttempt(NamedTuple):
    """The last attempt of items that failed."""

    record: AttemptRecord
    size: int
    items: list[NamedItem]
    """The first few, or as many as there is room for if they are scattered."""
    is_scattered: bool
    is_unfinished: bool = False
    """The items would have been tried again, but the job stopped."""


@dataclass(frozen=True)
class Missing:
    """The names of the items that failed or gave no row."""

    failed: list[FailedAttempt] = field(default_factory=list)
    empty: list[EmptyItem] = field(default_factory=list)
    """The first 10,000."""
    waiting: list[EmptyItem] = field(default_factory=list)
    """The first few that have no row so far, and wait for another try."""


class LoggedError(NamedTuple):
    """Errors of one kind in the log of a run that has not ended."""

    reason: str
    size: int
    urls: list[str]
    """The first few."""


def rowless_items(state: State, *, requires_rows: bool) -> Ids:
    """Return the items that gave no row. With `requireRows`, those that no row names are among them."""
    return state.ledger.find_standing(*_rowless(state, requires_rows=requires_rows))


def _rowless(state: State, *, requires_rows: bool) -> tuple[Standing, ...]:
    return ('empty', 'unchecked') if requires_rows and state.traits.match_field else ('empty',)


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
    missing: Missing
    logged_errors: list[LoggedError]
    hosts: HostTable
    first_rows: list[bytes]

    @property
    def state(self) -> State:
        return self.checkpoint.state

    @property
    def history(self) -> History:
        return self.checkpoint.history

    @property
    def runs(self) -> list[AttemptRecord]:
        """The attempts that made a run."""
        return [record for record in self.history.attempts.values() if record.status]

    @property
    def slowed_hosts(self) -> set[str]:
        return {host for run in self.history.attempts.values() for host in run.slowed_hosts}

    @property
    def rowless_standings(self) -> tuple[Standing, ...]:
        """The standings of the items that gave no row."""
        return _rowless(self.state, requires_rows=self.rules.require_rows)

    @property
    def items_total(self) -> int:
        return self.state.total - self.state.ledger.count_standing('blank', 'left_out')

    @property
    def items_found(self) -> int:
        """The items that links have added to the list."""
        return self.state.total_within_limits - self.state.list_size

    @property
    def is_growing(self) -> bool:
        """Whether links may still add items."""
        is_full = self.state.ledger.count(ItemState.LEFT_OUT) > 0
        return bool(self.checkpoint.header.items.found and not (is_full or self.state.stop))

    @property
    def items_done(self) -> int:
        return self.items_total - self.items_failed - self.state.ledger.count_standing('open')

    @property
    def items_failed(self) -> int:
        rowless = self.rowless_standings if self.rules.require_rows else ()
        return self.state.ledger.count_standing('failed', *rowless)

    @property
    def items_empty(self) -> int:
        """The done items that gave no row."""
        return 0 if self.rules.require_rows else self.state.ledger.count_standing('empty')

    @property
    def items_unchecked(self) -> int:
        return 0 if self.rules.empty_dataset else self.state.ledger.count_standing('unchecked', 'partial')

    @property
    def items_finished(self) -> int:
        """The items that are done, and those that runs have finished so far. It never goes down while the job runs."""
        state = self.state
        delivering = sum(
            len(each.wanted) or min(len(each.ids) - len(each.blank), each.totals.pages or len(each.ids))
            for each in state.deliveries.values()
            if each.holds_items
        )
        working = (attempt for range_, attempt in state.running() if not range_.is_probe)
        running = sum(max(0, attempt.items_done - len(attempt.settled)) for attempt in working)
        finished = self.items_done - state.ledger.count_standing('partial') + state.ledger.count(ItemState.CUT)
        finished = min(max(finished + delivering + running, self.items_done), self.items_total - self.items_failed)
        return max(finished, self.checkpoint.header.items_finished)

    @property
    def is_matched(self) -> bool:
        """Whether anything is known of which items gave rows."""
        ledger, traits = self.state.ledger, self.state.traits
        has_rowless_items = ledger.count_standing('empty') or ledger.count(ItemState.PARKED)
        return bool(traits.match_field or traits.gives_receipts or has_rowless_items)

    @property
    def has_result(self) -> bool:
        """Whether the job has rows, found its items done already, or has a receipt for an item that needs no row."""
        header = self.checkpoint.header
        has_receipt = self.state.traits.gives_receipts and self.state.ledger.count(ItemState.DONE)
        return bool(header.output.rows or header.output.duplicate_rows or header.items.items_skipped or has_receipt)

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
        if self.is_matched or not self.state.ledger.count_standing(*WITH_RESULT):
            return self.state.links_failed
        return sum(run.failed_requests or 0 for run in self.runs if run.outcome == 'kept')
