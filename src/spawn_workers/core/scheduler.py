"""The core's one door: `Scheduler.handle` takes an event, and returns commands."""

import math
from collections import deque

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
    ItemsFound,
    JobEvent,
    LeakFound,
    ListCounted,
    ManyRowsSeen,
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
    StartRun,
    StopAsked,
    Tick,
    WakeAt,
    WorkerEvent,
)
from .ledger import ItemState
from .policies import Policies
from .rules import Rules
from .sizing import RangeCutter, even_range_count
from .state import Attempt, Delivery, Limits, Range, State
from .stragglers import StragglerPolicy
from .words import count_of

REVIEW_SECS_LEAST = 0.2
REVIEW_SECS_MOST = 10
REVIEWS_IN_A_JOB = 100


class Scheduler:
    """Holds a job's state. A `Tick` ignores what led to it: it compares what runs with what should."""

    def __init__(self, state: State, rules: Rules, now: float) -> None:
        self.state, self.rules = state, rules
        self._policies = policies = Policies(state, rules, now)
        self._endings = RunEndHandler(state, rules, policies)
        self._stragglers = StragglerPolicy(state, rules, policies.speed, policies.sizing, policies.held_rows)
        self._began_at = self._review_at = self._wake_at = now
        self._aborted: set[str] = set()
        self.obstacle = ''
        """Why items wait although fewer than `workerCount` workers run."""

    def handle(self, event: Event, now: float) -> list[Command]:
        """Take an event that happened at `now`, and return what is to be done about it."""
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
            return bool(state.items_waiting) or any(not (r.attempt and r.attempt.run_id) for r in state.ranges.values())
        return self._has_open_items or any(each.stage != 'left' for each in state.deliveries.values())

    @property
    def _has_open_items(self) -> bool:
        state = self.state
        is_unsure = state.ledger.count(ItemState.HELD, ItemState.PARKED, ItemState.BLAMED) or not state.count_is_final
        return bool(
            is_unsure or state.items_waiting or state.ranges or state.ledger.count(ItemState.BUSY, ItemState.FOUND)
        )

    @property
    def _is_drained(self) -> bool:
        """Whether the job goes on, but has no more evidence to wait for."""
        state = self.state
        is_idle = not (state.items_waiting or state.ranges or state.ledger.count(ItemState.BUSY))
        has_more = not state.count_is_final or self._policies.growth.goes_before_retries
        return is_idle and not (has_more or state.stop or self._policies.health.is_in_doubt)

    @property
    def slots(self) -> int:
        return self._policies.scaling.slots(self._policies.memory.expected_mbytes())

    def lane_of(self, id_: int) -> int:
        return self._policies.hosts.lane_of(id_)

    def secs_left(self, now: float) -> float | None:
        if self.state.health.stage == 'paused':
            return None
        return self._policies.speed.secs_left(self.slots, self._policies.sizing.most_items(now) or 1, now)

    def still_runs(self) -> dict[int, float]:
        """Return the ranges whose runs stand still and are left running, with the seconds of each."""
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
                state.ledger.grow(total)
                state.count_is_final = True
            case ItemsFound():
                policies.growth.add(event)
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
            case ManyRowsSeen():
                traits.has_many_rows = True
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
        self._policies.growth.apply_limits()
        if not after_ending:
            return
        health.failure_streak = health.failed_probes = health.failed_runs = 0
        if health.stage == 'paused':
            self._policies.health.undo_outage()
            health.stage, health.since = 'checking', now
        state.put_back(state.ledger.find(ItemState.BLAMED, ItemState.FAILED))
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
        attempt.is_throttled = seen.is_throttled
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
                state.ledger.update(range_.ids, state=ItemState.BLANK)
            return
        if event.refused and not (event.lacks_memory and self._shorten(range_, attempt, now)):
            self._policies.scaling.note_refusal(now, lacks_memory=event.lacks_memory)
        if range_.is_probe and attempt.abort:
            del state.ranges[range_.id]

    def _shorten(self, range_: Range, attempt: Attempt, now: float) -> bool:
        """Shorten the ranges if a worker's own choice of memory was refused, and no run will end to make room."""
        is_own_choice = self.rules.sets_own_memory and not attempt.raised_mbytes
        if not is_own_choice or any(each.run_id for _, each in self.state.running()):
            return False
        if self._policies.sizing.note_no_memory(range_):
            return True
        if self._policies.scaling.has_waited_too_long(now):
            asked = f'Even for {count_of(range_.size, "item")}, the worker asks for more memory'
            self.state.halt('error', f'{asked} than the account has free. Set workerOptions.memoryMbytes.')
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
            policies.ledger_updater.close_unread(delivery.ids, delivery.blank, delivery.run_id, delivery.totals, now)
        elif reached := policies.ledger_updater.close(delivery, stats, now).items_per_run:
            policies.budget.note_reached(delivery.run_id, reached)

    def _lose(self, delivery: Delivery, event: RowsLost) -> None:
        """Take a dataset that has vanished. Rows that name nothing could not be skipped, so their items never rerun."""
        del self.state.deliveries[delivery.run_id]
        self._policies.ledger_updater.note_rows(delivery.ids, event.stats, delivery.wanted or delivery.ids)
        if delivery.stage != 'whole':
            self._policies.held_rows.lose(delivery)
            return
        state = ItemState.ISOLATED if delivery.rows_copied and not event.stats else ItemState.FAILED
        self.state.ledger.update(delivery.ids, state=state, reason='', run_id=delivery.run_id)

    # Deciding

    def _decide(self, now: float) -> list[Command]:
        state = self.state
        if now >= self._review_at:
            self._review(now)
        if self.rules.waits_for_runs:
            self._review_items(now)
        commands = [] if state.stop else self._starts(now)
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
        """Decide for the items and the rows that wait for evidence."""
        state, policies = self.state, self._policies
        policies.held_rows.review(is_drained=self._is_drained)
        if self._is_drained and policies.retries.review(now):
            policies.held_rows.note_change()
        if not state.stop:
            policies.growth.review(now)
            policies.health.review(now)

    def _flush(self) -> list[Command]:
        """Let go of the held rows that no run will replace any more."""
        state, policies = self.state, self._policies
        deliveries = state.deliveries.values()
        has_stopped = bool(state.stop) and not state.running() and not any(each.holds_items for each in deliveries)
        if has_stopped and not policies.health.is_in_doubt:
            policies.retries.give_up_exhausted()
        spent = policies.held_rows.flush(is_over=has_stopped or not self._has_open_items)
        return [DropDataset(each.dataset_id) for each in spent]

    def _review(self, now: float) -> None:
        """Make the checks that follow the clock, at a pace that follows the job's age."""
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

    def _starts(self, now: float) -> list[Command]:
        state, policies, slots = self.state, self._policies, self.slots
        running, starts = state.running(), list[Command]()
        ready = [each for each in state.ranges.values() if not each.attempt and each.ready_at <= now]
        queue = deque(sorted(ready, key=lambda each: not each.is_probe))
        cutter: RangeCutter | None = None
        is_paused = any(each.refused_since and not each.attempt for each in state.ranges.values())
        self.obstacle, cap = 'their hosts have asked for a pause' * is_paused, 0
        while queue or state.items_waiting:
            range_ = queue.popleft() if queue else None
            if range_ and not policies.hosts.is_free(range_, running):
                continue
            share = policies.scaling.request_share(running, self._workers_expected(slots))
            if (obstacle := self._obstacle(range_, running, now)) is not None or share == 0:
                self.obstacle = obstacle or self.obstacle
                break
            if not (offer := policies.budget.offer(slots)):
                self._wait_for_money_or_stop()
                break
            cap = cap or policies.sizing.most_items(now)
            most_items = max(self.rules.min_items, min(offer[1], cap))
            if range_ and range_.size > most_items:
                state.put_back(state.ranges.pop(range_.id).ids)
                cutter = None
                continue
            if range_ is None:
                cutter = cutter or policies.sizing.cutter(slots)
                if not (range_ := self._cut_range(cutter, most_items, running)):
                    break
            cap_usd, turns = (
                policies.budget.grant(offer[0], range_, slots),
                policies.hosts.turns(range_, running, slots),
            )
            running.append((range_, self._begin_attempt(range_, share, turns, cap_usd, now)))
            starts.append(StartRun(range_.id, range_.ids))
        return starts

    def _cut_range(self, cutter: RangeCutter, most_items: int, running: list[tuple[Range, Attempt]]) -> Range | None:
        """Make a range of waiting items. With an empty dataset, a worker's id is always one more than its offset."""
        if self.rules.lane_stops:
            ids = cutter.take_from(self._policies.hosts.free_lanes(running), most_items)
            self.obstacle = self.obstacle if ids else 'their hosts have as many as maxWorkersPerHost allows'
            return self.state.add_range(ids) if ids else None
        ids = cutter.take(most_items)
        if self.rules.empty_dataset and ids[0] + 1 not in self.state.ranges:
            return self.state.ranges.setdefault(ids[0] + 1, Range(ids[0] + 1, ids))
        return self.state.add_range(ids)

    def _obstacle(self, range_: Range | None, running: list[tuple[Range, Attempt]], now: float) -> str | None:
        policies = self._policies
        if not (range_ and range_.is_probe) and policies.health.blocks_starts(len(running)):
            return 'runs keep failing, so the worker is being checked'
        if not policies.hosts.has_turns(running):
            return ''
        return policies.scaling.obstacle(running, policies.memory.expected_mbytes(range_), now)

    def _begin_attempt(
        self, range_: Range, share: int | None, turns: list[int], cap_usd: float | None, now: float
    ) -> Attempt:
        state, rules, memory = self.state, self.rules, self._policies.memory
        state.attempts_made += 1
        range_.attempt = attempt = Attempt(state.attempts_made, memory.expected_mbytes(range_), now)
        attempt.raised_mbytes = memory.raised_mbytes(range_)
        attempt.requests_per_minute, attempt.turns, attempt.cost_cap_usd = share, turns, cap_usd
        if range_.size < rules.min_items and state.traits.match_field:
            lane = self._policies.hosts.lane_ids(range_.ids[0])
            others = dict.fromkeys(
                [*filter(lane.__contains__, state.health.proven), *lane.part(0, 2 * rules.min_items)]
            )
            attempt.padding = [each for each in others if each not in range_.ids][: 2 * rules.min_items]
        if rules.max_starts_per_minute:
            state.next_start_at = now + 60 / rules.max_starts_per_minute
        return attempt

    def _workers_expected(self, slots: int) -> int:
        """Return among how many the request rate is shared. Runs outlast a rise in health, so that is allowed for."""
        room = self._policies.scaling.room
        adjust_after_death = min(
            self.rules.worker_count, room.runs, room.mbytes / self._policies.memory.expected_mbytes()
        )
        return max(1, min(max(slots, int(adjust_after_death)), even_range_count(self.state.total, self.rules)))

    def _wait_for_money_or_stop(self) -> None:
        state = self.state
        if state.running() or state.spending.pending_costs:
            self.obstacle = 'maxCostUsd holds them back until the costs so far are known'
        else:
            state.halt('budget', f'The job stopped at its budget of ${self.rules.max_cost_usd:g}: raise maxCostUsd.')
