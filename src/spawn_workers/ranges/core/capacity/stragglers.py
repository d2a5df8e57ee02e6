"""Stops runs that stall, would last too long, or are so slow that new runs would finish their items sooner."""

import heapq

from ..rules import Rules
from ..work import Attempt, Load, Range
from .sizing import RangeSizer
from .speed import SpeedEstimator, fill_level

MARGIN = 1.3
"""A slow run is stopped only if new runs are expected to be this many times quicker."""
RESTARTS_MAX = {False: 2, True: 4}
"""The most restarts of a slow range, by whether its rows can be kept."""
RUNS_REVIEWED = 8
PATIENCE_SHARES = {False: 0.02, True: 0.8}
"""The share of its time limit after which a run that looks too long is stopped, by whether its rows can be kept."""


class StragglerPolicy:
    """Reviews the live runs, and marks those that should be aborted."""

    def __init__(self, load: Load, rules: Rules, speed: SpeedEstimator, sizing: RangeSizer) -> None:
        self._load, self._rules, self._speed, self._sizing = load, rules, speed, sizing

    def review(self, slots: int, now: float) -> None:
        rules, speed = self._rules, self._speed
        live = [pair for pair in self._load.running() if pair[1].run_id and not pair[1].abort]
        # Where a second run would double rows, as with shared output, the first is left running.
        for range_, attempt in live:
            if rules.may_rerun and speed.has_stalled(range_, attempt):
                attempt.abort = 'stalled'
        if not (rules.balanced and rules.exactly_once and (item_secs := speed.usual_item_secs())):
            return
        ends = [(speed.remaining_secs(*pair, item_secs, now), *pair) for pair in live if not pair[1].abort]
        for secs, range_, attempt in ends:
            if self._is_too_long(range_, attempt, secs, now):
                attempt.abort = 'long'
        # Time is bought with start-ups and discarded work, which is too costly under a budget or a price per result.
        # Under a limit for each host, the hosts set the pace.
        is_limited = rules.partition_stops or rules.max_requests_per_minute_per_host
        if not (rules.max_cost_usd or rules.pricing.per_result or is_limited):
            self._speed_up(ends, slots, item_secs)

    def _is_too_long(self, range_: Range, attempt: Attempt, remaining_secs: float, now: float) -> bool:
        patience, age_secs = PATIENCE_SHARES[self._sizing.keeps_finished_items], now - attempt.began_at
        limit_secs = self._sizing.limit_secs(attempt.began_at)
        item_secs = self._speed.item_secs(attempt)
        return (
            item_secs is not None
            and range_.size > 2 * self._rules.min_items
            and age_secs > patience * limit_secs
            and age_secs + min(remaining_secs, (range_.size - attempt.items_done) * item_secs) > limit_secs
        )

    def _speed_up(self, ends: list[tuple[float, Range, Attempt]], slots: int, item_secs: float) -> None:
        """Stop the runs that would end last, if new runs would finish their items well sooner."""
        load, cost_secs = self._load, self._speed.run_cost_secs
        extra_parts = sum(attempt.parts - 1 for _, attempt in load.running() if attempt.abort == 'slow')
        idle = 0 if load.items_waiting else max(0, slots - load.range_count - extra_parts)
        restarts_max = RESTARTS_MAX[self._sizing.keeps_finished_items]
        for remaining_secs, range_, attempt in heapq.nlargest(RUNS_REVIEWED, ends, key=lambda end: end[0]):
            is_ordinary = range_.role == 'work' and not attempt.is_throttled
            if attempt.abort or not is_ordinary or range_.restarts_for_speed >= restarts_max:
                continue
            if not (work_secs := self._fresh_work_secs(range_, attempt, item_secs)):
                continue
            others = [secs for secs, other, _ in ends if other is not range_]
            part_secs = max(fill_level(others, work_secs, slots), sum(others) / slots, cost_secs)
            parts = max(1, min(1 + idle, round(work_secs / part_secs)))
            if remaining_secs > MARGIN * (cost_secs + work_secs / parts) + cost_secs:
                attempt.abort, attempt.parts = 'slow', parts
                idle -= parts - 1

    def _fresh_work_secs(self, range_: Range, attempt: Attempt, usual_item_secs: float) -> float | None:
        """Return how long a new run would need for this run's unfinished items, or None if it is too early to say."""
        speed, items_left = self._speed, range_.size - attempt.items_done
        recent_secs = speed.recent_item_secs(attempt)
        if speed.silent_secs(range_, attempt, recent_secs or usual_item_secs):
            # A slow page looks like a hung machine. With little work behind it, or a second time, it is left to stall.
            item_secs = min(usual_item_secs, recent_secs or usual_item_secs)
            if range_.restarts_for_speed or items_left * item_secs < speed.run_cost_secs:
                return None
        elif recent_secs:
            item_secs = recent_secs / speed.slowness(range_, attempt)
        else:
            return None
        return item_secs * (items_left if self._sizing.keeps_finished_items else range_.size)
