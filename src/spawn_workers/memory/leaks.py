"""Decide whether a worker leaks, given its memory against the items that it has finished."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from statistics import median, quantiles
from typing import Literal, NamedTuple

from ..wording.setting_names import setting
from .curves import Curve, Point, split_at_restarts, split_at_steps, thin
from .growth import WARM_UP_MB_MAX, estimate

__all__ = ['WATCH_SHARE', 'Curve', 'Finding', 'LeakSite', 'Point', 'Verdict', 'assess', 'assess_job', 'thin']

Verdict = Literal['stable', 'watch', 'leak', 'unknown']

WATCH_SHARE = 0.4
"""The share of the leak threshold from which growth deserves a look."""

# The odds of growth against none that each verdict needs.
_LEAK_ODDS = 25  # A running worker is assessed again and again, which raises the chance of a false alarm.
_ENDED_LEAK_ODDS = 7
_WATCH_ODDS = 2
_STABLE_ODDS_MAX = 1 / 40

_CURVES_MAX = 40
_START_UP_ITEMS = 100
"""Over fewer items every worker grows a little, so only a steep rise says anything."""
_SAMPLES_MIN = 3  # Two cannot tell a slope from a step.
_START_UP_SHARE = 0.08  # Of the longest run. No simple shape describes a start-up, so it is left out.
_SHORT_RUN_ITEMS = 450  # In fewer items, a rise of the size of a warm-up is no proof of a leak, however straight it is.
_HIDDEN_MB_MAX = 20  # A leak can fill this much of a heap's free space before it shows.
_STEADY_RISE_MB = 40  # A steady rise of this size is reported, whatever the odds.
_VERDICT_ITEMS = 2000  # Runs of this length usually get a verdict.
_RUNS_ASSESSED_ALONE_MAX = 12
_LEAKING_RUNS_SHARE = 0.2


class LeakSite(NamedTuple):
    """A line of the user's code that keeps memory."""

    file: str
    line: int
    kb_per_item: float


@dataclass(frozen=True)
class Finding:
    """What some curves say about a worker. The figures are `None` when the verdict is `unknown`."""

    verdict: Verdict
    growth_mb_per_1k: float | None
    base_mb: float | None
    """The fitted line's memory at 0 items, at the level of the sawtooth's peaks."""
    reason: str
    sites: tuple[LeakSite, ...] = ()
    causes: tuple[str, ...] = ()
    """A sentence for each line or process that keeps memory, the largest first."""

    def items_until(self, limit_mb: float) -> int | None:
        """Return after how many items the worker hits the limit, or `None` unless the verdict is `watch` or `leak`."""
        if self.verdict not in ('watch', 'leak') or not self.growth_mb_per_1k or self.base_mb is None:
            return None
        return max(0, int((limit_mb - self.base_mb) / self.growth_mb_per_1k * 1000))


def assess(curves: Sequence[Curve], threshold_mb_per_1k: float) -> Finding:
    """Assess one worker from the curves of any number of its processes."""
    return _assess(curves, threshold_mb_per_1k, _LEAK_ODDS)


def assess_job(ended: Sequence[Curve], live: Sequence[Curve], threshold_mb_per_1k: float) -> Finding:
    """Assess a job by all its runs together.

    Only some pages may leak, so the job also leaks if enough of its longest runs do when they are assessed alone.
    """
    curves = nlargest(_CURVES_MAX, filter(None, [*ended, *live]), key=lambda curve: curve[-1].items)
    long_runs = [curve for curve in curves[:_RUNS_ASSESSED_ALONE_MAX] if curve[-1].items >= curves[0][-1].items / 2]
    leak_odds = _ENDED_LEAK_ODDS if any(curve in ended for curve in long_runs) else _LEAK_ODDS
    finding = _assess(curves, threshold_mb_per_1k, leak_odds)
    if finding.verdict == 'leak' or len(curves) < 2:
        return finding
    leaking = [curve for curve in long_runs if assess([curve], threshold_mb_per_1k).verdict == 'leak']
    if len(leaking) < _LEAKING_RUNS_SHARE * len(long_runs):
        return finding
    of_leaking_runs = assess(leaking, threshold_mb_per_1k)
    return of_leaking_runs if of_leaking_runs.verdict == 'leak' else finding


def _assess(curves: Sequence[Curve], threshold: float, leak_odds: float) -> Finding:
    processes = [process for curve in curves for process in split_at_restarts(curve)]
    processes = nlargest(_CURVES_MAX, processes, key=lambda process: process[-1].items)
    longest_items = max((process[-1].items for process in processes if len(process) >= _SAMPLES_MIN), default=0)
    processes = [
        rest
        for process in processes
        if (rest := [point for point in process if point.items >= longest_items * _START_UP_SHARE])
    ]
    if not longest_items or not (growth := estimate(split_at_steps(processes), longest_items, threshold)):
        reason = (
            'There are too few memory samples with a known count of items. For a verdict, a run has to last for '
            "several samples, and show its progress in rows or in Crawlee's status message."
        )
        return Finding('unknown', None, None, reason)

    rate, watch_from = growth.rate, threshold * WATCH_SHARE
    warm_up_mb = max(WARM_UP_MB_MAX, median(process[0].mb for process in processes))
    rise_mb = rate * longest_items / 1000
    may_be_warm_up = longest_items < _SHORT_RUN_ITEMS and rise_mb < warm_up_mb
    is_start_up = longest_items < _START_UP_ITEMS and rise_mb < _STEADY_RISE_MB
    may_hide_leak = threshold * longest_items / 1000 <= _HIDDEN_MB_MAX

    verdict: Verdict
    if rate >= threshold and growth.odds_of(threshold) >= leak_odds and not may_be_warm_up:
        verdict = 'leak'
    elif rate >= watch_from and growth.odds_of(watch_from) >= _WATCH_ODDS and not is_start_up:
        verdict = 'watch'
    elif rate < watch_from and growth.odds_of(threshold) <= _STABLE_ODDS_MAX and not may_hide_leak:
        verdict = 'stable'
    elif growth.steady_rate >= max(threshold, _STEADY_RISE_MB / longest_items * 1000):
        verdict, rate = 'watch', growth.steady_rate
    else:
        reason = (
            f'Runs of up to {longest_items:,.0f} items cannot tell a leak from warm-up or noise. '
            f'Runs of about {max(_VERDICT_ITEMS, round(2 * longest_items, -3)):,.0f} should, if they fit in memory: '
            f'use a longer list, fewer workers or, for an Actor or a script, a larger {setting("batchSize")}.'
        )
        return Finding('unknown', None, None, reason)

    grows = f'Memory grows by {rate:,.0f} MB per 1,000 items'
    if verdict == 'stable':
        reason = f'Memory grows by less than {watch_from:g} MB per 1,000 items after warming up.'
    elif verdict == 'leak':
        reason = f'{grows} after warming up, and {threshold:g} or more is a leak.'
    elif rate >= threshold:
        reason = f'{grows}, and the runs are too short to tell whether that is a leak or a warm-up.'
    else:
        reason = f'{grows} after warming up, which is below the leak threshold, but worth watching.'
    levels = [point.mb - rate * point.items / 1000 for process in processes for point in process]
    return Finding(verdict, round(rate, 2), round(quantiles(levels, n=20, method='inclusive')[-1], 1), reason)
