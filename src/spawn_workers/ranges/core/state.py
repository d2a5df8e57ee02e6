"""What a job has in flight and has learnt, beside its store."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from ...errors import Stop, StopReason
from ...store.ids import Ids
from ...store.range_store import RangeStore
from .evidence import CrawlerTotals

STRETCH_ITEMS_LEAST = 50
"""A shorter stretch of items is packed together with others, since it is not worth a run of its own."""


AbortReason = Literal['unwanted', 'cost', 'stalled', 'slow', 'long']
"""Why the job ends a run: it is not needed, costs too much, stands still, is too slow, or would last too long."""

Outcome = Literal['kept', 'continued', 'retried', 'resized', 'split', 'failed', 'outraced', 'probe', 'stopped']
"""What became of an attempt. With `continued`, its finished items are set aside and the rest goes on."""

Point = tuple[float, int]
"""A run's age in seconds, and how many items it had finished by then."""


@dataclass
class Attempt:
    """One run of a range, from the intent to start it until it has ended."""

    key: int
    memory_mbytes: int
    """The memory that its run got, or is expected to get."""
    began_at: float
    stage: Literal['planned', 'sent', 'started'] = 'planned'
    """With `sent`, the request to start it may have reached Apify, but no run is known yet."""
    raised_mbytes: int | None = None
    """The memory to ask for, if that is more than the worker would get by default."""
    requests_per_minute: int | None = None
    host_share: float = 0
    """Its share of `maxRequestsPerMinutePerHost`, from 0 to 1."""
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
    """The places in its range of the items that receipts have settled. Those items are no longer running."""
    rows_read: int = 0
    """How many of its rows have been read and delivered by their receipts."""
    rows_copied: int = 0
    stray_receipts: int = 0
    """How many of its receipts name no item."""
    parts: int = 2
    """Into how many ranges its unfinished items are split, if it is stopped for being too slow or too long."""
    points: list[Point] = field(default_factory=list)
    """Samples of its progress: the first one, and the latest few."""
    active_secs: float = 0
    """Its age at its last sign of life."""
    seen_secs: float = 0
    """Its age when it was last looked at."""
    cost_usd: float = 0
    items_failed: int = 0
    """How many of the items in its last sample it had given up."""
    receipts_done: int = 0
    """How many of its settled items are done."""
    error_streak: int = 0
    """How many items it has given up since the last that worked."""
    is_looping: bool = False
    """Its log grows, but only by errors and further tries."""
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
    role: Literal['work', 'suspect', 'probe'] = 'work'
    """Why the range is run.

    A `suspect` range has items that may have crashed a run. A `probe` only tests the worker: it borrows an
    item, and its rows are dropped.
    """
    attempt: Attempt | None = None
    failures: int = 0
    ready_at: float = 0
    runs_without_progress: int = 0
    """How many of its runs in a row got through no item. Each makes more of its first items suspects."""
    restarts_for_speed: int = 0
    """How often its items were moved to new runs because their run was slow."""
    memory_mbytes: int = 0
    """More memory than the job's other ranges get, or 0."""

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
    """The rows of an ended run, from when it ends until each row is in the output or has been replaced."""

    ids: Ids
    key: int
    run_id: str
    dataset_id: str
    began_at: float
    ended_at: float
    stage: Literal['whole', 'held', 'partial', 'flushing', 'left'] = 'whole'
    """What is being done with the rows.

    Those of a run that succeeded are delivered `whole`, and those of a run that ended early are `held`. From there,
    `partial` delivers the items that `keepPartialRuns` keeps, and `flushing` the rows that no later run has
    replaced. Rows that name no item are then `left` in the run's dataset.
    """
    wanted: Ids = field(default_factory=Ids)
    """The items whose rows are delivered by `partial` or `flushing`."""
    totals: CrawlerTotals = field(default_factory=CrawlerTotals)
    blank: Ids = field(default_factory=Ids)
    padding: list[int] = field(default_factory=list)
    rows_read: int = 0
    rows_copied: int = 0
    later_strays: int = 0
    """How many strays the later runs of the same items have given."""
    rows_left: int = 0
    """How many strays stay out of the output."""
    was_flushed: bool = False
    has_one_row_each: bool = False
    """No item has a second row here, so any later row of an item replaces its own."""

    @classmethod
    def of(cls, ids: Ids, attempt: Attempt, now: float, **more: Any) -> Self:
        dataset_id, padding = attempt.dataset_id or '', attempt.padding
        return cls(ids, attempt.key, attempt.record_id, dataset_id, attempt.began_at, now, padding=padding, **more)

    @property
    def is_due(self) -> bool:
        return self.stage not in ('held', 'left')

    @property
    def holds_items(self) -> bool:
        """Whether its items count as running until it ends."""
        return self.stage in ('whole', 'partial')


@dataclass
class WorkerTraits:
    """What the job has learnt about how the worker behaves."""

    match_field: str | None = None
    shows_progress: bool = False
    gives_receipts: bool = False
    is_flaky: bool = False
    """A range has succeeded on a retry, so one failure proves little."""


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


@dataclass
class PendingCost:
    """An ended run whose cost is not final yet. It is kept only under a budget, or for a paid worker."""

    items: int
    cost_usd: float
    cap_usd: float
    ended_at: float
    succeeded: bool


