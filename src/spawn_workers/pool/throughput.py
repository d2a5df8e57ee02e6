"""Records how many items a pool has finished over time, for the report's chart."""

from ..store.records import Facts

POINTS_MAX = 120
STEP_SECS_MIN = 0.25


class Throughput:
    """Keeps evenly spaced points in the job's facts. Pauses between a stop and a resumption take no time."""

    def __init__(self, facts: Facts, now: float) -> None:
        self._facts, self._points = facts, facts.throughput
        secs_before, _, self.errors = self._points[-1] if self._points else (0, 0, 0)
        self._began_at = now - secs_before
        if not self._points:
            self._points.append((0, facts.count('done'), 0))

    def record(self, now: float, *, is_last: bool) -> None:
        points, secs = self._points, round(now - self._began_at, 2)
        step_secs = max(STEP_SECS_MIN, points[-1][0] / len(points))
        if secs - points[-1][0] >= step_secs or (is_last and secs > points[-1][0]):
            points.append((secs, self._facts.count('done'), self.errors))
        if len(points) > POINTS_MAX:
            del points[1:-1:2]
