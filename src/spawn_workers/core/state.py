"""Everything that the core must remember across a restart. Only `Scheduler.handle` changes it.

Every position is in exactly one place: `waiting`, `parked`, a range, a delivery, `done`, `empty` or `failed`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from .spans import Span, Spans

StopReason = Literal['user', 'timeout', 'budget', 'usage', 'outage', 'failedRuns', 'failure', 'error']

AbortReason = Literal['unwanted', 'cost', 'stalled', 'slow', 'long']
"""Why the job ends a run: it is not needed, costs too much, stands still, is too slow, or would last too long."""

Mark = tuple[float, int]
"""A run's age in seconds, and how many items it had finished by then."""


@dataclass
class Attempt:
    """One run of a range, from the intent to start it until it has ended."""

    key: int
    memory_mbytes: int
    """What it got, or is expected to get."""
    began_at: float
    raised_mbytes: int | None = None
    """What it is started with, if that is more than the worker would get by itself."""
    requests_per_minute: int | None = None
    cost_cap_usd: float | None = None
    padding: list[int] = field(default_factory=list)
    """Other items that fill its input up to the fewest that the worker takes. Their rows are dropped."""
    is_rerun: bool = False
    """A run that succeeded may have had its items before."""
    dataset_id: str | None = None
    """Where its rows go, unless that is the output."""
    blank: int = 0
    """How many of its positions hold no item."""
    sent: bool = False
    """The start may have been sent."""
    run_id: str | None = None
    ends_with_job: bool = False
    """Its timeout was cut to the job's."""
    abort: AbortReason | None = None
    parts: int = 1
    """Into how many ranges its rest is cut, once it has been aborted as `slow`."""
    marks: list[Mark] = field(default_factory=list)
    """The first time that its progress rose, and the last few."""
    active_secs: float = 0
    """Its age at its last sign of life."""
    seen_secs: float = 0
    """Its age when it was last looked at."""
    cost_usd: float = 0

    @property
    def items_done(self) -> int:
        return self.marks[-1][1] if self.marks else 0


@dataclass
class Range:
    """Positions that are queued or running together. Its id is the `workerId`."""

    id: int
    start: int
    stop: int
    is_probe: bool = False
    """It only tests the worker: it holds no items, and its rows are dropped."""
    attempt: Attempt | None = None
    runs: int = 0
    failures: int = 0
    ready_at: float = 0
    is_suspect: bool = False
    """A failure points at its items."""
    misses: int = 0
    """How often suspects were taken from its head, only for the rest to fail at once."""
    recuts: int = 0
    """How often the job has stepped in on its items."""
    memory_mbytes: int = 0
    """More memory than the job's other ranges get, or 0."""

    @property
    def size(self) -> int:
        return self.stop - self.start


@dataclass
class Delivery:
    """An attempt's rows, on their way to the output."""

    start: int
    stop: int
    run_id: str
    dataset_id: str
    ended_at: float
    row_limit: int | None = None
    """For a run that did not finish: among so many rows, those that name one of these items are delivered."""
    hold: Literal['rows', 'health'] | None = None
    """What must be known before it goes ahead: that an item has one row, or that there is no outage."""
    has_crashed: bool = False
    """Its unfinished items are suspects."""
    named: list[int] = field(default_factory=list)
    """The unfinished items that the end of the run's log names."""
    pages: int | None = None
    """How many requests the run says that it handled."""
    met_limit: bool = False
    """The run says, or its cost shows, that it stopped at a limit."""
    is_rerun: bool = False
    blank: int = 0
    padding: list[int] = field(default_factory=list)
    rows_read: int = 0
    rows_copied: int = 0

    @property
    def size(self) -> int:
        return self.stop - self.start


@dataclass
class Stop:
    """Why a job is ending early."""

    reason: StopReason
    message: str


@dataclass
class Accounts:
    """What the rows have shown about the items."""

    match_field: str | None = None
    nameless_runs: int = 0
    """Successful runs whose rows named no item, while no field was known."""
    unmatched: int = 0
    """Done items of which it is unknown whether they gave rows."""
    single_rows: int = 0
    """Items of successful runs that showed one row an item."""
    has_many_rows: bool = False
    moved: int = 0
    """Positions in `done` whose items went on to a pile."""
    blank: int = 0
    """Positions in `done` that hold no item."""
    samples: dict[int, bool] = field(default_factory=dict)
    """For each pile that is being sampled, by its start: whether the sample has given a row."""
    extra_retries: int = 0
    """Retries given back to the items without a row: one for each outage."""


@dataclass
class Health:
    """What tells a broken worker, or an outage, from bad items."""

    has_succeeded: bool = False
    is_flaky: bool = False
    """A range has succeeded on a retry, so one failure proves little."""
    failure_streak: int = 0
    failed_runs: int = 0
    failed_probes: int = 0
    last_failure: str = ''
    proven: list[int] = field(default_factory=list)
    """Some items that are known to work."""
    is_ailing: bool = False
    """Runs succeed without results. Only a probe can tell whether the items are at fault."""
    blamed: Spans = field(default_factory=Spans)
    """The failed and empty items that are given back if the worker turns out to be down."""
    outage_began_at: float | None = None


