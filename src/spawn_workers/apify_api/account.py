"""The account's limits."""

import math
from dataclasses import dataclass

from ..errors import JobError
from ..wording.setting_names import setting
from .capacity import Capacity
from .client import Api
from .runs import number, section


@dataclass(frozen=True)
class AccountLimits:
    """An account's limits, and how much of each is in use. A limit that the API does not give is infinite."""

    mbytes: float
    mbytes_used: float
    runs: float
    runs_used: float
    usage_left_usd: float | None
    admits_by_use: bool = False
    """Whether a start depends on the memory that runs really use, as on the emulator.

    Only a refused start then shows that memory is full.
    """

    def capacity(self, own_mbytes: int, workers_mbytes: int = 0, workers: int = 0) -> Capacity:
        """Return the memory and the runs that the job's workers may take, after the account's other runs."""
        others_mbytes = max(own_mbytes, self.mbytes_used - workers_mbytes)
        own_runs = 1 if own_mbytes else 0
        other_runs = max(own_runs, self.runs_used - workers)
        return Capacity(
            math.inf if self.admits_by_use else self.mbytes - others_mbytes,
            self.runs - other_runs,
            self.mbytes - own_mbytes,
        )

    def check(self, own_mbytes: int, worker_mbytes: int) -> None:
        """Raise a `JobError` if the account can never start a worker."""
        own_runs = 1 if own_mbytes else 0
        if worker_mbytes > self.mbytes - own_mbytes:
            raise JobError(
                f'A worker of {worker_mbytes} MB can never start: there are {self.mbytes - own_mbytes:.0f} MB of '
                f'memory for workers at most. Lower {setting("workerOptions.memoryMbytes")}.'
            )
        if self.runs - own_runs < 1:
            raise JobError('The account allows one concurrent run, which this one takes. Start the job from a laptop.')
        if self.usage_left_usd is not None and self.usage_left_usd <= 0:
            raise JobError("The account's monthly usage is spent: raise its limit under Billing.")


async def read_account(api: Api, *, tries: int = 1) -> AccountLimits | None:
    reply = await api.try_get('users/me/limits', tries=tries)
    limits, current = section(reply, 'limits'), section(reply, 'current')
    if not limits:
        return None
    usage_usd = number(limits.get('maxMonthlyUsageUsd'))
    return AccountLimits(
        mbytes=(number(limits.get('maxActorMemoryGbytes')) or math.inf) * 1024,
        mbytes_used=(number(current.get('actorMemoryGbytes')) or 0) * 1024,
        runs=number(limits.get('maxConcurrentActorJobs')) or math.inf,
        runs_used=number(current.get('activeActorJobCount')) or 0,
        usage_left_usd=usage_usd - (number(current.get('monthlyUsageUsd')) or 0) if usage_usd else None,
        admits_by_use=limits.get('admitsByUse') is True,
    )
