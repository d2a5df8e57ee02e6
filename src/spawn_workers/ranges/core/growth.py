"""Decides when the links that workers have found get runs."""

import math

from .rules import Rules
from .sizing import RangeSizer
from .speed import SpeedEstimator
from .state import State


class ListGrowth:
    """Lets links wait for a run once they are worth its start-up."""

    def __init__(self, state: State, rules: Rules, speed: SpeedEstimator, sizing: RangeSizer) -> None:
        self._state, self._rules, self._speed, self._sizing = state, rules, speed, sizing
        self.release_at = math.inf
        """When the links are released, however few they are."""

    @property
    def goes_before_retries(self) -> bool:
        """Whether links wait that should run before any item is retried."""
        return self._rules.max_depth is None and self._state.new_links > 0

    def review(self, now: float) -> None:
        if self._state.new_links and self._should_release(now):
            self._state.release_links()
            self.release_at = math.inf

    def _should_release(self, now: float) -> bool:
        state, facts = self._state, self._state.store.facts
        if self._rules.max_depth is not None:
            # A level waits for the one before it: the links of a row that names no item take their depth from its run.
            return facts.count('waiting', 'running') == state.new_links and not state.unconfirmed
        self.release_at = min(self.release_at, now + self._speed.run_cost_secs)
        return now >= self.release_at or not facts.count('running') or state.new_links >= self._sizing.least_items()
