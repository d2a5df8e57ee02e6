"""The core's one door: `Scheduler.handle` takes an event, and returns commands."""

import math
from collections import deque

from .endings import Endings
from .events import (
    AbortRun,
    AccountSeen,
    AttemptEvent,
    Command,
    CostSettled,
    Delivered,
    DeliveryEvent,
    DropDataset,
    Event,
    FieldFound,
    JobEvent,
    LeakFound,
    ListCounted,
    ManyRowsSeen,
    NotStarted,
    RangeBlank,
    RangeShortened,
    RecordOutcome,
    Resumed,
    RowEvent,
    RowsCopied,
    RowsLost,
    RowsNameless,
    RunEnded,
    RunSeen,
    RunStarted,
    StartPrepared,
    StartRun,
    StopAsked,
    Tick,
    WakeAt,
)
from .piles import PILE_SIZE
from .policies import Policies
from .rules import Rules
from .sizing import Cuts, even_range_count
from .spans import Span, Spans
from .state import Attempt, Limits, Range, State
from .stepping_in import SteppingIn

REVIEW_SECS_LEAST = 0.2
REVIEW_SECS_MOST = 10
REVIEWS_IN_A_JOB = 100


class Scheduler:
    """Holds a job's state. A `Tick` ignores what led to it: it compares what runs with what should."""

    def __init__(self, state: State, rules: Rules, now: float) -> None:
        self.state, self.rules = state, rules
        self._policies = policies = Policies(state, rules)
        self._endings = Endings(state, rules, policies)
        self._stepping_in = SteppingIn(state, rules, policies.pace, policies.sizing, policies.accounting)
        self._began_at = self._review_at = self._wake_at = now
        self._aborted: set[str] = set()
        self.obstacle = ''
        """Why items wait although fewer than `workerCount` workers run."""

    def handle(self, event: Event, now: float) -> list[Command]:
        """Take an event that happened at `now`, and return what is to be done about it."""
        if not isinstance(event, Tick | RunSeen | RowsCopied):
            self._wake_at = now
        if isinstance(event, AttemptEvent):
            return self._on_attempt(event, now)
        if isinstance(event, DeliveryEvent):
            return self._on_delivery(event)
        if isinstance(event, RowEvent):
            self._on_rows(event)
        elif isinstance(event, Tick):
            commands = self._decide(now) if now >= self._wake_at else []
            return [*commands, WakeAt(self._wake_at)]
        else:
            self._on_job(event, now)
        return []

    # Questions

    @property
    def has_work(self) -> bool:
        """Whether a run is alive or is yet to be started."""
        state = self.state
        if state.stop:
            return bool(state.running())
        if not self.rules.waits_for_runs:
            return bool(state.waiting) or any(not (r.attempt and r.attempt.run_id) for r in state.ranges.values())
        is_unsure = not state.count_is_final or (bool(state.health.blamed) and self._policies.health.is_checking)
        return bool(state.waiting or state.parked or state.ranges or state.deliveries) or is_unsure

    @property
    def slots(self) -> int:
        return self._policies.scaling.slots(self._policies.memory.expected_mbytes())

    def secs_left(self, now: float) -> float | None:
        return None if self.state.health.outage_began_at else self._policies.pace.secs_left(self.slots, now)

    def still_runs(self) -> dict[int, float]:
        """Return the ranges whose runs stand still and are left running, with the seconds of each."""
        pace, limit_secs = self._policies.pace, self._policies.pace.stall_secs()
        still = {range_.id: pace.still_secs(attempt) for range_, attempt in self.state.running() if not attempt.abort}
        return {worker_id: secs for worker_id, secs in still.items() if secs > 1.5 * limit_secs}

    # Events

    def _on_job(self, event: JobEvent, now: float) -> None:
        state, policies = self.state, self._policies
        match event:
            case StopAsked(reason, message):
                state.halt(reason, message)
            case Resumed(after_ending, has_other_memory):
                if has_other_memory:
                    state.limits = Limits(items_per_run=state.limits.items_per_run)
                self._resume(after_ending=after_ending)
            case ListCounted(total):
                if total > state.total:
                    state.waiting.add(state.total, total)
                state.total, state.count_is_final = max(total, state.total), True
            case AccountSeen(room, usage_left_usd):
                policies.scaling.note_room(room)
                if usage_left_usd is not None:
                    policies.budget.note_usage_left(usage_left_usd, now)
            case LeakFound(items_until_limit):
                policies.memory.note_leak(items_until_limit)
            case CostSettled(run_id, cost_usd):
                policies.budget.settle(run_id, cost_usd)

    def _resume(self, *, after_ending: bool) -> None:
        state, health = self.state, self.state.health
        if state.stop and (after_ending or state.stop.reason not in ('failure', 'failedRuns', 'outage')):
            state.stop = None
        if not after_ending:
            return
        self._policies.health.forgive()
        health.is_ailing = health.is_ailing or health.outage_began_at is not None
        health.failure_streak = health.failed_probes = health.failed_runs = 0
        health.outage_began_at = None
        for span in state.isolated:
            state.failed.remove(*span)
        for span in state.failed:
            state.waiting.add(*span)
        state.failed = Spans(list(state.isolated), state.isolated.size)

    def _on_rows(self, event: RowEvent) -> None:
        accounts = self.state.accounts
        match event:
            case FieldFound(name):
                accounts.match_field = accounts.match_field or name
            case ManyRowsSeen():
                accounts.has_many_rows = True
            case RowsNameless():
                accounts.nameless_runs += 1

    def _on_attempt(self, event: AttemptEvent, now: float) -> list[Command]:
        state, policies = self.state, self._policies
        range_ = state.ranges[event.worker_id]
        attempt = range_.attempt
        assert attempt, f'range {range_.id} has no attempt'
        match event:
            case RangeShortened(_, size):
                state.waiting.add(range_.start + size, range_.stop)
                range_.stop = range_.start + size
            case StartPrepared(_, dataset_id, blank, ends_with_job):
                attempt.sent, attempt.began_at = True, now
                attempt.dataset_id, attempt.blank, attempt.ends_with_job = dataset_id, blank, ends_with_job
            case RunStarted(_, run_id, began_at, memory_mbytes, dataset_id):
                attempt.run_id, attempt.began_at = run_id, began_at or attempt.began_at
                attempt.dataset_id = attempt.dataset_id or dataset_id
                range_.runs += 1
                policies.memory.note_start(attempt, memory_mbytes or attempt.memory_mbytes)
                policies.scaling.note_start()
            case RunSeen():
                policies.pace.note_look(range_, attempt, event, now)
                policies.memory.note_survival(attempt, attempt.items_done)
                policies.budget.note_cost(attempt, event.cost_usd, now - attempt.began_at)
                if attempt.cost_usd > (attempt.cost_cap_usd or math.inf):
                    attempt.abort, self._wake_at = attempt.abort or 'cost', now
            case NotStarted() | RangeBlank():
                self._withdraw(range_, attempt, event, now)
                return [DropDataset(attempt.dataset_id)] if attempt.dataset_id else []
            case RunEnded(_, ending):
                self._aborted.discard(attempt.run_id or '')
                outcome = self._endings.handle(range_, attempt, ending, now)
                is_needed = outcome == 'failed' or attempt.run_id in state.deliveries
                drops = [DropDataset(attempt.dataset_id)] if attempt.dataset_id and not is_needed else []
                return [RecordOutcome(outcome), *drops]
        return []

    def _withdraw(self, range_: Range, attempt: Attempt, event: NotStarted | RangeBlank, now: float) -> None:
        """End an attempt that made no run."""
        state, range_.attempt = self.state, None
        if isinstance(event, RangeBlank):
            del state.ranges[range_.id]
            if range_.is_probe:
                self._policies.health.note_probe(range_, None, now)
            else:
                state.done.add(range_.start, range_.stop)
                state.accounts.blank += range_.size
            return
        if event.refused:
            self._policies.scaling.note_refusal(now)
        if range_.is_probe and attempt.abort:
            del state.ranges[range_.id]

    def _on_delivery(self, event: DeliveryEvent) -> list[Command]:
        state, delivery = self.state, self.state.deliveries[event.run_id]
        match event:
            case RowsCopied(_, read, copied):
                delivery.rows_read += read
                delivery.rows_copied += copied
            case Delivered():
                self._policies.budget.note_delivery(event)
                self._policies.accounting.close(delivery, event)
                return [DropDataset(delivery.dataset_id)]
            case RowsLost():
                del state.deliveries[delivery.run_id]
                state.failed.add(delivery.start, delivery.stop)
        return []

    # Deciding

    def _decide(self, now: float) -> list[Command]:
        state = self.state
        if now >= self._review_at:
            self._review(now)
        commands: list[Command] = [DropDataset(each.dataset_id) for each in self._policies.accounting.review()]
        if not state.stop and self.rules.waits_for_runs:
            self._policies.health.review(now)
        commands += [] if state.stop else self._starts(now)
        for _, attempt in state.running():
            if state.stop and attempt.abort != 'stalled':
                attempt.abort = 'unwanted'
            if attempt.abort and attempt.run_id and attempt.run_id not in self._aborted:
                self._aborted.add(attempt.run_id)
                commands.append(AbortRun(attempt.run_id))
        moments = [self._policies.scaling.paused_until, state.next_start_at]
        moments += [range_.ready_at for range_ in state.ranges.values()]
        self._wake_at = min([self._review_at, *(moment for moment in moments if moment > now)])
        return commands

    def _review(self, now: float) -> None:
        """Make the checks that follow the clock, at a pace that follows the job's age."""
        state, stop_at = self.state, self.rules.stop_at or math.inf
        pause_secs = min(max((now - self._began_at) / REVIEWS_IN_A_JOB, REVIEW_SECS_LEAST), REVIEW_SECS_MOST)
        self._review_at = min(now + pause_secs, stop_at if stop_at > now else math.inf)
        if state.stop or not (state.waiting or state.parked or state.ranges):
            return
        if now >= stop_at:
            state.halt('timeout', "The job stopped ahead of its timeout: raise this run's timeout, or resurrect it.")
        elif self._policies.budget.usage_runs_out_by(now + 2 * pause_secs + 0.5):
            state.halt('usage', "The job stopped before the account's monthly usage ran out: raise it under Billing.")
        else:
            self._policies.scaling.review(now)
            self._stepping_in.review(self.slots, now)

    def _starts(self, now: float) -> list[Command]:
        state, policies, slots = self.state, self._policies, self.slots
        running, starts = state.running(), list[Command]()
        ready = [each for each in state.ranges.values() if not each.attempt and each.ready_at <= now]
        queue = deque(sorted(ready, key=lambda each: not each.is_probe))
        cuts: Cuts | None = None
        self.obstacle = ''
        while queue or state.waiting:
            range_ = queue.popleft() if queue else None
            share = policies.scaling.request_share(running, self._workers_expected(slots))
            if (obstacle := self._obstacle(range_, running, now)) is not None or share == 0:
                self.obstacle = obstacle or ''
                break
            if not (offer := policies.budget.offer(slots)):
                self._lack_money()
                break
            most_items = max(self.rules.min_items, min(offer[1], policies.sizing.most_items()))
            if range_ and range_.size > most_items:
                state.dissolve(range_)
                continue
            if range_ is None:
                cuts = cuts or policies.sizing.cuts(slots, now, keeps_rows=policies.accounting.keeping == 'surely')
                range_ = self._add_range(cuts.take(most_items))
            running.append(
                (range_, self._begin_attempt(range_, share, policies.budget.grant(offer[0], range_, slots), now))
            )
            starts.append(StartRun(range_.id, range_.start, range_.stop))
        return starts

    def _add_range(self, span: Span) -> Range:
        """Make a range. With an empty dataset, a worker's id is always one more than its offset."""
        if self.rules.empty_dataset and span[0] + 1 not in self.state.ranges:
            return self.state.ranges.setdefault(span[0] + 1, Range(span[0] + 1, *span))
        return self.state.add_range(span)

    def _obstacle(self, range_: Range | None, running: list[tuple[Range, Attempt]], now: float) -> str | None:
        policies = self._policies
        if not (range_ and range_.is_probe) and policies.health.holds_starts(len(running)):
            return 'runs keep failing, so the worker is being checked'
        return policies.scaling.obstacle(running, policies.memory.expected_mbytes(range_), now)

    def _begin_attempt(self, range_: Range, share: int | None, cap_usd: float | None, now: float) -> Attempt:
        state, rules, memory = self.state, self.rules, self._policies.memory
        state.attempts_made += 1
        range_.attempt = attempt = Attempt(state.attempts_made, memory.expected_mbytes(range_), now)
        attempt.raised_mbytes = memory.raised_mbytes(range_)
        attempt.requests_per_minute, attempt.cost_cap_usd = share, cap_usd
        attempt.is_rerun = range_.start >= PILE_SIZE or state.limits.items_per_run is not None
        if range_.size < rules.min_items and state.accounts.match_field:
            others = dict.fromkeys([*state.health.proven, *range(min(state.total, 2 * rules.min_items))])
            attempt.padding = [each for each in others if not range_.start <= each < range_.stop][: 2 * rules.min_items]
        if rules.max_starts_per_minute:
            state.next_start_at = now + 60 / rules.max_starts_per_minute
        return attempt

    def _workers_expected(self, slots: int) -> int:
        """Return among how many the request rate is shared. Runs outlast a rise in health, so that is allowed for."""
        room = self._policies.scaling.room
        fit = min(self.rules.worker_count, room.runs, room.mbytes / self._policies.memory.expected_mbytes())
        return max(1, min(max(slots, int(fit)), even_range_count(self.state.total, self.rules)))

    def _lack_money(self) -> None:
        state = self.state
        if state.running() or state.money.bills:
            self.obstacle = 'maxCostUsd holds them back until the costs so far are known'
        else:
            state.halt('budget', f'The job stopped at its budget of ${self.rules.max_cost_usd:g}: raise maxCostUsd.')
