"""Decides what follows a failed run: continuing, a retry, isolation, or giving up."""

import random

from ....runner.errors import Error, Kind
from ....store.on_ranges.ids import Ids
from ..evidence import Ending, Evidence, MatchStats
from ..rules import Rules
from ..state import State
from ..work import Attempt, Outcome, Range
from .health import HealthCheck
from .held_rows import HeldRows
from .silence import SUSPECTS_AHEAD, EarlyEnd, classify_early_end

BACKOFF_SECS = 2
BACKOFF_SECS_MAX = 60
BACKOFF_JITTER = 1.25
ISOLATION_PARTS = 4
"""A failing range is split in four, which needs as many runs as halving does, in half as many rounds."""


class FailurePolicy:
    """Handles failed runs. Each remedy uses up a retry or makes the range smaller, so a job always ends."""

    def __init__(self, state: State, rules: Rules, held_rows: HeldRows, health: HealthCheck) -> None:
        self._state, self._rules, self._held_rows, self._health = state, rules, held_rows, health

    def handle(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> Outcome:
        """Decide for a range whose run failed in a way that may be its items' fault."""
        state, stats = self._state, ending.stats
        self._health.on_failure(attempt, ending, now)
        # A worker that cannot get through one item with its memory says nothing about the items.
        isolate = self._rules.may_isolate and (not ending.out_of_memory or state.limits.items_survived > 0)
        if stats and (early_end := self._held_rows.keep_finished_items(range_, attempt, stats, has_crashed=True)):
            self._queue_rest(range_, early_end)
            return 'continued'
        if isolate and stats and (self._narrow_down(range_, stats) or self._set_suspects_apart(range_, stats)):
            return 'split'
        range_.failures += 1
        parts = min(ISOLATION_PARTS, range_.size // self._least_items()) if isolate else 1
        if range_.failures <= self._retries(range_, isolate=isolate, can_split=parts > 1):
            backoff_secs = min(BACKOFF_SECS * 2 ** (range_.failures - 1), BACKOFF_SECS_MAX)
            range_.ready_at = now + backoff_secs * random.Random(attempt.key).uniform(1, BACKOFF_JITTER)
            return 'retried'
        del state.ranges[range_.id]
        if parts > 1:
            for ids in self._split(range_, stats, parts):
                state.split_off(range_, ids, role='suspect')
            return 'split'
        kind: Kind = 'isolated' if isolate else 'no_memory' if self._rules.may_isolate else 'run_failed'
        self._health.fail_provisionally(range_.ids, attempt.key, Error(kind, ending.cause))
        return 'failed'

    def on_success(self) -> None:
        """Queue the items again that failed for lack of memory, now that a run has got by with it."""
        if self._state.store.facts.count('failed'):
            self._state.requeue_failed(self._state.store.failed_by('no_memory'))

    def _split(self, range_: Range, stats: MatchStats | None, parts: int) -> list[Ids]:
        """Split a range that keeps dying. Of a few suspects, those with a row are hardly at fault, so stay as one."""
        if not (stats and 0 < stats.items < range_.size <= SUSPECTS_AHEAD * ISOLATION_PARTS):
            return range_.ids.divide(parts)
        others = range_.ids.pick(stats.evidence, *set(Evidence) - {Evidence.HAS_ROW})
        return [range_.ids.pick(stats.evidence, Evidence.HAS_ROW), *others.divide(parts)]

    def _narrow_down(self, range_: Range, stats: MatchStats) -> bool:
        """Split a range where its run died. The items before that run again together, and are narrowed no further."""
        early_end = classify_early_end(stats, has_crashed=True)
        if not (early_end.finished and early_end.suspects) or range_.runs_without_progress:
            return False
        passed = range_.ids.without(early_end.suspects | early_end.unreached)
        self._state.split_off(range_, passed, runs_without_progress=1)
        self._queue_rest(range_, early_end)
        range_.role = 'work'
        return True

    def _queue_rest(self, range_: Range, early_end: EarlyEnd) -> None:
        """Give the items that a crashed run was working on a range of their own. The range keeps the unreached ones."""
        state = self._state
        if early_end.suspects:
            state.add_range(range_.ids.at(early_end.suspects), role='suspect' if self._rules.may_isolate else 'work')
        range_.ids = range_.ids.at(early_end.unreached)
        if not range_.ids:
            del state.ranges[range_.id]

    def _least_items(self) -> int:
        """Return the smallest range that can be run. Padding needs rows that name their items."""
        return 1 if self._state.capabilities.match_field else self._rules.min_items

    def _retries(self, range_: Range, *, isolate: bool, can_split: bool) -> int:
        """Return how many retries a range gets. Before any retry has helped in this job, ranges are split instead."""
        most, is_suspect = self._rules.max_retries, range_.role == 'suspect'
        if not isolate or self._state.capabilities.is_flaky or not (can_split or is_suspect):
            return most
        return 0 if is_suspect and can_split else min(most, 1)

    def _set_suspects_apart(self, range_: Range, stats: MatchStats) -> bool:
        """Split off the first items of a run that died before it was known to have finished any."""
        state, count = self._state, SUSPECTS_AHEAD * ISOLATION_PARTS**range_.runs_without_progress
        with_rows = stats.evidence.rfind(Evidence.HAS_ROW) + 1
        if range_.size <= ISOLATION_PARTS * count + with_rows:
            return False
        del state.ranges[range_.id]
        state.split_off(range_, range_.ids.part(0, with_rows + count), role='suspect')
        rest = range_.ids.part(with_rows + count)
        state.split_off(range_, rest, runs_without_progress=range_.runs_without_progress + 1)
        return True
