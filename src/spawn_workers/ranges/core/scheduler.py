"""The entry point of the core: `Scheduler.handle` takes an event, and returns commands."""

import math

from ...runner.errors import Error, Kind
from ...setting_names import setting
from ...words import count_of
from .endings import RunEndHandler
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
    LinksFound,
    ListCounted,
    NotStarted,
    RangeBlank,
    RangeShortened,
    ReceiptsRead,
    ReceiptsSeen,
    RecordOutcome,
    Resumed,
    RowsCopied,
    RowsLost,
    RunEnded,
    RunSeen,
    RunStarted,
    StartPrepared,
    StopAsked,
    Tick,
    WakeAt,
    WorkerEvent,
)
from .policies import Policies
from .rules import Rules
from .starts import StartPlanner
from .state import Attempt, Delivery, Limits, Range, State
from .stragglers import StragglerPolicy

REVIEW_SECS_LEAST = 0.2
REVIEW_SECS_MOST = 10
REVIEWS_IN_A_JOB = 100


class Scheduler:
    """Applies events to a job's state, and on each `Tick` compares what is running with what should be."""

    def __init__(self, state: State, rules: Rules, now: float) -> None:
        self.state, self.rules = state, rules
        self._policies = policies = Policies(state, rules, now)
        self._endings = RunEndHandler(state, rules, policies)
        self._stragglers = StragglerPolicy(state, rules, policies.speed, policies.sizing, policies.held_rows)
        self._starts = StartPlanner(state, rules, policies)
        self._began_at = self._review_at = self._wake_at = now
        self._aborted: set[str] = set()

    def handle(self, event: Event, now: float) -> list[Command]:
        """Apply an event that happened at `now`, and return the commands that follow from it."""
        if not isinstance(event, Tick | RunSeen | RowsCopied):
            self._wake_at = now
        was_paused, commands = self.state.health.stage == 'paused', list[Command]()
        if isinstance(event, AttemptEvent):
            commands = self._on_attempt(event, now)
        elif isinstance(event, DeliveryEvent):
            commands = self._on_delivery(event, now)
        elif isinstance(event, Tick):
            commands = [*(self._decide(now) if now >= self._wake_at else ()), WakeAt(self._wake_at)]
        else:
            self._on_job(event, now)
        if was_paused and self.state.health.stage == 'healthy':
            self._policies.scaling.note_recovery(now)
        return commands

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
        has_more = not state.count_is_final or self._policies.growth.goes_before_retries
        return is_idle and not (has_more or state.stop or self._policies.health.is_in_doubt)

    @property
    def slots(self) -> int:
        return self._policies.scaling.slots(self._policies.memory.expected_mbytes())

    @property
    def obstacle(self) -> str:
        return self._starts.obstacle

    def lane_of(self, id_: int) -> int:
        return self._policies.hosts.lane_of(id_)

    def secs_left(self, now: float) -> float | None:
        if self.state.health.stage == 'paused':
            return None
        return self._policies.speed.secs_left(self.slots, self._policies.sizing.most_items(now) or 1, now)

    def still_runs(self) -> dict[int, float]:
        """Return the runs that show no progress but are left running: the seconds of each, by its range's id."""
        speed, limit_secs = self._policies.speed, self._policies.speed.stall_secs()
        still = {range_.id: speed.still_secs(attempt) for range_, attempt in self.state.running() if not attempt.abort}
        return {worker_id: secs for worker_id, secs in still.items() if secs > 1.5 * limit_secs}

    # Events

    def _on_job(self, event: JobEvent, now: float) -> None:
        state, policies = self.state, self._policies
        match event:
            case StopAsked(reason, message):
                state.halt(reason, message)
            case Resumed(after_ending, has_other_memory):
                self._resume(now, after_ending=after_ending, has_other_memory=has_other_memory)
            case ListCounted(total) if not state.count_is_final:
                state.enqueue(state.store.add_unread(total - state.store.facts.list_size))
                state.count_is_final = True
            case LinksFound(lanes):
                for lane, ids in lanes.items():
                    policies.hosts.add_to_lane(ids, lane)
            case AccountSeen(room, usage_left_usd):
                policies.scaling.note_room(room)
                if usage_left_usd is not None:
                    policies.budget.note_usage_left(usage_left_usd, now)
            case CostSettled(run_id, cost_usd):
                policies.budget.settle(run_id, cost_usd)
            case _ if isinstance(event, WorkerEvent):
                self._on_worker(event)

    def _on_worker(self, event: WorkerEvent) -> None:
        traits = self.state.traits
        match event:
            case LeakFound(items_until_limit):
                self._policies.memory.note_leak(items_until_limit)
            case FieldFound(name):
                traits.match_field = traits.match_field or name
            case ReceiptsSeen():
                traits.gives_receipts = True
                self._policies.held_rows.note_change()

    def _resume(self, now: float, *, after_ending: bool, has_other_memory: bool) -> None:
        state, health = self.state, self.state.health
        if has_other_memory:
            state.limits = Limits(items_per_run=state.limits.items_per_run)
        if state.stop and (after_ending or state.stop.reason not in ('failure', 'failedRuns', 'outage')):
            state.stop = None
        self._policies.held_rows.reopen()
        state.store.frontier.admit_left_out()
        if not after_ending:
            return
        health.failure_streak = health.failed_probes = health.failed_runs = 0
        if health.stage == 'paused':
            self._policies.health.undo_outage()
            health.stage, health.since = 'checking', now
        state.revive(state.unconfirmed | state.store.failed_by('run_failed', 'no_memory'))
        for range_ in state.owners():
            range_.failures = range_.runs_without_progress = 0

    def _on_attempt(self, event: AttemptEvent, now: float) -> list[Command]:
        state, policies = self.state, self._policies
        range_ = state.ranges[event.worker_id]
        attempt = range_.attempt
        assert attempt, f'range {range_.id} has no attempt'
        match event:
            case RangeShortened(_, size):
                state.put_back(range_.ids.part(size))
                range_.ids = range_.ids.part(0, size)
            case StartPrepared(_, dataset_id, source, blank, ends_with_job):
                attempt.stage, attempt.began_at, attempt.ends_with_job = 'sent', now, ends_with_job
                attempt.dataset_id, attempt.source, attempt.blank = dataset_id, source, blank
            case RunStarted(_, run_id, began_at, memory_mbytes, dataset_id):
                attempt.stage, attempt.run_id, attempt.began_at = 'started', run_id, began_at or attempt.began_at
                attempt.dataset_id = attempt.dataset_id or dataset_id
                policies.memory.note_start(attempt, memory_mbytes or attempt.memory_mbytes)
                policies.scaling.note_start()
            case RunSeen():
                self._on_sample(range_, attempt, event, now)
            case ReceiptsRead():
                policies.receipts.take(range_, attempt, event, now)
            case NotStarted() | RangeBlank():
                self._cancel_attempt(range_, attempt, event, now)
                return [DropDataset(attempt.dataset_id)] if attempt.dataset_id else []
            case RunEnded(_, ending):
                self._aborted.discard(attempt.run_id or '')
                outcome = self._endings.handle(range_, attempt, ending, now)
                policies.held_rows.note_change(range_.ids)
                is_needed = outcome == 'failed' or attempt.run_id in state.deliveries
                drops = [DropDataset(attempt.dataset_id)] if attempt.dataset_id and not is_needed else []
                return [RecordOutcome(outcome), *drops]
        return []

    def _on_sample(self, range_: Range, attempt: Attempt, seen: RunSeen, now: float) -> None:
        policies = self._policies
        policies.speed.note_sample(range_, attempt, seen, now)
        attempt.is_throttled, attempt.is_looping = seen.is_throttled, seen.is_looping
        attempt.items_failed = max(attempt.items_failed, seen.items_failed)
        policies.memory.note_survival(attempt, attempt.items_done)
        policies.budget.note_cost(attempt, seen.cost_usd, now - attempt.began_at)
        if seen.has_new_rows and not range_.is_probe:
            policies.health.note_rows(now)
        if attempt.cost_usd > (attempt.cost_cap_usd or math.inf):
            attempt.abort, self._wake_at = attempt.abort or 'cost', now
        is_safe_to_restart = self.state.traits.gives_receipts and not attempt.abort
        if seen.is_filling_memory and is_safe_to_restart and policies.memory.note_filling(range_, attempt):
            attempt.abort, self._wake_at = 'long', now

    def _cancel_attempt(self, range_: Range, attempt: Attempt, event: NotStarted | RangeBlank, now: float) -> None:
        """End an attempt that made no run."""
        state, range_.attempt = self.state, None
        if isinstance(event, RangeBlank):
            del state.ranges[range_.id]
            if range_.is_probe:
                self._policies.health.note_probe(range_, attempt, None, now)
            else:
                state.store.drop_blanks(range_.ids)
            return
        if event.refused and not (event.lacks_memory and self._shorten(range_, attempt, now)):
            self._policies.scaling.note_refusal(now, lacks_memory=event.lacks_memory)
        if range_.is_probe and attempt.abort:
            del state.ranges[range_.id]

    def _shorten(self, range_: Range, attempt: Attempt, now: float) -> bool:
        """Make ranges shorter after a start was refused for the memory that the worker itself asked for.

        That is done only if no live run will make room by ending. Return whether a shorter range can be tried.
        """
        is_own_choice = self.rules.sets_own_memory and not attempt.raised_mbytes
        if not is_own_choice or any(each.run_id for _, each in self.state.running()):
            return False
        if self._policies.sizing.note_no_memory(range_):
            return True
        if self._policies.scaling.has_waited_too_long(now):
            asked = f'Even for {count_of(range_.size, "item")}, the worker asks for more memory'
            self.state.halt('error', f'{asked} than the account has free. Set {setting("workerOptions.memoryMbytes")}.')
        return False

    def _on_delivery(self, event: DeliveryEvent, now: float) -> list[Command]:
        state, held_rows, delivery = self.state, self._policies.held_rows, self.state.deliveries[event.run_id]
        if isinstance(event, RowsCopied):
            delivery.rows_read += event.read
            delivery.rows_copied += event.copied
            return []
        held_rows.note_change(delivery.ids)
        if isinstance(event, RowsLost):
            self._lose(delivery, event)
            return []
        if delivery.stage == 'whole':
            self._close(delivery, event, now)
        else:
            held_rows.close(delivery, event.stats)
        return [] if delivery.run_id in state.deliveries else [DropDataset(delivery.dataset_id)]

    def _close(self, delivery: Delivery, event: Delivered, now: float) -> None:
        policies, stats = self._policies, event.stats
        del self.state.deliveries[delivery.run_id]
        policies.held_rows.note_later_run(delivery, stats.strays if stats else delivery.rows_read)
        if not stats:
            policies.verdicts.close_unread(delivery, now)
        elif reached := policies.verdicts.close(delivery, stats, now).items_per_run:
            policies.budget.note_reached(delivery.run_id, reached)

    def _lose(self, delivery: Delivery, event: RowsLost) -> None:
        """Handle a run whose dataset was deleted during its delivery.

        If some of its rows are in the output and name no item, its items are never run again, as that would double
        them.
        """
        del self.state.deliveries[delivery.run_id]
        self._policies.verdicts.note_rows(delivery.ids, event.stats, delivery.wanted or delivery.ids)
        if delivery.stage != 'whole':
            self._policies.held_rows.lose(delivery)
            return
        kind: Kind = 'isolated' if delivery.rows_copied and not event.stats else 'run_failed'
        self.state.store.finish(delivery.ids, delivery.key, Error(kind, event.reason))

    # Deciding

    def _decide(self, now: float) -> list[Command]:
        state = self.state
        if now >= self._review_at:
            self._review(now)
        if self.rules.waits_for_runs:
            self._review_items(now)
        commands = [] if state.stop else self._starts.start_runs(self.slots, now)
        commands += self._flush()
        for range_, attempt in state.running():
            if (state.stop or self._policies.receipts.should_stop(range_, attempt)) and attempt.abort != 'stalled':
                attempt.abort = 'unwanted'
            if attempt.abort and attempt.run_id and attempt.run_id not in self._aborted:
                self._aborted.add(attempt.run_id)
                commands.append(AbortRun(attempt.run_id))
        moments = [self._policies.scaling.paused_until, self._policies.growth.release_at, state.next_start_at]
        moments += [range_.ready_at for range_ in state.ranges.values()]
        self._wake_at = min([self._review_at, *(moment for moment in moments if moment > now)])
        return commands

    def _review_items(self, now: float) -> None:
        """Decide on the items that wait for a retry or are newly found, and on whether the worker needs a probe."""
        state, policies = self.state, self._policies
        if self._is_drained and policies.retries.review(now):
            policies.held_rows.note_change()
        if not state.stop:
            policies.growth.review(now)
            policies.health.review(now)

    def _flush(self) -> list[Command]:
        """Deliver or drop the held rows that no later run will replace."""
        state, policies = self.state, self._policies
        deliveries = state.deliveries.values()
        has_stopped = bool(state.stop) and not state.running() and not any(each.holds_items for each in deliveries)
        if has_stopped and not policies.health.is_in_doubt:
            policies.retries.give_up_exhausted()
        spent = policies.held_rows.flush(is_over=has_stopped or not self._has_open_items)
        return [DropDataset(each.dataset_id) for each in spent]

    def _review(self, now: float) -> None:
        """Check the timeout, the monthly usage, scaling and slow runs. An older job does this less often."""
        state, stop_at = self.state, self.rules.stop_at or math.inf
        pause_secs = min(max((now - self._began_at) / REVIEWS_IN_A_JOB, REVIEW_SECS_LEAST), REVIEW_SECS_MOST)
        self._review_at = min(now + pause_secs, stop_at if stop_at > now else math.inf)
        if state.stop or not (state.items_waiting or state.ranges):
            return
        if now >= stop_at:
            state.halt('timeout', "The job stopped ahead of its timeout: raise this run's timeout, or resurrect it.")
        elif self._policies.budget.usage_runs_out_by(now + 2 * pause_secs + 0.5):
            state.halt('usage', "The job stopped before the account's monthly usage ran out: raise it under Billing.")
        else:
            self._policies.scaling.review(now)
            self._stragglers.review(self.slots, now)
