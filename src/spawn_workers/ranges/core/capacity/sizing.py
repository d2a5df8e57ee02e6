"""Decides how large a range should be."""

import math

from ..observations import Limits, WorkerCapabilities
from ..rules import Rules
from ..work import Load, Range
from .speed import SpeedEstimator, fill_level

RUN_SECS_MAX = 5400
"""The longest that a run should last, so that rows reach the output as the job goes and a crash loses little."""
LIMIT_SHARE = 0.6
"""A range is sized to take this share of its time limit."""
ASSUMED_ITEM_SECS = 2
"""The time assumed for an item before any has been measured, where a run that is too long cannot be stopped."""
UNTIMED_ITEMS_MIN = 8
START_FEE_SHARE = 0.04
"""A start fee should be at most this share of a range's cost."""


def even_range_count(total: int, rules: Rules) -> int:
    most_items = min(filter(None, (rules.batch_size, rules.max_items, total)))
    return max(min(rules.worker_count, max(1, total // rules.min_items)), math.ceil(total / most_items))


class RangeSizer:
    """Sizes ranges so that all slots end together, within every limit that a run has."""

    def __init__(
        self, load: Load, limits: Limits, capabilities: WorkerCapabilities, rules: Rules, speed: SpeedEstimator
    ) -> None:
        self._load, self._limits, self._rules = load, limits, rules
        self._capabilities, self._speed = capabilities, speed
        self._items_in_memory: int | None = None
        """How many items a run may get, if the worker asks for memory by its items and the account has refused some."""

    @property
    def keeps_finished_items(self) -> bool:
        return self._capabilities.keeps_finished_items(keep_partial_runs=self._rules.keep_partial_runs)

    def most_items(self, now: float) -> int:
        """Return the cap on a run's items: the least that the settings, time, memory and a page limit allow."""
        rules, limits = self._rules, self._limits
        known = (
            rules.batch_size,
            rules.max_items,
            limits.items_per_life,
            limits.items_per_run,
            self._items_in_memory,
            self._items_in_time(now),
        )
        return 1 if rules.empty_dataset else min(filter(None, known), default=self._load.total)

    def on_limit(self, range_: Range, items_done: int | None) -> bool:
        """Learn from a run that stopped at a limit. Return whether a shorter range can be run."""
        limits, items = self._limits, min(range_.size // 2 if items_done is None else items_done, range_.size - 1)
        if items >= self._rules.min_items:
            limits.items_per_run = min(items, limits.items_per_run or items)
        return items >= self._rules.min_items

    def on_no_memory(self, range_: Range) -> bool:
        """Learn from a range that asked for more memory than there is. Return whether a shorter one can be tried."""
        items = max(range_.size // 2, self._rules.min_items)
        self._items_in_memory = min(items, self._items_in_memory or items)
        return items < range_.size

    def on_spare_memory(self, range_: Range) -> None:
        """Let ranges grow again once twice a run's memory is free: other runs may have held it before."""
        if self._items_in_memory:
            self._items_in_memory = max(self._items_in_memory, 2 * range_.size)

    def limit_secs(self, began_at: float) -> float:
        """Return how long a run may last. The job's own end is no limit for a run whose rows would be kept."""
        rules = self._rules
        job_secs = rules.stop_at and not self.keeps_finished_items and max(rules.stop_at - began_at, 1)
        return min(filter(None, (RUN_SECS_MAX, rules.worker_timeout_secs, job_secs)))

    def share(self, slots: int) -> int:
        """Return the range size at which all slots end together. One run for each slot pays the fewest start-ups."""
        loads = [float(range_.size - attempt.items_done) for range_, attempt in self._load.running()]
        return math.ceil(max(fill_level(loads, self._load.items_queued, slots), self.least_items()))

    def least_items(self) -> float:
        """Return the fewest items that are worth a run's start-up and its start fee."""
        item_secs = self._speed.usual_item_secs()
        return max(self._fee_items(), self._speed.run_cost_secs / item_secs if item_secs else 1, self._rules.min_items)

    def _items_in_time(self, now: float) -> int | None:
        if not self._rules.balanced:
            return None
        limit_secs = self.limit_secs(now)
        if item_secs := self._speed.usual_item_secs():
            working_secs = max(limit_secs - self._speed.run_cost_secs, limit_secs / 10)
            return max(1, int(LIMIT_SHARE * working_secs / item_secs))
        untimed = max(UNTIMED_ITEMS_MIN, self._fee_items(), int(limit_secs / ASSUMED_ITEM_SECS))
        return None if self._rules.exactly_once else untimed

    def _fee_items(self) -> int:
        """Return the fewest items that are worth a start fee."""
        pricing = self._rules.pricing
        return math.ceil(pricing.start_usd / pricing.row_usd / START_FEE_SHARE) if pricing.row_usd else 1