@dataclass
class Limits:
    """What runs have shown about how much one of them can take."""

    memory_mbytes: int = 0
    """The memory that every run is raised to, or 0."""
    memory_ceiling_mbytes: int | None = None
    """What the platform gave a run that asked for more."""
    items_survived: int = 0
    """The most items that a run got through with the present memory."""
    items_at_death: int | None = None
    """How far the last run that ran out of memory got."""
    items_per_life: int | None = None
    """The longest range that outlives the worker's leak."""
    items_per_run: int | None = None
    """The most items that a run handles before it stops at a limit of its own."""


@dataclass
class Speeds:
    """What has been measured of the worker's speed."""

    startup_secs: float | None = None
    warm_up_secs: float = 0
    """What a run loses after its start-up, until it has reached full speed."""
    ended: list[tuple[float, float]] = field(default_factory=list)
    """For the last runs that ended: when each began, and its seconds an item."""
    longest_pause_secs: float = 0
    shows_progress: bool = False


@dataclass
class Bill:
    """An ended run whose cost is not final yet. Kept only under a budget, or for a paid worker."""

    items: int
    cost_usd: float
    cap_usd: float
    ended_at: float
    succeeded: bool


@dataclass
class Money:
    """What has been spent, and what it says about prices."""

    spent_usd: float = 0
    bills: dict[str, Bill] = field(default_factory=dict)
    item_usd: float | None = None
    cheapest_run_usd: float | None = None
    too_little_usd: float = 0
    """A run could not finish one item with this."""
    gb_sec_usd: float = 0
    hidden: bool = False


@dataclass
class State:
    """A job's progress."""

    total: int
    planned_total: int
    """The count on which the split was made. Items that turn up later lie beyond it."""
    count_is_final: bool = True
    waiting: Spans = field(default_factory=Spans)
    parked: Spans = field(default_factory=Spans)
    """Items without a row, which wait to be tried again together."""
    ranges: dict[int, Range] = field(default_factory=dict)
    deliveries: dict[str, Delivery] = field(default_factory=dict)
    done: Spans = field(default_factory=Spans)
    empty: Spans = field(default_factory=Spans)
    """Items that gave no row, and are not tried again."""
    failed: Spans = field(default_factory=Spans)
    isolated: Spans = field(default_factory=Spans)
    """The failed items that failed on their own."""
    stop: Stop | None = None
    ranges_made: int = 0
    attempts_made: int = 0
    next_start_at: float = 0
    accounts: Accounts = field(default_factory=Accounts)
    health: Health = field(default_factory=Health)
    limits: Limits = field(default_factory=Limits)
    speeds: Speeds = field(default_factory=Speeds)
    money: Money = field(default_factory=Money)

    def add_range(self, span: Span, **more: Any) -> Range:
        self.ranges_made += 1
        made = self.ranges[self.ranges_made] = Range(self.ranges_made, *span, **more)
        return made

    def dissolve(self, range_: Range) -> None:
        """Put a range's items back, to be cut anew."""
        del self.ranges[range_.id]
        self.waiting.add(range_.start, range_.stop)

    def halt(self, reason: StopReason, message: str) -> None:
        """Stop the job, unless it is stopping already."""
        self.stop = self.stop or Stop(reason, message)

    def running(self) -> list[tuple[Range, Attempt]]:
        """Return the attempts that hold a slot: those being started or aborted too."""
        return [(range_, range_.attempt) for range_ in self.ranges.values() if range_.attempt]

    def owners(self) -> Iterator[Range]:
        """Yield the ranges that hold items."""
        return (range_ for range_ in self.ranges.values() if not range_.is_probe)

    def due_deliveries(self) -> list[Delivery]:
        return [delivery for delivery in self.deliveries.values() if not delivery.hold]

    @property
    def items_queued(self) -> int:
        return self.waiting.size + sum(range_.size for range_ in self.owners() if not range_.attempt)

    @property
    def items_done(self) -> int:
        """The items whose rows are in the output."""
        return self.done.size - self.accounts.moved - self.accounts.blank

    def unfinished(self) -> Spans:
        """Return every item that is neither done nor empty."""
        holders: list[Range | Delivery] = [*self.owners(), *self.deliveries.values()]
        spans = Spans()
        for span in sorted([*self.waiting, *self.parked, *self.failed, *((each.start, each.stop) for each in holders)]):
            spans.add(*span)
        return spans

    def validate(self) -> None:
        """Check that every item is in exactly one place."""
        everything = self.unfinished()
        for span in [*self.done, *self.empty]:
            everything.add(*span)
        assert not self.total or everything.spans[0] == (0, self.total), f'items are lost: {everything.spans[:9]}'
        assert everything.size == self.total + self.accounts.moved, f'leftovers are lost: {everything.spans[-9:]}'


def new_state(total: int, *, count_is_final: bool = True) -> State:
    return State(total, total, count_is_final, waiting=Spans([(0, total)] if total else [], total))
