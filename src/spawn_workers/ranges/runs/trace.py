"""One run's memory and progress over time."""

import bisect
from dataclasses import dataclass, field
from typing import Literal

from ...apify_api.runs import Run
from ...memory.leaks import Point, thin
from ..core.evidence import MemoryTrend
from .logs import Count

POINTS_MAX = 240

HIGH_SHARE = 0.75
CLIMB_SHARE = 0.25
"""Halfway through its time, a leaking run's memory has come at least this share of the way to its limit."""


@dataclass
class Trace:
    """Joins a run's memory samples to its page counts by time, since they are read at different moments."""

    samples: list[Point] = field(default_factory=list)
    page_counts: list[tuple[float, float]] = field(default_factory=list)
    """Pairs of the run's age and the pages that it had finished by then."""
    restarts_secs: list[float] = field(default_factory=list)
    source: Literal['message', 'rows', 'log', 'receipts'] | None = None
    count: Count | None = None
    peak_mb: float | None = None

    def add_sample(self, secs: float, run: Run) -> None:
        self.peak_mb = max(self.peak_mb or 0, run.peak_mb or 0, run.memory_mb or 0) or None
        if run.restarts > len(self.restarts_secs):
            self.restarts_secs += [secs] * (run.restarts - len(self.restarts_secs))
        if run.memory_mb and not run.ended:
            self.samples.append(Point(round(secs, 1), 0, run.memory_mb))
            if len(self.samples) > POINTS_MAX:
                self.samples = thin(self.samples, POINTS_MAX // 2)

    def add_count(self, secs: float, count: Count) -> None:
        self.count = count
        if not self.page_counts or (secs > self.page_counts[-1][0] and count.pages > self.page_counts[-1][1]):
            self.page_counts.append((secs, count.pages))
        if len(self.page_counts) > POINTS_MAX:
            del self.page_counts[1:-1:2]

    def close(self, secs: float, size: int) -> None:
        """Add the last count of a run that has finished its whole range."""
        if self.source == 'rows' and len(self.page_counts) > 1:  # Rows only approximate items, so rescale them.
            (first_secs, first), (last_secs, last) = self.page_counts[0], self.page_counts[-1]
            final = last + (last - first) * (secs - last_secs) / max(last_secs - first_secs, 1e-3)
            if not 0.7 < final / size < 1.4:
                self.page_counts = [(when, pages * size / final) for when, pages in self.page_counts]
        counted_secs, pages = self.page_counts[-1] if self.page_counts else (secs, 0)
        total = self.count.total if self.count else 0
        self.page_counts.append((max(secs, counted_secs), max(size, pages, total)))

    def pages_at(self, secs: float) -> float | None:
        after = bisect.bisect_left(self.page_counts, secs, key=lambda count: count[0])
        if after == len(self.page_counts):
            return None
        from_secs, from_pages = self.page_counts[after - 1] if after else self._start()
        to_secs, to_pages = self.page_counts[after]
        if secs < from_secs:
            return 0
        return round(from_pages + (to_pages - from_pages) * (secs - from_secs) / max(to_secs - from_secs, 1e-3), 1)

    def _start(self) -> tuple[float, float]:
        """Return the point at which the start-up ended, by extending the first counts backwards."""
        early = self.page_counts[:3]
        (first_secs, first), (last_secs, last) = early[0], early[-1]
        if last <= first:
            return 0, 0
        return max(0, first_secs - first * (last_secs - first_secs) / (last - first)), 0

    def curves(self) -> list[list[Point]]:
        """Return memory against pages: one curve for each process that the run has had."""
        curves: list[list[Point]] = [[] for _ in range(len(self.restarts_secs) + 1)]
        for secs, _, mb in self.samples:
            process = bisect.bisect_right(self.restarts_secs, secs)
            if (pages := self.pages_at(secs - 0.05)) is not None:
                origin = self.pages_at(self.restarts_secs[process - 1]) if process else 0
                curves[process].append(Point(secs, max(0, pages - (origin or 0)), mb))
        return [curve for curve in curves if curve]

    def is_filling(self, secs: float, limit_mbytes: int) -> bool:
        """Return whether a live run's memory has climbed steadily to near its limit."""
        is_high = bool(self.samples) and self.samples[-1].mb >= HIGH_SHARE * limit_mbytes
        return is_high and self.trend(secs, limit_mbytes) == 'climbing'

    def trend(self, secs: float, limit_mbytes: int) -> MemoryTrend | None:
        """Return whether a run's memory climbed steadily, stayed high or stayed low, or None with too few samples."""
        if len(self.samples) < 3:
            return None
        first = self.samples[0]
        middle, late = (
            min(self.samples[1:], key=lambda point: abs(point.secs - at)) for at in ((first.secs + secs) / 2, secs)
        )
        early_slope = (middle.mb - first.mb) / max(middle.secs - first.secs, 1e-3)
        late_slope = (late.mb - middle.mb) / (late.secs - middle.secs) if late.secs > middle.secs else early_slope
        if middle.mb - first.mb >= CLIMB_SHARE * (limit_mbytes - first.mb) and late_slope > CLIMB_SHARE * early_slope:
            return 'climbing'
        return 'high' if middle.mb >= HIGH_SHARE * limit_mbytes else 'low'
