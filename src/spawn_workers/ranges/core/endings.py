"""Decides what follows from a run that has ended."""

from ...errors import LAST_ERROR
from ...store.on_ranges.ids import Ids
from ...wording.setting_names import setting
from ...wording.words import count_of
from .evidence import Ending
from .policies import Policies
from .rules import Rules
from .state import State
from .work import Attempt, Delivery, Outcome, Range

LATE_PROGRESS_SHARE = 0.7
"""A run that timed out was still advancing if it made progress after this share of its time."""


class RunEndHandler:
    """Passes the end of each run to the policies that must know of it, and returns the attempt's outcome."""

    def __init__(self, state: State, rules: Rules, policies: Policies) -> None:
        self._state, self._rules, self._policies = state, rules, policies

    def handle(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> Outcome:
        state, policies = self._state, self._policies
        range_.attempt = None
        policies.budget.on_end(range_, attempt, ending, now)
        policies.speed.on_end(range_, attempt, ending)
        if range_.is_probe:
            del state.ranges[range_.id]
            if self._rules.exactly_once and not state.store.in_states('done', 'unchecked', among=range_.ids):
                policies.held_rows.hold(range_, attempt, ending, now)
            if attempt.abort != 'unwanted' and not ending.interrupted:
                policies.health.on_probe(range_, attempt, ending, now)
            return 'probe'
        if ending.is_whole:
            self._succeed(range_, attempt, ending, now)
            return 'kept'
        policies.memory.on_survival(attempt, ending.items_done or 0)
        policies.held_rows.hold(range_, attempt, ending, now)
        if not ending.has_receipts:
            policies.health.on_early_end(range_, ending, now)
        if outcome := self._outside_cause(range_, attempt, ending):
            self._queue_rest(range_, attempt, ending)
            return outcome
        return self._fail(range_, attempt, ending, now)

    def _succeed(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> None:
        state, policies, run_id = self._state, self._policies, attempt.record_id
        del state.ranges[range_.id]
        policies.memory.on_success(range_, attempt)
        if 2 * attempt.memory_mbytes <= policies.scaling.capacity.mbytes:
            policies.sizing.on_spare_memory(range_)
        policies.failures.on_success()
        policies.health.on_success(range_, now)
        policies.scaling.on_success()
        if ending.has_receipts:
            policies.receipts.close(range_, attempt, ending, now)
            policies.budget.on_reached(run_id, len(attempt.settled) or range_.size)
            return
        if ending.stats:  # The run gave up on all its items, and its error rows may yet turn out to be receipts.
            policies.held_rows.hold(range_, attempt, ending, now)
            policies.item_outcomes.close_failed(range_.ids, attempt, ending.stats, now)
            return
        delivery = Delivery.of(range_.ids, attempt, now, totals=ending.totals, blank=attempt.blank)
        if attempt.dataset_id:
            state.deliveries[run_id] = delivery
        else:
            policies.item_outcomes.close_unread(delivery, now)

    def _outside_cause(self, range_: Range, attempt: Attempt, ending: Ending) -> Outcome | None:
        """Return the outcome of a run that the job ended, or that met a limit which the next runs will stay within."""
        rules, policies = self._rules, self._policies
        abort = attempt.abort if ending.status != 'FAILED' else None
        if ending.interrupted or abort == 'unwanted':
            return 'stopped'
        if abort == 'slow':
            return 'outraced'
        if abort == 'cost' or (ending.totals.limit == 'cost' and policies.budget.met_own_cap(attempt, ending)):
            policies.budget.on_capped(range_, attempt, ending.items_done)
            if not rules.may_rerun:
                message = (
                    f'A run reached its share of {setting("maxCostUsd")}: raise it, '
                    f'or set {setting("outputMode")} to exactlyOnce.'
                )
                self._state.halt('budget', message)
            return 'stopped'
        if ending.out_of_memory:
            will_fit = policies.memory.adjust_after_death(
                range_, attempt, ending, policies.scaling.capacity.worker_mbytes_max
            )
        elif ending.totals.limit:
            will_fit = policies.sizing.on_limit(range_, ending.items_done) and rules.may_rerun
        else:
            will_fit = self._was_too_long(range_, attempt, ending)
        return 'resized' if will_fit else None

    def _was_too_long(self, range_: Range, attempt: Attempt, ending: Ending) -> bool:
        """Return whether a run was stopped, or timed out, only because its range was too long."""
        rules = self._rules
        if ending.status != 'TIMED-OUT':
            return attempt.abort == 'long' and ending.status != 'FAILED'
        was_advancing = len(attempt.points) > 1 and attempt.points[-1][0] > LATE_PROGRESS_SHARE * ending.secs
        may_recut = rules.balanced and rules.may_rerun and range_.size >= 2 * rules.min_items
        return not ending.interrupted and was_advancing and may_recut

    def _queue_rest(self, range_: Range, attempt: Attempt, ending: Ending) -> None:
        """Queue the items that a run left unfinished for a reason that was not theirs."""
        state, rest = self._state, range_.ids
        if end := self._policies.held_rows.keep_finished_items(range_, attempt, ending.stats, has_crashed=False):
            rest = rest.at(end.unreached)
        if attempt.abort == 'slow' or self._was_too_long(range_, attempt, ending):
            del state.ranges[range_.id]
            restarts_for_speed = range_.restarts_for_speed + (attempt.abort == 'slow')
            for ids in rest.divide(max(1, min(attempt.parts, len(rest) // self._rules.min_items))):
                state.split_off(range_, ids, restarts_for_speed=restarts_for_speed)
        elif not rest:
            del state.ranges[range_.id]
        elif end:  # The range keeps its last contiguous span, which needs no copy.
            range_.ids = Ids.span(*rest.bounds[-2:])
            state.put_back(rest.part(0, len(rest) - range_.size))

    def _fail(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> Outcome:
        state, policies = self._state, self._policies
        outcome = policies.failures.handle(range_, attempt, ending, now)
        if attempt.run_id and outcome != 'continued':
            policies.scaling.on_failure(range_, attempt, now)
        max_failed_runs = self._rules.max_failed_runs
        if max_failed_runs and state.health.failed_runs >= max_failed_runs and (state.items_waiting or state.ranges):
            failed = count_of(max_failed_runs, 'failed run')
            message = f'The job stopped after {failed}: fix the cause, or raise {setting("maxFailedRuns")}.'
            state.halt('failedRuns', f'{message} {LAST_ERROR}{ending.description}')
        return outcome
