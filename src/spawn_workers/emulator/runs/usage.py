"""Turns the samples of a run into the statistics that the API gives."""

from ...machine.usage import Usage
from ..protocol import Json

_CPU_WINDOW_SECS = 0.1


class UsageStats:
    """The memory and CPU fields of one run's `stats`. CPU is in percent of one core."""

    def __init__(self) -> None:
        self.stats: Json = dict.fromkeys(
            ('memCurrentBytes', 'memAvgBytes', 'memMaxBytes', 'cpuCurrentUsage', 'cpuAvgUsage', 'cpuMaxUsage'), 0
        )
        self._age_secs = 0.0
        self._last_cpu_secs = 0.0
        self._total_cpu_secs = 0.0
        self._total_byte_secs = 0.0

    def add(self, sample: Usage, age_secs: float) -> None:
        elapsed_secs = age_secs - self._age_secs
        if elapsed_secs <= 0:
            return
        cpu_secs = max(sample.cpu_secs - self._last_cpu_secs, 0)  # The total falls when an orphan ends.
        cpu = 100 * cpu_secs / max(elapsed_secs, _CPU_WINDOW_SECS)  # CPU time is too coarse for a shorter window.
        self._age_secs, self._last_cpu_secs = age_secs, sample.cpu_secs
        self._total_cpu_secs += cpu_secs
        self._total_byte_secs += sample.memory_bytes * elapsed_secs
        self.stats = {
            'memCurrentBytes': sample.memory_bytes,
            'memAvgBytes': round(self._total_byte_secs / age_secs),
            'memMaxBytes': max(self.stats['memMaxBytes'], sample.memory_bytes),
            'cpuCurrentUsage': cpu,
            'cpuAvgUsage': 100 * self._total_cpu_secs / age_secs,
            'cpuMaxUsage': max(self.stats['cpuMaxUsage'], cpu),
        }
