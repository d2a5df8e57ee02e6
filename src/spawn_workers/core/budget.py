"""Keeps a job within `maxCostUsd` and the account's monthly usage.

Cost figures arrive late, so a run is given money before it starts: a cost limit that the platform enforces. The limits
of the live runs and what has been spent never add up to more than the budget. Ranges are cut to fit their limits,
because a run that reaches its limit is wasted.
"""

import math

from .rules import Rules
from .state import Attempt, Bill, Range, State

PILOTS = 4
PILOT_ITEMS = 20
PILOT_SHARE = 1 / 16
MARGIN = 1.5
USAGE_KEPT_SHARE = 0.05
"""Of the monthly usage that is left, for delivering and reporting."""


class Budget:
    """Grants money to runs and learns what an item costs."""

    def __init__(self, state: State, rules: Rules) -> None:
        self._state, self._money, self._rules = state, state.money, rules
        self._cap_usd = rules.max_cost_usd or math.inf
        self._usage_left_usd = 0.0
        self._allowance_usd = math.inf

    # Granting

    def offer(self, slots: int) -> tuple[float, int] | None:
        """The most money and items for the next run, or None if there is not enough."""
        money, state, pricing = self._money, self._state, self._rules.pricing
        if self._cap_usd == math.inf:
            return math.inf, state.total
        held = [attempt.cost_cap_usd or 0 for _, attempt in state.running()]
        held += [bill.reserved_usd for bill in money.bills.values()]
        left_usd = self._cap_usd - money.spent_usd
        free_usd = left_usd - sum(held)
        worthwhile_usd = min(MARGIN * (money.cheapest_run_usd or math.inf), self._cap_usd * PILOT_SHARE)
        least_usd = max(
            worthwhile_usd / (100 if money.hidden else 1),
            pricing.least_cap_usd,
            2 * money.too_little_usd,
            2 * pricing.start_usd,
        )
        if free_usd < least_usd:
            return None
        if money.item_usd is None and money.hidden:
            return free_usd, state.total
        if money.item_usd is None:  # Until a cost is final, a few small runs are all that is risked.
            affordable = (least_usd - pricing.start_usd) / MARGIN / pricing.row_usd if pricing.row_usd else math.inf
            return (least_usd, max(1, int(min(PILOT_ITEMS, affordable)))) if len(held) < PILOTS else None
        usd = min(free_usd, max(left_usd / slots, 4 * least_usd))
        return usd, max(1, int(min(state.total, usd / MARGIN / max(money.item_usd, 1e-12))))

    def grant(self, offered_usd: float, range_: Range, slots: int) -> float | None:
        """The cost limit for a range: generous, but leaving money for the next ones."""
        money, state = self._money, self._state
        if offered_usd == math.inf:
            return None
        if money.item_usd is not None:
            wanted_usd = max(4 * money.item_usd * range_.size, (self._cap_usd - money.spent_usd) / slots / 4)
        elif money.hidden:
            wanted_usd = offered_usd * range_.size / state.items_queued()
        else:
            wanted_usd = offered_usd
        return min(offered_usd, max(wanted_usd, self._rules.pricing.least_cap_usd, 2 * money.too_little_usd))

    # Learning

    def note_cost(self, attempt: Attempt, cost_usd: float | None, secs: float) -> None:
        if cost_usd and secs > 0:
            attempt.cost_usd = cost_usd
            seen = cost_usd / (secs * attempt.memory_mbytes / 1024)
            self._money.gb_sec_usd = _blend(self._money.gb_sec_usd or None, seen)

    def has_reached_cap(self, attempt: Attempt, status: str, cost_usd: float | None) -> bool:
        """A paid Actor ends normally at its limit, with items left out, so even a success can be one."""
        if attempt.cost_cap_usd is None:
            return False
        if (cost_usd or 0) >= 0.97 * attempt.cost_cap_usd:
            return True
        return status == 'ABORTED' and not attempt.unwanted

    def note_capped(self, range_: Range, attempt: Attempt, items_done: int | None) -> None:
        money, cap_usd = self._money, attempt.cost_cap_usd or 0
        items = min(items_done or math.inf, range_.size if items_done else range_.size / 4)
        money.item_usd = max(money.item_usd or 0, cap_usd / max(1, items))
        if items <= 1:
            money.too_little_usd = max(money.too_little_usd, cap_usd)

    def note_end(self, run_id: str, bill: Bill, gb_secs: float) -> None:
        money = self._money
        if self._cap_usd == math.inf:
            money.spent_usd += bill.cost_usd
            return
        if bill.succeeded and money.item_usd is not None and not money.hidden:
            expected_usd = max(bill.cost_usd, money.item_usd * bill.items, money.gb_sec_usd * gb_secs)
            bill.reserved_usd = min(bill.reserved_usd, 1.1 * expected_usd)
        money.bills[run_id] = bill

    def settle(self, run_id: str, cost_usd: float | None) -> None:
        """A cost that stays hidden counts as all that the run was allowed."""
        money = self._money
        bill = money.bills.pop(run_id)
        money.spent_usd += bill.cap_usd if cost_usd is None else cost_usd
        money.hidden |= cost_usd is None
        if cost_usd is not None and bill.succeeded:
            money.cheapest_run_usd = min(money.cheapest_run_usd or math.inf, max(cost_usd, 1e-9))
            money.item_usd = _blend(money.item_usd, cost_usd / bill.items)

    # The account's monthly usage

    def note_usage_left(self, usd: float, now: float) -> None:
        """The account's figure lags behind the job's own, so it only raises the allowance when it has itself risen."""
        allowance_usd = self._spent_by(now) + usd * (1 - USAGE_KEPT_SHARE)
        self._allowance_usd = allowance_usd if usd > self._usage_left_usd else min(self._allowance_usd, allowance_usd)
        self._usage_left_usd = usd

    def usage_runs_out_by(self, moment: float) -> bool:
        return self._allowance_usd < math.inf and self._spent_by(moment) >= self._allowance_usd

    def _spent_by(self, moment: float) -> float:
        money = self._money
        live_usd = sum(
            max(attempt.cost_usd, (moment - attempt.began_at) * attempt.memory_mbytes / 1024 * money.gb_sec_usd)
            for _, attempt in self._state.running()
        )
        return money.spent_usd + sum(bill.cost_usd for bill in money.bills.values()) + live_usd


def _blend(old: float | None, new: float) -> float:
    return new if old is None else 0.6 * old + 0.4 * new
