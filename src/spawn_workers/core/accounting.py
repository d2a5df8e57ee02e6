"""Decides what follows from the rows: which items of a dead run are kept, and which are tried again."""

from typing import Literal

from .events import Delivered, Ending, Leftover, Tally
from .health import HealthCheck
from .piles import Pile
from .rules import Rules
from .spans import divide
from .state import Attempt, Delivery, Range, State

SINGLE_ROWS_LEAST = 20
"""So many items must have shown one row each before one row is taken to complete an item."""
HELD_MAX = 3
SUSPECTS_LEAST = 3
"""The items after a dead run's last row that it may have had in hand."""
SAMPLE_LEAST = 50
SAMPLE_MOST = 1000
SAMPLE_SHARE = 0.04


class Accounting:
    """Follows items through deliveries and piles."""

    def __init__(self, state: State, rules: Rules, health: HealthCheck) -> None:
        self._state, self._accounts, self._rules, self._health = state, state.accounts, rules, health

    @property
    def keeping(self) -> Literal['never', 'maybe', 'surely']:
        """Whether a run that ended now would keep the items that it has finished."""
        accounts = self._accounts
        if not accounts.match_field or accounts.has_many_rows:
            return 'never'
        return 'surely' if accounts.single_rows >= SINGLE_ROWS_LEAST else 'maybe'

    # Runs

    def keep(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> None:
        """Take the items of a run that succeeded."""
        state, accounts = self._state, self._accounts
        del state.ranges[range_.id]
        if not self._rules.exactly_once:
            self._close_unmatched(range_.start, range_.stop, attempt.blank)
            return
        delivery = self._add_delivery(range_, attempt, now)
        delivery.pages, delivery.met_limit = ending.pages, ending.met_limit
        if not accounts.match_field and self._health.is_checking and self._health.mostly_failed(ending):
            delivery.hold = 'health'

    def salvage(self, range_: Range, attempt: Attempt, ending: Ending, now: float, *, has_crashed: bool) -> bool:
        """Set aside what a dead run finished. The range keeps the rest, and is gone if there is none."""
        tally = ending.tally
        if not (tally and tally.items) or self.keeping == 'never' or (self.keeping == 'maybe' and range_.size == 1):
            return False
        delivery = self._add_delivery(range_, attempt, now)
        delivery.row_limit, delivery.hold = tally.rows, None if self.keeping == 'surely' else 'rows'
        delivery.stop = tally.frontier
        if has_crashed:
            delivery.has_crashed, delivery.named = True, list(ending.named)
            delivery.stop = min(range_.stop, max(tally.frontier + SUSPECTS_LEAST, max(ending.named, default=0) + 1))
        range_.start, range_.failures, range_.misses, range_.is_suspect = delivery.stop, 0, 0, False
        if not range_.size:
            del self._state.ranges[range_.id]
        return True

    def _add_delivery(self, range_: Range, attempt: Attempt, now: float) -> Delivery:
        assert attempt.run_id and attempt.dataset_id  # noqa: PT018
        delivery = Delivery(range_.start, range_.stop, attempt.run_id, attempt.dataset_id, now)
        delivery.is_rerun, delivery.blank, delivery.padding = attempt.is_rerun, attempt.blank, attempt.padding
        self._state.deliveries[delivery.run_id] = delivery
        return delivery

    # Deliveries

    def close(self, delivery: Delivery, event: Delivered) -> None:
        """Take a delivery whose rows are all in the output."""
        state, accounts = self._state, self._accounts
        del state.deliveries[delivery.run_id]
        if not event.tally:
            self._close_unmatched(delivery.start, delivery.stop, delivery.blank)
            return
        stop = event.unreached_from or delivery.stop
        state.done.add(delivery.start, stop)
        accounts.blank += event.blank
        if stop < delivery.stop:
            state.waiting.add(stop, delivery.stop)
        if event.items_reached:
            state.limits.items_per_run = max(state.limits.items_per_run or 0, event.items_reached)
        self._health.note_delivery(delivery, event)
        self._learn(delivery, event.tally)
        for leftover in event.leftovers:
            self._place(leftover)

    def _close_unmatched(self, start: int, stop: int, blank: int) -> None:
        self._state.done.add(start, stop)
        self._accounts.blank += blank
        self._accounts.unmatched += stop - start - blank
        if not blank:
            self._health.note_proven(range(start, stop))

    def _learn(self, delivery: Delivery, tally: Tally) -> None:
        accounts, source = self._accounts, Pile.at(delivery.start)
        if delivery.row_limit is None:
            accounts.has_many_rows |= tally.has_many_rows
            accounts.single_rows += tally.items
        if delivery.rows_copied or tally.items:
            for start in accounts.samples:
                sampled = Pile.at(start)
                accounts.samples[start] |= sampled.cause == source.cause and sampled.retries <= source.retries

    def _place(self, leftover: Leftover) -> None:
        state, pile = self._state, Pile.at(leftover.span[0])
        start, stop = leftover.span
        self._accounts.moved += stop - start
        if leftover.suspicion:
            for span in divide(start, stop, stop - start if leftover.suspicion == 'named' else 1):
                state.add_range(span, is_suspect=self._rules.may_isolate)
        elif pile.cause == 'rest':
            state.waiting.add(start, stop)
        elif pile.retries <= self._rules.max_retries + self._accounts.extra_retries:
            state.parked.add(start, stop)
        else:
            state.empty.add(start, stop)
            if state.health.is_ailing:
                self._health.blame(start, stop)

    # What waits

    def review(self) -> list[Delivery]:
        """Let go of what need not wait any longer, and return the deliveries whose rows are dropped."""
        state = self._state
        dropped = [each for each in state.deliveries.values() if each.hold and not self._release(each)]
        for delivery in dropped:
            del state.deliveries[delivery.run_id]
            state.waiting.add(delivery.start, delivery.stop)
        if state.stop or state.due_deliveries() or self._health.is_checking:
            return dropped
        is_quiet = not (state.waiting or state.ranges)
        held = list(state.deliveries.values())
        if held and (is_quiet or (len(held) >= HELD_MAX and not self._has_short_range())):
            dropped += self._seek_evidence(held, is_quiet=is_quiet)
        elif is_quiet and state.count_is_final:
            self._unpark()
        return dropped

    def _release(self, delivery: Delivery) -> bool:
        """Lift a hold whose question has been answered. Return False if the answer is to drop the rows."""
        if delivery.hold == 'health':
            delivery.hold = 'health' if self._health.is_checking else None
            return self._state.health.outage_began_at is None
        delivery.hold = None if self.keeping == 'surely' else 'rows'
        return self.keeping != 'never'

    def _has_short_range(self) -> bool:
        return any(each.size <= SINGLE_ROWS_LEAST for each in self._state.ranges.values())

    def _seek_evidence(self, held: list[Delivery], *, is_quiet: bool) -> list[Delivery]:
        """Run a few held items again, since only a run that succeeds can show how many rows an item has."""
        state = self._state
        if is_quiet and self._accounts.single_rows:  # A list this short has no more to show.
            for delivery in held:
                delivery.hold = None
            return []
        delivery = max(held, key=lambda each: each.size)
        size = min(SINGLE_ROWS_LEAST, max(1, delivery.size // 2))
        state.add_range((delivery.start, delivery.start + size))
        delivery.start += size
        return [] if delivery.size else [state.deliveries.pop(delivery.run_id)]

    def _unpark(self) -> None:
        """Try the items without a row again: of many, a sample first, and the rest only if the sample gives rows.

        A sample goes through all its retries before its pile is judged.
        """
        state, samples = self._state, self._accounts.samples
        latest = {pile.cause: pile for pile in (Pile.at(start) for start, _ in state.parked)}
        for pile in latest.values():
            spans = list(state.parked.within(*pile.span))
            size = sum(stop - start for start, stop in spans)
            gave_rows = samples.pop(pile.start, None)
            if gave_rows is None and size > 2 * SAMPLE_LEAST:
                samples[pile.start], size = False, int(min(max(SAMPLE_LEAST, SAMPLE_SHARE * size), SAMPLE_MOST))
            for start, stop in spans:
                if taken := min(size, stop - start):
                    state.parked.remove(start, start + taken)
                    (state.empty if gave_rows is False else state.waiting).add(start, start + taken)
                    if gave_rows is False:
                        self._health.blame(start, stop, is_ailing=True)
                    size -= taken
