"""Lays the runs out in time, in as few lanes as will hold them."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..api.runs import Json
from ..core.words import duration
from .page_axes import Tick, time_ticks
from .page_runs import LOOKS, URGENCY, Look, outcome_of, span_of

BARS_MAX = 3000
_LANE_PX = 30
_HEIGHT_PX_MAX = 480
_LANE_PX_FOR_TEXT = 18


class Bar(NamedTuple):
    """A run, or several in a row. Its place is in percent of the chart's width."""

    lane: int
    left: float
    width: float
    look: Look
    label: str
    title: str
    run_id: str | None


class Timeline(NamedTuple):
    """Bars come in the order of drawing, with trouble on top."""

    bars: list[Bar]
    ticks: list[Tick]
    lanes: int
    lane_px: float
    has_text: bool
    is_merged: bool
    runs_left_out: int


@dataclass(slots=True)
class _Stretch:
    run: Json
    outcome: str
    lane: int
    start_secs: float
    stop_secs: float
    runs: int = 1


def timeline(runs: Sequence[Json], began_at: float | None, job_secs: float) -> Timeline | None:
    """The chart of `runs`, which are in the order of their starts."""
    if not (timed := [run for run in runs if run.get('beganAt') is not None]):
        return None
    stretches = _pack(timed, min(began_at or timed[0]['beganAt'], timed[0]['beganAt']), job_secs)
    end_secs = max(0.1, *(each.stop_secs for each in stretches))
    lanes = 1 + max(each.lane for each in stretches)
    lane_px = round(min(_LANE_PX, _HEIGHT_PX_MAX / lanes), 3)
    if len(stretches) > BARS_MAX:
        stretches = _merge_successes(stretches)
    shown = sorted(stretches, key=lambda each: (each.runs == 1, URGENCY[each.outcome], each.lane))[:BARS_MAX]
    shown.sort(key=lambda each: -URGENCY[each.outcome])
    return Timeline(
        bars=[_bar(each, end_secs) for each in shown],
        ticks=time_ticks(end_secs),
        lanes=lanes,
        lane_px=lane_px,
        has_text=lane_px >= _LANE_PX_FOR_TEXT,
        is_merged=len(stretches) < len(timed),
        runs_left_out=len(runs) - sum(each.runs for each in shown),
    )


def _pack(runs: Sequence[Json], began_at: float, job_secs: float) -> list[_Stretch]:
    """Give each run the topmost lane that is free at its start."""
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    stretches = []
    for run in runs:
        outcome, start_secs = outcome_of(run), run['beganAt'] - began_at
        stop_secs = max(start_secs + (run.get('secs') or 0), job_secs if outcome == 'running' else 0)
        while busy and busy[0][0] <= start_secs:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lane = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (stop_secs, lane))
        stretches.append(_Stretch(run, outcome, lane, start_secs, stop_secs))
    return stretches


def _merge_successes(stretches: list[_Stretch]) -> list[_Stretch]:
    """Join a lane's successes for as long as it stays busy. Its other runs are drawn on top of them."""
    gap_secs_max = stretches[-1].stop_secs / 100
    growing: dict[int, _Stretch] = {}
    idle_from: dict[int, float] = {}
    merged = []
    for each in stretches:
        if each.start_secs - idle_from.get(each.lane, 0) > gap_secs_max:
            growing.pop(each.lane, None)
        idle_from[each.lane] = each.stop_secs
        if each.outcome == 'kept' and (first := growing.setdefault(each.lane, each)) is not each:
            first.stop_secs = each.stop_secs
            first.runs += 1
        else:
            merged.append(each)
    return merged


def _bar(stretch: _Stretch, end_secs: float) -> Bar:
    run, look, secs = stretch.run, LOOKS[stretch.outcome], stretch.stop_secs - stretch.start_secs
    is_one = stretch.runs == 1
    label = f'Worker {run.get("workerId") or "?"}, {span_of(run)}' if is_one else f'{stretch.runs:,} runs'
    return Bar(
        lane=stretch.lane,
        left=round(100 * stretch.start_secs / end_secs, 3),
        width=round(100 * secs / end_secs, 3),
        look=look,
        label=label,
        title=f'{label}: {look.words.lower()}, {duration(secs)}',
        run_id=run['runId'] if is_one else None,
    )
