"""Follows how much room the account has for workers, and reads the final costs of runs."""

import asyncio
import math
from functools import partial

from ... import clock
from ...apify_api.account import AccountLimits, read_account
from ...apify_api.client import Api
from ..core.events import AccountSeen, CostSettled
from ..dispatcher import Dispatcher
from .costs import Charges, final_charges

ACCOUNT_SECS_MOST = 30
COST_CHECK_SECS = 0.5


class AccountMonitor:
    """Tells the core what the account allows and what it has been charged."""

    def __init__(self, api: Api, core: Dispatcher, own_mbytes: int) -> None:
        self._api, self._core, self._own_mbytes = api, core, own_mbytes

    def tell(self, account: AccountLimits, before: list[int] | None = None) -> None:
        """Tell the core of the account. `before` is the workers' memory when it was asked for."""
        ours = max(before or [], self._workers_mbytes(), key=len)
        self._core.tell(AccountSeen(account.room(self._own_mbytes, sum(ours), len(ours)), account.usage_left_usd))

    async def follow_room(self) -> None:
        """Read the account's limits now and then, and sooner while items wait for room."""
        scheduler, waits = self._core.scheduler, 0
        while True:
            waits = waits + 1 if scheduler.obstacle else 0
            for _ in range(min(2**waits, ACCOUNT_SECS_MOST) if waits else ACCOUNT_SECS_MOST):
                await asyncio.sleep(1)
                if not waits and scheduler.obstacle:
                    break
            before = self._workers_mbytes()
            if account := await read_account(self._api):
                self.tell(account, before)

    def _workers_mbytes(self) -> list[int]:
        return [attempt.memory_mbytes for _, attempt in self._core.state.running() if attempt.stage != 'planned']

    async def settle_costs(self, *, until_none: bool = False) -> None:
        """Read the final cost of each run whose cost is pending."""
        pending_costs, begun = self._core.state.spending.pending_costs, set[str]()
        async with asyncio.TaskGroup() as group:
            while pending_costs or not until_none:
                for run_id in sorted(pending_costs.keys() - begun):
                    group.create_task(self._settle(run_id))
                begun = set(pending_costs)
                await asyncio.sleep(COST_CHECK_SECS)

    async def _settle(self, run_id: str) -> None:
        state, pricing = self._core.state, self._core.rules.pricing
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
        self._core.tell(CostSettled(run_id, cost_usd))
        state.store.attempts.update(run_id, cost_usd=cost_usd)
