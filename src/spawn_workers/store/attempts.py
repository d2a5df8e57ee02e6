"""What a store keeps of a run on ranges. The reports take the runs of the pool in this form too."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True, kw_only=True)
class AttemptRecord:
    """What is remembered of an attempt."""

    run_id: str
    worker_id: int
    position: int
    """The id of its first item."""
    offset: int
    """The number of its first item in the user's list."""
    limit: int
    ids: str = ''
    """The packed ids of all its items. Formats before 5 did not keep them."""
    is_scattered: bool = False
    """Its items are no neighbours in the user's list."""
    is_retry: bool = False
    """An earlier run that succeeded gave its items no row."""
    status: str | None = None
    """None if it made no run."""
    exit_code: int | None = None
    message: str = ''
    began_at: float = 0
    secs: float = 0
    memory_mbytes: int = 0
    peak_mb: float | None = None
    cpu_percent: float | None = None
    cost_usd: float | None = None
    cap_usd: float | None = None
    default_dataset_id: str | None = None
    outcome: str | None = None
    reason: str | None = None
    """A sentence on how it failed."""
    cause: str | None = None
    """The line of its log that explains the failure best."""
    log: list[str] = field(default_factory=list)
    out_of_memory: bool = False
    dataset_id: str | None = None
    """Its rows, kept because its items failed for good."""
    rows: int | None = None
    pages: int | None = None
    failed_requests: int | None = None
    met_limit: bool = False
    slowed_hosts: list[str] = field(default_factory=list)
    """The first hosts that asked it for fewer requests."""
    has_memory_report: bool = False
    allocations: list[dict[str, Any]] = field(default_factory=list)

    @property
    def label(self) -> str:
        if self.limit == 1:
            return f'item {self.offset:,}'
        if self.is_scattered:
            return f'{self.limit:,} items from all over the list'
        return f'items {self.offset:,} to {self.offset + self.limit - 1:,}'
