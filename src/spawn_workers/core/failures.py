"""What follows a failed run: a retry, a shorter range, more memory, isolation, or giving up."""

import random
from dataclasses import dataclass
from typing import Literal

from .rules import Rules
from .spans import divide
from .state import Attempt, Range, State, Stop

Outcome = Literal['kept', 'retried', 'resized', 'split', 'failed', 'outraced', 'probe', 'stopped']
"""What became of an attempt."""

BACKOFF_SECS = 2
BACKOFF_SECS_MAX = 60
ISOLATION_PARTS = 4
"""Quarters need as many runs as halves do, in half as many rounds."""

SPARE_STARTS = 36
"""Beyond `workerCount`, the starts after which a worker that has only failed is given up."""
PROBES_MAX = 22
PROBES_AT_ONCE = 4

LIFE_SHARE = 0.7
"""Of the items after which a leak killed a run, in the ranges that follow."""
LEAK_ITEMS_LEAST = 100
"""A run that dies sooner is better helped by more memory than by a start-up every few items."""


@dataclass(frozen=True)
class Ending:
    """How a run ended."""

    status: str
    secs: float
    description: str = ''
    cost_usd: float | None = None
    items_done: int | None = None
    out_of_memory: bool = False
    memory_levelled: bool = False
    """Its memory was no longer growing in step with its items."""
    interrupted: bool = False
    """It ended because the coordinator did."""


