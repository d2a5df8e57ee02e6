"""The work in flight: ranges, their attempts, and the deliveries of their rows."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self

from ...store.on_ranges.ids import Ids
from .evidence import CrawlerTotals

AbortReason = Literal['unwanted', 'cost', 'stalled', 'slow', 'long']
"""Why the job ends a run: it is not needed, costs too much, stands still, is too slow, or would last too long."""

Outcome = Literal['kept', 'continued', 'retried', 'resized', 'split', 'failed', 'outraced', 'probe', 'stopped']
"""What became of an attempt. With `continued`, its finished items are set aside and the rest runs again."""

Point = tuple[float, int]
"""A run's age in seconds, and how many items it had finished by then."""


@dataclass
class Attempt:
    """One run of a range, from the intent to start it until it has ended."""

    key: int
    memory_mbytes: int
    """The memory that the run got, or is expected to get."""
    began_at: float
    stage: Literal['planned', 'sent', 'started'] = 'planned'
    """With `sent`, the request to start the run may have reached Apify, but no run is known yet."""
    raised_mbytes: int | None = None
    """The memory to ask for, if that is more than the worker would get by default."""
    requests_per_minute: int | None = None
    host_share: float = 0
    """The run's share of `maxRequestsPerMinutePerHost`, from 0 to 1."""
    cost_cap_usd: float | None = None
    padding: list[int] = field(default_factory=list)
    """Other items that fill the run's input up to the fewest that the worker takes. Their rows are dropped."""
    source: tuple[str, int] | None = None
    """The dataset and the offset at which the run reads its items."""
    dataset_id: str | None = None
    """Where the run's rows go, unless that is the output."""
    blank: Ids = field(default_factory=Ids)
    """The range's ids at which the list has an empty row."""
    run_id: str | None = None
    ends_with_job: bool = False
    """The run's timeout was cut to the job's."""
    abort: AbortReason | None = None
    settled: Ids = field(default_factory=Ids)
    """The indexes in the range of the items that receipts have settled. Those items are no longer running."""
    rows_read: int = 0
    """How many of the run's rows have been read and delivered by their receipts."""
    rows_copied: int = 0
    unmatched_receipts: int = 0
    """How many of the run's receipts name no item."""
    parts: int = 2
    """Into how many ranges the unfinished items are split, if the run is stopped for being too slow or too long."""
    points: list[Point] = field(default_factory=list)
    """Samples of the run's progress: the first one, and the latest few."""
    active_secs: float = 0
    """The run's age at its last sign of life."""
    seen_secs: float = 0
    """The run's age when it was last looked at."""
    cost_usd: float = 0
    items_failed: int = 0
    """How many of the items in its last sample the run had given up."""
    receipts_done: int = 0
    """How many of the settled items are done."""
    error_streak: int = 0
    """How many items the run has given up since the last that worked."""
    is_looping: bool = False
    """The run's log grows, but only by errors and further tries."""
    is_throttled: bool = False
    """The run has had to wait for its hosts, so its speed says nothing of its machine."""

    @property
    def items_done(self) -> int:
        return self.points[-1][1] if self.points else 0

    @property
    def record_id(self) -> str:
        return self.run_id or f'unstarted-{self.key}'


@dataclass
class Range:
    """Items that are queued or running together. A range's id is the `workerId`."""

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
    """How many of the range's runs in a row got through no item. Each makes more of its first items suspects."""
    restarts_for_speed: int = 0
    """How often the range's items were moved to new runs because their run was slow."""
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
        """The range's items, less those that its run's receipts have settled."""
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
    given_up: Ids = field(default_factory=Ids)
    """The items whose held rows come with an error row."""
    totals: CrawlerTotals = field(default_factory=CrawlerTotals)
    blank: Ids = field(default_factory=Ids)
    padding: list[int] = field(default_factory=list)
    rows_read: int = 0
    rows_copied: int = 0
    later_unmatched_rows: int = 0
    """How many unmatched rows the later runs of the same items have given."""
    rows_left: int = 0
    """How many unmatched rows stay out of the output."""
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
        """Whether the items count as running until the delivery ends."""
        return self.stage in ('whole', 'partial')


Running = list[tuple[Range, Attempt]]


class Load(Protocol):
    """How much work a job has, for the parts that only read that. `State` explains each."""

    def running(self) -> Running: ...

    @property
    def range_count(self) -> int: ...

    @property
    def total(self) -> int: ...

    @property
    def items_waiting(self) -> int: ...

    @property
    def items_queued(self) -> int: ...

    @property
    def new_links(self) -> int: ...
