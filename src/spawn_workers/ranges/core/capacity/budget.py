"""Keeps a job within `maxCostUsd` and the account's monthly usage.

Cost figures arrive late, so a run is given money before it starts: a cost limit that the platform enforces. The limits
of the live runs and what has been spent never add up to more than the budget. Ranges are cut to fit their limits,
because a run that reaches its limit is wasted.
"""

import math
from typing import NamedTuple

from ..evidence import Ending
from ..observations import PendingCost, Spending
from ..rules import Pricing
from ..work import Attempt, Load, Range

PILOTS = 4
"""Until a cost is final, only so many small runs are risked."""
PILOT_ITEMS = 20
PILOT_SHARE = 1 / 16
MARGIN = 1.5
"""A range is cut so that its cost limit is this many times its expected cost."""
CAP_FACTOR = 4
"""A run's cost limit is up to this many times what it is expected to cost."""
USAGE_KEPT_SHARE = 0.05
"""This share of the monthly usage that is left is saved for delivering rows and writing reports."""


class Offer(NamedTuple):
    """The most that the next run may spend, and the most items that it may get."""

    usd: float
    items: int


class Budget:
    """Gives each run a cost limit, and learns what an item costs."""

    def __init__(self, load: Load, spending: Spending, max_cost_usd: float | None, pricing: Pricing) -> None:
        self._load, self._spending, self._pricing = load, spending, pricing
        self._cap_usd = max_cost_usd or math.inf
        self._usage_left_usd = self._gb_sec_usd = 0.0
        self._allowance_usd = math.inf

    # Granting

    def offer(self, slots: int) -> Offer | None:
        """Return the most money and items for the next run, or None if there is not enough."""
        spending, load, pricing = self._spending, self._load, self._pricing
        if self._cap_usd == math.inf:
            return Offer(math.inf, load.total)
        reserved = [attempt.cost_cap_usd or 0 for _, attempt in load.running()]
        reserved += [pending.cap_usd for pending in spending.pending_costs.values()]
        left_usd = self._cap_usd - spending.spent_usd
        free_usd = left_usd - sum(reserved)
        worthwhile_usd = min(MARGIN * (spending.cheapest_run_usd or math.inf), self._cap_usd * PILOT_SHARE)
        least_usd = max(
            worthwhile_usd / (100 if spending.hidden else 1),
            pricing.least_cap_usd,
            2 * spending.too_little_usd,
            2 * pricing.start_usd,
        )
        if free_usd < least_usd:
            return None
        if spending.item_usd is None and spending.hidden:
            return Offer(free_usd, load.total)
        if spending.item_usd is None:
            affordable = (least_usd - pricing.start_usd) / MARGIN / pricing.row_usd if pricing.row_usd else math.inf
            return Offer(least_usd, max(1, int(min(PILOT_ITEMS, affordable)))) if len(reserved) < PILOTS else None
        usd = min(free_usd, max(left_usd / slots, CAP_FACTOR * least_usd))
        return Offer(usd, max(1, int(min(load.total, usd / MARGIN / max(spending.item_usd, 1e-12)))))

    def grant(self, offered_usd: float, range_: Range, slots: int) -> float | None:
        """Return the cost limit for a range: generous, but leaving money for the next ones."""
        spending, load = self._spending, self._load
        if offered_usd == math.inf:
            return None
        if spending.item_usd is not None:
            wanted_usd = max(
                CAP_FACTOR * spending.item_usd * range_.size, (self._cap_usd - spending.spent_usd) / slots / CAP_FACTOR
            )
        elif spending.hidden:
            wanted_usd = offered_usd * range_.size / max(range_.size, load.items_queued)
        else:
            wanted_usd = offered_usd
        return min(offered_usd, max(wanted_usd, self._pricing.least_cap_usd, 2 * spending.too_little_usd))

    # Learning

    def on_cost(self, attempt: Attempt, cost_usd: float | None, secs: float) -> None:
        if cost_usd and secs > 0:
            attempt.cost_usd = cost_usd
            gb_sec_usd = cost_usd / (secs * attempt.memory_mbytes / 1024)
            self._gb_sec_usd = _moving_average(self._gb_sec_usd or None, gb_sec_usd)

    def met_own_cap(self, attempt: Attempt, ending: Ending) -> bool:
        """Return whether the cost limit that a run met is the budget's, and not another, lower one."""
        cap_usd = attempt.cost_cap_usd  # The limit was rounded when it was sent.
        return cap_usd is not None and (ending.cap_usd or cap_usd) >= cap_usd - 1e-6

    def on_capped(self, range_: Range, attempt: Attempt, items_done: int | None) -> None:
        spending, cap_usd = self._spending, attempt.cost_cap_usd or 0
        items = min(items_done or math.inf, range_.size if items_done else range_.size / 4)
        spending.item_usd = max(spending.item_usd or 0, cap_usd / max(1, items))
        if items <= 1:
            spending.too_little_usd = max(spending.too_little_usd, cap_usd)

    def on_end(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> None:
        spending, cap_usd, cost_usd = self._spending, attempt.cost_cap_usd or 0, ending.cost_usd or 0
        self.on_cost(attempt, ending.cost_usd, ending.secs)
        if not attempt.run_id or (self._cap_usd == math.inf and not self._pricing.per_result):
            spending.spent_usd += cost_usd
        elif ending.status == 'VANISHED':  # Nobody can tell what it cost after it was last seen.
            spending.spent_usd += max(cost_usd, cap_usd)
        else:
            spending.pending_costs[attempt.run_id] = PendingCost(range_.size, cost_usd, cap_usd, now, ending.is_whole)

    def on_reached(self, run_id: str, items: int) -> None:
        """Record how many items a run reached before it stopped short, so that its cost is divided among those."""
        if pending := self._spending.pending_costs.get(run_id):
            pending.items = items

    def settle(self, run_id: str, cost_usd: float | None) -> None:
        """Count a run's final cost. One that stays hidden counts as all that the run was allowed."""
        spending = self._spending
        pending = spending.pending_costs.pop(run_id)
        spending.spent_usd += pending.cap_usd if cost_usd is None else cost_usd
        spending.hidden |= cost_usd is None and self._cap_usd < math.inf
        if cost_usd is not None and pending.succeeded:
            spending.cheapest_run_usd = min(spending.cheapest_run_usd or math.inf, max(cost_usd, 1e-9))
            spending.item_usd = _moving_average(spending.item_usd, cost_usd / pending.items)

    # The account's monthly usage

    def on_usage_left(self, usd: float, now: float) -> None:
        """Set the allowance. The account's figure lags, so it raises the allowance only when it has itself risen."""
        allowance_usd = self._spent_by(now) + usd * (1 - USAGE_KEPT_SHARE)
        self._allowance_usd = allowance_usd if usd > self._usage_left_usd else min(self._allowance_usd, allowance_usd)
        self._usage_left_usd = usd

    def usage_runs_out_by(self, moment: float) -> bool:
        return self._allowance_usd < math.inf and self._spent_by(moment) >= self._allowance_usd

    def _spent_by(self, moment: float) -> float:
        spending = self._spending
        live_usd = sum(
            max(attempt.cost_usd, (moment - attempt.began_at) * attempt.memory_mbytes / 1024 * self._gb_sec_usd)
            for _, attempt in self._load.running()
        )
        return spending.spent_usd + sum(pending.cost_usd for pending in spending.pending_costs.values()) + live_usd


def _moving_average(old: float | None, new: float) -> float:
    return new if old is None else 0.6 * old + 0.4 * new
