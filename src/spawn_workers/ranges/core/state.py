"""A job's state beside its store, and the moves of items between the store and the ranges."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...errors import Stop, StopReason
from ...store.on_ranges.ids import Ids
from ...store.on_ranges.range_store import RangeStore
from .observations import Health, Limits, Spending, WorkerCapabilities
from .work import Delivery, Range, Running

CHUNK_ITEMS_MIN = 50
"""A shorter contiguous span of items is packed together with others, since it is not worth a run of its own."""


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
    capabilities: WorkerCapabilities = field(default_factory=WorkerCapabilities)
    health: Health = field(default_factory=Health)
    limits: Limits = field(default_factory=Limits)
    spending: Spending = field(default_factory=Spending)

    def running(self) -> Running:
        """Return the attempts that hold a slot: those being started or aborted too."""
        return [(range_, range_.attempt) for range_ in self.ranges.values() if range_.attempt]


class State(SavedState):
    """A job's progress, with its store and an index of the items there that are ready for a run."""

    def __init__(self, saved: SavedState, store: RangeStore) -> None:
        super().__init__(**vars(saved))
        self.store = store
        self.chunks = self.scattered = Ids()
        """The ready items. Contiguous chunks are read where they lie, and scattered items are copied for their run."""
        facts, listed = store.facts, Ids.span(0, store.facts.list_size)
        is_untouched = facts.count('waiting') - facts.retries == facts.next_id
        self.enqueue(listed if is_untouched else store.ready() & listed)
        self._first_unreleased = 0

    def add_range(self, ids: Ids, **more: Any) -> Range:
        """Add a range. Its items must be leased already, unless it is a probe."""
        self.ranges_made += 1
        made = self.ranges[self.ranges_made] = Range(self.ranges_made, ids, **more)
        return made

    def split_off(self, parent: Range, ids: Ids, **more: Any) -> None:
        """Give some items of a range a new range of their own, with the same memory."""
        self.add_range(ids, memory_mbytes=parent.memory_mbytes, **more)

    def enqueue(self, ids: Ids) -> None:
        """Let waiting items have runs. A long span stays together, and the rest is packed with other items."""
        listed = ids - Ids.span(self.store.facts.list_size, self.store.facts.next_id)
        long_spans = (span for span in listed.spans() if span[1] - span[0] >= CHUNK_ITEMS_MIN)
        long = listed if ids.is_contiguous else Ids(long_spans)
        self.chunks, self.scattered = self.chunks | long, self.scattered | (ids - long)

    def lease(self, ids: Ids) -> Ids:
        self.store.lease(ids)
        self.chunks, self.scattered = self.chunks - ids, self.scattered - ids
        return ids

    def put_back(self, ids: Ids, run_key: int | None = None) -> None:
        self.store.release(ids, run_key)
        self.enqueue(ids)

    def retry(self, ids: Ids, *, restores_retries: bool = False) -> None:
        self.store.retry(ids, restores_retries=restores_retries)
        self.scattered |= ids

    def requeue_failed(self, ids: Ids) -> None:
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
    def range_count(self) -> int:
        return len(self.ranges)

    @property
    def total(self) -> int:
        return self.store.facts.total

    @property
    def is_worker_known(self) -> bool:
        """Whether a receipt, or an item that was finished without one, has shown which kind of worker this is."""
        return self.capabilities.gives_receipts or self.store.facts.count('done', 'unchecked') > 0

    @property
    def items_waiting(self) -> int:
        """The items that are ready for a range."""
        return len(self.chunks) + len(self.scattered)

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
