"""Decides how large a range should be, and cuts it from the waiting items."""

import heapq
import itertools
import math
from collections.abc import Iterable

from ...store.ids import Ids, Span
from .held_rows import HeldRows
from .rules import Rules
from .speed import SpeedEstimator, fill_level
from .state import Range, State

RUN_SECS_MAX = 5400
"""The longest that a run should last, so that rows reach the output as the job goes and a crash loses little."""
LIMIT_SHARE = 0.6
"""A range is sized to take this share of its time limit."""
ASSUMED_ITEM_SECS = 2
"""The time assumed for an item before any has been measured, where a run that is too long cannot be stopped."""
UNTIMED_ITEMS_LEAST = 8
START_FEE_SHARE = 0.04
"""A start fee should be at most this share of a range's cost."""
WHOLE_STRETCH_FACTOR = 1.25
"""A stretch within this factor of the wanted size is taken whole, since a further piece would cost a start-up."""


def even_range_count(total: int, rules: Rules) -> int:
    most_items = min(filter(None, (rules.batch_size, rules.max_items, total)))
    return max(min(rules.worker_count, max(1, total // rules.min_items)), math.ceil(total / most_items))


class RangeSizer:
    """Sizes ranges so that all slots end together, within every limit that a run has."""

    def __init__(self, state: State, rules: Rules, speed: SpeedEstimator, held_rows: HeldRows) -> None:
        self._state, self._rules, self._speed, self._held_rows = state, rules, speed, held_rows
        self._items_in_memory: int | None = None
        """How many items a run may get, if the worker asks for memory by its items and the account has refused some."""

    def most_items(self, now: float) -> int:
        """Return the cap on a run's items: the least that the settings, time, memory and a page limit allow."""
        rules, limits = self._rules, self._state.limits
        known = (
            rules.batch_size,
            rules.max_items,
            limits.items_per_life,
            limits.items_per_run,
            self._items_in_memory,
            self._items_in_time(now),
        )
        return 1 if rules.empty_dataset else min(filter(None, known), default=self._state.total)

    def note_limit(self, range_: Range, items_done: int | None) -> bool:
        """Learn from a run that stopped at a limit. Return whether a shorter range can be run."""
        limits, items = self._state.limits, min(range_.size // 2 if items_done is None else items_done, range_.size - 1)
        if items >= self._rules.min_items:
            limits.items_per_run = min(items, limits.items_per_run or items)
        return items >= self._rules.min_items

    def note_no_memory(self, range_: Range) -> bool:
        """Learn from a range that asked for more memory than there is. Return whether a shorter one can be tried."""
        items = max(range_.size // 2, self._rules.min_items)
        self._items_in_memory = min(items, self._items_in_memory or items)
        return items < range_.size

    def note_spare_memory(self, range_: Range) -> None:
        """Let ranges grow again after a run that left room for twice its memory: others may have held it before."""
        if self._items_in_memory:
            self._items_in_memory = max(self._items_in_memory, 2 * range_.size)

    def limit_secs(self, began_at: float) -> float:
        """Return how long a run may last. The job's own end is no limit for a run whose rows would be kept."""
        rules = self._rules
        job_secs = rules.stop_at and not self._held_rows.keeps_finished_items and max(rules.stop_at - began_at, 1)
        return min(filter(None, (RUN_SECS_MAX, rules.worker_timeout_secs, job_secs)))

    def cutter(self, slots: int) -> 'RangeCutter':
        """Return a cutter for the ranges that start now, sized so that all slots end together."""
        state = self._state
        loads = [float(range_.size - attempt.items_done) for range_, attempt in state.running()]
        return RangeCutter(
            state, self._rules, math.ceil(max(fill_level(loads, state.items_queued, slots), self.least_items()))
        )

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
        untimed = max(UNTIMED_ITEMS_LEAST, self._fee_items(), int(limit_secs / ASSUMED_ITEM_SECS))
        return None if self._rules.exactly_once else untimed

    def _fee_items(self) -> int:
        """Return the fewest items that are worth a start fee."""
        pricing = self._rules.pricing
        return math.ceil(pricing.start_usd / pricing.row_usd / START_FEE_SHARE) if pricing.row_usd else 1


class RangeCutter:
    """Cuts ranges from the waiting items, beginning at the head of the list."""

    def __init__(self, state: State, rules: Rules, share: int) -> None:
        self._state, self._rules, self._share = state, rules, share
        self._hands: list[tuple[int, Span]] = []
        """A heap of the hands that have waiting items, each with the offset of its first waiting item."""

    def take(self, most_items: int) -> Ids:
        """Lease the items of the next range."""
        state, planned, rules = self._state, self._state.planned_total, self._rules
        waiting = next(state.stretches.spans(), None)
        if waiting and waiting[0] < planned and not rules.balanced:
            count = even_range_count(planned, rules)
            number = ((waiting[0] + 1) * count - 1) // planned  # The equal range in which that item lies.
            ids = Ids.span(waiting[0], min(waiting[1], planned * (number + 1) // count))
        else:
            ids = state.scattered
            if waiting:
                ids = Ids.span(*self._earliest_waiting(waiting[0]) if waiting[0] < rules.deal.size else waiting)
            if len(ids) > max(WHOLE_STRETCH_FACTOR * self._share, self._share + rules.min_items - 1):
                ids = ids.part(0, self._share)
        return state.lease(self._first_piece(ids, most_items))

    def take_from(self, lanes: Iterable[Ids], most_items: int) -> Ids:
        """Lease the items of the next range from one of these lanes, or none if those have no waiting item."""
        for lane in lanes:
            stretch = Ids(itertools.islice((lane & self._state.stretches).spans(), 1))
            if ids := stretch or self._state.scattered & lane:
                return self._state.lease(self._first_piece(ids, most_items))
        return Ids()

    def _first_piece(self, ids: Ids, most_items: int) -> Ids:
        """Cut items into as few equal pieces as a cap allows, and return the first."""
        pieces = max(1, min(math.ceil(len(ids) / most_items), len(ids) // self._rules.min_items))
        return ids.part(0, min(len(ids) // pieces, most_items))

    def _earliest_waiting(self, first_waiting: int) -> Span:
        """Return the waiting part of a hand that lies nearest to the head of the list."""
        deal = self._rules.deal
        while True:
            if not self._hands:
                hands = deal.hands_of(deal.stretch(first_waiting))
                self._hands = sorted(
                    (waiting[0] - hand[0], hand) for hand in hands if (waiting := self._waiting_in(hand))
                )
            depth, hand = self._hands[0]
            waiting = self._waiting_in(hand)
            if waiting and waiting[0] - hand[0] == depth:
                return waiting
            heapq.heappop(self._hands)
            if waiting:
                heapq.heappush(self._hands, (waiting[0] - hand[0], hand))

    def _waiting_in(self, hand: Span) -> Span | None:
        return self._state.stretches.first_within(hand)
