"""Draws how many items a second a pool has finished, and how many attempts have failed."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .axes import Tick, ticks, time_ticks

EVENTS_PER_STEP_MIN = 10
"""A slow job's points are merged until a step has about this many items, or its line would only show single ones."""


class ThroughputChart(NamedTuple):
    """Two lines of steps. Their coordinates are in percent of the chart, from its top left."""

    done_path: str
    error_path: str | None
    time_ticks: list[Tick]
    rate_ticks: list[Tick]


def throughput_chart(points: Sequence[Sequence[float]]) -> ThroughputChart | None:
    """Return the chart, unless the job is short. Each point is a time, the items done and the attempts failed."""
    if len(points) < 4:
        return None
    events = sum(points[-1][1:]) - sum(points[0][1:])
    stride = max(1, min(round(EVENTS_PER_STEP_MIN * len(points) / max(events, 1)), len(points) // 3))
    kept = [*points[: -stride - 1 : stride], points[-1]]  # The last step is never a short one, with a wild rate.
    steps = [
        (start[0], end[0], *(max(0, end[at] - start[at]) / (end[0] - start[0]) for at in (1, 2)))
        for start, end in pairwise(kept)
    ]
    end_secs, end_rate = points[-1][0], 1.15 * max(max(step[2:]) for step in steps) or 1

    def path(column: int) -> str:
        corners = ((100 * secs / end_secs, 100 - 100 * step[column] / end_rate) for step in steps for secs in step[:2])
        return ' '.join(f'{x:.1f},{y:.1f}' for x, y in corners)

    return ThroughputChart(path(2), path(3) if points[-1][2] else None, time_ticks(end_secs), ticks(end_rate))
