"""Decides what becomes of an attempt that has ended, and of its items."""

from .events import Ending, Outcome
from .policies import Policies
from .rules import Rules
from .spans import divide
from .state import Attempt, Range, State

LATE_MARK_SHARE = 0.7
"""A run that timed out was still advancing if it made progress after this share of its time."""


class Endings:
    """Sends each ending to the policy that it calls for."""

    def __init__(self, state: State, rules: Rules, policies: Policies) -> None:
        self._state, self._rules, self._policies = state, rules, policies

    def handle(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> Outcome:
        state, policies = self._state, self._policies
        range_.attempt = None
        # Matched rows show which items a run that met a limit has done, unless a cost cap may have cut one in two.
        is_matched = state.accounts.match_field and not (ending.met_cost_cap and state.accounts.has_many_rows)
        is_short = ending.met_limit and not is_matched
        succeeded = ending.status == 'SUCCEEDED' and not is_short
        policies.budget.note_end(range_, attempt, ending, now)
        policies.pace.note_end(range_, attempt, ending)
        if ending.tally:
            state.accounts.has_many_rows |= ending.tally.has_many_rows
        if range_.is_probe:
            del state.ranges[range_.id]
            has_answer = attempt.abort != 'unwanted' and not ending.interrupted
            if has_answer and policies.health.note_probe(range_, ending, now):
                policies.scaling.note_recovery(now)
            return 'probe'
        if succeeded:
            policies.memory.note_success(range_, attempt)
            policies.health.note_success(range_, ending)
            policies.scaling.note_success()
            policies.accounting.keep(range_, attempt, ending, now)
            return 'kept'
        policies.memory.note_survival(attempt, ending.items_done or 0)
        return self._excuse(range_, attempt, ending, now) or self._fail(range_, attempt, ending, now)

    def _excuse(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> Outcome | None:
        """Deal with an ending that is no fault of the items, and so uses up no retry."""
        state, rules, policies = self._state, self._rules, self._policies
        abort = attempt.abort if ending.status != 'FAILED' else None
        outcome: Outcome
        if ending.interrupted or abort == 'unwanted':
            outcome = 'stopped'
        elif abort == 'slow':
            outcome = 'outraced'
        elif abort == 'cost' or (ending.met_cost_cap and policies.budget.is_its_cap(attempt, ending)):
            policies.budget.note_capped(range_, attempt, ending.items_done)
            outcome = 'stopped'
            if not rules.may_rerun:
                state.halt(
                    'budget', 'A run reached its share of maxCostUsd: raise it, or set outputMode to exactlyOnce.'
                )
        elif self._learn_limit(range_, attempt, ending):
            outcome = 'resized'
        else:
            return None
        policies.accounting.salvage(range_, attempt, ending, now, has_crashed=False)
        if range_.size and abort == 'slow':
            self._recut(range_, attempt.parts)
        elif range_.size and (abort == 'long' or self._ran_out_of_time(range_, attempt, ending)):
            self._shorten(range_, attempt, now)
        return outcome

    def _learn_limit(self, range_: Range, attempt: Attempt, ending: Ending) -> bool:
        """Return whether the run met a limit of time, memory or pages that the next ones will stay within."""
        rules, limits, policies = self._rules, self._state.limits, self._policies
        if ending.out_of_memory:
            return policies.memory.fit(range_, attempt, ending, policies.scaling.room.mbytes_ever)
        if ending.met_limit:
            items = min(range_.size // 2 if ending.items_done is None else ending.items_done, range_.size - 1)
            if items < rules.min_items:
                return False
            limits.items_per_run = min(items, limits.items_per_run or items)
            return rules.may_rerun
        return (attempt.abort == 'long' and ending.status != 'FAILED') or self._ran_out_of_time(range_, attempt, ending)

    def _ran_out_of_time(self, range_: Range, attempt: Attempt, ending: Ending) -> bool:
        """Return whether a run timed out only because its range was too long."""
        rules = self._rules
        was_advancing = len(attempt.marks) > 1 and attempt.marks[-1][0] > LATE_MARK_SHARE * ending.secs
        may_recut = rules.balanced and rules.may_rerun and range_.size >= 2 * rules.min_items
        return ending.status == 'TIMED-OUT' and not ending.interrupted and was_advancing and may_recut

    def _recut(self, range_: Range, parts: int) -> None:
        del self._state.ranges[range_.id]
        for span in divide(range_.start, range_.stop, max(1, min(parts, range_.size // self._rules.min_items))):
            self._state.add_range(span, recuts=range_.recuts + 1, memory_mbytes=range_.memory_mbytes)

    def _shorten(self, range_: Range, attempt: Attempt, now: float) -> None:
        """Cut a range to what its run's speed fits in the time, and put the rest back."""
        policies, least = self._policies, self._rules.min_items
        secs, items = attempt.marks[-1]
        limit_secs = policies.sizing.limit_secs(now, keeps_rows=policies.accounting.keeping == 'surely')
        size = policies.sizing.items_within(limit_secs, policies.pace.recent_item_secs(attempt) or secs / items)
        size = max(least, min(size, range_.size // 2))
        if range_.size - size >= least:
            self._state.waiting.add(range_.start + size, range_.stop)
            range_.stop = range_.start + size

    def _fail(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> Outcome:
        state, policies = self._state, self._policies
        outcome = policies.failures.handle(range_, attempt, ending, now)
        if attempt.run_id and outcome != 'continued':
            policies.scaling.note_failure(range_, attempt, now)
        most = self._rules.max_failed_runs
        if most and state.health.failed_runs >= most and (state.waiting or state.ranges or state.deliveries):
            message = f'The job stopped after {most:,} failed runs: fix the cause, or raise maxFailedRuns.'
            state.halt('failedRuns', f'{message} {ending.description}')
        return outcome
