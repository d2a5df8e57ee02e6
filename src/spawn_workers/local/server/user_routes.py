"""The one user, whose limits are those of the machine."""

import proclimits
import psutil
from aiohttp import web

from ..actors.registry import DEFAULT_MEMORY_MBYTES, Actor
from ..protocol import CALLER, MEBIBYTE, NO_LIMIT, USER_ID, USERNAME, ApiError, Warn, reply, timestamp
from ..runs.environment import Environments
from ..runs.manager import Runs

_RUN_MBYTES_LEAST = 16
# The clients insist on these, and none of them applies to one machine.
_UNLIMITED = (
    'maxMonthlyUsageUsd',
    'maxMonthlyActorComputeUnits',
    'maxMonthlyExternalDataTransferGbytes',
    'maxMonthlyProxySerps',
    'maxMonthlyResidentialProxyGbytes',
    'maxActorCount',
    'maxActorTaskCount',
    'maxTeamAccountSeatCount',
    'dataRetentionDays',
)
_UNCOUNTED = (
    'monthlyUsageUsd',
    'monthlyActorComputeUnits',
    'monthlyExternalDataTransferGbytes',
    'monthlyProxySerps',
    'monthlyResidentialProxyGbytes',
    'actorCount',
    'actorTaskCount',
    'teamAccountSeatCount',
)


def machine_memory_mbytes() -> int:
    """Return the memory that all live runs may take: the free memory, but at least half of all there is.

    A busy machine reports little as free, yet makes room when asked. There is
    always room for one worker of the default size.
    """
    machine = psutil.virtual_memory()
    room_bytes = max(machine.available, machine.total // 2)
    if container := proclimits.get_memory_budget():
        room_bytes = min(room_bytes, max(container.available, container.limit // 2))
    return max(room_bytes // MEBIBYTE, DEFAULT_MEMORY_MBYTES)


class Account:
    """`/users/me` and its limits."""

    def __init__(self, runs: Runs, memory_mbytes: int, environments: Environments, warn: Warn) -> None:
        self._runs = runs
        self._environments, self._warn = environments, warn
        self._has_warned = False
        self._memory_mbytes = memory_mbytes

    def routes(self) -> list[web.RouteDef]:
        return [web.get('/v2/users/me', self._user), web.get('/v2/users/me/limits', self._limits)]

    def require_room(self, actor: Actor, memory_mbytes: int) -> None:
        """Refuse a run for whose limit there is no room beside what the live runs use."""
        runs = self._runs
        reserved_mbytes, peak_mbytes = runs.reserved_mbytes(), runs.peak_mbytes[actor.id]
        if reserved_mbytes + memory_mbytes <= self._memory_mbytes:
            return
        peers = sum(run.actor is actor for run in runs.live.values())
        if runs.live and not self._has_warned and runs.needed_mbytes() + memory_mbytes > self._memory_mbytes:
            self._has_warned = True
            self._warn(
                f'Fewer workers run than workerCount asks for: {peers:,} at once. Each uses up to '
                f'{peak_mbytes:,.0f} MB, and this machine has {self._memory_mbytes:,} MB for them.'
            )
        raise ApiError(
            402,
            'actor-memory-limit-exceeded',
            f'A run of {memory_mbytes} MB does not fit: this machine has {self._memory_mbytes} MB for runs, of '
            f'which {reserved_mbytes:.0f} MB are taken. Give each run less memory, or start fewer at once.',
        )

    async def _user(self, request: web.Request) -> web.Response:
        run = self._runs.live.get(request[CALLER] or '')
        password = self._environments.proxy_password(run.actor if run else None) or self._environments.proxy.password
        return reply({'id': USER_ID, 'username': USERNAME, 'proxy': {'password': password, 'groups': []}})

    async def _limits(self, _request: web.Request) -> web.Response:
        return reply(
            {
                'monthlyUsageCycle': {'startAt': timestamp(), 'endAt': timestamp()},
                'limits': {
                    **dict.fromkeys(_UNLIMITED, NO_LIMIT),
                    'maxActorMemoryGbytes': self._memory_mbytes / 1024,
                    'maxConcurrentActorJobs': self._memory_mbytes // _RUN_MBYTES_LEAST,
                    'admitsByUse': True,
                },
                'current': {
                    **dict.fromkeys(_UNCOUNTED, 0),
                    'actorMemoryGbytes': self._runs.memory_mbytes_in_use() / 1024,
                    'activeActorJobCount': len(self._runs.live),
                },
            }
        )
