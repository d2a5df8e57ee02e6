"""All that the core knows of a job. Only `Scheduler.handle` changes it.

The checkpoint keeps the facts. A field that is marked as an estimate is learnt again after a restart.
"""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from .ids import Ids
from .ledger import ItemState, Ledger
from .outcomes import CrawlerTotals

STRETCH_ITEMS_LEAST = 50
"""Fewer neighbours than this are not worth a run of their own."""

StopReason = Literal['user', 'timeout', 'budget', 'usage', 'outage', 'failedRuns', 'failure', 'error']

AbortReason = Literal['unwanted', 'cost', 'stalled', 'slow', 'long']
"""Why the job ends a run: it is not needed, costs too much, stands still, is too slow, or would last too long."""

Point = tuple[float, int]
"""A run's age in seconds, and how many items it had finished by then."""


@dataclass
class Attempt:
    """One run of a range, from the intent to start it until it has ended."""

    key: int
    memory_mbytes: int
    """What it got, or is expected to get."""
    began_at: float
    stage: Literal['planned', 'sent', 'started'] = 'planned'
    """With `sent`, its start may have left, and no run is known."""
    raised_mbytes: int | None = None
    """What it is started with, if that is more than the worker would get by itself."""
    requests_per_minute: int | None = None
    turns: list[int] = field(default_factory=list)
    """Its turns at each host, under a rate per host."""
    cost_cap_usd: float | None = None
    padding: list[int] = field(default_factory=list)
    """Other items that fill its input up to the fewest that the worker takes. Their rows are dropped."""
    source: tuple[str, int] | None = None
    """The dataset and the offset at which it reads its items."""
    dataset_id: str | None = None
    """Where its rows go, unless that is the output."""
    blank: Ids = field(default_factory=Ids)
    """Its ids at which the list has an empty row."""
    run_id: str | None = None
    ends_with_job: bool = False
    """Its timeout was cut to the job's."""
    abort: AbortReason | None = None
    settled: Ids = field(default_factory=Ids)
    """The places in its range of the items whose receipts are in the ledger. The range holds these no longer."""
    rows_read: int = 0
    """How far its rows have been taken by their receipts."""
    rows_copied: int = 0
    stray_receipts: int = 0
    """Its receipts that name no item."""

    # Estimates
    parts: int = 2
    """Into how many ranges its rest is cut, if it is too slow or too long."""
    points: list[Point] = field(default_factory=list)
    """The first time that its progress rose, and the last few."""
    active_secs: float = 0
    """Its age at its last sign of life."""
    seen_secs: float = 0
    """Its age when it was last looked at."""
    cost_usd: float = 0
    error_streak: int = 0
    """How many items it has given up since the last that worked."""
    is_throttled: bool = False
    """It has had to wait for its hosts, so its speed says nothing of its machine."""

    @property
    def items_done(self) -> int:
        return self.points[-1][1] if self.points else 0

    @property
    def record_id(self) -> str:
        return self.run_id or f'unstarted-{self.key}'


@dataclass
class Range:
    """Items that are queued or running together. Its id is the `workerId`."""

    id: int
    ids: Ids
    role: Literal['work', 'suspect', 'trial', 'probe'] = 'work'
    """A failure points at the items of a `suspect`. A `trial` runs held items again, to show how many rows one has.

    A `probe` only tests the worker: its item is not its own, and its rows are dropped.
    """
    attempt: Attempt | None = None
    failures: int = 0
    ready_at: float = 0
    runs_without_progress: int = 0
    """How often suspects were taken from its head, only for the rest to get nowhere again."""
    restarts_for_speed: int = 0
    """How often the job has stepped in on its items."""
    memory_mbytes: int = 0
    """More memory than the job's other ranges get, or 0."""
    refused_since: float | None = None
    """A run has handed these items back, since their hosts have asked for a pause ever since then."""

    @property
    def size(self) -> int:
        return len(self.ids)

    @property
    def is_probe(self) -> bool:
        return self.role == 'probe'

    @property
    def open_ids(self) -> Ids:
        """Its items, less those that its run's receipts have settled."""
        return self.ids.without(self.attempt.settled) if self.attempt and self.attempt.settled else self.ids


@dataclass
class Delivery:
    """A run's rows, until each is in the output or another has taken its place."""

    ids: Ids
    run_id: str
    dataset_id: str
    began_at: float
    ended_at: float
    stage: Literal['whole', 'held', 'partial', 'flushing', 'left'] = 'whole'
    """The rows of a run that succeeded are delivered `whole`. Those of a run that ended early are `held`.

    From there, `partial` delivers the items that it seems to have finished, and `flushing` the rows that no later run
    has replaced. What names no item is then `left` where it is.
    """
    wanted: Ids = field(default_factory=Ids)
    """The items whose rows are delivered by `partial` or `flushing`."""
    totals: CrawlerTotals = field(default_factory=CrawlerTotals)
    blank: Ids = field(default_factory=Ids)
    padding: list[int] = field(default_factory=list)
    rows_read: int = 0
    rows_copied: int = 0
    later_strays: int = 0
    """How many rows that name no item the later runs of its items have given."""
    rows_left: int = 0
    was_flushed: bool = False

    @property
    def is_due(self) -> bool:
        return self.stage not in ('held', 'left')

    @property
    def holds_items(self) -> bool:
        """Whether its items, or the wanted ones, are busy with it."""
        return self.stage in ('whole', 'partial')


