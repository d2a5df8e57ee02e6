"""Draws each run's memory against the items that it had finished."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...apify_api.runs import Json
from ...memory.leaks import Curve, thin
from ...store.on_ranges.attempts import AttemptRecord
from .axes import Tick, ticks

_POINTS_MAX = 48
_ZOOM_BELOW_SHARE = 0.15  # Of the limit. Lower curves would lie on the floor of a chart that reached up to it.
_FORECAST_REACH = 4  # The chart extends to where a leak meets the limit, up to this many times the longest curve.


class Line(NamedTuple):
    """A run's curve. Coordinates are in percent of the chart, from its top left."""

    points: list[tuple[float, float]]
    name: str
    ran_out: bool

    @property
    def path(self) -> str:
        return ' '.join(f'{x:.1f},{y:.1f}' for x, y in self.points)


class Chart(NamedTuple):
    """The curves and their frame. `limits` are those that fit, and `trend` is where growing memory is heading."""

    lines: list[Line]
    trend: Line | None
    limits: list[Tick]
    peak: Tick | None
    """The summary's peak, which can lie above every curve: the platform sees what happens between two samples."""
    item_ticks: list[Tick]
    mb_ticks: list[Tick]


def memory_chart(runs: Sequence[AttemptRecord], curves: Mapping[str, Curve], findings: Json) -> Chart | None:
    """Return the chart, if any run has a curve. `findings` is the `memory` part of the summary."""
    sampled = [
        (run, points)
        for run in runs
        if len(points := thin([point for point in curves.get(run.run_id, ()) if point.mb > 0], _POINTS_MAX)) > 1
        and points[0].items < points[-1].items
    ]
    if not sampled:
        return None
    limit, items_until = findings.get('limitMbytes'), findings.get('itemsUntilLimit')
    limits = sorted(filter(None, {limit, *(run.memory_mbytes for run, _ in sampled)}))
    peak_mb = findings.get('peakMb')
    highest_mb = max(peak_mb or 0, *(point.mb for _, points in sampled for point in points))
    reach = max(5, *(point.items for _, points in sampled for point in points))
    if items_until and items_until <= _FORECAST_REACH * reach:
        reach = max(reach, items_until)
    elif limits and highest_mb < _ZOOM_BELOW_SHARE * limits[0]:
        limits = []
    end_items, end_mb = 1.03 * reach, 1.15 * max([highest_mb, *limits])

    def to_xy(items: float, mb: float) -> tuple[float, float]:
        return 100 * items / end_items, 100 - 100 * mb / end_mb

    lines = [Line([to_xy(items, mb) for _, items, mb in curve], run.name, run.out_of_memory) for run, curve in sampled]
    trend = None
    if limit and items_until and (growth := findings.get('growthMbPer1kItems')):
        ends = [to_xy(items, limit - (items_until - items) * growth / 1000) for items in (0, min(reach, items_until))]
        trend = Line(ends, '', ran_out=False)
    return Chart(
        lines=sorted(lines, key=lambda line: line.ran_out),
        trend=trend,
        limits=[Tick(round(100 * each / end_mb, 2), f'Limit: {each:,} MB') for each in limits],
        peak=Tick(round(100 * peak_mb / end_mb, 2), f'Peak: {peak_mb:,.0f} MB') if peak_mb else None,
        item_ticks=ticks(end_items),
        mb_ticks=ticks(end_mb, ' MB'),
    )
