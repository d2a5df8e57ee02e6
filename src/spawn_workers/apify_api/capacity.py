"""An account's capacity for workers."""

from dataclasses import dataclass

MEMORY_MBYTES_MAX = 32_768
"""The most memory that one run can get."""


@dataclass(frozen=True)
class Capacity:
    """What the account can give this job's workers, those running now included."""

    mbytes: float = float('inf')
    runs: float = float('inf')
    worker_mbytes_max: float = float('inf')
    """The memory that one worker could get if nothing else ran."""
