"""Tells bad items from a worker that is broken, or down for a while, by running probes on single items."""

import itertools
from collections.abc import Iterable

from .events import Delivered, Ending
from .piles import Pile
from .rules import Rules
from .spans import Spans
from .state import Attempt, Delivery, Range, State
from .words import duration

SPARE_STARTS = 36
"""Beyond `workerCount`, the starts after which a worker that has never worked is given up."""
BLIND_PROBES_MAX = 22
BLIND_PROBES_AT_ONCE = 4
GOLDEN_SHARE = 0.618034
"""Steps of this share of the list spread probes evenly over it."""

PROVEN_MAX = 16
PROOF_ITEMS = 5
"""A run that died shows that its items work once it has finished so many."""
STREAK_MAX = 10
FAILED_PAGES_LEAST = 5
EMPTY_RUN_ITEMS_LEAST = 20
OUTAGE_PROBES = 2
"""So many items that worked must fail in a row to make an outage."""
PROBE_PAUSE_SECS_LEAST = 2
PROBE_PAUSE_SECS_MOST = 300
PROBE_PAUSE_SHARE = 0.25
"""Of an outage so far, the pause before the next probe."""


class HealthCheck:
    """Makes sure that the worker works before items are blamed."""

    def __init__(self, state: State, rules: Rules) -> None:
        self._state, self._health, self._rules = state, state.health, rules

    @property
    def _has_proof(self) -> bool:
        return bool(self._health.proven) and self._rules.may_rerun and not self._rules.empty_dataset

    @property
    def is_checking(self) -> bool:
        """Whether a probe must succeed before the job can be sure of its failures."""
        return self._has_proof and (bool(self._health.blamed) or self._is_in_doubt)

    @property
    def _is_in_doubt(self) -> bool:
        health = self._health
        is_long_streak = health.failure_streak >= min(self._rules.worker_count + 2, STREAK_MAX)
        return health.is_ailing or is_long_streak or health.outage_began_at is not None

    def holds_starts(self, running: int) -> bool:
        """Return whether no more work should be paid for until a run succeeds."""
        health, rules = self._health, self._rules
        if self._has_proof:
            return self._is_in_doubt
        if not health.failure_streak or (health.has_succeeded and not rules.may_isolate):
            return False
        spare = SPARE_STARTS - BLIND_PROBES_MAX - 2 if rules.may_isolate else SPARE_STARTS
        return health.failure_streak + running >= rules.worker_count + spare

    # Evidence

    def mostly_failed(self, ending: Ending) -> bool:
        return ending.pages_failed >= FAILED_PAGES_LEAST and 2 * ending.pages_failed > (ending.pages or 0)

    def note_proven(self, positions: Iterable[int]) -> None:
        proven = self._health.proven
        room = max(PROVEN_MAX, 2 * self._rules.min_items) - len(proven)
        proven += [position for position in itertools.islice(positions, max(0, room)) if position not in proven]

    def note_success(self, range_: Range, ending: Ending) -> None:
        health = self._health
        health.has_succeeded = True
        health.is_flaky |= range_.failures > 0
        if self.mostly_failed(ending) and not Pile.at(range_.start).retries:
            health.is_ailing = True
        elif not (self._has_proof and (health.is_ailing or health.outage_began_at is not None)):
            self._confirm()

    def note_failure(self, range_: Range, attempt: Attempt, ending: Ending) -> None:
        health = self._health
        health.failure_streak += 1
        health.failed_runs += attempt.run_id is not None
        health.last_failure = ending.description
        items = ending.tally.items if ending.tally else ending.items_done or 0
        if PROOF_ITEMS <= items < range_.size:  # A worker that dies only after its last item would fail any probe.
            self.note_proven(ending.tally.proven if ending.tally else range(range_.start, range_.start + items // 2))

    def note_delivery(self, delivery: Delivery, event: Delivered) -> None:
        """Notice a successful first try that gave almost nothing, as a blocked one does."""
        state, tally = self._state, event.tally
        self.note_proven(tally.proven if tally else ())
        if not tally or delivery.row_limit is not None or Pile.at(delivery.start).is_shuffled:
            return
        errors = sum(each.span[1] - each.span[0] for each in event.leftovers if Pile.at(each.span[0]).cause == 'error')
        is_empty = not tally.items and delivery.size - event.blank >= EMPTY_RUN_ITEMS_LEAST
        if errors >= max(FAILED_PAGES_LEAST, tally.items + 1) or (is_empty and state.items_done > 2 * delivery.size):
            self._health.is_ailing = True

    def blame(self, start: int, stop: int, *, is_ailing: bool = False) -> None:
        """Note items that have just become failed or empty. That is final once the worker is seen to work."""
        if self._has_proof:
            self._health.blamed.add(start, stop)
            self._health.is_ailing |= is_ailing
        else:
            self._stop_if_too_many_failed()

    def _confirm(self) -> None:
        state, health = self._state, self._health
        health.failure_streak = health.failed_probes = 0
        health.is_ailing, health.outage_began_at = False, None
        if health.blamed:
            health.blamed = Spans()
            self._stop_if_too_many_failed()
        for probe in [each for each in state.ranges.values() if each.is_probe]:
            if probe.attempt:
                probe.attempt.abort = probe.attempt.abort or 'unwanted'
            else:
                del state.ranges[probe.id]

    def _stop_if_too_many_failed(self) -> None:
        state, rules = self._state, self._rules
        if rules.abort_others and state.failed.size > max(rules.tolerated_failed_items, state.isolated.size):
            state.halt('failure', self._health.last_failure)

    # Probes

    def review(self, now: float) -> None:
        """Add the probes that are due, or give up on a worker that has never worked."""
        state, health = self._state, self._health
        if any(each.is_probe for each in state.ranges.values()):
            return
        if self.is_checking:
            # While isolation goes on, its own successes vouch for the worker at no cost.
            if self._is_in_doubt or not (self._rules.may_isolate and (state.waiting or state.ranges)):
                self._probe_proven(now)
        elif (state.waiting or state.ranges) and self.holds_starts(len(state.running())):
            if self._rules.may_isolate and health.failed_probes < BLIND_PROBES_MAX:
                self._probe_blindly(now)
            elif not state.running():
                runs = health.failure_streak + health.failed_probes
                message = f'The worker fails on everything ({runs} runs in a row), so fix it first.'
                state.halt('failure', f'{message} {health.last_failure}')

    def _probe_proven(self, now: float) -> None:
        health, pause_secs = self._health, 0.0
        if health.outage_began_at is not None:
            outage_secs = now - health.outage_began_at
            pause_secs = min(max(PROBE_PAUSE_SHARE * outage_secs, PROBE_PAUSE_SECS_LEAST), PROBE_PAUSE_SECS_MOST)
            pause_secs = min(pause_secs, self._rules.max_outage_secs - outage_secs)
        position = health.proven[self._state.ranges_made % len(health.proven)]
        self._state.add_range((position, position + 1), is_probe=True, ready_at=now + pause_secs)

    def _probe_blindly(self, now: float) -> None:
        state, tried = self._state, self._health.failed_probes
        for number in range(min(tried + 1, BLIND_PROBES_AT_ONCE, BLIND_PROBES_MAX - tried)):
            position = int((tried + number + 1) * GOLDEN_SHARE % 1 * state.total)
            pause_secs = min(tried, 2 * PROBE_PAUSE_SECS_LEAST)
            state.add_range((position, position + 1), is_probe=True, ready_at=now + pause_secs)

    def note_probe(self, probe: Range, ending: Ending | None, now: float) -> bool:
        """Take a probe's result, which is None if it had no item. Return whether an outage has just ended."""
        health, was_down = self._health, self._health.outage_began_at is not None
        is_known_good = self._has_proof and probe.start in health.proven
        if ending and ending.status == 'SUCCEEDED':
            gave_result = ending.tally.items > 0 if ending.tally else not ending.pages_failed
            if gave_result or not is_known_good:
                health.has_succeeded = True
                self._confirm()
                return was_down
        if not ending and is_known_good:
            health.proven.remove(probe.start)
        elif is_known_good == self._has_proof:
            health.failed_probes += 1
        if ending and is_known_good and health.failed_probes >= OUTAGE_PROBES:
            self._note_outage(ending, now)
        return False

    def _note_outage(self, ending: Ending, now: float) -> None:
        state, health = self._state, self._health
        self.forgive()
        if health.outage_began_at is None:
            health.outage_began_at = now
            self._give_retry_back()
        if now - health.outage_began_at >= self._rules.max_outage_secs:
            state.halt(
                'outage',
                f'For {duration(now - health.outage_began_at)} the worker has failed even on items that worked before. '
                f'Go on once the site is back, or raise maxOutageSecs. {ending.description or health.last_failure}',
            )

    def _give_retry_back(self) -> None:
        """Give every item without a row one more try, since the outage may have grazed its run unnoticed."""
        state = self._state
        state.accounts.extra_retries += 1
        for span in list(state.empty):
            if Pile.at(span[0]).retries == self._rules.max_retries + state.accounts.extra_retries:
                state.empty.remove(*span)
                state.parked.add(*span)

    def forgive(self) -> None:
        """Give back the items and the retries that were lost since the worker was last seen to work."""
        state, health = self._state, self._health
        for blamed in health.blamed:
            for place in (state.failed, state.empty, state.isolated):
                for span in list(place.within(*blamed)):
                    place.remove(*span)
            state.waiting.add(*blamed)
        health.blamed = Spans()
        for range_ in state.owners():
            range_.failures = range_.misses = 0
