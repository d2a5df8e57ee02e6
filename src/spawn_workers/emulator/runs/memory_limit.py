"""Keeps the runs together within this machine's memory."""

from ...apify_api.runs import MACHINE_FULL
from ...machine.usage import FULL_SHARE, HEADROOM
from ...wording.setting_names import setting
from ..actors.registry import Actor
from ..protocol import ApiError, Warn
from .live_run import LiveRun
from .manager import RunManager


class MemoryLimit:
    """Refuses or stops runs that do not fit. A run counts by its use, or by its limit if that is explicit."""

    def __init__(self, runs: RunManager, total_mbytes: int, warn: Warn) -> None:
        self.total_mbytes = total_mbytes
        self._runs = runs
        self._warn = warn
        self._has_warned = False
        runs.on_sampled = self._stop_surplus

    def check_capacity(self, actor: Actor, memory_mbytes: int, *, is_memory_explicit: bool) -> None:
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
            peak_mbytes = self._runs.peak_mbytes[actor.id]
            each = f'has {memory_mbytes:,} MB reserved' if is_memory_explicit else f'uses up to {peak_mbytes:,.0f} MB'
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

    def _stop_surplus(self) -> None:
        """Abort the newest runs while all together fill the machine. The oldest stays, so the job progresses."""
        runs = [run for run in self._runs.live.values() if run.record['status'] == 'RUNNING']
        used_mbytes = sum(run.used_mbytes for run in runs)
        for run in reversed(runs[1:]):
            if used_mbytes > FULL_SHARE * self.total_mbytes and not run.is_memory_explicit:
                used_mbytes -= run.used_mbytes
                run.abort(message=MACHINE_FULL)

    def _expected_mbytes(self, run: LiveRun) -> float:
        """Return a run's limit if that is explicit, or else an estimate from the peak of its Actor's runs."""
        if run.is_memory_explicit:
            return run.memory_mbytes
        return min(run.memory_mbytes, HEADROOM * self._runs.peak_mbytes[run.actor.id])
