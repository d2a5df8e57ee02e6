"""Decides what follows a failed run: a retry, a shorter range, more memory, isolation, or giving up."""

import itertools
import random

from .accounting import SUSPECTS_LEAST, Accounting
from .events import Ending, Outcome
from .health import HealthCheck
from .rules import Rules
from .spans import divide
from .state import Attempt, Range, State

BACKOFF_SECS = 2
BACKOFF_SECS_MAX = 60
BACKOFF_JITTER = 1.25
ISOLATION_PARTS = 4
"""Quarters need as many runs as halves do, in half as many rounds."""


class Failures:
    """Every remedy either uses up a retry or makes the range smaller, so a job always ends."""

    def __init__(self, state: State, rules: Rules, accounting: Accounting, health: HealthCheck) -> None:
        self._state, self._rules, self._accounting, self._health = state, rules, accounting, health

    def handle(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> Outcome:
        """Decide for a range whose run failed in a way that may be its items' fault."""
        state = self._state
        self._health.note_failure(range_, attempt, ending)
        # A worker that cannot get through one item with its memory says nothing about the items.
        isolate = self._rules.may_isolate and (not ending.out_of_memory or state.limits.items_survived > 0)
        if self._accounting.salvage(range_, attempt, ending, now, has_crashed=True):
            return 'continued'
        if isolate and ending.tally and not ending.tally.items and self._set_suspects_apart(range_, ending):
            return 'split'
        range_.failures += 1
        parts = min(ISOLATION_PARTS, range_.size // self._least_items()) if isolate else 1
        if range_.failures <= self._retries(range_, isolate=isolate, can_split=parts > 1):
            backoff_secs = min(BACKOFF_SECS * 2 ** (range_.failures - 1), BACKOFF_SECS_MAX)
            range_.ready_at = now + backoff_secs * random.Random(attempt.key).uniform(1, BACKOFF_JITTER)
            return 'retried'
        del state.ranges[range_.id]
        if parts > 1:
            for span in divide(range_.start, range_.stop, parts):
                state.add_range(span, is_suspect=True, memory_mbytes=range_.memory_mbytes)
            return 'split'
        state.failed.add(range_.start, range_.stop)
        if isolate:
            state.isolated.add(range_.start, range_.stop)
        self._health.blame(range_.start, range_.stop)
        return 'failed'

    def _least_items(self) -> int:
        """Return the smallest range that can be run. Padding needs rows that name their items."""
        return 1 if self._state.accounts.match_field else self._rules.min_items

    def _retries(self, range_: Range, *, isolate: bool, can_split: bool) -> int:
        """Return how many retries a range gets. Before any retry has helped in this job, ranges are split instead."""
        most = self._rules.max_retries
        if not isolate or self._state.health.is_flaky or not (can_split or range_.is_suspect):
            return most
        return 0 if range_.is_suspect and can_split else min(most, 1)

    def _set_suspects_apart(self, range_: Range, ending: Ending) -> bool:
        """Split a range that died before its first row: into the items that the log names, or else its first few."""
        state, count = self._state, SUSPECTS_LEAST * ISOLATION_PARTS**range_.misses
        if range_.size <= ISOLATION_PARTS * count:
            return False
        del state.ranges[range_.id]
        named = () if range_.misses else ending.named
        suspects = [(position, position + 1) for position in named] or [(range_.start, range_.start + count)]
        for span in itertools.pairwise(sorted({range_.start, range_.stop, *itertools.chain(*suspects)})):
            part = state.add_range(span, is_suspect=span in suspects, memory_mbytes=range_.memory_mbytes)
            part.misses = 0 if part.is_suspect else range_.misses + 1
        return True
