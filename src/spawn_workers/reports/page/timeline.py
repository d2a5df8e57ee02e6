"""Lays the runs out in time, in as few rows as will hold them."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...store.on_ranges.attempts import AttemptRecord
from ...wording.words import duration
from .axes import Tick, time_ticks
from .runs import URGENCY, Look, look_of, secs_of

BARS_MAX = 3000
_ROW_PX = 30
_HEIGHT_PX_MAX = 480
_ROW_PX_FOR_TEXT = 18


class Bar(NamedTuple):
    """A run, or several in a row. Its place is in percent of the chart's width."""

    row: int
    left: float
    width: float
    look: Look
    label: str
    title: str
    run_id: str | None


class Timeline(NamedTuple):
    """The chart of runs over time. Its bars are in the order of drawing, so that failures lie on top."""

    bars: list[Bar]
    ticks: list[Tick]
    row_count: int
    row_px: float
    has_text: bool
    is_merged: bool
    runs_left_out: int


@dataclass(slots=True)
class _Stretch:
    run: AttemptRecord
    row: int
    start_secs: float
    stop_secs: float
    runs: int = 1


def timeline(runs: Sequence[AttemptRecord], began_at: float, now: float) -> Timeline | None:
    """Return the chart of `runs`, which are in the order of their starts. One run alone needs none."""
    if len(runs) < 2:
        return None
    stretches = _pack(runs, began_at, now)
    end_secs = max(0.1, *(each.stop_secs for each in stretches))
    row_count = 1 + max(each.row for each in stretches)
    row_px = round(min(_ROW_PX, _HEIGHT_PX_MAX / row_count), 3)
    if len(stretches) > BARS_MAX:
        stretches = _merge_successes(stretches)
    shown = sorted(stretches, key=lambda each: (each.runs == 1, URGENCY[look_of(each.run)], each.row))[:BARS_MAX]
    shown.sort(key=lambda each: -URGENCY[look_of(each.run)])
    return Timeline(
        bars=[_bar(each, end_secs) for each in shown],
        ticks=time_ticks(end_secs),
        row_count=row_count,
        row_px=row_px,
        has_text=row_px >= _ROW_PX_FOR_TEXT,
        is_merged=len(stretches) < len(runs),
        runs_left_out=len(runs) - sum(each.runs for each in shown),
    )


def _pack(runs: Sequence[AttemptRecord], began_at: float, now: float) -> list[_Stretch]:
    """Give each run the topmost row that is free at its start."""
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    stretches = []
    for run in runs:
        start_secs = max(0, run.began_at - began_at)
        stop_secs = start_secs + secs_of(run, now)
        while busy and busy[0][0] <= start_secs:
            heapq.heappush(free, heapq.heappop(busy)[1])
        row = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (stop_secs, row))
        stretches.append(_Stretch(run, row, start_secs, stop_secs))
    return stretches


def _merge_successes(stretches: list[_Stretch]) -> list[_Stretch]:
    """Join a row's successes for as long as it stays busy. Its other runs are drawn on top of them."""
    gap_secs_max = stretches[-1].stop_secs / 100
    growing: dict[int, _Stretch] = {}
    idle_from: dict[int, float] = {}
    merged = []
    for each in stretches:
        if each.start_secs - idle_from.get(each.row, 0) > gap_secs_max:
            growing.pop(each.row, None)
        idle_from[each.row] = each.stop_secs
        if each.run.outcome == 'kept' and (first := growing.setdefault(each.row, each)) is not each:
            first.stop_secs = each.stop_secs
            first.runs += 1
        else:
            merged.append(each)
    return merged


def _bar(stretch: _Stretch, end_secs: float) -> Bar:
    run, look, secs = stretch.run, look_of(stretch.run), stretch.stop_secs - stretch.start_secs
    is_one = stretch.runs == 1
    label = f'{run.name}, {run.label}' if is_one else f'{stretch.runs:,} runs'
    return Bar(
        row=stretch.row,
        left=round(100 * stretch.start_secs / end_secs, 3),
        width=round(100 * secs / end_secs, 3),
        look=look,
        label=label,
        title=f'{label}: {look.words.lower()}, {duration(secs)}',
        run_id=run.run_id if is_one else None,
    )
