"""Looks out for what happens around a job: a stop request, late items, the account's room and final costs."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from .. import clock
from ..api.account import read_account
from ..planning.listing import count_readable
from .context import Job

ACCOUNT_SECS_MOST = 30


class Lookout:
    """Each duty ends in an event for the scheduler."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def duties(self) -> list[Coroutine[Any, Any, None]]:
        """Those that last as long as the job."""
        duties = [self._await_stop_request(), self._follow_account()]
        return [*duties, self._settle_bills()] if self._job.settings.max_cost_usd else duties

    async def _await_stop_request(self) -> None:
        await self._job.host.stop_requested.wait()
        self._job.scheduler.stop('user', 'The job was aborted.')

    async def count_again(self) -> None:
        job = self._job
        if not job.state.count_is_final:
            await clock.sleep_until(job.checkpoint.input_settles_at or 0)
            job.scheduler.counted(await count_readable(job.api, job.checkpoint.input_dataset_id))

    async def _follow_account(self) -> None:
        """While workers wait for room the account is read sooner, then ever more rarely."""
        job, waits = self._job, 0
        while True:
            waits = waits + 1 if job.scheduler.obstacle else 0
            for _ in range(min(2**waits, ACCOUNT_SECS_MOST) if waits else ACCOUNT_SECS_MOST):
                await asyncio.sleep(1)
                if not waits and job.scheduler.obstacle:
                    break
            before = [attempt for _, attempt in job.state.running() if attempt.sent]
            if account := await read_account(job.api):
                ours = max(before, [attempt for _, attempt in job.state.running() if attempt.sent], key=len)
                room = account.room(job.host.own_memory_mbytes, sum(each.memory_mbytes for each in ours), len(ours))
                job.scheduler.account_seen(room, account.usage_left_usd, clock.now())
                job.changed.set()

    async def _settle_bills(self) -> None:
        job = self._job
        while True:
            due_before = clock.now() - job.api.run_lag_secs
            due = [run_id for run_id, bill in job.state.money.bills.items() if bill.ended_at <= due_before]
            await asyncio.gather(*map(self._settle, due))
            await asyncio.sleep(0.5)

    async def _settle(self, run_id: str) -> None:
        job = self._job
        run = await job.api.run(run_id)
        job.scheduler.cost_settled(run_id, run.cost_usd if run else None)
        if run:
            job.history.note({'runId': run_id, 'costUsd': run.cost_usd})
        job.changed.set()
