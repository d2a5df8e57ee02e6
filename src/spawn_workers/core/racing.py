"""Races the range of a slow or hung run, in parts, and keeps one side.

A run cannot be told to give up part of its range, and one slow item looks like a hang. So the run goes on while
rivals redo its range, and is aborted only once they have won or are plainly going to.
"""

import math

from .pace import Pace
from .rules import Rules
from .sizing import Balancer
from .spans import divide
from .state import Attempt, Delivery, Range, State

RACES_MAX = 3
RIVAL_RUNS_MAX = 3
OVERRUN = 1.5
ROUGH_OVERRUN = 8
MARGIN = 1.5
"""A race must promise to be this many times quicker than waiting."""


class Racing:
    """Starts and settles races."""

    def __init__(self, state: State, rules: Rules, pace: Pace, balancer: Balancer) -> None:
        self._state, self._rules, self._pace, self._balancer = state, rules, pace, balancer

    def review(self, slots: int, now: float) -> None:
        state, rules, pace = self._state, self._rules, self._pace
        # A race buys time with discarded work, which is too dear under a budget or a price per result.
        if not (rules.balanced and rules.exactly_once) or rules.max_cost_usd or rules.pricing.per_result:
            return
        if slots < 2 or not pace.is_known or not state.has_succeeded:
            return
        horizon_secs, startup_secs = pace.horizon_secs(slots, now), pace.startup_secs
        running = state.running()
        idle = 0 if state.waiting else slots - sum(each.result is None for each in state.ranges.values())
        owners = [(pace.remaining_secs(*pair, now), *pair) for pair in running if pair[0].role == 'owner']
        for remaining_secs, owner, attempt in sorted(owners, key=lambda each: -each[0]):
            if rivals := state.rivals_of(owner):
                self._judge(owner, attempt, rivals, now)
                continue
            if not attempt.run_id or owner.races >= RACES_MAX or owner.failures > rules.max_retries:
                continue
            usual_secs = owner.size * pace.usual_item_secs()
            feared_secs = max(usual_secs, pace.work_secs((owner.start, owner.stop)))
            overrun = ROUGH_OVERRUN if pace.is_rough else OVERRUN
            would_be_last = remaining_secs > overrun * horizon_secs + 2 * startup_secs + usual_secs / slots
            parts = 0
            if idle > 0:
                parts = min(idle, owner.size, math.ceil(feared_secs / startup_secs))
                parts *= remaining_secs > MARGIN * (2 * startup_secs + feared_secs / parts)
            elif would_be_last and pace.is_advancing(owner, attempt, now) and not owner.failures:
                state.waiting.add(owner.start, owner.stop)  # It has lost already, and its slot is needed.
                state.dismiss(owner)
            elif would_be_last or pace.silent_secs(owner, attempt, now) > 2 * usual_secs + 8 * startup_secs:
                wanted = math.ceil(feared_secs / self._balancer.target_secs(horizon_secs, now))
                parts = min(max(wanted, 2), slots - 1, owner.size)
            for span in divide(owner.start, owner.stop, parts):
                state.add_range(span, role='rival', owner_id=owner.id, memory_mbytes=owner.memory_mbytes)
            owner.races += bool(parts)
            idle -= parts

    def _judge(self, owner: Range, attempt: Attempt, rivals: list[Range], now: float) -> None:
        pace = self._pace
        open_rivals = [rival for rival in rivals if not rival.result]
        if pace.is_advancing(owner, attempt, now):
            rivals_secs = max(self._secs_needed(rival, now) for rival in open_rivals)
            if pace.remaining_secs(owner, attempt, now) > MARGIN * rivals_secs + pace.startup_secs:
                self.hand_over(owner)
        elif len(open_rivals) <= len(rivals) / 2:
            for rival in open_rivals:  # A rival can be unlucky with its machine too.
                if rival.attempt and rival.runs < RIVAL_RUNS_MAX:
                    usual_secs = pace.startup_secs + rival.size * pace.usual_item_secs()
                    rival.attempt.unwanted |= pace.silent_secs(rival, rival.attempt, now) > 3 * rival.runs * usual_secs

    def _secs_needed(self, rival: Range, now: float) -> float:
        if rival.attempt:
            return self._pace.remaining_secs(rival, rival.attempt, now)
        return self._pace.startup_secs + self._pace.work_secs((rival.start, rival.stop))

    def rival_succeeded(self, rival: Range, result: Delivery) -> None:
        rival.result = result
        owner = self._state.ranges[rival.owner_id or 0]
        if all(each.result for each in self._state.rivals_of(owner)):
            self.hand_over(owner)

    def rival_failed(self, rival: Range) -> None:
        if rival.runs >= RIVAL_RUNS_MAX:
            owner = self._state.ranges[rival.owner_id or 0]
            owner.races = RACES_MAX
            self.call_off(owner)

    def call_off(self, owner: Range) -> None:
        for rival in self._state.rivals_of(owner):
            self._state.dismiss(rival)

    def hand_over(self, owner: Range) -> None:
        """The rivals take the owner's items."""
        state = self._state
        for rival in state.rivals_of(owner):
            rival.role, rival.owner_id, rival.failures = 'owner', None, owner.failures
            if rival.result:
                state.deliveries.append(rival.result)
                del state.ranges[rival.id]
        state.dismiss(owner)
