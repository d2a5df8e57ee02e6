"""Version 6 of the record `CHECKPOINT`.

It holds facts, and none of the core's estimates. It is declared apart from the core's classes, and the state's models
have no defaults and take no unknown fields. So a fact that is renamed in the core fails loudly until the format, its
version and a migration follow.
"""

import functools
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from ...rows.fields import Fields
from .journal import pack_ids

FORMAT_VERSION = 6

_pack_once = functools.lru_cache(maxsize=4096)(pack_ids)
_Ids = Annotated[str, BeforeValidator(lambda ids: ids if isinstance(ids, str) else _pack_once(ids))]


class Model(BaseModel):
    """A part of the checkpoint."""

    model_config = ConfigDict(extra='forbid', from_attributes=True, defer_build=True)


class _Attempt(Model):
    key: int
    memory_mbytes: int
    began_at: float
    stage: Literal['planned', 'sent', 'started']
    raised_mbytes: int | None
    requests_per_minute: int | None
    host_share: float
    cost_cap_usd: float | None
    padding: list[int]
    source: tuple[str, int] | None
    dataset_id: str | None
    blank: _Ids
    run_id: str | None
    ends_with_job: bool
    abort: Literal['unwanted', 'cost', 'stalled', 'slow', 'long'] | None
    settled: _Ids
    rows_read: int
    rows_copied: int
    stray_receipts: int


class _Range(Model):
    id: int
    ids: _Ids
    role: Literal['work', 'suspect', 'probe']
    attempt: _Attempt | None
    failures: int
    ready_at: float
    runs_without_progress: int
    restarts_for_speed: int
    memory_mbytes: int


class _Totals(Model):
    pages: int | None
    pages_failed: int
    pages_known: int | None
    limit: Literal['pages', 'rows', 'cost'] | None


class _Delivery(Model):
    ids: _Ids
    run_id: str
    dataset_id: str
    began_at: float
    ended_at: float
    stage: Literal['whole', 'held', 'partial', 'flushing', 'left']
    wanted: _Ids
    totals: _Totals
    blank: _Ids
    padding: list[int]
    rows_read: int
    rows_copied: int
    later_strays: int
    rows_left: int
    was_flushed: bool
    has_one_row_each: bool


class _Stop(Model):
    reason: Literal['user', 'timeout', 'budget', 'usage', 'outage', 'failedRuns', 'failure', 'error']
    message: str


class _Traits(Model):
    match_field: str | None
    shows_progress: bool
    gives_receipts: bool
    is_flaky: bool


class _Health(Model):
    stage: Literal['unproven', 'healthy', 'checking', 'paused']
    since: float
    failure_streak: int
    failed_runs: int
    failed_probes: int
    last_failure: str
    proven: list[int]


class _Limits(Model):
    memory_mbytes: int
    memory_ceiling_mbytes: int | None
    items_survived: int
    items_at_death: int | None
    items_per_life: int | None
    items_per_run: int | None


class _PendingCost(Model):
    items: int
    cost_usd: float
    cap_usd: float
    ended_at: float
    succeeded: bool


class _Spending(Model):
    spent_usd: float
    pending_costs: dict[str, _PendingCost]
    item_usd: float | None
    cheapest_run_usd: float | None
    too_little_usd: float
    hidden: bool


class StoredState(Model):
    """The core's state, but for the ledger, which the journal rebuilds."""

    total: int
    planned_total: int
    count_is_final: bool
    ranges: dict[int, _Range]
    deliveries: dict[str, _Delivery]
    stop: _Stop | None
    ranges_made: int
    attempts_made: int
    next_start_at: float
    links_failed: int
    items_rerun: int
    traits: _Traits
    health: _Health
    limits: _Limits
    spending: _Spending


class Prices(Model):
    """What the worker's author charges."""

    per_result: bool = False
    start_usd: float = 0
    row_usd: float = 0
    least_cap_usd: float = 0


