"""Responds to a run that ran out of memory, with more memory or with shorter ranges."""

import math

from ..evidence import Ending
from ..observations import Limits
from ..rules import Rules
from ..work import Attempt, Range

LIFE_SHARE = 0.7
"""After a leak has killed a run, ranges get this share of the items that it had finished."""
FORECAST_SHARE = 0.8
"""Ranges get this share of the items after which a leak is expected to kill a run."""
LEAK_ITEMS_MIN = 100
"""A run that dies sooner is better helped by more memory than by a start-up every few items."""
RANGE_ITEMS_MIN = 3
SAME_LIFE_FACTOR = 1.25
"""Runs that die within this factor of each other's items die of the same leak."""


class MemoryPolicy:
    """Learns, once for the job, how much memory a run needs and how many items it survives."""

    def __init__(self, limits: Limits, rules: Rules) -> None:
        self._limits, self._rules = limits, rules
        self._usual_mbytes = rules.memory_mbytes
        """What a run gets if it asks for nothing."""

    def raised_mbytes(self, range_: Range | None = None) -> int | None:
        """Return the memory to ask for, or None to leave it to the settings and the worker."""
        raised = max(self._limits.memory_mbytes, range_.memory_mbytes if range_ else 0)
        return raised if raised > (0 if self._rules.sets_own_memory else self._usual_mbytes) else None

    def expected_mbytes(self, range_: Range | None = None) -> int:
        return self.raised_mbytes(range_) or self._usual_mbytes

    def on_start(self, attempt: Attempt, memory_mbytes: int) -> None:
        if attempt.raised_mbytes is None:
            self._usual_mbytes = memory_mbytes
        elif memory_mbytes < attempt.raised_mbytes:
            self._limits.memory_ceiling_mbytes = memory_mbytes
        attempt.memory_mbytes = memory_mbytes

    def on_survival(self, attempt: Attempt, items: int) -> None:
        limits = self._limits
        if attempt.raised_mbytes in (None, limits.memory_mbytes):
            limits.items_survived = max(limits.items_survived, items)

    def on_success(self, range_: Range, attempt: Attempt) -> None:
        self.on_survival(attempt, range_.size)
        if self._limits.items_per_life:
            self._limits.items_per_life = max(self._limits.items_per_life, int(range_.size * LIFE_SHARE))

    def on_leak(self, items_until_limit: int) -> None:
        """Shorten the ranges before a run has to die of a leak."""
        limits = self._limits
        if self._rules.balanced and not limits.items_per_life:
            limits.items_per_life = max(int(items_until_limit * FORECAST_SHARE), limits.items_survived, 1)

    def on_filling(self, range_: Range, attempt: Attempt) -> bool:
        """Handle a live run whose leak has nearly filled its memory. Return whether a new run should take over."""
        limits, done = self._limits, attempt.items_done
        if not max(RANGE_ITEMS_MIN, self._rules.min_items) <= done < FORECAST_SHARE * range_.size:
            return False
        limits.items_per_life = min(done, limits.items_per_life or done)
        return True

    def adjust_after_death(self, range_: Range, attempt: Attempt, ending: Ending, capacity_mbytes: float) -> bool:
        """Give the next try more memory or fewer items. Return False if neither can help."""
        limits, rules, done = self._limits, self._rules, ending.items_done
        if (self.raised_mbytes(range_) or 0) > max(attempt.raised_mbytes or 0, attempt.memory_mbytes):
            return True  # The memory has been raised since this run began.
        doubled = attempt.memory_mbytes * 2
        ceilings = rules.max_worker_memory_mbytes or 0, capacity_mbytes, limits.memory_ceiling_mbytes or math.inf
        may_raise, is_leak = doubled <= min(ceilings), self._is_leak(range_, ending)
        if may_raise and not (is_leak and (done or 0) >= LEAK_ITEMS_MIN):
            all_runs_need_more = is_leak or ending.memory_trend == 'high' or not limits.items_survived
            if all_runs_need_more and not rules.sets_own_memory:
                limits.memory_mbytes, limits.items_per_life = doubled, None
            else:
                range_.memory_mbytes = doubled
            return True
        items = range_.size // 4 if done is None else int(min(done, range_.size - 1) * LIFE_SHARE)
        if not is_leak or items < max(RANGE_ITEMS_MIN, rules.min_items) or rules.empty_dataset:
            return False
        limits.items_per_life = min(items, limits.items_per_life or items)
        return rules.may_rerun

    def _is_leak(self, range_: Range, ending: Ending) -> bool:
        """Return whether the memory grew with the items, as opposed to one page taking all of it."""
        limits, done = self._limits, ending.items_done
        if limits.items_survived > (range_.size if done is None else 2 * done):
            return False
        if ending.memory_trend:
            return ending.memory_trend == 'climbing'
        # Too few samples: a leak kills runs of other items at about the same count, and one page does not.
        earlier, limits.items_at_death = limits.items_at_death, done
        if done is None or earlier is None or range_.failures or range_.role == 'suspect':
            return False
        return earlier / SAME_LIFE_FACTOR <= done <= earlier * SAME_LIFE_FACTOR
