"""Tell a leak from warm-up, sawtooth, a step and a restart, given memory against items finished.

The later part of each curve is fitted with a line plus a warm-up of many possible shapes. The best fit gives the
growth. Every fit that is about as good gives a bound on it, and the bounds decide whether there is a verdict.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import pairwise
from operator import attrgetter, mul
from statistics import median
from typing import Literal, NamedTuple

Verdict = Literal['stable', 'watch', 'leak', 'unknown']

WATCH_SHARE = 0.4
"""The share of the leak threshold from which growth deserves a look."""

_LATE, _LATER = 0.15, 0.3  # Where fits begin, as shares of the longest curve: no simple shape describes a start-up.
_LIVES_MAX = 40
_TROUGHS_MAX = 32  # Closer samples add little, since they share a tooth of the sawtooth.
_WARM_UP_ITEMS_MAX = 1000
_WARM_UP_MB_MAX = 300  # For a warm-up slow enough to look like a line. A quick one can be a whole browser.
_SHORT_ITEMS_MIN = 500
_STRAIGHT_SHARE = 0.8
_LINEAR_WARM_UP_SHARE = 0.8
_DISSENTERS_MAX, _DISSENT_SHARE = 12, 0.2
_NOISE_MB_MIN = 1.0
_HIDDEN_MB_MAX = 10  # A leak can fill this much of a heap's free space before it shows.
_JUMP_MB_MIN = 25
_RESTART_FALL_SHARE = 0.2
_STEP_SUSPECTED, _STEP_CERTAIN = 5.0, 16.0  # F statistics.


class Point(NamedTuple):
    """One memory sample: the process's age, the items it had finished, and its memory in MiB."""

    secs: float
    items: float
    mb: float


Curve = Sequence[Point]


@dataclass(frozen=True)
class Finding:
    """What some curves say about a worker. The figures are `None` when the verdict is `unknown`."""

    verdict: Verdict
    growth_mb_per_1k: float | None
    base_mb: float | None
    """The fitted line's memory at 0 items, at the level of the sawtooth's peaks."""
    reason: str

    def items_until(self, limit_mb: float) -> int | None:
        """After how many items a growing worker hits the limit; `None` unless the verdict is `watch` or `leak`."""
        if self.verdict not in ('watch', 'leak') or not self.growth_mb_per_1k or self.base_mb is None:
            return None
        return max(0, int((limit_mb - self.base_mb) / self.growth_mb_per_1k * 1000))


class _Growth(NamedTuple):
    """In MB per 1,000 items."""

    least: float
    likely: float
    most: float


class _WarmUpFit(NamedTuple):
    """The least-squares fit of a line plus one shape of warm-up."""

    error: float
    mb: float
    """The size of the warm-up: `ideal_mb`, held between 0 and `mb_max`."""
    ideal_mb: float
    mb_max: float
    lean: float
    """The slope that each MB of the warm-up takes from the line."""
    bend: float
    """How far the shape is from a line, and so how sharply the error rises away from `ideal_mb`."""

    def sizes_mb(self, error_max: float) -> list[float]:
        """The smallest and the largest warm-up of this shape within an error, if there is any."""
        if self.error > error_max:
            return []
        play = math.sqrt((error_max - self.error) / self.bend + (self.mb - self.ideal_mb) ** 2)
        return [max(self.ideal_mb - play, 0), min(self.ideal_mb + play, self.mb_max)]


