"""Names the source lines whose allocations are still alive."""

from __future__ import annotations

import gc
import tracemalloc
from collections import Counter
from pathlib import Path

from ..loading import is_library, is_runner_or_standard

FRAMES = 64
"""The user's line may be far up the stack: httpx allocates over 20 calls below it."""


class AllocationTracer:
    """Traces Python's allocations from its creation until `stop`."""

    def __init__(self, frames: int = FRAMES) -> None:
        self._was_tracing = tracemalloc.is_tracing()
        tracemalloc.start(frames)
        self._at_start = _bytes_by_line()

    def grown_bytes(self) -> Counter[tuple[str, int]]:
        """Return the new memory that each source line holds, or nothing if other code has stopped the trace."""
        return _bytes_by_line() - self._at_start if tracemalloc.is_tracing() else Counter()

    @property
    def overhead_bytes(self) -> int:
        return tracemalloc.get_tracemalloc_memory()

    def stop(self) -> None:
        if not self._was_tracing:
            tracemalloc.stop()


def _bytes_by_line() -> Counter[tuple[str, int]]:
    gc.collect()
    sizes = Counter[tuple[str, int]]()
    for statistic in tracemalloc.take_snapshot().statistics('traceback'):
        if frame := _responsible(statistic.traceback):
            sizes[Path(frame.filename).name, frame.lineno] += statistic.size
    return sizes


def _responsible(frames: tracemalloc.Traceback) -> tracemalloc.Frame | None:
    """Return the user's innermost line, or else the outermost of a package. The tracer's own memory has none."""
    if any(frame.filename == __file__ for frame in frames):
        return None
    own = [frame for frame in frames if not (is_library(frame.filename) or frame.filename.startswith('<'))]
    called = (frame for frame in frames if not (is_runner_or_standard(frame.filename) or 'frozen ' in frame.filename))
    return own[-1] if own else next(called, frames[-1])
