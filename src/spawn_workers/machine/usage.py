"""What a worker may use, and what it is measured to use."""

from collections.abc import Mapping
from dataclasses import dataclass, field

WORKER_MEMORY_MBYTES = 1024
"""The limit of a worker for which none is set."""
HEADROOM = 1.5
"""A worker without a chosen limit is expected to need this many times the most that it has used."""
FULL_SHARE = 0.9
"""From this share of the machine's memory on, the workers that do not fit are stopped at once."""


@dataclass(frozen=True)
class Usage:
    """A process tree at one moment."""

    memory_bytes: int
    cpu_secs: float
    """The CPU time used so far, including that of processes that have ended."""
    children_bytes: Mapping[str, int] = field(default_factory=dict)
    """The memory of the processes below the root, by their names."""