class Worker(Model):
    """What is needed to start the worker's runs. It is stored so that a restart uses the same build."""

    name: str
    path: str
    """`actors/<id>` or `actor-tasks/<id>`"""
    build: str
    memory_mbytes: int
    timeout_secs: int
    pricing: Prices
    takes_unknown_keys: bool
    takes_null_parent: bool
    takes_strings: bool
    max_memory_mbytes: int | None = None
    sets_own_memory: bool = False
    min_items: int = 1
    max_items: int | None = None
    takes_unique_items: bool = False
    task_cap_usd: float | None = None
    task_max_items: int | None = None
    job_fields: list[str] = []
    """Those of `WORKER_FIELDS` that its input schema has."""
    batches_receipts: bool = False
    """Its schema says that it gives receipts, one row for a batch of items."""


class FoundItems(Model):
    """The links that workers have found, in the order of their ids."""

    first_id: int
    first_number: int
    """What records and messages call the first of them."""
    dataset_id: str | None = None


class ItemList(Model):
    """Where the job's items are."""

    dataset_id: str
    settles_at: float | None = None
    """When to count again, if rows may still be on their way."""
    is_empty: bool = False
    """The user's dataset has no rows, so the workers find their work elsewhere."""
    has_blanks: bool = False
    text_field: str | None = None
    """The field with a plain item's text."""
    duplicates: int = 0
    items_skipped: int = 0
    hands: int = 1
    """Into how many parts the list was dealt, or how many lanes it may have."""
    stretch_stops: tuple[int, ...] = ()
    seed: int = 0
    lane_stops: tuple[int, ...] = ()
    """Where each lane ends, if the list was sorted by host in place of being dealt."""
    dealt_dataset_id: str | None = None
    """The list in dealt order: `dataset_id` itself, a copy, or None if no run needs one."""
    copies_dataset_id: str | None = None
    """Where scattered items are copied to, so that a worker can read them as a range."""
    found: FoundItems | None = None
    """Set once a row has had `#follow`."""
    done_field: str | None = None
    """The field by which `skipDone` has matched the rows of earlier jobs to items."""

    def given_size(self, total: int) -> int:
        """Return how many items the user gave, with duplicates and skipped ones, when the ledger has `total` ids."""
        return self.found.first_number if self.found else total + self.duplicates + self.items_skipped


class Push(Model):
    """One run's part of a push to the output."""

    read: int
    copied: int
    duplicates: int = 0
    rejected: int = 0


class Output(Model):
    """The output dataset, and how far it has been written."""

    dataset_id: str
    rows_before: int
    length: int
    settles_at: float | None = None
    """When `rows_before` can be trusted, if others may have written just before the job."""
    rows: int = 0
    duplicate_rows: int = 0
    repeated_rows: int = 0
    """Rows that were delivered although they repeat another."""
    rejected_rows: int = 0
    rejected_dataset_id: str | None = None
    """Where the rows are that lack one of the `requiredFields`."""
    fields: Fields = Field(default_factory=Fields)
    pushing: dict[str, Push] = {}
    """The push that may be under way, by run."""
    first_rows: dict[str, int] = {}
    """For each run that is being delivered, the output's length before its first row."""


class Envelope(BaseModel):
    """What a checkpoint of any version has."""

    model_config = ConfigDict(defer_build=True)

    format_version: int
    state: dict[str, object]
    journal_pages: int
    journal_tail: list[object]


class Header(Model):
    """All of the checkpoint but the state and the journal's newest entries."""

    format_version: int = FORMAT_VERSION
    job_id: str
    fingerprint: str
    began_at: float
    worker: Worker
    items: ItemList
    output: Output
    failed_items_dataset_id: str | None = None
    empty_items_dataset_id: str | None = None
    trash: list[str] = []
    """Datasets to delete, once a checkpoint that does not need them is stored."""
    warnings: dict[str, str] = {}
    """By topic, those that cannot be worked out from the rest."""
    items_finished: int = 0
    """The highest count that the status message has shown."""
    journal_pages: int = 0
    has_ended: bool = False
