"""What the job has seen of a run, as frozen values. A run's items are known by their indexes in its range."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

from ...runner.errors import Error
from ...store.on_ranges.ids import Ids

Limit = Literal['pages', 'rows', 'cost']
MemoryTrend = Literal['climbing', 'high', 'low']
"""How a run's memory went before it ran out: steadily up, level near the limit, or level far below it."""


class Evidence(IntEnum):
    """What a run's rows and log say of an item."""

    SILENT = 0
    HAS_ROW = 1
    GAVE_UP = 2
    """The worker logged an error for the item, and no row names it."""
    GONE = 3
    """The worker gave the item up for a reason that no retry can cure, such as status 404."""
    BLANK = 4


@dataclass(frozen=True)
class MatchStats:
    """What a run's rows and log say about its items."""

    evidence: bytes = field(repr=False)
    """One `Evidence` for each item."""
    unmatched_rows: int = 0
    """The rows that name no item."""
    nameless: int = 0
    """The unmatched rows that name nothing at all."""
    late_unmatched_rows: int = 0
    """The unmatched rows that came after the last row that names an item."""
    has_repeats: bool = False
    """An item has several rows."""
    last: tuple[int, ...] = ()
    """The items of the last rows."""
    given_up: frozenset[int] = frozenset()
    """The items that have rows, and an error row too."""
    with_logged_error: frozenset[int] = frozenset()
    """The items that have rows, although the worker logged an error for them."""
    mentioned: int = 0
    """The index after the last item that the log mentions in an unusual line, which shows that the run got there."""
    rows: Sequence[int] = field(default=(), repr=False)
    """How many rows name each item."""
    lines: Sequence[str] = field(default=(), repr=False)
    """What the worker said of each item, or ''. Empty if it named none."""

    def indexes(self, *kinds: Evidence) -> Ids:
        """Return the indexes of the items with one of these kinds of evidence."""
        return Ids.span(0, len(self.evidence)).pick(self.evidence, *kinds)

    @property
    def items(self) -> int:
        """How many items have a row."""
        return self.evidence.count(Evidence.HAS_ROW)

    @property
    def reached_count(self) -> int:
        """The index after the last item that is known to have been reached."""
        return len(self.evidence.rstrip(bytes([Evidence.SILENT, Evidence.BLANK])))

    @property
    def has_many_rows(self) -> bool:
        """Whether the rows are anything but one for each item that gave any."""
        has_extra_rows = self.nameless > 0 or self.unmatched_rows > self.evidence.count(Evidence.SILENT)
        return self.has_repeats or (self.items > 0 and has_extra_rows)

    @property
    def has_only_rows_of_failed_items(self) -> bool:
        """Whether the run has rows, although it gave up on every item."""
        has_rows = self.items + self.unmatched_rows > 0
        return has_rows and Evidence.SILENT not in self.evidence and self.items == len(self.given_up)

    @property
    def last_errors(self) -> int:
        """How many items have an error after the last one that may have worked."""
        worked = Evidence.SILENT if self.unmatched_rows and not self.items else Evidence.HAS_ROW
        return self.evidence.count(Evidence.GAVE_UP, self.evidence.rfind(worked) + 1)


@dataclass(frozen=True)
class CrawlerTotals:
    """The totals that a crawler reports when its run succeeds. None means that it reports none."""

    pages: int | None = None
    """The requests that the crawler handled, the failed ones included."""
    pages_failed: int = 0
    pages_known: int | None = None
    """The requests that the crawler knew of, handled or not."""
    limit: Limit | None = None
    """The limit at which the crawler stopped."""

    @property
    def mass_failures(self) -> int:
        """How many requests failed if that is most of them, and otherwise 0."""
        return self.pages_failed if 2 * self.pages_failed > (self.pages or 0) else 0


@dataclass(frozen=True)
class Sample:
    """A live run at one moment."""

    items_done: int | None = None
    items_failed: int = 0
    has_moved: bool | None = None
    """Whether the run has shown any activity since the last sample, or None if that could not be told."""
    cost_usd: float | None = None
    has_new_rows: bool = False
    has_new_signal: bool = False
    """The run's progress comes from another source than in the last sample."""
    is_filling_memory: bool = False
    """The run's memory has climbed steadily, and is near the limit."""


class Receipts(NamedTuple):
    """What the receipts among some rows of a run say."""

    worker_id: int
    finished: Ids
    without_rows: Ids
    """The finished items that gave nothing, or only links."""
    mixed: Ids
    """The items whose rows cannot be told from those of an item that got no receipt."""
    given_up: dict[Error, Ids]
    """The items that the worker gave up, by their error."""
    last_errors: int
    """How many given-up items came after the last finished item, and might work in another try."""
    unmatched_rows: int


@dataclass(frozen=True)
class Ending:
    """How a run ended."""

    status: str
    secs: float
    description: str = ''
    cause: str = ''
    """Why the run's items fail, if they do, in words that other runs may share."""
    cost_usd: float | None = None
    cap_usd: float | None = None
    """The cost limit that the run had."""
    items_done: int | None = None
    totals: CrawlerTotals = field(default_factory=CrawlerTotals)
    is_whole: bool = False
    """The run succeeded, and its rows can be delivered as they are. Any other run counts as having ended early."""
    out_of_memory: bool = False
    memory_trend: MemoryTrend | None = None
    interrupted: bool = False
    """The run ended because the coordinator did."""
    stats: MatchStats | None = None
    """What the run's rows say of its items, or None if they name none or are yet to be read in a delivery."""
    has_settled: bool = False
    """`stats` covers all of the run's rows, since its dataset had settled."""
    has_receipts: bool = False
    """The run's rows were delivered by their receipts. In `stats`, each item with a receipt counts as having a row."""
