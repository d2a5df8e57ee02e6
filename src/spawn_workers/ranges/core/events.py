"""The events that the core takes and the commands that it returns, all as frozen values.

An attempt is named by `worker_id`, the id of its range, which has one attempt at a time.
"""

from dataclasses import dataclass, field
from typing import Literal

from ...apify_api.room import Room
from ...errors import StopReason
from ...store.ids import Ids
from .outcomes import CrawlerTotals, MatchStats

Outcome = Literal['kept', 'continued', 'retried', 'resized', 'split', 'failed', 'outraced', 'probe', 'stopped']
"""What became of an attempt. With `continued`, its finished items are set aside and the rest goes on."""

MemoryTrend = Literal['climbing', 'high', 'low']
"""How a run's memory went before it ran out: steadily up, level near the limit, or level far below it."""


@dataclass(frozen=True)
class Ending:
    """How a run ended."""

    status: str
    secs: float
    description: str = ''
    cause: str = ''
    """Why its items fail, if they do, in words that other runs may share."""
    cost_usd: float | None = None
    items_done: int | None = None
    totals: CrawlerTotals = field(default_factory=CrawlerTotals)
    is_whole: bool = False
    """It succeeded, and its rows can be delivered as they are. Any other run counts as having ended early."""
    out_of_memory: bool = False
    memory_trend: MemoryTrend | None = None
    interrupted: bool = False
    """It ended because the coordinator did."""
    stats: MatchStats | None = None
    """What its rows say of its items. It is set if the run ended early and they name their items, or has receipts."""
    has_settled: bool = False
    """`stats` covers all of its rows, since its dataset had settled."""
    cap_usd: float | None = None
    """The cost limit that the run had."""
    has_receipts: bool = False
    """Its rows were delivered by their receipts. In `stats`, each item with a receipt counts as having a row."""


# Events of the job


@dataclass(frozen=True)
class Tick:
    """It is time to decide what to start and abort."""


@dataclass(frozen=True)
class StopAsked:
    """The job must end early."""

    reason: StopReason
    message: str


@dataclass(frozen=True)
class Resumed:
    """A new process has taken over the job. If the job had ended, this is a request to redo what is left."""

    after_ending: bool
    has_other_memory: bool = False
    """The user has changed the workers' memory."""


@dataclass(frozen=True)
class ListCounted:
    """The user's dataset has settled, so its size is final."""

    total: int


@dataclass(frozen=True)
class LinksFound:
    """The store has new links, which lie in these lanes."""

    lanes: dict[int, Ids]


@dataclass(frozen=True)
class AccountSeen:
    """The account's limits have been read."""

    room: Room
    usage_left_usd: float | None = None


@dataclass(frozen=True)
class LeakFound:
    """The worker's memory grows with its items."""

    items_until_limit: int


@dataclass(frozen=True)
class FieldFound:
    """The field in which rows name their items is known."""

    name: str


@dataclass(frozen=True)
class ReceiptsSeen:
    """The worker gives receipts."""


@dataclass(frozen=True)
class CostSettled:
    """A run's cost is final. None means that it is hidden."""

    run_id: str
    cost_usd: float | None


# Events of an attempt


@dataclass(frozen=True)
class RangeShortened:
    """Only so many of a range's items fit in a worker's input."""

    worker_id: int
    size: int


@dataclass(frozen=True)
class StartPrepared:
    """A start is about to be sent."""

    worker_id: int
    dataset_id: str | None = None
    source: tuple[str, int] | None = None
    blank: Ids = field(default_factory=Ids)
    ends_with_job: bool = False


@dataclass(frozen=True)
class RunStarted:
    """A start has made a run."""

    worker_id: int
    run_id: str
    began_at: float | None = None
    memory_mbytes: int | None = None
    dataset_id: str | None = None


@dataclass(frozen=True)
class NotStarted:
    """No run came of an attempt. It uses up no retry."""

    worker_id: int
    refused: bool = False
    """The account had no room."""
    lacks_memory: bool = False
    """It was refused because the account has too little memory for it."""


@dataclass(frozen=True)
class RangeBlank:
    """A range holds no item, so it needs no run."""

    worker_id: int


@dataclass(frozen=True)
class RunSeen:
    """A live run has been sampled."""

    worker_id: int
    items_done: int | None = None
    has_moved: bool | None = None
    """Whether it has shown any activity since the last sample, or None if that could not be told."""
    cost_usd: float | None = None
    has_new_rows: bool = False
    has_new_signal: bool = False
    """Its progress comes from another source than in the last sample."""
    is_filling_memory: bool = False
    """Its memory has climbed steadily, and is near the limit."""
    is_throttled: bool = False
    """It has had to wait for its hosts."""
    items_failed: int = 0
    is_looping: bool = False
    """Its log grows, but only by errors and further tries."""


@dataclass(frozen=True)
class ReceiptsRead:
    """Further rows of a run have been read, and those that its receipts vouch for are in the output.

    Items are given by their places in the range.
    """

    worker_id: int
    read: int
    copied: int
    finished: Ids = field(default_factory=Ids)
    given_up: tuple[tuple[str, bool, Ids], ...] = ()
    """The items that the worker gave up, by reason and by whether that is final."""
    last_errors: int = 0
    """How many of those came after the last finished item, and might work in another try."""
    strays: int = 0
    rowless: Ids = field(default_factory=Ids)
    """The finished items that gave nothing, or only links."""


@dataclass(frozen=True)
class RunEnded:
    """An attempt is over."""

    worker_id: int
    ending: Ending


# Events of a delivery


@dataclass(frozen=True)
class RowsCopied:
    """Further rows of a run have been read, and those to be kept are in the output."""

    run_id: str
    read: int
    copied: int


@dataclass(frozen=True)
class Delivered:
    """All the wanted rows of a run are in the output."""

    run_id: str
    stats: MatchStats | None = None
    """None if its rows were not matched."""


@dataclass(frozen=True)
class RowsLost:
    """A run's dataset is gone before its rows were all copied."""

    run_id: str
    reason: str
    stats: MatchStats | None = None
    """Of the rows that were copied, if they name their items."""


AttemptEvent = RangeShortened | StartPrepared | RunStarted | NotStarted | RangeBlank | RunSeen | ReceiptsRead | RunEnded
DeliveryEvent = RowsCopied | Delivered | RowsLost
WorkerEvent = LeakFound | FieldFound | ReceiptsSeen
JobEvent = Tick | StopAsked | Resumed | ListCounted | LinksFound | AccountSeen | WorkerEvent | CostSettled
Event = JobEvent | AttemptEvent | DeliveryEvent


# Commands


@dataclass(frozen=True)
class StartRun:
    """Start a run for this range's attempt."""

    worker_id: int
    ids: Ids


@dataclass(frozen=True)
class AbortRun:
    """Abort this run."""

    run_id: str


@dataclass(frozen=True)
class RecordOutcome:
    """Note what became of the attempt that has just ended."""

    outcome: Outcome


@dataclass(frozen=True)
class DropDataset:
    """Delete an attempt's dataset, whose rows are not needed any more."""

    dataset_id: str


@dataclass(frozen=True)
class WakeAt:
    """Send the next `Tick` at this time, even if nothing happens."""

    at: float


Command = StartRun | AbortRun | RecordOutcome | DropDataset | WakeAt