def assess_job(ended: Sequence[Curve], live: Sequence[Curve], threshold_mb_per_1k: float) -> Finding:
    """Judge a job by all its runs, or by those that leak if they are not rare: only some pages may leak."""
    curves = nlargest(_LIVES_MAX, filter(None, [*ended, *live]), key=lambda curve: curve[-1].items)
    finding = assess(curves, threshold_mb_per_1k)
    if finding.verdict == 'leak' or len(curves) < 2:
        return finding
    long = [curve for curve in curves[:_DISSENTERS_MAX] if curve[-1].items >= curves[0][-1].items / 2]
    leaking = [curve for curve in long if assess([curve], threshold_mb_per_1k).verdict == 'leak']
    if (
        len(leaking) >= _DISSENT_SHARE * len(long)
        and (theirs := assess(leaking, threshold_mb_per_1k)).verdict == 'leak'
    ):
        return theirs
    if (
        finding.verdict == 'unknown'
        and sum(curve in long for curve in ended) > 1
        and long[0][-1].items >= _SHORT_ITEMS_MIN
    ):
        return assess(ended, threshold_mb_per_1k, is_all=True)
    return finding


def assess(curves: Sequence[Curve], threshold_mb_per_1k: float, *, is_all: bool = False) -> Finding:
    """Judge one worker from the curves of any number of its processes.

    With `is_all`, no longer run is to be expected. A rise that is still straight when the runs end then counts as
    growth, although a warm-up that outlasts them would look the same.
    """
    lives = [life for curve in curves for life in _lives(_without_shutdown(curve))]
    lives = nlargest(_LIVES_MAX, lives, key=lambda life: life[-1].items)
    reach = max((life[-1].items for life in lives if len(life) > 2), default=0)
    growth = _growth(lives, reach, reach * _LINEAR_WARM_UP_SHARE if is_all else math.inf)
    if growth is None:
        return Finding('unknown', None, None, 'There are too few memory samples to judge.')

    rate, watch_from = max(growth.likely, 0.0), threshold_mb_per_1k * WATCH_SHARE
    proof = 0.0
    if is_all:  # The shorter the runs, the straighter the rise must be.
        proof = max(watch_from, rate * _STRAIGHT_SHARE if reach < _WARM_UP_ITEMS_MAX else 0)
    grows = f'Memory grows by {rate:,.0f} MB per 1,000 items'
    verdict: Verdict
    if rate >= threshold_mb_per_1k and growth.least > proof:
        verdict, reason = 'leak', f'{grows} after warming up, and {threshold_mb_per_1k:g} or more is a leak.'
    elif rate >= watch_from and growth.least > proof:
        verdict, reason = 'watch', f'{grows} after warming up, which is short of a leak but deserves a look.'
    elif rate < watch_from and max(growth.most, _HIDDEN_MB_MAX / reach * 1000) < threshold_mb_per_1k:
        verdict, reason = 'stable', f'Memory grows by less than {watch_from:g} MB per 1,000 items after warming up.'
    else:
        reason = f'{grows} so far, but {reach:,.0f} items in a run are too few to tell a leak from warm-up or noise.'
        return Finding('unknown', None, None, reason)

    levels = sorted(point.mb - rate * point.items / 1000 for life in _from(lives, reach * _LATE) for point in life)
    return Finding(verdict, round(rate, 2), round(levels[int(len(levels) * 0.95)], 1), reason)


def thin(curve: Curve, most: int) -> list[Point]:
    """At most `most` points of a curve, in order: its ends, its peak, and troughs spread evenly over its time."""
    if len(curve) <= most:
        return list(curve)
    kept = [curve[-1], curve[0], max(curve, key=attrgetter('mb'))][:most]
    slots, span = most - len(kept), curve[-1].secs - curve[0].secs or 1
    lowest: dict[int, Point] = {}
    for point in sorted(curve[1:-1], key=attrgetter('mb')) if slots else ():
        lowest.setdefault(int((point.secs - curve[0].secs) / span * slots) % slots, point)
    return sorted({*kept, *lowest.values()})


def _without_shutdown(curve: Curve) -> list[Point]:
    """A process frees its memory after its last item, and a finished run reports 0."""
    points = [point for point in curve if point.mb > 0]
    end = points[-1].items * 0.99 if points else 0
    working_mb = next((point.mb for point in reversed(points) if point.items < end), 0)
    while points and points[-1].items >= end and points[-1].mb < working_mb * 0.95:
        points.pop()
    return points


