"""Name the source lines whose allocations have grown."""

import sysconfig
import tracemalloc
from collections import Counter
from pathlib import Path

_FRAMES = 8
_LINES_MAX = 5
_GROWTH_MB_MIN = 0.1
_LIBRARIES = (*(sysconfig.get_path(name) for name in ('stdlib', 'purelib', 'platlib')), '<')


class AllocationTracer:
    """Traces Python's allocations from its creation until `stop`."""

    def __init__(self) -> None:
        self._was_tracing = tracemalloc.is_tracing()
        tracemalloc.start(_FRAMES)
        self._at_start = _bytes_by_line()

    def grown_mb(self) -> dict[str, float]:
        """Return the lines that hold the most new memory, largest first."""
        grown = (_bytes_by_line() - self._at_start).most_common(_LINES_MAX)
        return {line: round(size / 2**20, 1) for line, size in grown if size >= _GROWTH_MB_MIN * 2**20}

    def stop(self) -> None:
        if not self._was_tracing:
            tracemalloc.stop()


def _bytes_by_line() -> Counter[str]:
    """Sum the traced bytes by source line. What a library allocates counts for the worker's line that called it."""
    sizes: Counter[str] = Counter()
    for statistic in tracemalloc.take_snapshot().statistics('traceback'):
        own = (frame for frame in reversed(statistic.traceback) if not frame.filename.startswith(_LIBRARIES))
        frame = next(own, statistic.traceback[-1])
        sizes[f'{Path(frame.filename).name}:{frame.lineno}'] += statistic.size
    return sizes
