"""Optional helpers for workers written in Python."""

from ._input import WorkerInput
from ._probe import MemoryProbe
from ._worker import Worker

__all__ = ['MemoryProbe', 'Worker', 'WorkerInput']
