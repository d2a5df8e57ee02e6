"""What a worker may use, and what it is measured to use."""

from collections.abc import Mapping
from dataclasses import dataclass, field

WORKER_MEMORY_MBYTES = 1024
"""The limit of a worker for which none is set."""


@dataclass(frozen=True)
class Usage:
    """A process tree at one moment."""

    memory_bytes: int
    cpu_secs: float
    """The CPU time used so far, including that of processes that have ended."""
    children_bytes: Mapping[str, int] = field(default_factory=dict)
    """The part of the memory that the processes below the root have, by their names."""
