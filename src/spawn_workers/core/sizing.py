"""Cuts the next range out of the waiting items."""

import heapq
import math
from collections.abc import Iterator

from .pace import Pace, level
from .piles import PILE_SIZE
from .rules import Rules
from .spans import Span, piece
from .state import State

RUN_SECS_MAX = 5400
"""No run is meant to last longer, so that rows reach the output as a job goes and a death loses little."""
LIMIT_SHARE = 0.6
"""Of a time limit, what a range is sized to take."""
BLIND_ITEM_SECS = 2
"""What an item is feared to take before any has been timed, where a wrong size could not be put right."""
BLIND_ITEMS_LEAST = 8
START_FEE_SHARE = 0.04
"""Of a range's cost, the most that a start fee should be."""
WHOLE_GAP_FACTOR = 1.25
"""A gap that is within this much of the wanted size is taken whole, since a further piece costs a start-up."""


def even_range_count(total: int, rules: Rules) -> int:
    most_items = min(filter(None, (rules.batch_size, rules.max_items, total)))
    return max(min(rules.worker_count, max(1, total // rules.min_items)), math.ceil(total / most_items))


class Sizing:
    """Sizes ranges so that all slots end together, within every limit that a run has."""

    def __init__(self, state: State, rules: Rules, pace: Pace) -> None:
        self._state, self._rules, self._pace = state, rules, pace

    def most_items(self) -> int:
        """Return the longest range that the settings and the worker's known limits allow."""
        rules, limits = self._rules, self._state.limits
        known = (rules.batch_size, rules.max_items, limits.items_per_life, limits.items_per_run)
        return max(rules.min_items, min(filter(None, known), default=PILE_SIZE))

    def limit_secs(self, began_at: float, *, keeps_rows: bool) -> float:
        """Return how long a run may last. The job's own end is no limit for a run whose rows would be kept."""
        rules = self._rules
        job_secs = rules.stop_at and not keeps_rows and max(rules.stop_at - began_at, 1)
        return min(filter(None, (RUN_SECS_MAX, rules.worker_timeout_secs, job_secs)))

    def items_within(self, limit_secs: float, item_secs: float) -> int:
        working_secs = max(limit_secs - self._pace.run_cost_secs, limit_secs / 10)
        return max(1, int(LIMIT_SHARE * working_secs / item_secs))

    def cuts(self, slots: int, now: float, *, keeps_rows: bool) -> 'Cuts':
        """Plan the ranges that are cut at this moment."""
        state, rules, item_secs = self._state, self._rules, self._pace.usual_item_secs()
        loads = [float(range_.size - attempt.items_done) for range_, attempt in state.running()]
        least = max(self._fee_items(), self._pace.run_cost_secs / item_secs if item_secs else 1, rules.min_items)
        share = max(level(loads, state.items_queued, slots), least)
        fitting, limit_secs = PILE_SIZE, self.limit_secs(now, keeps_rows=keeps_rows)
        if rules.balanced and item_secs:
            fitting = self.items_within(limit_secs, item_secs)
        elif rules.balanced and not rules.exactly_once:
            fitting = max(BLIND_ITEMS_LEAST, self._fee_items(), int(limit_secs / BLIND_ITEM_SECS))
        return Cuts(state, rules, math.ceil(share), fitting)

    def _fee_items(self) -> int:
        """Return the fewest items that are worth a start fee."""
        pricing = self._rules.pricing
        return math.ceil(pricing.start_usd / pricing.row_usd / START_FEE_SHARE) if pricing.row_usd else 1


class Cuts:
    """Hands out waiting items, the head of the list first."""

    def __init__(self, state: State, rules: Rules, share: int, fitting: int) -> None:
        self._state, self._rules, self._share, self._fitting = state, rules, share, fitting
        self._hands: list[tuple[int, Span]] = []
        """A heap of the hands that have waiting items, each with how deep in it they begin."""

    def take(self, most_items: int) -> Span:
        """Remove the next range from the waiting items."""
        state, rules = self._state, self._rules
        start, stop = state.waiting.spans[0]
        if start < state.planned_total and not rules.balanced:
            count = even_range_count(state.planned_total, rules)
            stop = min(stop, piece(0, state.planned_total, count, ((start + 1) * count - 1) // state.planned_total)[1])
        else:
            start, stop = self._shallowest_gap() if start < rules.deal.size else (start, stop)
            wanted = self._share
            if stop - start > max(WHOLE_GAP_FACTOR * wanted, wanted + rules.min_items - 1):
                stop = start + wanted
        pieces = math.ceil((stop - start) / min(most_items, self._fitting))
        span = piece(start, stop, max(1, min(pieces, (stop - start) // rules.min_items)), 0)
        span = span[0], min(span[1], start + most_items)
        state.waiting.remove(*span)
        return span

    def _shallowest_gap(self) -> Span:
        """Return the waiting part of a hand that lies nearest to the head of the list."""
        deal, waiting = self._rules.deal, self._state.waiting
        while True:
            if not self._hands:
                self._hands = sorted(self._depths(deal.hands_of(deal.stretch(waiting.spans[0][0]))))
            depth, hand = self._hands[0]
            gap = next(waiting.within(*hand), None)
            if gap and gap[0] - hand[0] == depth:
                return gap
            heapq.heappop(self._hands)
            if gap:
                heapq.heappush(self._hands, (gap[0] - hand[0], hand))

    def _depths(self, hands: Iterator[Span]) -> Iterator[tuple[int, Span]]:
        for hand in hands:
            if gap := next(self._state.waiting.within(*hand), None):
                yield gap[0] - hand[0], hand
