"""A job at one moment. Every report is a function of this, whichever executor runs the job."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from ..environment import Display
from ..errors import Stop
from ..memory.leaks import Curve, Finding
from ..rows.fields import Fields
from ..settings import Settings
from ..store.errors import RUN_KINDS
from ..store.on_ranges.attempts import AttemptRecord
from ..store.queries import StoreReader
from ..store.records import Facts
from ..wording.words import count_of
from .memory import Sizing
from .missing import Missing
from .records import FailedRange, HostTable, Redo, Summary, WorkerError, WorkerName

FIRST_ITEMS = 5
FIRST_ROWS, FIRST_ROWS_BYTES = 3, 200_000
BUGS = ('ModuleNotFoundError', 'ImportError', 'NameError', 'SyntaxError', 'IndentationError', 'UnboundLocalError')
"""Exceptions that no page can cause, so that they show a bug in the worker."""


Warnings = Iterator[tuple[str, str]]
"""Pairs of a topic and a warning."""


class RowCounts(Protocol):
    """How many rows are in the output, and how many `uniqueBy` and `requiredFields` have kept out."""

    rows: int
    duplicate_rows: int
    rejected_rows: int


class ErrorGroup(NamedTuple):
    """Items with one cause, which the store does not have."""

    reason: str
    size: int
    names: list[str]
    """The names of the first few items."""


@dataclass(frozen=True, kw_only=True)
class View(ABC):
    """What the reports read. The defaults suit a job that knows the outcome of every item, as the pool does."""

    store: StoreReader
    settings: Settings
    display: Display
    redact: Callable[[str], str]
    worker: WorkerName
    cores: int | None
    """How many cores the workers share, or None if they run on Apify."""
    sizing: Sizing
    output: RowCounts
    fields: Fields
    first_rows: list[bytes]
    now: float
    slept_secs: float
    """What to add to a time of the job to get the time of day."""
    is_final: bool
    stop: Stop | None
    wait: str = ''
    """Sentences on what the job waits for."""
    items_per_sec: float | None = None
    secs_left: float | None = None

    has_list: bool = True
    """False if the input dataset is empty, and each item stands for a worker."""
    waits_for_runs: bool = True
    has_receipts: bool = True
    match_field: str | None = None
    partial: Counter[str] = field(default_factory=Counter)
    """The items that are not done but have some rows in the output, by their state. They count as unchecked."""
    logged_errors: Sequence[ErrorGroup] = ()
    """The errors in the logs of runs that have not ended."""
    last_failure: str = ''

    # What each executor knows in its own way

    @property
    @abstractmethod
    def runs(self) -> list[AttemptRecord]: ...

    @property
    @abstractmethod
    def curves(self) -> Mapping[str, Curve]:
        """The memory curve of each run, by the run's id."""

    @property
    @abstractmethod
    def finding(self) -> Finding: ...

    @property
    @abstractmethod
    def hosts(self) -> HostTable: ...

    @property
    @abstractmethod
    def worker_error(self) -> WorkerError | None:
        """The worker's error, if it fails on everything and the fault is not the items'."""

    @property
    @abstractmethod
    def items_until_replaced(self) -> int | None:
        """After how many items a run has filled its memory, if new runs take over then."""

    @abstractmethod
    def failures_by_run(self) -> Mapping[int, int]:
        """Return how many attempts at items have failed in each run, by its key."""

    @abstractmethod
    def executor_warnings(self) -> Warnings: ...

    @abstractmethod
    def executor_fields(self) -> dict[str, Any]:
        """Return the fields of the summary that only this executor knows."""

    @abstractmethod
    def redos(self, summary: Summary) -> list[Redo]: ...

    # What ranges add

    @property
    def workers(self) -> tuple[int, str] | None:
        """How many runs there are, and what they are doing."""
        return None

    @property
    def items_running(self) -> int:
        return self.facts.count('running')

    @property
    def items_tried(self) -> int:
        """The items that are done, and those that runs seem to have finished."""
        return self.items_done

    @property
    def items_done_max(self) -> int:
        """The highest count of done items that has been shown, so that progress never goes back."""
        return self.items_done

    @property
    def is_complete(self) -> bool | None:
        """False if something is known to be missing, True if every item is known to be finished, or else None."""
        if self.items_done < self.facts.total or self.is_full or self.facts.unread_lines:
            return False
        return None if self.has_unseen_links or self.facts.rows_gone or self.facts.skipped_namesakes else True

    @property
    def has_unseen_links(self) -> bool:
        """Whether a crawl has skipped finished pages, which may have new links. A redo does not look for those."""
        facts, settings = self.facts, self.settings
        has_crawl_limit = settings.max_depth is not None or settings.max_total_items
        is_crawl = facts.is_crawl or facts.has_skipped_crawled or has_crawl_limit
        return bool(is_crawl and facts.count('done_earlier') and not facts.is_redo)

    @property
    def is_healthy(self) -> bool:
        return not self.wait

    @property
    def list_name(self) -> str:
        return self.display.list_name or f'a list of {count_of(self.facts.list_size + self.facts.unlisted, "item")}'

    @property
    def unmatched_failures(self) -> int:
        """The requests that workers gave up on, and that cannot be tied to an item."""
        return 0

    @property
    def projected_usd(self) -> float | None:
        return None

    @property
    def is_projection_upper_bound(self) -> bool:
        return False

    def record_link(self, key: str) -> str:
        """Return a link from the page to one of the job's JSON records."""
        return f'{key}.json'

    def remarks(self) -> Iterable[str]:
        """Yield further sentences for the last message."""
        return ()

    def failed_ranges(self) -> tuple[list[FailedRange], int]:
        """Return the first ranges that have failed, and how many are left out."""
        return [], 0

    def unfinished(self) -> Iterable[ErrorGroup]:
        """Yield the items whose runs had only failed when the job stopped."""
        return ()

    # Queries

    @property
    def facts(self) -> Facts:
        return self.store.facts

    @property
    def secs(self) -> float:
        return self.now - self.facts.began_at

    @property
    def working_secs(self) -> float:
        """The job's time, without the pauses between its stops and resumptions."""
        return max(0, self.secs - self.display.resumed.paused_secs)

    @property
    def kept_runs(self) -> list[AttemptRecord]:
        return [run for run in self.runs if run.outcome == 'kept']

    @property
    def cpu_secs(self) -> float:
        return sum((run.cpu_percent or 0) / 100 * run.secs for run in self.runs)

    @cached_property
    def missing(self) -> Missing:
        return Missing(self.store, self.redact)

    @cached_property
    def by_kind(self) -> Counter[str]:
        """The items that are missing and will not be retried, by the kind of their error."""
        return self.store.count_by_kind()

    def _count(self, *states: str) -> int:
        return self.facts.count(*states) - sum(self.partial[state] for state in states)

    @property
    def items_done(self) -> int:
        """The items that have given their result, as far as can be told."""
        return self.facts.count('done', 'unchecked') + self.partial.total()

    @property
    def items_open(self) -> int:
        return self._count('waiting', 'running')

    @property
    def items_failed(self) -> int:
        return self._count('failed', 'no_row') - self.items_empty

    @property
    def items_empty(self) -> int:
        """The items that gave neither a row nor an error. Unless `requireRows` fails them, they are in `items.done`."""
        return 0 if self.settings.require_rows else self._count('no_row')

    @property
    def items_to_retry(self) -> int:
        return sum(each.size - each.failed for each in self.missing.counts)

    @property
    def items_without_rows(self) -> int:
        """The items that were run to an end, in runs that did not fail, and gave no row."""
        return sum(count for kind, count in self.by_kind.items() if kind not in RUN_KINDS)

    @property
    def items_unchecked(self) -> int:
        return self.facts.count('unchecked') + self.partial.total() if self.has_list else 0

    @property
    def is_growing(self) -> bool:
        """Whether links may still add items."""
        return self.facts.is_crawl and not (self.is_final or self.stop or self.facts.count('limit'))

    @cached_property
    def is_full(self) -> bool:
        """Whether `maxTotalItems` has left out a link that `maxDepth` allows."""
        return self.store.is_cut_by_total(self.settings.max_depth)

    @property
    def is_matched(self) -> bool:
        """Whether anything is known of which items gave rows."""
        return bool(self.has_receipts or self.match_field or self.facts.retries or self.items_without_rows)

    @property
    def has_result(self) -> bool:
        """Whether the job has rows, found its items done already, or has a receipt for an item that needs no row."""
        has_receipt = self.has_receipts and self.facts.count('done')
        return bool(self.output.rows or self.output.duplicate_rows or self.facts.count('done_earlier') or has_receipt)

    @property
    def field_shares(self) -> dict[str, float]:
        """For each field of the rows, the share in which it is filled."""
        return {self.redact(name): share for name, share in self.fields.shares().items()}
