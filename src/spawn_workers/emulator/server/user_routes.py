"""The routes that describe the emulator's only user, whose limits are those of this machine."""

from aiohttp import web

from ..protocol import CALLER, NO_LIMIT, USER_ID, USERNAME, reply, timestamp
from ..runs.environment import EnvironmentBuilder
from ..runs.manager import RunManager
from ..runs.memory_limit import MemoryLimit

_RUN_MBYTES_MIN = 16
# The Apify clients require these fields, though none of them applies to one machine.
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


class UserRoutes:
    """Handles `/users/me` and `/users/me/limits`."""

    def __init__(self, runs: RunManager, memory_limit: MemoryLimit, environments: EnvironmentBuilder) -> None:
        self._runs = runs
        self._memory_limit = memory_limit
        self._environments = environments

    def routes(self) -> list[web.RouteDef]:
        return [web.get('/v2/users/me', self._user), web.get('/v2/users/me/limits', self._limits)]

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
                    'maxActorMemoryGbytes': self._memory_limit.total_mbytes / 1024,
                    'maxConcurrentActorJobs': self._memory_limit.total_mbytes // _RUN_MBYTES_MIN,
                    'admitsByUse': True,
                },
                'current': {
                    **dict.fromkeys(_UNCOUNTED, 0),
                    'actorMemoryGbytes': sum(run.memory_mbytes for run in self._runs.live.values()) / 1024,
                    'activeActorJobCount': len(self._runs.live),
                },
            }
        )
