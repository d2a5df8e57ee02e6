"""Decides what follows a failed run: going on, a retry, isolation, or giving up."""

import itertools
import random

from .events import Ending, Outcome
from .health import ALONE, HealthCheck
from .holds import Holds
from .ids import Ids
from .ledger import ItemState
from .outcomes import SUSPECTS_AHEAD, Fate, Mark, Tally
from .rules import Rules
from .state import Attempt, Range, State

BACKOFF_SECS = 2
BACKOFF_SECS_MAX = 60
BACKOFF_JITTER = 1.25
ISOLATION_PARTS = 4
"""Quarters need as many runs as halves do, in half as many rounds."""

NO_MEMORY = 'its run had too little memory'


class Failures:
    """Every remedy either uses up a retry or makes the range smaller, so a job always ends."""

    def __init__(self, state: State, rules: Rules, holds: Holds, health: HealthCheck) -> None:
        self._state, self._rules, self._holds, self._health = state, rules, holds, health

    def handle(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> Outcome:
        """Decide for a range whose run failed in a way that may be its items' fault."""
        state, tally = self._state, ending.tally
        self._health.note_failure(attempt, ending, now)
        # A worker that cannot get through one item with its memory says nothing about the items.
        isolate = self._rules.may_isolate and (not ending.out_of_memory or state.limits.items_survived > 0)
        if tally and (fates := self._holds.set_aside(range_, attempt, tally, has_crashed=True)):
            self._go_on(range_, fates, tally)
            return 'continued'
        may_point = tally and (not tally.items or self._holds.keeping != 'never')
        if isolate and tally and may_point and self._set_suspects_apart(range_, tally):
            return 'split'
        range_.failures += 1
        parts = min(ISOLATION_PARTS, range_.size // self._least_items()) if isolate else 1
        if range_.failures <= self._retries(range_, isolate=isolate, can_split=parts > 1):
            backoff_secs = min(BACKOFF_SECS * 2 ** (range_.failures - 1), BACKOFF_SECS_MAX)
            range_.ready_at = now + backoff_secs * random.Random(attempt.key).uniform(1, BACKOFF_JITTER)
            return 'retried'
        del state.ranges[range_.id]
        if parts > 1:
            for ids in range_.ids.divide(parts):
                state.add_range(ids, role='suspect', memory_mbytes=range_.memory_mbytes)
            return 'split'
        self._health.blame(range_.ids, attempt.record_id, ALONE if isolate else NO_MEMORY * self._rules.may_isolate)
        return 'failed'

    def note_success(self) -> None:
        """Give back the items that failed together while the memory seemed too little for any item."""
        ledger = self._state.ledger
        failed = ledger.group(ledger.find(ItemState.BLAMED, ItemState.FAILED), lambda entry: entry.reason)
        self._state.put_back(failed.get(NO_MEMORY, Ids()))

    def _go_on(self, range_: Range, fates: bytes, tally: Tally) -> None:
        """Try apart the items that a crashed run had in hand. The range keeps those that it never reached."""
        state, ids, others = self._state, range_.ids, bytearray(fates)
        for place in tally.accused:
            others[place] = Fate.BLANK
        groups = [*(ids.part(place, place + 1) for place in tally.accused), ids.pick(bytes(others), Fate.SUSPECT)]
        for suspects in filter(None, groups):
            state.add_range(suspects, role='suspect' if self._rules.may_isolate else 'work')
        range_.ids = ids.pick(fates, Fate.UNREACHED)
        if not range_.ids:
            del state.ranges[range_.id]

    def _least_items(self) -> int:
        """Return the smallest range that can be run. Padding needs rows that name their items."""
        return 1 if self._state.habits.match_field else self._rules.min_items

    def _retries(self, range_: Range, *, isolate: bool, can_split: bool) -> int:
        """Return how many retries a range gets. Before any retry has helped in this job, ranges are split instead."""
        most, is_suspect = self._rules.max_retries, range_.role == 'suspect'
        if not isolate or self._state.habits.is_flaky or not (can_split or is_suspect):
            return most
        return 0 if is_suspect and can_split else min(most, 1)

    def _set_suspects_apart(self, range_: Range, tally: Tally) -> bool:
        """Split a range that died at its head: into the items that the log names, or else its first few."""
        state, count = self._state, SUSPECTS_AHEAD * ISOLATION_PARTS**range_.misses
        with_rows = tally.marks.rfind(Mark.HAS_ROW) + 1
        if range_.size <= ISOLATION_PARTS * count + with_rows:
            return False
        del state.ranges[range_.id]
        accused = () if range_.misses else tally.accused
        suspects = [(place, place + 1) for place in accused] or [(0, with_rows + count)]
        for span in itertools.pairwise(sorted({0, range_.size, *itertools.chain(*suspects)})):
            part = state.add_range(range_.ids.part(*span), memory_mbytes=range_.memory_mbytes)
            part.role, part.misses = ('suspect', 0) if span in suspects else ('work', range_.misses + 1)
        return True