def _lives(points: list[Point]) -> Iterator[list[Point]]:
    """Split a curve where its process restarted, and count each part's items from its own beginning.

    A restart shows as a count that goes back, or as a deep fall that, unlike a garbage collection, has no equal.
    """
    falls = [before.mb - after.mb for before, after in pairwise(points)]
    usual_fall = max(0, sorted(falls)[-2]) if len(falls) > 1 else 0
    life: list[Point] = []
    origin = 0.0
    for before, point in pairwise(points[:1] + points):
        recounted = point.items < before.items / 2
        if recounted or before.mb - point.mb > max(before.mb * _RESTART_FALL_SHARE, usual_fall * 1.5):
            if life:
                yield life
            life, origin = [], 0 if recounted else point.items
        if point.items > origin:
            life.append(Point(point.secs, point.items - origin, point.mb))
    if life:
        yield life


def _growth(lives: Sequence[Curve], reach: float, filled_by: float) -> _Growth | None:
    late = _from(lives, reach * _LATE)
    if all(len(life) < 3 for life in late):  # Two samples cannot tell a slope from a step.
        return None
    steps = _steps(late)
    plain, wary = (
        _fit(_cut(steps, _STEP_CERTAIN), reach, filled_by),
        _fit(_cut(steps, _STEP_SUSPECTED), reach, filled_by),
    )
    if plain is None or wary is None:
        return None
    # One tooth of the sawtooth can hide the bend of a warm-up, but hardly in both stretches.
    later = _fit(_cut(_steps(_from(lives, reach * _LATER)), _STEP_CERTAIN), reach, filled_by) or plain
    likely, least = (plain.likely + later.likely) / 2, min(plain.least, wary.least)
    if reach < min(
        _WARM_UP_ITEMS_MAX * 1.25, filled_by
    ):  # Whatever its shape, a modest rise so early may be all warm-up.
        modest_mb = max(_WARM_UP_MB_MAX, 0.75 * median(life[0].mb for life in late))
        least = min(least, likely - modest_mb / (reach * (1 - _LATE)) * 1000)
    return _Growth(least, likely, min(plain.most, later.most))


def _from(lives: Sequence[Curve], items: float) -> list[Curve]:
    """Each life from this item count on, if that leaves enough for a slope."""
    return [rest for life in lives if len(rest := [point for point in life if point.items >= items]) > 1]


def _troughs(life: Curve) -> list[Point]:
    size = math.ceil(len(life) / _TROUGHS_MAX)
    return [min(life[start : start + size], key=attrgetter('mb')) for start in range(0, len(life), size)]


def _steps(curves: Sequence[Curve]) -> list[tuple[Curve, int, float]]:
    """Each life with the index of its likeliest step up, and the evidence for that step.

    A life too short to show a step by itself is compared with the usual rise between samples in all of them.
    """
    lives = [_troughs(curve) for curve in curves]
    rises = [[(b.items - a.items, b.mb - a.mb) for a, b in pairwise(life)] for life in lives]
    slope = median([mb / items for life in rises for items, mb in life if items > 0] or [0])
    jumps = [[mb - slope * items for items, mb in life] for life in rises]
    plain_jump = max(_JUMP_MB_MIN, 5 * median([abs(jump) for life in jumps for jump in life] or [0]))
    return [
        (life, jump.index(max(jump)) + 1, math.inf) if max(jump) > plain_jump else (life, *_step(life))
        for life, jump in zip(lives, jumps, strict=True)
    ]


