"""What a worker may use, and what it is measured to use."""

from dataclasses import dataclass

WORKER_MEMORY_MBYTES = 1024
"""The limit of a worker for which none is set."""


@dataclass(frozen=True)
class Usage:
    """A process tree at one moment."""

    memory_bytes: int
    cpu_secs: float
    """The CPU time used so far, including that of processes that have ended."""
