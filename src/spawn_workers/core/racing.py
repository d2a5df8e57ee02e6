"""Races the range of a slow or hung run, in parts, and keeps one side.

A run cannot be told to give up part of its range, and one slow item looks like a hang. So the run goes on while
rivals redo its range, and is aborted once they have won. Only a run whose steady progress shows that it will lose is
aborted sooner.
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
"""While every slot has work, a run is left alone unless it needs this many times what the job has left."""
ROUGH_OVERRUN = 8
MARGIN = 1.5
"""A race must promise to be this many times quicker than waiting."""


class Racing:
    """Starts and settles races."""

    def __init__(self, state: State, rules: Rules, pace: Pace, balancer: Balancer) -> None:
        self._state, self._rules, self._pace, self._balancer = state, rules, pace, balancer
        # A race buys time with discarded work, which is too dear under a budget or a price per result.
        self._is_allowed = (
            rules.balanced and rules.exactly_once and not (rules.max_cost_usd or rules.pricing.per_result)
        )

    def review(self, slots: int, now: float) -> None:
        state, pace = self._state, self._pace
        if not (self._is_allowed and slots > 1 and pace.is_known and state.has_succeeded):
            return
        horizon_secs = pace.horizon_secs(slots, now)
        idle = 0 if state.waiting else slots - sum(each.result is None for each in state.ranges.values())
        owners = [(owner, attempt) for owner, attempt in state.running() if owner.role == 'owner' and attempt.run_id]
        for owner, attempt in sorted(owners, key=lambda pair: -pace.remaining_secs(pair[0], pair[1], now)):
            if rivals := state.rivals_of(owner):
                self._judge(owner, attempt, rivals, now)
            elif owner.races < RACES_MAX and owner.failures <= self._rules.max_retries:
                if idle > 0:
                    idle -= self._use_idle_slots(owner, attempt, idle, now)
                else:
                    self._relieve(owner, attempt, slots, horizon_secs, now)

    def _use_idle_slots(self, owner: Range, attempt: Attempt, idle: int, now: float) -> int:
        """Race the range if that would end it well sooner, and return how many slots that takes."""
        startup_secs, work_secs = self._pace.startup_secs, self._feared_secs(owner)
        parts = min(idle, owner.size, math.ceil(work_secs / startup_secs))
        if self._pace.remaining_secs(owner, attempt, now) <= MARGIN * (2 * startup_secs + work_secs / parts):
            return 0
        self._race(owner, parts)
        return parts

    def _relieve(self, owner: Range, attempt: Attempt, slots: int, horizon_secs: float, now: float) -> None:
        """Act early on a run that would hold up the whole job, or that holds its slot for nothing."""
        pace = self._pace
        usual_secs = owner.size * pace.usual_item_secs()
        allowed_secs = (ROUGH_OVERRUN if pace.is_rough else OVERRUN) * horizon_secs + 2 * pace.startup_secs
        would_be_last = pace.remaining_secs(owner, attempt, now) > allowed_secs + usual_secs / slots
        if would_be_last and pace.is_advancing(owner, attempt, now) and not owner.failures:
            self._state.waiting.add(owner.start, owner.stop)  # It has lost already, and its slot is needed.
            self._state.dismiss(owner)
        elif would_be_last or pace.silent_secs(owner, attempt, now) > 2 * usual_secs + 8 * pace.startup_secs:
            parts = math.ceil(self._feared_secs(owner) / self._balancer.target_secs(horizon_secs, now))
            self._race(owner, min(max(parts, 2), slots - 1))

    def _feared_secs(self, owner: Range) -> float:
        return max(owner.size * self._pace.usual_item_secs(), self._pace.work_secs((owner.start, owner.stop)))

    def _race(self, owner: Range, parts: int) -> None:
        owner.races += 1
        for span in divide(owner.start, owner.stop, parts):
            self._state.add_range(span, role='rival', owner_id=owner.id, memory_mbytes=owner.memory_mbytes)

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
