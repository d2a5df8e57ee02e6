"""Follows the account's capacity for workers, and reads the final costs of runs."""

import asyncio
import math
from collections.abc import Iterator
from functools import partial

from ... import clock
from ...apify_api.account import AccountLimits, read_account
from ..job import Job, Work
from .costs import Charges, final_charges

ACCOUNT_SECS_MAX = 30
COST_CHECK_SECS = 0.5


class AccountMonitor:
    """Tells the core what the account allows and what it has been charged."""

    def __init__(self, job: Job, own_mbytes: int) -> None:
        self._job, self._api, self._policies, self._own_mbytes = job, job.api, job.core.policies, own_mbytes

    def background_tasks(self) -> Iterator[Work]:
        yield self._follow_capacity()
        if self._job.rules.max_cost_usd or self._job.rules.pricing.per_result:
            yield self.settle_costs()

    def update_core(self, account: AccountLimits, before: list[int] | None = None) -> None:
        """Give the core the account's limits. `before` is the memory of each worker when the limits were requested."""
        ours = max(before or [], self._workers_mbytes(), key=len)
        self._policies.scaling.on_capacity(account.capacity(self._own_mbytes, sum(ours), len(ours)))
        if account.usage_left_usd is not None:
            self._policies.budget.on_usage_left(account.usage_left_usd, clock.now())
        self._job.core.wake()

    async def _follow_capacity(self) -> None:
        """Read the account's limits now and then, and sooner while items wait for capacity."""
        starts, waits = self._job.core.starts, 0
        while True:
            waits = waits + 1 if starts.obstacle else 0
            for _ in range(min(2**waits, ACCOUNT_SECS_MAX) if waits else ACCOUNT_SECS_MAX):
                await asyncio.sleep(1)
                if not waits and starts.obstacle:
                    break
            before = self._workers_mbytes()
            if account := await read_account(self._api):
                self.update_core(account, before)

    def _workers_mbytes(self) -> list[int]:
        return [attempt.memory_mbytes for _, attempt in self._job.state.running() if attempt.stage != 'planned']

    async def settle_costs(self, *, until_none: bool = False) -> None:
        """Read the final cost of each run whose cost is pending."""
        pending_costs, begun = self._job.state.spending.pending_costs, set[str]()
        async with asyncio.TaskGroup() as group:
            while pending_costs or not until_none:
                for run_id in sorted(pending_costs.keys() - begun):
                    group.create_task(self._settle(run_id))
                begun = set(pending_costs)
                await asyncio.sleep(COST_CHECK_SECS)

    async def _settle(self, run_id: str) -> None:
        state, pricing = self._job.state, self._job.rules.pricing
        pending = state.spending.pending_costs[run_id]
        await clock.sleep_until(pending.ended_at + self._api.run_lag_secs)
        record = state.store.attempts.records.get(run_id)
        rows = record.rows if record and record.rows is not None else pending.items * pending.succeeded
        cap_usd = (record and record.cap_usd) or math.inf
        charges = await final_charges(
            self._api,
            run_id,
            partial(Charges.of, rows=rows, listed=pricing),
            ended_at=pending.ended_at,
            seen_usd=pending.cost_usd,
            is_enough=lambda charges: charges.include_all_rows or charges.reach_cap(cap_usd),
        )
        cost_usd = charges.usd if charges else pending.cost_usd or None
        self._policies.budget.settle(run_id, cost_usd)
        self._job.core.wake()
        state.store.attempts.update(run_id, cost_usd=cost_usd)