class Failures:
    """Every remedy either uses up a retry or makes the range smaller or its memory larger, so a job always ends."""

    def __init__(self, state: State, rules: Rules) -> None:
        self._state, self._rules = state, rules

    def memory_mbytes(self, range_: Range | None = None) -> int:
        return max(self._state.memory_mbytes or self._rules.memory_mbytes, range_.memory_mbytes if range_ else 0)

    def note_survival(self, attempt: Attempt, items: int) -> None:
        state = self._state
        if attempt.memory_mbytes <= self.memory_mbytes():
            state.items_survived = max(state.items_survived, items)

    def note_success(self, range_: Range, attempt: Attempt) -> None:
        state = self._state
        self.note_survival(attempt, range_.size)
        state.has_succeeded = True
        state.is_flaky |= range_.failures > 0
        state.failure_streak = state.failed_probes = 0
        if state.items_per_life:
            state.items_per_life = max(state.items_per_life, int(range_.size * LIFE_SHARE))
        for probe in [each for each in state.ranges.values() if each.role == 'probe' and each is not range_]:
            state.dismiss(probe)

    def handle(self, range_: Range, attempt: Attempt, ending: Ending, now: float, room_mbytes: float) -> Outcome:
        """Decide for an owner whose run failed."""
        state, rules = self._state, self._rules
        if ending.out_of_memory and self._fit_memory(range_, attempt, ending, room_mbytes):
            return 'resized'
        if self._ran_out_of_time(range_, attempt, ending):
            state.dissolve(range_)
            return 'resized'
        self.note_failure(ending)
        range_.failures += 1
        # A worker that cannot get through one item with its memory says nothing about the items.
        isolate = rules.isolate_failures and not rules.empty_dataset
        isolate &= not ending.out_of_memory or state.items_survived > 0
        if range_.failures <= self._retries(range_, isolate=isolate):
            backoff_secs = min(BACKOFF_SECS * 2 ** (range_.failures - 1), BACKOFF_SECS_MAX)
            range_.ready_at = now + backoff_secs * random.Random(attempt.key).uniform(1, 1.25)
            return 'retried'
        del state.ranges[range_.id]
        if isolate and range_.size > 1:
            for span in divide(range_.start, range_.stop, ISOLATION_PARTS):
                state.add_range(span, is_suspect=True, memory_mbytes=range_.memory_mbytes)
            return 'split'
        state.failed.add(range_.start, range_.stop)
        if isolate:
            state.isolated.add(range_.start, range_.stop)
        elif rules.abort_others and not rules.fire_and_forget and state.failed.size > rules.tolerated_failed_items:
            state.stop = state.stop or Stop('failure', ending.description)
        return 'failed'

    def note_failure(self, ending: Ending) -> None:
        self._state.failure_streak += 1
        self._state.last_failure = ending.description

    def _retries(self, range_: Range, *, isolate: bool) -> int:
        """Until chance has been seen to fail a run, splitting is the better retry."""
        most = self._rules.max_retries
        if not isolate or self._state.is_flaky or (range_.size == 1 and not range_.is_suspect):
            return most
        return 0 if range_.is_suspect and range_.size > 1 else min(most, 1)

    def _ran_out_of_time(self, range_: Range, attempt: Attempt, ending: Ending) -> bool:
        """Whether the range was simply too long. Its speed is known now, so it will be cut to fit."""
        was_advancing = len(attempt.marks) > 1 and attempt.marks[-1][0] > 0.7 * ending.secs
        too_long = ending.status == 'TIMED-OUT' and was_advancing and attempt.items_done < range_.size
        return too_long and self._rules.balanced and self._rules.may_rerun and range_.runs == 1

    def _fit_memory(self, range_: Range, attempt: Attempt, ending: Ending, room_mbytes: float) -> bool:
        """Answer a lack of memory with more of it or with shorter ranges. False if neither can help."""
        state, rules, done = self._state, self._rules, ending.items_done
        if attempt.memory_mbytes < self.memory_mbytes(range_):
            return True
        doubled = attempt.memory_mbytes * 2
        may_raise = doubled <= min(rules.max_worker_memory_mbytes or 0, room_mbytes)
        if state.items_survived > (range_.size if done is None else 1.5 * done + 20):
            # Other runs got much further, so it is something in this range.
            range_.memory_mbytes = doubled if may_raise else range_.memory_mbytes
            return may_raise
        if may_raise and (ending.memory_levelled or (done or 0) < LEAK_ITEMS_LEAST):
            state.memory_mbytes, state.items_per_life = doubled, None
            return True
        items = range_.size // 4 if done is None else int(min(done, range_.size - 1) * LIFE_SHARE)
        if items < 3 or rules.empty_dataset:
            return False
        state.items_per_life = min(items, state.items_per_life or items)
        if rules.may_rerun:
            state.dissolve(range_)
        return rules.may_rerun

    # Telling a broken worker from bad items

    def is_in_doubt(self, running: int) -> bool:
        """Whether so many runs have failed in a row that no more work should be paid for until one succeeds."""
        state, rules = self._state, self._rules
        if not state.failure_streak or (state.has_succeeded and not self._may_probe):
            return False
        spare = SPARE_STARTS - PROBES_MAX - 2 if self._may_probe else SPARE_STARTS
        return state.failure_streak + running >= rules.worker_count + spare

    @property
    def _may_probe(self) -> bool:
        return self._rules.isolate_failures and not self._rules.empty_dataset

    def investigate(self, now: float) -> None:
        """Try single items, whose rows are dropped: ones that succeeded before, or else ones from all over the list."""
        state = self._state
        probes = sum(each.role == 'probe' for each in state.ranges.values())
        tried = state.failed_probes + probes
        if self._may_probe and tried < PROBES_MAX:
            for number in range(0 if probes else min(tried + 1, PROBES_AT_ONCE, PROBES_MAX - tried)):
                place = (tried + number + 1) * 0.618034 % 1
                index = state.done.nth(int(place * state.done.size)) if state.done else int(place * state.total)
                state.add_range((index, index + 1), role='probe', ready_at=now + min(tried + 0.1, 2 * BACKOFF_SECS))
        elif not state.running():
            runs = state.failure_streak + state.failed_probes
            message = f'The worker fails on everything ({runs} runs in a row), so fix it first. {state.last_failure}'
            state.stop = Stop('failure', message)
