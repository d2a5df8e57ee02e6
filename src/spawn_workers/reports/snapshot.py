"""A job at one moment. Every report is a function of this, and changes nothing."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..checkpoint.checkpoint import Checkpoint
from ..checkpoint.history import History
from ..checkpoint.journal import AttemptRecord
from ..core.rules import Rules
from ..core.state import State
from ..host import Host
from ..inputs import Settings
from ..memory.leaks import Curve, Finding


class NamedItem(NamedTuple):
    """An item as its user knows it."""

    number: int
    name: str
    line: int | None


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


@dataclass(frozen=True)
class Missing:
    """The items that failed or gave no row."""

    failed: list[FailedAttempt] = field(default_factory=list)
    empty: list[EmptyItem] = field(default_factory=list)
    """The first 10,000."""
    empty_reasons: Counter[str] = field(default_factory=Counter)
    """Of all."""


@dataclass(frozen=True)
class Snapshot:
    """What the reports read."""

    now: float
    slept_secs: float
    """What to add to a time of the job to get the time of day."""
    host: Host
    settings: Settings
    rules: Rules
    checkpoint: Checkpoint
    rows_target: str
    """Where a worker must push its rows."""
    secs_left: float | None
    obstacle: str
    still_runs: dict[int, float]
    is_cut_short: bool
    finding: Finding
    curves: Callable[[], Mapping[str, Curve]]
    missing: Missing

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
    def items_total(self) -> int:
        return self.state.total - self.state.accounts.blank

    @property
    def items_done(self) -> int:
        return self.state.items_done + (0 if self.rules.require_rows else self.state.empty.size)

    @property
    def items_failed(self) -> int:
        return self.state.failed.size + (self.state.empty.size if self.rules.require_rows else 0)

    @property
    def items_finished(self) -> int:
        """The items that are done, and those that runs have finished but whose rows are not in the output yet."""
        state = self.state
        delivering = sum(min(each.size - each.blank, each.pages or each.size) for each in state.deliveries.values())
        running = sum(attempt.items_done for range_, attempt in state.running() if not range_.is_probe)
        return min(self.items_done + delivering + running, self.items_total - self.items_failed)

    @property
    def is_matched(self) -> bool:
        """Whether it is known of every done item whether it gave rows."""
        accounts = self.state.accounts
        return not accounts.unmatched and bool(accounts.match_field or accounts.moved)
