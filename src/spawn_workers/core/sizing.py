"""Cuts the next range out of the waiting items."""

import math

from .pace import Pace
from .rules import Rules
from .spans import Span, piece
from .state import State

FIRST_SHARE = 1 / 16
"""Of a worker's share of the list, in a first range. Its items can be ten times slower than the rest and still fit."""
FIRST_ITEMS_MAX = 500
FIRST_ITEMS_LEAST = 8
BLIND_ITEM_SECS = 2
"""What an item is feared to take before any has been timed, when a first range must fit in a timeout."""
GROWTH_MAX = 16
HORIZON_SHARE = 0.5
PAID_HORIZON_SHARE = 0.1
STARTUPS_LEAST = 8
ROUGH_CAUTION = 2
LAST_STARTUPS_LEAST = 1.0
TIMEOUT_SHARE = 0.6
START_FEE_SHARE = 0.05
FIT_LEAST = 0.5
FIT_MOST = 1.25


def even_range_count(total: int, rules: Rules) -> int:
    return max(min(rules.worker_count, total), math.ceil(total / (rules.batch_size or total)))


def cut_even(state: State, rules: Rules, most_items: int) -> Span:
    """The first waiting items, up to the next boundary of the even split."""
    start, stop = state.waiting.spans[0]
    planned = state.planned_total
    if start < planned:
        count = even_range_count(planned, rules)
        stop = min(stop, piece(0, planned, count, ((start + 1) * count - 1) // planned)[1])
    else:
        most_items = min(most_items, math.ceil(state.total / rules.worker_count))
    return piece(start, stop, math.ceil((stop - start) / most_items), 0)


class Balancer:
    """Small ranges all over the list measure it. After them, each range takes a share of the time left."""

    def __init__(self, state: State, rules: Rules, pace: Pace) -> None:
        self._state, self._rules, self._pace = state, rules, pace

    def cut(self, most_items: int, slots: int, horizon_secs: float, now: float) -> Span:
        state, pace = self._state, self._pace
        first_size = min(math.ceil(state.total / slots * FIRST_SHARE), FIRST_ITEMS_MAX, most_items)
        for limit_secs in self._limits_secs(now):
            first_size = min(first_size, max(FIRST_ITEMS_LEAST, int(limit_secs / BLIND_ITEM_SECS)))
        if pace.is_known:
            most_items = min(most_items, GROWTH_MAX * max(first_size, state.speeds.largest))
            gap, span = self._timed(
                most_items, 2 * max(first_size, state.speeds.largest), self.target_secs(horizon_secs, now)
            )
        else:
            gap, span = self._first(first_size, slots)
        pace.note_cut(gap, span)
        return span

    def target_secs(self, horizon_secs: float, now: float) -> float:
        """How long the work of a range that starts now should take."""
        rules, startup_secs = self._rules, self._pace.startup_secs
        left_secs = horizon_secs - startup_secs
        caution = ROUGH_CAUTION if self._pace.is_rough else 1
        least_secs = STARTUPS_LEAST * startup_secs / caution
        secs = max(
            left_secs * (PAID_HORIZON_SHARE if rules.pricing.per_result else HORIZON_SHARE / caution), least_secs
        )
        if secs > left_secs - least_secs / 2:  # What would be left is not worth another start-up.
            secs = max(left_secs, LAST_STARTUPS_LEAST * startup_secs)
        for limit_secs in self._limits_secs(now):
            secs = min(secs, max(limit_secs - startup_secs, limit_secs / 10) * TIMEOUT_SHARE)
        return secs

    def _limits_secs(self, now: float) -> list[float]:
        rules = self._rules
        return list(filter(None, [rules.worker_timeout_secs, rules.stop_at and max(rules.stop_at - now, 1)]))

    def _first(self, size: int, slots: int) -> tuple[Span, Span]:
        """The first of all is one item, which times the start-up. The others reach from the head to the tail."""
        state = self._state
        made = state.ranges_made
        if 0 < made < slots:
            aim = (state.total - size) * (slots - 1 - made) // max(1, slots - 2)
            gap = min(state.waiting, key=lambda each: max(each[0] - aim, aim - each[1] + 1))
        else:
            gap = max(state.waiting, key=lambda each: each[1] - each[0])
            aim, size = ((gap[0] + gap[1] - size) // 2, size) if made else (0, 1)
        start = max(gap[0], min(aim, gap[1] - size))
        return gap, (start, min(gap[1], start + size))

    def _timed(self, most_items: int, blind_items: int, target_secs: float) -> tuple[Span, Span]:
        """Every piece that is left over costs a start-up, so a gap that about fits is taken whole."""
        pace, pricing = self._pace, self._rules.pricing
        works = {gap: pace.work_secs(gap) for gap in self._state.waiting}
        fitting = [gap for gap, secs in works.items() if FIT_LEAST <= secs / target_secs <= FIT_MOST]
        gap = max(fitting or works, key=works.__getitem__)
        head_secs, tail_secs = pace.end_item_secs(gap)
        wanted = target_secs / max(head_secs, tail_secs)
        if pricing.row_usd:
            wanted = max(wanted, pricing.start_usd / pricing.row_usd / START_FEE_SHARE)
        head_known, tail_known = (end in self._state.speeds.edges for end in gap)
        if not (head_known or tail_known):
            most_items = min(most_items, blind_items)
        size = gap[1] - gap[0]
        size = min(size if size <= wanted * FIT_MOST else max(1, round(wanted)), most_items)
        # Slow items go first, so that the job does not end on them.
        from_tail = tail_secs > 1.5 * head_secs or tail_known > head_known
        return gap, (gap[1] - size, gap[1]) if from_tail else (gap[0], gap[0] + size)
