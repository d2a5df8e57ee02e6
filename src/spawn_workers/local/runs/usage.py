"""Measures the memory and CPU time of process trees."""

import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import psutil

from ..protocol import Json

_CPU_WINDOW_SECS = 0.1


@dataclass(frozen=True)
class Sample:
    """A process tree at one moment."""

    memory_bytes: int
    cpu_secs: float
    """The CPU time used so far, including that of processes that have ended."""


def measure(reaper_pids: list[int]) -> dict[int, Sample]:
    """Sample the processes below each reaper, from one pass over the process table. It blocks: call it in a thread."""
    children = defaultdict(list)
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            children[process.ppid()].append(process)

    samples = {}
    for reaper_pid in reaper_pids:
        memory_bytes, cpu_secs = 0, 0.0
        waiting = children.pop(reaper_pid, [])
        while waiting:
            process = waiting.pop()
            waiting += children.pop(process.pid, [])
            with suppress(psutil.Error):
                times = process.cpu_times()
                cpu_secs += times.user + times.system + times.children_user + times.children_system
                memory_bytes += _memory_bytes(process)
        if memory_bytes:
            samples[reaper_pid] = Sample(memory_bytes, cpu_secs)
    return samples


def _memory_bytes(process: psutil.Process) -> int:
    """Return PSS, which divides a shared page among its users, where the system has it. Otherwise RSS."""
    if sys.platform == 'linux':
        with suppress(psutil.AccessDenied):  # A sandboxed browser process hides its memory map.
            return process.memory_full_info().pss
    return process.memory_info().rss


class UsageStats:
    """Turns the samples of one run into the memory and CPU figures of its `stats`. CPU is in percent of one core."""

    def __init__(self) -> None:
        self.figures: Json = dict.fromkeys(
            ('memCurrentBytes', 'memAvgBytes', 'memMaxBytes', 'cpuCurrentUsage', 'cpuAvgUsage', 'cpuMaxUsage'), 0
        )
        self._age_secs = 0.0
        self._last_cpu_secs = 0.0
        self._total_cpu_secs = 0.0
        self._total_byte_secs = 0.0

    def add(self, sample: Sample, age_secs: float) -> None:
        elapsed_secs = age_secs - self._age_secs
        if elapsed_secs <= 0:
            return
        cpu_secs = max(sample.cpu_secs - self._last_cpu_secs, 0)  # It falls when an orphan ends.
        cpu = 100 * cpu_secs / max(elapsed_secs, _CPU_WINDOW_SECS)  # CPU time is too coarse for a shorter window.
        self._age_secs, self._last_cpu_secs = age_secs, sample.cpu_secs
        self._total_cpu_secs += cpu_secs
        self._total_byte_secs += sample.memory_bytes * elapsed_secs
        self.figures = {
            'memCurrentBytes': sample.memory_bytes,
            'memAvgBytes': round(self._total_byte_secs / age_secs),
            'memMaxBytes': max(self.figures['memMaxBytes'], sample.memory_bytes),
            'cpuCurrentUsage': cpu,
            'cpuAvgUsage': 100 * self._total_cpu_secs / age_secs,
            'cpuMaxUsage': max(self.figures['cpuMaxUsage'], cpu),
        }
