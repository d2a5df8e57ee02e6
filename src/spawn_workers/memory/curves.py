"""Memory curves: thin them for storage, and split them at restarts and at one-off steps."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from statistics import median
from typing import NamedTuple

_SHUTDOWN_FROM_SHARE = 0.99  # Of a run's items.
_SHUTDOWN_FALL_SHARE = 0.05
_RESTART_FALL_SHARE = 0.2
_OUTLIER_TIMES = 1.5  # A restart or a step is this many times the next largest fall or jump.
_TROUGHS_MAX = 32  # Closer samples add little, since they share a tooth of the sawtooth.
_STEP_MB_MIN = 20
_STEP_JUMP_TIMES = 4  # A step is at least this many times the median jump between two samples.


class Point(NamedTuple):
    """One memory sample: the process's age, the items it had finished, and its memory in MiB."""

    secs: float
    items: float
    mb: float


Curve = Sequence[Point]


def thin(curve: Curve, most: int) -> list[Point]:
    """Keep at most `most` points of a curve, in order: its ends, its peak, and troughs spread evenly over its time."""
    if len(curve) <= most:
        return list(curve)
    kept = [curve[-1], curve[0], max(curve, key=attrgetter('mb'))][:most]
    slots, span = most - len(kept), curve[-1].secs - curve[0].secs or 1
    lowest: dict[int, Point] = {}
    for point in sorted(curve[1:-1], key=attrgetter('mb')) if slots else ():
        lowest.setdefault(int((point.secs - curve[0].secs) / span * slots) % slots, point)
    return sorted({*kept, *lowest.values()})


def split_at_restarts(curve: Curve) -> Iterator[Curve]:
    """Split a run's curve into one curve for each process that it had, each with its items counted from 0.

    A restart shows as a count that goes back, or as one fall in memory that is much deeper than any other. Garbage
    collection gives many falls of similar depth.
    """
    points = _without_shutdown(curve)
    previous = points[:1] + points
    # A fall counts from the lower of the two samples before it, so that the end of a spike is not a fall.
    falls = [min(a.mb, b.mb) - point.mb for a, b, point in zip(points[:1] + previous, previous, points, strict=False)]
    usual_fall = max(0, sorted(falls)[-2]) if len(falls) > 1 else 0
    process: list[Point] = []
    origin = 0.0
    for before, point, fall in zip(previous, points, falls, strict=False):
        count_was_reset = point.items < before.items / 2
        if count_was_reset or fall > max(before.mb * _RESTART_FALL_SHARE, usual_fall * _OUTLIER_TIMES):
            if process:
                yield process
            process, origin = [], 0 if count_was_reset else point.items
        if point.items > origin:
            process.append(Point(point.secs, point.items - origin, point.mb))
    if process:
        yield process


def split_at_steps(processes: Sequence[Curve]) -> list[Curve]:
    """Reduce each curve to its troughs, and split it where one jump up stands out, as when a browser opens."""
    processes = [_troughs(process) for process in processes if len(process) > 1]
    rises = [[(b.items - a.items, b.mb - a.mb) for a, b in pairwise(process)] for process in processes]
    usual_slope = median([mb / items for process in rises for items, mb in process if items > 0] or [0])
    jumps = [[mb - usual_slope * items for items, mb in process] for process in rises]
    step_mb = max(_STEP_MB_MIN, _STEP_JUMP_TIMES * median([abs(jump) for process in jumps for jump in process] or [0]))
    parts: list[Curve] = []
    for process, process_jumps in zip(processes, jumps, strict=True):
        next_largest = sorted([0, *map(abs, process_jumps)])[-2]
        is_step = max(process_jumps) > max(step_mb, next_largest * _OUTLIER_TIMES)
        cut = process_jumps.index(max(process_jumps)) + 1 if is_step else 0
        parts += [process[:cut], process[cut:]]
    return [part for part in parts if len(part) > 1]


def _without_shutdown(curve: Curve) -> list[Point]:
    """Drop the samples of a process that frees its memory after its last item, and of a run that has ended."""
    points = [point for point in curve if point.mb > 0]
    end = points[-1].items * _SHUTDOWN_FROM_SHARE if points else 0
    working_mb = next((point.mb for point in reversed(points) if point.items < end), 0)
    while points and points[-1].items >= end and points[-1].mb < working_mb * (1 - _SHUTDOWN_FALL_SHARE):
        points.pop()
    return points


def _troughs(process: Curve) -> Curve:
    """Return the lowest sample of each short chunk, which leaves out garbage that is waiting to be collected."""
    size = math.ceil(len(process) / _TROUGHS_MAX)
    return [min(process[start : start + size], key=attrgetter('mb')) for start in range(0, len(process), size)]
