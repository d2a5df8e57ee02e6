"""The settings of a pool."""

import math
from dataclasses import dataclass, field
from typing import Any

from ..runner.schema import ITEM_TIMEOUT_SECS
from .scheduling.time_slots import TimeSlots


@dataclass(frozen=True, kw_only=True)
class Limits:
    """`Settings` explains the fields of the same name."""

    worker_count: int = 2
    concurrency: int | None = None
    max_concurrency: int | None = None
    cores: int = 1
    """The CPU cores that the workers share."""
    worker_input: dict[str, Any] = field(default_factory=dict, repr=False)
    item_timeout_secs: float = ITEM_TIMEOUT_SECS
    max_retries: int = 0
    max_failed_runs: int | None = None
    max_outage_secs: float = 1800
    max_requests_per_minute: float | None = None
    max_requests_per_minute_per_host: float | None = None
    max_workers_per_host: int | None = None
    memory_mbytes: int | None = None
    max_worker_memory_mbytes: int | None = None
    memory_sample_secs: float = 10
    leak_threshold_mb_per_1k: float = 50
    time_slots: TimeSlots | None = None
    """Set if the rates are this pool's shares of those of a job with other runs."""

    @property
    def memory_mbytes_max(self) -> float:
        """The most that the user allows one worker."""
        return max(self.max_worker_memory_mbytes or 0, self.memory_mbytes or 0) or math.inf
