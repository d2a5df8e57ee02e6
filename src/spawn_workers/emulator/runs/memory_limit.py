"""Decides whether this machine has enough memory to start another run."""

from ...setting_names import setting
from ..actors.registry import Actor
from ..protocol import ApiError, Warn
from .live_run import LiveRun
from .manager import RunManager

_HEADROOM_FACTOR = 1.5


class MemoryLimit:
    """Limits the memory of all live runs together. Unlike on Apify, a run of the default size counts by its use."""

    def __init__(self, runs: RunManager, total_mbytes: int, warn: Warn) -> None:
        self.total_mbytes = total_mbytes
        self._runs = runs
        self._warn = warn
        self._has_warned = False

    def require_room(self, actor: Actor, memory_mbytes: int) -> None:
        """Raise `ApiError` unless a new run with this memory limit fits beside the live runs."""
        live = self._runs.live.values()
        reserved_mbytes = sum(max(self._expected_mbytes(run), run.startup_reserve_mbytes) for run in live)
        if reserved_mbytes + memory_mbytes <= self.total_mbytes:
            return
        # A shortage that comes only from the start-up reserves is over in seconds, and needs no warning.
        is_lasting = sum(map(self._expected_mbytes, live)) + memory_mbytes > self.total_mbytes
        if live and is_lasting and not self._has_warned:
            self._has_warned = True
            worker_count = sum(run.actor is actor for run in live)
            each = f'uses up to {self._runs.peak_mbytes[actor.id]:,.0f} MB'
            each = each if memory_mbytes == actor.default_memory_mbytes else f'has {memory_mbytes:,} MB reserved'
            self._warn(
                f'Fewer workers run than {setting("workerCount")} asks for: {worker_count:,} at once. Each {each}, '
                f'and this machine has {self.total_mbytes:,} MB for them.'
            )
        raise ApiError(
            402,
            'actor-memory-limit-exceeded',
            f'A run of {memory_mbytes} MB does not fit: this machine has {self.total_mbytes} MB for runs, of '
            f'which {reserved_mbytes:.0f} MB are taken. Give each run less memory, or start fewer at once.',
        )

    def _expected_mbytes(self, run: LiveRun) -> float:
        """Return a run's limit if that was chosen, or else an estimate from the most that its Actor's runs used."""
        if run.memory_mbytes != run.actor.default_memory_mbytes:
            return run.memory_mbytes
        return min(run.memory_mbytes, _HEADROOM_FACTOR * self._runs.peak_mbytes[run.actor.id])
