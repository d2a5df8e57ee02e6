"""What a job has observed of its worker and its costs. All of it is saved with the job."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class WorkerCapabilities:
    """How the worker has been seen to behave."""

    match_field: str | None = None
    shows_progress: bool = False
    gives_receipts: bool = False
    is_flaky: bool = False
    """A range has succeeded on a retry, so one failure proves little."""

    def keeps_finished_items(self, *, keep_partial_runs: bool) -> bool:
        """Return whether a run that ended now would keep the items that it has finished."""
        return self.gives_receipts or bool(keep_partial_runs and self.match_field)


@dataclass
class Health:
    """The evidence by which a broken worker or an outage is told from bad items."""

    stage: Literal['unproven', 'healthy', 'checking', 'paused'] = 'unproven'
    """While `checking`, no work starts until a probe has answered. If the probes fail, the job is `paused`."""
    since: float = 0
    failure_streak: int = 0
    failed_runs: int = 0
    failed_probes: int = 0
    last_failure: str = ''
    proven: list[int] = field(default_factory=list)
    """The latest items that are known to work."""


@dataclass
class Limits:
    """What the runs so far have shown about how many items and how much memory one run can take."""

    memory_mbytes: int = 0
    """The memory that every run is raised to, or 0."""
    memory_ceiling_mbytes: int | None = None
    """What the platform gave a run that asked for more."""
    items_survived: int = 0
    """The most items that a run got through with the present memory."""
    items_at_death: int | None = None
    """How far the last run that ran out of memory got."""
    items_per_life: int | None = None
    """The most items that a run gets through before the worker's leak kills it."""
    items_per_run: int | None = None
    """The most items that a run handles before it stops at a limit of its own."""

    def forget_memory(self) -> None:
        vars(self).update(vars(Limits(items_per_run=self.items_per_run)))


@dataclass
class PendingCost:
    """An ended run whose cost is not final yet. One is kept only under a budget, or for a paid worker."""

    items: int
    cost_usd: float
    cap_usd: float
    ended_at: float
    succeeded: bool


@dataclass
class Spending:
    """What the job has spent, and the prices that it has estimated from that."""

    spent_usd: float = 0
    pending_costs: dict[str, PendingCost] = field(default_factory=dict)
    item_usd: float | None = None
    cheapest_run_usd: float | None = None
    too_little_usd: float = 0
    """A cost limit with which a run could not finish one item."""
    hidden: bool = False
    """The API hides what some runs cost."""
