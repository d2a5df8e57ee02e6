"""Measures the processes of workers on this machine, and finds those that they have left behind."""

import sys
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress

import proclimits
import psutil

from ..runner.schema import RUN_ID_VARIABLE
from .usage import WORKER_MEMORY_MBYTES, Usage


def machine_memory_mbytes(held_bytes: int = 0) -> int:
    """Return the memory that all live runs may take: what is free or held by them, but at least half of all.

    A busy machine reports little as free, yet frees more on demand. One worker of the default size always fits.
    """
    machine = psutil.virtual_memory()
    free_bytes = max(machine.available + held_bytes, machine.total // 2)
    if container := proclimits.get_memory_budget():
        free_bytes = min(free_bytes, max(container.available + held_bytes, container.limit // 2))
    return max(free_bytes // 2**20, WORKER_MEMORY_MBYTES)


class ProcessTable:
    """Measures process trees. Each process's parent is cached, since looking them all up takes most of the time."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def measure(self, root_pids: list[int], *, counts_roots: bool = False) -> dict[int, Usage]:
        """Sample the processes below each root. This call blocks."""
        children, samples = self._children(), {}
        for root_pid in root_pids:
            sizes, cpu_secs = Counter[str](), 0.0
            waiting = [root_pid] if counts_roots else children.pop(root_pid, [])
            while waiting:
                waiting += children.pop(pid := waiting.pop(), [])
                with suppress(psutil.Error):
                    process = psutil.Process(pid)
                    times = process.cpu_times()
                    cpu_secs += times.user + times.system + times.children_user + times.children_system
                    sizes['' if pid == root_pid else process.name()] += _memory_bytes(process)
            if memory_bytes := sizes.total():
                del sizes['']
                samples[root_pid] = Usage(memory_bytes, cpu_secs, sizes)
        return samples

    def _children(self) -> dict[int, list[int]]:
        known, self._parents, children = self._parents, {}, defaultdict(list)
        for pid in (pids := set(psutil.pids())):
            with suppress(psutil.Error):
                parent = known.get(pid)
                parent = self._parents[pid] = parent if parent in pids else psutil.Process(pid).ppid()
                children[parent].append(pid)
        return children


def _memory_bytes(process: psutil.Process) -> int:
    """Return PSS, which divides a shared page among its users, where the system has it. Otherwise RSS."""
    if sys.platform == 'linux':
        with suppress(psutil.AccessDenied):  # A sandboxed browser process hides its memory map.
            return process.memory_full_info().pss
    return process.memory_info().rss


def kill_leftovers(run_ids: Collection[str]) -> None:
    """Kill the processes that these runs started, wherever they are now."""
    if not run_ids:
        return
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(RUN_ID_VARIABLE) in run_ids:
                process.kill()
