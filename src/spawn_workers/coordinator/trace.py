"""One run's memory and progress over time, and the texts that tell of progress."""

import bisect
import re
from dataclasses import dataclass, field
from typing import Literal

from ..api.runs import Run, moment
from ..memory.leaks import Point, thin

POINTS_MAX = 240

_CRAWLED = re.compile(r'Crawled (\d+)(?:/(\d+))? pages, (\d+) failed')
_FINISHED = re.compile(r'Finished! Total (\d+) requests: (\d+) succeeded, (\d+) failed')


@dataclass(frozen=True)
class Count:
    """How far a worker has come, in pages. A crawler that follows links has more pages than items."""

    pages: float
    total: int = 0
    failed: int | None = None
    at: float | None = None
    """When it was logged."""

    def items(self, size: int) -> int:
        return int(self.pages * size / max(size, self.total))


def crawlee_count(lines: list[str]) -> Count | None:
    """The latest of Crawlee's progress lines, from a status message or a log."""
    for line in reversed(lines):
        if found := _FINISHED.search(line):
            return Count(int(found[1]), int(found[1]), int(found[3]))
        if found := _CRAWLED.search(line):
            return Count(int(found[1]) + int(found[3]), int(found[2] or 0), int(found[3]), moment(line.split()[0]))
    return None


@dataclass
class Trace:
    """Memory and progress are seen at different moments, so they are kept apart and joined by time."""

    samples: list[Point] = field(default_factory=list)
    marks: list[tuple[float, float]] = field(default_factory=list)
    """Ages, and the pages finished by then."""
    restarts_secs: list[float] = field(default_factory=list)
    source: Literal['message', 'rows', 'log'] | None = None
    count: Count | None = None
    peak_mb: float | None = None
    log_read_secs: float = 0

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
        if not self.marks or (secs > self.marks[-1][0] and count.pages > self.marks[-1][1]):
            self.marks.append((secs, count.pages))
        if len(self.marks) > POINTS_MAX:
            del self.marks[1:-1:2]

    def close(self, secs: float, size: int) -> None:
        """The run has succeeded, so it has finished its whole range."""
        if self.source == 'rows' and len(self.marks) > 1:  # Rows only stand for items: bring them to the same scale.
            (first_secs, first), (last_secs, last) = self.marks[0], self.marks[-1]
            final = last + (last - first) * (secs - last_secs) / max(last_secs - first_secs, 1e-3)
            if not 0.7 < final / size < 1.4:
                self.marks = [(when, pages * size / final) for when, pages in self.marks]
        pages = self.marks[-1][1] if self.marks else 0
        total = self.count.total if self.count else 0
        self.marks.append((max([secs, *(when for when, _ in self.marks[-1:])]), max(size, pages, total)))

    def pages_at(self, secs: float) -> float | None:
        after = bisect.bisect_left(self.marks, secs, key=lambda mark: mark[0])
        if after == len(self.marks):
            return None
        (from_secs, from_pages), (to_secs, to_pages) = self.marks[after - 1] if after else (0, 0), self.marks[after]
        return round(from_pages + (to_pages - from_pages) * (secs - from_secs) / max(to_secs - from_secs, 1e-3), 1)

    def curves(self) -> list[list[Point]]:
        """Memory against pages: one curve for each process that the run has had."""
        curves: list[list[Point]] = [[] for _ in range(len(self.restarts_secs) + 1)]
        for secs, _, mb in self.samples:
            life = bisect.bisect_right(self.restarts_secs, secs)
            if (pages := self.pages_at(secs - 0.05)) is not None:
                origin = self.pages_at(self.restarts_secs[life - 1]) if life else 0
                curves[life].append(Point(secs, max(0, pages - (origin or 0)), mb))
        return [curve for curve in curves if curve]

    def has_levelled(self) -> bool:
        """Whether memory rose much less in the run's last third than in the one before. A leak keeps its slope."""
        end_secs = self.samples[-1].secs if self.samples else 0
        thirds = [
            min(self.samples, key=lambda point: abs(point.secs - end_secs * n / 3), default=None) for n in (1, 2, 3)
        ]
        first, middle, last = thirds
        if not (first and middle and last and first.secs < middle.secs < last.secs):
            return False
        early = (middle.mb - first.mb) / (middle.secs - first.secs)
        return (last.mb - middle.mb) / (last.secs - middle.secs) <= 0.7 * early
