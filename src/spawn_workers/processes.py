"""Measures the processes of workers on this machine, and finds those that they have left behind."""

import sys
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

import proclimits
import psutil

from .runner.schema import RUN_ID_VARIABLE
from .usage import WORKER_MEMORY_MBYTES, Usage


def machine_memory_mbytes(held_bytes: int = 0) -> int:
    """Return the memory that all live runs may take: what is free or held by them, but at least half of all.

    A busy machine reports little as free, yet makes room when asked. There is
    always room for one worker of the default size.
    """
    machine = psutil.virtual_memory()
    room_bytes = max(machine.available + held_bytes, machine.total // 2)
    if container := proclimits.get_memory_budget():
        room_bytes = min(room_bytes, max(container.available + held_bytes, container.limit // 2))
    return max(room_bytes // 2**20, WORKER_MEMORY_MBYTES)


def measure(root_pids: list[int], *, counts_roots: bool = False) -> dict[int, Usage]:
    """Sample the processes below each root, from one pass over the process table. It blocks."""
    children = defaultdict(list)
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            children[process.ppid()].append(process)

    samples = {}
    for root_pid in root_pids:
        memory_bytes, cpu_secs = 0, 0.0
        waiting = children.pop(root_pid, [])
        if counts_roots:
            with suppress(psutil.Error):
                waiting.append(psutil.Process(root_pid))
        while waiting:
            process = waiting.pop()
            waiting += children.pop(process.pid, [])
            with suppress(psutil.Error):
                times = process.cpu_times()
                cpu_secs += times.user + times.system + times.children_user + times.children_system
                memory_bytes += _memory_bytes(process)
        if memory_bytes:
            samples[root_pid] = Usage(memory_bytes, cpu_secs)
    return samples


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
