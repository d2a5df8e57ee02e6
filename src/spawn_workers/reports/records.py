"""The records `SUMMARY` and `FAILURES`. docs/reference/records.md explains each field."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel

from ..apify_api.runs import Json
from ..errors import StopReason
from .masking import masked

if TYPE_CHECKING:
    from ..store.on_ranges.attempts import AttemptRecord

FORMAT_VERSION = 1

Status = Literal['RUNNING', 'SUCCEEDED', 'PARTIAL', 'STARTED', 'PLANNED', 'FAILED', 'ABORTED']


class Record(BaseModel):
    """A value whose fields are snake_case in Python and camelCase in JSON. Its text never holds a secret."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True, defer_build=True)

    @field_validator('*')
    @classmethod
    def _mask(cls, value: Any) -> Any:
        return masked(value)

    def as_json(self) -> Json:
        return self.model_dump(by_alias=True)


class ItemCounts(Record):
    """How many items are in each state. `total` is the sum of the others."""

    total: int = 0
    done: int = 0
    failed: int = 0
    running: int = 0
    waiting: int = 0


class LeftOutCounts(Record):
    """How many pages were left out on purpose, by the reason."""

    robots_txt: int = 0
    other_hosts: int = 0
    traps: int = 0
    limits: int = 0


class RunCounts(Record):
    """How many runs were started, and how they ended."""

    started: int = 0
    succeeded: int = 0
    failed: int = 0
    aborted: int = 0
    running: int = 0
    discarded: int = 0


class WorkerName(Record):
    """The worker, and the build that every run used."""

    name: str
    build: str


class Times(Record):
    """When the job began and ended."""

    started_at: str
    finished_at: str | None
    secs: float


class Cost(Record):
    """What the workers cost. None means unknown."""

    usd: float | None
    runs_of_unknown_cost: int
    discarded_usd: float | None
    projected_usd: float | None
    is_projection_upper_bound: bool = False
    max_usd: float | None
    compute_units: float


class Concurrency(Record):
    """The items at a time in each of a pool's workers, and what keeps them from being more."""

    per_worker: int
    held_by: str | None
    message: str


class Summary(Record):
    """A job in figures and in a sentence."""

    format_version: int = FORMAT_VERSION
    status: Status
    message: str
    is_complete: bool | None = None
    """None if nothing is known to be missing, but some items are unchecked or rest on an inference."""
    stopped_by: StopReason | Literal['totalItems'] | None = None
    items: ItemCounts = ItemCounts()
    items_finished: int = 0
    """`items.done`, and what the runs that are alive or being delivered have finished."""
    match_field: str | None = None
    items_without_rows: int | None = None
    items_unchecked: int = 0
    items_from_partial_runs: int = 0
    items_skipped: int = 0
    items_found: int = 0
    links_not_followed: int = 0
    left_out: LeftOutCounts = LeftOutCounts()
    link_hosts: list[str] = []
    """In a crawl, `allowedHosts` and the first hosts of the list."""
    rows: int = 0
    rows_per_item: float | None = None
    duplicate_rows: int = 0
    held_rows: int = 0
    held_rows_dataset_ids: list[str] = []
    rejected_rows: int = 0
    rejected_rows_dataset_id: str | None = None
    fields: dict[str, float] = {}
    """For each field of the rows, the share in which it is filled."""
    failed_requests: int | None = None
    duplicates: int = 0
    skipped_rows: int = 0
    input_dataset_id: str | None = None
    output_dataset_id: str | None = None
    failed_items_dataset_id: str | None = None
    items_without_rows_dataset_id: str | None = None
    kept_dataset_ids: list[str] = []
    worker: WorkerName | None = None
    runs: RunCounts = RunCounts()
    time: Times | None = None
    cost: Cost | None = None
    memory: Json | None = None
    worker_error: str | None = None
    """The error of a worker that fails on everything."""
    concurrency: Concurrency | None = None
    worker_count_advice: str | None = None
    warnings: list[str] = []
    plan: Json | None = None

    @property
    def succeeded(self) -> bool:
        """Whether the job exits with 0."""
        return self.status in ('SUCCEEDED', 'PARTIAL', 'STARTED', 'PLANNED')

    @property
    def can_resume(self) -> bool:
        """Whether the job stopped with work left that a resume would do."""
        return self.stopped_by not in (None, 'failure')

    def as_json(self) -> Json:
        absent = {name for name in ('worker', 'time', 'cost', 'memory', 'plan') if getattr(self, name) is None}
        return self.model_dump(by_alias=True, exclude=absent)


