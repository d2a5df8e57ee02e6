"""Decides which runs to start, and with what share of the budget and the rates."""

import math
from collections import deque

from ....wording.setting_names import setting
from ....wording.words import count_of
from ..capacity.sizing import even_range_count
from ..policies import Policies
from ..rules import Rules
from ..state import State
from ..work import Attempt, Range, Running
from .cutter import RangeCutter


class StartPlanner:
    """Fills the free slots with ranges, as far as the account, the hosts, the budget and the health check allow."""

    def __init__(self, state: State, rules: Rules, policies: Policies) -> None:
        self._state, self._rules, self._policies = state, rules, policies
        self.obstacle = ''
        """Why items wait although fewer than `workerCount` workers run."""
        self.links_due_at = math.inf
        """When the links that wait get runs, however few they are."""

    def release_links(self, now: float) -> None:
        """Let the links that workers have found have runs, once they are worth a start-up."""
        state, facts = self._state, self._state.store.facts
        if not state.new_links:
            return
        if self._rules.max_depth is not None:
            # A level waits for the one before it: the links of a row that names no item take their depth from its run.
            is_due = facts.count('waiting', 'running') == state.new_links and not state.unconfirmed
        else:
            self.links_due_at = min(self.links_due_at, now + self._policies.speed.run_cost_secs)
            is_enough = state.new_links >= self._policies.sizing.least_items()
            is_due = is_enough or now >= self.links_due_at or not facts.count('running')
        if is_due:
            state.release_links()
            self.links_due_at = math.inf

    def on_refusal(self, range_: Range, attempt: Attempt, now: float, *, lacks_memory: bool) -> None:
        """Wait for capacity. If the worker asks for memory by its items, and no run will free any, try fewer items."""
        is_own_choice = lacks_memory and self._rules.sets_own_memory and not attempt.raised_mbytes
        if is_own_choice and not any(each.run_id for _, each in self._state.running()):
            if self._policies.sizing.on_no_memory(range_):
                return
            if self._policies.scaling.has_waited_too_long(now):
                asked = f'Even for {count_of(range_.size, "item")}, the worker asks for more memory'
                fix = f'Set {setting("workerOptions.memoryMbytes")}.'
                self._state.halt('error', f'{asked} than the account has free. {fix}')
        self._policies.scaling.on_refusal(now, lacks_memory=lacks_memory)

    def start_runs(self, slots: int, now: float) -> list[Range]:
        """Begin an attempt for each range that may start now: probes first, then queued ranges, then new ones."""
        state, policies = self._state, self._policies
        running, starts = state.running(), list[Range]()
        ready = [each for each in state.ranges.values() if not each.attempt and each.ready_at <= now]
        queue = deque(sorted(ready, key=lambda each: not each.is_probe))
        cutter: RangeCutter | None = None
        self.obstacle, items_cap = '', 0
        while queue or state.items_waiting:
            range_ = queue.popleft() if queue else None
            if range_ and not policies.hosts.is_free(range_, running):
                continue
            request_share = policies.scaling.request_share(running, self._workers_expected(slots))
            if (obstacle := self._obstacle(range_, running, now)) is not None or request_share == 0:
                self.obstacle = obstacle or self.obstacle
                break
            if not (offer := policies.budget.offer(slots)):
                self._wait_for_money_or_stop()
                break
            items_cap = items_cap or policies.sizing.most_items(now)
            most_items = max(self._rules.min_items, min(offer.items, items_cap))
            if range_ and range_.size > most_items:
                state.put_back(state.ranges.pop(range_.id).ids)
                cutter = None
                continue
            if range_ is None:
                cutter = cutter or RangeCutter(state, self._rules, policies.sizing.share(slots))
                if not (range_ := self._cut_range(cutter, most_items, running)):
                    break
            cap_usd = policies.budget.grant(offer.usd, range_, slots)
            host_share = policies.hosts.share(range_, running, slots)
            running.append((range_, self._begin_attempt(range_, request_share, host_share, cap_usd, now)))
            starts.append(range_)
        return starts

    def _cut_range(self, cutter: RangeCutter, most_items: int, running: Running) -> Range | None:
        """Make a range of waiting items, or return None if all of their host partitions are taken.

        With an empty dataset, a worker's id is always one more than its offset, as in `pocesar/spawn-workers`.
        """
        if self._rules.partition_stops:
            ids = cutter.take_from(self._policies.hosts.free_partitions(running), most_items)
            if not ids:
                self.obstacle = f'their hosts have as many as {setting("maxWorkersPerHost")} allows'
                return None
            return self._state.add_range(ids)
        ids = cutter.take(most_items)
        if self._rules.empty_dataset and ids[0] + 1 not in self._state.ranges:
            return self._state.ranges.setdefault(ids[0] + 1, Range(ids[0] + 1, ids))
        return self._state.add_range(ids)

    def _obstacle(self, range_: Range | None, running: Running, now: float) -> str | None:
        policies = self._policies
        if not (range_ and range_.is_probe) and policies.health.blocks_starts(len(running)):
            return 'runs keep failing, so the worker is being checked'
        if not policies.hosts.has_share(running):
            return ''
        obstacle = policies.scaling.obstacle(running, policies.memory.expected_mbytes(range_), now)
        is_early = obstacle is None and now < self._state.next_start_at
        return f'{setting("maxStartsPerMinute")} spaces the starts' if is_early else obstacle

    def _begin_attempt(
        self, range_: Range, request_share: int | None, host_share: float, cap_usd: float | None, now: float
    ) -> Attempt:
        state, rules, memory = self._state, self._rules, self._policies.memory
        state.attempts_made += 1
        range_.attempt = attempt = Attempt(state.attempts_made, memory.expected_mbytes(range_), now)
        attempt.raised_mbytes = memory.raised_mbytes(range_)
        attempt.requests_per_minute, attempt.host_share, attempt.cost_cap_usd = request_share, host_share, cap_usd
        if range_.size < rules.min_items and state.capabilities.match_field:
            partition = self._policies.hosts.partition_ids(range_.ids[0])
            others = dict.fromkeys(
                [*filter(partition.__contains__, state.health.proven), *partition.part(0, 2 * rules.min_items)]
            )
            attempt.padding = [each for each in others if each not in range_.ids][: 2 * rules.min_items]
        if rules.max_starts_per_minute:
            state.next_start_at = now + 60 / rules.max_starts_per_minute
        return attempt

    def _workers_expected(self, slots: int) -> int:
        """Return how many runs will share the request rate, with those that start once the worker proves healthy."""
        capacity, memory_mbytes = self._policies.scaling.capacity, self._policies.memory.expected_mbytes()
        fitting = min(self._rules.worker_count, capacity.runs, capacity.mbytes / memory_mbytes)
        return max(1, min(max(slots, int(fitting)), even_range_count(self._state.total, self._rules)))

    def _wait_for_money_or_stop(self) -> None:
        state = self._state
        if state.running() or state.spending.pending_costs:
            self.obstacle = f'{setting("maxCostUsd")} holds them back until the costs so far are known'
        else:
            state.halt(
                'budget',
                f'The job stopped at its budget of ${self._rules.max_cost_usd:g}: raise {setting("maxCostUsd")}.',
            )