def _step(life: Curve) -> tuple[int, float]:
    """Where one step up would best improve a line through the points, and the F statistic of that step."""
    count = len(life)
    items, mbs = _centred([[point.items for point in life]]), _centred([[point.mb for point in life]])
    spread = _dot(items, items) or 1
    slope = _dot(items, mbs) / spread
    errors = [mb - slope * item for item, mb in zip(items, mbs, strict=True)]
    best, best_gain, items_after, errors_after = 0, 0.0, 0.0, 0.0
    for index in range(count - 1, 0, -1):
        items_after += items[index]
        errors_after += errors[index]
        weight = index * (count - index) / count - items_after**2 / spread
        if errors_after > 0 and weight > 1e-9 and errors_after**2 / weight > best_gain:
            best, best_gain = index, errors_after**2 / weight
    noise_min = max(_NOISE_MB_MIN, 0.1 * (life[-1].mb - life[0].mb) / count)  # Item counts are not exact.
    return best, best_gain / max((_dot(errors, errors) - best_gain) / max(count - 3, 1), noise_min**2)


def _cut(steps: Sequence[tuple[Curve, int, float]], evidence_min: float) -> list[Curve]:
    """The stretches on either side of each step with enough evidence."""
    parts: list[Curve] = []
    for life, index, evidence in steps:
        parts += [life[:index], life[index:]] if evidence >= evidence_min else [life]
    return [part for part in parts if len(part) > 1]


def _fit(parts: Sequence[Curve], reach: float, filled_by: float) -> _Growth | None:
    """Fit one slope and one warm-up to all parts, each at a level of its own."""
    part_items = [[point.items for point in part] for part in parts]
    items, mbs = _centred(part_items), _centred([[point.mb for point in part] for part in parts])
    spread, freedom = _dot(items, items), len(items) - len(parts) - 1
    if freedom < 1 or spread < 1:
        return None
    slope = _dot(items, mbs) / spread
    line_error = _dot(mbs, mbs) - slope**2 * spread

    fits: list[_WarmUpFit] = []
    for shape, mb_max in _warm_ups(part_items, reach, filled_by):
        lean = _dot(shape, items) / spread
        bend = max(_dot(shape, shape) - lean**2 * spread, 1e-9)
        ideal_mb = (_dot(shape, mbs) - lean * slope * spread) / bend
        mb = min(max(ideal_mb, 0), mb_max)
        fits.append(_WarmUpFit(line_error - bend * mb * (2 * ideal_mb - mb), mb, ideal_mb, mb_max, lean, bend))

    best = min(fits)
    variance = max(best.error / max(freedom - 1, 1), _NOISE_MB_MIN**2)
    variance *= max(1, freedom / _TROUGHS_MAX)  # Runs of one worker repeat each other's teeth.
    tolerance = variance * (4 + 20 / freedom)  # Two standard errors, and more when the samples are few.
    likely = slope if line_error <= best.error + variance else slope - best.mb * best.lean
    slopes = [slope - mb * fit.lean for fit in fits for mb in fit.sizes_mb(best.error + tolerance)]
    margin = math.sqrt(tolerance / spread)
    return _Growth((min(slopes) - margin) * 1000, likely * 1000, (max(slopes) + margin) * 1000)


def _warm_ups(part_items: list[list[float]], reach: float, filled_by: float) -> Iterator[tuple[list[float], float]]:
    """Shapes that rise from 0 to 1, at the given item counts, each with the most MB that it may stand for."""
    longest = max(_WARM_UP_ITEMS_MAX, reach / 2)
    for share in (0.25, 0.4, 0.55, 0.7, 0.85, 1):
        length = min(reach, longest, filled_by) * share  # A cache fills evenly, then stops.
        yield _centred([[min(item / length, 1) for item in part] for part in part_items]), _WARM_UP_MB_MAX
    for share in (0.03, 0.06, 0.12, 0.2, 0.3, 0.45):
        length = longest * share  # A heap settles ever more slowly.
        mb_max = _WARM_UP_MB_MAX * max(1, 300 / length)
        yield _centred([[-math.exp(-item / length) for item in part] for part in part_items]), mb_max


def _centred(groups: list[list[float]]) -> list[float]:
    """All values in one list, each less the mean of its group."""
    return [value - mean for group in groups for mean in [sum(group) / len(group)] for value in group]


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return sum(map(mul, left, right), 0.0)
