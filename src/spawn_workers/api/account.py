"""The account's limits."""

import math
from dataclasses import dataclass

from ..core.events import Room
from ..errors import JobError
from .client import Api
from .runs import number, section


@dataclass(frozen=True)
class Account:
    """Limits, and how much of each is in use. What the API does not tell counts as unlimited."""

    mbytes: float
    mbytes_used: float
    runs: float
    runs_used: float
    usage_left_usd: float | None
    admits_by_use: bool = False
    """The embedded platform counts the memory that runs use, so only a refused start shows that there is no more."""

    def room(self, own_mbytes: int, workers_mbytes: int = 0, workers: int = 0) -> Room:
        """What is left for the workers beside other runs, given what they and the coordinator take now."""
        others_mbytes = max(own_mbytes, self.mbytes_used - workers_mbytes)
        others = max(bool(own_mbytes), self.runs_used - workers)
        return Room(
            math.inf if self.admits_by_use else self.mbytes - others_mbytes,
            self.runs - others,
            self.mbytes - own_mbytes,
        )

    def check(self, own_mbytes: int, worker_mbytes: int) -> None:
        if worker_mbytes > self.mbytes - own_mbytes:
            raise JobError(
                f'A worker of {worker_mbytes} MB can never start: there are {self.mbytes - own_mbytes:.0f} MB of '
                'memory for workers at most. Lower workerOptions.memoryMbytes.'
            )
        if self.runs - bool(own_mbytes) < 1:
            raise JobError('The account allows one concurrent run, which this one takes. Start the job from a laptop.')
        if self.usage_left_usd is not None and self.usage_left_usd <= 0:
            raise JobError("The account's monthly usage is spent: raise its limit under Billing.")


async def read_account(api: Api, *, tries: int = 1) -> Account | None:
    reply = await api.peek('users/me/limits', tries=tries)
    limits, current = section(reply, 'limits'), section(reply, 'current')
    if not limits:
        return None
    usage_usd = number(limits.get('maxMonthlyUsageUsd'))
    return Account(
        mbytes=(number(limits.get('maxActorMemoryGbytes')) or math.inf) * 1024,
        mbytes_used=(number(current.get('actorMemoryGbytes')) or 0) * 1024,
        runs=number(limits.get('maxConcurrentActorJobs')) or math.inf,
        runs_used=number(current.get('activeActorJobCount')) or 0,
        usage_left_usd=usage_usd - (number(current.get('monthlyUsageUsd')) or 0) if usage_usd else None,
        admits_by_use=limits.get('admitsByUse') is True,
    )
