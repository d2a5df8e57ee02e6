"""What a job settles before its first start, and how far its output has been written."""

from pydantic import BaseModel, ConfigDict, Field

from ..rows.fields import Fields
from .core.rules import Pricing


class Model(BaseModel):
    """A part of the checkpoint."""

    model_config = ConfigDict(extra='forbid', defer_build=True, ser_json_inf_nan='constants')


class Worker(Model):
    """What is needed to start the worker's runs. Storing it makes a restart use the same build."""

    name: str
    path: str
    """`actors/<id>` or `actor-tasks/<id>`"""
    build: str
    memory_mbytes: int
    timeout_secs: int
    pricing: Pricing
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
    """Those of `WORKER_FIELDS` that the worker's input schema has."""
    batches_receipts: bool = False
    """The worker's schema says that it gives receipts, one row for a batch of items."""
    found_items_field: str | None = None
    """The field for URLs in the worker's schema, if the user named none."""
    has_original_defaults: bool = True
    """The job is a call of the kind that `pocesar/spawn-workers` took, or an earlier release began it."""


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
    shards: int = 1
    """Into how many shards the list was shuffled, or how many host partitions it may have."""
    chunk_stops: tuple[int, ...] = ()
    seed: int = 0
    partition_stops: tuple[int, ...] = ()
    """Where each host partition ends, if the list was sorted by host instead of being shuffled."""
    shuffled_dataset_id: str | None = None
    """The list in shuffled order: `dataset_id` itself, a copy, or None if no run needs one."""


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


class Header(Model):
    """The job's worker, list and output."""

    job_id: str
    fingerprint: str
    worker: Worker
    items: ItemList
    output: Output
    failed_items_dataset_id: str | None = None
    empty_items_dataset_id: str | None = None
    warnings: dict[str, str] = {}
    """By topic, the warnings that cannot be worked out from the rest."""
    items_finished: int = 0
    items_done: int = 0
    """The highest counts that the status message has shown."""
    has_ended: bool = False