@dataclass
class Stop:
    """Why a job is ending early."""

    reason: StopReason
    message: str


@dataclass
class WorkerTraits:
    """What the worker has been seen to do."""

    match_field: str | None = None
    single_rows: int = 0
    """The items that runs that succeeded gave one row each."""
    has_many_rows: bool = False
    shows_progress: bool = False
    gives_receipts: bool = False
    is_flaky: bool = False
    """A range has succeeded on a retry, so one failure proves little."""


@dataclass
class Health:
    """What tells a broken worker, or an outage, from bad items."""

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
class PendingCost:
    """An ended run whose cost is not final yet. Kept only under a budget, or for a paid worker."""

    items: int
    cost_usd: float
    cap_usd: float
    ended_at: float
    succeeded: bool


@dataclass
class Spending:
    """What has been spent, and what it says about prices."""

    spent_usd: float = 0
    pending_costs: dict[str, PendingCost] = field(default_factory=dict)
    item_usd: float | None = None
    cheapest_run_usd: float | None = None
    too_little_usd: float = 0
    """A run could not finish one item with this."""
    hidden: bool = False


@dataclass
class State:
    """A job's progress."""

    ledger: Ledger
    planned_total: int
    """The count on which the split was made. Items that turn up later lie beyond it."""
    count_is_final: bool = True
    ranges: dict[int, Range] = field(default_factory=dict)
    deliveries: dict[str, Delivery] = field(default_factory=dict)
    stop: Stop | None = None
    ranges_made: int = 0
    attempts_made: int = 0
    next_start_at: float = 0
    links_failed: int = 0
    """The requests that runs gave up on which were no items, but links that they followed."""
    traits: WorkerTraits = field(default_factory=WorkerTraits)
    health: Health = field(default_factory=Health)
    limits: Limits = field(default_factory=Limits)
    spending: Spending = field(default_factory=Spending)

    def add_range(self, ids: Ids, **more: Any) -> Range:
        """Make a range of busy items, or a probe."""
        self.ranges_made += 1
        made = self.ranges[self.ranges_made] = Range(self.ranges_made, ids, **more)
        return made

    def put_back(self, ids: Ids) -> None:
        """Let items wait to be cut anew. Long stretches are read where they lie, and the rest is packed together."""
        is_long = [ids.is_stretch or stop - start >= STRETCH_ITEMS_LEAST for start, stop in ids.spans()]
        for state, wanted in ((ItemState.WAITING, True), (ItemState.AGAIN, False)):
            spans = (span for span, long in zip(ids.spans(), is_long, strict=True) if long == wanted)
            self.ledger.update(Ids(spans), state=state)

    def halt(self, reason: StopReason, message: str) -> None:
        """Stop the job, unless it is stopping already."""
        self.stop = self.stop or Stop(reason, message)

    def running(self) -> list[tuple[Range, Attempt]]:
        """Return the attempts that hold a slot: those being started or aborted too."""
        return [(range_, range_.attempt) for range_ in self.ranges.values() if range_.attempt]

    def owners(self) -> Iterator[Range]:
        """Yield the ranges that hold items."""
        return (range_ for range_ in self.ranges.values() if not range_.is_probe)

    def held_rows_of(self, ids: Ids) -> Iterator[Delivery]:
        """Yield the held rows that may belong to some of these items."""
        return (each for each in self.deliveries.values() if each.stage != 'whole' and each.ids.overlaps(ids))

    def due_deliveries(self) -> list[Delivery]:
        """Return the deliveries to work on. A flush goes first, since it changes how many rows its items skip."""
        flushes = [each.ids for each in self.deliveries.values() if each.stage == 'flushing']
        due = [each for each in self.deliveries.values() if each.is_due]
        return [each for each in due if not (each.holds_items and any(map(each.ids.overlaps, flushes)))]

    @property
    def total(self) -> int:
        return len(self.ledger)

    @property
    def list_size(self) -> int:
        """How many ids the user's list has. Those of the links that workers have found come after them."""
        return bisect.bisect_right(range(self.total), 0, key=lambda id_: self.ledger[id_].depth)

    @property
    def total_within_limits(self) -> int:
        """How many ids there are, without the links that were left out, which are the last ones."""
        return self.total - self.ledger.count(ItemState.LEFT_OUT)

    @property
    def items_waiting(self) -> int:
        """The items that are ready for a range."""
        return self.ledger.count(ItemState.WAITING, ItemState.AGAIN)

    @property
    def items_queued(self) -> int:
        return self.items_waiting + sum(range_.size for range_ in self.owners() if not range_.attempt)

    def busy(self) -> list[Ids]:
        """Return the items of each range and delivery that holds some."""
        delivering = [each for each in self.deliveries.values() if each.holds_items]
        return [*(each.open_ids for each in self.owners()), *(each.wanted or each.ids for each in delivering)]

    def validate(self) -> None:
        """Check that the ranges and the deliveries hold as many items as the ledger has down as busy."""
        assert sum(map(len, self.busy())) == self.ledger.count(ItemState.BUSY), 'items are lost or held twice'


def new_state(total: int, *, count_is_final: bool = True) -> State:
    return State(Ledger(total), total, count_is_final)
