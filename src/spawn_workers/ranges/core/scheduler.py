"""The entry point of the core: `Scheduler` takes events, and its `decide` says what to start and abort."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ...errors import StopReason
from ...runner.errors import Error, Kind
from . import reasons
from .endings import RunEndHandler
from .evidence import Ending, MatchStats, Receipts, Sample
from .policies import Policies
from .rules import Rules
from .starts.planner import StartPlanner
from .state import State
from .work import Attempt, Delivery, Outcome, Range

REVIEW_SECS_MIN = 0.2
REVIEW_SECS_MAX = 10
REVIEWS_IN_A_JOB = 100


class Commands(NamedTuple):
    """The ranges whose attempts are to be started, the runs to abort, and when to ask again if nothing happens."""

    starts: list[Range]
    aborts: list[str]
    wake_at: float


class Scheduler:
    """Applies what has happened to a job's state, and compares what is running with what should be."""

    def __init__(self, state: State, rules: Rules, now: float, on_change: Callable[[], None] = lambda: None) -> None:
        self.state, self.rules, self._on_change = state, rules, on_change
        self.policies = policies = Policies(state, rules, now)
        self.starts = StartPlanner(state, rules, policies)
        self._endings = RunEndHandler(state, rules, policies)
        self._began_at = self._review_at = self._wake_at = now
        self._aborted: set[str] = set()

    # Questions

    @property
    def has_work(self) -> bool:
        """Whether a run is alive or is yet to be started, or rows are yet to be delivered."""
        state = self.state
        if state.stop:
            return bool(state.running())
        if not self.rules.waits_for_runs:
            started = sum(attempt.run_id is not None for _, attempt in state.running())
            return state.items_waiting > 0 or started < len(state.ranges)
        return self._has_open_items or any(each.stage != 'left' for each in state.deliveries.values())

    @property
    def _has_open_items(self) -> bool:
        state = self.state
        is_open = state.store.facts.count('waiting', 'running') or state.unconfirmed
        return bool(is_open or state.ranges or not state.count_is_final)

    @property
    def _is_drained(self) -> bool:
        """Whether nothing runs or waits in a job that has not stopped, so that only retries and held rows are left."""
        state = self.state
        is_idle = not (state.items_waiting or state.ranges or state.store.facts.count('running'))
        has_more = not state.count_is_final or (state.new_links and self.rules.max_depth is None)
        return is_idle and not (has_more or state.stop or self.policies.health.suspects_outage)

    @property
    def _slots(self) -> int:
        return self.policies.scaling.slots(self.policies.memory.expected_mbytes())

    def secs_left(self, now: float) -> float | None:
        if self.state.health.stage == 'paused':
            return None
        return self.policies.speed.secs_left(self._slots, self.policies.sizing.most_items(now) or 1, now)

    # The job

    def wake(self) -> None:
        """Have the next call of `decide` look at everything, since something has changed."""
        self._wake_at = -math.inf
        self._on_change()

    def stop(self, reason: StopReason, message: str) -> None:
        self.state.halt(reason, message)
        self.wake()

    def resume(self, now: float, *, after_ending: bool, has_other_memory: bool) -> None:
        """Take over from an earlier process. If the job had ended, this is a request to redo what is left."""
        state = self.state
        if has_other_memory:
            state.limits.forget_memory()
        if state.stop and (after_ending or state.stop.reason not in ('failure', 'failedRuns', 'outage')):
            state.stop = None
        self.policies.held_rows.reopen()
        state.store.frontier.admit_left_out()
        if after_ending:
            self.policies.health.begin_again(now)

    def on_receipts(self) -> None:
        """Record that the worker gives receipts."""
        self.state.capabilities.gives_receipts = True
        self.policies.held_rows.mark_for_review()
        self.wake()

    # A run

    def start(self, attempt: Attempt, run_id: str, memory_mbytes: int | None = None) -> None:
        attempt.stage, attempt.run_id = 'started', run_id
        self.policies.memory.on_start(attempt, memory_mbytes or attempt.memory_mbytes)
        self.policies.scaling.on_start()
        self.wake()

    def cancel(self, range_: Range, now: float, *, is_blank: bool = False) -> None:
        """End an attempt that made no run, which uses up no retry. A blank range holds no item, so it needs none."""
        state, attempt, range_.attempt = self.state, range_.attempt, None
        assert attempt
        state.trash += filter(None, [attempt.dataset_id])
        if is_blank or (range_.is_probe and attempt.abort):
            del state.ranges[range_.id]
        if is_blank and range_.is_probe:
            self.policies.health.on_probe(range_, attempt, None, now)
        elif is_blank:
            state.store.drop_blanks(range_.ids)
        self.wake()

    def refuse(self, range_: Range, now: float, *, lacks_memory: bool) -> None:
        """End an attempt for whose run the account had no capacity."""
        attempt = range_.attempt
        assert attempt
        self.cancel(range_, now)
        self.starts.on_refusal(range_, attempt, now, lacks_memory=lacks_memory)

    def sample(self, range_: Range, attempt: Attempt, seen: Sample, now: float) -> None:
        policies = self.policies
        policies.speed.on_sample(range_, attempt, seen, now)
        attempt.items_failed = max(attempt.items_failed, seen.items_failed)
        policies.memory.on_survival(attempt, attempt.items_done)
        policies.budget.on_cost(attempt, seen.cost_usd, now - attempt.began_at)
        if seen.has_new_rows and not range_.is_probe:
            policies.health.on_new_rows(now)
        if attempt.abort:
            return
        if attempt.cost_usd > (attempt.cost_cap_usd or math.inf):
            attempt.abort = 'cost'  # Apify gives a run 30 s to stop at its cost limit, in which it spends on.
        elif (
            seen.is_filling_memory
            and self.state.capabilities.gives_receipts
            and policies.memory.on_filling(range_, attempt)
        ):
            attempt.abort = 'long'
        if attempt.abort:
            self.wake()

    def take_receipts(self, receipts: Receipts, now: float, *, read: int, copied: int) -> None:
        """Finish the items of some receipts, whose rows are now in the output."""
        range_ = self.state.ranges[receipts.worker_id]
        assert range_.attempt
        range_.attempt.rows_read += read
        range_.attempt.rows_copied += copied
        self.policies.receipts.take(range_, range_.attempt, receipts, now)
        self.wake()

    def end(self, range_: Range, ending: Ending, now: float) -> Outcome:
        attempt = range_.attempt
        assert attempt
        self._aborted.discard(attempt.run_id or '')
        outcome = self._endings.handle(range_, attempt, ending, now)
        self.policies.held_rows.mark_for_review(range_.ids)
        if attempt.dataset_id and outcome != 'failed' and attempt.run_id not in self.state.deliveries:
            self.state.trash.append(attempt.dataset_id)
        self.wake()
        return outcome

    # The rows of a run that has ended

    def deliver(self, delivery: Delivery, stats: MatchStats | None, now: float) -> None:
        """Finish a delivery, whose wanted rows are all in the output. `stats` is None if they were not matched."""
        state, policies = self.state, self.policies
        policies.held_rows.mark_for_review(delivery.ids)
        if delivery.stage == 'whole':
            del state.deliveries[delivery.run_id]
            policies.held_rows.on_later_run(delivery, stats.unmatched_rows if stats else delivery.rows_read)
            if not stats:
                policies.item_outcomes.close_unread(delivery, now)
            elif reached := policies.item_outcomes.close(delivery, stats, now):
                policies.budget.on_reached(delivery.run_id, reached)
        else:
            policies.held_rows.close(delivery, stats)
        if delivery.run_id not in state.deliveries:
            state.trash.append(delivery.dataset_id)
        self.wake()

    def lose(self, delivery: Delivery, stats: MatchStats | None) -> None:
        """End a delivery whose dataset is gone. `stats` is of the rows that were copied, if they name their items.

        If some of its rows are in the output and name no item, its items are never run again, as that would double
        them.
        """
        del self.state.deliveries[delivery.run_id]
        self.policies.held_rows.mark_for_review(delivery.ids)
        self.policies.item_outcomes.record_rows(delivery.ids, stats, delivery.wanted or delivery.ids)
        if delivery.stage == 'whole':
            kind: Kind = 'isolated' if delivery.rows_copied and not stats else 'run_failed'
            self.state.store.finish(delivery.ids, delivery.key, Error(kind, reasons.DATASET_DELETED))
        elif delivery.stage == 'partial':
            self.state.put_back(delivery.wanted, delivery.key)
        self.wake()

    # Deciding

    def decide(self, now: float) -> Commands:
        state, policies = self.state, self.policies
        if not (state.stop or self._has_open_items):
            state.store.frontier.admit_slash_variants()
            self._wake_at = -math.inf if state.new_links else self._wake_at
        if now < self._wake_at:
            return Commands([], [], self._wake_at)
        if now >= self._review_at:
            self._review(now)
        if self.rules.waits_for_runs and not state.stop:
            if self._is_drained and policies.retries.review(now):
                policies.held_rows.mark_for_review()
            self.starts.release_links(now)
            policies.health.review(now)
        starts = [] if state.stop else self.starts.start_runs(self._slots, now)
        self._flush()
        moments = [policies.scaling.paused_until, self.starts.links_due_at, state.next_start_at]
        moments += [range_.ready_at for range_ in state.ranges.values()]
        self._wake_at = min([self._review_at, *(moment for moment in moments if moment > now)])
        return Commands(starts, self._aborts(), self._wake_at)

    def _aborts(self) -> list[str]:
        """Return the runs that are to be aborted, each only once."""
        run_ids = []
        for range_, attempt in self.state.running():
            if (self.state.stop or self.policies.receipts.should_stop(range_, attempt)) and attempt.abort != 'stalled':
                attempt.abort = 'unwanted'
            if attempt.abort and attempt.run_id and attempt.run_id not in self._aborted:
                run_ids.append(attempt.run_id)
        self._aborted.update(run_ids)
        return run_ids

    def _flush(self) -> None:
        state, policies = self.state, self.policies
        deliveries = state.deliveries.values()
        has_stopped = bool(state.stop) and not state.running() and not any(each.holds_items for each in deliveries)
        if has_stopped and not policies.health.suspects_outage:
            policies.retries.give_up_exhausted()
        policies.held_rows.flush(is_over=has_stopped or not self._has_open_items)

    def _review(self, now: float) -> None:
        """Check the timeout, the monthly usage, scaling and slow runs. An older job does this less often."""
        state, stop_at = self.state, self.rules.stop_at or math.inf
        pause_secs = min(max((now - self._began_at) / REVIEWS_IN_A_JOB, REVIEW_SECS_MIN), REVIEW_SECS_MAX)
        self._review_at = min(now + pause_secs, stop_at if stop_at > now else math.inf)
        if state.stop or not (state.items_waiting or state.ranges):
            return
        if now >= stop_at:
            state.halt('timeout', "The job stopped ahead of its timeout: raise this run's timeout, or resurrect it.")
        elif self.policies.budget.usage_runs_out_by(now + 2 * pause_secs + 0.5):
            state.halt('usage', "The job stopped before the account's monthly usage ran out: raise it under Billing.")
        else:
            self.policies.scaling.review(now)
            self.policies.stragglers.review(self._slots, now)
