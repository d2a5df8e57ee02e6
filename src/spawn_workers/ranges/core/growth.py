"""Lets the list grow from the links that workers find, within `maxDepth` and `maxTotalItems`."""

import math

from ...setting_names import setting
from ...store.ids import Ids
from ...store.policy import FOUND_ITEMS_MAX, LEFT_OUT_MAX
from .events import ItemsFound
from .host_limits import HostLimits
from .ledger import IN_PROGRESS, ItemState
from .rules import Rules
from .sizing import RangeSizer
from .speed import SpeedEstimator
from .state import State


def is_cut_by_total(state: State, rules: Rules) -> bool:
    """Return whether `maxTotalItems` has left out a link that `maxDepth` allows."""
    left_out = state.ledger.entries(state.ledger.find(ItemState.LEFT_OUT))
    return any(rules.max_depth is None or entry.depth <= rules.max_depth for entry in left_out)


class ListGrowth:
    """Adds found items to the ledger, and lets them wait for a run once they are worth its start-up."""

    def __init__(
        self, state: State, rules: Rules, speed: SpeedEstimator, sizing: RangeSizer, hosts: HostLimits
    ) -> None:
        self._state, self._ledger, self._rules = state, state.ledger, rules
        self._speed, self._sizing, self._hosts = speed, sizing, hosts
        self.release_at = math.inf
        """When the found items are released, however few they are."""

    def add(self, event: ItemsFound) -> None:
        for lane, depth, size in event.groups:
            ids = Ids.span(len(self._ledger), len(self._ledger) + size)
            self._ledger.grow(len(self._ledger) + size)
            self._ledger.update(ids, state=ItemState.LEFT_OUT, depth=depth, lane=lane)
            self._hosts.add_to_lane(ids, lane)
            self._admit(ids, depth)
        if self._ledger.count(ItemState.LEFT_OUT) > LEFT_OUT_MAX:
            limits = f'{setting("maxDepth")} and {setting("maxTotalItems")}'
            self._state.halt('error', f'Over {LEFT_OUT_MAX:,} links lie beyond {limits}: have the worker give fewer.')

    def apply_limits(self) -> None:
        """Admit the links that were left out, as far as the present limits allow."""
        by_depth = self._ledger.group(self._ledger.find(ItemState.LEFT_OUT), lambda entry: entry.depth)
        for depth in sorted(by_depth):
            self._admit(by_depth[depth], depth)

    def _admit(self, ids: Ids, depth: int) -> None:
        state, rules = self._state, self._rules
        if rules.max_depth is None or depth <= rules.max_depth:
            most = rules.max_total_items or state.list_size + FOUND_ITEMS_MAX
            room = most - state.total_within_limits + self._ledger.count(ItemState.BLANK)
            self._ledger.update(ids.part(0, room), state=ItemState.FOUND)

    @property
    def goes_before_retries(self) -> bool:
        """Whether found items wait that should run before any item is tried again."""
        return self._rules.max_depth is None and self._ledger.count(ItemState.FOUND) > 0

    def review(self, now: float) -> None:
        """Release the found items if it is time."""
        if self._ledger.count(ItemState.FOUND) and self._should_release(now):
            self._ledger.update(self._ledger.find(ItemState.FOUND), state=ItemState.WAITING)
            self.release_at = math.inf

    def _should_release(self, now: float) -> bool:
        ledger = self._ledger
        if self._rules.max_depth is not None:
            # A level waits for the whole level before it, so that each page is first found by its shortest path.
            return not ledger.count(*IN_PROGRESS)
        self.release_at = min(self.release_at, now + self._speed.run_cost_secs)
        if now >= self.release_at or not ledger.count(ItemState.BUSY):
            return True
        return ledger.count(ItemState.FOUND) >= self._sizing.least_items()
