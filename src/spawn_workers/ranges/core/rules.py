"""The settings and the facts about the worker that the core decides by. None changes while a process runs."""

from dataclasses import dataclass, field

from ...apify_api.capacity import MEMORY_MBYTES_MAX
from ...tolerance import Tolerance
from .starts.shuffle import Shuffle


@dataclass(frozen=True)
class Pricing:
    """What a worker's author charges on top of, or in place of, compute."""

    per_result: bool = False
    """Rows or events are charged for, so discarded work is paid for in full."""
    start_usd: float = 0
    row_usd: float = 0
    least_cap_usd: float = 0
    """The lowest cost limit that a run may be given."""
    is_upper_bound: bool = False
    """The prices differ by tier, and these are the highest, since the account's tier is unknown."""

    def charge_usd(self, rows: float) -> float:
        """Return what a run with so many rows is charged."""
        return self.start_usd + rows * self.row_usd


@dataclass(frozen=True)
class Rules:
    """The settings that bear on decisions. `Settings` explains those of the same name."""

    worker_count: int
    memory_mbytes: int = 1024
    balanced: bool = False
    exactly_once: bool = False
    empty_dataset: bool = False
    batch_size: int | None = None
    max_retries: int = 0
    isolate_failures: bool = False
    keep_partial_runs: bool = False
    tolerance: Tolerance = Tolerance()  # noqa: RUF009 - a tuple
    abort_others: bool = True
    max_failed_runs: int | None = None
    stall_secs: float | None = None
    max_outage_secs: float = 1800
    min_workers: int = 1
    desired_workers: int | None = None
    max_starts_per_minute: int | None = None
    max_requests_per_minute: int | None = None
    max_requests_per_minute_per_host: float | None = None
    max_workers_per_host: int | None = None
    max_worker_memory_mbytes: int | None = None
    max_cost_usd: float | None = None
    max_depth: int | None = None
    max_total_items: int | None = None

    waits_for_runs: bool = True
    """False for a job that ends as soon as its runs have started."""
    shuffle: Shuffle = field(default_factory=Shuffle)
    partition_stops: tuple[int, ...] = ()
    """Where each host partition ends, if the list was sorted for `max_workers_per_host`."""
    partition_count: int = 0
    """How many host partitions there are. Those that the list does not fill are for the links that workers find."""
    pricing: Pricing = Pricing()
    min_items: int = 1
    """The fewest items that the worker takes."""
    max_items: int | None = None
    memory_ceiling_mbytes: int = MEMORY_MBYTES_MAX
    """The most memory that the worker takes."""
    sets_own_memory: bool = False
    """The worker works out each run's memory from its input."""
    worker_timeout_secs: int = 0
    """0 means no timeout."""
    item_timeout_secs: float = 0
    """After so long the worker gives an item up by itself. 0 means that it may never."""
    detects_outages: bool = False
    """The worker has a circuit breaker of its own, so a few failed items call for no probe."""
    stop_at: float | None = None
    """When to stop, so as to end gracefully before the job's own timeout."""

    @property
    def may_rerun(self) -> bool:
        """Whether items may be run again for a reason that is no fault of theirs."""
        return self.exactly_once or self.max_retries > 0

    @property
    def may_isolate(self) -> bool:
        return self.isolate_failures and not self.empty_dataset
