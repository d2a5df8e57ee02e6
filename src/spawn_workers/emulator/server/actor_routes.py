"""The routes that describe and start Actors."""

import json

from aiohttp import web

from ..actors.registry import BUILD_NUMBER, MEMORY_MBYTES_CHOICES, Actor, ActorRegistry
from ..protocol import (
    CALLER,
    USER_ID,
    USERNAME,
    Json,
    invalid,
    json_body,
    not_found,
    query_integer,
    query_number,
    reply,
    timestamp,
)
from ..runs.environment import EnvironmentBuilder
from ..runs.manager import RunManager
from ..runs.memory_limit import MemoryLimit
from .run_routes import RunRoutes

_TIMEOUT_SECS_MAX = 999_999_999


class ActorRoutes:
    """Handles `/actors`, `/actor-builds` and `/actor-tasks`."""

    def __init__(
        self,
        actors: ActorRegistry,
        runs: RunManager,
        run_routes: RunRoutes,
        memory_limit: MemoryLimit,
        environments: EnvironmentBuilder,
    ) -> None:
        self._environments = environments
        self._actors = actors
        self._runs = runs
        self._run_routes = run_routes
        self._memory_limit = memory_limit
        self._built_at = timestamp()

    def routes(self) -> list[web.RouteDef]:
        actor = '/v2/{spelling:acts|actors}/{actor}'
        return [
            web.get(actor, self._get),
            web.get(f'{actor}/builds/default', self._get_default_build),
            web.post(f'{actor}/validate-input', self._validate_input),
            web.get(f'{actor}/runs', self._list_runs),
            web.post(f'{actor}/runs', self._start),
            web.get('/v2/actor-builds/{build}', self._get_build),
            web.route('*', '/v2/actor-tasks/{rest:.+}', self._task_not_found),
        ]

    def _requested_actor(self, request: web.Request) -> Actor:
        return self._actors.find(request.match_info['actor'])

    async def _get(self, request: web.Request) -> web.Response:
        actor = self._requested_actor(request)
        # Permissions are not enforced here. The job is told what a folder would get on Apify, so that it can warn.
        is_limited = actor.kind == 'folder' and not request[CALLER]
        return reply(
            {
                'id': actor.id,
                'userId': USER_ID,
                'username': USERNAME,
                'name': actor.name,
                'isPublic': False,
                'actorPermissionLevel': 'LIMITED_PERMISSIONS' if is_limited else 'FULL_PERMISSIONS',
                'createdAt': self._built_at,
                'modifiedAt': self._built_at,
                'stats': {},
                'versions': [],
                'defaultRunOptions': {'build': 'latest', 'memoryMbytes': actor.default_memory_mbytes, 'timeoutSecs': 0},
                'taggedBuilds': {'latest': {'buildId': actor.build_id, 'buildNumber': BUILD_NUMBER}},
            }
        )

    async def _get_default_build(self, request: web.Request) -> web.Response:
        return reply(self._describe_build(self._requested_actor(request)))

    async def _get_build(self, request: web.Request) -> web.Response:
        for actor in self._actors.by_id.values():
            if actor.build_id == request.match_info['build']:
                return reply(self._describe_build(actor))
        raise not_found('Actor build')

    def _describe_build(self, actor: Actor) -> Json:
        return {
            'id': actor.build_id,
            'actId': actor.id,
            'userId': USER_ID,
            'status': 'SUCCEEDED',
            'startedAt': self._built_at,
            'finishedAt': self._built_at,
            'meta': {'origin': 'API'},
            'buildNumber': BUILD_NUMBER,
            'actorDefinition': {'name': actor.name} | ({'input': actor.schema} if actor.schema else {}),
        }

    async def _validate_input(self, request: web.Request) -> web.Response:
        await self._accepted_input(request, self._requested_actor(request))
        return web.json_response({'valid': True})

    async def _list_runs(self, request: web.Request) -> web.Response:
        return await self._run_routes.list_runs(request, self._requested_actor(request).id)

    async def _start(self, request: web.Request) -> web.Response:
        actor = self._requested_actor(request)
        options = _run_options(request, actor)
        query_number(request, 'waitForFinish')  # A bad value is refused before the run exists.
        run_input, content_type = await self._accepted_input(request, actor)
        is_memory_explicit = 'memory' in request.query
        self._memory_limit.check_capacity(actor, options['memoryMbytes'], is_memory_explicit=is_memory_explicit)
        meta = {'origin': 'ACTOR' if request[CALLER] else 'API', 'userAgent': request.headers.get('User-Agent')}
        record = self._runs.start(actor, run_input, content_type, options=options, meta=meta)
        self._runs.live[record['id']].is_memory_explicit = is_memory_explicit
        return reply(await self._run_routes.after_waiting(request, record['id']), status=201)

    async def _task_not_found(self, _request: web.Request) -> web.Response:
        raise not_found('Actor task')

    async def _accepted_input(self, request: web.Request, actor: Actor) -> tuple[bytes, str]:
        """Return the `INPUT` record and its content type. An Actor without a schema takes any body."""
        if actor.schema is None:
            return await request.read(), request.headers.get('Content-Type', 'application/json')
        run_input = self._environments.adjust_proxy_input(actor, actor.accept_input(await json_body(request)))
        return json.dumps(run_input).encode(), 'application/json; charset=utf-8'


def _run_options(request: web.Request, actor: Actor) -> Json:
    memory_mbytes = query_integer(request, 'memory', actor.default_memory_mbytes)
    if memory_mbytes not in MEMORY_MBYTES_CHOICES:
        raise invalid('"memory" must be a power of two from 128 to 32768.')
    return {
        'build': request.query.get('build') or 'latest',
        'timeoutSecs': min(query_integer(request, 'timeout'), _TIMEOUT_SECS_MAX),
        'memoryMbytes': memory_mbytes,
        'diskMbytes': 2 * memory_mbytes,
        'maxItems': query_integer(request, 'maxItems') or None,
        'maxTotalChargeUsd': query_number(request, 'maxTotalChargeUsd') or None,
    }
