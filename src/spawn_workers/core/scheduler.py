"""The core's one entrance. Methods named for what happened take events, and `decide` turns the state into commands."""

import math
from collections import deque
from dataclasses import dataclass

from .budget import Budget
from .failures import Ending, Failures, Outcome
from .pace import Pace
from .racing import Racing
from .rules import Rules
from .scaling import Room, Scaling
from .sizing import Balancer, cut_even, even_range_count
from .spans import Spans
from .state import Attempt, Bill, Delivery, Range, State, Stop, StopReason

TICK_SECS_LEAST = 0.2
TICK_SECS_MOST = 10


@dataclass(frozen=True)
class Start:
    """Start a run for this attempt."""

    range: Range
    attempt: Attempt


@dataclass(frozen=True)
class Abort:
    """Abort this run."""

    run_id: str


def new_state(total: int) -> State:
    return State(total, total, waiting=Spans([(0, total)], total))


class Scheduler:
    """`decide` ignores what woke it: it compares what runs with what should, and closes the gap."""

    def __init__(self, state: State, rules: Rules, now: float) -> None:
        self.state, self.rules = state, rules
        self._pace = Pace(state)
        self._balancer = Balancer(state, rules, self._pace)
        self._racing = Racing(state, rules, self._pace, self._balancer)
        self._failures = Failures(state, rules)
        self._scaling = Scaling(state, rules)
        self._budget = Budget(state, rules)
        self._began_at = self._review_at = now
        self._aborted: set[str] = set()
        self.obstacle = ''
        """Why items wait although fewer than `workerCount` workers run."""

    # Commands

    def decide(self, now: float) -> list[Start | Abort]:
        state = self.state
        if now >= self._review_at:
            self._review(now)
        commands: list[Start | Abort] = [*self._starts(now)] if not state.stop else []
        for _, attempt in state.running():
            attempt.unwanted |= state.stop is not None
            over_cap = attempt.cost_usd > (attempt.cost_cap_usd or math.inf)
            if (attempt.unwanted or over_cap) and attempt.run_id and attempt.run_id not in self._aborted:
                self._aborted.add(attempt.run_id)
                commands.append(Abort(attempt.run_id))
        return commands

    def wake_at(self, now: float) -> float:
        """When `decide` is due even if nothing happens."""
        moments = [self._scaling.paused_until, self.state.next_start_at]
        moments += [range_.ready_at for range_ in self.state.ranges.values()]
        return min([self._review_at, *(moment for moment in moments if moment > now)])

    @property
    def has_work(self) -> bool:
        """Whether a run is alive or is yet to be started."""
        state = self.state
        if self.rules.fire_and_forget and not state.stop:
            return bool(state.waiting) or any(not (r.attempt and r.attempt.run_id) for r in state.ranges.values())
        if state.stop:
            return bool(state.running())
        return bool(state.waiting or state.ranges or not state.count_is_final)

    @property
    def slots(self) -> int:
        return self._scaling.slots(self._failures.memory_mbytes())

    def secs_left(self, now: float) -> float | None:
        return self._pace.secs_left(self.slots, now)

    def _review(self, now: float) -> None:
        """The checks that follow the clock, at a pace that follows the job's age."""
        tick_secs = min(max((now - self._began_at) / 100, TICK_SECS_LEAST), TICK_SECS_MOST)
        stop_at = self.rules.stop_at or math.inf
        self._review_at = min(now + tick_secs, stop_at if stop_at > now else math.inf)
        if self.state.stop or not self.has_work:
            return
        if now >= stop_at:
            self.stop('timeout', "The job stopped ahead of its timeout: raise this run's timeout, or resurrect it.")
        elif self._budget.usage_runs_out_by(now + 2 * tick_secs + 0.5):
            self.stop('usage', "The job stopped before the account's monthly usage ran out: raise it under Billing.")
        else:
            self._scaling.review(now)
            self._racing.review(self.slots, now)

    def _starts(self, now: float) -> list[Start]:
        state, rules, slots = self.state, self.rules, self.slots
        running, starts = state.running(), list[Start]()
        ready = [each for each in state.ranges.values() if each.is_queued and each.ready_at <= now]
        queue = deque(sorted(ready, key=lambda each: each.role != 'probe'))
        horizon_secs = None
        self.obstacle = ''
        while queue or state.waiting:
            range_ = queue.popleft() if queue else None
            if not (range_ and range_.role == 'probe') and self._failures.is_in_doubt(len(running)):
                self.obstacle = 'runs keep failing, so the worker is being checked'
                self._failures.investigate(now)
                break
            memory_mbytes = self._failures.memory_mbytes(range_)
            share = self._scaling.request_share(running, self._workers_expected(slots))
            if (obstacle := self._scaling.obstacle(running, memory_mbytes, now)) is not None or share == 0:
                self.obstacle = obstacle or ''
                break
            if not (offer := self._budget.offer(slots)):
                self._lack_money()
                break
            most_items = min(filter(None, (offer[1], rules.batch_size, state.items_per_life)))
            if range_ and range_.role == 'owner' and range_.size > most_items:
                state.dissolve(range_)
                continue
            if range_ is None:
                if rules.balanced and horizon_secs is None:
                    horizon_secs = self._pace.horizon_secs(slots, now)
                range_ = self._cut(most_items, slots, horizon_secs, now)
            state.attempts_made += 1
            cap_usd = self._budget.grant(offer[0], range_, slots)
            range_.attempt = Attempt(state.attempts_made, memory_mbytes, now, share, cap_usd)
            range_.attempt.item_secs = max(self._pace.end_item_secs((range_.start, range_.stop)))
            running.append((range_, range_.attempt))
            starts.append(Start(range_, range_.attempt))
            if rules.max_starts_per_minute:
                state.next_start_at = now + 60 / rules.max_starts_per_minute
        return starts

    def _cut(self, most_items: int, slots: int, horizon_secs: float | None, now: float) -> Range:
        if horizon_secs is None:
            span = cut_even(self.state, self.rules, most_items)
        else:
            span = self._balancer.cut(most_items, slots, horizon_secs, now)
        self.state.waiting.remove(*span)
        return self.state.add_range(span)

    def _workers_expected(self, slots: int) -> int:
        """Among how many the request rate is shared. Runs outlast a rise in health, so that is allowed for."""
        room = self._scaling.room
        fit = min(self.rules.worker_count, room.runs, room.mbytes / self._failures.memory_mbytes())
        return max(1, min(max(slots, int(fit)), even_range_count(self.state.total, self.rules)))

    def _lack_money(self) -> None:
        if self.state.running() or self.state.money.bills:
            self.obstacle = 'maxCostUsd holds them back until the costs so far are known'
        else:
            self.stop('budget', f'The job stopped at its budget of ${self.rules.max_cost_usd:g}: raise maxCostUsd.')

    # Events of the job

    def stop(self, reason: StopReason, message: str) -> None:
        self.state.stop = self.state.stop or Stop(reason, message)

    def resumed(self, *, after_ending: bool) -> None:
        """A new process has taken over. After the job had ended, that is a request to redo what is left."""
        state = self.state
        if state.stop and (after_ending or state.stop.reason != 'failure'):
            state.stop = None
        if after_ending:
            state.failure_streak = state.failed_probes = 0
            for span in state.isolated:
                state.failed.remove(*span)
            for span in state.failed:
                state.waiting.add(*span)
            state.failed = Spans(list(state.isolated), state.isolated.size)

    def counted(self, total: int) -> None:
        """The input has settled."""
        state = self.state
        if total > state.total:
            state.waiting.add(state.total, total)
        state.total, state.count_is_final = max(total, state.total), True

    def account_seen(self, room: Room, usage_left_usd: float | None, now: float) -> None:
        self._scaling.note_room(room)
        if usage_left_usd is not None:
            self._budget.note_usage_left(usage_left_usd, now)

    def leak_found(self, items_until_limit: int) -> None:
        """Shorten the ranges before a run has to die of it."""
        state = self.state
        if self.rules.balanced and not state.items_per_life:
            state.items_per_life = max(int(items_until_limit * 0.8), state.items_survived, 1)

    def cost_settled(self, run_id: str, cost_usd: float | None) -> None:
        self._budget.settle(run_id, cost_usd)

    def delivered(self, delivery: Delivery) -> None:
        self.state.deliveries.remove(delivery)
        self.state.done.add(delivery.start, delivery.stop)

    def rows_lost(self, delivery: Delivery) -> None:
        self.state.deliveries.remove(delivery)
        self.state.failed.add(delivery.start, delivery.stop)

    # Events of an attempt

    def started(self, range_: Range, attempt: Attempt, run_id: str, memory_mbytes: int | None) -> None:
        attempt.run_id = run_id
        if memory_mbytes and memory_mbytes != attempt.memory_mbytes:  # An Actor can work out its memory by itself.
            attempt.memory_mbytes = self.state.memory_mbytes = memory_mbytes
        range_.runs += 1
        self._scaling.note_start()

    def not_started(self, range_: Range, now: float, *, refused: bool = False) -> None:
        """No run came of the attempt, which uses up no retry."""
        range_.attempt = None
        if refused:
            self._scaling.note_refusal(now)
        if range_.role == 'loser':
            self.state.dismiss(range_)
        elif range_.role == 'owner':
            self._racing.call_off(range_)

    def shortened(self, range_: Range, size: int) -> None:
        """Only so many of the range's items fit in a worker's input."""
        self.state.waiting.add(range_.start + size, range_.stop)
        range_.stop = range_.start + size

    def progressed(self, range_: Range, attempt: Attempt, items: int | None, now: float) -> None:
        self._pace.note_progress(range_, attempt, now - attempt.began_at, items)
        self._failures.note_survival(attempt, attempt.items_done)

    def cost_seen(self, attempt: Attempt, cost_usd: float | None, now: float) -> None:
        self._budget.note_cost(attempt, cost_usd, now - attempt.began_at)

    def ended(self, range_: Range, attempt: Attempt, ending: Ending, now: float) -> Outcome:
        range_.attempt = None
        capped = self._budget.has_reached_cap(attempt, ending.status, ending.cost_usd) and not ending.interrupted
        succeeded = ending.status == 'SUCCEEDED' and not capped
        if attempt.run_id:
            self._aborted.discard(attempt.run_id)
            self._budget.note_cost(attempt, ending.cost_usd, ending.secs)
            cap_usd = attempt.cost_cap_usd or 0
            bill = Bill(range_.size, ending.cost_usd or 0, cap_usd, cap_usd, now, succeeded)
            self._budget.note_end(attempt.run_id, bill, ending.secs * attempt.memory_mbytes / 1024)
        if capped:
            self._budget.note_capped(range_, attempt, ending.items_done)
        if succeeded and attempt.run_id:
            self._pace.note_success(range_, ending.secs)
            self._failures.note_success(range_, attempt)
            self._scaling.note_success()
        if range_.role in ('loser', 'probe'):
            self.state.failed_probes += range_.role == 'probe' and not succeeded
            self.state.dismiss(range_)
            return 'probe' if range_.role == 'probe' else 'outraced'
        if succeeded:
            self._keep(range_, attempt, now)
            return 'kept'
        return self._lose(range_, attempt, ending, now, capped=capped)

    def _keep(self, range_: Range, attempt: Attempt, now: float) -> None:
        state = self.state
        result = Delivery(range_.start, range_.stop, attempt.run_id or '', attempt.dataset_id, now)
        if range_.role == 'rival':
            self._racing.rival_succeeded(range_, result)
            return
        self._racing.call_off(range_)
        del state.ranges[range_.id]
        if self.rules.exactly_once:
            state.deliveries.append(result)
        else:
            state.done.add(range_.start, range_.stop)

    def _lose(self, range_: Range, attempt: Attempt, ending: Ending, now: float, *, capped: bool) -> Outcome:
        was_stopped = ending.interrupted or (attempt.unwanted and ending.status != 'FAILED')
        if range_.role == 'rival':
            self._racing.rival_failed(range_)
            return 'stopped' if was_stopped else 'retried'
        if self.state.rivals_of(range_):
            range_.failures += not was_stopped
            self._racing.hand_over(range_)
            return 'stopped' if was_stopped else 'split'
        if capped and not self.rules.may_rerun:
            self.stop('budget', 'A run reached its share of maxCostUsd: raise it, or set outputMode to exactlyOnce.')
        if was_stopped or capped:
            return 'stopped'
        outcome = self._failures.handle(range_, attempt, ending, now, self._scaling.room.mbytes_ever)
        if outcome != 'resized' and attempt.run_id:
            self._scaling.note_failure(range_, attempt, now)
        return outcome
