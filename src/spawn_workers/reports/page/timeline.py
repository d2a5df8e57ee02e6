"""Lays the runs out in time, in as few rows as will hold them."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...store.on_ranges.attempts import AttemptRecord
from ...wording.words import duration
from .axes import Tick, time_ticks
from .runs import URGENCY, Style, secs_of, style_of

BARS_MAX = 3000
_ROW_PX = 30
_HEIGHT_PX_MAX = 480
_ROW_PX_FOR_TEXT = 18


class Bar(NamedTuple):
    """A run, or several in a row. `left` and `width` are in percent of the chart's width."""

    row: int
    left: float
    width: float
    style: Style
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
class _Span:
    run: AttemptRecord
    row: int
    start_secs: float
    stop_secs: float
    runs: int = 1


def timeline(runs: Sequence[AttemptRecord], began_at: float, now: float) -> Timeline | None:
    """Return the chart of `runs`, which are in the order of their starts. One run alone needs none."""
    if len(runs) < 2:
        return None
    spans = _pack(runs, began_at, now)
    end_secs = max(0.1, *(each.stop_secs for each in spans))
    row_count = 1 + max(each.row for each in spans)
    row_px = round(min(_ROW_PX, _HEIGHT_PX_MAX / row_count), 3)
    if len(spans) > BARS_MAX:
        spans = _merge_successes(spans)
    shown = sorted(spans, key=lambda each: (each.runs == 1, URGENCY[style_of(each.run)], each.row))[:BARS_MAX]
    shown.sort(key=lambda each: -URGENCY[style_of(each.run)])
    return Timeline(
        bars=[_bar(each, end_secs) for each in shown],
        ticks=time_ticks(end_secs),
        row_count=row_count,
        row_px=row_px,
        has_text=row_px >= _ROW_PX_FOR_TEXT,
        is_merged=len(spans) < len(runs),
        runs_left_out=len(runs) - sum(each.runs for each in shown),
    )


def _pack(runs: Sequence[AttemptRecord], began_at: float, now: float) -> list[_Span]:
    """Give each run the topmost row that is free at its start."""
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    spans = []
    for run in runs:
        start_secs = max(0, run.began_at - began_at)
        stop_secs = start_secs + secs_of(run, now)
        while busy and busy[0][0] <= start_secs:
            heapq.heappush(free, heapq.heappop(busy)[1])
        row = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (stop_secs, row))
        spans.append(_Span(run, row, start_secs, stop_secs))
    return spans


def _merge_successes(spans: list[_Span]) -> list[_Span]:
    """Join a row's successes for as long as it stays busy. Its other runs are drawn on top of them."""
    idle_secs_max = spans[-1].stop_secs / 100
    growing: dict[int, _Span] = {}
    idle_from: dict[int, float] = {}
    merged = []
    for each in spans:
        if each.start_secs - idle_from.get(each.row, 0) > idle_secs_max:
            growing.pop(each.row, None)
        idle_from[each.row] = each.stop_secs
        if each.run.outcome == 'kept' and (first := growing.setdefault(each.row, each)) is not each:
            first.stop_secs = each.stop_secs
            first.runs += 1
        else:
            merged.append(each)
    return merged


def _bar(span: _Span, end_secs: float) -> Bar:
    run, style, secs = span.run, style_of(span.run), span.stop_secs - span.start_secs
    is_one = span.runs == 1
    label = f'{run.name}, {run.label}' if is_one else f'{span.runs:,} runs'
    return Bar(
        row=span.row,
        left=round(100 * span.start_secs / end_secs, 3),
        width=round(100 * secs / end_secs, 3),
        style=style,
        label=label,
        title=f'{label}: {style.words.lower()}, {duration(secs)}',
        run_id=run.run_id if is_one else None,
    )