@dataclass
class Spending:
    """What the job has spent, and the prices that it has learnt from that."""

    spent_usd: float = 0
    pending_costs: dict[str, PendingCost] = field(default_factory=dict)
    item_usd: float | None = None
    cheapest_run_usd: float | None = None
    too_little_usd: float = 0
    """A cost limit with which a run could not finish one item."""
    hidden: bool = False
    """The API hides what some runs cost."""


@dataclass
class SavedState:
    """The part of the state that is saved beside the store."""

    planned_total: int
    """The size of the list when it was split. Items that turn up later have higher ids."""
    count_is_final: bool = True
    ranges: dict[int, Range] = field(default_factory=dict)
    deliveries: dict[str, Delivery] = field(default_factory=dict)
    stop: Stop | None = None
    ranges_made: int = 0
    attempts_made: int = 0
    next_start_at: float = 0
    links_failed: int = 0
    """How many requests failed that were no items, but links that a worker followed by itself."""
    unconfirmed: Ids = field(default_factory=Ids)
    """The items whose runs have failed, until a probe or another run shows that the worker works."""
    items_from_partial_runs: int = 0
    items_rerun: int = 0
    """How many items were run again that `keepPartialRuns` would have kept."""
    trash: list[str] = field(default_factory=list)
    """The datasets of runs whose rows are not needed any more."""
    traits: WorkerTraits = field(default_factory=WorkerTraits)
    health: Health = field(default_factory=Health)
    limits: Limits = field(default_factory=Limits)
    spending: Spending = field(default_factory=Spending)

    def running(self) -> list[tuple[Range, Attempt]]:
        """Return the attempts that hold a slot: those being started or aborted too."""
        return [(range_, range_.attempt) for range_ in self.ranges.values() if range_.attempt]


class State(SavedState):
    """A job's progress, with its store and an index of the items there that are ready for a run."""

    def __init__(self, saved: SavedState, store: RangeStore) -> None:
        super().__init__(**vars(saved))
        self.store = store
        self.stretches = self.scattered = Ids()
        """A stretch of the list is read where it lies. Scattered items and links are copied for their run."""
        facts, listed = store.facts, Ids.span(0, store.facts.list_size)
        self.enqueue(listed if facts.count('waiting') - facts.retries == facts.next_id else store.ready() & listed)
        self._first_unreleased = 0

    def add_range(self, ids: Ids, **more: Any) -> Range:
        """Add a range. Its items must be leased already, unless it is a probe."""
        self.ranges_made += 1
        made = self.ranges[self.ranges_made] = Range(self.ranges_made, ids, **more)
        return made

    def split_off(self, parent: Range, ids: Ids, **more: Any) -> None:
        """Give some items of a range one of their own, with the same memory."""
        self.add_range(ids, memory_mbytes=parent.memory_mbytes, **more)

    def enqueue(self, ids: Ids) -> None:
        """Let waiting items have runs. A long stretch stays together, and the rest is packed with other items."""
        listed = ids - Ids.span(self.store.facts.list_size, self.store.facts.next_id)
        long = (
            listed
            if ids.is_stretch
            else Ids(span for span in listed.spans() if span[1] - span[0] >= STRETCH_ITEMS_LEAST)
        )
        self.stretches, self.scattered = self.stretches | long, self.scattered | (ids - long)

    def lease(self, ids: Ids) -> Ids:
        self.store.lease(ids)
        self.stretches, self.scattered = self.stretches - ids, self.scattered - ids
        return ids

    def put_back(self, ids: Ids, run_key: int | None = None) -> None:
        self.store.release(ids, run_key)
        self.enqueue(ids)

    def retry(self, ids: Ids, *, forgives: bool = False) -> None:
        self.store.retry(ids, forgives=forgives)
        self.scattered |= ids

    def revive(self, ids: Ids) -> None:
        """Queue items again whose runs have failed."""
        self.store.move(ids, 'failed', 'waiting', error_id=None)
        self.unconfirmed -= ids
        self.enqueue(ids)

    def release_links(self) -> None:
        """Let the new links have runs. An older one is among them only if a limit has let it in since."""
        facts = self.store.facts
        self.scattered |= self.store.ready(max(self._first_unreleased, facts.list_size))
        if self.new_links:
            self.scattered |= self.store.ready(facts.list_size)
        self._first_unreleased = facts.next_id

    def halt(self, reason: StopReason, message: str) -> None:
        """Stop the job, unless it is stopping already."""
        self.stop = self.stop or Stop(reason, message)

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
        return self.store.facts.total

    @property
    def is_worker_known(self) -> bool:
        """Whether a receipt, or an item that was finished without one, has shown which kind of worker this is."""
        return self.traits.gives_receipts or self.store.facts.count('done', 'unchecked') > 0

    @property
    def items_waiting(self) -> int:
        """The items that are ready for a range."""
        return len(self.stretches) + len(self.scattered)

    @property
    def new_links(self) -> int:
        """The links that wait until they are worth a run."""
        return self.store.facts.count('waiting') - self.store.facts.retries - self.items_waiting

    @property
    def items_queued(self) -> int:
        return self.items_waiting + sum(range_.size for range_ in self.owners() if not range_.attempt)

    def busy(self) -> list[Ids]:
        """Return the items of each range and delivery that holds some."""
        delivering = [each for each in self.deliveries.values() if each.holds_items]
        return [*(each.open_ids for each in self.owners()), *(each.wanted or each.ids for each in delivering)]

    def validate(self) -> None:
        """Check that the ranges and the deliveries hold as many items as the store has down as running."""
        assert sum(map(len, self.busy())) == self.store.facts.count('running'), 'items are lost or held twice'
