"""Draws each run's memory against the items that it had finished."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..api.runs import Json
from ..memory.leaks import Curve, thin
from .page_axes import Tick, ticks

_POINTS_MAX = 48
_ZOOM_BELOW_SHARE = 0.15  # Of the limit. Growth below this would not show on a chart that reached up to it.
_FORECAST_REACH = 4  # The chart stretches to where a leak meets the limit, up to this many times the longest curve.


class Line(NamedTuple):
    """A run's curve. Coordinates are in percent of the chart, from its top left."""

    points: list[tuple[float, float]]
    worker_id: int | None
    ran_out: bool

    @property
    def path(self) -> str:
        return ' '.join(f'{x:.1f},{y:.1f}' for x, y in self.points)


class Chart(NamedTuple):
    """`limits` are those that fit on the chart, and `trend` is where growing memory is heading."""

    lines: list[Line]
    trend: Line | None
    limits: list[Tick]
    item_ticks: list[Tick]
    mb_ticks: list[Tick]


def memory_chart(runs: Sequence[Json], curves: Mapping[str, Curve], findings: Json) -> Chart | None:
    sampled = [
        (run, points)
        for run in runs
        if run['runId'] in curves
        and len(points := thin([point for point in curves[run['runId']] if point.mb > 0], _POINTS_MAX)) > 1
    ]
    if not sampled:
        return None
    limit, items_until = findings.get('limitMbytes'), findings.get('itemsUntilLimit')
    limits = sorted(filter(None, {limit, *(run.get('memoryMbytes') for run, _ in sampled)}))
    peak_mb = max(point.mb for _, points in sampled for point in points)
    reach = max(5, *(point.items for _, points in sampled for point in points))
    if items_until and items_until <= _FORECAST_REACH * reach:
        reach = max(reach, items_until)
    elif items_until and limits and peak_mb < _ZOOM_BELOW_SHARE * limits[0]:
        limits = []
    end_items, end_mb = 1.03 * reach, 1.15 * max([peak_mb, *limits])

    def place(items: float, mb: float) -> tuple[float, float]:
        return 100 * items / end_items, 100 - 100 * mb / end_mb

    lines = [
        Line([place(items, mb) for _, items, mb in points], run.get('workerId'), bool(run.get('outOfMemory')))
        for run, points in sampled
    ]
    trend = None
    if limit and items_until and (growth := findings.get('growthMbPer1kItems')):
        ends = [place(items, limit - (items_until - items) * growth / 1000) for items in (0, min(reach, items_until))]
        trend = Line(ends, None, ran_out=False)
    return Chart(
        lines=sorted(lines, key=lambda line: line.ran_out),
        trend=trend,
        limits=[Tick(round(100 * each / end_mb, 2), f'Limit: {each:,} MB') for each in limits],
        item_ticks=ticks(end_items),
        mb_ticks=ticks(end_mb, ' MB'),
    )