def command_to_resume(command: str, summary: Summary) -> str:
    """Return the command that resumes a job. If its list is full, that needs a higher limit."""
    return f'{command} --max-total-items {10 * summary.items.total}' if summary.stopped_by == 'totalItems' else command


class FailedRange(Record):
    """Contiguous items of the user's list that failed together."""

    worker_id: int
    offset: int
    limit: int
    status: str | None
    exit_code: int | None
    reason: str | None
    cause: str | None = None
    """The line of the log that explains the failure best."""
    failure: str | None = Field(default=None, exclude=True)
    """The `reason` of the matching entry in `causes`."""
    log: list[str] | None
    run_id: str | None
    link: str | None
    urls: list[str]
    line: int | None = None
    """The line of the first item, if the list is a file."""
    found_on: str | None = None
    """The page that links to the first item, if a worker has found it."""
    dataset_id: str | None


class ItemWithoutRows(Record):
    """An item that was run and gave no row."""

    number: int
    url: str
    """The item's URL, or the text of a plain item."""
    line: int | None
    reason: str
    cause: str | None = Field(default=None, exclude=True)
    """The `reason` of the matching entry in `causes`."""
    run_id: str | None
    found_on: str | None = None


class Cause(Record):
    """Items that failed, or gave no row, for the same reason."""

    reason: str
    count: int
    is_failure: bool
    is_provisional: bool = False
    """The count has items that will be tried again, or errors from the logs of runs that have not ended."""
    hosts: dict[str, int]
    """The commonest hosts, with their counts."""
    examples: list[str]
    sentence: str
    """Such as "212 x status 403, all on shop.example"."""
    traceback: str | None = None
    """The traceback of the first such exception, if the worker is a function."""


class HostCount(Record):
    """One host's items, and how many of them are missing."""

    host: str
    items: int
    missing: int
    errors: int = 0
    """On the pool: the attempts that have failed, whether or not a retry has helped."""
    main_cause: str | None
    is_slowed: bool
    """The host throttled the job, which then sent it fewer requests."""


@dataclass(frozen=True)
class HostTable:
    """The hosts with the most missing items, and totals for the others."""

    rows: list[HostCount] = field(default_factory=list)
    left_out: int = 0
    missing_left_out: int = 0
    """The missing items of the hosts that are left out."""
    most_items: int = 0
    """The items of the host that has most."""
    items_not_counted: int = 0


class WorkerError(NamedTuple):
    """The error of a worker that fails on everything, and a run that shows it."""

    text: str
    run: 'AttemptRecord | None' = None
    cause: str = ''
    """How that run ended, in words that the other runs share."""
    traceback: str = ''


class Redo(NamedTuple):
    """Some missing items, and the input of a run that adds their rows to the same output."""

    size: int
    what: str
    dataset_id: str | None = None
    input_parts: Sequence[str] = ()
    """The input as JSON, cut at each masked secret. Empty for a job on the user's machine."""
    to_fill_in: Sequence[str] = ()
    """The fields that are masked or left out."""
    duplicates_warning: str = ''
    """A warning that the redo would duplicate some rows."""


class ListRow(Record):
    """A row of the list that held no item, or a link that is not a URL. A link has its page as `source`, and line 0."""

    source: str
    line: int
    text: str
    reason: str


class LeftOutPage(Record):
    """An item of the list, or a link, that was not run and is not a failure."""

    url: str
    reason: str
    found_on: str | None


class Failures(Record):
    """What failed, gave no row or was skipped, and why."""

    format_version: int = FORMAT_VERSION
    causes: list[Cause] = []
    causes_left_out: int = 0
    hosts: list[HostCount] = []
    hosts_left_out: int = 0
    ranges: list[FailedRange] = []
    ranges_left_out: int = 0
    items_without_rows: list[ItemWithoutRows] = []
    items_without_rows_left_out: int = 0
    skipped_rows: list[ListRow] = []
    skipped_rows_left_out: int = 0
    left_out: list[LeftOutPage] = []
