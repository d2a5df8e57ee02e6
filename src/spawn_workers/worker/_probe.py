"""Watch a worker's memory from inside it."""

import asyncio
import logging
import time
import tracemalloc
from contextlib import suppress
from typing import TYPE_CHECKING, Self

import psutil
from apify import Actor

from ..memory.leaks import Point, Verdict, assess, thin

if TYPE_CHECKING:
    from ..runner.calling.allocations import AllocationTracer

logger = logging.getLogger(__name__)

_RECORD_KEY = 'MEMORY-PROBE'
_SAMPLES_MAX = 240
_SAMPLE_SECS_MIN, _SAMPLE_SECS_MAX = 0.25, 10
_WRITE_SECS = 5
_FRAMES = 8  # The probe traces for the whole run, and each frame costs time.
_LINES_MAX = 5
_GROWTH_MB_MIN = 0.1


class MemoryProbe:
    """Samples the RSS of this process and its descendants, and warns once if it leaks. Use it with `async with`.

    Inside an Actor it also writes the samples to the run's key-value store, for the job's memory report.

    Args:
        every_pages: Sample whenever this many more pages are counted, besides sampling by time.
        leak_threshold_mb_per_1k: The growth per 1,000 pages that is a leak.
        trace_allocations: Name the source lines whose allocations grew. This slows the worker down.

    """

    def __init__(
        self, *, every_pages: int = 1000, leak_threshold_mb_per_1k: float = 50, trace_allocations: bool = False
    ) -> None:
        if every_pages < 1 or leak_threshold_mb_per_1k <= 0:
            raise ValueError('every_pages and leak_threshold_mb_per_1k must be positive.')
        self._every_pages = every_pages
        self._threshold = leak_threshold_mb_per_1k
        self._trace_allocations = trace_allocations
        self._tracer: AllocationTracer | None = None
        self._grown_mb: dict[str, float] = {}
        self._samples: list[Point] = []
        self._pages = 0
        self._has_warned = False
        self._started = time.monotonic()

    async def __aenter__(self) -> Self:
        if self._trace_allocations:
            from ..runner.calling.allocations import AllocationTracer  # noqa: PLC0415 - few workers need it

            self._tracer = AllocationTracer(_FRAMES)
        self._started = time.monotonic()
        self._tasks = [
            asyncio.create_task(self._sample_periodically()),
            asyncio.create_task(self._write_periodically()),
        ]
        self._sample()
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        self._sample()
        if self._tracer:
            self._grown_mb = _grown_mb(self._tracer)
            self._tracer.stop()
            self._tracer = None
        await asyncio.wait(self._tasks)
        await self._write()

    def count_page(self) -> None:
        """Call this once for each finished page."""
        self._pages += 1
        if self._pages % self._every_pages == 0:
            self._sample()

    @property
    def verdict(self) -> Verdict:
        """`stable`, `watch`, `leak` or `unknown`, from the samples so far."""
        return assess([self._samples], self._threshold).verdict

    def _sample(self) -> None:
        self._samples.append(Point(round(time.monotonic() - self._started, 3), self._pages, round(_tree_rss_mb(), 1)))
        if len(self._samples) > _SAMPLES_MAX:
            self._samples = thin(self._samples, _SAMPLES_MAX // 2)
        if not self._has_warned and (finding := assess([self._samples], self._threshold)).verdict == 'leak':
            self._has_warned = True
            if self._tracer:
                self._grown_mb = _grown_mb(self._tracer)
            lines = ''.join(f'\n  {line} grew by {mb} MB' for line, mb in self._grown_mb.items())
            logger.warning(f'Memory leak after {self._pages:,} pages. {finding.reason}{lines}')

    async def _sample_periodically(self) -> None:
        """Sample by time: often at first, so that a short run has a curve too."""
        while True:
            age_secs = time.monotonic() - self._started
            await asyncio.sleep(min(max(age_secs / 20, _SAMPLE_SECS_MIN), _SAMPLE_SECS_MAX))
            self._sample()

    async def _write_periodically(self) -> None:
        while True:
            await asyncio.sleep(_WRITE_SECS)
            await self._write()

    async def _write(self) -> None:
        record = {
            'formatVersion': 1,
            'samples': [list(sample) for sample in self._samples],
            'items': self._pages,
            'allocations': [{'line': line, 'grewMb': mb} for line, mb in self._grown_mb.items()],
        }
        try:
            await asyncio.wait_for(Actor.set_value(_RECORD_KEY, record), _WRITE_SECS)
        except Exception:  # There is no Actor, or the API failed: neither is the worker's problem.
            logger.debug(f'{_RECORD_KEY} was not written.', exc_info=True)


def _grown_mb(tracer: 'AllocationTracer') -> dict[str, float]:
    """Return the lines that hold the most new memory, largest first."""
    grown = {f'{file}:{line}': size / 2**20 for (file, line), size in tracer.grown_bytes().most_common(_LINES_MAX)}
    return {line: round(mb, 1) for line, mb in grown.items() if mb >= _GROWTH_MB_MIN}


def _tree_rss_mb() -> float:
    size = -tracemalloc.get_tracemalloc_memory()  # The tracer's own memory is not the worker's.
    this = psutil.Process()
    for process in (this, *this.children(recursive=True)):
        with suppress(psutil.Error):  # A child can end at any moment.
            size += process.memory_info().rss
    return size / 2**20
